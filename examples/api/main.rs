//! One short example for each part of the Rust API.
//!
//! Run all with `cargo run --example api`, or one with `cargo run --example api -- curves`.

mod cluster_by;
mod column_statistics;
mod curves;
mod expressions;
mod range_repartition;
mod registration;
mod statements;
mod stored_statistics;

use std::path::Path;

use datafusion_serac::datafusion::common::{Result, plan_err};

pub(crate) const PARTS: [&str; 8] = [
    "registration",
    "statements",
    "expressions",
    "curves",
    "range_repartition",
    "stored_statistics",
    "cluster_by",
    "column_statistics",
];

#[tokio::main]
async fn main() -> Result<()> {
    let chosen = std::env::args().nth(1);
    for part in chosen.as_deref().map_or(PARTS.to_vec(), |part| vec![part]) {
        println!("\n== {part}");
        run(part, tempfile::tempdir()?.path()).await?;
    }
    Ok(())
}

pub(crate) async fn run(part: &str, folder: &Path) -> Result<()> {
    let folder = &folder.to_string_lossy();
    match part {
        "registration" => registration::run(folder).await,
        "statements" => statements::run(folder).await,
        "expressions" => expressions::run().await,
        "curves" => curves::run(),
        "range_repartition" => range_repartition::run().await,
        "stored_statistics" => stored_statistics::run(folder).await,
        "cluster_by" => cluster_by::run(folder).await,
        "column_statistics" => column_statistics::run(folder).await,
        _ => plan_err!("there is no example '{part}'; expected one of: {}", PARTS.join(", ")),
    }
}
