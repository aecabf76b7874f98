//! The operator behind ERASE.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::{Int64Type, Schema, SchemaRef};
use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use uuid::Uuid;

use super::holders::{Holders, Search};
use super::sweep::{Orphans, sweep};
use crate::iceberg::{Field, FieldId, LiveFile, NewSnapshot, Predicate, Removal, TableMetadata, Tidying};
use crate::ops::one_shot::{OneShot, counts_batch, counts_schema};
use crate::ops::operation::{Operation, Target};
use crate::ops::report::ReportSlot;
use crate::ops::write::WriteTarget;
use crate::ops::written::{Written, receive};
use crate::runtime::{CommitConflict, Progress, after, fitted_to, plan_of, writer_count};
use crate::scan::{MarkedRows, Read, RowSubset, TableReader};
use crate::storage::NewFiles;
use crate::transaction::{Change, Committer, FileChange};

/// Its rows are the `_file` and `_pos` of each stored row that matches.
#[derive(Debug)]
pub(crate) struct Erase {
    /// The fields that its condition reads.
    pub(crate) columns: Vec<FieldId>,
}

/// What an ERASE has done.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct EraseReport {
    /// The rows that the table had until now. Those that were deleted earlier are erased too, but not counted.
    pub rows_erased: u64,
    /// The current data files that were replaced or dropped.
    pub files_rewritten: u64,
    /// The snapshots that have left the table's history.
    pub snapshots_expired: u64,
    /// The files that were deleted: data, deletes and metadata.
    pub files_deleted: u64,
    /// Files that are no part of the table, may hold the rows, and were not Serac's to delete: those outside its location,
    /// and recent ones that another engine has not committed.
    pub files_left: Vec<String>,
}

impl Erase {
    pub(crate) const NAME: &str = "Erase";
}

impl Operation for Erase {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn plan(
        &self,
        target: Target,
        rows: Arc<dyn ExecutionPlan>,
        _context: &TaskContext,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if target.transaction.is_some() {
            return not_impl_err!(
                "ERASE deletes files, which no rollback could bring back, so it cannot run in a transaction"
            );
        }
        target.table.metadata.check_owns_files()?;
        Ok(EraseWork { target, columns: self.columns.clone() }.over(vec![rows]))
    }
}

impl fmt::Display for Erase {
    fn fmt(&self, _: &mut fmt::Formatter) -> fmt::Result {
        Ok(())
    }
}

struct EraseWork {
    target: Target,
    columns: Vec<FieldId>,
}

impl OneShot for EraseWork {
    fn name(&self) -> &str {
        "EraseExec"
    }

    fn schema(&self) -> SchemaRef {
        counts_schema(&["count"])
    }

    async fn run(
        &self,
        inputs: &[Arc<dyn ExecutionPlan>],
        context: Arc<TaskContext>,
        _: &ExecutionPlanMetricsSet,
    ) -> Result<RecordBatch> {
        let context = fitted_to(context, &self.target.table.metadata.schema().to_arrow());
        let (mut committer, mut report) = (self.target.committer(&context), EraseReport::default());
        // What an earlier ERASE has left must not be taken for orphans.
        self.finish(&mut committer, &Orphans::default(), &mut report).await?;
        committer.go_on();
        let (changes, orphans) = self.target.or_conflict(self.changes(&inputs[0], &context, &mut report).await).await?;
        let has_changes = !changes.is_empty();
        if has_changes {
            committer.commit(&self.target.table, changes).await?;
        }
        let swept = self.finish(&mut committer, &orphans, &mut report).await;
        if has_changes {
            swept.map_err(after("the rows have left the table, and another ERASE will delete their files"))?
        } else {
            swept?
        }

        report.files_left.extend(orphans.foreign);
        if let Some(first) = report.files_left.first() {
            let count = report.files_left.len();
            Progress::note(
                &context,
                format!(
                    "ERASE left {count} of the files that may hold the rows, such as {first}: they are outside the table's location, or another engine may be about to commit them"
                ),
            );
        }
        let count = report.rows_erased;
        Progress::of(&context).update(|progress| {
            progress.statements += 1;
            progress.rows_changed += count;
            progress.files_rewritten += report.files_rewritten;
        });
        ReportSlot::fill(&context, report);
        counts_batch(self.schema(), &[count])
    }
}

