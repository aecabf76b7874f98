//! ALTER TABLE and RESTORE, which change only metadata.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::TaskContext;

use crate::iceberg::{Alteration, AsOf, TableMetadata};
use crate::scan::IcebergProvider;
use crate::transaction::{Change, Committer, TransactionState};

pub(crate) async fn alter(
    table: &IcebergProvider,
    alterations: Vec<Alteration>,
    transaction: Option<Arc<TransactionState>>,
    context: &TaskContext,
) -> Result<()> {
    table.home.check_owns(&table.planned)?;
    let altered =
        move |metadata: &TableMetadata| metadata.check_readable().and_then(|()| metadata.altered(&alterations));
    let committer = Committer::new(&table.home, transaction, context);
    committer.commit(&table.planned, Change::Metadata(Box::new(altered))).await.map(drop)
}

pub(crate) async fn restore(
    table: &IcebergProvider,
    version: AsOf,
    transaction: Option<Arc<TransactionState>>,
    context: &TaskContext,
) -> Result<()> {
    let spec_of_files = table.planned.spec_of_files(&version).await?;
    alter(table, vec![Alteration::Restore { version, spec_of_files }], transaction, context).await
}
