//! Standard input as a file, since rows are read more than once.

use std::io::{self, BufRead, Write};

use datafusion::common::{Result, plan_err};
use tempfile::TempPath;
use tokio::sync::OnceCell;

use crate::runtime::on_own_thread;

pub(super) const PATHS: [&str; 2] = ["-", "/dev/stdin"];

/// In a session's configuration. The file goes with the session.
#[derive(Default)]
pub(crate) struct StandardInput(OnceCell<TempPath>);

impl StandardInput {
    /// Its ending says what the input starts like.
    pub(super) async fn path(&self) -> Result<String> {
        let copy = || {
            let mut input = io::stdin().lock();
            let start = input.fill_buf()?;
            let ending = match start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii_start() {
                [] if start.is_empty() => {
                    return plan_err!("standard input is empty, or has been read for the statements");
                }
                [b'P', b'A', b'R', b'1', ..] => ".parquet",
                [0x1f, 0x8b, ..] => ".gz",
                [b'{' | b'[', ..] => ".json",
                _ => ".csv",
            };
            let mut file = tempfile::Builder::new().prefix("serac-").suffix(ending).tempfile()?;
            io::copy(&mut input, &mut file).and_then(|_| file.flush())?;
            Ok(file.into_temp_path())
        };
        Ok(self.0.get_or_try_init(|| on_own_thread(copy)).await?.to_string_lossy().into())
    }
}
