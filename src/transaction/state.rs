//! An open transaction: one version of each table, and the changes that wait for the commit.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use datafusion::common::{Result, plan_err};
use datafusion::execution::TaskContext;
use itertools::Itertools;
use parking_lot::Mutex;
use uuid::Uuid;

use super::batch::Batch;
use super::change::{Change, Step};
use super::commit::{Committed, TableChange, commit};
use super::conflict::check_no_conflict;
use super::turn::Turn;
use crate::catalog::{Moment, TRANSACTION_ID, TableHome, or_conflict};
use crate::iceberg::TableVersion;
use crate::runtime::{ErrorKind, Progress};
use crate::scan::{ReadLog, View};

/// What the commit of a transaction has done.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct CommitReport {
    /// Whether nothing was changed, because a table already had [the writer's version](crate::Table::as_writer).
    pub is_replay: bool,
}

#[derive(Debug, Default)]
pub(crate) struct TransactionState {
    /// `None` if it only holds a statement that is run again, whose commit and whose counts are the first run's.
    id: Option<Uuid>,
    /// By their homes' identities.
    tables: Mutex<HashMap<String, Arc<PendingTable>>>,
    written: Mutex<Vec<Arc<PendingTable>>>,
    moment: Arc<Moment>,
    load: Mutex<Load>,
    has_ended: Arc<AtomicBool>,
    has_failed: AtomicBool,
    one_at_a_time: tokio::sync::Mutex<()>,
}

/// The batch that a transaction writes.
#[derive(Debug, Default)]
struct Load {
    batch: Option<Batch>,
    is_replay: bool,
}

struct PendingTable {
    home: Arc<dyn TableHome>,
    /// `None` before the first use, and after the end.
    pending: tokio::sync::Mutex<Option<TableChange>>,
    reads: Arc<ReadLog>,
    moment: Arc<Moment>,
    has_ended: Arc<AtomicBool>,
}

impl TransactionState {
    pub(crate) fn begin() -> Arc<Self> {
        Arc::new(Self { id: Some(Uuid::new_v4()), ..Self::default() })
    }

    pub(super) fn is_rerun(&self) -> bool {
        self.id.is_none()
    }

    pub(crate) fn view(&self, home: &Arc<dyn TableHome>) -> Arc<dyn View> {
        self.table(home)
    }

    fn table(&self, home: &Arc<dyn TableHome>) -> Arc<PendingTable> {
        let new = || PendingTable {
            home: Arc::clone(home),
            pending: Default::default(),
            reads: Arc::default(),
            moment: Arc::clone(&self.moment),
            has_ended: Arc::clone(&self.has_ended),
        };
        Arc::clone(self.tables.lock().entry(home.identity()).or_insert_with(|| new().into()))
    }

    pub(crate) fn check_usable(&self) -> Result<()> {
        match self.has_failed.load(Ordering::Acquire) {
            true => plan_err!("a statement of this transaction has failed, so it can only be rolled back"),
            false => Ok(()),
        }
    }

    pub(crate) fn fail(&self) {
        self.has_failed.store(true, Ordering::Release);
    }

