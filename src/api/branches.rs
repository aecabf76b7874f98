//! Working on a branch, publishing it, and loading each batch once.

use std::collections::BTreeMap;

use datafusion::common::Result;

use super::macros::setup;
use super::table::Table;
use crate::iceberg::{Alteration, AsOf};
use crate::ops::{cherry_pick, move_branch};

impl Table {
    /// The same table, read from and written to a branch, which must exist by then.
    ///
    /// ```
    #[doc = setup!()]
    /// orders.alter().create_branch("audit", None).await?;
    /// orders.on_branch("audit").delete().filter(col("id").lt(lit(4))).await?;
    /// assert_eq!(orders.scan().await?.count().await?, 10);
    /// orders.fast_forward("main", "audit").await?;
    /// assert_eq!(orders.scan().await?.count().await?, 6);
    /// # Ok(()) }
    /// ```
    pub fn on_branch(&self, name: impl Into<String>) -> Self {
        let mut table = self.clone();
        table.branch = Some(name.into());
        table
    }

    /// Moves `branch` to the branch or tag `to`. It is an error if `branch` has a commit that `to` lacks.
    pub async fn fast_forward(&self, branch: impl Into<String>, to: impl Into<String>) -> Result<()> {
        self.moved(Alteration::FastForward { branch: branch.into(), to: to.into() }).await
    }

    /// Makes an ancestor the current snapshot. Unlike [`Self::restore`], it leaves the columns and the layout as they are.
    pub async fn roll_back(&self, version: AsOf) -> Result<()> {
        self.moved(Alteration::RollBack(version)).await
    }

    /// Like [`Self::roll_back`], for any snapshot.
    pub async fn set_current(&self, version: AsOf) -> Result<()> {
        self.moved(Alteration::SetCurrent(version)).await
    }

    /// Applies one snapshot of another branch: an append, or an overwrite of partitions, or any child of the current
    /// snapshot. Returns the id of the snapshot that is then current.
    ///
    /// ```
    #[doc = setup!()]
    /// orders.alter().create_branch("audit", None).await?;
    /// let staged = orders.on_branch("audit").append(dataframe!("id" => [10], "price" => [7])?).await?;
    /// orders.delete().await?;
    /// orders.cherry_pick(staged.snapshot_id.expect("it added a row")).await?;
    /// assert_eq!(orders.scan().await?.count().await?, 1);
    /// # Ok(()) }
    /// ```
    pub async fn cherry_pick(&self, snapshot_id: i64) -> Result<i64> {
        let context = self.context.task_ctx();
        self.statement(async { cherry_pick(&self.target().await?, snapshot_id, &context).await }).await
    }

    /// The same table, whose writes of rows record `version` for the writer `id`, in the same commit.
    ///
    /// A write changes nothing if the table has that version or a later one, so a batch may be sent again after a crash.
    /// The writes of one batch belong in one transaction: a second one under the version that the session has just
    /// committed is an error.
    ///
    /// ```
    #[doc = setup!()]
    /// let rows = dataframe!("id" => [10], "price" => [7])?;
    /// orders.as_writer("feed", 2).append(&rows).await?;
    /// assert!(orders.as_writer("feed", 1).append(&rows).await?.is_replay);
    /// assert_eq!(orders.writer_versions().await?["feed"], 2);
    /// # Ok(()) }
    /// ```
    pub fn as_writer(&self, id: impl Into<String>, version: i64) -> Self {
        let mut table = self.clone();
        table.writer = Some((id.into(), version));
        table
    }

    /// The last version that each [writer](Self::as_writer) has committed, by its id.
    pub async fn writer_versions(&self) -> Result<BTreeMap<String, i64>> {
        self.version().await?.metadata.writer_versions()
    }

    async fn moved(&self, alteration: Alteration) -> Result<()> {
        let context = self.context.task_ctx();
        self.statement(async {
            move_branch(&self.provider().await?, alteration, self.transaction_state(), &context).await
        })
        .await
        .map(drop)
    }
}
