//! The lists of catalogs, schemas, tables and views.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::catalog::CatalogProvider;
use datafusion::common::{Result, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::TableType;
use glob::{MatchOptions, Pattern};
use itertools::Itertools;

use super::texts::texts;
use crate::planner::{IcebergCatalog, IcebergNamespace};
use crate::runtime::{ErrorKind, TEMPORARY_CATALOG};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wanted {
    Catalogs,
    Schemas,
    Tables,
    Views,
    /// Spark's `SHOW TABLE EXTENDED`.
    Extended,
    Current,
}

pub(in crate::sql) struct Listing {
    pub(super) wanted: Wanted,
    /// The name after `IN`.
    pub(super) place: Vec<String>,
    pub(super) pattern: Option<String>,
}

struct Entry {
    catalog: String,
    schema: String,
    name: String,
    kind: TableType,
    is_iceberg: bool,
}

impl Listing {
    pub(super) async fn run(self, state: &SessionState) -> Result<RecordBatch> {
        let defaults = &state.config_options().catalog;
        match (self.wanted, self.place.as_slice()) {
            (Wanted::Current, _) => {
                texts(["catalog", "namespace"], [[defaults.default_catalog.clone(), defaults.default_schema.clone()]])
            }
            (Wanted::Catalogs, _) => {
                let names = state.catalog_list().catalog_names().into_iter().filter(|name| name != TEMPORARY_CATALOG);
                texts(["catalog"], names.filter(|name| self.takes(name)).sorted().map(|name| [name]))
            }
            (Wanted::Schemas, place) => {
                let (catalog, parent) = self.divided(state, place, true);
                let prefix = if parent.is_empty() { parent } else { parent + "." };
                let names = schemas_of(&catalog_named(state, &catalog)?).await?.into_iter();
                texts(
                    ["namespace"],
                    names.filter(|name| name.starts_with(&prefix) && self.takes(name)).map(|name| [name]),
                )
            }
            (Wanted::Extended, _) => {
                let row = |Entry { catalog, schema, name, kind, is_iceberg }| {
                    let (is_view, is_temporary) = (kind == TableType::View, catalog == TEMPORARY_CATALOG);
                    let schema = if is_temporary { String::new() } else { schema };
                    let provider = if is_iceberg && !is_view { "Provider: iceberg\n" } else { "" };
                    let kind = if is_view { "VIEW" } else { "MANAGED" };
                    let information = format!("Database: {schema}\nTable: {name}\nType: {kind}\n{provider}");
                    [schema, name, is_temporary.to_string(), information]
                };
                texts(
                    ["namespace", "tableName", "isTemporary", "information"],
                    self.entries(state).await?.into_iter().map(row),
                )
            }
            (Wanted::Tables | Wanted::Views, _) => {
                let row = |Entry { catalog, schema, name, kind, .. }| {
                    let is_stored = catalog != TEMPORARY_CATALOG;
                    let kind = match (kind, is_stored) {
                        (TableType::View, true) => "VIEW",
                        (TableType::View, false) => "TEMPORARY VIEW",
                        (TableType::Base, true) => "BASE TABLE",
                        _ => "LOCAL TEMPORARY",
                    };
                    [is_stored.then_some(catalog), is_stored.then_some(schema), Some(name), Some(kind.into())]
                };
                let entries = self.entries(state).await?.into_iter();
                let rows =
                    entries.filter(|entry| self.wanted == Wanted::Tables || entry.kind == TableType::View).map(row);
                texts(["table_catalog", "table_schema", "table_name", "table_type"], rows)
            }
        }
    }

    /// A catalog, and a schema or nothing. One word is a catalog if there is one, and it is wanted or no schema has that name.
    fn divided(&self, state: &SessionState, place: &[String], wants_catalog: bool) -> (String, String) {
        let (catalogs, default) = (state.catalog_list(), &state.config_options().catalog.default_catalog);
        let is_schema =
            |name: &str| !wants_catalog && catalogs.catalog(default).is_some_and(|own| own.schema(name).is_some());
        match place {
            [catalog, levels @ ..]
                if catalogs.catalog(catalog).is_some() && (!levels.is_empty() || !is_schema(catalog)) =>
            {
                (catalog.clone(), levels.join("."))
            }
            levels => (default.clone(), levels.join(".")),
        }
    }

    /// Without a place, `SHOW TABLES` is about all catalogs, and Spark's form about the current schema.
    async fn entries(&self, state: &SessionState) -> Result<Vec<Entry>> {
        let places = match self.divided(state, &self.place, false) {
            _ if self.place.is_empty() && self.wanted != Wanted::Extended => {
                state.catalog_list().catalog_names().into_iter().sorted().map(|name| (name, String::new())).collect()
            }
            (catalog, _) if self.place.is_empty() => {
                vec![(catalog, state.config_options().catalog.default_schema.clone())]
            }
            place => vec![place],
        };
        let mut entries = vec![];
        for (catalog_name, only) in places {
            let catalog = catalog_named(state, &catalog_name)?;
            for schema_name in if only.is_empty() { schemas_of(&catalog).await? } else { vec![only] } {
                let Some(schema) = catalog.schema(&schema_name) else {
                    // dbt knows a missing schema by this mark.
                    return ErrorKind::NotFound
                        .fail(format!("there is no schema \"{schema_name}\" [SCHEMA_NOT_FOUND]"));
                };
                let own = schema.downcast_ref::<IcebergNamespace>();
                let mut listed = vec![];
                if let Some(own) = own {
                    listed = own.listing().await?;
                }
                for name in own.map_or_else(|| schema.table_names(), |_| vec![]).into_iter().sorted() {
                    listed.extend(schema.table_type(&name).await?.map(|kind| (name, kind)));
                }
                entries.extend(listed.into_iter().filter(|(name, _)| self.takes(name)).map(|(name, kind)| Entry {
                    catalog: catalog_name.clone(),
                    schema: schema_name.clone(),
                    is_iceberg: own.is_some_and(|own| !own.is_temporary(&name)),
                    name,
                    kind,
                }));
            }
        }
        Ok(entries)
    }

    /// As in Spark, `*` stands for any text and `|` divides patterns. SQL's `%` works too.
    fn takes(&self, name: &str) -> bool {
        let options = MatchOptions { case_sensitive: false, ..MatchOptions::new() };
        let matches = |pattern: &str| {
            let glob = pattern
                .trim()
                .split(['*', '%'])
                .map(Pattern::escape)
                .join("*")
                .chars()
                .dedup_by(|a, b| *a == '*' && a == b)
                .collect::<String>();
            Pattern::new(&glob).is_ok_and(|glob| glob.matches_with(name, options))
        };
        self.pattern.as_ref().is_none_or(|patterns| patterns.split('|').any(matches))
    }
}

fn catalog_named(state: &SessionState, name: &str) -> Result<Arc<dyn CatalogProvider>> {
    state.catalog_list().catalog(name).map_or_else(|| plan_err!("there is no catalog \"{name}\""), Ok)
}

async fn schemas_of(catalog: &Arc<dyn CatalogProvider>) -> Result<Vec<String>> {
    let names = match catalog.downcast_ref::<IcebergCatalog>() {
        Some(own) => own.catalog.namespaces().await?,
        None => catalog.schema_names(),
    };
    Ok(names.into_iter().sorted().collect())
}
