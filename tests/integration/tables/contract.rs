//! One program that uses each part of the API in turn, as a user would write it.

use datafusion_serac::datafusion::arrow::datatypes::Schema;
use datafusion_serac::datafusion::common::Result;
use datafusion_serac::datafusion::prelude::*;
use datafusion_serac::{RowLevelOperationMode, SeracContext, Table, WriteReport};

use crate::support::{Lake, as_text};

#[rustfmt::skip]
async fn program(context: &SessionContext, frame: &DataFrame) -> Result<DataFrame> {
    let orders: Table = context.serac_table("lake.sales.orders").await?;

    let report: WriteReport = orders.delete().filter(col("id").lt(lit(4))).mode(RowLevelOperationMode::MergeOnRead).await?;
    assert_eq!((report.rows_deleted, report.rows_updated, report.rows_inserted), (4, 0, 0));
    orders.update().set("price", col("price") * lit(2)).filter(col("id").eq(lit(9))).await?;
    orders.append(frame).await?;
    orders.upsert(frame, ["id"]).await?;
    orders.merge(frame, col("target.id").eq(col("source.id")))
        .when_matched(|row| row.filter(col("source.gone")).delete())
        .when_matched(|row| row.update_all())
        .when_not_matched(|row| row.insert_all())
        .await?;
    orders.optimize().full().await?;
    let rows: DataFrame = orders.scan().await?;

    let transaction = context.begin().await?;
    let orders = transaction.table("lake.sales.orders").await?;
    orders.delete().filter(col("id").eq(lit(1))).await?;
    orders.append(frame).await?;
    transaction.commit().await?;     // dropped without this, it rolls back
    Ok(rows)
}

/// In a task, so every future must be `Send`.
#[tokio::test]
async fn a_whole_program_runs_in_a_task() -> Result<()> {
    let lake = Lake::new();
    lake.context.register_warehouse("lake", &lake.folder.path().join("lake").to_string_lossy())?;
    lake.run("CREATE SCHEMA lake.sales").await;
    lake.run("CREATE TABLE lake.sales.orders AS SELECT value AS id, 10 AS price, false AS gone FROM range(10)").await;
    let (context, frame) =
        (lake.context.clone(), dataframe!("id" => [1, 20], "price" => [5, 7], "gone" => [false, true])?);
    let rows = tokio::spawn(async move { program(&context, &frame).await }).await.expect("no panic")?;

    let columns: &Schema = rows.schema().as_arrow();
    assert_eq!(columns.fields().len(), 3);
    let rows = as_text(rows.sort_by(vec![col("id")])?.select_columns(&["id", "price"])?).await?;
    assert_eq!(rows.concat().join(" "), "1 5 4 10 5 10 6 10 7 10 8 10 9 20 20 7");
    Ok(())
}
