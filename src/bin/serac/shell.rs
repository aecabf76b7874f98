//! Running statements.

use std::io::{IsTerminal, stdin};
use std::sync::Arc;
use std::time::Instant;

use datafusion_serac::datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion_serac::datafusion::execution::SessionStateBuilder;
use datafusion_serac::datafusion::execution::memory_pool::GreedyMemoryPool;
use datafusion_serac::datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion_serac::datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_serac::{SeracContext, SeracSessionBuilder, split_statements};

use crate::arguments::Arguments;
use crate::output::{Format, print_error};

const CATALOG: &str = "datafusion";

pub(crate) struct Shell {
    pub(crate) context: SessionContext,
    format: Format,
    is_quiet: bool,
}

impl Shell {
    pub(crate) fn new(arguments: &Arguments) -> Result<Self> {
        let mut runtime = RuntimeEnvBuilder::new();
        if let Some(limit) = arguments.memory_limit {
            runtime = runtime.with_memory_pool(Arc::new(GreedyMemoryPool::new(limit)));
        }
        let config =
            SessionConfig::from_env()?.with_information_schema(true).with_default_catalog_and_schema(CATALOG, "public");
        let builder = SessionStateBuilder::new().with_config(config).with_runtime_env(runtime.build_arc()?);
        let mut state = builder.with_default_features().with_serac().build();
        state.config_mut().options_mut().set("serac.file_tables", "true")?;
        let context = SessionContext::new_with_state(state);
        context.register_warehouse(CATALOG, &arguments.warehouse)?;
        Ok(Self { context, format: arguments.format, is_quiet: arguments.quiet })
    }

    /// Stops at the first error.
    pub(crate) async fn run_script(&self, script: &str) -> Result<()> {
        let (statements, last) = split_statements(script.trim_start_matches('\u{feff}'));
        for statement in statements.into_iter().chain(last) {
            self.run_statement(statement).await?;
        }
        Ok(())
    }

    pub(crate) async fn run_standard_input(&self) -> Result<()> {
        if !stdin().is_terminal() {
            let script = std::io::read_to_string(stdin())
                .map_err(|error| exec_datafusion_err!("cannot read standard input: {error}"))?;
            return self.run_script(&script).await;
        }
        let mut typed = String::new();
        loop {
            eprint!("{}", if typed.is_empty() { "serac> " } else { "   ... " });
            if stdin().read_line(&mut typed)? == 0
                || matches!(typed.trim().trim_end_matches(';'), "\\q" | "quit" | "exit")
            {
                return Ok(());
            }
            if split_statements(&typed).1.is_none() {
                self.run_script(&std::mem::take(&mut typed)).await.unwrap_or_else(|error| print_error(&error));
            }
        }
    }

    async fn run_statement(&self, sql: &str) -> Result<()> {
        let started = Instant::now();
        let run = async { self.format.print(self.context.serac_sql(sql).await?.execute_stream().await?).await };
        // Dropping a statement removes the files that it wrote.
        let rows = tokio::select! {
            rows = run => rows?,
            _ = tokio::signal::ctrl_c() => return exec_err!("the statement was interrupted"),
        };
        if !self.is_quiet {
            eprintln!("{rows} row{} in {:.3} s", if rows == 1 { "" } else { "s" }, started.elapsed().as_secs_f64());
        }
        Ok(())
    }
}
