//! Running statements.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use datafusion::common::utils::quote_identifier;
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::prelude::{DataFrame, SessionContext};
use parking_lot::Mutex;

use super::arguments::{Arguments, Script};
use super::display::{Display, page};
use super::errors::Failure;
use super::errors::message_of;
use super::help;
use super::help::is_quit;
use super::remembered;
use super::setup::session_builder;
use super::status::{Status, say, summary};
use crate::{ConfiguredCatalogs, ErrorKind, Progress, SeracContext, split_statements};

const CATALOG: &str = "datafusion";
const USUAL_WAREHOUSE: &str = "./warehouse";
const TICK: Duration = Duration::from_millis(100);

pub(super) struct Shell {
    pub(super) context: SessionContext,
    progress: Arc<Progress>,
    /// Ctrl-C ends the process as usual until this is first used.
    is_interrupted: LazyLock<Arc<AtomicBool>>,
    display: Mutex<Display>,
    /// Or why they cannot be read, which matters only to a statement that fails.
    catalogs: Result<ConfiguredCatalogs>,
    is_quiet: bool,
}

impl Shell {
    /// Starts in the catalog that the arguments or the configuration name, and else in the warehouse.
    pub(super) async fn open(arguments: &Arguments) -> Result<Self> {
        let shell = Self::new(arguments, arguments.warehouse.as_deref().unwrap_or(USUAL_WAREHOUSE))?;
        // Without a warehouse, the file may have named the catalog that is meant.
        let catalogs = match &shell.catalogs {
            Err(error) if arguments.catalog.is_some() || arguments.warehouse.is_none() => {
                return exec_err!("{}", message_of(error));
            }
            Err(_) => return Ok(shell),
            Ok(catalogs) => catalogs,
        };
        let default = catalogs.default_name().filter(|_| catalogs.has_own_default() && arguments.warehouse.is_none());
        if let Some(name) = arguments.catalog.as_deref().or(default).map(str::to_lowercase) {
            remembered::attach(&shell.context, catalogs, &name).await?;
            shell.context.serac_sql(&format!("USE CATALOG {}", quote_identifier(&name))).await?;
        }
        Ok(shell)
    }

    pub(super) fn new(arguments: &Arguments, warehouse: &str) -> Result<Self> {
        let progress = Arc::new(Progress::default());
        let builder = session_builder(arguments.memory_limit)?;
        #[cfg(feature = "ballista")]
        let builder = match &arguments.ballista {
            Some(scheduler) => super::cluster::client(builder, scheduler)?,
            None => builder,
        };
        let mut state = builder.build();
        let config = state.config_mut();
        *config =
            config.clone().with_default_catalog_and_schema(CATALOG, "public").with_extension(Arc::clone(&progress));
        let context = SessionContext::new_with_state(state);
        context.register_warehouse(CATALOG, warehouse)?;
        let is_interrupted = LazyLock::new(watch_ctrl_c as fn() -> _);
        let (format, most_rows, most_width) = (arguments.format, arguments.max_rows, arguments.max_width);
        let display = Mutex::new(Display { format, most_rows, most_width, has_pager: !arguments.no_pager });
        Ok(Self {
            context,
            progress,
            is_interrupted,
            display,
            catalogs: ConfiguredCatalogs::load(),
            is_quiet: arguments.quiet,
        })
    }

    pub(super) async fn run_scripts(&self, scripts: &[Script]) -> Result<(), Failure> {
        for script in scripts {
            self.run_script(script).await?;
        }
        Ok(())
    }

    /// A transaction that is still open was cut short, and must not pass for done.
    pub(super) async fn finish(&self, outcome: Result<(), Failure>) -> Result<(), Failure> {
        if !self.context.is_in_transaction() {
            return outcome;
        }
        self.context.serac_sql("ROLLBACK").await?;
        outcome.inspect_err(|_| say("The open transaction was rolled back."))?;
        Err(exec_datafusion_err!("the input ended inside a transaction, which was rolled back; end it with COMMIT")
            .into())
    }

