//! `repartition_by_range('table', n, 'k1', …)`, and the rows that the `DataFrame` methods give.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{Int32Array, RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Column, Result, TableReference, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, SortExpr, TableType};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::StreamExt;
use itertools::Itertools;

use super::arguments::range_count;
use super::source::{find_table, state_of, text_argument};
use crate::boxed::scan_by_plan_scan;
use crate::curve::{Curve, MAX_DIMENSIONS};
use crate::distribution::check_orderable;
use crate::exec::{FileCount, Key, LayoutSpec, Order, RangeRepartitionExec};
use crate::storage::block_on;

const NAME: &str = "repartition_by_range";
const PARTITION_COLUMN: &str = "_partition";

#[derive(Debug)]
pub(super) struct RepartitionByRange;

impl TableFunctionImpl for RepartitionByRange {
    fn call_with_args(&self, args: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let name = text_argument(NAME, "a table name", args.exprs().first())?;
        let partitions = range_count(NAME, args.exprs().get(1).and_then(Expr::as_literal))?;
        let Some(table) = block_on(find_table(state_of(args.session())?, name))? else {
            return plan_err!("there is no table {name}");
        };
        let schema = table.schema();
        let key = |key| {
            let key = text_argument(NAME, "each key column's name", Some(key))?;
            let column = if schema.index_of(key).is_ok() {
                Column::new_unqualified(key)
            } else {
                Column::from_qualified_name(key)
            };
            Ok(Expr::Column(column).sort(true, true))
        };
        let keys = args.exprs()[2..].iter().map(key).collect::<Result<_>>()?;
        let input =
            LogicalPlanBuilder::scan(TableReference::parse_str(name), provider_as_source(table), None)?.build()?;
        Ok(Arc::new(RangedRows::new(input, Arrangement::Ranges { keys, is_numbered: true }, partitions)?))
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Arrangement {
    Ranges {
        keys: Vec<SortExpr>,
        is_numbered: bool,
    },
    /// Always numbered.
    Cells(Vec<Expr>),
}

/// A plan's rows behind [`RangeRepartitionExec`]. Being a table, it needs no planner of its own.
#[derive(Clone, Debug)]
pub(crate) struct RangedRows {
    pub(crate) input: LogicalPlan,
    arrangement: Arrangement,
    partitions: usize,
    schema: SchemaRef,
}

impl RangedRows {
    pub(crate) fn new(input: LogicalPlan, arrangement: Arrangement, partitions: usize) -> Result<Self> {
        range_count(NAME, Some(&(partitions as u64).into()))?;
        let (keys, is_numbered) = match &arrangement {
            Arrangement::Ranges { keys, is_numbered } => (keys.iter().map(|key| &key.expr).collect_vec(), *is_numbered),
            Arrangement::Cells(columns) if columns.len() > MAX_DIMENSIONS => {
                return plan_err!("rows can be clustered by at most {MAX_DIMENSIONS} columns, not {}", columns.len());
            }
            Arrangement::Cells(columns) => (columns.iter().collect(), true),
        };
        if keys.is_empty() {
            return plan_err!("{NAME} and cluster_by need at least one key");
        }
        keys.iter().try_for_each(|key| check_orderable(&key.get_type(input.schema())?))?;
        if is_numbered && input.schema().has_column_with_unqualified_name(PARTITION_COLUMN) {
            return plan_err!("the input already has a column {PARTITION_COLUMN}; rename it first");
        }
        let number = is_numbered.then(|| Arc::new(Field::new(PARTITION_COLUMN, DataType::Int32, false)));
        let schema = Arc::new(Schema::new(input.schema().fields().iter().cloned().chain(number).collect_vec()));
        Ok(Self { input, arrangement, partitions, schema })
    }

    pub(crate) fn with_input(&self, input: LogicalPlan) -> Self {
        Self { input, ..self.clone() }
    }
}

impl RangedRows {
    async fn plan_scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let input = session.create_physical_plan(&self.input).await?;
        let physical = |key: &Expr| session.create_physical_expr(key.clone(), self.input.schema());
        let ranges = match &self.arrangement {
            Arrangement::Ranges { keys, .. } => {
                let key = |key: &SortExpr| {
                    physical(&key.expr).map(|expr| {
                        PhysicalSortExpr::new(
                            expr,
                            datafusion::arrow::compute::SortOptions::new(!key.asc, key.nulls_first),
                        )
                    })
                };
                RangeRepartitionExec::try_new(input, keys.iter().map(key).try_collect()?, self.partitions)?
            }
            Arrangement::Cells(columns) => {
                let columns = columns.iter().map(|column| physical(column).map(Key::Expr)).try_collect()?;
                let order = Order::clustered(Curve::default(), columns, 1);
                let spec = LayoutSpec { partitioning: vec![], order, files: FileCount::Exactly(self.partitions) };
                RangeRepartitionExec::into_files(input, spec, PARTITION_COLUMN, Some(self.partitions))?
            }
        };
        let columns = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let schema = Arc::new(self.schema.project(&columns)?);
        let properties =
            PlanProperties::clone(ranges.properties()).with_eq_properties(EquivalenceProperties::new(schema));
        Ok(Arc::new(PartitionNumberExec { input: Arc::new(ranges), columns, properties: Arc::new(properties) }))
    }
}

impl TableProvider for RangedRows {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    scan_by_plan_scan!(RangedRows);
}

/// Projects its input, in which the column after the last is the partition's number.
#[derive(Clone, Debug)]
struct PartitionNumberExec {
    input: Arc<dyn ExecutionPlan>,
    columns: Vec<usize>,
    properties: Arc<PlanProperties>,
}

impl ExecutionPlan for PartitionNumberExec {
    fn name(&self) -> &str {
        "PartitionNumberExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { input: children.remove(0), ..Self::clone(&self) }))
    }

    fn apply_expressions(
        &self,
        _f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (schema, columns) = (self.schema(), self.columns.clone());
        let batches = self.input.execute(partition, context)?.map(move |batch| {
            let batch = batch?;
            let column = |(index, field): (&usize, &Arc<Field>)| match batch.columns().get(*index) {
                Some(column) => cast(column, field.data_type()),
                None => Ok(Arc::new(Int32Array::from_value(partition as i32, batch.num_rows())) as _),
            };
            let columns = columns.iter().zip(schema.fields()).map(column).try_collect()?;
            Ok(RecordBatch::try_new_with_options(
                Arc::clone(&schema),
                columns,
                &RecordBatchOptions::new().with_row_count(Some(batch.num_rows())),
            )?)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}

impl DisplayAs for PartitionNumberExec {
    fn fmt_as(&self, _format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}
