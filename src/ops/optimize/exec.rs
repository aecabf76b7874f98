//! The operator behind OPTIMIZE: it picks files, has them rewritten, and picks again.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{ExecutionPlan, collect};
use itertools::Itertools;

use super::gain::paying;
use super::options::Optimize;
use super::report::{OptimizeReport, PickedFile, listing, result_schema};
use super::selection::{RewriteReason, has_many_manifests, misplaced, partitions, select};
use super::steps::{Steps, sequence_number_of};
use crate::catalog::or_conflict;
use crate::iceberg::{FieldPath, LiveFile, NewSnapshot, TableVersion, Tidying};
use crate::ops::one_shot::{OneShot, counts_batch};
use crate::ops::operation::{Operation, Target};
use crate::ops::report::ReportSlot;
use crate::ops::write::{WriteTarget, is_divided, run_of};
use crate::runtime::{CommitConflict, after, fitted_to, report_metric};
use crate::transaction::FileChange;

/// A rewrite can make its files worth merging with others, so selection is repeated.
const MOST_ROUNDS: usize = 8;

impl Operation for Optimize {
    fn name(&self) -> &'static str {
        "Optimize"
    }

    fn result_schema(&self) -> SchemaRef {
        result_schema(self.is_dry_run)
    }

    /// `rows` may be the paths of the files to consider.
    fn plan(
        &self,
        target: Target,
        rows: Arc<dyn ExecutionPlan>,
        _context: &TaskContext,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let clustering = target.table.metadata.altered(&self.as_if)?.clustering()?;
        let inputs = (!rows.schema().fields().is_empty()).then_some(rows).into_iter().collect();
        Ok(OptimizeWork { target, options: self.clone(), clustering }.over(inputs))
    }
}

pub(crate) struct OptimizeWork {
    target: Target,
    options: Optimize,
    clustering: Vec<FieldPath>,
}

impl OneShot for OptimizeWork {
    fn name(&self) -> &str {
        "OptimizeExec"
    }

    fn schema(&self) -> SchemaRef {
        result_schema(self.options.is_dry_run)
    }

    /// An input has the paths of the files to consider.
    async fn run(
        &self,
        inputs: &[Arc<dyn ExecutionPlan>],
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<RecordBatch> {
        let context = fitted_to(context, &self.target.table.metadata.schema().to_arrow());
        let mut named = None;
        for input in inputs {
            let batches = self.target.watch(collect(Arc::clone(input), Arc::clone(&context))).await?;
            let paths = batches.iter().flat_map(|batch| batch.column(0).as_string_view().iter().flatten());
            named = Some(paths.map(String::from).collect());
        }
        let mut steps = Steps::new(&self.target, &self.options, &context);
        if self.options.is_dry_run {
            return self.dry_run(&steps, named.as_ref()).await;
        }
        match (self.target.watch(self.rounds(&mut steps, named.as_ref())).await, steps.report.commits) {
            (Err(error), 1..) if self.target.transaction.is_none() => {
                return Err(after("some steps of OPTIMIZE were committed")(error));
            }
            (outcome, _) => outcome?,
        }
        report_metric(metrics, "commits", steps.report.commits);
        report_metric(metrics, "column_chunks_copied", steps.chunks_copied);
        report_metric(metrics, "bytes_spilled", steps.spilled_bytes);
        let report = OptimizeReport { files_added: steps.written.len() as u64, ..steps.report };
        let counts = [report.files_removed, report.files_added, report.rows_rewritten, report.bytes_rewritten];
        ReportSlot::fill(&context, report);
        counts_batch(self.schema(), &counts)
    }
}

impl OptimizeWork {
    async fn dry_run(&self, steps: &Steps<'_>, named: Option<&HashSet<String>>) -> Result<RecordBatch> {
        let groups = self.pick(&steps.target_in(&self.target.table)?, steps, named).await?;
        let picked = |(live, reason): (LiveFile, _)| PickedFile {
            location: live.file.path.clone(),
            bytes: live.file.size,
            reason,
        };
        let files =
            groups.into_iter().flatten().map(picked).sorted_by(|a, b| a.location.cmp(&b.location)).collect_vec();
        let rows = listing(&files);
        ReportSlot::fill(steps.context, files);
        rows
    }

