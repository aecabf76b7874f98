//! A table with changes that are not committed yet.

use std::sync::Arc;

use datafusion::common::Result;

use super::change::{Change, Step};
use crate::iceberg::{TableMetadata, TableVersion, add_snapshot};
use crate::storage::NewFiles;

pub(super) struct Draft {
    /// The committed version that it builds on.
    pub(super) base: Arc<TableVersion>,
    pub(super) version: Arc<TableVersion>,
    /// How many steps `version` has.
    pub(super) applied: usize,
    pub(super) manifests: NewFiles,
}

impl Draft {
    pub(super) fn on(base: Arc<TableVersion>) -> Self {
        Self { version: Arc::clone(&base), base, applied: 0, manifests: NewFiles::default() }
    }

    /// Applies those of `steps` that it does not have yet.
    pub(super) async fn apply(&mut self, steps: &[Step]) -> Result<()> {
        for step in &steps[self.applied..] {
            let table = self.version.on_branch(&step.branch)?;
            let mut next = match &step.change {
                Change::Files(change) => add_snapshot(&table, &change.snapshot, &self.manifests).await?,
                Change::Metadata(edit) | Change::References(edit) => edit(&table.metadata)?,
            }
            .on_main();
            next.save_writer_versions(&self.version.metadata)?;
            (self.version, self.applied) = (Arc::new(self.base.drafted(next)), self.applied + 1);
        }
        Ok(())
    }

    pub(super) fn metadata_to_commit(&self) -> TableMetadata {
        let mut next = TableMetadata::clone(&self.version.metadata);
        // The versions in between were never current, so TIMESTAMP AS OF must not find them.
        let (old_log, log) = (&self.base.metadata.snapshot_log, &next.snapshot_log);
        let between = old_log.len()..log.len().saturating_sub(1);
        if self.applied > 1 && !between.is_empty() && log.starts_with(old_log) {
            next.snapshot_log.drain(between);
        }
        next
    }
}
