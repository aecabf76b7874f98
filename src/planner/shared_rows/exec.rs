//! The operator that computes rows once, for several readers in one plan.

use std::fmt;
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet, SpillMetrics};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, execute_stream,
};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use parking_lot::Mutex;

use crate::runtime::{Parked, Parking, Share};

type Filling = Shared<BoxFuture<'static, std::result::Result<Arc<[Parked]>, Arc<DataFusionError>>>>;

/// Whichever reader runs first computes the rows, which spill. One reader, the owner, has the input as its
/// child, so that the plan stays a tree.
#[derive(Clone)]
pub(crate) struct SharedRowsExec {
    source: Arc<Source>,
    is_owner: bool,
    child: Option<Arc<dyn ExecutionPlan>>,
    columns: Vec<usize>,
    properties: Arc<PlanProperties>,
}

struct Source {
    /// The owner's newest child.
    input: Mutex<Arc<dyn ExecutionPlan>>,
    rows: OnceLock<Filling>,
    metrics: ExecutionPlanMetricsSet,
}

impl SharedRowsExec {
    pub(crate) fn new(input: Arc<dyn ExecutionPlan>) -> Self {
        let properties = properties(input.schema());
        let source = Source { input: Mutex::new(input), rows: OnceLock::new(), metrics: Default::default() };
        Self { source: source.into(), is_owner: false, child: None, columns: vec![], properties }
    }

    /// Another reader of the same rows, which gives `columns` of them as `schema`.
    pub(crate) fn reader(&self, schema: SchemaRef, columns: Vec<usize>, is_owner: bool) -> Self {
        Self { is_owner, columns, properties: properties(schema), ..self.clone() }.showing_input(true)
    }

    /// The input is hidden from the rules that have already been run on it.
    pub(crate) fn showing_input(&self, is_shown: bool) -> Self {
        let child = (self.is_owner && is_shown).then(|| Arc::clone(&self.source.input.lock()));
        Self { child, ..self.clone() }
    }
}

fn properties(schema: SchemaRef) -> Arc<PlanProperties> {
    let (columns, partitioning) = (EquivalenceProperties::new(schema), Partitioning::UnknownPartitioning(1));
    PlanProperties::new(columns, partitioning, EmissionType::Final, Boundedness::Bounded).into()
}

async fn fill(
    input: Arc<dyn ExecutionPlan>,
    context: Arc<TaskContext>,
    metrics: SpillMetrics,
) -> Result<Arc<[Parked]>> {
    let mut parking = Parking::new(&context, Share::Waiting.bytes(&context, 1), metrics);
    let parked = execute_stream(input, context)?.map(|batch| parking.park(&batch?));
    Ok(parked.try_collect::<Vec<_>>().await?.into())
}

impl ExecutionPlan for SharedRowsExec {
    fn name(&self) -> &str {
        "SharedRowsExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.child.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        let child = children.pop().inspect(|child| *self.source.input.lock() = Arc::clone(child));
        Ok(Arc::new(Self { child, ..Self::clone(&self) }))
    }

    fn apply_expressions(
        &self,
        _f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        self.child.iter().map(|_| false).collect()
    }

    fn execute(&self, _partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let rows = self.source.rows.get_or_init(|| {
            let (input, metrics) = (Arc::clone(&self.source.input.lock()), SpillMetrics::new(&self.source.metrics, 0));
            fill(input, context, metrics).map_err(Arc::new).boxed().shared()
        });
        let each = |rows: Arc<[Parked]>| {
            stream::iter(0..rows.len()).then(move |at| {
                let rows = Arc::clone(&rows);
                async move { rows[at].load_in_turn().await }
            })
        };
        let (schema, columns) = (self.schema(), self.columns.clone());
        let batches =
            rows.clone().map_err(DataFusionError::Shared).map_ok(each).try_flatten_stream().map(move |batch| {
                let batch = batch?.project(&columns)?;
                let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
                Ok(RecordBatch::try_new_with_options(Arc::clone(&schema), batch.columns().into(), &options)?)
            });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.child.as_ref().map(|_| self.source.metrics.clone_inner())
    }
}

impl DisplayAs for SharedRowsExec {
    fn fmt_as(&self, _format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Debug for SharedRowsExec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}
