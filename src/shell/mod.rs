//! The `serac` shell, which uses only the public API.

mod allocator;
mod arguments;
#[cfg(feature = "ballista")]
mod cluster;
mod display;
mod errors;
mod help;
mod map_keys;
mod names;
mod output;
mod plot;
mod prompt;
mod remembered;
mod session;
mod setup;
mod status;
mod table;
mod test_files;

use std::ffi::OsString;
use std::io::{IsTerminal, Write, stdin};
use std::process::ExitCode;

use clap::CommandFactory;
use datafusion::common::{DataFusionError, exec_datafusion_err};

use self::arguments::{Arguments, Command, Script, read_text};
use self::errors::Failure;
pub use self::errors::message_of;
use self::session::Shell;
use self::setup::STACK_BYTES;
pub use self::setup::{parse_size, runtime_builder, session_builder};

/// Tokio's default.
const SERVER_FILE_THREADS: usize = 512;

/// Runs the shell with the arguments of this process. It sets up logging and a Tokio runtime of its own.
pub fn main() -> ExitCode {
    if run_with(std::env::args_os().collect()) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Like [`main`], with other arguments, of which the first is the program's name. Returns whether all went well.
pub fn run_with(arguments: Vec<OsString>) -> bool {
    let arguments = Arguments::from_command_line(arguments);
    setup::prepare_process(arguments.memory_limit);
    let warnings = "datafusion_serac=warn,ballista_scheduler=warn,ballista_executor=warn";
    let _ = env_logger::try_init_from_env(env_logger::Env::new().default_filter_or(warnings));
    let run = || {
        let mut runtime = runtime_builder();
        if arguments.is_server() {
            runtime.max_blocking_threads(SERVER_FILE_THREADS);
        }
        runtime.build().map_err(DataFusionError::from)?.block_on(run(arguments))
    };
    let outcome = match std::thread::Builder::new().stack_size(STACK_BYTES).spawn(run) {
        Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(error) => Err(DataFusionError::from(error).into()),
    };
    match outcome {
        Err(failure) if !failure.is_closed_pipe => {
            failure.print();
            false
        }
        _ => true,
    }
}

async fn run(arguments: Arguments) -> Result<(), Failure> {
    match &arguments.command {
        #[cfg(feature = "ballista")]
        Some(Command::Scheduler(scheduler)) => Ok(scheduler.run().await?),
        #[cfg(feature = "ballista")]
        Some(Command::Executor(executor)) => {
            Ok(executor.run(arguments.memory_limit.or_else(setup::default_memory_limit)).await?)
        }
        Some(Command::Plot { table, columns, queries, output }) => {
            let shell = Shell::open(&arguments).await?;
            shell.finish(shell.run_scripts(&arguments.scripts).await).await?;
            Ok(plot::plot(&shell.context, table, columns, queries.as_deref(), output).await?)
        }
        Some(Command::Test { files }) => test_files::run(&arguments, files).await,
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Arguments::command(), "serac", &mut script);
            Ok(std::io::stdout().write_all(&script).map_err(DataFusionError::from)?)
        }
        None => {
            let shell = Shell::open(&arguments).await?;
            let outcome = match arguments.scripts.is_empty() {
                true => run_standard_input(&shell).await,
                false => shell.run_scripts(&arguments.scripts).await,
            };
            shell.finish(outcome).await
        }
    }
}

async fn run_standard_input(shell: &Shell) -> Result<(), Failure> {
    if stdin().is_terminal() {
        return Ok(prompt::run(shell).await?);
    }
    let text = read_text(stdin()).map_err(|error| exec_datafusion_err!("cannot read standard input: {error}"))?;
    shell.run_script(&Script::Text(text)).await
}
