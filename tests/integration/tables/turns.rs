//! The writers of one process never fail each other.

use datafusion_serac::SeracContext;
use datafusion_serac::datafusion::common::Result;
use datafusion_serac::datafusion::prelude::*;
use futures::future::try_join_all;

use crate::support::{Lake, session};

const TASKS: usize = 32;
const STATEMENTS: usize = 10;

/// Half of the tasks share a session, and half have their own. One rerun must do, and no retry.
#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn many_tasks_change_one_file_and_none_fails() -> Result<()> {
    let lake = Lake::with(SessionConfig::new().with_target_partitions(1), Default::default());
    lake.run(&format!(
        "CREATE TABLE t TBLPROPERTIES ('commit.retry.num-retries' = '0', 'serac.row-level.mode' = 'copy-on-write')
        AS SELECT value AS id, 0 AS n FROM range({TASKS})"
    ))
    .await;
    let task = |number: usize| {
        let own = || session(lake.folder.path(), lake.context.copied_config(), Default::default());
        tokio::spawn(work(if number.is_multiple_of(2) { lake.context.clone() } else { own() }, number as i64))
    };
    try_join_all((0..TASKS).map(task)).await.expect("no panic").into_iter().collect::<Result<()>>()?;

    assert_eq!(lake.run("SELECT count(*), min(n), max(n) FROM t").await, format!("{TASKS} {STATEMENTS} {STATEMENTS}"));
    assert_eq!(lake.run("VACUUM t ORPHANS OLDER THAN 0 MINUTES DRY RUN").await.matches("/data/").count(), 0);
    Ok(())
}

async fn work(context: SessionContext, id: i64) -> Result<()> {
    context.sql("SET serac.conflict_reruns = 1").await?;
    let table = context.serac_table("t").await?;
    let merge =
        format!("MERGE INTO t USING (SELECT {id} AS id) AS s ON t.id = s.id WHEN MATCHED THEN UPDATE SET n = n + 1");
    for statement in 0..STATEMENTS {
        match statement {
            0 => drop(context.serac_sql(&merge).await?.collect().await?),
            1 => drop(context.sql(&format!("UPDATE t SET n = n + 1 WHERE id = {id}")).await?.collect().await?),
            _ => assert_eq!(
                table.update().set("n", col("n") + lit(1)).filter(col("id").eq(lit(id))).await?.rows_updated,
                1
            ),
        }
    }
    Ok(())
}
