//! Creating and altering a table gives what the same SQL gives.

use std::sync::Arc;

use datafusion_serac::datafusion::arrow::compute::SortOptions;
use datafusion_serac::datafusion::arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use datafusion_serac::datafusion::common::Result;
use datafusion_serac::datafusion::prelude::*;
use datafusion_serac::{ErrorKind, SeracContext, Term};

use super::{FIRST_ROWS, KINDS_OF_TABLE, assert_fails, lake_with_table, rows};
use crate::support::Lake;

async fn definition(lake: &Lake) -> String {
    lake.run("SHOW CREATE TABLE t").await.replace(&*lake.folder.path().to_string_lossy(), "")
}

#[tokio::test]
async fn builders_and_sql_make_the_same_table() -> Result<()> {
    let (built, written) = (Lake::new(), Lake::new());
    let schema = Schema::new(vec![
        Field::new("id", DataType::Int32, false),
        Field::new("ts", DataType::Timestamp(TimeUnit::Microsecond, None), true),
        Field::new_struct("place", vec![Field::new("x", DataType::Int32, true)], true),
        Field::new("old", DataType::Utf8, true),
    ]);
    let table = built.context.create_serac_table("t").schema(Arc::new(schema));
    let table = table.partition_by([Term::day("ts"), Term::bucket(4, "id")]).cluster_by(["id"]);
    let table = table.property("format-version", "3").property("owner", "it's me").await?;
    written
        .run(
            "CREATE TABLE t (id INT NOT NULL, ts TIMESTAMP, place STRUCT<x INT>, old STRING)
            PARTITIONED BY (day(ts), bucket(4, id)) CLUSTER BY (id) TBLPROPERTIES ('format-version' = '3', 'owner' = 'it''s me')",
        )
        .await;
    assert_eq!(definition(&built).await, definition(&written).await);
    assert_eq!((table.format_version().await?, table.properties().await?["owner"].as_str()), (3, "it's me"));

    let changes = table.alter().add_column(["place", "y"], DataType::Float64).drop_column("old");
    let changes = changes.set_type("id", DataType::Int64).drop_not_null("id").rename_column("ts", "at");
    let changes = changes.move_column("place", None).set_comment("id", "the key").unset_property("owner");
    let changes = changes.drop_partition_field(Term::day("at")).add_partition_field(Term::month("at"));
    changes.cluster_by([""; 0]).order_by([("id", SortOptions::new(true, true))]).set_property("k", "v").await?;
    for change in [
        "ADD COLUMN place.y DOUBLE",
        "DROP COLUMN old",
        "ALTER COLUMN id TYPE BIGINT",
        "ALTER COLUMN id DROP NOT NULL",
        "RENAME COLUMN ts TO at",
        "ALTER COLUMN place FIRST",
        "ALTER COLUMN id COMMENT 'the key'",
        "UNSET TBLPROPERTIES ('owner')",
        "DROP PARTITION FIELD day(at)",
        "ADD PARTITION FIELD month(at)",
        "CLUSTER BY NONE",
        "WRITE ORDERED BY id DESC NULLS FIRST",
        "UNSET TBLPROPERTIES ('write.distribution-mode')",
        "SET TBLPROPERTIES ('k' = 'v')",
    ] {
        written.run(&format!("ALTER TABLE t {change}")).await;
    }
    assert_eq!(definition(&built).await, definition(&written).await);
    Ok(())
}

#[tokio::test]
async fn one_wrong_alteration_stops_them_all() -> Result<()> {
    let (lake, table) = lake_with_table(KINDS_OF_TABLE[0]).await?;
    let (before, start) = (definition(&lake).await, || table.alter().add_column("note", DataType::Utf8));
    assert_fails(start().set_type("n", DataType::Int32).await, ErrorKind::Invalid, "n");
    assert_fails(start().add_partition_field(Term::bucket(0, "id")).await, ErrorKind::Invalid, "bucket");
    assert_fails(start().add_partition_field(Term::truncate(-1, "id")).await, ErrorKind::Invalid, "truncate");
    assert_fails(start().drop_column(Vec::<String>::new()).await, ErrorKind::Invalid, "column");
    assert_fails(start().add_column("n", DataType::Utf8).await, ErrorKind::Invalid, "\"n\"");
    assert_fails(start().set_property("serac.typo", "1").await, ErrorKind::Invalid, "serac.typo");
    assert_eq!(definition(&lake).await, before);
    Ok(())
}

#[tokio::test]
async fn a_table_that_exists_is_refused_kept_or_replaced() -> Result<()> {
    let (lake, table) = lake_with_table(KINDS_OF_TABLE[0]).await?;
    let new = dataframe!("n" => [7], "id" => [6])?;
    let create = || lake.context.create_serac_table("t").rows(&new);
    assert_fails(create().await, ErrorKind::AlreadyExists, "already exists");
    assert_eq!(rows(&create().if_not_exists().await?).await, FIRST_ROWS);

    let schema = |names: &[&str]| {
        Arc::new(Schema::new(names.iter().map(|name| Field::new(*name, DataType::Int64, true)).collect::<Vec<_>>()))
    };
    assert_fails(create().or_replace().schema(schema(&["id"])).await, ErrorKind::Invalid, "\"n\"");
    assert_fails(lake.context.create_serac_table("u").await, ErrorKind::Invalid, "column");
    create().or_replace().schema(schema(&["id", "n"])).await?;
    assert_eq!((lake.run("SELECT * FROM t").await.as_str(), table.snapshots().await?.len()), ("6 7", 2));
    Ok(())
}
