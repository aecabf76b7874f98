//! Transactions that move money between two tables of a SQL catalog, while others add it up.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion_serac::ErrorKind;
use datafusion_serac::datafusion::common::Result;
use tempfile::TempDir;

use super::bucket::{COPY_ON_WRITE, DELETION_VECTORS};
use crate::support::Lake;

const TRANSFERS: i64 = 6;

async fn connect(folder: &TempDir) -> Lake {
    let (lake, path) = (Lake::new(), folder.path().display());
    lake.run(&format!(
        "CREATE CATALOG lake WITH ('type' = 'sql', 'uri' = 'sqlite:///{path}/catalog.db', 'warehouse' = '{path}')"
    ))
    .await;
    lake
}

async fn bank() -> TempDir {
    let folder = TempDir::new().expect("a temporary folder");
    let lake = connect(&folder).await;
    lake.run("CREATE SCHEMA lake.bank").await;
    for (name, mode) in [("a", COPY_ON_WRITE), ("b", DELETION_VECTORS)] {
        lake.run(&format!(
            "CREATE TABLE lake.bank.{name} TBLPROPERTIES ({mode}) AS SELECT value AS id, 100 AS n FROM range(2)"
        ))
        .await;
    }
    folder
}

async fn start_transfer(lake: &Lake, amount: i64) -> Result<()> {
    lake.rows("BEGIN").await?;
    lake.rows(&format!("UPDATE lake.bank.a SET n = n - {amount} WHERE id = 0")).await?;
    lake.rows(&format!("UPDATE lake.bank.b SET n = n + {amount} WHERE id = 1")).await.map(drop)
}

async fn sum(lake: &Lake, table: &str) -> i64 {
    lake.run(&format!("SELECT sum(n) FROM lake.bank.{table}")).await.parse().expect("a number")
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn no_reader_sees_the_total_change() {
    let (folder, is_over) = (bank().await, Arc::new(AtomicBool::new(false)));
    let mut writers = vec![];
    for amount in [1, 10] {
        let lake = connect(&folder).await;
        writers.push(tokio::spawn(async move {
            for _ in 0..TRANSFERS {
                while let Err(error) =
                    async { start_transfer(&lake, amount).await.and(lake.rows("COMMIT").await) }.await
                {
                    assert_eq!(ErrorKind::of(&error), ErrorKind::Conflict, "{error}");
                    lake.run("ROLLBACK").await;
                }
            }
        }));
    }
    let (lake, stop) = (connect(&folder).await, Arc::clone(&is_over));
    let reader = tokio::spawn(async move {
        while !stop.load(Ordering::Relaxed) {
            lake.run("BEGIN").await;
            assert_eq!(sum(&lake, "a").await + sum(&lake, "b").await, 400);
            lake.run("COMMIT").await;
        }
        lake
    });
    for writer in writers {
        writer.await.expect("no panic");
    }
    is_over.store(true, Ordering::Relaxed);
    let lake = reader.await.expect("no panic");
    assert_eq!([sum(&lake, "a").await, sum(&lake, "b").await], [200 - 11 * TRANSFERS, 200 + 11 * TRANSFERS]);
}

#[tokio::test]
async fn a_transfer_between_a_readers_two_statements_shows_in_neither() -> Result<()> {
    let folder = bank().await;
    let (reader, writer) = (connect(&folder).await, connect(&folder).await);
    reader.run("BEGIN").await;
    assert_eq!(sum(&reader, "a").await, 200);
    start_transfer(&writer, 5).await?;
    writer.run("COMMIT").await;
    assert_eq!(sum(&reader, "b").await, 200);
    reader.run("COMMIT").await;
    assert_eq!(sum(&reader, "b").await, 205);
    Ok(())
}

#[tokio::test]
async fn a_conflict_in_either_table_leaves_both_as_they_were() -> Result<()> {
    for (changed, sums) in [("a", [202, 200]), ("b", [200, 202])] {
        let folder = bank().await;
        let (loser, rival) = (connect(&folder).await, connect(&folder).await);
        start_transfer(&loser, 5).await?;
        rival.run(&format!("UPDATE lake.bank.{changed} SET n = n + 1")).await;
        assert_eq!(loser.rows("COMMIT").await.err().map(|error| ErrorKind::of(&error)), Some(ErrorKind::Conflict));
        assert_eq!([sum(&loser, "a").await, sum(&loser, "b").await], sums);
    }
    Ok(())
}
