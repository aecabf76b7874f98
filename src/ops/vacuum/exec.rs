//! The operators behind VACUUM.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;

use crate::catalog::TableHome;
use crate::iceberg::{Inventory, TableMetadata, TableVersion, now_ms};
use crate::ops::one_shot::{OneShot, counts_batch, counts_schema};
use crate::runtime::{CommitConflict, after};
use crate::storage::delete_all;
use crate::transaction::commit_metadata;

/// Another VACUUM can delete the manifests that this one is reading.
const MOST_TRIES: usize = 5;

pub(crate) struct Vacuum {
    pub(crate) name: String,
    pub(crate) home: Arc<dyn TableHome>,
    pub(crate) table: Arc<TableVersion>,
    pub(crate) retain_ms: Option<i64>,
    pub(crate) orphan_age_ms: i64,
}

impl OneShot for Vacuum {
    const NAME: &'static str = "VacuumExec";

    fn schema() -> SchemaRef {
        counts_schema(&["snapshots_expired", "files_deleted", "bytes_deleted"])
    }

    async fn run(
        &self,
        _: &[Arc<dyn ExecutionPlan>],
        _: Arc<TaskContext>,
        _: &ExecutionPlanMetricsSet,
    ) -> Result<RecordBatch> {
        let (now, inventory) = (now_ms(), Inventory::of(&self.table).await?);
        let expire = |metadata: &TableMetadata| {
            self.check_same_table(metadata).and(metadata.check_owns_files())?;
            metadata.expired(self.retain_ms, now)
        };
        let before = commit_metadata(self.home.as_ref(), expire).await?;
        let expired = before.metadata.snapshots.len() - expire(&before.metadata)?.snapshots.len();
        let swept = self.sweep(&inventory, &before.metadata, now).await;
        let [files, bytes] = if expired > 0 { swept.map_err(after("snapshots were expired"))? } else { swept? };
        counts_batch(Self::schema(), &[expired as u64, files, bytes])
    }
}

impl Vacuum {
    /// Returns how many files and bytes it deleted.
    async fn sweep(&self, inventory: &Inventory, before: &TableMetadata, now_ms: i64) -> Result<[u64; 2]> {
        // What is needed is asked of the catalog's own result, whatever it made of the request.
        let (mut current, mut tries) = (self.home.load(None).await?, 1);
        let garbage = loop {
            self.check_same_table(&current.metadata)?;
            let error = match inventory.garbage(&current, before, now_ms.saturating_sub(self.orphan_age_ms)).await {
                Ok(garbage) => break garbage,
                Err(error) => error,
            };
            let newer = self.home.load(None).await?;
            if tries == MOST_TRIES || newer.metadata == current.metadata {
                return Err(error);
            }
            (current, tries) = (newer, tries + 1);
        };
        let counts = [garbage.len() as u64, garbage.iter().map(|file| file.size).sum()];
        delete_all(garbage.into_iter().map(|file| file.object).collect()).await.map(|()| counts)
    }

    fn check_same_table(&self, metadata: &TableMetadata) -> Result<()> {
        match metadata.table_uuid == self.table.metadata.table_uuid {
            true => Ok(()),
            false => CommitConflict::because("another writer dropped the table and created another"),
        }
    }
}

/// Lists the files that the VACUUM would delete.
pub(crate) struct DryRun(pub(crate) Vacuum);

impl OneShot for DryRun {
    const NAME: &'static str = "VacuumDryRunExec";

    fn schema() -> SchemaRef {
        let columns = [("file", DataType::Utf8), ("bytes", DataType::UInt64), ("reason", DataType::Utf8)];
        Arc::new(Schema::new(columns.map(|(name, of)| Field::new(name, of, false)).to_vec()))
    }

    async fn run(
        &self,
        _: &[Arc<dyn ExecutionPlan>],
        _: Arc<TaskContext>,
        _: &ExecutionPlanMetricsSet,
    ) -> Result<RecordBatch> {
        let Vacuum { home, table, retain_ms, orphan_age_ms, .. } = &self.0;
        let (now, inventory) = (now_ms(), Inventory::of(table).await?);
        let before = home.load(Some(table)).await?;
        let after = before.replaced_by(before.metadata.expired(*retain_ms, now)?);
        let mut garbage = inventory.garbage(&after, &before.metadata, now.saturating_sub(*orphan_age_ms)).await?;
        garbage.sort_by(|a, b| a.object.path.cmp(&b.object.path));
        let reasons = garbage.iter().map(|file| if file.is_orphan { "orphan" } else { "expired" });
        let columns: Vec<ArrayRef> = vec![
            Arc::new(StringArray::from_iter_values(garbage.iter().map(|file| file.object.location()))),
            Arc::new(UInt64Array::from_iter_values(garbage.iter().map(|file| file.size))),
            Arc::new(StringArray::from_iter_values(reasons)),
        ];
        Ok(RecordBatch::try_new(Self::schema(), columns)?)
    }
}

impl fmt::Display for Vacuum {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let retain = self.retain_ms.map_or("as the table says".into(), |ms| ms.to_string());
        write!(f, "table={}, retain_ms={retain}, orphan_age_ms={}", self.name, self.orphan_age_ms)
    }
}

impl fmt::Display for DryRun {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}
