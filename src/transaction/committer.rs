//! Where one statement's changes go, and whether it runs again after a conflict.

use std::sync::Arc;

use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TaskContext;

use super::change::Change;
use super::commit::commit;
use super::draft::Draft;
use super::state::TransactionState;
use super::turn::Turn;
use crate::catalog::TableHome;
use crate::iceberg::TableVersion;
use crate::runtime::{CommitConflict, Progress, SeracOptions, pause};

/// The first and the longest wait before a statement runs yet again.
pub(crate) const RERUN_WAITS_MS: (u64, u64) = (20, 2000);

pub(crate) struct Committer {
    home: Arc<dyn TableHome>,
    open: Option<Arc<TransactionState>>,
    progress: Arc<Progress>,
    pub(crate) reruns: u32,
    most_reruns: u32,
    /// A rerun keeps it, so that no writer of this process can make it fail again.
    turn: Option<Turn>,
}

impl Committer {
    /// Without an `open` transaction, each change is a transaction of its own.
    pub(crate) fn new(home: &Arc<dyn TableHome>, open: Option<Arc<TransactionState>>, context: &TaskContext) -> Self {
        let most_reruns =
            if open.is_some() { 0 } else { SeracOptions::of(context.session_config().options()).conflict_reruns };
        Self { home: Arc::clone(home), open, progress: Progress::of(context), reruns: 0, most_reruns, turn: None }
    }

    /// `change` was made of `planned`. Returns the version that it follows.
    pub(crate) async fn commit(&self, planned: &Arc<TableVersion>, change: Change) -> Result<Arc<TableVersion>> {
        if let Some(open) = &self.open {
            return open.add(&self.home, change).await.map(|()| Arc::clone(planned));
        }
        let _own_turn =
            if self.turn.is_none() && !planned.is_staged() { Some(Turn::take(planned).await) } else { None };
        self.progress.committing(commit(self.home.as_ref(), Draft::on(Arc::clone(planned)), &[change], &[])).await
    }

    /// For a statement that goes on after a commit. It can be cancelled again, and lets other writers in.
    pub(crate) fn go_on(&mut self) {
        self.progress.update(|report| report.is_committing = false);
        self.turn = None;
    }

    /// The newest version that the statement may see.
    pub(crate) async fn latest(&self) -> Result<Arc<TableVersion>> {
        match &self.open {
            Some(open) => open.view(&self.home).version().await,
            None => self.home.load(None).await,
        }
    }

    /// Whether a statement on `table` should run again after `error`. If so, this waits until it may.
    pub(crate) async fn may_rerun(&mut self, table: &TableVersion, error: &DataFusionError) -> bool {
        let Some(conflict) = CommitConflict::find(error).filter(|_| self.reruns < self.most_reruns) else {
            return false;
        };
        log::info!("running a statement on {} again: {conflict}", self.home.identity());
        match self.turn {
            None => self.turn = Some(Turn::take(table).await),
            // It lost to another process.
            Some(_) => pause(self.reruns - 1, RERUN_WAITS_MS).await,
        }
        self.reruns += 1;
        true
    }

    /// Runs a statement again in a transaction of its own, and commits that.
    pub(crate) async fn rerun<T, F>(&self, statement: impl FnOnce(Arc<TransactionState>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let transaction = Arc::new(TransactionState::for_rerun());
        let outcome = statement(Arc::clone(&transaction)).await?;
        transaction.commit_in(self.turn.as_ref(), &self.progress).await.map(|()| outcome)
    }

    pub(crate) fn is_in_rerun(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.is_rerun)
    }
}
