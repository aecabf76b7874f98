//! Adding Serac to a new session or an existing one, and finding tables.

use datafusion_serac::datafusion::error::Result;
use datafusion_serac::datafusion::execution::SessionStateBuilder;
use datafusion_serac::datafusion::prelude::SessionContext;
use datafusion_serac::{SeracContext, SeracSessionBuilder};

pub(crate) async fn run(warehouse: &str) -> Result<()> {
    // A new session, with a folder of tables as the catalog `lake`.
    let state = SessionStateBuilder::new().with_default_features().with_serac().build();
    let writer = SessionContext::new_with_state(state);
    writer.register_warehouse("lake", warehouse)?;
    writer.sql("CREATE TABLE lake.public.peaks (name TEXT, metres INT)").await?;
    writer.sql("INSERT INTO lake.public.peaks VALUES ('Eiger', 3967), ('Denali', 6190)").await?.collect().await?;

    // An existing session, with one table found by its path.
    let reader = SessionContext::new();
    datafusion_serac::register(&reader);
    reader.sql(&format!("CREATE EXTERNAL TABLE peaks STORED AS ICEBERG LOCATION '{warehouse}/public/peaks'")).await?;
    reader.table("peaks").await?.show().await
}
