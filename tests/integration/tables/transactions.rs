//! Several changes to one table as one commit.

use std::collections::BTreeSet;
use std::path::PathBuf;

use datafusion_serac::datafusion::arrow::datatypes::DataType;
use datafusion_serac::datafusion::common::Result;
use datafusion_serac::datafusion::prelude::*;
use datafusion_serac::{AsOf, ErrorKind, SeracContext, Table, Transaction};

use super::{FIRST_ROWS, KINDS_OF_TABLE, assert_fails, frame, lake_with_table, rows};
use crate::support::{Lake, as_text};

async fn begin(lake: &Lake) -> Result<(Transaction, Table)> {
    let transaction = lake.context.begin().await?;
    let table = transaction.table("t").await?;
    Ok((transaction, table))
}

fn id(id: i64) -> Expr {
    col("id").eq(lit(id))
}

fn files(lake: &Lake) -> BTreeSet<PathBuf> {
    let pattern = format!("{}/**/*", glob::Pattern::escape(&lake.folder.path().to_string_lossy()));
    glob::glob(&pattern).expect("a valid pattern").flatten().filter(|path| path.is_file()).collect()
}

fn commits(lake: &Lake) -> usize {
    files(lake).iter().filter(|path| path.to_string_lossy().ends_with(".metadata.json")).count()
}

