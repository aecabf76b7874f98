//! `DataFrame::cluster_by`, for people who write plain Parquet.

use datafusion::common::Result;
use datafusion::dataframe::DataFrameWriteOptions;
use datafusion::prelude::{col, lit};
use datafusion_serac::SeracDataFrame;
use itertools::{Itertools, izip};

use super::inputs::{assert_each_id_once, assert_mentions, integers, read_once_table, rows, scattered};
use super::small_pool::files_below;
use crate::support::Lake;

/// Each point of a square once, in no order. `y` is skewed, which must not matter.
const GRID: &str = "SELECT id, id % 64 AS x, (id / 64) * (id / 64) * (id / 64) AS y
    FROM (SELECT value * 1237 % 4096 AS id FROM range(4096))";

#[tokio::test]
async fn a_grid_is_cut_into_equal_squares_along_the_curve() -> Result<()> {
    let lake = Lake::new();
    let batches = lake.context.sql(GRID).await?.cluster_by(16, vec![col("x"), col("y")])?.collect().await?;
    let cells = izip!(integers(&batches, "_partition"), integers(&batches, "id"));
    let squares = cells.map(|(file, id)| (file, id % 64 / 16, id / 64 / 16)).unique().sorted().collect_vec();
    assert_each_id_once(&[batches], 4096);
    assert!(squares.iter().map(|(file, ..)| *file).eq(0..16), "one square for each file: {squares:?}");
    for ((_, x, y), (_, next_x, next_y)) in squares.iter().tuple_windows() {
        assert_eq!(x.abs_diff(*next_x) + y.abs_diff(*next_y), 1, "{squares:?}");
    }
    Ok(())
}

#[tokio::test]
async fn partitioned_output_has_one_narrow_file_for_each_cell() -> Result<()> {
    let lake = Lake::new();
    let folder = lake.folder.path().join("plain");
    let clustered = lake.context.sql(GRID).await?.cluster_by(16, vec![col("x"), col("y")])?;
    let options = DataFrameWriteOptions::new().with_partition_by(vec!["_partition".into()]);
    clustered.write_parquet(&folder.to_string_lossy(), options, None).await?;

    assert_eq!(files_below(&folder).len(), 16);
    let widths = "DISTINCT num_values, CAST(max AS INT) - CAST(min AS INT) + 1";
    let sql = format!("SELECT {widths} FROM column_statistics('{}') WHERE path = 'x'", folder.display());
    assert_eq!(lake.run(&sql).await, "256 16");
    Ok(())
}

#[tokio::test]
async fn one_column_is_a_sort_and_the_input_is_read_once() -> Result<()> {
    let input = read_once_table(vec![rows(0..3000, scattered), rows(3000..5000, scattered)])?;
    let partitions =
        Lake::new().context.read_table(input)?.cluster_by(5, vec![col("k")])?.collect_partitioned().await?;
    assert_each_id_once(&partitions, 5000);
    assert!(integers(&partitions.concat(), "k").is_sorted());
    assert_eq!(integers(&partitions.concat(), "_partition").into_iter().dedup().collect_vec(), [0, 1, 2, 3, 4]);
    Ok(())
}

#[tokio::test]
async fn keys_may_be_expressions_null_or_constant_and_rows_few() -> Result<()> {
    let lake = Lake::new();
    for count in [0, 1, 500] {
        let input = lake.context.read_table(read_once_table(vec![rows(0..count, |_| None)])?)?;
        let clustered = input.cluster_by(8, vec![col("k"), col("id") % lit(3), lit("same")])?;
        assert_each_id_once(&clustered.collect_partitioned().await?, count);
    }
    Ok(())
}

#[tokio::test]
async fn bad_arguments_are_named() -> Result<()> {
    let grid = Lake::new().context.sql(GRID).await?;
    assert_mentions(grid.clone().cluster_by(0, vec![col("x")]), "from 1 to");
    assert_mentions(grid.clone().cluster_by(4, vec![]), "at least one");
    assert_mentions(grid.clone().cluster_by(4, vec![col("x"); 10]), "at most 9");
    assert_mentions(grid.cluster_by(4, vec![col("x")])?.cluster_by(4, vec![col("y")]), "_partition");
    Ok(())
}
