//! Optimizing, vacuuming and restoring.

use std::time::Duration;

use datafusion_serac::datafusion::common::Result;
use datafusion_serac::datafusion::prelude::*;
use datafusion_serac::{AsOf, ErrorKind};

use super::{FIRST_ROWS, KINDS_OF_TABLE, assert_fails, frame, lake_with_table, rows};

#[tokio::test]
async fn optimize_keeps_to_its_filter() -> Result<()> {
    let (lake, table) = lake_with_table(KINDS_OF_TABLE[1]).await?;
    table.append(frame(&lake, "(5, 50), (6, 60)").await).await?;

    let report = table.optimize().filter(col("odd")).await?;
    assert_eq!((report.files_removed, report.files_added, report.rows_rewritten, report.commits), (2, 1, 3, 1));
    assert_eq!(table.optimize().filter(col("odd")).await?.commits, 0);
    let report = table.optimize().full().cluster_by(["n", "id"]).await?;
    assert_eq!((report.files_removed, report.files_added, report.rows_rewritten), (3, 2, 6));

    assert_fails(table.optimize().cluster_by(["m"]).await, ErrorKind::Invalid, "m");
    assert_eq!(rows(&table).await, "1:10 2:20 3:30 4:40 5:50 6:60");
    Ok(())
}

#[tokio::test]
async fn vacuum_deletes_what_its_dry_run_lists() -> Result<()> {
    let (lake, table) = lake_with_table(KINDS_OF_TABLE[0]).await?;
    table.delete().filter(col("odd")).await?;
    let orphan = lake.folder.path().join("public/t/data/orphan.parquet");
    std::fs::write(&orphan, "four")?;
    assert_eq!(table.vacuum().await?.files_deleted, 0);

    let vacuum = || table.vacuum().retain(Duration::ZERO).orphans_older_than(Duration::ZERO);
    let unused = vacuum().dry_run().await?;
    assert!(unused.iter().any(|file| file.is_orphan && file.bytes == 4) && orphan.exists(), "{unused:?}");
    let report = vacuum().await?;
    let listed = (1, unused.len() as u64, unused.iter().map(|file| file.bytes).sum());
    assert_eq!((report.snapshots_expired, report.files_deleted, report.bytes_deleted), listed);
    assert_eq!((orphan.exists(), rows(&table).await.as_str()), (false, "2:20 4:40"));
    Ok(())
}

#[tokio::test]
async fn a_past_version_can_be_read_and_restored() -> Result<()> {
    let (_lake, table) = lake_with_table(KINDS_OF_TABLE[2]).await?;
    let first = table.current_snapshot().await?.expect("a snapshot");
    table.alter().create_tag("Loaded", None).await?;
    table.delete().await?;

    let references = table.references().await?;
    let named = references.iter().map(|own| (own.name.as_str(), own.is_tag, own.snapshot_id == first.id));
    assert_eq!(named.collect::<Vec<_>>(), [("Loaded", true, true), ("main", false, false)]);
    assert_eq!((first.operation.as_deref(), first.summary["added-records"].as_str()), (Some("append"), "4"));
    for version in [AsOf::Snapshot(first.id), AsOf::Reference("Loaded".into())] {
        assert_eq!(table.scan().as_of(version).await?.count().await?, 4);
    }
    for version in [AsOf::Snapshot(1), AsOf::Reference("loaded".into()), AsOf::TimeMs(first.timestamp_ms - 1)] {
        assert_fails(table.scan().as_of(version.clone()).await, ErrorKind::NotFound, "");
        assert_fails(table.restore(version).await, ErrorKind::NotFound, "");
    }
    table.restore(AsOf::Snapshot(first.id)).await?;
    assert_eq!(rows(&table).await, FIRST_ROWS);
    Ok(())
}
