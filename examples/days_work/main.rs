//! A day's work on one table. Each step checks its own result.
//!
//! Run it with `cargo run --example days_work`.

mod search;

use std::path::Path;

use datafusion_serac::SeracContext;
use datafusion_serac::datafusion::arrow::util::display::array_value_to_string;
use datafusion_serac::datafusion::error::Result;
use datafusion_serac::datafusion::prelude::SessionContext;

const INPUTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/days_work");
const TOTALS: &str = "SELECT count(*), sum(amount) FROM orders";

#[tokio::main]
pub(crate) async fn main() -> Result<()> {
    let warehouse = tempfile::tempdir()?;
    let context = SessionContext::new();
    datafusion_serac::register(&context);
    context.register_warehouse("datafusion", &warehouse.path().to_string_lossy())?;
    run(&context, "SET serac.file_tables = true").await?;

    load(&context).await?;
    cluster(&context).await?;
    apply_changes(&context).await?;
    erase_a_customer(&context, warehouse.path()).await?;
    undo_a_mistake(&context).await?;
    explain_a_slow_query(&context).await
}

async fn load(context: &SessionContext) -> Result<()> {
    println!("\n-- Load a spreadsheet's export, with its title, dotted dates and decimal commas.");
    // The files are tiny, so that there are many.
    let create = format!(
        "CREATE TABLE orders TBLPROPERTIES ('write.target-file-size-bytes' = '1024') AS
SELECT * FROM '{INPUTS}/orders.csv' (types => 'amount DECIMAL(9, 2)')"
    );
    run(context, &create).await?;
    assert_eq!(run(context, TOTALS).await?, "240 183488.07");
    assert_eq!(run(context, "SELECT min(postcode), min(day) FROM orders").await?, "01067 2025-01-01");
    Ok(())
}

async fn cluster(context: &SessionContext) -> Result<()> {
    println!("\n-- Cluster it, so that a look-up of a postcode or a day reads a smaller share of the rows.");
    let share = "SELECT avg(expected_scan_fraction) FROM clustering_report('orders', 'postcode', 'day')";
    let before = number(&run(context, share).await?);
    run(context, "ALTER TABLE orders CLUSTER BY (postcode, day)").await?;
    run(context, "OPTIMIZE orders").await?;
    assert!(number(&run(context, share).await?) < 0.7 * before);
    Ok(())
}

async fn apply_changes(context: &SessionContext) -> Result<()> {
    println!("\n-- Apply a file of changes.");
    let merge = format!(
        "MERGE INTO orders USING '{INPUTS}/changes.csv' AS new ON orders.id = new.id
    WHEN MATCHED AND new.action = 'cancel' THEN DELETE
    WHEN MATCHED THEN UPDATE SET amount = new.amount
    WHEN NOT MATCHED THEN INSERT *"
    );
    assert_eq!(run(context, &merge).await?, "5");
    assert_eq!(run(context, TOTALS).await?, "241 181918.41");
    Ok(())
}

async fn erase_a_customer(context: &SessionContext, warehouse: &Path) -> Result<()> {
    println!("\n-- Erase a customer. A DELETE only hides her orders.");
    let customer = "customer = 'zoe.zimmer@example.com'";
    // A manifest's bounds keep only the start of a long text.
    let traces = || search::files_holding(warehouse, b"zoe.zimmer");
    assert_eq!(run(context, &format!("DELETE FROM orders WHERE {customer}")).await?, "3");
    let left = traces()?;
    println!("   {} files still hold her name.", left.len());
    for kind in ["parquet", "avro"] {
        assert!(left.iter().any(|file| file.extension().is_some_and(|own| own == kind)), "no {kind} file has it");
    }

    run(context, &format!("ERASE FROM orders WHERE {customer}")).await?;
    let left = traces()?;
    println!("   {} files still hold her name.", left.len());
    assert!(left.is_empty(), "{left:?}");
    assert_eq!(run(context, TOTALS).await?, "238 179235.07");
    Ok(())
}

async fn undo_a_mistake(context: &SessionContext) -> Result<()> {
    println!("\n-- Forget a WHERE, and go back to the snapshot before.");
    let totals = run(context, TOTALS).await?;
    run(context, "UPDATE orders SET amount = 0").await?;
    assert_ne!(run(context, TOTALS).await?, totals);

    let before = r#"SELECT parent_id FROM "orders$snapshots" JOIN "orders$refs" USING (snapshot_id)"#;
    let before = run(context, before).await?;
    run(context, &format!("RESTORE TABLE orders TO VERSION AS OF {before}")).await?;
    assert_eq!(run(context, TOTALS).await?, totals);
    Ok(())
}

async fn explain_a_slow_query(context: &SessionContext) -> Result<()> {
    println!("\n-- Ask why a query is slow. A function hides the column's bounds, so no file is skipped.");
    let slow = "SELECT count(*) FROM orders WHERE to_char(day, '%Y-%m') = '2025-03'";
    let quick = "SELECT count(*) FROM orders WHERE day BETWEEN '2025-03-01' AND '2025-03-31'";
    assert_eq!(files_pruned(context, slow).await?, 0.0);
    assert!(files_pruned(context, quick).await? > 0.0);
    assert_eq!([run(context, slow).await?, run(context, quick).await?], ["20", "20"]);
    Ok(())
}

/// Prints a statement and the first row of its result, and returns that row's values.
async fn run(context: &SessionContext, sql: &str) -> Result<String> {
    println!("{sql};");
    let batches = context.serac_sql(sql).await?.collect().await?;
    let Some(batch) = batches.iter().find(|batch| batch.num_rows() > 0) else { return Ok(String::new()) };
    let values = batch.columns().iter().map(|column| array_value_to_string(column, 0));
    let values = values.collect::<Result<Vec<_>, _>>()?;
    for (field, value) in batch.schema().fields().iter().zip(&values) {
        println!("   {} = {value}", field.name());
    }
    Ok(values.join(" "))
}

async fn files_pruned(context: &SessionContext, query: &str) -> Result<f64> {
    let plan = context.serac_sql(&format!("EXPLAIN {query}")).await?.to_string().await?;
    let counts: Vec<_> = plan.split([' ', ',']).filter(|word| word.starts_with("files")).collect();
    println!("EXPLAIN {query};\n   {}", counts.join(", "));
    Ok(number(counts.iter().find_map(|count| count.strip_prefix("files_pruned=")).expect("a scan in the plan")))
}

fn number(text: &str) -> f64 {
    text.parse().expect("a number")
}
