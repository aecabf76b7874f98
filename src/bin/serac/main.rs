//! The `serac` shell.

mod allocator;
mod arguments;
mod errors;
mod help;
mod map_keys;
mod names;
mod output;
mod plot;
mod prompt;
mod shell;
mod status;

use std::io::Write;
use std::process::ExitCode;

use clap::CommandFactory;
use datafusion_serac::datafusion::common::DataFusionError;

use self::arguments::{Arguments, Command};
use self::errors::Failure;
use self::shell::Shell;

/// Planning recurses over the expressions of a statement.
const STACK_BYTES: usize = 64 << 20;

fn main() -> ExitCode {
    let arguments = Arguments::from_command_line();
    allocator::fit_to(arguments.memory_limit);
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("datafusion_serac=warn,serac=warn"));
    let run = || {
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build();
        runtime.map_err(DataFusionError::from)?.block_on(run(arguments))
    };
    let outcome = match std::thread::Builder::new().stack_size(STACK_BYTES).spawn(run) {
        Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(error) => Err(DataFusionError::from(error).into()),
    };
    match outcome {
        Err(failure) if !failure.is_closed_pipe => {
            failure.print();
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

async fn run(arguments: Arguments) -> Result<(), Failure> {
    let shell = Shell::new(&arguments)?;
    match &arguments.command {
        Some(Command::Plot { table, columns, output }) => Ok(plot::plot(&shell.context, table, columns, output).await?),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Arguments::command(), "serac", &mut script);
            Ok(std::io::stdout().write_all(&script).map_err(DataFusionError::from)?)
        }
        None if arguments.scripts.is_empty() => shell.run_standard_input().await,
        None => {
            for script in &arguments.scripts {
                shell.run_script(script).await?;
            }
            Ok(())
        }
    }
}
