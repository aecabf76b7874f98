//! Commits, with retries.

use std::sync::Arc;
use std::time::Duration;

use datafusion::common::{Result, exec_err};

use super::{Swap, TableHome};
use crate::storage::NewFiles;
use crate::table::{Change, CommitConflict, Table, TableMetadata, add_snapshot, check_no_conflict};

/// Commits `change`, which was planned on `planned` and names `new_files`.
pub(crate) async fn commit_change(
    home: &dyn TableHome,
    planned: &Arc<Table>,
    change: &Change,
    new_files: NewFiles,
) -> Result<()> {
    new_files.sync_folders().await?;
    let mut backoff = Backoff::new(&planned.metadata)?;
    loop {
        // Writing the files took a while, so the table may well have moved on.
        let base = if planned.is_staged() { Some(Arc::clone(planned)) } else { home.find(Some(planned)).await? };
        let Some(base) = base else { return CommitConflict::because("another writer dropped the table") };
        if !Arc::ptr_eq(&base, planned) {
            check_no_conflict(planned, &base, change).await?;
        }
        let manifests = NewFiles::default();
        let next = add_snapshot(&base, change, &manifests).await?;
        manifests.sync_folders().await?;
        // From here a cancelled statement may still commit, so nothing may be deleted for it.
        let kept = [(&new_files, new_files.keep()), (&manifests, manifests.keep())];
        let outcome = home.swap(&base, next).await;
        if matches!(outcome, Ok(Swap::Committed)) {
            return Ok(());
        }
        let current = home.find(None).await;
        let has_landed = |table: &Arc<Table>| {
            table.metadata.snapshots.iter().any(|snapshot| snapshot.snapshot_id == change.snapshot_id())
        };
        match (outcome, current) {
            (_, Ok(Some(current))) if has_landed(&current) => return Ok(()),
            (Ok(_), Ok(_)) => {}
            (Err(error), _) | (_, Err(error)) => {
                return exec_err!(
                    "the outcome of the commit is unknown, so its files were kept; look for snapshot {} before you run the statement again: {}",
                    change.snapshot_id(),
                    error.strip_backtrace()
                );
            }
        }
        kept.into_iter().for_each(|(owner, files)| files.into_iter().for_each(|file| drop(owner.add(file))));
        if planned.is_staged() {
            return CommitConflict::because("another writer created or changed the table");
        }
        backoff.wait().await?;
    }
}

/// Commits what `edit` makes of the newest metadata.
pub(crate) async fn commit_metadata(
    home: &dyn TableHome,
    edit: impl Fn(&TableMetadata) -> Result<TableMetadata>,
) -> Result<()> {
    let mut base = home.load(None).await?;
    let mut backoff = Backoff::new(&base.metadata)?;
    loop {
        home.check_owns(&base)?;
        let next = edit(&base.metadata)?;
        if next == *base.metadata || matches!(home.swap(&base, next).await?, Swap::Committed) {
            return Ok(());
        }
        backoff.wait().await?;
        base = home.load(None).await?;
    }
}

struct Backoff {
    retries_left: u32,
    wait_ms: u64,
    longest_wait_ms: u64,
}

impl Backoff {
    fn new(metadata: &TableMetadata) -> Result<Self> {
        let (retries_left, wait_ms, longest_wait_ms) = metadata.commit_retries()?;
        Ok(Self { retries_left, wait_ms, longest_wait_ms })
    }

    async fn wait(&mut self) -> Result<()> {
        if self.retries_left == 0 {
            return CommitConflict::because(
                "other writers came first on every try that 'commit.retry.num-retries' allows",
            );
        }
        // Writers that lost together must not come back together.
        let wait_ms = self.wait_ms.min(self.longest_wait_ms);
        tokio::time::sleep(Duration::from_millis(rand::random_range(wait_ms / 2..=wait_ms * 3 / 2))).await;
        (self.retries_left, self.wait_ms) = (self.retries_left - 1, wait_ms * 2);
        Ok(())
    }
}
