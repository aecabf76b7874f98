//! What a process has once: the engine's threads, and the log.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use datafusion_serac::ErrorKind;
use datafusion_serac::shell::runtime_builder;
use parking_lot::Mutex;
use pyo3::prelude::*;
use tokio::runtime::Runtime;

use crate::errors::exception;

const MOST_WARNINGS: usize = 100;

static RUNTIME: OnceLock<std::io::Result<Runtime>> = OnceLock::new();
/// The process that has started the threads, or 0.
static OWNER: AtomicU32 = AtomicU32::new(0);
static WARNINGS: Warnings = Warnings(Mutex::new(Vec::new()));

/// A fork has none of the threads, and may have their locks in any state.
pub(crate) fn is_fork() -> bool {
    ![0, std::process::id()].contains(&OWNER.load(Ordering::Relaxed))
}

pub(crate) const AFTER_FORK: &str = "Serac cannot run in a fork of a process that has already used it; start the process \
    with multiprocessing.get_context(\"spawn\"), or connect only after the fork";

pub(crate) fn runtime() -> PyResult<&'static Runtime> {
    if is_fork() {
        return Err(exception(ErrorKind::Unsupported, AFTER_FORK));
    }
    let start = || {
        OWNER.store(std::process::id(), Ordering::Relaxed);
        if log::set_logger(&WARNINGS).is_ok() {
            log::set_max_level(log::LevelFilter::Warn);
        }
        runtime_builder().thread_name("serac").build()
    };
    RUNTIME
        .get_or_init(start)
        .as_ref()
        .map_err(|error| exception(ErrorKind::Other, format!("cannot start threads: {error}")))
}

/// A value of the engine's. A fork does not drop it, since that could delete the files of its parent's transaction.
pub(crate) struct Owned<T>(ManuallyDrop<T>);

impl<T> Owned<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(ManuallyDrop::new(value))
    }
}

impl<T> Deref for Owned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !is_fork() {
            let _entered = RUNTIME.get().and_then(|runtime| runtime.as_ref().ok()).map(Runtime::enter);
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.0) }
        }
    }
}

/// They wait for the end of a call, since the engine's threads must not wait for Python.
struct Warnings(Mutex<Vec<String>>);

pub(crate) fn take_warnings() -> Vec<String> {
    std::mem::take(&mut WARNINGS.0.lock())
}

impl log::Log for Warnings {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.target().starts_with("datafusion_serac")
    }

    fn log(&self, record: &log::Record) {
        let mut waiting = self.0.lock();
        if self.enabled(record.metadata()) && waiting.len() < MOST_WARNINGS {
            waiting.push(record.args().to_string());
        }
    }

    fn flush(&self) {}
}
