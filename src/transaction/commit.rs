//! The commit loop.

use std::sync::Arc;

use datafusion::common::Result;
use itertools::Itertools;

use super::change::Change;
use super::conflict::check_no_conflict;
use super::draft::Draft;
use super::outcome::has_landed;
use crate::catalog::{TableHome, or_conflict};
use crate::iceberg::{TableMetadata, TableVersion};
use crate::runtime::{CommitConflict, pause};
use crate::scan::Read;

/// Makes `changes` part of the table, on top of whatever others have committed since the `draft` was begun.
/// `reads` are the transaction's, beside those of each change. Returns the version that was replaced.
pub(crate) async fn commit(
    home: &dyn TableHome,
    mut draft: Draft,
    changes: &[Change],
    reads: &[Read],
) -> Result<Arc<TableVersion>> {
    let (planned, written) = (Arc::clone(&draft.base), changes.iter().filter_map(Change::files).collect_vec());
    for change in &written {
        change.new_files.sync_folders().await?;
    }
    let mut backoff = Backoff::new(&planned.metadata)?;
    loop {
        // Writing the files took a while, so the table may well have moved on.
        let base = if planned.is_staged() { Some(Arc::clone(&planned)) } else { home.find(Some(&draft.base)).await? };
        let Some(base) = base else { return CommitConflict::because("another writer dropped the table") };
        home.check_owns(&base)?;
        if draft.applied == 0 || draft.base.metadata != base.metadata {
            draft = Draft::on(Arc::clone(&base));
        }
        let applied = async {
            if base.metadata != planned.metadata && !written.is_empty() {
                check_no_conflict(&planned, &base, changes, reads).await?;
            }
            draft.apply(changes).await
        };
        match applied.await {
            applied if written.is_empty() => applied?,
            applied => or_conflict(home, &planned, applied).await?,
        }
        let next = draft.metadata_to_commit();
        if written.is_empty() && next == *base.metadata {
            return Ok(base);
        }
        home.check_store().await?;
        draft.manifests.sync_folders().await?;

        // From here a cancelled statement may still commit, so nothing may be deleted for it.
        let owners = written.iter().map(|change| &*change.new_files).chain([&draft.manifests]);
        let kept = owners.map(|owner| (owner, owner.keep())).collect_vec();
        let refusal = match home.swap(&base, next).await {
            Ok(swap) => {
                let first_snapshot = written.first().map(|change| change.snapshot.snapshot_id());
                if has_landed(home, swap, &draft.version.metadata, first_snapshot).await? {
                    return Ok(base);
                }
                None
            }
            Err(error) => Some(error),
        };
        kept.into_iter().for_each(|(owner, files)| files.into_iter().for_each(|file| drop(owner.add(file))));
        match refusal {
            Some(error) => return Err(error),
            None if planned.is_staged() => {
                return CommitConflict::because("another writer created or changed the table");
            }
            None => backoff.wait().await?,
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
