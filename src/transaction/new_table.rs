//! Committing a table that has no rows yet.

use datafusion::common::Result;

use super::outcome::has_landed;
use crate::catalog::TableHome;
use crate::iceberg::{TableMetadata, TableVersion};
use crate::runtime::CommitConflict;

/// Commits a table without rows, in the place of `replaced` if there is one.
pub(crate) async fn commit_new_table(
    home: &dyn TableHome,
    replaced: Option<&TableVersion>,
    metadata: TableMetadata,
) -> Result<()> {
    home.check_store().await?;
    let outcome = match replaced {
        Some(replaced) => home.swap(replaced, metadata.clone()).await?,
        None => home.create(metadata.clone()).await?,
    };
    match has_landed(home, outcome, &metadata, None).await? {
        true => Ok(()),
        false => CommitConflict::because("another writer created or changed the table"),
    }
}
