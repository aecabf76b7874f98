//! The namespaces and tables of a REST catalog.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::{Result, plan_err};
use http::Method;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::Client;
use super::paths::{RestCatalog, escaped, identifier, levels};
use super::table::RestTable;
use crate::catalog::home::{CatalogBackend, TableHome};
use crate::catalog::views::ViewStore;
use crate::runtime::{ErrorKind, message_of};
use crate::storage::{Properties, Storage};

#[derive(Deserialize)]
struct Config {
    defaults: Option<Properties>,
    overrides: Option<Properties>,
    /// A server that lists none has the usual ones.
    endpoints: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Page {
    namespaces: Option<Vec<Vec<String>>>,
    identifiers: Option<Vec<Identifier>>,
    next_page_token: Option<String>,
}

#[derive(Deserialize)]
struct Identifier {
    name: String,
}

impl RestCatalog {
    pub(crate) async fn connect(properties: &Properties, storage: Storage) -> Result<Self> {
        let query = properties.get("warehouse").map(|name| format!("?warehouse={}", escaped(name))).unwrap_or_default();
        let mut client = Client::new(properties.clone())?;
        let Config { defaults, overrides, endpoints } = client.get(&format!("config{query}")).await?;
        let layers = [defaults.unwrap_or_default(), properties.clone(), overrides.unwrap_or_default()];
        let merged: Properties = layers.iter().flat_map(Properties::iter).collect();
        if merged != *properties {
            client = Client::new(merged.clone())?;
        }
        let prefix = merged.get("prefix").map(|prefix| prefix.trim_matches('/')).filter(|prefix| !prefix.is_empty());
        let prefix = prefix.map(|prefix| format!("{prefix}/")).unwrap_or_default();
        let endpoints = endpoints.unwrap_or_default();
        let has = |ending| endpoints.iter().any(|own| own.ends_with(ending));
        Ok(Self {
            client: Arc::new(client),
            prefix,
            storage: storage.with_properties(&merged),
            has_transactions: endpoints.is_empty() || has("/transactions/commit"),
            renews_credentials: has("/credentials"),
            has_views: merged.flag("view-endpoints-supported")?.unwrap_or(has("/views")),
        })
    }

    fn in_url(&self, namespace: &str) -> String {
        namespace.split('.').map(escaped).join(self.client.properties.get("namespace-separator").unwrap_or("%1F"))
    }

    pub(super) fn namespace_path(&self, namespace: &str) -> String {
        format!("{}namespaces/{}", self.prefix, self.in_url(namespace))
    }

    fn table(&self, namespace: &str, name: &str) -> Result<RestTable> {
        // A URL would take these for a step up.
        if matches!(name, "" | "." | "..") {
            return plan_err!("{name:?} cannot name a table");
        }
        Ok(RestTable::new(self.clone(), namespace, name))
    }

    /// `path` ends in `?` or `&`.
    async fn pages(&self, path: &str) -> Result<Vec<Page>> {
        let (mut pages, mut tokens, mut token) = (vec![], HashSet::new(), String::new());
        while tokens.insert(token.clone()) {
            let mut page: Page = self.client.get(&format!("{path}pageToken={}", escaped(&token))).await?;
            let next = page.next_page_token.take().filter(|next| !next.is_empty());
            pages.push(page);
            let Some(next) = next else { return Ok(pages) };
            token = next;
        }
        ErrorKind::Other
            .fail(format!("the catalog at {} gives the same page of a list again and again", self.client.base))
    }

    pub(super) async fn names_in(&self, namespace: &str, kind: &str) -> Result<Vec<String>> {
        let pages = self.pages(&format!("{}/{kind}?", self.namespace_path(namespace))).await?;
        Ok(pages.into_iter().flat_map(|page| page.identifiers).flatten().map(|table| table.name).collect())
    }

    pub(super) async fn change(&self, method: Method, path: &str, body: Option<Value>) -> Result<()> {
        match self.client.call(method, path, body.as_ref()).await {
            Err(failure) if failure.is_in_doubt => {
                let cause = datafusion::common::DataFusionError::from(failure);
                ErrorKind::OutcomeUnknown
                    .fail(format!("the outcome is unknown, so look before you try again: {}", message_of(&cause)))
            }
            outcome => Ok(outcome.map(drop)?),
        }
    }
}

#[async_trait]
impl CatalogBackend for RestCatalog {
    async fn namespaces(&self) -> Result<Vec<String>> {
        let (mut names, mut parents) = (Vec::<String>::new(), vec![String::new()]);
        while let Some(parent) = parents.pop() {
            let query = if parent.is_empty() { String::new() } else { format!("parent={}&", self.in_url(&parent)) };
            let pages = match self.pages(&format!("{}namespaces?{query}", self.prefix)).await {
                // Some servers have only one level.
                Err(error) if !parent.is_empty() => {
                    log::debug!("cannot list the schemas in {parent}: {error}");
                    continue;
                }
                pages => pages?,
            };
            for name in pages.into_iter().flat_map(|page| page.namespaces).flatten().map(|levels| levels.join(".")) {
                if !names.contains(&name) {
                    names.push(name.clone());
                    parents.push(name);
                }
            }
        }
        Ok(names.into_iter().sorted().collect())
    }

    async fn has_namespace(&self, namespace: &str) -> Result<bool> {
        Ok(self.look_up(&self.namespace_path(namespace), namespace, false, self.namespaces()).await?.is_some())
    }

    async fn create_namespace(&self, namespace: &str) -> Result<()> {
        let body = json!({"namespace": levels(namespace), "properties": {}});
        self.change(Method::POST, &format!("{}namespaces", self.prefix), Some(body)).await
    }

    async fn drop_namespace(&self, namespace: &str) -> Result<()> {
        self.change(Method::DELETE, &self.namespace_path(namespace), None).await
    }

    async fn tables(&self, namespace: &str) -> Result<Vec<String>> {
        self.names_in(namespace, "tables").await
    }

    fn views(&self) -> Option<&dyn ViewStore> {
        self.has_views.then_some(self)
    }

    fn home(&self, namespace: &str, name: &str) -> Result<Arc<dyn TableHome>> {
        Ok(Arc::new(self.table(namespace, name)?))
    }

    async fn drop_table(&self, namespace: &str, name: &str, _written: &str, purge: bool) -> Result<()> {
        let path = format!("{}?purgeRequested={purge}", self.table(namespace, name)?.path());
        self.change(Method::DELETE, &path, None).await
    }

    async fn rename_table(&self, from: (&str, &str), to: (&str, &str)) -> Result<()> {
        self.table(to.0, to.1)?;
        let body = json!({"source": identifier(from.0, from.1), "destination": identifier(to.0, to.1)});
        self.change(Method::POST, &format!("{}tables/rename", self.prefix), Some(body)).await
    }

    async fn register_table(&self, namespace: &str, name: &str, metadata_file: &str) -> Result<()> {
        self.table(namespace, name)?;
        let body = json!({"name": name, "metadata-location": metadata_file});
        self.change(Method::POST, &format!("{}/register", self.namespace_path(namespace)), Some(body)).await
    }
}
