//! Makes a table, clusters it, and deletes and updates rows in both modes.
//!
//! Run it with `cargo run --example quickstart`.

use datafusion_serac::datafusion::arrow::util::pretty::pretty_format_batches;
use datafusion_serac::datafusion::error::Result;
use datafusion_serac::datafusion::prelude::SessionContext;
use datafusion_serac::{RowLevelOperationMode, SeracContext};

const FILTERS: [&str; 3] = ["zone = 42", "fare > 95", "zone < 20 AND fare < 10"];

#[tokio::main]
async fn main() -> Result<()> {
    let warehouse = tempfile::tempdir()?;
    let context = SessionContext::new();
    datafusion_serac::register(&context);
    // `datafusion` is the default catalog, so plain table names now mean Iceberg tables.
    context.register_warehouse("datafusion", &warehouse.path().to_string_lossy())?;

    println!("-- Trips arrive in no useful order. The files are tiny, so that there are many.");
    let create = "CREATE TABLE trips TBLPROPERTIES ('write.target-file-size-bytes' = '16384') AS
SELECT value AS id, value * 7919 % 251 AS zone, value * 104729 % 9973 / 100.0 AS fare FROM range(100000)";
    run(&context, create).await?;
    print_skipped_files(&context).await?;

    println!("\n-- After clustering, a filter on either column skips files.");
    run(&context, "ALTER TABLE trips CLUSTER BY (zone, fare)").await?;
    run(&context, "OPTIMIZE trips").await?;
    print_skipped_files(&context).await?;

    println!("\n-- Copy-on-write replaces data files. Merge-on-read adds delete files beside them.");
    for (mode, zone) in RowLevelOperationMode::ALL.into_iter().zip([7, 200]) {
        run(&context, &format!("SET serac.row_level_mode = '{mode}'")).await?;
        run(&context, &format!("DELETE FROM trips WHERE zone = {zone} AND fare < 50")).await?;
        run(&context, &format!("UPDATE trips SET fare = fare + 1 WHERE zone = {zone}")).await?;
        let plan = explain(&context, "true").await?;
        println!(
            "The table has {} data files and {} delete files.\n",
            count(&plan, "files"),
            count(&plan, "delete_files")
        );
    }
    run(&context, "SELECT zone, count(*), min(fare) FROM trips WHERE zone IN (7, 8, 200) GROUP BY 1 ORDER BY 1").await
}

async fn run(context: &SessionContext, sql: &str) -> Result<()> {
    println!("{sql};");
    let batches = context.serac_sql(sql).await?.collect().await?;
    if !batches.is_empty() {
        println!("{}", pretty_format_batches(&batches)?);
    }
    Ok(())
}

async fn print_skipped_files(context: &SessionContext) -> Result<()> {
    for filter in FILTERS {
        let plan = explain(context, filter).await?;
        let (read, skipped) = (count(&plan, "files"), count(&plan, "files_pruned"));
        println!("WHERE {filter:<24} skips {skipped:>2} of {} files", read + skipped);
    }
    Ok(())
}

async fn explain(context: &SessionContext, filter: &str) -> Result<String> {
    context.sql(&format!("EXPLAIN SELECT * FROM trips WHERE {filter}")).await?.to_string().await
}

/// The number that a plan shows as `name=number`.
fn count(plan: &str, name: &str) -> usize {
    let number = plan.split([' ', ',']).find_map(|word| word.strip_prefix(name)?.strip_prefix('=')?.parse().ok());
    number.expect("a count in the scan's line of the plan")
}
