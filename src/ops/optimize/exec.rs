//! The operator behind OPTIMIZE.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use itertools::Itertools;

use super::packing::{take_packs, write_packs};
use super::selection::{Criteria, SMALL_FILE, select};
use crate::catalog::or_conflict;
use crate::iceberg::{Alteration, FieldPath, LiveFile, NewSnapshot, Removal, TableVersion};
use crate::ops::cluster::cluster_of;
use crate::ops::one_shot::{OneShot, counts_batch, counts_schema};
use crate::ops::operation::Target;
use crate::ops::report::ReportSlot;
use crate::ops::write::{Write, WriteTarget, run_of};
use crate::ops::written::{Written, receive};
use crate::runtime::{CommitConflict, after, fitted_to, report_metric, writer_count};
use crate::scan::{IcebergScanExec, count_live_rows};
use crate::storage::NewFiles;
use crate::transaction::{Committer, FileChange};

/// A step rewrites at least this many files' worth, and a run has at most so many steps.
const FILES_PER_STEP: u64 = 8;
const MOST_STEPS: u64 = 20;
/// A rewrite can make its files worth merging with others, so selection is repeated.
const MOST_ROUNDS: usize = 8;

pub(crate) struct OptimizeWork {
    pub(super) target: Target,
    pub(super) clustering: Vec<FieldPath>,
    pub(super) is_full: bool,
    pub(super) as_if: Vec<Alteration>,
    pub(super) criteria: Criteria,
}

/// What an OPTIMIZE has done.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct OptimizeReport {
    /// The data files that were in the table before, and no longer are.
    pub files_removed: u64,
    /// The data files that have taken their place.
    pub files_added: u64,
    /// The rows that were written.
    pub rows_rewritten: u64,
    /// The size of the files that were read and replaced.
    pub bytes_rewritten: u64,
    /// The snapshots that it made, one for each step.
    pub commits: usize,
}

pub(super) fn result_schema() -> SchemaRef {
    counts_schema(&["files_removed", "files_added", "rows_rewritten", "bytes_rewritten"])
}

#[derive(Default)]
struct Totals {
    /// The statement's own files that are still in the table.
    written: HashSet<String>,
    report: OptimizeReport,
    spilled_bytes: usize,
    chunks_copied: usize,
}

impl OneShot for OptimizeWork {
    fn name(&self) -> &str {
        "OptimizeExec"
    }

    fn schema(&self) -> SchemaRef {
        result_schema()
    }

    async fn run(
        &self,
        _inputs: &[Arc<dyn ExecutionPlan>],
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<RecordBatch> {
        let context = fitted_to(context, &self.target.table.metadata.schema().to_arrow());
        let mut totals = Totals::default();
        match (self.target.watch(self.rounds(&context, &mut totals)).await, totals.report.commits) {
            (Err(error), 1..) if self.target.transaction.is_none() => {
                return Err(after("some steps of OPTIMIZE were committed")(error));
            }
            (outcome, _) => outcome?,
        }
        report_metric(metrics, "commits", totals.report.commits);
        report_metric(metrics, "column_chunks_copied", totals.chunks_copied);
        report_metric(metrics, "bytes_spilled", totals.spilled_bytes);
        let report = OptimizeReport { files_added: totals.written.len() as u64, ..totals.report };
        let counts = [report.files_removed, report.files_added, report.rows_rewritten, report.bytes_rewritten];
        ReportSlot::fill(&context, report);
        counts_batch(self.schema(), &counts)
    }
}

impl OptimizeWork {
    async fn rounds(&self, context: &Arc<TaskContext>, totals: &mut Totals) -> Result<()> {
        let mut table = Arc::clone(&self.target.table);
        let (mut committer, mut rounds) = (self.target.committer(context), 0);
        while rounds < MOST_ROUNDS {
            let (commits, read_at) = (totals.report.commits, sequence_number_of(&table));
            let rounds_before = rounds;
            match self.round(&table, &mut committer, context, totals).await {
                Ok(()) if totals.report.commits == commits => break,
                Ok(()) => rounds += 1,
                Err(error) if committer.may_rerun(&table, &error).await => {}
                Err(error) => return Err(error),
            }
            table = committer.latest(&table).await?;
            if table.metadata.schema() != self.target.table.metadata.schema() {
                return CommitConflict::because("another writer changed the table's columns");
            }
            // Beside a stream of equality deletes, every round would find all its files worth rewriting again.
            if rounds > rounds_before && !table.equality_deletes_after(read_at.unwrap_or(i64::MAX)).await?.is_empty() {
                break;
            }
        }
        Ok(())
    }

