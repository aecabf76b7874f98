//! What a Parquet footer claims, as typed values.

use datafusion_serac::datafusion::error::Result;
use datafusion_serac::datafusion::prelude::SessionContext;
use datafusion_serac::functions::column_statistics;

pub(crate) async fn run(folder: &str) -> Result<()> {
    let context = SessionContext::new();
    let file = format!("{folder}/sales.parquet");
    let rows = "SELECT CAST(value / 4.0 AS DECIMAL(9, 2)) AS price, DATE '2025-03-01' AS sold FROM range(100)";
    context.sql(&format!("COPY ({rows}) TO '{file}'")).await?.collect().await?;

    // The source may also be a folder, a glob, a URL or a table's name.
    for chunk in column_statistics(&context, &file).await? {
        let Some(max) = chunk.max else { continue };
        println!("The greatest {} in row group {} is stored as {:?}", chunk.path, chunk.row_group, max.physical);
        if let Some(logical) = max.logical {
            println!("  and means {logical:?}");
        }
    }
    Ok(())
}
