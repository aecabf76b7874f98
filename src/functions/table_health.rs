//! `table_health(['schema'])`

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType::{Float64, Int64, Utf8};
use datafusion::catalog::{SchemaProvider, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{Result, TableReference, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::TableType;
use futures::{StreamExt, stream};
use itertools::Itertools;

use super::computed::{Computed, rounded};
use super::file_report::Row;
use super::source::text_argument;
use crate::ops::Health;
use crate::runtime::{ErrorKind, message_of};
use crate::scan::IcebergProvider;
use crate::transaction::in_session;

const TABLES_AT_ONCE: usize = 4;

#[derive(Debug)]
pub(super) struct TableHealth;

impl TableFunctionImpl for TableHealth {
    fn call_with_args(&self, args: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let Ok(schema) = args.exprs().iter().at_most_one() else {
            return plan_err!("table_health takes the name of one schema, or nothing for the session's own");
        };
        let schema = schema.map(|name| text_argument("table_health", "a schema's name", Some(name))).transpose()?;
        let columns = [
            ("table_name", Utf8),
            ("files", Int64),
            ("small_files", Int64),
            ("deleted_share", Float64),
            ("overlap", Float64),
            ("snapshots", Int64),
            ("manifests", Int64),
            ("needs", Utf8),
            ("error", Utf8),
        ];
        let arguments = schema.into_iter().map(String::from).collect();
        Ok(Computed::table(&columns, arguments, |state, schema| Box::pin(rows(state, schema.first()))))
    }
}

async fn rows(state: &SessionState, schema: Option<&String>) -> Result<Vec<Row>> {
    let levels = schema.map(|schema| TableReference::parse_str(schema).to_vec()).unwrap_or_default();
    let name_of = |table: &str| match levels.as_slice() {
        [] => TableReference::bare(table),
        [schema] => TableReference::partial(&**schema, table),
        [catalog, schema @ ..] => TableReference::full(&**catalog, schema.join("."), table),
    };
    let Ok(tables) = state.schema_for_ref(name_of("")) else {
        let name = schema.unwrap_or(&state.config_options().catalog.default_schema);
        return ErrorKind::NotFound.fail(format!("there is no schema \"{name}\""));
    };
    let names = tables.table_names().into_iter().sorted().map(|table| name_of(&table));
    let rows = names.map(|name| row(state, tables.as_ref(), name)).collect_vec();
    Ok(stream::iter(rows).buffered(TABLES_AT_ONCE).collect::<Vec<_>>().await.into_iter().flatten().collect())
}

/// `None` for what is no Iceberg table.
async fn row(state: &SessionState, schema: &dyn SchemaProvider, name: TableReference) -> Option<Row> {
    let health = async {
        let table = schema.table(name.table()).await?.filter(|table| table.table_type() == TableType::Base);
        let Some(table) = table.as_ref().and_then(|table| table.downcast_ref::<IcebergProvider>()) else {
            return Ok(None);
        };
        Health::of(&in_session(table, state.config_options()).current().await?).await.map(Some)
    };
    let outcome = health.await.transpose()?;
    let health = outcome.as_ref().ok();
    let count = |of: fn(&Health) -> usize| health.map(|health| of(health) as i64).into();
    let needs = health.into_iter().flat_map(|own| [("OPTIMIZE", own.needs_optimize), ("VACUUM", own.needs_vacuum)]);
    let needs =
        needs.filter(|(_, is_due)| *is_due).map(|(verb, _)| format!("{verb} {}", name.to_quoted_string())).join("; ");
    Some(vec![
        name.table().into(),
        count(|own| own.files),
        count(|own| own.small_files),
        rounded(health.map(|own| own.deleted_share)),
        rounded(health.and_then(|own| own.overlap)),
        count(|own| own.snapshots),
        count(|own| own.manifests),
        Some(needs.as_str()).filter(|needs| !needs.is_empty()).into(),
        outcome.as_ref().err().map(message_of).as_deref().into(),
    ])
}
