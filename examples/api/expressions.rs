//! The SQL functions as `DataFrame` expressions.

use datafusion_serac::StatisticsType;
use datafusion_serac::datafusion::error::Result;
use datafusion_serac::datafusion::prelude::{SessionContext, col};
use datafusion_serac::functions::{
    hilbert_cluster_key, hilbert_index, hilbert_point, interleave_bits, key_statistics, range_bounds,
    range_partition_id,
};

pub(crate) async fn run() -> Result<()> {
    let context = SessionContext::new();
    datafusion_serac::register(&context);
    let points = context.sql("SELECT value * value AS x, value % 3 AS y FROM range(6)").await?;
    let both = || vec![col("x"), col("y")];

    let keys = points.clone().select([
        col("x"),
        col("y"),
        hilbert_index(5, both()).alias("hilbert"),
        hilbert_point(5, 2, hilbert_index(5, both())).alias("and_back"),
        interleave_bits(both()).alias("z_order"),
        // These two rank each value among all the rows.
        range_partition_id(col("x"), 3).alias("third"),
        hilbert_cluster_key(3, both()).alias("cluster_key"),
    ])?;
    keys.sort_by(vec![col("x")])?.show().await?;

    let statistics = points.aggregate(vec![], vec![key_statistics(StatisticsType::Auto, vec![col("y")]).alias("y")])?;
    statistics.with_column("bounds", range_bounds(col("y"), 3))?.show().await
}
