//! A feed of orders, from its first load through audit to publication. `docs/pipelines.md` has the same in SQL.
//!
//! Run it with `cargo run --example audited_feed`.

use datafusion_serac::datafusion::common::Result;
use datafusion_serac::datafusion::prelude::*;
use datafusion_serac::{AsOf, SeracContext, Table};

#[tokio::main]
pub(crate) async fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [warehouse, export] = ["warehouse", "export"].map(|name| format!("{}/{name}/", folder.path().display()));
    let context = session(&warehouse)?;

    // The first load: yesterday's export becomes the table where it lies.
    let history = dataframe!("id" => [1, 2, 3], "cents" => [1200, 450, 9900])?;
    history.clone().write_parquet(&export, Default::default(), None).await?;
    let orders = context.create_serac_table("orders").schema(history.schema().inner().clone()).await?;
    println!("Took in {} rows without copying them.", orders.add_files(export).await?.rows_added);

    // The first batch has a new column. The second has a mistake, and is sent again without it.
    let first = dataframe!("id" => [3, 4], "cents" => [8900, 300], "coupon" => [Some("WINTER"), None])?;
    let second = |cents| dataframe!("id" => [5], "cents" => [cents], "coupon" => ["SPRING"]);
    assert!(load(&context, 1, first).await?);
    assert!(!load(&context, 2, second(-700)?).await?);
    assert!(load(&context, 2, second(700)?).await?);

    // A process that restarts may send its last batch again.
    assert!(load(&session(&warehouse)?, 2, second(700)?).await?);
    orders.scan().await?.sort_by(vec![col("id")])?.show().await?;
    assert_eq!((orders.scan().await?.count().await?, orders.writer_versions().await?["shop"]), (5, 2));
    Ok(())
}

fn session(warehouse: &str) -> Result<SessionContext> {
    let context = SessionContext::new();
    datafusion_serac::register(&context);
    context.register_warehouse("datafusion", warehouse)?;
    Ok(context)
}

/// Returns whether the batch is published.
async fn load(context: &SessionContext, number: i64, batch: DataFrame) -> Result<bool> {
    let orders = context.serac_table("orders").await?;
    orders.alter().create_branch("audit", None).await?;
    let staged = orders.on_branch("audit");
    let report = staged.as_writer("shop", number).upsert(batch, ["id"]).with_schema_evolution().await?;
    let is_sound = passes_audit(&staged).await?;
    if is_sound {
        orders.fast_forward("main", "audit").await?;
    }
    orders.alter().drop_branch("audit").await?;
    let outcome = match (report.is_replay, is_sound) {
        (true, _) => "was loaded before",
        (_, true) => "is published",
        (_, false) => "failed its audit",
    };
    println!("Batch {number} {outcome}.");
    Ok(is_sound)
}

/// Looks only at the rows that the branch has changed.
async fn passes_audit(staged: &Table) -> Result<bool> {
    let changes = staged.changes().after(AsOf::Reference("main".into())).await?;
    Ok(changes.filter(col("cents").lt_eq(lit(0)))?.count().await? == 0)
}
