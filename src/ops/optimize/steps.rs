//! Rewriting the picked files in steps, each of which is a commit.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::TaskContext;
use itertools::Itertools;

use super::options::Optimize;
use super::packing::{take_packs, write_packs};
use super::regions::Regions;
use super::report::OptimizeReport;
use crate::catalog::or_conflict;
use crate::iceberg::{Alteration, LiveFile, NewSnapshot, Predicate, Removal, TableVersion};
use crate::ops::cluster::cluster_of;
use crate::ops::operation::Target;
use crate::ops::write::{Write, WriteTarget};
use crate::ops::written::{Written, receive};
use crate::runtime::{CommitConflict, writer_count};
use crate::scan::{IcebergScanExec, count_live_rows};
use crate::storage::NewFiles;
use crate::transaction::{Change, Committer, FileChange};

/// A step rewrites at least this many files' worth, and a pass has about so many steps at most.
const FILES_PER_STEP: u64 = 8;
const MOST_STEPS: u64 = 20;

pub(super) struct Steps<'a> {
    target: &'a Target,
    options: &'a Optimize,
    pub(super) context: &'a Arc<TaskContext>,
    pub(super) committer: Committer,
    /// The statement's own files that are still in the table.
    pub(super) written: HashSet<String>,
    pub(super) report: OptimizeReport,
    pub(super) spilled_bytes: usize,
    pub(super) chunks_copied: usize,
}

impl<'a> Steps<'a> {
    pub(super) fn new(target: &'a Target, options: &'a Optimize, context: &'a Arc<TaskContext>) -> Self {
        let (committer, written, report) = (target.committer(context), HashSet::new(), OptimizeReport::default());
        Self { target, options, context, committer, written, report, spilled_bytes: 0, chunks_copied: 0 }
    }

    pub(super) fn target_in(&self, table: &Arc<TableVersion>) -> Result<WriteTarget> {
        let seen = match self.options.as_if.as_slice() {
            [] => Arc::clone(table),
            as_if => table.seen_as(table.metadata.altered(as_if)?),
        };
        WriteTarget::new(&seen, table.metadata.format_version >= 3)
    }

    pub(super) async fn latest(&self, table: &Arc<TableVersion>) -> Result<Arc<TableVersion>> {
        let latest = self.committer.latest(table).await?;
        match latest.metadata.schema() == self.target.table.metadata.schema() {
            true => Ok(latest),
            false => CommitConflict::because("another writer changed the table's columns"),
        }
    }

    /// Each group is of one partition.
    pub(super) async fn rewrite_all(&mut self, target: &WriteTarget, groups: Vec<Vec<LiveFile>>) -> Result<()> {
        let metadata = &target.table.metadata;
        let size = metadata.target_file_size()?;
        let step_bytes = size.saturating_mul(FILES_PER_STEP).max(bytes(groups.iter().flatten()) / MOST_STEPS);
        // Files that are only packed need not be rewritten together.
        if target.order.is_empty() {
            return self
                .in_steps(target, groups.into_iter().flatten().map(|file| vec![file]).collect(), step_bytes)
                .await;
        }
        // A transaction keeps no progress.
        let most_bytes =
            if self.target.transaction.is_some() { u64::MAX } else { step_bytes.max(metadata.step_size()?) };
        let (large, others) = groups.into_iter().partition(|files| bytes(files) > most_bytes);
        self.in_steps(target, others, step_bytes).await?;
        for files in large {
            self.by_regions(target, files, most_bytes).await?;
        }
        Ok(())
    }

    /// A group is never divided between steps.
    async fn in_steps(&mut self, target: &WriteTarget, groups: Vec<Vec<LiveFile>>, step_bytes: u64) -> Result<()> {
        let (size, mut step) = (target.table.metadata.target_file_size()?, Vec::new());
        let (mut bytes_in_step, mut bytes_left) = (0, bytes(groups.iter().flatten()));
        for group in groups {
            (bytes_in_step, bytes_left) = (bytes_in_step + bytes(&group), bytes_left - bytes(&group));
            step.extend(group);
            if bytes_left == 0 || (bytes_in_step >= step_bytes && bytes_left >= size) {
                self.rewrite(target, std::mem::take(&mut step)).await?;
                bytes_in_step = 0;
            }
        }
        Ok(())
    }

