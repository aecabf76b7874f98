//! A catalog of your own: this one remembers in memory where each table's metadata is.
//!
//! Run it with `cargo run --example own_catalog`.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion_serac::datafusion::common::Result;
use datafusion_serac::datafusion::prelude::*;
use datafusion_serac::{Catalog, CommitOutcome, Location, SeracContext, TableCommit, TableName};
use parking_lot::Mutex;

#[derive(Debug)]
struct MemoryCatalog {
    warehouse: String,
    metadata_files: Mutex<BTreeMap<TableName, String>>,
}

#[async_trait]
impl Catalog for MemoryCatalog {
    fn address(&self) -> String {
        format!("the memory catalog of {}", self.warehouse)
    }

    async fn namespaces(&self) -> Result<Vec<String>> {
        Ok(vec!["sales".into()])
    }

    async fn tables(&self, _namespace: &str) -> Result<Vec<String>> {
        Ok(self.metadata_files.lock().keys().map(|table| table.name.clone()).collect())
    }

    async fn metadata_file(&self, table: &TableName) -> Result<Option<Location>> {
        Ok(self.metadata_files.lock().get(table).map(Location::from))
    }

    async fn new_table_folder(&self, table: &TableName) -> Result<Location> {
        Ok(format!("{}/{}", self.warehouse, table.name).into())
    }

    async fn commit(&self, commit: &TableCommit) -> Result<CommitOutcome> {
        let new_file = commit.write_metadata().await?;
        // Comparing and swapping must be one step. In a database, it is an UPDATE with a condition.
        let mut current = self.metadata_files.lock();
        if current.get(commit.table()).map(String::as_str) != commit.base_file() {
            return Ok(CommitOutcome::Lost);
        }
        current.insert(commit.table().clone(), new_file.into());
        Ok(CommitOutcome::Committed)
    }
}

#[tokio::main]
pub(crate) async fn main() -> Result<()> {
    let (context, folder) = (SessionContext::new(), tempfile::tempdir()?);
    datafusion_serac::register(&context);
    let warehouse = folder.path().to_string_lossy().into();
    context.register_serac_catalog("mine", Arc::new(MemoryCatalog { warehouse, metadata_files: Mutex::default() }));

    let orders = context.create_serac_table("mine.sales.orders").rows(dataframe!("id" => [1, 2, 3])?).await?;
    context.serac_sql("DELETE FROM mine.sales.orders WHERE id = 2").await?.collect().await?;
    assert_eq!(orders.scan().await?.count().await?, 2);
    orders.scan().await?.show().await
}
