//! Changing a table with `sql` and `serac_sql`, in a chosen mode, within `SQLOptions`.

use datafusion_serac::datafusion::common::{Result, ScalarValue};
use datafusion_serac::datafusion::prelude::{SQLOptions, SessionContext};
use datafusion_serac::{RowLevelOperationMode, SeracContext};

pub(crate) async fn run(warehouse: &str) -> Result<()> {
    let context = SessionContext::new();
    datafusion_serac::register(&context);
    context.register_warehouse("datafusion", warehouse)?;

    // `serac_sql` adds the syntax that DataFusion lacks. DDL runs at once.
    context.serac_sql("CREATE TABLE stock CLUSTER BY (id) AS SELECT value AS id, 10 AS qty FROM range(4)").await?;

    // Everything else runs when its result is collected.
    let mode: RowLevelOperationMode = "merge-on-read".parse()?;
    context.sql(&format!("SET serac.row_level_mode = '{mode}'")).await?;
    let delete = context.sql("DELETE FROM stock WHERE id = $1").await?;
    delete.with_param_values(vec![ScalarValue::from(0_i64)])?.collect().await?;

    let upsert = "MERGE INTO stock USING (VALUES (3, 7), (4, 20)) AS counted(id, qty) ON stock.id = counted.id
        WHEN MATCHED THEN UPDATE SET *
        WHEN NOT MATCHED THEN INSERT *";
    context.serac_sql(upsert).await?.collect().await?;

    let read_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false);
    if let Err(error) = context.serac_sql_with_options("OPTIMIZE stock", read_only).await {
        println!("Refused: {error}");
    }
    context.serac_sql_with_options("SELECT * FROM stock ORDER BY id", read_only).await?.show().await
}