#[tokio::test]
async fn it_sees_its_own_writes_and_others_see_one_commit() -> Result<()> {
    for properties in KINDS_OF_TABLE {
        let (lake, outside) = lake_with_table(properties).await?;
        let (transaction, own) = begin(&lake).await?;
        own.delete().filter(id(1)).await?;
        own.append(frame(&lake, "(5, 50), (7, 70), (9, 90)").await).await?;
        own.update().set("n", col("n") + lit(1)).filter(col("odd")).await?;
        own.upsert(frame(&lake, "(5, 0), (6, 0)").await, ["id"]).await?;
        own.delete().filter(id(7)).await?;
        own.optimize().full().await?;
        // A source that was opened outside is seen as the transaction sees it.
        own.append(outside.scan().await?.filter(id(9))?.with_column("id", lit(8))?).await?;

        let expected = "2:20 3:31 4:40 5:0 6:0 8:91 9:91";
        assert_eq!((rows(&own).await.as_str(), rows(&outside).await.as_str()), (expected, FIRST_ROWS));
        transaction.commit().await?;
        assert_eq!((rows(&outside).await.as_str(), commits(&lake)), (expected, 2));
        // The states in between were never current.
        assert_eq!(lake.run("SELECT count(*) FROM \"t$history\"").await, "2");
        assert_eq!(lake.run("VACUUM t ORPHANS OLDER THAN 0 MINUTES DRY RUN").await, "");
        assert_fails(own.delete().await, ErrorKind::Invalid, "has ended");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_rollback_leaves_no_file() -> Result<()> {
    for end in [Transaction::rollback, drop] {
        let (lake, outside) = lake_with_table(KINDS_OF_TABLE[2]).await?;
        let (before, (transaction, own)) = (files(&lake), begin(&lake).await?);
        own.upsert(frame(&lake, "(1, 0), (6, 0)").await, ["id"]).await?;
        own.alter().add_column("note", DataType::Utf8).await?;
        let kept = own.scan().await?;
        assert!(files(&lake).len() > before.len());

        end(transaction);
        assert_eq!((files(&lake), rows(&outside).await.as_str()), (before, FIRST_ROWS));
        assert_fails(own.append(frame(&lake, "(7, 0)").await).await, ErrorKind::Invalid, "has ended");
        assert_fails(kept.collect().await, ErrorKind::Invalid, "has ended");
    }
    Ok(())
}

#[tokio::test]
async fn after_a_failed_statement_it_cannot_commit() -> Result<()> {
    let (lake, outside) = lake_with_table(KINDS_OF_TABLE[0]).await?;
    let (transaction, own) = begin(&lake).await?;
    own.delete().filter(id(1)).await?;
    assert_fails(own.update().set("n", col("n") / lit(0)).await, ErrorKind::Invalid, "zero");
    assert_fails(own.delete().await, ErrorKind::Invalid, "rolled back");
    assert_fails(transaction.commit().await, ErrorKind::Invalid, "rolled back");
    assert_eq!(rows(&outside).await, FIRST_ROWS);
    Ok(())
}

#[tokio::test]
async fn it_reads_one_version_of_any_table_and_writes_one_table() -> Result<()> {
    let (lake, outside) = lake_with_table(KINDS_OF_TABLE[0]).await?;
    lake.run("CREATE TABLE u AS SELECT 5 AS id, 50 AS n").await;
    let (transaction, own) = begin(&lake).await?;
    let other = transaction.table("u").await?;
    lake.run("UPDATE u SET n = 0").await;
    own.append(lake.context.table("u").await?).await?;
    assert_eq!((rows(&other).await.as_str(), rows(&own).await.as_str()), ("5:50", "1:10 2:20 3:30 4:40 5:50"));
    transaction.commit().await?;

    for refusal in ["one table", "VACUUM", "dropped"] {
        let (transaction, own) = begin(&lake).await?;
        own.delete().await?;
        let outcome = match refusal {
            "one table" => transaction.table("u").await?.delete().await.map(drop),
            "VACUUM" => own.vacuum().await.map(drop),
            _ => own.drop_table().purge().await,
        };
        assert_fails(outcome, ErrorKind::Unsupported, refusal);
    }
    assert_eq!((rows(&outside).await.len(), lake.run("SELECT * FROM u").await.as_str()), (24, "5 0"));
    Ok(())
}

#[tokio::test]
async fn it_commits_on_top_of_changes_to_rows_that_it_has_not_read() -> Result<()> {
    for properties in KINDS_OF_TABLE {
        let (lake, outside) = lake_with_table(properties).await?;
        let (transaction, own) = begin(&lake).await?;
        own.delete().filter(id(1).and(col("odd"))).await?;
        own.append(frame(&lake, "(5, 50)").await).await?;
        own.update().set("n", lit(0)).filter(id(3).and(col("odd"))).await?;
        outside.update().set("n", lit(1)).filter(id(2)).await?;
        outside.append(frame(&lake, "(6, 60)").await).await?;

        transaction.commit().await?;
        assert_eq!(rows(&outside).await, "2:1 3:0 4:40 5:50 6:60");
        let ids = lake.run("SELECT count(_row_id) = count(DISTINCT _row_id) FROM t").await;
        assert_eq!(
            (ids.as_str(), lake.run("VACUUM t ORPHANS OLDER THAN 0 MINUTES DRY RUN").await.as_str()),
            ("true", "")
        );
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_change_to_what_it_has_read_or_written_fails_its_commit() -> Result<()> {
    for properties in KINDS_OF_TABLE {
        for rival in [
            "UPDATE t SET n = 0 WHERE id = 3",
            "DELETE FROM t WHERE id = 2",
            "INSERT INTO t VALUES (6, 0, false)",
            "ALTER TABLE t ADD COLUMN note STRING",
            "CREATE OR REPLACE TABLE t AS SELECT * FROM t",
        ] {
            let (lake, outside) = lake_with_table(properties).await?;
            let (transaction, own) = begin(&lake).await?;
            // The caller decides on what it has read.
            assert_eq!(as_text(own.scan().await?.filter(not(col("odd")))?).await?.len(), 2);
            own.delete().filter(id(1)).await?;
            lake.run(rival).await;

            let expected = rows(&outside).await;
            assert_fails(transaction.commit().await, ErrorKind::Conflict, "another writer");
            assert_eq!(rows(&outside).await, expected, "{rival}");
            assert_eq!(lake.run("VACUUM t ORPHANS OLDER THAN 0 MINUTES DRY RUN").await, "", "{rival}");
        }
    }
    Ok(())
}

/// A count can be answered from manifests, and is a read all the same.
#[tokio::test]
async fn two_that_each_add_a_row_if_there_is_room_do_not_both_commit() -> Result<()> {
    for (level, kind) in [("serializable", Some(ErrorKind::Conflict)), ("snapshot", None)] {
        let levels = ["delete", "update", "merge"].map(|verb| format!("'write.{verb}.isolation-level' = '{level}'"));
        let (lake, _) = lake_with_table(&levels.join(", ")).await?;
        let both = [begin(&lake).await?, begin(&lake).await?];
        for (_, own) in &both {
            assert_eq!(own.scan().await?.count().await?, 4);
            own.append(frame(&lake, "(5, 50)").await).await?;
        }
        let [(first, _), (second, _)] = both;
        first.commit().await?;
        assert_eq!(second.commit().await.err().map(|error| ErrorKind::of(&error)), kind);
    }
    Ok(())
}

#[tokio::test]
async fn rows_that_it_has_moved_never_share_an_id_with_another_writers() -> Result<()> {
    let (lake, outside) = lake_with_table("'format-version' = '3'").await?;
    let (transaction, own) = begin(&lake).await?;
    own.append(frame(&lake, "(5, 50), (7, 70)").await).await?;
    own.update().set("n", lit(0)).filter(id(5).and(col("odd"))).await?;
    outside.append(frame(&lake, "(6, 60)").await).await?;
    assert_fails(transaction.commit().await, ErrorKind::Conflict, "row ids");
    Ok(())
}

#[tokio::test]
async fn columns_and_rows_can_change_together() -> Result<()> {
    let (lake, outside) = lake_with_table(KINDS_OF_TABLE[1]).await?;
    let (transaction, own) = begin(&lake).await?;
    own.alter().create_tag("before", None).add_column("half", DataType::Int64).await?;
    own.update().set("half", col("n") / lit(2)).await?;
    own.alter().drop_column("n").rename_column("half", "n").await?;
    transaction.commit().await?;
    assert_eq!((rows(&outside).await.as_str(), commits(&lake)), ("1:5 2:10 3:15 4:20", 2));

    let (transaction, own) = begin(&lake).await?;
    own.restore(AsOf::Reference("before".into())).await?;
    own.delete().filter(id(1)).await?;
    transaction.commit().await?;
    assert_eq!(rows(&outside).await, "2:20 3:30 4:40");
    Ok(())
}

#[tokio::test]
async fn its_rows_stay_its_own_inside_another_transactions_statement() -> Result<()> {
    let (lake, outside) = lake_with_table(KINDS_OF_TABLE[0]).await?;
    let ((_trial, tried), (transaction, own)) = (begin(&lake).await?, begin(&lake).await?);
    tried.update().set("n", lit(0)).await?;
    own.upsert(tried.scan().await?.filter(id(1))?, ["id"]).await?;
    transaction.commit().await?;
    assert_eq!(rows(&outside).await, "1:0 2:20 3:30 4:40");
    Ok(())
}

#[tokio::test]
async fn one_that_changes_nothing_commits_nothing() -> Result<()> {
    let (lake, outside) = lake_with_table(KINDS_OF_TABLE[0]).await?;
    let (transaction, own) = begin(&lake).await?;
    own.delete().filter(id(9)).await?;
    outside.delete().await?;
    assert_eq!(rows(&own).await, FIRST_ROWS);
    transaction.commit().await?;
    assert_eq!(commits(&lake), 2);
    Ok(())
}
