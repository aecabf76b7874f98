//! The commit loop.

use std::sync::Arc;

use datafusion::common::{Result, internal_datafusion_err};
use futures::future::OptionFuture;
use itertools::Itertools;

use super::change::Step;
use super::conflict::check_no_conflict;
use super::draft::Draft;
use super::outcome::has_landed;
use crate::catalog::{Swap, TableHome, or_conflict};
use crate::iceberg::{TableMetadata, TableVersion};
use crate::runtime::{CommitConflict, pause};
use crate::scan::Read;
use crate::storage::NewFiles;

/// All that a transaction has done to one table.
pub(super) struct TableChange {
    pub(super) home: Arc<dyn TableHome>,
    /// The committed version that the steps were made of.
    pub(super) planned: Arc<TableVersion>,
    pub(super) draft: Draft,
    pub(super) steps: Vec<Step>,
    /// The transaction's, beside those of each step.
    pub(super) reads: Vec<Read>,
    pub(super) branches_read: Vec<String>,
    /// Whether a step has moved a branch or tag by where others stood, so that those must still stand there.
    pub(super) relies_on_references: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Committed {
    /// The base of each draft is then the version that it replaced.
    Now,
    /// Another writer has committed the same batch, so nothing was changed.
    Before,
}

/// Makes the changes part of their tables, all at once, on top of whatever others have committed meanwhile.
pub(super) async fn commit(tables: &mut [TableChange]) -> Result<Committed> {
    let Some(first) = tables.first() else { return Ok(Committed::Now) };
    let mut backoff = Backoff::new(&first.planned.metadata)?;
    for table in tables.iter() {
        for step in &table.steps {
            if let Some(change) = step.files() {
                change.new_files.sync_folders().await?;
            }
        }
    }
    let mut has_committed = commit_unseen(tables, &mut backoff).await?;
    while !has_committed {
        for table in tables.iter_mut() {
            if table.catch_up().await? == Committed::Before {
                return Ok(Committed::Before);
            }
        }
        for table in tables.iter_mut() {
            table.apply().await?;
        }
        has_committed = try_to_commit(tables).await?;
        if !has_committed {
            if tables.iter().any(|table| table.planned.is_staged()) {
                return CommitConflict::because("another writer created or changed the table");
            }
            backoff.wait().await?;
        }
    }
    for table in tables.iter() {
        table.steps.iter().flat_map(|step| &step.batch).for_each(|batch| batch.note_used(&table.planned.metadata));
    }
    Ok(Committed::Now)
}

/// Most commits meet no other writer. Where a look at the table is a round trip, and the swap would show any
/// change, the first try goes without one.
async fn commit_unseen(tables: &mut [TableChange], backoff: &mut Backoff) -> Result<bool> {
    let is_worth_trying = |TableChange { home, planned, steps, .. }: &TableChange| {
        let has_files = steps.iter().any(|step| step.files().is_some());
        has_files && home.notices_any_change() && planned.is_remote() && planned.is_last_seen() && !planned.is_staged()
    };
    if backoff.retries == 0 || !tables.iter().all(is_worth_trying) {
        return Ok(false);
    }
    backoff.retries -= 1;
    for TableChange { home, draft, steps, .. } in tables.iter_mut() {
        // Other changes read and rewrite manifests, which takes so long that the answer would be stale.
        let is_append = steps.iter().filter_map(Step::files).all(|change| change.snapshot.is_append());
        let prepare = OptionFuture::from(is_append.then(|| home.prepare_swap()));
        // The cause may be a commit of another writer's. If not, the next try fails too.
        if futures::join!(draft.apply(steps), prepare).0.is_err() {
            return Ok(false);
        }
    }
    try_to_commit(tables).await
}

/// `false` if another writer came first.
async fn try_to_commit(tables: &[TableChange]) -> Result<bool> {
    let (mut changed, mut swaps) = (vec![], vec![]);
    for table in tables {
        let next = table.draft.metadata_to_commit();
        if table.first_snapshot().is_some() || next != *table.draft.base.metadata {
            table.home.check_store().await?;
            table.draft.manifests.sync_folders().await?;
            changed.push(table);
            swaps.push((table, next));
        }
    }
    // A new snapshot shows best whether the commit has landed.
    let Some(witness) = changed.iter().find(|table| table.first_snapshot().is_some()).or(changed.first()) else {
        return Ok(true);
    };

    // From here a cancelled statement may still commit, so nothing may be deleted for it.
    let kept = changed.iter().flat_map(|table| table.new_files()).map(|owner| (owner, owner.keep())).collect_vec();
    let refusal = match swap(swaps).await {
        Ok(swap) => {
            if has_landed(witness.home.as_ref(), swap, &witness.draft.version.metadata, witness.first_snapshot())
                .await?
            {
                return Ok(true);
            }
            Ok(false)
        }
        Err(error) => Err(error),
    };
    kept.into_iter().for_each(|(owner, files)| files.into_iter().for_each(|file| drop(owner.add(file))));
    refusal
}

async fn swap(mut swaps: Vec<(&TableChange, TableMetadata)>) -> Result<Swap> {
    let first = swaps[0].0;
    if swaps.len() == 1 {
        return first.home.swap(&first.draft.base, swaps.remove(0).1).await;
    }
    let mut named = vec![];
    for (table, next) in swaps {
        let alone = || internal_datafusion_err!("{} cannot be committed with other tables", table.home.identity());
        named.push((table.home.membership().ok_or_else(alone)?.1, &*table.draft.base, next));
    }
    first.home.swap_together(named).await
}

impl TableChange {
    pub(super) fn new(home: &Arc<dyn TableHome>, planned: Arc<TableVersion>, steps: Vec<Step>) -> Self {
        let draft = Draft::on(Arc::clone(&planned));
        Self {
            home: Arc::clone(home),
            planned,
            draft,
            steps,
            reads: vec![],
            branches_read: vec![],
            relies_on_references: false,
        }
    }

