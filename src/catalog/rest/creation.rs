//! Asking a REST catalog for a new table, in the form that it takes.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::Result;
use http::Method;
use serde_json::{Value, json};
use uuid::Uuid;

use super::client::Client;
use super::failure::Failure;
use super::paths::RestCatalog;
use crate::catalog::home::check_folder_name;
use crate::iceberg::{FORMAT_VERSION, TableMetadata};
use crate::runtime::clean_up;

impl RestCatalog {
    /// Gives the reply, and the request that got it. Most servers choose a location, and some want to be given one.
    pub(super) async fn request_table(
        &self,
        (namespace, name): (&str, &str),
        metadata: &TableMetadata,
        is_staged: bool,
    ) -> Result<(Bytes, (String, Value)), Failure> {
        let mut properties = metadata.properties.clone();
        properties.insert(FORMAT_VERSION.into(), metadata.format_version.to_string());
        let mut body = json!({
            "name": name, "schema": metadata.schema(), "partition-spec": metadata.spec(),
            "stage-create": is_staged, "properties": properties,
        });
        if !metadata.location.is_empty() {
            body["location"] = metadata.location.as_str().into();
        }
        let path = format!("{}/tables", self.namespace_path(namespace));
        let send = |body: &Value| self.client.send_with_offer(self.client.request(Method::POST, &path, Some(body)));
        let reply = match send(&body).await {
            Err(mut failure) if failure.may_be_of_form() && metadata.location.is_empty() => {
                let Some(location) = self.new_location(namespace, name).await else {
                    if failure.message.to_lowercase().contains("location") {
                        failure.message +=
                            "; give the schema a location, or the catalog the property 'default-base-location'";
                    }
                    return Err(failure);
                };
                body["location"] = location.into();
                send(&body).await?
            }
            reply => reply?,
        };
        Ok((reply, (path, body)))
    }

    /// A dropped table may keep its folder, so each table gets one of its own.
    async fn new_location(&self, namespace: &str, name: &str) -> Option<String> {
        check_folder_name(namespace).and(check_folder_name(name)).ok()?;
        let schema: Value = self.client.get(&self.namespace_path(namespace)).await.unwrap_or_default();
        let own = ["location", "locationUri"].iter().find_map(|key| schema["properties"][key].as_str());
        let root =
            self.client.properties.first(["default-base-location", "warehouse"]).filter(|root| root.contains("://"));
        let own = own.filter(|own| !own.is_empty()).map(|own| own.trim_end_matches('/').to_owned());
        let folder = own.or(root.map(|root| format!("{}/{namespace}", root.trim_end_matches('/'))))?;
        Some(format!("{folder}/{name}-{:08x}", Uuid::new_v4().as_fields().0))
    }
}

/// A table that had to be created before its rows were written. Dropping this drops it, unless it has been kept.
pub(super) struct Provisional {
    pub(super) client: Arc<Client>,
    pub(super) path: String,
    pub(super) created: Arc<TableMetadata>,
    pub(super) is_kept: bool,
}

impl Drop for Provisional {
    fn drop(&mut self) {
        if !self.is_kept {
            clean_up(drop_if_untouched(Arc::clone(&self.client), self.path.clone(), Arc::clone(&self.created)));
        }
    }
}

async fn drop_if_untouched(client: Arc<Client>, path: String, created: Arc<TableMetadata>) -> Result<()> {
    let mut loaded: Value = client.get(&path).await?;
    let Value::Object(json) = loaded["metadata"].take() else { return Ok(()) };
    let current = TableMetadata::from_json(json)?;
    if current.table_uuid != created.table_uuid || !current.has_same_content(&created) {
        return Ok(());
    }
    // S3 Tables drops a table only with its files, and Glue only without.
    let request =
        async |purge: bool| client.call(Method::DELETE, &format!("{path}?purgeRequested={purge}"), None).await;
    match request(false).await {
        Err(failure) if failure.may_be_of_form() => request(true).await?,
        outcome => outcome?,
    };
    Ok(())
}
