//! Appending, overwriting, deleting and updating, and what their reports say.

use datafusion_serac::datafusion::common::Result;
use datafusion_serac::datafusion::functions_aggregate::expr_fn::max;
use datafusion_serac::datafusion::prelude::*;
use datafusion_serac::{ErrorKind, RowLevelOperationMode, SeracContext, WriteReport};

use super::{FIRST_ROWS, KINDS_OF_TABLE, assert_fails, counts, frame, lake_with_table, rows};
use crate::support::Lake;

/// Added, dropped, rewritten and given deletes.
fn files(report: &WriteReport) -> [u64; 4] {
    [report.files_added, report.files_dropped, report.files_rewritten, report.files_given_deletes]
}

#[tokio::test]
async fn an_append_matches_columns_by_name() -> Result<()> {
    let (_lake, table) = lake_with_table(KINDS_OF_TABLE[0]).await?;
    let report = table.append(dataframe!("n" => ["50"], "id" => [5_u8])?).await?;
    assert_eq!((counts(&report), files(&report), report.mode), ([1, 0, 0], [1, 0, 0, 0], None));
    assert_eq!(report.snapshot_id, table.current_snapshot().await?.map(|snapshot| snapshot.id));

    assert_fails(table.append(dataframe!("id" => [6], "m" => [1])?).await, ErrorKind::Invalid, "\"m\"");
    assert_fails(table.append(dataframe!("n" => [1])?).await, ErrorKind::Invalid, "id");
    assert_fails(table.append(dataframe!("id" => ["six"])?).await, ErrorKind::Invalid, "six");
    assert_eq!(rows(&table).await, "1:10 2:20 3:30 4:40 5:50");
    Ok(())
}

#[tokio::test]
async fn a_report_says_which_mode_ran_and_what_became_of_the_files() -> Result<()> {
    use RowLevelOperationMode::{CopyOnWrite, MergeOnRead};
    let (lake, table) = lake_with_table("'serac.row-level.mode' = 'auto'").await?;
    let id = |id: i64| col("id").eq(lit(id));

    let report = table.delete().filter(id(1)).await?;
    assert_eq!((counts(&report), files(&report), report.mode), ([0, 0, 1], [0, 0, 0, 1], Some(MergeOnRead)));
    // The builder's mode wins over the session's.
    lake.run("SET serac.row_level_mode = 'merge-on-read'").await;
    let report = table.update().set("n", lit(0)).filter(id(2)).mode(CopyOnWrite).await?;
    assert_eq!((counts(&report), files(&report), report.mode), ([0, 1, 0], [0, 0, 1, 0], Some(CopyOnWrite)));
    let report = table.delete().filter(id(3)).await?;
    assert_eq!((counts(&report), files(&report)), ([0, 0, 1], [0, 1, 0, 0]));
    let report = table.delete().filter(id(2)).filter(col("n").gt(lit(0))).await?;
    assert_eq!((counts(&report), files(&report), report.snapshot_id), ([0; 3], [0; 4], None));
    assert_eq!(rows(&table).await, "2:0 4:40");
    Ok(())
}

#[tokio::test]
async fn each_kind_of_overwrite_replaces_its_own_rows() -> Result<()> {
    for properties in KINDS_OF_TABLE {
        let (lake, table) = lake_with_table(properties).await?;
        let report = table.overwrite(frame(&lake, "(0, 1), (1, 1)").await).filter(col("id").lt(lit(3))).await?;
        assert_eq!((counts(&report), rows(&table).await.as_str()), ([2, 0, 2], "0:1 1:1 3:30 4:40"));
        assert_eq!(table.snapshots().await?.len(), 2);

        let report = table.overwrite(frame(&lake, "(7, 7)").await).dynamic().await?;
        assert_eq!((counts(&report), rows(&table).await.as_str()), ([1, 0, 2], "0:1 4:40 7:7"));

        // The session's choice is for SQL.
        lake.run("SET serac.overwrite_mode = 'dynamic'").await;
        let report = table.overwrite(frame(&lake, "(9, 9)").await).await?;
        assert_eq!((counts(&report), rows(&table).await.as_str()), ([1, 0, 3], "9:9"));
    }
    Ok(())
}

#[tokio::test]
async fn an_overwrite_by_filter_can_take_its_rows_from_the_table_or_have_none() -> Result<()> {
    for properties in KINDS_OF_TABLE {
        let (lake, table) = lake_with_table(properties).await?;
        let own = table.scan().await?.filter(col("odd"))?.with_column("n", col("n") + lit(1))?;
        table.overwrite(own).filter(col("odd")).await?;
        assert_eq!(rows(&table).await, "1:11 2:20 3:31 4:40");

        let none = frame(&lake, "(0, 0)").await.filter(lit(false))?;
        assert_eq!(counts(&table.overwrite(none).filter(col("id").gt(lit(2))).await?), [0, 0, 2]);
        let report = table.overwrite(frame(&lake, "(8, 8)").await).filter(col("id").eq(lit(8))).await?;
        assert_eq!((counts(&report), rows(&table).await.as_str()), ([1, 0, 0], "1:11 2:20 8:8"));
    }
    Ok(())
}

