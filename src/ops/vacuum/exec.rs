//! The operator behind VACUUM.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray, UInt64Array};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use itertools::Itertools;

use super::options::{Swept, UnusedFile, Vacuum, VacuumReport};
use crate::iceberg::{FileKind, Garbage, Inventory, TableMetadata, TableVersion, now_ms};
use crate::ops::one_shot::{OneShot, counts_batch};
use crate::ops::operation::{Operation, Target};
use crate::ops::report::ReportSlot;
use crate::runtime::{CommitConflict, Progress, after, message_of};
use crate::storage::{absolute_location, delete_all};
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
        // It tends every branch.
        let target = Target { table: Arc::clone(target.table.whole()), ..target };
        Ok(VacuumWork { target, options: self.clone() }.over(vec![]))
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
        if let (Err(error), Some(_)) = (inventory.check_listed(), self.options.orphan_age_ms) {
            if self.options.insists_on_orphans {
                return Err(error);
            }
            Progress::note(&context, message_of(&error));
        }
        if self.options.is_dry_run {
            return self.dry_run(&inventory, now, &context).await;
        }
        let (planned, options) = (Arc::clone(&self.target.table), self.options.clone());
        let expire = move |metadata: &TableMetadata| {
            check_same_table(&planned, metadata).and(metadata.check_owns_files())?;
            expired(metadata, &options, now)
        };
        let mut committer = self.target.committer(&context);
        let before = committer.commit(&self.target.table, vec![Change::edit(expire.clone())]).await?;
        committer.go_on();
        let expired = (before.metadata.snapshots.len() - expire(&before.metadata)?.snapshots.len()) as u64;
        let swept = self.sweep(&inventory, &before.metadata, now, &context).await;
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
    async fn sweep(
        &self,
        inventory: &Inventory,
        before: &TableMetadata,
        now_ms: i64,
        context: &TaskContext,
    ) -> Result<[u64; 2]> {
        // What is needed is asked of the catalog's own result, whatever it made of the request.
        let (mut current, mut tries) = (self.target.home.load(None).await?, 1);
        let garbage = loop {
            check_same_table(&self.target.table, &current.metadata)?;
            let error = match self.garbage(inventory, &current, before, now_ms).await {
                Ok(garbage) => break garbage,
                Err(error) => error,
            };
            let newer = self.target.home.load(None).await?;
            if tries == MOST_TRIES || newer.metadata == current.metadata {
                return Err(error);
            }
            (current, tries) = (newer, tries + 1);
        };
        report_swept(&garbage, context);
        let counts = [garbage.len() as u64, garbage.iter().map(|file| file.size).sum()];
        delete_all(garbage.into_iter().map(|file| file.object).collect()).await.map(|()| counts)
    }

    async fn garbage(
        &self,
        inventory: &Inventory,
        table: &TableVersion,
        before: &TableMetadata,
        now_ms: i64,
    ) -> Result<Vec<Garbage>> {
        let orphans_until_ms = self.options.orphan_age_ms.map_or(i64::MIN, |age| now_ms.saturating_sub(age));
        let mut garbage = inventory.garbage(table, before, orphans_until_ms).await?;
        if let (Some(expiry), Some(_)) = (&self.options.expiry, self.options.orphan_age_ms) {
            let until_ms = now_ms.saturating_sub(expiry.retain_ms.unwrap_or(table.metadata.retention()?.0));
            let folder = table.object(&absolute_location(&table.metadata.metadata_folder())?)?;
            let superseded = inventory.superseded_metadata(table, until_ms).await?;
            garbage.extend(superseded.into_iter().filter(|file| file.object.is_inside(&folder)));
            garbage = garbage.into_iter().unique_by(|file| file.object.path.clone()).collect();
        }
        if let Some(folder) = &self.options.folder {
            let folder = table.object(&absolute_location(folder)?)?;
            let object = |location: &str| table.object(&absolute_location(location)?);
            let (home, swept) =
                (object(&table.metadata.location)?, [table.metadata.data_folder(), table.metadata.metadata_folder()]);
            let swept: Vec<_> = swept.iter().map(|location| object(location)).try_collect()?;
            if !folder.is_inside(&home) || !swept.iter().any(|own| folder.is_inside(own) || own.is_inside(&folder)) {
                return plan_err!(
                    "{folder:?} is outside the table's own data and metadata folders, where Serac deletes nothing"
                );
            }
            garbage.retain(|file| file.object.is_inside(&folder));
        }
        Ok(garbage)
    }

    /// Lists the files that the VACUUM would delete.
    async fn dry_run(&self, inventory: &Inventory, now_ms: i64, context: &TaskContext) -> Result<RecordBatch> {
        let before = self.target.home.load(Some(&self.target.table)).await?;
        let after = before.replaced_by(expired(&before.metadata, &self.options, now_ms)?);
        let garbage = self.garbage(inventory, &after, &before.metadata, now_ms).await?;
        report_swept(&garbage, context);
        let files = garbage.into_iter().sorted_by(|a, b| a.object.path.cmp(&b.object.path));
        let files = files
            .map(|file| UnusedFile {
                location: file.object.location(),
                bytes: file.size,
                is_orphan: file.kind == FileKind::Orphan,
            })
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

fn expired(metadata: &TableMetadata, options: &Vacuum, now_ms: i64) -> Result<TableMetadata> {
    options.expiry.as_ref().map_or_else(|| Ok(metadata.clone()), |expiry| metadata.expired(expiry, now_ms))
}

fn report_swept(garbage: &[Garbage], context: &TaskContext) {
    ReportSlot::fill(context, Swept(garbage.iter().map(|file| (file.object.location(), file.kind)).collect()));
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