impl EraseWork {
    async fn changes(
        &self,
        input: &Arc<dyn ExecutionPlan>,
        context: &Arc<TaskContext>,
        report: &mut EraseReport,
    ) -> Result<(Vec<Change>, Orphans)> {
        let (table, matches) = (&self.target.table, Arc::new(matching_rows(input, context).await?));
        let reads = self.target.reads.reads()?;
        let predicate = Predicate::Or(reads.iter().map(|read| read.rows.clone()).collect());
        let search = Search { table, matches: Arc::clone(&matches), predicate, columns: &self.columns, context };
        let holders = search.holders().await?;
        let others = table.metadata.refs.iter().filter(|(name, _)| *name != table.metadata.branch_name()).collect_vec();
        let holding = others.iter().filter(|(_, named)| holders.snapshots.contains(&named.snapshot_id));
        let holding = holding.map(|(name, named)| format!("the {} '{name}'", named.kind)).join(" and ");
        if !holding.is_empty() {
            return plan_err!(
                "nothing was erased: {holding} may hold the rows, or an earlier version of them; drop or move that first"
            );
        }
        let named: HashSet<_> = others.iter().map(|(_, named)| named.snapshot_id).collect();
        let doomed = &holders.snapshots | &(&holders.doubtful_snapshots - &named);
        let orphans = Orphans::find(&self.target).await?;
        if doomed.is_empty() && orphans.deletable.is_empty() {
            // A query of the log may name what no row has.
            let forget = Change::edit(|metadata| {
                metadata.erased(&metadata.snapshots.iter().map(|snapshot| snapshot.snapshot_id).collect(), None)
            });
            return Ok((table.metadata.has_had_values().then_some(forget).into_iter().collect(), orphans));
        }
        report.snapshots_expired = doomed.len() as u64;
        self.target.home.check_store().await?;
        let rewrite = self.rewrite(&holders, &matches, reads, context, report).await?;
        let known = table.metadata.snapshots.iter().map(|snapshot| snapshot.snapshot_id).collect();
        let (own, fence) = (rewrite.snapshot.snapshot_id(), orphans.need_fence.then(|| Uuid::new_v4().to_string()));
        let expire = move |metadata: &TableMetadata| {
            metadata.erased(&staying(metadata, &known, &doomed, own)?, fence.as_deref())
        };
        Ok((vec![rewrite.into(), Change::edit(expire)], orphans))
    }

