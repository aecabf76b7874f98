//! A clustered layout for plain Parquet files, with no table.

use datafusion_serac::SeracDataFrame;
use datafusion_serac::datafusion::error::Result;
use datafusion_serac::datafusion::prelude::{SessionContext, col};

pub(crate) async fn run(folder: &str) -> Result<()> {
    let context = SessionContext::new();
    datafusion_serac::register(&context);
    let points = context.sql("SELECT value % 100 AS x, value / 100 AS y FROM range(10000)").await?;
    let keys = vec![col("x"), col("y")];

    // The added column `_partition` says which file a row belongs in.
    context.register_table("cells", points.clone().cluster_by(4, keys.clone())?.into_view())?;
    let boxes = "SELECT _partition, min(x), max(x), min(y), max(y) FROM cells GROUP BY 1 ORDER BY 1";
    context.sql(boxes).await?.show().await?;

    for file in points.write_clustered_parquet(folder, 4, keys).await? {
        println!("Wrote {file}");
    }
    Ok(())
}