#[tokio::test]
async fn an_overwrite_refuses_a_row_outside_its_filter() -> Result<()> {
    let (lake, table) = lake_with_table(KINDS_OF_TABLE[1]).await?;
    for values in ["(1, 1), (2, 99)", "(1, 1), (2, NULL)"] {
        let overwrite = table.overwrite(frame(&lake, values).await).filter(col("n").lt(lit(25)));
        assert_fails(overwrite.await, ErrorKind::Invalid, "does not meet the filter");
    }
    let both = table.overwrite(frame(&lake, "(1, 1)").await).filter(lit(true)).dynamic();
    assert_fails(both.await, ErrorKind::Invalid, "not both");
    assert_eq!(rows(&table).await, FIRST_ROWS);
    Ok(())
}

#[tokio::test]
async fn expressions_mean_what_they_do_in_sql() -> Result<()> {
    let (lake, table) = lake_with_table(KINDS_OF_TABLE[0]).await?;
    let with_null = lake.context.sql("SELECT * FROM (VALUES (1), (NULL))").await?.into_unoptimized_plan();
    assert_eq!(table.delete().filter(not_in_subquery(col("id"), with_null.into())).await?.rows_deleted, 0);

    let guarded = col("id").not_eq(lit(1)).and((lit(6) / (col("id") - lit(1))).eq(lit(3)));
    assert_eq!(table.update().set("n", lit(0)).filter(guarded).await?.rows_updated, 1);

    let largest = table.scan().await?.aggregate(vec![], vec![max(col("n"))])?.into_unoptimized_plan();
    table.update().set("n", scalar_subquery(largest.into())).set("id", col("n")).filter(col("id").eq(lit(1))).await?;
    assert_eq!(rows(&table).await, "10:40 2:20 3:0 4:40");

    assert_fails(table.update().set("n", col("n") * lit(i64::MAX)).await, ErrorKind::Invalid, "verflow");
    assert_fails(table.update().set("id", col("id") / lit(0)).await, ErrorKind::Invalid, "zero");
    assert_fails(table.update().set("n", max(col("n"))).await, ErrorKind::Invalid, "only inside a subquery");
    assert_fails(table.update().set("n", lit(1)).set("n", lit(2)).await, ErrorKind::Invalid, "n");
    assert_fails(table.update().await, ErrorKind::Invalid, "at least one column");
    assert_fails(table.delete().filter(col("m").is_null()).await, ErrorKind::Invalid, "No field named m");
    assert_fails(table.delete().filter(col("n")).await, ErrorKind::Invalid, "oolean");
    assert_eq!(rows(&table).await, "10:40 2:20 3:0 4:40");
    Ok(())
}

#[tokio::test]
async fn a_name_is_a_name_whatever_is_in_it() -> Result<()> {
    let lake = Lake::new();
    lake.run(r#"CREATE TABLE t AS SELECT 1 AS "Key; --", 2 AS "a.b", {x: 3, y: 4} AS place"#).await;
    let table = lake.context.serac_table("t").await?;
    table.update().set("a.b", ident("Key; --") + lit(10)).set(["place", "y"], lit(5)).await?;
    assert_eq!(lake.run("SELECT * FROM t").await, "1 11 {x: 3, y: 5}");
    let changed = table.scan().await?.with_column("a.b", lit(12))?;
    assert_eq!(table.upsert(changed, ["Key; --"]).await?.rows_updated, 1);
    assert_eq!(lake.run("SELECT * FROM t").await, "1 12 {x: 3, y: 5}");
    Ok(())
}

#[tokio::test]
async fn a_handle_follows_its_table() -> Result<()> {
    let (lake, table) = lake_with_table(KINDS_OF_TABLE[0]).await?;
    lake.run("ALTER TABLE t ADD COLUMN note STRING").await;
    lake.run("SET datafusion.catalog.default_schema = 'elsewhere'").await;
    assert_eq!(table.update().set("note", lit("x")).await?.rows_updated, 4);
    assert_eq!(table.name().to_string(), "datafusion.public.t");

    lake.run("DROP TABLE public.t PURGE").await;
    assert_fails(table.delete().await, ErrorKind::NotFound, "no Iceberg table");
    Ok(())
}
