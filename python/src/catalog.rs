//! Catalogs: those of the user's configuration, and those that Python code stands in for.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion_serac::datafusion::common::{DataFusionError, Result};
use datafusion_serac::{Catalog, CommitOutcome, ConfiguredCatalogs, Location, TableCommit, TableName};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::errors::{from_exception, raise};

/// All names, and the default one.
#[pyfunction]
pub(crate) fn configured_names() -> PyResult<(Vec<String>, Option<String>)> {
    let all = ConfiguredCatalogs::load().map_err(raise)?;
    Ok((all.names().map(String::from).collect(), all.default_name().map(String::from)))
}

#[pyfunction]
pub(crate) fn configured_properties(name: &str) -> PyResult<BTreeMap<String, String>> {
    ConfiguredCatalogs::load().and_then(|all| all.properties(name)).map_err(raise)
}

/// An `Adapter` of `_pyiceberg.py`.
pub(crate) struct PythonCatalog {
    address: String,
    adapter: Arc<Py<PyAny>>,
}

type PlainLocation = (String, HashMap<String, String>);

#[derive(FromPyObject)]
enum PlainOutcome {
    HasWon(bool),
    Refusal(Py<PyAny>),
}

fn location((url, properties): PlainLocation) -> Location {
    Location::from(url).with_properties(properties)
}

impl PythonCatalog {
    pub(crate) fn new(address: String, adapter: Py<PyAny>) -> Self {
        Self { address, adapter: adapter.into() }
    }

    async fn ask<T: for<'py> FromPyObjectOwned<'py> + Send + 'static>(
        &self,
        method: &'static str,
        texts: &[&str],
    ) -> Result<T> {
        let (adapter, texts) = (Arc::clone(&self.adapter), Vec::from_iter(texts.iter().map(|text| text.to_string())));
        let call = move |py: Python| {
            let reply =
                || adapter.bind(py).call_method1(method, PyTuple::new(py, texts)?)?.extract::<T>().map_err(Into::into);
            reply().map_err(|error: PyErr| from_exception(error.value(py)))
        };
        let reply = tokio::task::spawn_blocking(|| Python::attach(call)).await;
        reply.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?
    }

    async fn tell(&self, method: &'static str, texts: &[&str]) -> Result<()> {
        self.ask::<Option<bool>>(method, texts).await.map(drop)
    }
}

#[async_trait]
impl Catalog for PythonCatalog {
    fn address(&self) -> String {
        self.address.clone()
    }

    async fn namespaces(&self) -> Result<Vec<String>> {
        self.ask("namespaces", &[]).await
    }

    async fn has_namespace(&self, namespace: &str) -> Result<bool> {
        self.ask("has_namespace", &[namespace]).await
    }

    async fn tables(&self, namespace: &str) -> Result<Vec<String>> {
        self.ask("tables", &[namespace]).await
    }

    async fn metadata_file(&self, table: &TableName) -> Result<Option<Location>> {
        Ok(self.ask::<Option<_>>("metadata_file", &[&table.namespace, &table.name]).await?.map(location))
    }

    async fn commit(&self, commit: &TableCommit) -> Result<CommitOutcome> {
        let table = commit.table();
        Ok(match self.ask("commit", &[&table.namespace, &table.name, &commit.request_json()]).await? {
            PlainOutcome::HasWon(true) => CommitOutcome::Committed,
            PlainOutcome::HasWon(false) => CommitOutcome::Lost,
            PlainOutcome::Refusal(cause) => CommitOutcome::Refused(Python::attach(|py| from_exception(cause.bind(py)))),
        })
    }

    async fn register_table(&self, table: &TableName, metadata_file: &str) -> Result<()> {
        self.tell("register_table", &[&table.namespace, &table.name, metadata_file]).await
    }

    async fn new_table_folder(&self, table: &TableName) -> Result<Location> {
        self.ask("new_table_folder", &[&table.namespace, &table.name]).await.map(location)
    }

    async fn create_namespace(&self, namespace: &str) -> Result<()> {
        self.tell("create_namespace", &[namespace]).await
    }

    async fn drop_namespace(&self, namespace: &str) -> Result<()> {
        self.tell("drop_namespace", &[namespace]).await
    }

    async fn drop_table(&self, table: &TableName) -> Result<()> {
        self.tell("drop_table", &[&table.namespace, &table.name]).await
    }

    async fn rename_table(&self, from: &TableName, to: &TableName) -> Result<()> {
        self.tell("rename_table", &[&from.namespace, &from.name, &to.namespace, &to.name]).await
    }
}

impl fmt::Debug for PythonCatalog {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.address)
    }
}
