//! What a table does through the typed API. What takes expressions goes through SQL, which `table.py` writes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use datafusion_serac::datafusion::common::{Result, TableReference, internal_err, plan_err};
use datafusion_serac::{AsOf, SeracContext, Term};
use pyo3::prelude::*;

use crate::call::to_json;
use crate::rows::Rows;
use crate::schema::Schema;
use crate::session::Session;

type Name = (String, String, String);
/// A transform, its number if it takes one, and a column.
type PlainTerm = (String, i32, Vec<String>);

#[derive(FromPyObject)]
enum Version {
    Snapshot(i64),
    Reference(String),
    TimeMs((i64,)),
}

impl From<Version> for AsOf {
    fn from(version: Version) -> Self {
        match version {
            Version::Snapshot(id) => Self::Snapshot(id),
            Version::Reference(name) => Self::Reference(name),
            Version::TimeMs((ms,)) => Self::TimeMs(ms),
        }
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Definition {
    schema: Option<Py<Schema>>,
    query: Option<String>,
    partition_by: Vec<PlainTerm>,
    cluster_by: Vec<Vec<String>>,
    properties: BTreeMap<String, String>,
    replace: bool,
    if_not_exists: bool,
}

#[pyclass(frozen)]
pub(crate) struct Table {
    session: Py<Session>,
    name: TableReference,
    branch: Option<String>,
    writer: Option<(String, i64)>,
}

fn reference((catalog, schema, table): Name) -> TableReference {
    TableReference::full(catalog, schema, table)
}

fn term((transform, number, column): PlainTerm) -> Result<Term> {
    Ok(match transform.as_str() {
        "identity" => column.into(),
        "year" => Term::year(column),
        "month" => Term::month(column),
        "day" => Term::day(column),
        "hour" => Term::hour(column),
        "bucket" => Term::bucket(number, column),
        "truncate" => Term::truncate(number, column),
        other => return plan_err!("unknown transform '{other}'"),
    })
}

impl Table {
    fn with<T: Send + 'static, F: Future<Output = Result<T>> + Send>(
        &self,
        py: Python,
        work: impl FnOnce(datafusion_serac::Table) -> F + Send + 'static,
    ) -> PyResult<T> {
        let (call, context) = self.session.get().call()?;
        let (name, branch, writer) = (self.name.clone(), self.branch.clone(), self.writer.clone());
        call.run(py, async move {
            let table = context.serac_table(name).await?;
            let table = branch.map_or(table.clone(), |branch| table.on_branch(branch));
            work(writer.map_or(table.clone(), |(id, version)| table.as_writer(id, version))).await
        })
    }
}

#[pymethods]
impl Table {
    #[new]
    fn new(session: Py<Session>, name: Name, branch: Option<String>, writer: Option<(String, i64)>) -> Self {
        Self { session, name: reference(name), branch, writer }
    }

    fn create(&self, py: Python, definition: Definition) -> PyResult<()> {
        let ((call, context), name) = (self.session.get().call_with_own_sql()?, self.name.clone());
        let schema = definition.schema.as_ref().map(|schema| Arc::clone(&schema.get().0));
        call.run(py, async move {
            let terms = definition.partition_by.into_iter().map(term).collect::<Result<Vec<_>>>()?;
            let mut table = context.create_serac_table(name).partition_by(terms).cluster_by(definition.cluster_by);
            table = definition.properties.into_iter().fold(table, |table, (key, value)| table.property(key, value));
            table = if definition.replace { table.or_replace() } else { table };
            table = if definition.if_not_exists { table.if_not_exists() } else { table };
            if let Some(schema) = schema {
                table = table.schema(schema);
            }
            if let Some(query) = definition.query {
                table = table.rows(context.serac_sql(&query).await?);
            }
            table.await.map(drop)
        })
    }

    fn register(&self, py: Python, metadata_file: String) -> PyResult<()> {
        let ((call, context), name) = (self.session.get().call()?, self.name.clone());
        call.run(py, async move { context.register_serac_table(name, &metadata_file).await.map(drop) })
    }

    fn schema(&self, py: Python) -> PyResult<Schema> {
        self.with(py, async |table| table.schema().await.map(Schema))
    }

