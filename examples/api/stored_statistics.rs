//! Gathers statistics by day, merges them, and routes an endless stream of new rows by them.

use std::sync::Arc;

use datafusion_serac::datafusion::arrow::array::{Int64Array, RecordBatch};
use datafusion_serac::datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion_serac::datafusion::common::{DataFusionError, Result, ScalarValue};
use datafusion_serac::datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion_serac::datafusion::physical_expr::{PhysicalSortExpr, expressions};
use datafusion_serac::datafusion::physical_plan::ExecutionPlan;
use datafusion_serac::datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion_serac::datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion_serac::datafusion::prelude::SessionContext;
use datafusion_serac::{RangeRepartitionExec, SeracContext};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};

const WRITERS: usize = 4;

pub(crate) async fn run(folder: &str) -> Result<()> {
    let context = SessionContext::new();
    datafusion_serac::register(&context);
    context.register_warehouse("datafusion", folder)?;

    // Half of all orders are those of customer 0.
    let orders = "SELECT value / 10000 AS day, value % 1000 * (value % 2) AS customer FROM range(70000)";
    let daily = format!("SELECT day, key_statistics('auto', customer) AS statistics FROM ({orders}) GROUP BY day");
    context.serac_sql(&format!("CREATE TABLE daily AS {daily}")).await?;
    let week = context.serac_sql("SELECT merge_key_statistics(statistics) FROM daily").await?.collect().await?;
    let week = ScalarValue::try_from_array(week[0].column(0), 0)?;

    let schema = Arc::new(Schema::new(vec![Field::new("customer", DataType::Int64, false)]));
    let source = Arc::new(NewOrders(Arc::clone(&schema)));
    let new_orders = StreamingTableExec::try_new(Arc::clone(&schema), vec![source], None, [], true, None)?;
    let key = PhysicalSortExpr::new_default(expressions::col("customer", &schema)?);
    let routed = RangeRepartitionExec::with_statistics(Arc::new(new_orders), vec![key], WRITERS, &week)?;

    // A real writer would go on for ever.
    let write = async |writer| {
        let batches = routed.execute(writer, context.task_ctx())?.take(20);
        batches.try_fold(0, async |rows, batch| Ok::<_, DataFusionError>(rows + batch.num_rows())).await
    };
    println!("Rows that each writer got of the first 20,000: {:?}", try_join_all((0..WRITERS).map(write)).await?);
    Ok(())
}

#[derive(Debug)]
struct NewOrders(SchemaRef);

impl PartitionStream for NewOrders {
    fn schema(&self) -> &SchemaRef {
        &self.0
    }

    fn execute(&self, _context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let schema = Arc::clone(&self.0);
        let batches = stream::repeat_with(move || {
            let customers = Int64Array::from_iter_values((0..1000).map(|order| order * (order % 2)));
            Ok(RecordBatch::try_new(Arc::clone(&schema), vec![Arc::new(customers)])?)
        });
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.0), batches))
    }
}
