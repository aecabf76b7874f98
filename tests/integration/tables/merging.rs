//! Merging and upserting.

use datafusion_serac::ErrorKind;
use datafusion_serac::datafusion::common::Result;
use datafusion_serac::datafusion::prelude::*;

use super::{FIRST_ROWS, KINDS_OF_TABLE, assert_fails, counts, frame, lake_with_table, rows};

fn same_id() -> Expr {
    col("target.id").eq(col("source.id"))
}

#[tokio::test]
async fn a_row_gets_the_first_clause_that_it_passes() -> Result<()> {
    for properties in KINDS_OF_TABLE {
        let (lake, table) = lake_with_table(properties).await?;
        let report = table
            .merge(frame(&lake, "(1, 0), (2, 5), (6, 6), (7, 0), (8, NULL)").await, same_id())
            .when_matched(|row| row.filter(col("source.n").eq(lit(0))).delete())
            .when_matched(|row| row.update([("n", col("target.n") + col("source.n"))]))
            .when_not_matched(|row| row.filter(col("n").gt(lit(0))).insert_all())
            .when_not_matched(|row| row.filter(col("n").is_null()).insert([("id", col("id"))]))
            .when_not_matched_by_source(|row| row.filter(col("odd")).update([("n", lit(-1))]))
            .when_not_matched_by_source(|row| row.delete())
            .await?;
        assert_eq!((counts(&report), rows(&table).await.as_str()), ([2, 2, 2], "2:25 3:-1 6:6 8:NULL"));
    }
    Ok(())
}

#[tokio::test]
async fn an_upsert_takes_several_keys_and_rows_from_any_session() -> Result<()> {
    let (_lake, table) = lake_with_table(KINDS_OF_TABLE[2]).await?;
    let new = dataframe!("odd" => [true, true], "id" => [1, 2], "n" => [0, 0], "unused" => ["a", "b"])?;
    assert_eq!(counts(&table.upsert(new, ["id", "odd"]).await?), [1, 1, 0]);
    assert_eq!(rows(&table).await, "1:0 2:0 2:20 3:30 4:40");
    Ok(())
}

#[tokio::test]
async fn a_merge_that_is_unclear_changes_nothing() -> Result<()> {
    let (lake, table) = lake_with_table(KINDS_OF_TABLE[1]).await?;
    let (new, twice) = (frame(&lake, "(1, 0)").await, frame(&lake, "(1, 0), (1, 1), (9, 9)").await);
    assert_fails(table.upsert(twice, ["id"]).await, ErrorKind::Invalid, "source row");
    assert_fails(table.upsert(&new, [""; 0]).await, ErrorKind::Invalid, "at least one key");
    assert_fails(table.upsert(&new, ["key"]).await, ErrorKind::Invalid, "key");
    assert_fails(table.upsert(new.clone().drop_columns(&["n"])?, ["id"]).await, ErrorKind::Invalid, "n");
    assert_fails(table.merge(&new, same_id()).await, ErrorKind::Invalid, "clause");
    let ambiguous = table.merge(&new, same_id()).when_matched(|row| row.update([("n", col("n"))]));
    assert_fails(ambiguous.await, ErrorKind::Invalid, "mbiguous");
    let absent = table.merge(&new, same_id()).when_not_matched(|row| row.insert([("id", col("target.id"))]));
    assert_fails(absent.await, ErrorKind::Invalid, "target.id");
    assert_eq!(rows(&table).await, FIRST_ROWS);
    Ok(())
}