    /// A part of the metadata, as JSON.
    fn describe(&self, py: Python, part: String) -> PyResult<String> {
        self.with(py, async move |table| match part.as_str() {
            "properties" => to_json(&table.properties().await?),
            "location" => to_json(&table.location().await?),
            "format_version" => to_json(&table.format_version().await?),
            "identifier_fields" => to_json(&table.identifier_fields().await?),
            "snapshots" => to_json(&table.snapshots().await?),
            "current_snapshot" => to_json(&table.current_snapshot().await?),
            "references" => to_json(&table.references().await?),
            "writer_versions" => to_json(&table.writer_versions().await?),
            other => internal_err!("a table has no {other}"),
        })
    }

    fn changes(&self, py: Python, after: Option<Version>, up_to: Option<Version>) -> PyResult<Rows> {
        let observer = self.session.get().observer();
        self.with(py, async move |table| {
            let changes = after.into_iter().fold(table.changes(), |changes, version| changes.after(version.into()));
            let changes = up_to.into_iter().fold(changes, |changes, version| changes.up_to(version.into()));
            Rows::of(changes.await?, observer).await
        })
    }

    fn vacuum(
        &self,
        py: Python,
        retain: Option<Duration>,
        retain_last: Option<u32>,
        orphans_older_than: Option<Duration>,
        is_dry_run: bool,
    ) -> PyResult<String> {
        self.with(py, async move |table| {
            let vacuum = retain.into_iter().fold(table.vacuum(), |vacuum, age| vacuum.retain(age));
            let vacuum = retain_last.into_iter().fold(vacuum, |vacuum, count| vacuum.retain_last(count));
            let vacuum = orphans_older_than.into_iter().fold(vacuum, |vacuum, age| vacuum.orphans_older_than(age));
            if is_dry_run { to_json(&vacuum.dry_run().await?) } else { to_json(&vacuum.await?) }
        })
    }

    fn restore(&self, py: Python, version: Version) -> PyResult<()> {
        self.with(py, async |table| table.restore(version.into()).await)
    }

    fn roll_back(&self, py: Python, version: Version) -> PyResult<()> {
        self.with(py, async |table| table.roll_back(version.into()).await)
    }

    fn set_current(&self, py: Python, version: Version) -> PyResult<()> {
        self.with(py, async |table| table.set_current(version.into()).await)
    }

    fn create_reference(&self, py: Python, name: String, version: Option<Version>, is_tag: bool) -> PyResult<()> {
        self.with(py, async move |table| {
            let (alter, version) = (table.alter(), version.map(AsOf::from));
            if is_tag { alter.create_tag(name, version) } else { alter.create_branch(name, version) }.await
        })
    }

    fn fast_forward(&self, py: Python, branch: String, to: String) -> PyResult<()> {
        self.with(py, async |table| table.fast_forward(branch, to).await)
    }

    fn cherry_pick(&self, py: Python, snapshot_id: i64) -> PyResult<i64> {
        self.with(py, async move |table| table.cherry_pick(snapshot_id).await)
    }

    fn add_files(
        &self,
        py: Python,
        path: String,
        partition: BTreeMap<String, String>,
        verifies: bool,
    ) -> PyResult<String> {
        self.with(py, async move |table| {
            let files =
                partition.into_iter().fold(table.add_files(path), |files, (key, value)| files.partition(key, value));
            to_json(&if verifies { files.verify_values() } else { files }.await?)
        })
    }

    fn rewrite_manifests(&self, py: Python) -> PyResult<String> {
        self.with(py, async |table| to_json(&table.rewrite_manifests().await?))
    }

    fn rewrite_position_deletes(&self, py: Python) -> PyResult<String> {
        self.with(py, async |table| to_json(&table.rewrite_position_deletes().await?))
    }

    fn cluster_for_queries(&self, py: Python, query: String) -> PyResult<String> {
        let (_, context) = self.session.get().call_with_own_sql()?;
        self.with(py, async move |table| to_json(&table.cluster_for_queries(context.serac_sql(&query).await?).await?))
    }

    fn rename(&self, py: Python, name: Name) -> PyResult<()> {
        self.with(py, async |table| table.rename(reference(name)).await.map(drop))
    }
}
