//! Several changes as one commit.

use std::fmt;
use std::sync::Arc;

use datafusion::common::{Result, TableReference};
use datafusion::prelude::SessionContext;

use super::macros::setup;
use super::table::Table;
use crate::transaction::{CommitReport, TransactionState};

/// Changes that others see all at once, or never. [`SeracContext::begin`](crate::SeracContext::begin)
/// starts one.
///
/// Its statements see its own writes, and one version of each table: the one of its first use. That goes for the
/// tables inside a statement's `DataFrame` too. It can read any tables, and write one, or several of one SQL or REST
/// catalog. After a statement has failed, it can only be rolled back, which dropping it does.
///
/// ```
#[doc = setup!()]
/// let transaction = context.begin().await?;
/// let own = transaction.table("orders").await?;
/// own.delete().filter(col("id").lt(lit(5))).await?;
/// own.append(dataframe!("id" => [1], "price" => [7])?).await?;
/// assert_eq!(own.scan().await?.count().await?, 6);
/// assert_eq!(orders.scan().await?.count().await?, 10);
/// transaction.commit().await?;
/// assert_eq!(orders.scan().await?.count().await?, 6);
/// # Ok(()) }
/// ```
#[must_use = "dropped without a commit, it rolls back"]
pub struct Transaction {
    context: SessionContext,
    open: Arc<TransactionState>,
}

impl Transaction {
    pub(super) fn begin(context: &SessionContext) -> Self {
        Self { context: context.clone(), open: TransactionState::begin() }
    }

    /// Opens a table whose reads and changes belong to this transaction. It is of no use once that has ended.
    pub async fn table(&self, name: impl Into<TableReference>) -> Result<Table> {
        let table = Table::open(&self.context, name.into(), Some(Arc::clone(&self.open))).await?;
        table.version().await.map(|_| table)
    }

    /// Makes all changes visible at once.
    ///
    /// It fails with [`ErrorKind::Conflict`](crate::ErrorKind::Conflict), and changes nothing, if another writer has
    /// changed rows of a written table that the transaction has changed or read. It is not run again by itself,
    /// since the caller has seen its results.
    pub async fn commit(self) -> Result<CommitReport> {
        self.open.commit(&self.context.task_ctx()).await
    }

    /// Forgets all changes, and deletes their files.
    pub fn rollback(self) {}
}

impl Drop for Transaction {
    fn drop(&mut self) {
        self.open.end();
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Transaction").finish_non_exhaustive()
    }
}
