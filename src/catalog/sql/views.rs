//! Views in the SQL catalog, as Java's `JdbcCatalog` stores them: rows of the type `VIEW` among the tables.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::Result;
use serde_json::json;
use uuid::Uuid;

use super::catalog::SqlCatalog;
use super::database::Failure;
use crate::catalog::home::check_folder_name;
use crate::catalog::interface::Catalog;
use crate::catalog::metadata_file::version_number;
use crate::catalog::table_commit::TableName;
use crate::catalog::views::{StoredView, ViewStore, read_view};
use crate::iceberg::ViewMetadata;
use crate::storage::{Storage, absolute_location};

const IN_NAMESPACE: &str = "catalog_name = $1 AND table_namespace = $2 AND iceberg_type = 'VIEW'";

#[derive(Debug)]
pub(in crate::catalog) struct SqlViews {
    catalog: Arc<SqlCatalog>,
    storage: Storage,
}

impl SqlViews {
    pub(in crate::catalog) fn of(catalog: &Arc<SqlCatalog>, storage: &Storage) -> Option<Arc<dyn ViewStore>> {
        catalog.has_type_column.then(|| Arc::new(Self { catalog: Arc::clone(catalog), storage: storage.clone() }) as _)
    }

    fn key<'a>(&'a self, view: &'a TableName) -> [&'a str; 3] {
        [&self.catalog.name, &view.namespace, &view.name]
    }
}

#[async_trait]
impl ViewStore for SqlViews {
    async fn view_names(&self, namespace: &str) -> Result<Vec<String>> {
        let query = format!("SELECT table_name FROM iceberg_tables WHERE {IN_NAMESPACE}");
        Ok(self.catalog.database.rows(query, &[&self.catalog.name, namespace]).await?)
    }

    async fn find_view(&self, name: &TableName) -> Result<Option<StoredView>> {
        let query = format!("SELECT metadata_location FROM iceberg_tables WHERE {IN_NAMESPACE} AND table_name = $3");
        let Some(file) = self.catalog.database.rows(query, &self.key(name)).await?.pop() else { return Ok(None) };
        read_view(&self.storage, file).await.map(Some)
    }

    async fn put_view(&self, name: &TableName, base: Option<&StoredView>, mut next: ViewMetadata) -> Result<bool> {
        if base.is_none() {
            check_folder_name(&name.name)?;
            // Not the folder of a table of that name, whose VACUUM would take the view's files for orphans.
            let folder = absolute_location(&self.catalog.new_table_folder(name).await?.url)?;
            next.location = format!("{folder}-{:08x}", Uuid::new_v4().as_fields().0);
        }
        let number = base.and_then(|base| version_number(&base.file)).map_or(0, |last| last + 1);
        let location = format!("{}/metadata/{number:05}-{}.metadata.json", next.location, Uuid::new_v4());
        let file = self.storage.object(&location)?;
        file.put(json!(next).to_string()).await?;
        file.sync_folders(4).await?;
        let sql = match base {
            None => {
                "INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location, iceberg_type)
                VALUES ($1, $2, $3, $4, 'VIEW')"
                    .into()
            }
            Some(_) => format!(
                "UPDATE iceberg_tables SET metadata_location = $4, previous_metadata_location = $5
                WHERE {IN_NAMESPACE} AND table_name = $3 AND metadata_location = $5"
            ),
        };
        let values: Vec<_> =
            self.key(name).into_iter().chain([&*location]).chain(base.map(|base| &*base.file)).collect();
        match self.catalog.database.execute(sql, &values).await {
            Ok(0) | Err(Failure::Duplicate | Failure::Busy) => file.delete().await.map(|()| false),
            outcome => Ok(outcome.map(|_| true)?),
        }
    }

    async fn drop_view(&self, name: &TableName) -> Result<bool> {
        let delete = format!("DELETE FROM iceberg_tables WHERE {IN_NAMESPACE} AND table_name = $3");
        Ok(self.catalog.database.execute(delete, &self.key(name)).await? > 0)
    }
}
