//! A clustered layout for plain Parquet files, with no table.

use datafusion_serac::SeracDataFrame;
use datafusion_serac::datafusion::dataframe::DataFrameWriteOptions;
use datafusion_serac::datafusion::error::Result;
use datafusion_serac::datafusion::prelude::{SessionContext, col};

pub(crate) async fn run(folder: &str) -> Result<()> {
    let context = SessionContext::new();
    datafusion_serac::register(&context);
    let points = context.sql("SELECT value % 100 AS x, value / 100 AS y FROM range(10000)").await?;

    // The added column `_partition` says which file a row belongs in.
    let one_file_each = DataFrameWriteOptions::new().with_partition_by(vec!["_partition".into()]);
    points.cluster_by(4, vec![col("x"), col("y")])?.write_parquet(folder, one_file_each, None).await?;

    context.sql(&format!("CREATE EXTERNAL TABLE points STORED AS PARQUET LOCATION '{folder}/'")).await?;
    let boxes = "SELECT _partition, min(x), max(x), min(y), max(y) FROM points GROUP BY 1 ORDER BY 1";
    context.sql(boxes).await?.show().await
}
