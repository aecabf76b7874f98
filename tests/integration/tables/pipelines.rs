//! The parts of a pipeline that need a snapshot's id or a report, which `sql-tests/` cannot see.

use datafusion_serac::datafusion::common::Result;
use datafusion_serac::datafusion::prelude::*;
use datafusion_serac::{AsOf, ErrorKind, SeracContext};

use super::{FIRST_ROWS, KINDS_OF_TABLE, assert_fails, frame, lake_with_table, rows};
use crate::support::{Lake, fixture};

async fn head(lake: &Lake, name: &str) -> i64 {
    lake.run(&format!("SELECT snapshot_id FROM \"t$refs\" WHERE name = '{name}'")).await.parse().expect("an id")
}

#[tokio::test]
async fn an_append_is_picked_once_and_a_delete_only_onto_its_parent() -> Result<()> {
    for properties in KINDS_OF_TABLE {
        let (lake, table) = lake_with_table(properties).await?;
        table.alter().create_branch("audit", None).await?;
        let audit = table.on_branch("audit");
        audit.delete().filter(col("id").eq(lit(1))).await?;
        let delete = head(&lake, "audit").await;
        audit.append(frame(&lake, "(5, 50)").await).await?;
        let append = head(&lake, "audit").await;
        audit.update().set("n", lit(0)).await?;

        let pick = |id| format!("CALL system.cherrypick_snapshot('t', {id})");
        assert_eq!(lake.run(&pick(delete)).await, format!("{delete} {delete}"));
        table.append(frame(&lake, "(6, 60)").await).await?;
        lake.run(&pick(append)).await;
        assert_fails(table.cherry_pick(append).await, ErrorKind::Invalid, "already has it");
        assert_fails(table.cherry_pick(head(&lake, "audit").await).await, ErrorKind::Invalid, "diverged");
        assert_fails(table.cherry_pick(7).await, ErrorKind::NotFound, "7");

        table.alter().create_tag("picked", Some(AsOf::Snapshot(append))).await?;
        lake.run("OPTIMIZE t FULL").await;
        lake.run("VACUUM t RETAIN 0 HOURS").await;
        assert_fails(table.cherry_pick(append).await, ErrorKind::Invalid, "may have picked it");

        // The picked rows outlive the branch that wrote them.
        table.alter().drop_branch("audit").await?;
        lake.run("VACUUM t RETAIN 0 HOURS ORPHANS OLDER THAN 0 HOURS").await;
        assert_eq!(rows(&table).await, "2:20 3:30 4:40 5:50 6:60");
        assert_eq!(lake.run("SELECT count(_row_id) = count(DISTINCT _row_id) FROM t").await, "true");
    }
    Ok(())
}

#[tokio::test]
async fn batches_are_picked_in_their_order() -> Result<()> {
    let (lake, table) = lake_with_table(KINDS_OF_TABLE[0]).await?;
    table.alter().create_branch("audit", None).await?;
    let mut batches = vec![];
    for version in [5, 6] {
        table
            .on_branch("audit")
            .as_writer("feed", version)
            .append(frame(&lake, &format!("({version}, 0)")).await)
            .await?;
        batches.push(head(&lake, "audit").await);
    }
    table.delete().await?;
    assert_fails(table.cherry_pick(batches[1]).await, ErrorKind::Invalid, "lacks an earlier batch");
    for batch in batches {
        table.cherry_pick(batch).await?;
    }
    assert_eq!((rows(&table).await.as_str(), table.writer_versions().await?["feed"]), ("5:0 6:0", 6));
    Ok(())
}

#[tokio::test]
async fn a_rollback_takes_the_writers_version_back() -> Result<()> {
    let (lake, table) = lake_with_table(KINDS_OF_TABLE[1]).await?;
    let (first, batch) = (head(&lake, "main").await, frame(&lake, "(5, 50)").await);
    table.as_writer("feed", 1).append(&batch).await?;
    let second = head(&lake, "main").await;
    assert_eq!(lake.run(&format!("CALL system.rollback_to_snapshot('t', {first})")).await, format!("{second} {first}"));
    assert_eq!((rows(&table).await.as_str(), table.writer_versions().await?.len()), (FIRST_ROWS, 0));
    assert_fails(table.roll_back(AsOf::Snapshot(second)).await, ErrorKind::Invalid, "not an ancestor");
    assert!(!table.as_writer("feed", 1).append(&batch).await?.is_replay);

    lake.run(&format!("CALL system.expire_snapshots(table => 't', snapshot_ids => array({second}))")).await;
    assert_fails(table.set_current(AsOf::Snapshot(second)).await, ErrorKind::NotFound, &second.to_string());
    assert_eq!(rows(&table).await, "1:10 2:20 3:30 4:40 5:50");
    Ok(())
}

#[tokio::test]
async fn a_source_column_is_added_or_else_reported() -> Result<()> {
    let (lake, table) = lake_with_table(KINDS_OF_TABLE[2]).await?;
    let source = frame(&lake, "(1, 0), (5, 50)").await.with_column("note", lit("new"))?;
    let sql = "MERGE INTO t USING source s ON t.id = s.id WHEN MATCHED THEN UPDATE SET *";
    lake.context.register_table("source", source.clone().into_view())?;
    assert_eq!(lake.run(sql).await, "1");
    assert_eq!(table.upsert(&source, ["id"]).await?.unused_columns, ["note"]);
    assert!(table.upsert(&source, ["id"]).with_schema_evolution().await?.unused_columns.is_empty());
    table.append(source.with_column("more", lit(1))?).with_schema_evolution().await?;
    assert_eq!(lake.run("SELECT count(note), count(more) FROM t").await, "4 2");
    Ok(())
}

#[tokio::test]
async fn files_whose_statistics_are_false_are_not_added() -> Result<()> {
    let (lake, file) = (Lake::new(), fixture("parquet/false-bounds.parquet").display().to_string());
    lake.run("SET serac.file_tables = true").await;
    lake.run(&format!("CREATE TABLE t AS SELECT * FROM '{file}' LIMIT 0")).await;
    let table = lake.context.serac_table("t").await?;
    assert_fails(table.add_files(file).await, ErrorKind::Invalid, "statistics are false");
    assert_eq!(table.scan().await?.count().await?, 0);
    Ok(())
}

#[tokio::test]
async fn the_typed_api_joins_the_sessions_transaction() -> Result<()> {
    let (lake, table) = lake_with_table(KINDS_OF_TABLE[0]).await?;
    lake.run("BEGIN").await;
    table.delete().filter(col("odd")).await?;
    assert_eq!(lake.run("SELECT count(*) FROM t").await, "2");
    lake.run("ROLLBACK").await;
    assert_eq!(rows(&table).await, FIRST_ROWS);
    Ok(())
}
