//! One call from Python. The work runs on the engine's threads, while the calling thread reads frames for it,
//! draws its progress and listens for Ctrl-C.

use std::pin::pin;
use std::sync::Arc;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use datafusion_serac::datafusion::error::{DataFusionError, Result};
use datafusion_serac::datafusion::execution::SessionState;
use datafusion_serac::{ErrorKind, Progress};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use tokio::runtime::Runtime;
use tokio::sync::{mpsc, watch};
use tokio::time::sleep;

use crate::errors::{exception, raise};
use crate::process::{runtime, take_warnings};

const TICK: Duration = Duration::from_millis(50);
/// A quicker call shows no progress.
const PATIENCE: Duration = Duration::from_millis(500);

/// An `Observer` of `_progress.py`.
pub(crate) type Observer = Arc<Py<PyAny>>;
type Job = Box<dyn FnOnce() -> PyResult<()> + Send>;

/// In a statement's configuration: the way to the calling thread. A frame's source may work on no other.
pub(crate) struct Caller(pub(crate) mpsc::UnboundedSender<Job>);

pub(crate) struct Call {
    runtime: &'static Runtime,
    progress: Arc<Progress>,
    caller: Arc<Caller>,
    jobs: mpsc::UnboundedReceiver<Job>,
    observer: Observer,
    bar: Option<Py<PyAny>>,
    /// Another thread may be one that must not wait for the GIL.
    thread: ThreadId,
    started: Instant,
    last_tick: Instant,
}

impl Call {
    pub(crate) fn new(observer: &Observer) -> PyResult<Self> {
        let (sender, jobs) = mpsc::unbounded_channel();
        Ok(Self {
            runtime: runtime()?,
            progress: Arc::default(),
            caller: Arc::new(Caller(sender)),
            jobs,
            observer: Arc::clone(observer),
            bar: None,
            thread: thread::current().id(),
            started: Instant::now(),
            last_tick: Instant::now(),
        })
    }

    /// Makes a copy of a session report to this call.
    pub(crate) fn adopt(&self, mut state: SessionState) -> SessionState {
        state.config_mut().set_extension(Arc::clone(&self.progress));
        state.config_mut().set_extension(Arc::clone(&self.caller));
        state
    }

    pub(crate) fn runtime(&self) -> &'static Runtime {
        self.runtime
    }

    pub(crate) fn is_on_own_thread(&self) -> bool {
        thread::current().id() == self.thread
    }

    pub(crate) fn run<T: Send + 'static>(
        self,
        py: Python,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> PyResult<T> {
        self.run_as(py, false, work)
    }

    /// The first Ctrl-C drops the work, unless its commit has begun, or it `is_commit` as a whole. The second always does.
    pub(crate) fn run_as<T: Send + 'static>(
        mut self,
        py: Python,
        is_commit: bool,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> PyResult<T> {
        py.check_signals()?;
        let ((interrupt, mut interrupts), progress) = (watch::channel(0), Arc::clone(&self.progress));
        let mut work = Box::pin(work);
        let mut task = self.runtime.spawn(async move {
            // The task itself decides, so that no commit begins between the look and the drop.
            loop {
                let (count, is_committing) =
                    (*interrupts.borrow_and_update(), is_commit || progress.report().is_committing);
                if count > usize::from(is_committing) {
                    return Err(is_committing);
                }
                tokio::select! {
                    biased;
                    _ = interrupts.changed() => {}
                    outcome = &mut work => return Ok(outcome),
                    () = sleep(TICK), if count > 0 => {}
                }
            }
        });
        let mut first_interrupt = None;
        let outcome = loop {
            match py.detach(|| self.wait_for(&mut task)) {
                Ok(outcome) => break outcome,
                Err(error) => {
                    first_interrupt.get_or_insert(error);
                    interrupt.send_modify(|count| *count += 1);
                }
            }
        };
        let has_committed = is_commit || self.progress.report().is_committing;
        let reported = self.finish(py);
        let outcome = outcome.map_err(|error| exception(ErrorKind::Other, format!("a fault in Serac: {error}")))?;
        match (outcome, first_interrupt) {
            (Ok(outcome), None) => outcome.map_err(raise).and_then(|value| reported.map(|()| value)),
            (outcome, Some(interrupt))
                if !interrupt.is_instance_of::<PyKeyboardInterrupt>(py) || matches!(outcome, Err(false)) =>
            {
                Err(interrupt)
            }
            (Ok(Ok(_)), Some(_)) if has_committed => {
                Err(PyKeyboardInterrupt::new_err("the commit had begun, and has taken effect"))
            }
            (Ok(Err(error)), Some(_)) if ErrorKind::of(&error) == ErrorKind::OutcomeUnknown => {
                Err(PyKeyboardInterrupt::new_err(error.to_string()))
            }
            (Ok(_), Some(interrupt)) => Err(interrupt),
            (Err(_), _) => Err(PyKeyboardInterrupt::new_err("the commit had begun, and may have taken effect")),
        }
    }

    /// Call it without the GIL. It fails with what a signal's handler raises.
    pub(crate) fn wait_for<T>(&mut self, event: impl Future<Output = T>) -> PyResult<T> {
        let mut event = pin!(event);
        loop {
            let next = async {
                tokio::select! {
                    biased;
                    outcome = &mut event => Ok(outcome),
                    job = self.jobs.recv() => Err(job),
                    () = sleep(TICK) => Err(None),
                }
            };
            match self.runtime.block_on(next) {
                Ok(outcome) => return Ok(outcome),
                Err(job) => {
                    let is_due = job.is_some();
                    job.map_or(Ok(()), |job| job())?;
                    self.tick(is_due)?;
                }
            }
        }
    }

    /// Looks for signals, and shows the progress, if that is due.
    pub(crate) fn tick(&mut self, has_run_python: bool) -> PyResult<()> {
        let is_due = self.last_tick.elapsed() >= TICK;
        if !self.is_on_own_thread() || !(is_due || has_run_python) {
            return Ok(());
        }
        Python::attach(|py| {
            py.check_signals()?;
            if is_due {
                self.last_tick = Instant::now();
            }
            if is_due && self.started.elapsed() >= PATIENCE {
                let report = to_json(&self.progress.report()).map_err(raise)?;
                let arguments = (self.bar.as_ref(), report, self.started.elapsed().as_secs_f64());
                self.bar = Some(self.observer.call_method1(py, "show", arguments)?);
            }
            Ok(())
        })
    }

    pub(crate) fn finish(&mut self, py: Python) -> PyResult<()> {
        let (notes, warnings) = (self.progress.take_notes(), take_warnings());
        if self.bar.is_none() && notes.is_empty() && warnings.is_empty() {
            return Ok(());
        }
        self.observer.call_method1(py, "finish", (self.bar.take(), notes, warnings)).map(drop)
    }
}

/// Reports reach Python as JSON.
pub(crate) fn to_json(report: &impl serde::Serialize) -> Result<String> {
    serde_json::to_string(report).map_err(|error| DataFusionError::External(error.into()))
}
