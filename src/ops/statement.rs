//! The operator at the top of a statement that writes rows: it makes a change of what its input has written.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use itertools::Itertools;

use super::one_shot::{OneShot, counts_batch, counts_schema};
use super::operation::{Operation, Target};
use super::report::{ReportSlot, WriteReport};
use super::written::{Written, receive};
use crate::iceberg::{ALLOWS_EVOLUTION, Content, NewSnapshot, Predicate, Removal, RowLevelKind};
use crate::runtime::{ModeChoice, Progress, RowLevelOperationMode, fitted_to, report_metric};
use crate::scan::{Read, count_live_rows};
use crate::storage::NewFiles;
use crate::transaction::{Change, Committer, FileChange};

pub(crate) struct WriteStatement {
    pub(super) target: Target,
    pub(super) kind: WriteKind,
    /// That of the operation, with `Exec`.
    name: String,
    /// It counts only the new rows.
    is_overwrite: bool,
    /// The source's columns that `SET *` and `INSERT *` pass over.
    unused_columns: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum WriteKind {
    Append,
    Overwrite,
    OverwritePartitions,
    Truncate,
    RowLevel(RowLevelKind, ModeChoice),
}

impl WriteStatement {
    pub(super) fn new(operation: &dyn Operation, kind: WriteKind, target: Target) -> Self {
        let name = operation.name();
        Self { target, kind, name: format!("{name}Exec"), is_overwrite: name == "Overwrite", unused_columns: vec![] }
    }

    pub(super) fn leaving_unused(self, unused_columns: Vec<String>) -> Self {
        Self { unused_columns, ..self }
    }

    /// Writes the files. There is no change if the table would stay as it is, and has no batch to record.
    async fn change(
        &self,
        has_batch: bool,
        inputs: &[Arc<dyn ExecutionPlan>],
        context: &Arc<TaskContext>,
    ) -> Result<(Option<Change>, WriteReport)> {
        let (table, mut written, new_files) = (&self.target.table, Written::default(), Arc::new(NewFiles::default()));
        for input in inputs {
            written.extend(receive(input, context, table, &new_files).await?);
        }
        let mut report = self.report_of(&written, context).await?;
        let replaces_all = matches!(self.kind, WriteKind::Overwrite | WriteKind::Truncate);
        let changes_rows = written.rows_inserted + written.rows_updated + written.rows_deleted > 0;
        if !(changes_rows || has_batch || table.is_staged() || (replaces_all && table.has_data_files().await?)) {
            return Ok((None, report));
        }
        let removal = match self.kind {
            _ if replaces_all => Removal::Everything,
            WriteKind::OverwritePartitions if changes_rows => Removal::OverwrittenPartitions,
            _ => Removal::Files(written.removed.into_iter().collect()),
        };
        let mut snapshot = NewSnapshot::new(written.added, removal);
        report.snapshot_id = Some(snapshot.snapshot_id());
        let (mut kinds, mut copies_row_ids) = (RowLevelKind::ALL.to_vec(), false);
        if let WriteKind::RowLevel(kind, _) = self.kind {
            let counts = [
                ("dropped", report.files_dropped),
                ("rewritten", report.files_rewritten),
                ("given-deletes", report.files_given_deletes),
            ];
            snapshot.summary.extend(counts.map(|(what, count)| (format!("serac.files-{what}"), count.to_string())));
            (kinds, copies_row_ids) =
                (vec![kind], table.metadata.format_version >= 3 && report.files_rewritten + report.rows_updated > 0);
        }
        let is_serializable = kinds
            .into_iter()
            .map(|kind| table.metadata.is_serializable(kind))
            .process_results(|mut levels| levels.contains(&true))?;
        let change =
            FileChange { snapshot, new_files, reads: self.reads(is_serializable)?, is_serializable, copies_row_ids };
        Ok((Some(change.into()), report))
    }

    /// The rows of the table that the result depends on.
    fn reads(&self, is_serializable: bool) -> Result<Vec<Read>> {
        let reads = self.target.reads.reads()?;
        Ok(match self.kind {
            WriteKind::Append => vec![],
            WriteKind::RowLevel(..) if !is_serializable => vec![],
            // It would insert the row that matched one which has gone.
            WriteKind::RowLevel(RowLevelKind::Merge, _) => {
                reads.into_iter().map(|read| Read { needs_every_row: true, ..read }).collect()
            }
            _ => reads,
        })
    }

