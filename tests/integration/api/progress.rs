//! `Progress` counts what statements do, while they do it.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::prelude::SessionConfig;
use datafusion_serac::{Progress, ProgressReport};
use futures::TryStreamExt;

use crate::support::{Lake, session};

/// Four files of 1,000 rows.
async fn watched_lake() -> (Lake, Arc<Progress>) {
    let progress = Arc::new(Progress::default());
    let config = SessionConfig::new().with_target_partitions(1).with_batch_size(100);
    let lake = Lake::with(config.with_extension(Arc::clone(&progress)), Arc::default());
    lake.run("CREATE TABLE t PARTITIONED BY (truncate(1000, id)) AS SELECT value AS id FROM range(4000)").await;
    (lake, progress)
}

fn files(report: ProgressReport) -> [u64; 4] {
    [report.files_added, report.files_dropped, report.files_rewritten, report.files_given_deletes]
}

#[tokio::test]
async fn it_adds_up_rows_and_files_until_it_is_reset() {
    let (lake, progress) = watched_lake().await;
    let report = progress.report();
    assert_eq!((report.rows_to_write, report.rows_written), (4000, 4000));
    assert_eq!((report.statements, report.rows_changed, files(report)), (1, 4000, [4, 0, 0, 0]));

    progress.reset();
    lake.run("DELETE FROM t WHERE id < 1900 OR id = 2500").await;
    let report = progress.report();
    assert_eq!((report.statements, report.rows_changed, files(report)), (1, 1901, [0, 1, 1, 1]));
    assert_eq!(report.rows_written, report.rows_to_write);

    lake.run("INSERT INTO t VALUES (0)").await;
    let report = progress.report();
    assert_eq!((report.statements, report.rows_changed, files(report)), (2, 1902, [1, 1, 1, 1]));
}

#[tokio::test]
async fn it_moves_while_a_query_runs() -> Result<()> {
    let (lake, progress) = watched_lake().await;
    progress.reset();
    let mut batches = lake.context.sql("SELECT * FROM t WHERE id >= 1000").await?.execute_stream().await?;
    batches.try_next().await?;
    let report = progress.report();
    assert!((1..3000).contains(&report.rows_read) && report.rows_to_read == 3000, "{report:?}");

    batches.try_collect::<Vec<_>>().await?;
    let report = progress.report();
    assert_eq!((report.rows_read, report.statements, report.is_committing), (3000, 0, false));
    Ok(())
}

#[tokio::test]
async fn failed_statements_and_other_sessions_change_no_total() -> Result<()> {
    let (lake, progress) = watched_lake().await;
    progress.reset();
    let other = session(lake.folder.path(), SessionConfig::new(), lake.context.runtime_env());
    other.sql("DELETE FROM t WHERE id = 1").await?.collect().await?;
    assert_eq!(progress.report().rows_to_read, 0);

    lake.rows("UPDATE t SET id = 1 / (id - 3999)").await.expect_err("a division by zero");
    let report = progress.report();
    assert!(report.rows_read > 0 && !report.is_committing, "{report:?}");
    assert_eq!((report.statements, report.rows_changed, files(report)), (0, 0, [0; 4]));
    Ok(())
}
