//! The `serac` shell, which uses only the public API.

mod allocator;
mod arguments;
#[cfg(feature = "ballista")]
mod cluster;
mod errors;
mod help;
mod map_keys;
mod names;
mod output;
mod plot;
mod prompt;
mod session;
mod status;
mod test_files;

use std::io::{IsTerminal, Write, stdin};
use std::process::ExitCode;

use clap::CommandFactory;
use datafusion::common::{DataFusionError, exec_datafusion_err};

use self::arguments::{Arguments, Command, Script, read_text};
use self::errors::Failure;
use self::session::Shell;

/// Planning recurses over the expressions of a statement.
const STACK_BYTES: usize = 64 << 20;
const FILE_THREADS_PER_CORE: usize = 2;
const USUAL_WAREHOUSE: &str = "./warehouse";

/// Runs the shell with the arguments of this process. It sets up logging and a Tokio runtime of its own.
pub fn main() -> ExitCode {
    let arguments = Arguments::from_command_line();
    allocator::fit_to(arguments.memory_limit);
    // Each spill file stays open until it is read.
    let _ = rlimit::increase_nofile_limit(u64::MAX);
    let warnings = "datafusion_serac=warn,ballista_scheduler=warn,ballista_executor=warn";
    env_logger::init_from_env(env_logger::Env::new().default_filter_or(warnings));
    let run = || {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        if !arguments.is_server() {
            // Each thread that reads files keeps memory of its own, which costs more than it gains.
            runtime.max_blocking_threads(
                FILE_THREADS_PER_CORE * std::thread::available_parallelism().map_or(1, usize::from),
            );
        }
        runtime
            .enable_all()
            .thread_stack_size(STACK_BYTES)
            .build()
            .map_err(DataFusionError::from)?
            .block_on(run(arguments))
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
    let shell = || Shell::new(&arguments, arguments.warehouse.as_deref().unwrap_or(USUAL_WAREHOUSE));
    match &arguments.command {
        #[cfg(feature = "ballista")]
        Some(Command::Scheduler(scheduler)) => Ok(scheduler.run().await?),
        #[cfg(feature = "ballista")]
        Some(Command::Executor(executor)) => {
            Ok(executor.run(arguments.memory_limit.or_else(session::default_memory_limit)).await?)
        }
        Some(Command::Plot { table, columns, queries, output }) => {
            let shell = shell()?;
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
            let shell = shell()?;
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
