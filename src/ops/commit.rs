//! The operator that makes a statement's files part of the table.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{ExecutionPlan, collect};

use super::one_shot::{OneShot, counts_batch, counts_schema};
use super::written::{Written, receive};
use crate::catalog::{TableHome, or_conflict};
use crate::iceberg::{Change, Content, Predicate, Removal, TableVersion, reserved};
use crate::runtime::{CommitConflict, Progress, SeracOptions, pause, report_metric};
use crate::scan::{IcebergScanExec, TableReader};
use crate::storage::NewFiles;
use crate::transaction::commit_change;

/// The first and the longest wait before a statement runs again.
pub(super) const RERUN_WAITS_MS: (u64, u64) = (20, 2000);

pub(crate) struct Commit {
    pub(crate) name: String,
    pub(crate) home: Arc<dyn TableHome>,
    pub(crate) table: Arc<TableVersion>,
    pub(crate) kind: CommitKind,
    pub(crate) rerun: Option<Rerun>,
}

/// What it takes to plan a statement again, on the table as it then is.
pub(crate) struct Rerun {
    pub(crate) state: SessionState,
    pub(crate) statement: Arc<LogicalPlan>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum CommitKind {
    Append,
    Overwrite,
    OverwritePartitions,
    Truncate,
    /// `delete`, `update` or `merge`.
    RowLevel(&'static str),
}

impl OneShot for Commit {
    const NAME: &'static str = "IcebergCommitExec";

    fn schema() -> SchemaRef {
        counts_schema(&["count"])
    }

    async fn run(
        &self,
        inputs: &[Arc<dyn ExecutionPlan>],
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<RecordBatch> {
        let mut outcome = self.write_and_commit(inputs, context).await;
        let Some(Rerun { state, statement }) = &self.rerun else { return outcome };
        for rerun in 0..SeracOptions::of(state.config_options()).conflict_reruns {
            let Some(conflict) = outcome.as_ref().err().and_then(CommitConflict::find) else { break };
            log::info!("running a statement on {} again: {conflict}", self.name);
            report_metric(metrics, "reruns", 1);
            pause(rerun, RERUN_WAITS_MS).await;
            let mut once = state.clone();
            once.config_mut().options_mut().set("serac.conflict_reruns", "0")?;
            // If it no longer fits the table, the conflict is the better explanation.
            let Ok(plan) = once.create_physical_plan(statement).await else { continue };
            let count = collect(plan, once.task_ctx()).await;
            outcome = count.and_then(|mut count| count.pop().ok_or_else(|| internal_datafusion_err!("no count")));
        }
        outcome
    }
}

impl Commit {
    async fn write_and_commit(
        &self,
        inputs: &[Arc<dyn ExecutionPlan>],
        context: Arc<TaskContext>,
    ) -> Result<RecordBatch> {
        let (mut changes, new_files) = (Written::default(), NewFiles::default());
        self.home.check_store().await?;
        let replaces_all = matches!(self.kind, CommitKind::Overwrite | CommitKind::Truncate);
        let changes_table = async {
            for input in inputs {
                changes.extend(receive(input, &context, &self.table, &new_files).await?);
            }
            if self.kind == CommitKind::Truncate {
                changes.rows = self.live_rows(&context).await?;
            }
            Ok(changes.rows > 0 || self.table.is_staged() || (replaces_all && self.table.has_data_files().await?))
        };
        let changes_table = or_conflict(self.home.as_ref(), &self.table, changes_table.await).await?;
        let Written { added, removed, rows, mut files_dropped, files_rewritten, files_given_deletes, .. } = changes;
        let (progress, data_files) =
            (Progress::of(&context), added.iter().filter(|file| file.content == Content::Data).count());
        if changes_table {
            let removal = match self.kind {
                _ if replaces_all => Removal::Everything,
                CommitKind::OverwritePartitions => Removal::OverwrittenPartitions,
                _ => Removal::Files(removed.into_iter().collect()),
            };
            let mut change = Change::new(added, removal);
            if let CommitKind::RowLevel(_) = self.kind {
                let counts = [
                    ("dropped", files_dropped),
                    ("rewritten", files_rewritten),
                    ("given-deletes", files_given_deletes),
                ];
                change.summary.extend(counts.map(|(what, count)| (format!("serac.files-{what}"), count.to_string())));
            }
            self.record_reads(inputs, &mut change)?;
            if replaces_all {
                files_dropped = self.table.metadata.data_file_count().unwrap_or(0);
            }
            progress.committing(commit_change(self.home.as_ref(), &self.table, &change, new_files)).await?;
        }
        progress.update(|report| {
            report.statements += 1;
            report.rows_changed += rows;
            report.files_added += data_files.saturating_sub(files_rewritten) as u64;
            report.files_dropped += files_dropped as u64;
            report.files_rewritten += files_rewritten as u64;
            report.files_given_deletes += files_given_deletes as u64;
        });
        counts_batch(Self::schema(), &[rows])
    }

    /// Tells the change which of the table's rows the statement looked at.
    fn record_reads(&self, inputs: &[Arc<dyn ExecutionPlan>], change: &mut Change) -> Result<()> {
        match self.kind {
            CommitKind::Append => return Ok(()),
            CommitKind::RowLevel(statement) if !self.table.metadata.is_serializable(statement)? => return Ok(()),
            _ => {}
        }
        let mut conditions = Vec::new();
        for input in inputs {
            input.apply(|node| {
                if let Some(scan) =
                    node.downcast_ref::<IcebergScanExec>().filter(|scan| Arc::ptr_eq(scan.table(), &self.table))
                {
                    conditions.push(scan.condition()?);
                    let is_target = scan.fields().iter().any(|field| field.id == reserved::FILE_ID);
                    change.depends_on_unchanged_rows |= !is_target || self.kind == CommitKind::RowLevel("merge");
                }
                Ok(TreeNodeRecursion::Continue)
            })?;
        }
        change.condition = (!conditions.is_empty()).then_some(Predicate::Or(conditions));
        Ok(())
    }

    async fn live_rows(&self, context: &Arc<TaskContext>) -> Result<u64> {
        let files = self.table.files(&Predicate::TRUE).await?;
        let (reader, mut rows) = (TableReader::new(&self.table, context, files.iter())?, 0);
        for file in &files {
            rows += reader.count_rows(file).await?;
        }
        Ok(rows)
    }
}

impl fmt::Display for Commit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let operation = match self.kind {
            CommitKind::Append => "append",
            CommitKind::Overwrite => "overwrite",
            CommitKind::OverwritePartitions => "overwrite-partitions",
            CommitKind::Truncate => "truncate",
            CommitKind::RowLevel(statement) => statement,
        };
        write!(f, "table={}, operation={operation}", self.name)
    }
}
