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

use super::creation::Provisional;
use super::failure::Failure;
use super::paths::{RestCatalog, escaped, identifier};
use super::vendor::{Delegation, TableVendor};
use crate::catalog::home::check_free;
use crate::catalog::home::{CatalogBackend, Swap, TableHome};
use crate::catalog::table_commit::TableName;
use crate::catalog::updates::commit_request;
use crate::iceberg::{Alteration, FORMAT_VERSION, TableMetadata, TableVersion};
use crate::runtime::{CommitConflict, ErrorKind, after, message_of, outcome_unknown, unreadable};
use crate::storage::same_location;

pub(super) struct RestTable {
    catalog: RestCatalog,
    namespace: String,
    name: String,
    /// What the server last gave for this table's commits.
    token: Mutex<Option<String>>,
    provisional: Mutex<Option<Provisional>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Loaded {
    metadata_location: Option<String>,
    metadata: Map<String, Value>,
}

impl RestTable {
    pub(super) fn new(catalog: RestCatalog, namespace: &str, name: &str) -> Self {
        let (token, provisional) = Default::default();
        Self { catalog, namespace: namespace.into(), name: name.into(), token, provisional }
    }

    pub(super) fn path(&self) -> String {
        format!("{}/tables/{}", self.catalog.namespace_path(&self.namespace), escaped(&self.name))
    }

    /// `staging` is the request that `reply` answers, if that has only staged the table.
    fn decode(&self, reply: &[u8], mut staging: Option<(String, Value)>) -> Result<TableVersion> {
        let (client, path) = (Arc::clone(&self.catalog.client), self.path());
        let (loaded, delegation): (Loaded, Delegation) = (client.decode(&path, reply)?, client.decode(&path, reply)?);
        if delegation.setting("scan-planning-mode") == Some("server") {
            return not_impl_err!(
                "the catalog wants to plan the scans of \"{}\", which Serac does not support",
                self.name
            );
        }
        *self.token.lock() = delegation.setting("token").map(String::from);
        let metadata = TableMetadata::from_json(loaded.metadata).map_err(unreadable(&self.identity()))?;
        staging.iter_mut().for_each(|(_, body)| body["location"] = metadata.location.as_str().into());
        let (vended, has_endpoint) = (delegation.vended(), self.catalog.renews_credentials);
        let vendor = TableVendor { client, path, delegation, has_endpoint, staging };
        let storage = self.catalog.storage.with_vended(vended, Arc::new(vendor));
        // A table without a metadata file counts as not yet created.
        Ok(TableVersion::new(metadata, Some(loaded.metadata_location.unwrap_or_else(|| self.identity())), storage))
    }

    /// The server numbers the fields anew, and clustering columns are stored by number. So the table is made without
    /// them, and this also gives what adds them.
    async fn request_unclustered(
        &self,
        metadata: &TableMetadata,
    ) -> Result<(Result<Bytes, Failure>, Option<Alteration>)> {
        let columns: Vec<_> = metadata.clustering()?.into_iter().map(|path| path.names).collect();
        let unclustered = metadata.altered(&[Alteration::ClusterBy(vec![])])?;
        let reply = self.catalog.request_table((&self.namespace, &self.name), &unclustered, false).await;
        Ok((reply.map(|(reply, _)| reply), (!columns.is_empty()).then_some(Alteration::ClusterBy(columns))))
    }

    /// Where the server stages nothing, the table exists without rows until they are committed.
    async fn create_early(&self, metadata: &TableMetadata) -> Result<TableVersion> {
        let (reply, clustering) = self.request_unclustered(metadata).await?;
        let table = match reply {
            Err(failure) if failure.is(StatusCode::CONFLICT) => {
                return CommitConflict::because("another writer created the table");
            }
            Err(failure) if failure.is_in_doubt => return Err(outcome_unknown("an empty table")(failure.into())),
            reply => self.decode(&reply?, None)?,
        };
        let (client, created) = (Arc::clone(&self.catalog.client), Arc::clone(&table.metadata));
        *self.provisional.lock() = Some(Provisional { client, path: self.path(), created, is_kept: false });
        // Not every server sends credentials with a new table.
        let storage = self.load(None).await?.storage.clone();
        let table = TableVersion::new(table.metadata, table.metadata_location, storage);
        Ok(table.replaced_by(table.metadata.altered(clustering.as_slice())?))
    }

    fn keep_provisional(&self, is_kept: bool) {
        self.provisional.lock().iter_mut().for_each(|table| table.is_kept = is_kept);
    }
}

#[async_trait]
impl TableHome for RestTable {
    fn identity(&self) -> String {
        format!("{}/{}", self.catalog.client.base, self.path())
    }

    async fn find(&self, known: Option<&Arc<TableVersion>>) -> Result<Option<Arc<TableVersion>>> {
        let listed = self.catalog.tables(&self.namespace);
        let reply = self.catalog.look_up(&self.path(), &self.name, true, listed).await?;
        reply.map(|reply| Ok(self.decode(&reply, None)?.or_known(known))).transpose()
    }

    async fn stage(&self, mut metadata: TableMetadata) -> Result<TableVersion> {
        let (reply, request) = match self.catalog.request_table((&self.namespace, &self.name), &metadata, true).await {
            Err(failure) if failure.may_be_of_form() => return self.create_early(&metadata).await,
            staged => staged?,
        };
        let offer = self.decode(&reply, Some(request))?;
        if !metadata.location.is_empty() {
            if !same_location(&metadata.location, &offer.metadata.location) {
                return not_impl_err!("the catalog chooses where its tables are, so it takes no LOCATION");
            }
            check_free(&offer.storage, &metadata.location).await?;
        }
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
        let mut request = self.catalog.client.request(Method::POST, &self.path(), Some(&body));
        request.token = self.token.lock().clone();
        self.keep_provisional(true);
        match self.catalog.client.send(&request).await {
            Err(failure) if failure.is(StatusCode::NOT_FOUND) && base.metadata_location.is_some() => Ok(Swap::Lost),
            reply => outcome(reply).inspect_err(|_| self.keep_provisional(false)),
        }
    }

    fn membership(&self) -> Option<(String, TableName)> {
        let address = format!("{}/{}", self.catalog.client.base, self.catalog.prefix);
        self.catalog.has_transactions.then(|| (address, TableName::new(&self.namespace, &self.name)))
    }

    async fn swap_together(&self, swaps: Vec<(TableName, &TableVersion, TableMetadata)>) -> Result<Swap> {
        let changes: Vec<_> = swaps.iter().map(|(name, base, next)| table_change(name, base, next)).collect();
        let (path, body) = (format!("{}transactions/commit", self.catalog.prefix), json!({"table-changes": changes}));
        match self.catalog.client.call(Method::POST, &path, Some(&body)).await {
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
        let clustering = match self.request_unclustered(&metadata).await? {
            (Ok(_), Some(clustering)) => clustering,
            (reply, _) => return outcome(reply),
        };
        let clustered = async {
            let table = self.load(None).await?;
            match self.swap(&table, table.metadata.altered(&[clustering])?).await? {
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