    /// Writes the other live rows of the current files that must go.
    async fn rewrite(
        &self,
        holders: &Holders,
        matches: &MarkedRows,
        reads: Vec<Read>,
        context: &Arc<TaskContext>,
        report: &mut EraseReport,
    ) -> Result<FileChange> {
        let (table, new_files) = (&self.target.table, Arc::new(NewFiles::default()));
        let files =
            table.files(&Predicate::TRUE).await?.into_iter().filter(|live| holders.must_rewrite(live)).collect_vec();
        let reader = Arc::new(TableReader::new(table, context, files.iter())?);
        let has_lineage = table.metadata.format_version >= 3;
        let target = WriteTarget::new(table, has_lineage)?;
        let fields: Arc<[Field]> = target.format.schema.fields.clone().into();
        let (mut parts, mut rows_due) = (vec![vec![]; writer_count(context).min(files.len()).max(1)], 0);
        for (file, part) in files.iter().zip((0..parts.len()).cycle()) {
            let live = reader.live_positions(file).await?;
            let staying = matches.get(&file.file.path).map_or(live.clone(), |matches| &live - matches);
            report.rows_erased += live.len() - staying.len();
            rows_due += staying.len();
            parts[part].extend((!staying.is_empty()).then(|| (LiveFile { deletes: vec![], ..file.clone() }, staying)));
        }
        let rows_of = |part: Vec<_>| {
            let (reader, fields) = (Arc::clone(&reader), Arc::clone(&fields));
            let read = move |(file, positions)| {
                let (reader, fields) = (Arc::clone(&reader), Arc::clone(&fields));
                let subset = RowSubset { positions: Some(positions), ..RowSubset::default() };
                async move { reader.read(&file, &fields, subset).await.map(|rows| rows.batches) }
            };
            stream::iter(part).then(read).try_flatten().boxed()
        };
        let schema = Arc::new(Schema::new(fields.iter().map(Field::to_arrow).collect_vec()));
        let write = target.plan(plan_of(schema, parts.into_iter().map(rows_of).collect())?, context)?;
        let written = Written { rows_due, ..receive(&write, context, table, &new_files).await? };
        written.check_no_row_is_lost()?;
        report.files_rewritten = files.len() as u64;

        let manifests = table.entries_where(|manifest| manifest.holds_deletes).await?;
        let deletes = manifests.iter().flat_map(|(_, entries)| entries.iter()).map(|entry| entry.file.key());
        let removed =
            deletes.filter(|key| holders.deletes.contains(key)).chain(files.iter().map(|live| live.file.key()));
        let snapshot = NewSnapshot {
            keeps_rows: report.rows_erased == 0,
            tidying: Tidying::ForgetRemoved,
            ..NewSnapshot::new(written.added, Removal::Files(removed.collect()))
        };
        Ok(FileChange { reads, copies_row_ids: has_lineage, ..FileChange::new(snapshot, new_files) })
    }

    async fn finish(&self, committer: &mut Committer, orphans: &Orphans, report: &mut EraseReport) -> Result<()> {
        let table = self.target.home.load(None).await?;
        let Some(unswept) = table.metadata.unswept()? else { return Ok(()) };
        let (deleted, outside) = sweep(&table, &unswept, &orphans.deletable).await?;
        report.files_deleted += deleted;
        report.files_left.extend(outside);
        committer.commit(&table, vec![Change::edit(move |metadata| metadata.swept(&unswept))]).await.map(drop)
    }
}

async fn matching_rows(input: &Arc<dyn ExecutionPlan>, context: &Arc<TaskContext>) -> Result<MarkedRows> {
    let (mut batches, mut matches) = (execute_stream(Arc::clone(input), Arc::clone(context))?, MarkedRows::new());
    while let Some(batch) = batches.try_next().await? {
        let rows =
            batch.column(0).as_string_view().iter().flatten().zip(batch.column(1).as_primitive::<Int64Type>().values());
        for (path, run) in &rows.chunk_by(|(path, _)| *path) {
            matches.entry(path.into()).or_default().extend(run.map(|(_, position)| *position as u64));
        }
    }
    Ok(matches)
}

/// The snapshots that stay. One that was not `known` to the search holds the rows if its parent does, unless it is `own`.
fn staying(metadata: &TableMetadata, known: &HashSet<i64>, doomed: &HashSet<i64>, own: i64) -> Result<HashSet<i64>> {
    let is_clear = |id: i64| {
        let mut line = metadata.ancestry(Some(id)).map(|snapshot| snapshot.snapshot_id);
        line.find(|id| *id == own || known.contains(id)).is_some_and(|id| !doomed.contains(&id))
    };
    let ids = metadata.snapshots.iter().map(|snapshot| snapshot.snapshot_id);
    let staying: HashSet<_> =
        ids.filter(|id| if known.contains(id) { !doomed.contains(id) } else { is_clear(*id) }).collect();
    match metadata.refs.iter().find(|(_, named)| !staying.contains(&named.snapshot_id)) {
        Some((name, named)) => {
            CommitConflict::because(format!("another writer has given the rows to the {} '{name}'", named.kind))
        }
        None => Ok(staying),
    }
}

impl fmt::Display for EraseWork {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "table={}", self.target.name)
    }
}
