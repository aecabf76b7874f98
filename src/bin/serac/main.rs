//! The `serac` shell.

mod arguments;
mod output;
mod plot;
mod shell;

use std::io::ErrorKind;
use std::process::ExitCode;

use datafusion_serac::datafusion::common::{DataFusionError, Result};

use self::arguments::{Arguments, Command};
use self::shell::Shell;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Planning recurses over the expressions of a statement.
const STACK_BYTES: usize = 64 << 20;

fn main() -> ExitCode {
    let run = || {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build()?;
        runtime.block_on(run(Arguments::from_command_line()))
    };
    let outcome = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(run).map(|thread| thread.join());
    match outcome
        .map_err(DataFusionError::from)
        .and_then(|joined| joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    {
        Ok(()) => ExitCode::SUCCESS,
        Err(DataFusionError::IoError(error)) if error.kind() == ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        Err(error) => {
            output::print_error(&error);
            ExitCode::FAILURE
        }
    }
}

async fn run(arguments: Arguments) -> Result<()> {
    let shell = Shell::new(&arguments)?;
    match &arguments.command {
        Some(Command::Plot { table, columns, output }) => plot::plot(&shell.context, table, columns, output).await,
        None if arguments.scripts.is_empty() => shell.run_standard_input().await,
        None => {
            for script in &arguments.scripts {
                shell.run_script(&script.read()?).await?;
            }
            Ok(())
        }
    }
}
