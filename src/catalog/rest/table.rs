//! Loading, creating and committing a table of a REST catalog.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use datafusion::common::{Result, not_impl_err};
use http::{Method, StatusCode};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::failure::Failure;
use super::paths::{RestCatalog, escaped, identifier};
use crate::catalog::home::{Swap, TableHome};
use crate::catalog::table_commit::TableName;
use crate::catalog::updates::commit_request;
use crate::iceberg::{Alteration, FORMAT_VERSION, TableMetadata, TableVersion};
use crate::runtime::{ErrorKind, after, message_of, outcome_unknown, unreadable};
use crate::storage::Properties;

pub(super) struct RestTable {
    catalog: RestCatalog,
    namespace: String,
    name: String,
    /// What the server last gave for this table's commits.
    token: Mutex<Option<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Loaded {
    metadata_location: Option<String>,
    metadata: Map<String, Value>,
    config: Option<Properties>,
    storage_credentials: Option<Vec<StorageCredential>>,
}

#[derive(Deserialize)]
struct StorageCredential {
    prefix: String,
    config: Properties,
}

impl RestTable {
    pub(super) fn new(catalog: RestCatalog, namespace: &str, name: &str) -> Self {
        Self { catalog, namespace: namespace.into(), name: name.into(), token: Mutex::default() }
    }

    pub(super) fn path(&self) -> String {
        format!("{}/tables/{}", self.catalog.namespace_path(&self.namespace), escaped(&self.name))
    }

    fn decode(&self, reply: &[u8]) -> Result<TableVersion> {
        let loaded: Loaded = self.catalog.client.decode(&self.path(), reply)?;
        let config = loaded.config.unwrap_or_default();
        if config.get("scan-planning-mode") == Some("server") {
            return not_impl_err!(
                "the catalog wants to plan the scans of \"{}\", which Serac does not support",
                self.name
            );
        }
        *self.token.lock() = config.get("token").map(String::from);
        let mut storage = self.catalog.storage.with_properties("", &config);
        for credential in loaded.storage_credentials.iter().flatten() {
            storage = storage.with_properties(&credential.prefix, &credential.config);
        }
        let metadata = TableMetadata::from_json(loaded.metadata).map_err(unreadable(&self.identity()))?;
        // A table without a metadata file counts as not yet created.
        Ok(TableVersion::new(metadata, Some(loaded.metadata_location.unwrap_or_else(|| self.identity())), storage))
    }

    async fn request_creation(&self, metadata: &TableMetadata, is_staged: bool) -> Result<Bytes, Failure> {
        let mut properties = metadata.properties.clone();
        properties.insert(FORMAT_VERSION.into(), metadata.format_version.to_string());
        let body = json!({
            "name": self.name, "schema": metadata.schema(), "partition-spec": metadata.spec(),
            "stage-create": is_staged, "properties": properties,
        });
        let path = format!("{}/tables", self.catalog.namespace_path(&self.namespace));
        self.catalog.client.send(Method::POST, &path, Some(&body), None).await
    }
}

#[async_trait]
impl TableHome for RestTable {
    fn identity(&self) -> String {
        format!("{}/{}", self.catalog.client.base, self.path())
    }

    async fn find(&self, known: Option<&Arc<TableVersion>>) -> Result<Option<Arc<TableVersion>>> {
        match self.catalog.client.send(Method::GET, &self.path(), None, None).await {
            Err(failure) if failure.is(StatusCode::NOT_FOUND) => Ok(None),
            reply => Ok(Some(self.decode(&reply?)?.or_known(known))),
        }
    }

    async fn stage(&self, mut metadata: TableMetadata) -> Result<TableVersion> {
        let offer = self.decode(&self.request_creation(&metadata, true).await?)?;
        metadata.location = offer.metadata.location.clone();
        metadata.table_uuid = offer.metadata.table_uuid.clone().or(metadata.table_uuid);
        metadata.properties.extend(offer.metadata.properties.clone());
        metadata.properties.remove(FORMAT_VERSION);
        Ok(TableVersion::new(metadata, None, offer.storage))
    }

