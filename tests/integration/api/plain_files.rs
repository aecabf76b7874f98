//! `DataFrame::write_clustered_parquet`.

use datafusion::common::Result;
use datafusion::prelude::col;
use datafusion_serac::SeracDataFrame;

use super::inputs::{assert_mentions, read_once_table, rows, scattered};
use super::small_pool::{MIB, SmallPool, files_below};
use crate::support::Lake;

#[tokio::test]
async fn one_key_gives_files_that_do_not_overlap() -> Result<()> {
    let lake = Lake::new();
    lake.run("SET datafusion.execution.parquet.compression = 'snappy'").await;
    lake.run("SET datafusion.optimizer.expand_views_at_output = true").await;
    for files in [2, 16, 100] {
        let folder = lake.folder.path().join(format!("a [b] 100% é {files}"));
        let rows = lake.context.sql("SELECT value * 7919 % 1600 AS k, 'row ' || value AS s FROM range(1600)").await?;
        let written = rows.write_clustered_parquet(&folder.to_string_lossy(), files, vec![col("k")]).await?;
        assert!(written.len() == files && files_below(&folder).iter().eq(written.iter().map(std::path::Path::new)));

        let (folder, each) = (folder.display(), 1600 / files);
        let bounds = lake.rows(&format!("SELECT min, max FROM column_statistics('{folder}') WHERE path = 'k'")).await?;
        let expected = (0..files).map(|file| [file * each, (file + 1) * each - 1].map(|key| key.to_string()));
        assert!(expected.eq(bounds.iter().map(Vec::as_slice)), "{bounds:?}");
        let columns = format!("SELECT DISTINCT path, codec FROM column_chunks('{folder}') ORDER BY 1");
        assert_eq!(lake.run(&columns).await, "k SNAPPY, s SNAPPY");
    }
    Ok(())
}

#[tokio::test]
async fn two_keys_give_squares_and_a_second_write_replaces_nothing() -> Result<()> {
    let lake = Lake::new();
    let folder = lake.folder.path().join("grid").to_string_lossy().into_owned();
    let grid = lake.context.sql("SELECT value % 64 AS x, value / 64 AS y FROM range(4096)").await?;
    for _ in 0..2 {
        grid.clone().write_clustered_parquet(&folder, 16, vec![col("x"), col("y")]).await?;
    }
    let widths = "count(*), min(num_values), max(CAST(max AS INT) - CAST(min AS INT) + 1)";
    assert_eq!(lake.run(&format!("SELECT {widths} FROM column_statistics('{folder}')")).await, "64 256 16");
    Ok(())
}

#[tokio::test]
async fn more_rows_than_memory_are_written_and_few_rows_get_few_files() -> Result<()> {
    let small = SmallPool::of(4 * MIB)?;
    let lake = small.lake();
    for (count, files) in [(300_000, 8), (3, 3), (0, 0)] {
        let folder = lake.folder.path().join(count.to_string()).to_string_lossy().into_owned();
        let input = lake.context.read_table(read_once_table(vec![rows(0..count, scattered)])?)?;
        assert_eq!(input.write_clustered_parquet(&folder, 8, vec![col("k")]).await?.len(), files);
        small.assert_all_is_freed().await;
        if count > 0 {
            let sql = format!("SELECT count(*), sum(id) FROM repartition_by_range('{folder}', 1, 'k')");
            assert_eq!(Lake::new().run(&sql).await, format!("{count} {}", count * (count - 1) / 2));
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_write_that_fails_leaves_no_file() -> Result<()> {
    let lake = Lake::new();
    let folder = lake.folder.path().join("out");
    let write = async |sql| {
        lake.context.sql(sql).await?.write_clustered_parquet(&folder.to_string_lossy(), 4, vec![col("k")]).await
    };
    assert_mentions(write("SELECT 100 / (value - 50) AS k FROM range(100)").await, "Divide by zero");
    lake.run("SET datafusion.execution.parquet.compression = 'no such codec'").await;
    assert_mentions(write("SELECT value AS k FROM range(100)").await, "no such codec");
    assert!(!folder.exists() || files_below(&folder).is_empty());
    Ok(())
}
