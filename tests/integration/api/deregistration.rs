//! A host that tidies its session removes no stored table.

use datafusion::common::Result;

use super::inputs::assert_mentions;
use crate::support::Lake;

/// The directory catalog would drop an empty table without being told to purge it.
#[tokio::test]
async fn a_stored_table_is_not_deregistered() -> Result<()> {
    let lake = Lake::new();
    lake.run("CREATE TABLE empty (id BIGINT)").await;
    lake.run("CREATE TABLE filled AS SELECT 1 AS id").await;
    for (name, count) in [("empty", "0"), ("filled", "1")] {
        assert_mentions(lake.context.deregister_table(name), "serac_sql");
        // DataFusion hides the refusal here.
        drop(lake.context.sql(&format!("DROP TABLE IF EXISTS {name}")).await);
        assert_eq!(lake.run(&format!("SELECT count(id) FROM {name}")).await, count);
    }
    Ok(())
}

#[tokio::test]
async fn views_and_external_tables_are_forgotten() -> Result<()> {
    let lake = Lake::new();
    let location = lake.folder.path().join("public/t");
    lake.run("CREATE TABLE t AS SELECT 1 AS id").await;
    lake.context.sql("CREATE VIEW v AS SELECT * FROM t").await?;
    lake.run(&format!("CREATE EXTERNAL TABLE e STORED AS ICEBERG LOCATION '{}'", location.display())).await;
    for name in ["v", "e"] {
        assert!(lake.context.deregister_table(name)?.is_some(), "{name}");
        assert!(lake.context.deregister_table(name)?.is_none(), "{name}");
    }
    assert_eq!(lake.run("SELECT id FROM t").await, "1");
    Ok(())
}