    async fn sketch(&self, metadata: TableMetadata) -> Result<TableVersion> {
        Ok(TableVersion::new(
            TableMetadata { location: format!("/{}", self.name), ..metadata },
            None,
            self.catalog.storage.clone(),
        ))
    }

    async fn swap(&self, base: &TableVersion, next: TableMetadata) -> Result<Swap> {
        let body = table_change(&TableName::new(&self.namespace, &self.name), base, &next);
        let token = self.token.lock().clone();
        match self.catalog.client.send(Method::POST, &self.path(), Some(&body), token.as_deref()).await {
            Err(failure) if failure.is(StatusCode::NOT_FOUND) && base.metadata_location.is_some() => Ok(Swap::Lost),
            reply => outcome(reply),
        }
    }

    fn membership(&self) -> Option<(String, TableName)> {
        let address = format!("{}/{}", self.catalog.client.base, self.catalog.prefix);
        self.catalog.has_transactions.then(|| (address, TableName::new(&self.namespace, &self.name)))
    }

    async fn swap_together(&self, swaps: Vec<(TableName, &TableVersion, TableMetadata)>) -> Result<Swap> {
        let changes: Vec<_> = swaps.iter().map(|(name, base, next)| table_change(name, base, next)).collect();
        let (path, body) = (format!("{}transactions/commit", self.catalog.prefix), json!({"table-changes": changes}));
        match self.catalog.client.send(Method::POST, &path, Some(&body), None).await {
            Err(failure)
                if [StatusCode::NOT_FOUND, StatusCode::METHOD_NOT_ALLOWED, StatusCode::NOT_IMPLEMENTED]
                    .iter()
                    .any(|status| failure.is(*status)) =>
            {
                let cause = message_of(&failure.into());
                ErrorKind::Unsupported
                    .fail(format!("the catalog did not commit several tables at once, so nothing was changed: {cause}"))
            }
            reply => outcome(reply),
        }
    }

    /// Without staging, which not every server has.
    async fn create(&self, metadata: TableMetadata) -> Result<Swap> {
        let clustering = metadata.clustering()?;
        let unclustered = metadata.altered(&[Alteration::ClusterBy(vec![])])?;
        // The server numbers the fields anew, and clustering columns are stored by number.
        let created = match self.request_creation(&unclustered, false).await {
            Ok(_) if clustering.is_empty() => return Ok(Swap::Committed),
            Ok(_) => clustering.iter().map(|path| path.names.clone()).collect(),
            failed => return outcome(failed),
        };
        let clustered = async {
            let table = self.load(None).await?;
            match self.swap(&table, table.metadata.altered(&[Alteration::ClusterBy(created)])?).await? {
                Swap::Committed => Ok(()),
                Swap::Lost => ErrorKind::Other.fail("another writer altered it first"),
                Swap::Unknown(cause) => Err(outcome_unknown("the table's clustering")(cause)),
            }
        };
        clustered.await.map(|()| Swap::Committed).map_err(after("the table was created without CLUSTER BY"))
    }
}

fn table_change(table: &TableName, base: &TableVersion, next: &TableMetadata) -> Value {
    let mut change = commit_request(base.metadata_location.is_some().then(|| base.stored_metadata()), next);
    change["identifier"] = identifier(&table.namespace, &table.name);
    change
}

fn outcome(reply: Result<Bytes, Failure>) -> Result<Swap> {
    match reply {
        Ok(_) => Ok(Swap::Committed),
        Err(failure) if failure.is(StatusCode::CONFLICT) => Ok(Swap::Lost),
        Err(failure) if failure.is_in_doubt => Ok(Swap::Unknown(failure.into())),
        Err(failure) => Err(failure.into()),
    }
}

impl fmt::Debug for RestTable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.identity())
    }
}
