//! Parameters in the forms that only `serac_sql` runs, and in the places that need a constant.

use datafusion::common::{Result, ScalarValue};
use datafusion_serac::SeracContext;

use super::inputs::assert_mentions;
use crate::support::Lake;

const ROWS: &str = "SELECT * FROM t ORDER BY id";

async fn lake() -> Lake {
    let lake = Lake::new();
    lake.run("CREATE TABLE t AS SELECT value AS id, 0 AS n FROM range(3)").await;
    lake
}

async fn run_with(lake: &Lake, sql: &str, value: i64) -> Result<()> {
    lake.context.serac_sql(sql).await?.with_param_values(vec![ScalarValue::from(value)])?.collect().await.map(drop)
}

#[tokio::test]
async fn seracs_own_forms_take_them_bound_or_prepared() -> Result<()> {
    let merge = "MERGE INTO t USING (SELECT value AS id, 5 AS n FROM range(9) WHERE value = $1) AS s ON t.id = s.id
        WHEN MATCHED THEN UPDATE SET *";
    for (sql, rows) in [
        (merge, "0 0, 1 5, 2 0"),
        ("UPDATE t SET n = n + $1 FROM range(2) AS s WHERE t.id = s.value", "0 1, 1 1, 2 0"),
        ("DELETE FROM t AS old USING range(3) AS s WHERE old.id = s.value AND s.value > $1", "0 0, 1 0"),
    ] {
        let (bound, prepared) = (lake().await, lake().await);
        run_with(&bound, sql, 1).await?;
        prepared.run(&format!("PREPARE change(BIGINT) AS {sql}")).await;
        prepared.run("EXECUTE change(1)").await;
        assert_eq!([bound.run(ROWS).await, prepared.run(ROWS).await], [rows, rows], "{sql}");
    }
    Ok(())
}

#[tokio::test]
async fn one_that_is_unbound_or_cannot_be_bound_changes_nothing() {
    let lake = lake().await;
    assert_mentions(lake.rows("DELETE FROM t WHERE id = $1").await, "$1");
    assert_mentions(run_with(&lake, "DELETE FROM t LIMIT $1", 1).await, "must be a number");
    assert_mentions(run_with(&lake, "OPTIMIZE t FULL WHERE id = $1", 1).await, "$1");
    assert_mentions(run_with(&lake, "RESTORE t TO VERSION AS OF $1", 1).await, "snapshot id");
    assert_eq!(lake.run(r#"SELECT count(*) FROM "t$snapshots""#).await, "1");
}

#[tokio::test]
async fn a_prepared_statement_does_not_write_to_columns_that_have_changed() {
    let lake = lake().await;
    lake.run("PREPARE bump(BIGINT) AS UPDATE t SET n = $1").await;
    lake.run("ALTER TABLE t ALTER COLUMN n FIRST").await;
    assert_mentions(lake.rows("EXECUTE bump(7)").await, "plan it again");
    assert_eq!(lake.run(ROWS).await, "0 0, 0 1, 0 2");
}
