//! The changes between two versions of a table, as DataFusion sees them.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, Int32Array, Int64Array, RecordBatch, RecordBatchOptions, StringViewArray, TimestampMicrosecondArray,
};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, plan_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::pairing::ChangeType;
use super::rows::changed_rows;
use crate::iceberg::{AsOf, Field, MAIN_BRANCH, Predicate, TableVersion, Type, UTC};
use crate::runtime::scan_by_plan_scan;
use crate::scan::provider::IcebergProvider;

const FEED_NAME: &str = "table_changes";
const OWN_COLUMNS: [(&str, Type); 4] = [
    ("_change_type", Type::String),
    ("_commit_snapshot_id", Type::Long),
    ("_change_ordinal", Type::Int),
    ("_commit_timestamp", Type::Timestamp { nanos: false, zoned: true }),
];

#[derive(Clone, Debug)]
pub(crate) struct TableChanges {
    pub(crate) table: IcebergProvider,
    /// `None` is the table before its first commit.
    from: Option<AsOf>,
    /// `None` is the table as it is when the query runs.
    to: Option<AsOf>,
    schema: SchemaRef,
}

impl TableChanges {
    pub(crate) fn new(table: IcebergProvider, from: Option<AsOf>, to: Option<AsOf>) -> Result<Self> {
        if let Some(taken) =
            table.columns().iter().find(|column| OWN_COLUMNS.iter().any(|(name, _)| *name == column.name))
        {
            return plan_err!(
                "table {} has a column \"{}\", which its changes need for their own",
                table.name,
                taken.name
            );
        }
        // An old row may lack what is required today.
        let columns = table.columns().iter().map(|column| column.to_arrow().with_nullable(true));
        let own = OWN_COLUMNS.map(|(name, of)| Field::required(0, name, of).to_arrow());
        Ok(Self { schema: Arc::new(Schema::new(columns.chain(own).collect_vec())), table, from, to })
    }

    /// A partition stream cannot be downcast, so it is known by its name.
    pub(crate) fn is_read_by(plan: &StreamingTableExec) -> bool {
        plan.partitions().iter().any(|stream| format!("{stream:?}") == FEED_NAME)
    }

    async fn plan_scan(
        &self,
        _session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let table = self.table.current().await?;
        table.metadata.check_readable()?;
        if table.metadata.schema().fields != self.table.columns() {
            return plan_err!(
                "the columns of table {} have changed since the query or view was planned; plan it again",
                self.table.name
            );
        }
        let branch = match &self.to {
            None => Some(table.metadata.branch_name()),
            Some(AsOf::Reference(name)) if matches!(table.metadata.branch_head(name), Ok(Some(_))) => {
                Some(name.as_str())
            }
            Some(_) => None,
        };
        // Any later commit there would have changed the result.
        if let Some(branch) = branch {
            self.table.reads().add(branch, Predicate::TRUE, vec![], true);
        }
        let is_empty_main = |from: &&AsOf| matches!(from, AsOf::Reference(name) if name == MAIN_BRANCH && !table.metadata.refs.contains_key(name));
        let from = self.from.as_ref().filter(|from| !is_empty_main(from));
        let commits = table.metadata.commits_between(from, self.to.as_ref())?;
        let commits = commits.into_iter().filter(|snapshot| snapshot.operation() != Some("replace")).zip(0..);
        let commits = commits.map(|(own, ordinal)| Commit {
            parent: own.parent_snapshot_id,
            id: own.snapshot_id,
            ordinal,
            time_ms: own.timestamp_ms,
        });
        let projection = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let schema = Arc::new(self.schema.project(&projection)?);
        let feed =
            Feed { commits: commits.collect(), table: Arc::clone(&table), projection, schema: Arc::clone(&schema) };
        Ok(Arc::new(StreamingTableExec::try_new(schema, vec![Arc::new(feed)], None, [], false, None)?))
    }
}

impl TableProvider for TableChanges {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    scan_by_plan_scan!(TableChanges);
}

#[derive(Clone, Copy, Debug)]
struct Commit {
    parent: Option<i64>,
    id: i64,
    ordinal: i32,
    time_ms: i64,
}

/// One commit after the other.
#[derive(Clone)]
struct Feed {
    table: Arc<TableVersion>,
    commits: Arc<[Commit]>,
    projection: Vec<usize>,
    schema: SchemaRef,
}

impl Feed {
    fn width(&self) -> usize {
        self.table.metadata.schema().fields.len()
    }

    async fn changes_of(
        self,
        commit: Commit,
        context: Arc<TaskContext>,
    ) -> Result<stream::BoxStream<'static, Result<RecordBatch>>> {
        let files = self.table.differences(commit.parent, Some(commit.id)).await?;
        let columns = self.projection.iter().copied().filter(|at| *at < self.width()).collect_vec();
        let batches = changed_rows(&self.table, files, &columns, None, &context)?;
        Ok(batches.map(move |batch| self.labelled(&batch?, commit)).boxed())
    }

    fn labelled(&self, changes: &RecordBatch, commit: Commit) -> Result<RecordBatch> {
        let (rows, mut next_value) = (changes.num_rows(), 0);
        let column = |at: &usize| -> Result<ArrayRef> {
            Ok(match at.checked_sub(self.width()) {
                None => {
                    next_value += 1;
                    Arc::clone(changes.column(next_value - 1))
                }
                Some(0) => take(
                    &StringViewArray::from_iter_values(ChangeType::NAMES),
                    changes.column(changes.num_columns() - 1),
                    None,
                )?,
                Some(1) => Arc::new(Int64Array::from_value(commit.id, rows)),
                Some(2) => Arc::new(Int32Array::from_value(commit.ordinal, rows)),
                Some(_) => Arc::new(
                    TimestampMicrosecondArray::from_value(commit.time_ms.saturating_mul(1000), rows).with_timezone(UTC),
                ),
            })
        };
        let (columns, options) =
            (self.projection.iter().map(column).try_collect()?, RecordBatchOptions::new().with_row_count(Some(rows)));
        Ok(RecordBatch::try_new_with_options(Arc::clone(&self.schema), columns, &options)?)
    }
}

impl PartitionStream for Feed {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let feed = self.clone();
        let commits = stream::iter(self.commits.to_vec())
            .then(move |commit| feed.clone().changes_of(commit, Arc::clone(&context)));
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), commits.try_flatten()))
    }
}

impl fmt::Debug for Feed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(FEED_NAME)
    }
}