    /// The files that lie across regions are first divided between them. Then each region is arranged by itself.
    async fn by_regions(&mut self, target: &WriteTarget, files: Vec<LiveFile>, step_bytes: u64) -> Result<()> {
        let (table, home) = (&target.table, self.target.home.as_ref());
        let regions = Regions::of(target, &files, bytes(&files) as f64 / step_bytes as f64, self.context).await;
        let Some(regions) = or_conflict(home, table, regions).await? else { return self.rewrite(target, files).await };
        let (cuts, columns) = (regions.cuts.clone(), regions.columns.clone());
        let set_cuts = [Alteration::SetCuts { cuts, columns, sampled: table.metadata.current_snapshot_id }];
        if regions.is_new && self.options.as_if.is_empty() {
            self.committer.commit(table, vec![Change::alter(set_cuts.to_vec())]).await?;
            self.committer.go_on();
        }
        let (inside, across) = regions.sort(table, files)?;
        let dividing =
            WriteTarget::new(&table.seen_as(table.metadata.altered(&set_cuts)?), table.metadata.format_version >= 3)?;
        let before = self.written.clone();
        self.in_steps(&dividing.dividing(), across.into_iter().map(|file| vec![file]).collect(), step_bytes).await?;

        let target = self.target_in(&self.latest(table).await?)?;
        let inside: HashSet<_> = inside.iter().flatten().map(|live| &live.file.path).collect();
        let is_due = |path: &String| inside.contains(path) || (self.written.contains(path) && !before.contains(path));
        let mut files = or_conflict(home, &target.table, target.table.files(&Predicate::TRUE).await).await?;
        files.retain(|live| is_due(&live.file.path));
        for files in regions.sort(&target.table, files)?.0 {
            self.rewrite(&target, files).await?;
        }
        Ok(())
    }

    async fn rewrite(&mut self, target: &WriteTarget, files: Vec<LiveFile>) -> Result<()> {
        let (table, home, new_files) = (&target.table, self.target.home.as_ref(), Arc::new(NewFiles::default()));
        let old = files.iter().map(|file| Arc::clone(&file.file)).collect_vec();
        let rows_due = or_conflict(home, table, count_live_rows(table, &files, self.context).await).await?;
        home.check_store().await?;
        let written = self.write(target, files, &new_files).await;
        let mut written = Written { rows_due, ..or_conflict(home, table, written).await? };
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
        let change =
            FileChange { copies_row_ids: table.metadata.format_version >= 3, ..FileChange::new(snapshot, new_files) };
        self.committer.commit(table, vec![change.into()]).await?;
        self.committer.go_on();
        self.report.commits += 1;
        self.report.rows_rewritten += written.rows_inserted;
        self.report.bytes_rewritten += old.iter().map(|file| file.size).sum::<u64>();
        self.report.files_removed += old.iter().filter(|file| !self.written.remove(&file.path)).count() as u64;
        self.written.extend(added);
        Ok(())
    }

    async fn write(
        &mut self,
        target: &WriteTarget,
        mut files: Vec<LiveFile>,
        new_files: &Arc<NewFiles>,
    ) -> Result<Written> {
        let context = self.context;
        let may_copy = !self.options.is_full && !target.is_dividing && cluster_of::<Write>(context).is_none();
        let packs = if may_copy { take_packs(target, &mut files)? } else { vec![] };
        let mut written = write_packs(target, packs, context, new_files).await?;
        self.chunks_copied += written.chunks_copied;
        if !files.is_empty() {
            let (fields, workers) = (target.format.schema.fields.clone(), writer_count(context));
            let scan = IcebergScanExec::new(&self.target.name, Arc::clone(&target.table), files, fields, workers);
            let plan = target.plan_arranged(Arc::new(scan), Some(workers))?;
            written.extend(receive(&plan, context, &target.table, new_files).await?);
            plan.apply(|node| {
                self.spilled_bytes += node.metrics().and_then(|metrics| metrics.spilled_bytes()).unwrap_or(0);
                Ok(TreeNodeRecursion::Continue)
            })?;
        }
        Ok(written)
    }
}

fn bytes<'a>(files: impl IntoIterator<Item = &'a LiveFile>) -> u64 {
    files.into_iter().map(|file| file.file.size).sum()
}

pub(super) fn sequence_number_of(table: &TableVersion) -> Option<i64> {
    table.metadata.snapshot()?.sequence_number
}