    /// Stops at the first error, or at `quit`.
    pub(super) async fn run_script(&self, script: &Script) -> Result<(), Failure> {
        let text = script.read()?;
        // To the parser this is one line, all of which a comment would swallow.
        if text.trim().contains('\r') && !text.contains('\n') && text.contains("--") {
            return Err(exec_datafusion_err!("the script's lines end in CR; save it with LF or CRLF").into());
        }
        let (statements, last) = split_statements(&text);
        for statement in statements.into_iter().chain(last).take_while(|statement| !is_quit(statement)) {
            if let Err(error) = self.run_statement(statement).await {
                return Err(Failure::in_statement(error, &self.context, script, &text, statement));
            }
        }
        Ok(())
    }

    pub(super) fn forget_interrupt(&self) {
        self.is_interrupted.store(false, Ordering::Relaxed);
    }

    /// Dropping a statement removes the files that it wrote.
    fn stop_if_interrupted(&self) -> Result<()> {
        if self.is_interrupted.load(Ordering::Relaxed) {
            return exec_err!("the statement was interrupted");
        }
        Ok(())
    }

    async fn plan(&self, sql: &str) -> Result<DataFrame> {
        let attached = match &self.catalogs {
            Ok(catalogs) => remembered::attach_named_in(&self.context, catalogs, sql).await,
            Err(error) => exec_err!("{}", message_of(error)),
        };
        let mut planned = self.context.serac_sql(sql).await;
        while let (Err(error), Ok(catalogs)) = (&planned, &self.catalogs)
            && let Some(name) = remembered::needed_by_view(&self.context, catalogs, &message_of(error))
        {
            remembered::attach(&self.context, catalogs, name).await?;
            planned = self.context.serac_sql(sql).await;
        }
        match (planned, attached) {
            (Err(error), Err(cause)) if ErrorKind::of(&error) == ErrorKind::NotFound => {
                exec_err!("{}; {}", message_of(&error), message_of(&cause))
            }
            (planned, _) => planned,
        }
    }

    async fn run_statement(&self, sql: &str) -> Result<()> {
        if let Some(topic) = help::topic_of(sql) {
            return help::print(&self.context, topic);
        }
        if Display::is_set_by(sql) {
            return self.display.lock().set_by(sql);
        }
        self.progress.reset();
        self.stop_if_interrupted()?;
        let (started, status) = (Instant::now(), Status::new(self.is_quiet));
        let display = *self.display.lock();
        let mut run = pin!(async { display.print(self.plan(sql).await?.execute_stream().await?, &status).await });
        let mut is_let_finish = false;
        let shown = loop {
            if let Ok(shown) = tokio::time::timeout(TICK, &mut run).await {
                self.is_interrupted.fetch_or(is_let_finish, Ordering::Relaxed);
                break shown.inspect_err(|_| drop(self.progress.take_notes()))?;
            }
            if !self.progress.report().is_committing {
                self.is_interrupted.fetch_or(is_let_finish, Ordering::Relaxed);
                self.stop_if_interrupted()?;
            } else if self.is_interrupted.swap(false, Ordering::Relaxed) {
                if std::mem::replace(&mut is_let_finish, true) {
                    return exec_err!("the statement was interrupted in its commit, and may have taken effect");
                }
                status.hide();
                say("Waiting for the commit. Press Ctrl-C again to stop without knowing its outcome.");
            }
            status.show(&self.progress.report(), started.elapsed());
        };
        status.hide();
        let (seconds, rows) = (started.elapsed().as_secs_f64(), shown.as_ref().map(|shown| shown.rows));
        if let Some(text) = shown.as_ref().and_then(|shown| shown.page.as_ref()) {
            tokio::task::block_in_place(|| page(text))?;
        }
        if let Some(shown) = shown.filter(|shown| shown.has_more) {
            say(&format!("Only the first {} rows are shown. \\rows 0 or --max-rows 0 shows all.", shown.rows));
        }
        self.progress.take_notes().iter().for_each(|note| say(&format!("Note: {note}")));
        if !self.is_quiet {
            say(&format!("{} ({:.3} s)", summary(&self.progress.report(), rows), seconds));
        }
        Ok(())
    }
}

fn watch_ctrl_c() -> Arc<AtomicBool> {
    let is_pressed = Arc::new(AtomicBool::new(false));
    let shared = Arc::clone(&is_pressed);
    tokio::spawn(async move {
        while tokio::signal::ctrl_c().await.is_ok() {
            shared.store(true, Ordering::Relaxed);
        }
    });
    is_pressed
}
