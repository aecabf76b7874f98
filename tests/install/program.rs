//! A user's program: runs a script on `./warehouse`, and prints each result as CSV.

use datafusion_serac::SeracContext;
use datafusion_serac::datafusion::arrow::csv::Writer;
use datafusion_serac::datafusion::error::Result;
use datafusion_serac::datafusion::prelude::SessionContext;

#[tokio::main]
async fn main() -> Result<()> {
    let script = std::fs::read_to_string(std::env::args().nth(1).expect("the path of a script"))?;
    let context = SessionContext::new();
    datafusion_serac::register(&context);
    context.register_warehouse("datafusion", "warehouse")?;
    for statement in datafusion_serac::split_statements(&script).0 {
        for batch in context.serac_sql(statement).await?.collect().await? {
            Writer::new(std::io::stdout()).write(&batch)?;
        }
    }
    Ok(())
}
