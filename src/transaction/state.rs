//! An open transaction: one version of each table, and the changes that wait for the commit.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use datafusion::common::{Result, plan_err};
use parking_lot::Mutex;

use super::change::Change;
use super::commit::commit;
use super::draft::Draft;
use super::turn::Turn;
use crate::catalog::{TableHome, or_conflict};
use crate::iceberg::TableVersion;
use crate::runtime::{ErrorKind, Progress};
use crate::scan::{ReadLog, View};

#[derive(Debug, Default)]
pub(crate) struct TransactionState {
    /// Whether it only holds a statement that is run again, whose commit and whose counts are the first run's.
    pub(super) is_rerun: bool,
    /// By their homes' identities.
    tables: Mutex<HashMap<String, Arc<PendingTable>>>,
    written: Mutex<Option<Arc<PendingTable>>>,
    has_ended: Arc<AtomicBool>,
}

pub(super) struct PendingTable {
    home: Arc<dyn TableHome>,
    /// `None` before the first use, and after the end.
    pending: tokio::sync::Mutex<Option<(Draft, Vec<Change>)>>,
    reads: Arc<ReadLog>,
    has_ended: Arc<AtomicBool>,
}

impl TransactionState {
    pub(super) fn for_rerun() -> Self {
        Self { is_rerun: true, ..Self::default() }
    }

    pub(crate) fn view(&self, home: &Arc<dyn TableHome>) -> Arc<dyn View> {
        self.table(home)
    }

    fn table(&self, home: &Arc<dyn TableHome>) -> Arc<PendingTable> {
        let new = || PendingTable {
            home: Arc::clone(home),
            pending: Default::default(),
            reads: Arc::default(),
            has_ended: Arc::clone(&self.has_ended),
        };
        Arc::clone(self.tables.lock().entry(home.identity()).or_insert_with(|| new().into()))
    }

    /// Refuses a second table, which could not be committed at the same moment.
    pub(crate) fn choose_written(&self, home: &Arc<dyn TableHome>) -> Result<()> {
        let table = self.table(home);
        match self.written.lock().get_or_insert_with(|| Arc::clone(&table)) {
            chosen if Arc::ptr_eq(chosen, &table) => Ok(()),
            chosen => ErrorKind::Unsupported
                .fail(format!("a transaction writes one table, and this one has written {}", chosen.home.identity())),
        }
    }

    pub(super) async fn add(&self, home: &Arc<dyn TableHome>, change: Change) -> Result<()> {
        self.choose_written(home)?;
        self.table(home).version_with(Some(change)).await.map(drop)
    }

    pub(crate) async fn commit(&self, progress: &Progress) -> Result<()> {
        self.commit_in(None, progress).await
    }

    pub(super) async fn commit_in(&self, turn: Option<&Turn>, progress: &Progress) -> Result<()> {
        let Some(table) = self.written.lock().take() else { return Ok(()) };
        self.has_ended.store(true, Ordering::Release);
        let Some((draft, changes)) = table.pending.lock().await.take().filter(|(_, changes)| !changes.is_empty())
        else {
            return Ok(());
        };
        let is_serializable =
            !self.is_rerun && changes.iter().filter_map(Change::files).any(|change| change.is_serializable);
        let reads = if is_serializable { table.reads.reads()? } else { vec![] };
        let _own_turn = if turn.is_none() { Some(Turn::take(&draft.base).await) } else { None };
        progress.committing(commit(table.home.as_ref(), draft, &changes, &reads)).await.map(drop)
    }

    /// Deletes the files of what was not committed.
    pub(crate) fn end(&self) {
        self.has_ended.store(true, Ordering::Release);
        // One that is in use goes when its statement does.
        self.tables
            .lock()
            .drain()
            .for_each(|(_, table)| drop(table.pending.try_lock().map(|mut pending| pending.take())));
        self.written.lock().take();
    }
}

impl PendingTable {
    async fn version_with(&self, change: Option<Change>) -> Result<Arc<TableVersion>> {
        let mut pending = self.pending.lock().await;
        if self.has_ended.load(Ordering::Acquire) {
            return plan_err!("the transaction has ended; open the table anew");
        }
        let (draft, changes) = match &mut *pending {
            Some(pending) => pending,
            unused => unused.insert((Draft::on(self.home.load(None).await?), vec![])),
        };
        changes.extend(change);
        let applied = draft.apply(changes).await;
        or_conflict(self.home.as_ref(), &draft.base, applied).await.map(|()| Arc::clone(&draft.version))
    }
}

#[async_trait]
impl View for PendingTable {
    async fn version(&self) -> Result<Arc<TableVersion>> {
        self.version_with(None).await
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
