//! Commits, with retries.

use std::sync::Arc;

use datafusion::common::{DataFusionError, Result};

use super::conflict::check_no_conflict;
use crate::catalog::{Swap, TableHome, or_conflict};
use crate::iceberg::{Change, TableMetadata, TableVersion, add_snapshot};
use crate::runtime::{CommitConflict, outcome_unknown, pause};
use crate::storage::NewFiles;

/// Commits `change`, which was planned on `planned` and names `new_files`.
pub(crate) async fn commit_change(
    home: &dyn TableHome,
    planned: &Arc<TableVersion>,
    change: &Change,
    new_files: NewFiles,
) -> Result<()> {
    new_files.sync_folders().await?;
    let mut backoff = Backoff::new(&planned.metadata)?;
    loop {
        // Writing the files took a while, so the table may well have moved on.
        let base = if planned.is_staged() { Some(Arc::clone(planned)) } else { home.find(Some(planned)).await? };
        let Some(base) = base else { return CommitConflict::because("another writer dropped the table") };
        let manifests = NewFiles::default();
        let next = async {
            if base.metadata != planned.metadata {
                check_no_conflict(planned, &base, change).await?;
            }
            add_snapshot(&base, change, &manifests).await
        };
        let next = or_conflict(home, planned, next.await).await?;
        manifests.sync_folders().await?;
        // From here a cancelled statement may still commit, so nothing may be deleted for it.
        let kept = [(&new_files, new_files.keep()), (&manifests, manifests.keep())];
        let sequence_number = next.last_sequence_number;
        let outcome = match home.swap(&base, next).await {
            Ok(Swap::Committed) => return Ok(()),
            Ok(Swap::Lost) => look_for_snapshot(home, change.snapshot_id(), sequence_number, None).await?,
            Ok(Swap::Unknown(cause)) => {
                look_for_snapshot(home, change.snapshot_id(), sequence_number, Some(cause)).await?
            }
            Err(error) => Sighting::Failed(error),
        };
        if matches!(outcome, Sighting::Landed) {
            return Ok(());
        }
        kept.into_iter().for_each(|(owner, files)| files.into_iter().for_each(|file| drop(owner.add(file))));
        match outcome {
            Sighting::Failed(error) => return Err(error),
            _ if planned.is_staged() => return CommitConflict::because("another writer created or changed the table"),
            _ => backoff.wait().await?,
        }
    }
}

enum Sighting {
    Landed,
    Lost,
    Failed(DataFusionError),
}

/// A proxy that repeats a request turns our own success into a conflict, so even a lost commit is
/// looked for. An error means that the outcome is unknown.
async fn look_for_snapshot(
    home: &dyn TableHome,
    id: i64,
    sequence_number: i64,
    doubt: Option<DataFusionError>,
) -> Result<Sighting> {
    let current = match home.find(None).await {
        Ok(current) => current,
        Err(error) => return Err(outcome_unknown(&format!("snapshot {id}"))(doubt.unwrap_or(error))),
    };
    let mut snapshots = current.iter().flat_map(|table| &table.metadata.snapshots);
    if snapshots.clone().any(|snapshot| snapshot.snapshot_id == id || snapshot.parent_snapshot_id == Some(id)) {
        return Ok(Sighting::Landed);
    }
    // A request still on its way can no longer land once its sequence number is taken.
    let is_overtaken =
        sequence_number > 0 && snapshots.any(|snapshot| snapshot.sequence_number == Some(sequence_number));
    match doubt {
        Some(cause) if !is_overtaken => Err(outcome_unknown(&format!("snapshot {id}"))(cause)),
        _ => Ok(Sighting::Lost),
    }
}

/// Commits what `edit` makes of the newest metadata. Returns the version that it replaced.
pub(crate) async fn commit_metadata(
    home: &dyn TableHome,
    edit: impl Fn(&TableMetadata) -> Result<TableMetadata>,
) -> Result<Arc<TableVersion>> {
    let mut base = home.load(None).await?;
    let mut backoff = Backoff::new(&base.metadata)?;
    loop {
        home.check_owns(&base)?;
        let next = edit(&base.metadata)?;
        if next == *base.metadata {
            return Ok(base);
        }
        home.check_store().await?;
        if has_landed(home, home.swap(&base, next.clone()).await?, &next).await? {
            return Ok(base);
        }
        backoff.wait().await?;
        base = home.load(None).await?;
    }
}

/// Commits a table without rows, in the place of `replaced` if there is one.
pub(crate) async fn commit_new_table(
    home: &dyn TableHome,
    replaced: Option<&TableVersion>,
    metadata: TableMetadata,
) -> Result<()> {
    home.check_store().await?;
    let outcome = match replaced {
        Some(replaced) => home.swap(replaced, metadata.clone()).await?,
        None => home.create(metadata.clone()).await?,
    };
    match has_landed(home, outcome, &metadata).await? {
        true => Ok(()),
        false => CommitConflict::because("another writer created or changed the table"),
    }
}

/// A change without a snapshot has no id, so it is known by its result.
async fn has_landed(home: &dyn TableHome, outcome: Swap, next: &TableMetadata) -> Result<bool> {
    let doubt = match outcome {
        Swap::Committed => return Ok(true),
        Swap::Lost => None,
        Swap::Unknown(cause) => Some(cause),
    };
    let is_ours = |current: &TableVersion| current.metadata.has_same_content(next);
    match (home.find(None).await, doubt) {
        (Ok(Some(current)), Some(_)) if is_ours(&current) => Ok(true),
        // A proxy may have repeated the request. Another writer's new table has another UUID.
        (Ok(current), None) => {
            Ok(current.is_some_and(|current| is_ours(&current) && current.metadata.table_uuid == next.table_uuid))
        }
        (_, Some(cause)) | (Err(cause), None) => Err(outcome_unknown("the change in the table")(cause)),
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
