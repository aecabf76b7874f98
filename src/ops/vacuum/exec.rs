//! The operator behind VACUUM.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray, UInt64Array};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{Result, not_impl_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use itertools::Itertools;

use super::options::{UnusedFile, Vacuum, VacuumReport};
use crate::iceberg::{Inventory, TableMetadata, TableVersion, now_ms};
use crate::ops::one_shot::{OneShot, counts_batch};
use crate::ops::operation::{Operation, Target};
use crate::ops::report::ReportSlot;
use crate::runtime::{CommitConflict, after};
use crate::storage::delete_all;
use crate::transaction::Change;

/// Another VACUUM can delete the manifests that this one is reading.
const MOST_TRIES: usize = 5;

impl Operation for Vacuum {
    fn name(&self) -> &'static str {
        "Vacuum"
    }

    fn result_schema(&self) -> SchemaRef {
        self.columns()
    }

    fn plan(
        &self,
        target: Target,
        _rows: Arc<dyn ExecutionPlan>,
        _context: &TaskContext,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if target.transaction.is_some() {
            return not_impl_err!(
                "VACUUM deletes files, which no rollback could bring back, so it cannot run in a transaction"
            );
        }
        Ok(VacuumWork { target, options: *self }.over(vec![]))
    }
}

struct VacuumWork {
    target: Target,
    options: Vacuum,
}

impl OneShot for VacuumWork {
    fn name(&self) -> &str {
        "VacuumExec"
    }

    fn schema(&self) -> SchemaRef {
        self.options.columns()
    }

    async fn run(
        &self,
        _: &[Arc<dyn ExecutionPlan>],
        context: Arc<TaskContext>,
        _: &ExecutionPlanMetricsSet,
    ) -> Result<RecordBatch> {
        let (now, inventory) = (now_ms(), Inventory::of(&self.target.table).await?);
        if self.options.is_dry_run {
            return self.dry_run(&inventory, now, &context).await;
        }
        let (planned, retain_ms) = (Arc::clone(&self.target.table), self.options.retain_ms);
        let expire = move |metadata: &TableMetadata| {
            check_same_table(&planned, metadata).and(metadata.check_owns_files())?;
            metadata.expired(retain_ms, now)
        };
        let mut committer = self.target.committer(&context);
        let before = committer.commit(&self.target.table, Change::Metadata(Box::new(expire.clone()))).await?;
        committer.go_on();
        let expired = (before.metadata.snapshots.len() - expire(&before.metadata)?.snapshots.len()) as u64;
        let swept = self.sweep(&inventory, &before.metadata, now).await;
        let [files, bytes] = if expired > 0 { swept.map_err(after("snapshots were expired"))? } else { swept? };
        ReportSlot::fill(
            &context,
            VacuumReport { snapshots_expired: expired, files_deleted: files, bytes_deleted: bytes },
        );
        counts_batch(self.schema(), &[expired, files, bytes])
    }
}

impl VacuumWork {
    /// Returns how many files and bytes it deleted.
    async fn sweep(&self, inventory: &Inventory, before: &TableMetadata, now_ms: i64) -> Result<[u64; 2]> {
        // What is needed is asked of the catalog's own result, whatever it made of the request.
        let (mut current, mut tries) = (self.target.home.load(None).await?, 1);
        let garbage = loop {
            check_same_table(&self.target.table, &current.metadata)?;
            let error =
                match inventory.garbage(&current, before, now_ms.saturating_sub(self.options.orphan_age_ms)).await {
                    Ok(garbage) => break garbage,
                    Err(error) => error,
                };
            let newer = self.target.home.load(None).await?;
            if tries == MOST_TRIES || newer.metadata == current.metadata {
                return Err(error);
            }
            (current, tries) = (newer, tries + 1);
        };
        let counts = [garbage.len() as u64, garbage.iter().map(|file| file.size).sum()];
        delete_all(garbage.into_iter().map(|file| file.object).collect()).await.map(|()| counts)
    }

    /// Lists the files that the VACUUM would delete.
    async fn dry_run(&self, inventory: &Inventory, now_ms: i64, context: &TaskContext) -> Result<RecordBatch> {
        let before = self.target.home.load(Some(&self.target.table)).await?;
        let after = before.replaced_by(before.metadata.expired(self.options.retain_ms, now_ms)?);
        let garbage =
            inventory.garbage(&after, &before.metadata, now_ms.saturating_sub(self.options.orphan_age_ms)).await?;
        let files = garbage.into_iter().sorted_by(|a, b| a.object.path.cmp(&b.object.path));
        let files = files
            .map(|file| UnusedFile { location: file.object.location(), bytes: file.size, is_orphan: file.is_orphan })
            .collect_vec();
        let columns: Vec<ArrayRef> = vec![
            Arc::new(StringArray::from_iter_values(files.iter().map(|file| &file.location))),
            Arc::new(UInt64Array::from_iter_values(files.iter().map(|file| file.bytes))),
            Arc::new(StringArray::from_iter_values(
                files.iter().map(|file| if file.is_orphan { "orphan" } else { "expired" }),
            )),
        ];
        ReportSlot::fill(context, files);
        Ok(RecordBatch::try_new(self.schema(), columns)?)
    }
}

fn check_same_table(planned: &TableVersion, metadata: &TableMetadata) -> Result<()> {
    match metadata.table_uuid == planned.metadata.table_uuid {
        true => Ok(()),
        false => CommitConflict::because("another writer dropped the table and created another"),
    }
}

impl fmt::Display for VacuumWork {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "table={}{}", self.target.name, self.options)
    }
}