    async fn rounds(&self, steps: &mut Steps<'_>, named: Option<&HashSet<String>>) -> Result<()> {
        let (mut table, mut rounds) = (Arc::clone(&self.target.table), 0);
        while rounds < MOST_ROUNDS {
            let (commits, read_at) = (steps.report.commits, sequence_number_of(&table));
            let rounds_before = rounds;
            match self.round(&table, steps, named).await {
                Ok(()) if steps.report.commits == commits => break,
                Ok(()) => rounds += 1,
                Err(error) if steps.committer.may_rerun(&table, &error).await => {}
                Err(error) => return Err(error),
            }
            table = steps.latest(&table).await?;
            // Beside a stream of equality deletes, every round would find all its files worth rewriting again.
            if rounds > rounds_before && !table.equality_deletes_after(read_at.unwrap_or(i64::MAX)).await?.is_empty() {
                break;
            }
        }
        self.merge_manifests(&table, steps).await
    }

    async fn round(
        &self,
        table: &Arc<TableVersion>,
        steps: &mut Steps<'_>,
        named: Option<&HashSet<String>>,
    ) -> Result<()> {
        let target = steps.target_in(table)?;
        let groups = self.pick(&target, steps, named).await?;
        let groups = groups.into_iter().map(|files| files.into_iter().map(|(file, _)| file).collect());
        steps.rewrite_all(&target, groups.collect()).await
    }

    /// The files to rewrite in each partition.
    async fn pick(
        &self,
        target: &WriteTarget,
        steps: &Steps<'_>,
        named: Option<&HashSet<String>>,
    ) -> Result<Vec<Vec<(LiveFile, RewriteReason)>>> {
        let (table, home) = (&target.table, self.target.home.as_ref());
        let is_ours = |file: &LiveFile| steps.written.contains(&file.file.path) && !is_divided(&file.file);
        let mut files = or_conflict(home, table, table.files(&self.target.files).await).await?;
        files.retain(|file| named.is_none_or(|named| named.contains(&file.file.path)) || is_ours(file));
        let (mut groups, mut at_first) = (Vec::new(), HashSet::new());
        if self.options.is_full && !steps.written.is_empty() && !files.iter().all(is_ours) {
            let first = &self.target.table;
            let planned = or_conflict(home, first, first.files(&self.target.files).await).await?;
            at_first.extend(planned.into_iter().map(|live| live.file.path.clone()));
        }
        for files in partitions(&table.metadata, files)? {
            if self.options.is_full && !files.iter().any(is_ours) {
                groups.push(files.into_iter().map(|file| (file, RewriteReason::Full)).collect());
                continue;
            }
            let mut misplaced = match &target.learned {
                None => misplaced(target, &files),
                // The regions of one rewrite need no trial, and nor do files that are all picked anyway.
                Some(_) if files.iter().all(is_ours) => vec![],
                Some(_) if select(target, &self.options.criteria, &files, &[])?.len() == files.len() => vec![],
                Some(learned) => or_conflict(home, table, paying(target, learned, &files, steps.context).await).await?,
            };
            // A conflict may have come between the regions of a partition.
            let unfinished = files.iter().positions(|file| at_first.contains(&file.file.path));
            misplaced = misplaced.into_iter().merge(unfinished).dedup().collect();
            let picked = select(target, &self.options.criteria, &files, &misplaced)?;
            let is_one_run_of_ours = picked.iter().all(|(file, _)| is_ours(file))
                && picked.iter().map(|(file, _)| run_of(&file.file)).all_equal();
            groups.extend((!is_one_run_of_ours).then_some(picked));
        }
        Ok(groups)
    }

    async fn merge_manifests(&self, table: &Arc<TableVersion>, steps: &mut Steps<'_>) -> Result<()> {
        if self.options.keeps_manifests || !has_many_manifests(table).await? {
            return Ok(());
        }
        let tidying = Tidying::Rewrite(table.metadata.default_spec_id);
        let snapshot = NewSnapshot { keeps_rows: true, tidying, ..NewSnapshot::appending(vec![]) };
        match steps.committer.commit(table, vec![FileChange::new(snapshot, Arc::default()).into()]).await {
            // The next OPTIMIZE will do it.
            Err(error) if CommitConflict::find(&error).is_some() && self.target.transaction.is_none() => Ok(()),
            outcome => outcome.map(|_| steps.report.commits += 1),
        }
    }
}

impl fmt::Display for OptimizeWork {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let columns = self.clustering.iter().map(FieldPath::name).join(", ");
        write!(f, "table={}{}, clustered_by=[{columns}]", self.target.name, self.options)
    }
}
