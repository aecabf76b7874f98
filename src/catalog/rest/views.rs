//! The views of a REST catalog, which writes their metadata itself.

use async_trait::async_trait;
use datafusion::common::{Result, plan_err};
use http::Method;
use serde_json::{Value, json};

use super::paths::{RestCatalog, escaped, identifier};
use crate::catalog::table_commit::TableName;
use crate::catalog::views::{StoredView, ViewStore};
use crate::iceberg::{ViewMetadata, ViewVersion};
use crate::runtime::{ErrorKind, unreadable};

/// In an update, the schema or version that the same request has added.
const LAST_ADDED: i32 = -1;

impl RestCatalog {
    fn view_path(&self, view: &TableName) -> Result<String> {
        // A URL would take these for a step up.
        if matches!(view.name.as_str(), "" | "." | "..") {
            return plan_err!("{:?} cannot name a view", view.name);
        }
        Ok(format!("{}/views/{}", self.namespace_path(&view.namespace), escaped(&view.name)))
    }
}

#[async_trait]
impl ViewStore for RestCatalog {
    async fn view_names(&self, namespace: &str) -> Result<Vec<String>> {
        self.names_in(namespace, "views").await
    }

    async fn find_view(&self, name: &TableName) -> Result<Option<StoredView>> {
        let path = self.view_path(name)?;
        let reply = match self.look_up(&path, &name.name, false, self.view_names(&name.namespace)).await {
            // To a user without rights to views, there are none.
            Err(error) if matches!(ErrorKind::of(&error), ErrorKind::Denied | ErrorKind::Unsupported) => None,
            reply => reply?,
        };
        let Some(reply) = reply else { return Ok(None) };
        let mut loaded: Value = self.client.decode(&path, &reply)?;
        let metadata = ViewMetadata::parse(loaded["metadata"].take()).map_err(unreadable(&path))?.into();
        Ok(Some(StoredView { metadata, file: path }))
    }

    async fn put_view(&self, name: &TableName, base: Option<&StoredView>, next: ViewMetadata) -> Result<bool> {
        let (schema, version, properties) = (next.schema_json(), next.version(), &next.properties);
        let (path, body) = match base {
            None => (
                format!("{}/views", self.namespace_path(&name.namespace)),
                json!({"name": name.name, "schema": schema, "view-version": version, "properties": properties}),
            ),
            Some(base) => {
                // Java's servers pass over a schema or version that they have, and then know no last added one.
                let (mut version, mut updates) = (ViewVersion::clone(version), vec![]);
                let known = base.metadata.id_of(&version);
                if !base.metadata.has_schema(version.schema_id) {
                    version.schema_id = LAST_ADDED;
                    updates.push(json!({"action": "add-schema", "schema": schema}));
                }
                if known.is_none() {
                    updates.push(json!({"action": "add-view-version", "view-version": version}));
                }
                let gone: Vec<_> =
                    base.metadata.properties.keys().filter(|key| !properties.contains_key(*key)).collect();
                updates.extend([
                    json!({"action": "set-current-view-version", "view-version-id": known.unwrap_or(LAST_ADDED)}),
                    json!({"action": "remove-properties", "removals": gone}),
                    json!({"action": "set-properties", "updates": properties}),
                ]);
                let requirements = json!([{"type": "assert-view-uuid", "uuid": base.metadata.view_uuid}]);
                let identifier = identifier(&name.namespace, &name.name);
                (
                    self.view_path(name)?,
                    json!({"identifier": identifier, "requirements": requirements, "updates": updates}),
                )
            }
        };
        match self.change(Method::POST, &path, Some(body)).await {
            Err(error) if ErrorKind::of(&error) == ErrorKind::AlreadyExists => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    async fn drop_view(&self, name: &TableName) -> Result<bool> {
        match self.change(Method::DELETE, &self.view_path(name)?, None).await {
            Err(error) if ErrorKind::of(&error) == ErrorKind::NotFound => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }
}