    /// Work that fails or is dropped leaves the transaction fit only for a rollback.
    pub(crate) async fn watch<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        struct FailOnDrop<'a>(&'a TransactionState);
        impl Drop for FailOnDrop<'_> {
            fn drop(&mut self) {
                self.0.fail();
            }
        }
        self.check_usable()?;
        let unfinished = FailOnDrop(self);
        work.await.inspect(|_| std::mem::forget(unfinished))
    }

    /// Like [`Self::watch`], once the statement before it has ended.
    pub(crate) async fn statement<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let _alone = self.one_at_a_time.lock().await;
        self.watch(work).await
    }

    /// Refuses a table that could not be committed at the same moment as those before it.
    pub(crate) fn choose_written(&self, home: &Arc<dyn TableHome>) -> Result<()> {
        let (table, mut written) = (self.table(home), self.written.lock());
        let catalog_of = |table: &PendingTable| table.home.membership().map(|(catalog, _)| catalog);
        match written.first() {
            _ if written.iter().any(|chosen| Arc::ptr_eq(chosen, &table)) => Ok(()),
            Some(first) if catalog_of(first).is_none() || catalog_of(first) != catalog_of(&table) => ErrorKind::Unsupported.fail(format!(
                "a transaction writes one table, or several of one SQL or REST catalog that commits them at once, and this one has written {}",
                first.home.identity()
            )),
            _ => {
                written.push(table);
                Ok(())
            }
        }
    }

    /// The batch that a write of rows to `table` belongs to, given the session's, and whether that is a replay.
    pub(super) fn join_batch(&self, batch: Option<Batch>, table: &TableVersion) -> Result<Option<(Batch, bool)>> {
        let mut load = self.load.lock();
        if let (Some(own), Some(new)) = (&load.batch, &batch)
            && (&own.writer, own.version) != (&new.writer, new.version)
        {
            return plan_err!("a transaction writes one batch, and this one has begun with {own}");
        }
        let Some(batch) = load.batch.clone().or(batch) else { return Ok(None) };
        let (metadata, own_id) = (&table.metadata, self.id.map(|id| id.to_string()));
        let mut ancestry = metadata.ancestry(metadata.current_snapshot_id);
        let committed =
            ancestry.find(|snapshot| own_id.is_none() || snapshot.summary.get(TRANSACTION_ID) != own_id.as_ref());
        if batch.is_in_snapshot(metadata, committed.map(|snapshot| snapshot.snapshot_id))? {
            batch.check_not_just_used(metadata)?;
            load.is_replay = true;
        }
        load.batch = Some(batch.clone());
        Ok(Some((batch, load.is_replay)))
    }

    /// `steps` were made of `planned`.
    pub(super) async fn add(
        &self,
        home: &Arc<dyn TableHome>,
        planned: &Arc<TableVersion>,
        mut steps: Vec<Step>,
    ) -> Result<()> {
        self.choose_written(home)?;
        for step in &mut steps {
            if let (Change::Files(change), Some(id)) = (&mut step.change, self.id) {
                change.snapshot.summary.insert(TRANSACTION_ID.into(), id.to_string());
            }
        }
        let table = self.table(home);
        let mut pending = table.pending.lock().await;
        let change = table.loaded(&mut pending).await?;
        let before = Arc::clone(&change.draft.version);
        let has_files = steps.iter().any(|step| step.files().is_some());
        // Two statements that were planned before either ran.
        if has_files && !Arc::ptr_eq(planned.whole(), &before) {
            check_no_conflict(planned.whole(), &before, &steps, &[], &[]).await?;
        }
        change.relies_on_references |= steps.iter().any(|step| matches!(step.change, Change::References(_)));
        change.steps.extend(steps);
        let applied = change.draft.apply(&change.steps).await;
        or_conflict(home.as_ref(), &change.planned, applied).await
    }

    pub(crate) async fn commit(&self, context: &TaskContext) -> Result<CommitReport> {
        let is_replay = self.statement(self.commit_in(None, &Progress::of(context))).await? == Committed::Before;
        if let Some(batch) = self.load.lock().batch.as_ref().filter(|_| is_replay) {
            Progress::note(context, batch.replay_note());
        }
        Ok(CommitReport { is_replay })
    }

    pub(super) async fn commit_in(&self, turn: Option<&Turn>, progress: &Progress) -> Result<Committed> {
        self.has_ended.store(true, Ordering::Release);
        let (written, mut changes) = (std::mem::take(&mut *self.written.lock()), vec![]);
        for table in written {
            let Some(mut change) = table.pending.lock().await.take().filter(|change| !change.steps.is_empty()) else {
                continue;
            };
            if !self.is_rerun() && change.steps.iter().filter_map(Step::files).any(|change| change.is_serializable) {
                (change.reads, change.branches_read) = (table.reads.reads()?, table.reads.branches());
            }
            changes.push(change);
        }
        if self.load.lock().is_replay {
            return Ok(Committed::Before);
        }
        if changes.is_empty() {
            return Ok(Committed::Now);
        }
        let planned = changes.iter().map(|change| &*change.planned).collect_vec();
        let _own_turn = if turn.is_none() { Some(Turn::take(&planned).await) } else { None };
        progress.committing(commit(&mut changes)).await
    }

    /// Deletes the files of what was not committed.
    pub(crate) fn end(&self) {
        self.has_ended.store(true, Ordering::Release);
        // One that is in use goes when its statement does.
        self.tables
            .lock()
            .drain()
            .for_each(|(_, table)| drop(table.pending.try_lock().map(|mut pending| pending.take())));
        self.written.lock().clear();
    }
}

impl PendingTable {
    async fn loaded<'a>(&self, pending: &'a mut Option<TableChange>) -> Result<&'a mut TableChange> {
        if self.has_ended.load(Ordering::Acquire) {
            return plan_err!("the transaction has ended; open the table anew");
        }
        Ok(match pending {
            Some(change) => change,
            unused => unused.insert(TableChange::new(&self.home, self.moment.load(&self.home, None).await?, vec![])),
        })
    }
}

#[async_trait]
impl View for PendingTable {
    async fn version(&self) -> Result<Arc<TableVersion>> {
        let mut pending = self.pending.lock().await;
        Ok(Arc::clone(&self.loaded(&mut pending).await?.draft.version))
    }

    fn reads(&self) -> Arc<ReadLog> {
        Arc::clone(&self.reads)
    }
}

impl fmt::Debug for PendingTable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.home.fmt(f)
    }
}
