//! The form that our operators take on a cluster.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::{ArrayRef, AsArray, LargeBinaryArray, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_datafusion_err, internal_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, apply_expression_roots};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::shipping::{pack, shipped_metadata, unpack};
use super::staging::StagedFile;
use super::ticket::{ScanFilter, Ticket};
use super::work::{Task, Work};
use crate::runtime::{data_size, reconfigured};
use crate::scan::IcebergScanExec;

/// Does some [`Work`] for each partition.
///
/// Its first input is a memory table with a [`Ticket`] in each partition, which Ballista slices for
/// its tasks as it would no leaf of ours. The second input, if there is one, gives rows.
#[derive(Clone)]
pub(crate) struct TaskExec {
    pub(crate) label: String,
    /// Packed, so that the scheduler passes it on unread.
    pub(crate) work: Bytes,
    pub(crate) filter: Option<ScanFilter>,
    inputs: Vec<Arc<dyn ExecutionPlan>>,
    properties: Arc<PlanProperties>,
}

impl TaskExec {
    pub(crate) fn new(
        label: String,
        work: Bytes,
        filter: Option<ScanFilter>,
        schema: SchemaRef,
        inputs: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Self {
        let partitioning = Partitioning::UnknownPartitioning(
            inputs.first().map_or(0, |tickets| tickets.output_partitioning().partition_count()),
        );
        let equivalence = EquivalenceProperties::new(schema);
        let properties =
            PlanProperties::new(equivalence, partitioning, EmissionType::Incremental, Boundedness::Bounded);
        Self { label, work, filter, inputs, properties: Arc::new(properties) }
    }

    /// A partition for each ticket, which it numbers.
    pub(super) fn of_tickets(
        work: &Work,
        schema: SchemaRef,
        tickets: impl IntoIterator<Item = Ticket>,
    ) -> Result<Self> {
        let batch = |(partition, ticket): (usize, Ticket)| {
            let column: ArrayRef =
                Arc::new(LargeBinaryArray::from_iter_values([pack(&Ticket { partition, ..ticket })?]));
            Ok(vec![RecordBatch::try_from_iter([("ticket", column)])?])
        };
        let batches: Vec<_> = tickets.into_iter().enumerate().map(batch).collect::<Result<_>>()?;
        let Some(first) = batches.first() else { return internal_err!("a job has no partition") };
        let tickets = MemorySourceConfig::try_new_exec(&batches, first[0].schema(), None)?;
        let (label, work) = (work.label(), pack(work)?);
        let ticket_bytes: usize = batches.iter().flatten().map(data_size).sum();
        log::debug!("{label} sends {} bytes to each task, and {ticket_bytes} shared out among them", work.len());
        Ok(Self::new(label.into(), work.into(), None, schema, vec![tickets]))
    }

    pub(super) fn over(work: &Work, schema: SchemaRef, rows: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
        let mut task = Self::of_tickets(
            work,
            schema,
            (0..rows.output_partitioning().partition_count()).map(|_| Ticket::default()),
        )?;
        task.inputs.push(rows);
        Ok(Arc::new(task))
    }
}

/// `None` for another operator.
pub(super) fn scan_as_task(plan: &Arc<dyn ExecutionPlan>) -> Result<Option<Arc<dyn ExecutionPlan>>> {
    let Some(scan) = plan.downcast_ref::<IcebergScanExec>() else { return Ok(None) };
    let is_exact = scan.filter().is_some_and(|(_, is_exact)| is_exact);
    let work = Work::Scan { table: shipped_metadata(&scan.table().metadata), fields: scan.fields().into(), is_exact };
    let tickets = scan.tasks().iter().map(|files| Ticket { files: files.clone(), ..Ticket::default() });
    Ok(Some(Arc::new(TaskExec {
        filter: ScanFilter::of(scan),
        ..TaskExec::of_tickets(&work, scan.schema(), tickets)?
    })))
}

impl ExecutionPlan for TaskExec {
    fn name(&self) -> &str {
        "SeracTaskExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.inputs.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(self.label.clone(), self.work.clone(), self.filter.clone(), self.schema(), inputs)))
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(self.filter.iter().map(|filter| &filter.expr), f)
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.inputs.len()]
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let Ok(partitions) =
            self.inputs.iter().map(|input| input.output_partitioning().partition_count()).all_equal_value()
        else {
            return internal_err!("the scheduler has changed the partitions below the task {}", self.label);
        };
        let mut inputs = self.inputs.iter().map(|input| input.execute(partition, Arc::clone(&context)));
        let (tickets, rows) = (inputs.next().transpose()?, inputs.next().transpose()?);
        // The partitions of one task share its memory pool.
        let context = reconfigured(&context, |config| config.with_target_partitions(partitions));
        let Self { label, work, filter, .. } = self.clone();
        let schema = self.schema();
        let run = async move {
            let tickets: Vec<_> = stream::iter(tickets).flatten().try_collect().await?;
            let ticket =
                tickets.iter().flat_map(|batch| batch.column(0).as_binary::<i64>().iter().flatten()).exactly_one();
            let ticket: Ticket = unpack(ticket.map_err(|_| internal_datafusion_err!("a partition needs one ticket"))?)?;
            log::info!("{label}: partition {}", ticket.partition);
            unpack::<Work>(&work)?.run(Task { ticket, rows, filter, schema, context }).await
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream::once(run).try_flatten())))
    }
}

impl DisplayAs for TaskExec {
    fn fmt_as(&self, _format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.name(), self.label)?;
        self.filter.iter().try_for_each(|filter| write!(f, ", filter={}", filter.expr))
    }
}

impl fmt::Debug for TaskExec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

/// A plan with a partition for each list of files.
pub(super) fn staged_rows(partitions: Vec<Vec<StagedFile>>, schema: SchemaRef) -> Result<Arc<dyn ExecutionPlan>> {
    let ticket = |files: Vec<StagedFile>| Ticket {
        staged: files.into_iter().map(|file| file.location).collect(),
        ..Ticket::default()
    };
    Ok(Arc::new(TaskExec::of_tickets(&Work::ReadStaged, schema, partitions.into_iter().map(ticket))?))
}
