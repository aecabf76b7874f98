//! Where one statement's changes go, and whether it runs again after a conflict.

use std::sync::Arc;

use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TaskContext;

use super::batch::Batch;
use super::change::{Change, Step};
use super::commit::{Committed, TableChange, commit};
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
    batch: Option<Batch>,
    /// Whether the table already has the batch, so that the statement changes nothing.
    pub(crate) is_replay: bool,
}

impl Committer {
    /// Without an `open` transaction, each change is a transaction of its own.
    pub(crate) fn new(home: &Arc<dyn TableHome>, open: Option<Arc<TransactionState>>, context: &TaskContext) -> Self {
        let most_reruns =
            if open.is_some() { 0 } else { SeracOptions::of(context.session_config().options()).conflict_reruns };
        Self {
            home: Arc::clone(home),
            open,
            progress: Progress::of(context),
            reruns: 0,
            most_reruns,
            turn: None,
            batch: None,
            is_replay: false,
        }
    }

    /// For a statement that writes rows, which belong to the session's batch if it has one.
    pub(crate) fn start_batch(&mut self, planned: &TableVersion, context: &TaskContext) -> Result<()> {
        let batch = Batch::of(SeracOptions::of(context.session_config().options()));
        // A table that is being replaced still has the versions of its old rows.
        let recorded = if planned.is_staged() { planned.stored_metadata() } else { &planned.metadata };
        if let Some(open) = &self.open {
            let joined = open.join_batch(batch, planned)?;
            self.is_replay = joined.as_ref().is_some_and(|(_, is_replay)| *is_replay);
            self.batch = joined.map(|(batch, _)| batch);
        } else if let Some(batch) = batch {
            self.is_replay = batch.is_in(recorded)?;
            if self.is_replay {
                batch.check_not_just_used(recorded)?;
            }
            self.batch = Some(batch);
        }
        Ok(())
    }

    /// Whether even a write of no rows has something to commit.
    pub(crate) fn has_batch(&self) -> bool {
        self.batch.is_some()
    }

    pub(crate) fn note_replay(&self, context: &TaskContext) {
        if let Some(batch) = self.batch.as_ref().filter(|_| self.is_replay && !self.is_in_rerun()) {
            Progress::note(context, batch.replay_note());
        }
    }

    /// `changes` were made of `planned`, and go to its branch. Returns the version that they follow.
    pub(crate) async fn commit(
        &mut self,
        planned: &Arc<TableVersion>,
        changes: Vec<Change>,
    ) -> Result<Arc<TableVersion>> {
        let branch = planned.metadata.branch_name();
        let steps = changes.into_iter().map(|change| self.step(branch, change)).collect();
        if let Some(open) = &self.open {
            return open.add(&self.home, planned, steps).await.map(|()| Arc::clone(planned));
        }
        let _own_turn =
            if self.turn.is_none() && !planned.is_staged() { Some(Turn::take(&[planned]).await) } else { None };
        let mut tables = [TableChange::new(&self.home, Arc::clone(planned.whole()), steps)];
        self.is_replay = self.progress.committing(commit(&mut tables)).await? == Committed::Before;
        tables[0].draft.base.on_branch(branch)
    }

    fn step(&self, branch: &str, mut change: Change) -> Step {
        let batch = self.batch.clone().filter(|_| matches!(change, Change::Files(_)));
        if let (Change::Files(files), Some(batch)) = (&mut change, &batch) {
            files.snapshot.writer_versions.insert(batch.writer.clone(), batch.version);
        }
        Step { branch: branch.into(), change, batch }
    }

    /// For a statement that goes on after a commit. It can be cancelled again, and lets other writers in.
    pub(crate) fn go_on(&mut self) {
        self.progress.update(|report| report.is_committing = false);
        self.turn = None;
    }

    /// The newest version that the statement may see, on the branch of an earlier one.
    pub(crate) async fn latest(&self, earlier: &TableVersion) -> Result<Arc<TableVersion>> {
        let whole = match &self.open {
            Some(open) => open.view(&self.home).version().await?,
            None => self.home.load(None).await?,
        };
        whole.on_branch(earlier.metadata.branch_name())
    }

    /// Whether a statement on `table` should run again after `error`. If so, this waits until it may.
    pub(crate) async fn may_rerun(&mut self, table: &TableVersion, error: &DataFusionError) -> bool {
        let Some(conflict) = CommitConflict::find(error).filter(|_| self.reruns < self.most_reruns) else {
            return false;
        };
        log::info!("running a statement on {} again: {conflict}", self.home.identity());
        match self.turn {
            None => self.turn = Some(Turn::take(&[table]).await),
            // It lost to another process.
            Some(_) => pause(self.reruns - 1, RERUN_WAITS_MS).await,
        }
        self.reruns += 1;
        true
    }

    /// Runs a statement again in a transaction of its own, and commits that.
    pub(crate) async fn rerun<T, F>(&mut self, statement: impl FnOnce(Arc<TransactionState>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let transaction = Arc::new(TransactionState::default());
        let outcome = statement(Arc::clone(&transaction)).await?;
        self.is_replay = transaction.commit_in(self.turn.as_ref(), &self.progress).await? == Committed::Before;
        Ok(outcome)
    }

    pub(crate) fn is_in_rerun(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.is_rerun())
    }
}