    async fn report_of(&self, written: &Written, context: &Arc<TaskContext>) -> Result<WriteReport> {
        let (table, data_files) =
            (&self.target.table, written.added.iter().filter(|file| file.content == Content::Data));
        let mut report = WriteReport {
            rows_inserted: written.rows_inserted,
            rows_updated: written.rows_updated,
            rows_deleted: written.rows_deleted,
            files_added: data_files.count().saturating_sub(written.files_rewritten) as u64,
            files_dropped: written.files_dropped as u64,
            files_rewritten: written.files_rewritten as u64,
            files_given_deletes: written.files_given_deletes as u64,
            ..WriteReport::default()
        };
        // Counting the rows that an overwrite replaces can take reading delete files, and SQL does not show the count.
        let is_wanted = ReportSlot::<WriteReport>::of(context).is_some();
        match self.kind {
            WriteKind::RowLevel(_, ModeChoice::Fixed(mode)) => report.mode = Some(mode),
            WriteKind::RowLevel(..) if written.files_given_deletes > 0 => {
                report.mode = Some(RowLevelOperationMode::MergeOnRead)
            }
            WriteKind::RowLevel(..) => report.mode = Some(RowLevelOperationMode::CopyOnWrite),
            WriteKind::Overwrite if !is_wanted => {
                report.files_dropped = table.metadata.data_file_count().unwrap_or(0) as u64
            }
            WriteKind::OverwritePartitions if !is_wanted => {}
            WriteKind::Overwrite | WriteKind::OverwritePartitions | WriteKind::Truncate => {
                let mut files = table.files(&Predicate::TRUE).await?;
                if self.kind == WriteKind::OverwritePartitions {
                    let partitions: HashSet<_> = written.added.iter().map(|file| &file.partition).collect();
                    let is_one_partition = table.metadata.spec().is_unpartitioned() && !partitions.is_empty();
                    files.retain(|live| is_one_partition || partitions.contains(&live.file.partition));
                }
                (report.rows_deleted, report.files_dropped) =
                    (count_live_rows(table, &files, context).await?, files.len() as u64);
            }
            WriteKind::Append => {}
        }
        Ok(report)
    }

    async fn first_run(
        &self,
        committer: &mut Committer,
        inputs: &[Arc<dyn ExecutionPlan>],
        context: &Arc<TaskContext>,
    ) -> Result<WriteReport> {
        committer.start_batch(&self.target.table, context)?;
        if committer.is_replay {
            return Ok(WriteReport::default());
        }
        let has_batch = committer.has_batch();
        let change = async { self.target.or_conflict(self.change(has_batch, inputs, context).await).await };
        let ((), (change, report)) = futures::future::try_join(self.target.home.check_store(), change).await?;
        let evolution = (!self.target.evolution.is_empty()).then(|| Change::alter(self.target.evolution.clone()));
        let changes = evolution.into_iter().chain(change).collect_vec();
        if !changes.is_empty() {
            committer.commit(&self.target.table, changes).await?;
        }
        Ok(report)
    }

    fn note_unused_columns(&self, context: &TaskContext) {
        if !self.unused_columns.is_empty() {
            let names = self.unused_columns.iter().map(|name| format!("\"{name}\"")).join(", ");
            let remedy = match self.target.table.metadata.allows_evolution() {
                Ok(false) => format!("its property '{ALLOWS_EVOLUTION}' forbids adding one"),
                _ => "MERGE WITH SCHEMA EVOLUTION adds such columns".into(),
            };
            let note = format!("table {} has no column for the source's {names}; {remedy}", self.target.name);
            Progress::note(context, note);
        }
    }
}

impl OneShot for WriteStatement {
    fn name(&self) -> &str {
        &self.name
    }

    fn schema(&self) -> SchemaRef {
        counts_schema(&["count"])
    }

    async fn run(
        &self,
        inputs: &[Arc<dyn ExecutionPlan>],
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<RecordBatch> {
        let context = fitted_to(context, &self.target.table.metadata.schema().to_arrow());
        let mut committer = self.target.committer(&context);
        let mut outcome = self.target.watch(self.first_run(&mut committer, inputs, &context)).await;
        while let (Err(error), Some(rerun)) = (&outcome, &self.target.rerun)
            && committer.may_rerun(&self.target.table, error).await
        {
            report_metric(metrics, "reruns", 1);
            // If the statement no longer fits the table, the conflict is the better explanation.
            outcome = committer.rerun(rerun).await.transpose().unwrap_or(outcome);
        }
        let report = outcome.map(|report| if committer.is_replay { WriteReport::default() } else { report })?;
        let (reruns, is_replay, unused_columns) = (committer.reruns, committer.is_replay, self.unused_columns.clone());
        let report = WriteReport { reruns, is_replay, unused_columns, ..report };
        let count = match self.is_overwrite {
            true => report.rows_inserted,
            false => report.rows_inserted + report.rows_updated + report.rows_deleted,
        };
        committer.note_replay(&context);
        if !committer.is_in_rerun() {
            self.note_unused_columns(&context);
            Progress::of(&context).update(|progress| {
                progress.statements += 1;
                progress.rows_changed += count;
                progress.files_added += report.files_added;
                progress.files_dropped += report.files_dropped;
                progress.files_rewritten += report.files_rewritten;
                progress.files_given_deletes += report.files_given_deletes;
            });
        }
        ReportSlot::fill(&context, report);
        counts_batch(self.schema(), &[count])
    }
}

impl fmt::Display for WriteStatement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mode = if self.kind == WriteKind::OverwritePartitions { ", overwrite_mode=dynamic" } else { "" };
        write!(f, "table={}{mode}", self.target.name)
    }
}