    async fn round(
        &self,
        table: &Arc<TableVersion>,
        committer: &mut Committer,
        context: &Arc<TaskContext>,
        totals: &mut Totals,
    ) -> Result<()> {
        let table = &if self.as_if.is_empty() {
            Arc::clone(table)
        } else {
            table.seen_as(table.metadata.altered(&self.as_if)?)
        };
        let target = WriteTarget::new(table, table.metadata.format_version >= 3, self.clustering.clone())?;
        let size = table.metadata.target_file_size()?;
        let files = or_conflict(self.target.home.as_ref(), table, table.files(&self.target.files).await).await?;
        // Small files of older specs are packed across their partitions, into today's.
        let spec = table.metadata.spec();
        let partitions = files.into_iter().into_group_map_by(|LiveFile { file, .. }| {
            match file.spec_id != spec.spec_id && (file.size as f64) < SMALL_FILE * size as f64 {
                true => spec.is_unpartitioned().then(|| (spec.spec_id, vec![None; spec.fields.len()])),
                false => Some((file.spec_id, file.partition.clone())),
            }
        });
        let mut groups = Vec::new();
        for files in partitions.into_values().sorted_by_key(|files| files[0].id) {
            let is_ours = |file: &LiveFile| totals.written.contains(&file.file.path);
            let picked = if self.is_full && !files.iter().any(is_ours) {
                files
            } else {
                select(&target, size, &self.criteria, &files)
            };
            let is_one_run_of_ours =
                picked.iter().all(is_ours) && picked.iter().map(|file| run_of(&file.file)).all_equal();
            groups.extend((!is_one_run_of_ours).then_some(picked));
        }

        let bytes = |files: &[LiveFile]| files.iter().map(|file| file.file.size).sum::<u64>();
        let step_bytes =
            size.saturating_mul(FILES_PER_STEP).max(groups.iter().map(|group| bytes(group)).sum::<u64>() / MOST_STEPS);
        // Files that are only packed need not be rewritten together.
        if target.layout.order.keys().is_empty() {
            groups = groups.into_iter().flatten().map(|file| vec![file]).collect();
        }
        let mut step = Vec::new();
        let (mut bytes_in_step, mut bytes_left) = (0, groups.iter().map(|group| bytes(group)).sum::<u64>());
        for group in groups {
            (bytes_in_step, bytes_left) = (bytes_in_step + bytes(&group), bytes_left - bytes(&group));
            step.extend(group);
            if bytes_left == 0 || (bytes_in_step >= step_bytes && bytes_left >= size) {
                self.rewrite(&target, std::mem::take(&mut step), committer, context, totals).await?;
                bytes_in_step = 0;
            }
        }
        Ok(())
    }

    async fn rewrite(
        &self,
        target: &WriteTarget,
        files: Vec<LiveFile>,
        committer: &mut Committer,
        context: &Arc<TaskContext>,
        totals: &mut Totals,
    ) -> Result<()> {
        let (table, new_files) = (&target.table, Arc::new(NewFiles::default()));
        let old = files.iter().map(|file| Arc::clone(&file.file)).collect_vec();
        let rows_due =
            or_conflict(self.target.home.as_ref(), table, count_live_rows(table, &files, context).await).await?;
        self.target.home.check_store().await?;
        let written = self.write(target, files, context, &new_files, totals).await;
        let mut written = Written { rows_due, ..or_conflict(self.target.home.as_ref(), table, written).await? };
        written.check_no_row_is_lost()?;
        // An order that is used this once has no id in the table.
        for file in &mut written.added {
            file.sort_order_id
                .take_if(|id| table.whole().metadata.sort_orders.iter().all(|order| order.order_id != *id));
        }

        let added = written.added.iter().map(|file| file.path.clone()).collect_vec();
        let removal = Removal::Files(old.iter().map(|file| file.key()).collect());
        // A transaction's own snapshots get their numbers only when it commits.
        let read_at = sequence_number_of(table).filter(|_| self.target.transaction.is_none());
        let snapshot = NewSnapshot { keeps_rows: true, read_at, ..NewSnapshot::new(written.added, removal) };
        let copies_row_ids = table.metadata.format_version >= 3;
        committer
            .commit(table, vec![FileChange { copies_row_ids, ..FileChange::new(snapshot, new_files) }.into()])
            .await?;
        committer.go_on();
        totals.report.commits += 1;
        totals.report.rows_rewritten += written.rows_inserted;
        totals.report.bytes_rewritten += old.iter().map(|file| file.size).sum::<u64>();
        totals.report.files_removed += old.iter().filter(|file| !totals.written.remove(&file.path)).count() as u64;
        totals.written.extend(added);
        Ok(())
    }

    async fn write(
        &self,
        target: &WriteTarget,
        mut files: Vec<LiveFile>,
        context: &Arc<TaskContext>,
        new_files: &Arc<NewFiles>,
        totals: &mut Totals,
    ) -> Result<Written> {
        let may_copy = !self.is_full && cluster_of::<Write>(context).is_none();
        let packs = if may_copy { take_packs(target, &mut files)? } else { vec![] };
        let mut written = write_packs(target, packs, context, new_files).await?;
        totals.chunks_copied += written.chunks_copied;
        if !files.is_empty() {
            let (fields, workers) = (target.format.schema.fields.clone(), writer_count(context));
            let scan = IcebergScanExec::new(&self.target.name, Arc::clone(&target.table), files, fields, workers);
            let plan = target.plan_arranged(Arc::new(scan), Some(workers))?;
            written.extend(receive(&plan, context, &target.table, new_files).await?);
            plan.apply(|node| {
                totals.spilled_bytes += node.metrics().and_then(|metrics| metrics.spilled_bytes()).unwrap_or(0);
                Ok(TreeNodeRecursion::Continue)
            })?;
        }
        Ok(written)
    }
}

fn sequence_number_of(table: &TableVersion) -> Option<i64> {
    table.metadata.snapshot()?.sequence_number
}

impl fmt::Display for OptimizeWork {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "table={}, full={}, clustered_by=[{}]",
            self.target.name,
            self.is_full,
            self.clustering.iter().map(FieldPath::name).join(", ")
        )
    }
}
