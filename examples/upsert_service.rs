//! A service in which several tasks upsert batches into one table, without any SQL.
//!
//! Run it with `cargo run --example upsert_service`.

use std::sync::Arc;

use datafusion_serac::datafusion::arrow::array::{AsArray, Int64Array, RecordBatch};
use datafusion_serac::datafusion::arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use datafusion_serac::datafusion::common::Result;
use datafusion_serac::datafusion::functions_aggregate::expr_fn::sum;
use datafusion_serac::datafusion::prelude::*;
use datafusion_serac::{ErrorKind, SeracContext, Table};

const SHOPS: i64 = 3;
const DAYS: i64 = 3;
const ITEMS: i64 = 100;
const MOST_TRIES: usize = 20;

#[tokio::main]
pub(crate) async fn main() -> Result<()> {
    let (context, warehouse) = (SessionContext::new(), tempfile::tempdir()?);
    datafusion_serac::register(&context);
    context.register_warehouse("datafusion", &warehouse.path().to_string_lossy())?;
    let stock = context.create_serac_table("stock").schema(schema()).cluster_by(["shop", "item"]).await?;

    let tasks: Vec<_> = (0..SHOPS).map(|shop| tokio::spawn(serve(context.clone(), stock.clone(), shop))).collect();
    for task in tasks {
        task.await.expect("no task panics")?;
    }

    let report = stock.optimize().await?;
    println!("Packed {} files into {}.", report.files_removed, report.files_added);
    let totals = stock.scan().await?.aggregate(vec![], vec![sum(col("units"))])?.collect().await?;
    // Each shop is left with the items of its last count.
    assert_eq!(totals[0].column(0).as_primitive::<Int64Type>().value(0), SHOPS * ITEMS * DAYS);
    Ok(())
}

/// Takes in one shop's counts of its stock.
async fn serve(context: SessionContext, stock: Table, shop: i64) -> Result<()> {
    for day in 1..DAYS {
        // A lone upsert needs no loop: after a conflict, Serac runs it again by itself.
        let report = stock.upsert(context.read_batch(count(shop, day)?)?, ["shop", "item"]).await?;
        println!("Shop {shop}, day {day}: {} new items, {} updated.", report.rows_inserted, report.rows_updated);
    }

    // A transaction is not run again, since its caller may have acted on what it read.
    let (last_count, mut tries) = (context.read_batch(count(shop, DAYS)?)?, 1);
    while let Err(error) = close_books(&context, shop, &last_count).await {
        match ErrorKind::of(&error) {
            ErrorKind::Conflict if tries < MOST_TRIES => println!("Shop {shop} lost a race, and tries again."),
            _ => return Err(error),
        }
        tries += 1;
    }
    Ok(())
}

/// Takes in the last count and forgets the items that it lacks. No reader sees one without the other.
async fn close_books(context: &SessionContext, shop: i64, last_count: &DataFrame) -> Result<()> {
    let transaction = context.begin().await?;
    let stock = transaction.table("stock").await?;
    stock.upsert(last_count, ["shop", "item"]).await?;
    let gone = stock.delete().filter(col("shop").eq(lit(shop))).filter(col("day").lt(lit(DAYS))).await?;
    transaction.commit().await?;
    println!("Shop {shop} has closed its books: {} items are gone.", gone.rows_deleted);
    Ok(())
}

fn schema() -> SchemaRef {
    Arc::new(Schema::new(
        ["shop", "item", "day", "units"].map(|name| Field::new(name, DataType::Int64, false)).to_vec(),
    ))
}

/// Each day a shop drops ten items, and takes up ten new ones.
fn count(shop: i64, day: i64) -> Result<RecordBatch> {
    let items = Arc::new(Int64Array::from_iter_values((0..ITEMS).map(|item| item + day * 10)));
    let all = |value: i64| Arc::new(Int64Array::from_value(value, items.len()));
    Ok(RecordBatch::try_new(schema(), vec![all(shop), items.clone(), all(day), all(day)])?)
}
