//! Recognising a conflict with another writer.

use datafusion_serac::datafusion::error::Result;
use datafusion_serac::datafusion::prelude::SessionContext;
use datafusion_serac::{CommitConflict, SeracContext};

pub(crate) async fn run(warehouse: &str) -> Result<()> {
    let context = SessionContext::new();
    datafusion_serac::register(&context);
    context.register_warehouse("datafusion", warehouse)?;
    context.serac_sql("CREATE TABLE counter AS SELECT 0 AS n").await?;
    // By default Serac runs a statement again by itself, and the error comes only when it gives up.
    context.sql("SET serac.conflict_reruns = 0").await?;

    tokio::try_join!(increment(&context), increment(&context), increment(&context))?;
    context.table("counter").await?.show().await
}

async fn increment(context: &SessionContext) -> Result<()> {
    let update = context.sql("UPDATE counter SET n = n + 1").await?;
    loop {
        // Each run reads the newest snapshot. A run that meets a conflict has changed nothing.
        match update.clone().collect().await {
            Err(error) if CommitConflict::find(&error).is_some() => println!("Lost a race; trying again."),
            result => return result.map(drop),
        }
    }
}