    fn first_snapshot(&self) -> Option<i64> {
        self.steps.iter().find_map(Step::files).map(|change| change.snapshot.snapshot_id())
    }

    fn new_files(&self) -> Vec<&NewFiles> {
        self.steps
            .iter()
            .filter_map(Step::files)
            .map(|change| &*change.new_files)
            .chain([&self.draft.manifests])
            .collect()
    }

    /// Writing the files took a while, so the table may well have moved on.
    async fn catch_up(&mut self) -> Result<Committed> {
        let Self { home, planned, draft, .. } = self;
        let base = if planned.is_staged() { Some(Arc::clone(planned)) } else { home.find(Some(&draft.base)).await? };
        let Some(base) = base else { return CommitConflict::because("another writer dropped the table") };
        home.check_owns(&base)?;
        for step in &self.steps {
            if let Some(batch) = &step.batch
                && batch.is_in(&base.on_branch(&step.branch)?.metadata)?
                && !batch.is_in(&planned.on_branch(&step.branch)?.metadata)?
            {
                return Ok(Committed::Before);
            }
        }
        if draft.applied == 0 || draft.base.metadata != base.metadata {
            *draft = Draft::on(base);
        }
        Ok(Committed::Now)
    }

    async fn apply(&mut self) -> Result<()> {
        let (has_files, base) = (self.first_snapshot().is_some(), Arc::clone(&self.draft.base));
        if self.relies_on_references && base.metadata.refs != self.planned.metadata.refs {
            return CommitConflict::because("another writer moved a branch or tag");
        }
        let applied = async {
            if has_files && base.metadata != self.planned.metadata {
                check_no_conflict(&self.planned, &base, &self.steps, &self.reads, &self.branches_read).await?;
            }
            self.draft.apply(&self.steps).await
        };
        match (applied.await, self.steps.iter().find(|step| step.files().is_some())) {
            (applied, Some(step)) => {
                or_conflict(self.home.as_ref(), &*self.planned.on_branch(&step.branch)?, applied).await
            }
            (applied, None) => applied,
        }
    }
}

struct Backoff {
    retries: u32,
    retries_made: u32,
    waits_ms: (u64, u64),
}

impl Backoff {
    fn new(metadata: &TableMetadata) -> Result<Self> {
        let (retries, first_wait_ms, longest_wait_ms) = metadata.commit_retries()?;
        Ok(Self { retries, retries_made: 0, waits_ms: (first_wait_ms, longest_wait_ms) })
    }

    async fn wait(&mut self) -> Result<()> {
        if self.retries_made == self.retries {
            return CommitConflict::because(
                "other writers came first on every try that 'commit.retry.num-retries' allows",
            );
        }
        pause(self.retries_made, self.waits_ms).await;
        self.retries_made += 1;
        Ok(())
    }
}
