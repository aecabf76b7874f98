//! An error's kind is the same through SQL and the typed API. Those of failing stores and catalogs are in `writers/`.

use datafusion_serac::datafusion::common::Result;
use datafusion_serac::datafusion::prelude::SQLOptions;
use datafusion_serac::{ErrorKind, SeracContext};

use super::{KINDS_OF_TABLE, assert_fails, lake_with_table};

#[tokio::test]
async fn each_mistake_has_its_kind() -> Result<()> {
    use ErrorKind::*;
    let (lake, table) = lake_with_table(KINDS_OF_TABLE[0]).await?;
    let location = table.location().await?;
    lake.run("SET serac.file_tables = true").await;
    lake.run("ALTER TABLE t CREATE TAG taken").await;
    lake.run(&format!("CREATE EXTERNAL TABLE old STORED AS ICEBERG LOCATION '{location}/metadata/v1.metadata.json'"))
        .await;
    let mut wrong = vec![];
    for (sql, kind) in [
        ("SELECT * FROM missing", NotFound),
        ("DELETE FROM missing", NotFound),
        ("DELETE FROM nowhere.t", NotFound),
        ("OPTIMIZE missing", NotFound),
        ("DROP TABLE missing", NotFound),
        ("DROP SCHEMA nowhere", NotFound),
        ("CREATE TABLE nowhere.u (id INT)", NotFound),
        ("ALTER TABLE t DROP TAG missing", NotFound),
        ("SELECT * FROM t VERSION AS OF 'missing'", NotFound),
        ("SELECT * FROM 'missing.csv'", NotFound),
        ("SELECT * FROM row_groups('missing.parquet')", NotFound),
        ("CREATE EXTERNAL TABLE e STORED AS ICEBERG LOCATION 'missing'", NotFound),
        ("CREATE TABLE t (id INT)", AlreadyExists),
        ("CREATE VIEW t AS SELECT 1", AlreadyExists),
        ("CREATE SCHEMA public", AlreadyExists),
        ("ALTER TABLE t CREATE TAG taken", AlreadyExists),
        ("DELETE FROM t RETURNING id", Unsupported),
        ("SELECT * FROM t TABLESAMPLE (10 PERCENT)", Unsupported),
        ("ALTER TABLE t RENAME TO u", Unsupported),
        ("DELETE t WHERE", Invalid),
        ("UPDATE t SET missing = 1", Invalid),
        ("UPDATE t SET id = NULL", Invalid),
        ("UPDATE t SET n = n / 0", Invalid),
        ("INSERT INTO t VALUES ('one', 1, true)", Invalid),
        ("SET serac.row_level_mode = 'quick'", Invalid),
        ("ALTER TABLE t SET TBLPROPERTIES ('format-version' = '1')", Invalid),
        ("DELETE FROM old", Denied),
    ] {
        let error = lake.rows(sql).await.expect_err(sql);
        wrong.extend((ErrorKind::of(&error) != kind).then(|| format!("{sql}: {:?}, {error}", ErrorKind::of(&error))));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));

    assert_fails(lake.context.serac_table("missing").await, NotFound, "missing");
    let read_only = SQLOptions::new().with_allow_dml(false).with_allow_ddl(false);
    for sql in ["DELETE FROM t", "OPTIMIZE t", "VACUUM t", "EXPLAIN ANALYZE TRUNCATE t", "DROP TABLE t PURGE"] {
        assert_fails(lake.context.serac_sql_with_options(sql, read_only).await, Denied, "not supported");
    }
    Ok(())
}

#[tokio::test]
async fn a_file_that_the_table_names_is_corrupt_when_it_is_damaged_or_gone() -> Result<()> {
    for pattern in ["data/**/*.parquet", "metadata/*-m0.avro", "metadata/snap-*.avro", "metadata/v1.metadata.json"] {
        for is_gone in [false, true] {
            let (lake, _) = lake_with_table(KINDS_OF_TABLE[0]).await?;
            let folder = glob::Pattern::escape(&lake.folder.path().join("public/t").to_string_lossy());
            let pattern = format!("{folder}/{pattern}");
            let file = glob::glob(&pattern).expect("a valid pattern").flatten().next().expect("a file");
            match is_gone {
                true => std::fs::remove_file(&file)?,
                false => std::fs::write(&file, vec![b'x'; std::fs::metadata(&file)?.len() as usize])?,
            }
            let fresh = crate::support::session(lake.folder.path(), Default::default(), Default::default());
            let scan = async { fresh.serac_table("t").await?.scan().await?.collect().await };
            assert_fails(scan.await, ErrorKind::Corrupt, "");
        }
    }
    Ok(())
}
