//! `t VERSION AS OF …`, `t TIMESTAMP AS OF …`, `t.branch_b`, and the other table names that DataFusion cannot resolve.
//!
//! Before parsing, the clause becomes a last part of the table's name. After it, that name is
//! pointed at a catalog that only this statement sees, where the table has its own name again.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList, MemorySchemaProvider,
    SchemaProvider, TableProvider,
};
use datafusion::common::{DFSchema, Result, ScalarValue, TableReference, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{ExprSchemable, cast};
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{Ident, ObjectName, VisitMut};
use datafusion::sql::sqlparser::dialect::Dialect;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::parser::{SqlParser, join_namespace};
use super::parser::{dialect, tokenize};
use super::table_names::{each_table_name, quoted_name};
use super::walk::{Part, each_part_of};
use super::words::is_word;
use super::words::normalize;
use crate::functions::owner_of;
use crate::iceberg::AsOf;
use crate::planner::{IcebergNamespace, constant_value, find_iceberg_table, iceberg_table};
use crate::runtime::ErrorKind;
use crate::runtime::{TEMPORARY_CATALOG, or_temporary};
use crate::scan::{MetadataKind, MetadataTable};
use crate::transaction::in_session;
use datafusion::sql::sqlparser::ast::ObjectNamePart;
use datafusion::sql::sqlparser::ast::Query;

/// No one can type it unquoted.
const MARK: &str = "as of ";
const OWN_CATALOG: &str = "$statement";

/// A whole text that is one query.
pub(super) fn parse_query(state: &SessionState, sql: &str) -> Result<Box<Query>> {
    let dialect = dialect(state)?;
    let tokens = mark_versions(state, dialect.as_ref(), tokenize(state, dialect.as_ref(), sql)?)?;
    let mut parser = SqlParser::new(state, dialect.as_ref(), tokens)?;
    let query = parser.inner.parser.parse_query()?;
    parser.end().map(|()| query)
}

pub(super) fn mark_versions(
    state: &SessionState,
    dialect: &dyn Dialect,
    mut tokens: Vec<TokenWithSpan>,
) -> Result<Vec<TokenWithSpan>> {
    let mut at = 2;
    while at + 3 < tokens.len() && !is_word(&tokens[0], "RESTORE") {
        let start = if is_word(&tokens[at - 1], "FOR") { at - 1 } else { at };
        // In `SELECT version AS of FROM t`, it is a column with an alias.
        let is_clause = is_word(&tokens[at + 1], "AS")
            && is_word(&tokens[at + 2], "OF")
            && matches!(tokens[start - 1].token, Token::Word(_))
            && !is_word(&tokens[start - 1], "SELECT");
        if is_clause {
            let mut parser = SqlParser::new(state, dialect, tokens[at..].to_vec())?;
            if let Some(version) = parser.as_of()? {
                let mark = Token::make_word(&format!("{MARK}{}", serde_json::json!(version)), None);
                let (end, span) = ((at + parser.inner.parser.index()).min(tokens.len()), tokens[at].span);
                tokens.splice(start..end, [Token::Period, mark].map(|token| TokenWithSpan::new(token, span)));
            }
        }
        at += 1;
    }
    Ok(tokens)
}

impl SqlParser<'_> {
    pub(super) fn as_of(&mut self) -> Result<Option<AsOf>> {
        if self.takes("VERSION AS OF") || self.takes("SYSTEM_VERSION AS OF") {
            return self.version().map(Some);
        }
        let is_time = self.takes("TIMESTAMP AS OF") || self.takes("SYSTEM_TIME AS OF");
        is_time.then(|| self.time_ms().map(AsOf::TimeMs)).transpose()
    }

    pub(super) fn version(&mut self) -> Result<AsOf> {
        let sign = if self.takes_token(Token::Minus) { "-" } else { "" };
        let version = match self.peek() {
            Token::Number(digits, _) => format!("{sign}{digits}").parse().ok().map(AsOf::Snapshot),
            Token::SingleQuotedString(name) if sign.is_empty() => Some(AsOf::Reference(name)),
            _ => None,
        };
        let Some(version) = version else { return self.expected("a snapshot id, or a branch or tag in single quotes") };
        self.inner.parser.advance_token();
        Ok(version)
    }

    /// A time without a zone is in the session's.
    pub(super) fn time_ms(&mut self) -> Result<i64> {
        let (sql, schema) = (self.expression(0)?, Arc::new(DFSchema::empty()));
        let time = self.state.create_logical_expr_from_sql_expr(sql.clone(), &schema)?;
        let is_number = time.get_type(&schema).is_ok_and(|of| of.is_numeric());
        let zone = self.state.config_options().execution.time_zone.as_deref().unwrap_or("+00:00");
        match constant_value(
            cast(time, DataType::Timestamp(TimeUnit::Millisecond, Some(zone.into()))),
            self.state.config_options(),
        ) {
            Ok(Some(ScalarValue::TimestampMillisecond(Some(ms), _))) if !is_number => Ok(ms),
            _ => plan_err!("expected a constant time such as '2026-01-31 12:00:00', not {sql}"),
        }
    }
}

/// `state` is the statement's own copy.
pub(super) async fn resolve_names(state: &mut SessionState, statement: &mut impl VisitMut) -> Result<()> {
    let folds = state.config_options().sql_parser.enable_ident_normalization;
    point_at_temporaries(state, statement)?;
    let branches = branches_in(state, statement).await?;
    let mut wanted: Vec<(TableReference, Option<AsOf>)> = Vec::new();
    each_part_of(statement, &mut |part| {
        let Part::TableName(name) = part else { return };
        let mark = name.0.last().and_then(|part| part.as_ident()).filter(|part| part.quote_style.is_none());
        let version = mark.and_then(|part| serde_json::from_str(part.value.strip_prefix(MARK)?).ok());
        name.0.pop_if(|_| version.is_some());
        join_namespace(state, name);
        if let Ok(table) = object_name_to_table_reference(name.clone(), folds)
            && (version.is_some() || branches.contains_key(&table) || is_foreign_metadata_table(state, &table))
        {
            let own_name = branches.get(&table).map_or(table.table(), String::as_str);
            let parts = [OWN_CATALOG, &wanted.len().to_string(), own_name];
            *name = ObjectName::from(parts.map(|part| Ident::with_quote('"', part)).to_vec());
            wanted.push((table, version));
        }
    })?;
    if wanted.is_empty() {
        return Ok(());
    }
    let own = MemoryCatalogProvider::new();
    for (index, (name, version)) in wanted.into_iter().enumerate() {
        let schema = MemorySchemaProvider::new();
        schema.register_table(
            branches.get(&name).map_or(name.table(), String::as_str).into(),
            open(state, &name, version).await?,
        )?;
        own.register_schema(&index.to_string(), Arc::new(schema))?;
    }
    let (shared, catalogs) = (Arc::clone(state.catalog_list()), MemoryCatalogProviderList::new());
    for name in shared.catalog_names() {
        shared.catalog(&name).map(|catalog| catalogs.register_catalog(name, catalog));
    }
    catalogs.register_catalog(OWN_CATALOG.into(), Arc::new(own));
    state.register_catalog_list(Arc::new(catalogs));
    Ok(())
}

fn point_at_temporaries(state: &SessionState, statement: &mut impl VisitMut) -> Result<()> {
    if state.catalog_list().catalog(TEMPORARY_CATALOG).is_none() {
        return Ok(());
    }
    each_table_name(state, statement, &mut |name| {
        let version = take_version(name);
        if let [ObjectNamePart::Identifier(only)] = name.0.as_slice()
            && let meant @ TableReference::Full { .. } =
                or_temporary(state, TableReference::bare(normalize(state, only)))
        {
            *name = quoted_name(&meant);
        }
        name.0.extend(version);
        Ok(())
    })
}

/// Takes off the part that an `AS OF` has become.
pub(super) fn take_version(name: &mut ObjectName) -> Option<ObjectNamePart> {
    name.0.pop_if(|last| last.as_ident().is_some_and(|last| last.quote_style.is_none() && last.value.starts_with(MARK)))
}

/// The names of the form `table.branch_name` or `table.snapshots`, each with the name that it has in the statement.
async fn branches_in(state: &SessionState, statement: &mut impl VisitMut) -> Result<HashMap<TableReference, String>> {
    let (folds, mut names, mut found) =
        (state.config_options().sql_parser.enable_ident_normalization, vec![], HashMap::new());
    each_part_of(statement, &mut |part| {
        if let Part::TableName(name) = part {
            let mut name = name.clone();
            take_version(&mut name);
            join_namespace(state, &mut name);
            names.extend(object_name_to_table_reference(name, folds));
        }
    })?;
    for name in names {
        let is_metadata = MetadataKind::named(name.table()).is_some();
        if (is_metadata || name.table().starts_with("branch_"))
            && !state.schema_for_ref(name.clone()).is_ok_and(|schema| schema.table_exist(name.table()))
            && let Some(table) = owner_of(state, &name).await?
        {
            found.insert(name.clone(), if is_metadata { name.table().into() } else { table.name });
        }
    }
    Ok(found)
}

/// An Iceberg catalog serves these itself, but an external table may stand in any.
fn is_foreign_metadata_table(state: &SessionState, name: &TableReference) -> bool {
    MetadataKind::split(name.table()).is_some()
        && state
            .schema_for_ref(name.clone())
            .is_ok_and(|schema| !schema.is::<IcebergNamespace>() && !schema.table_exist(name.table()))
}

/// A table or view, a branch, or a metadata table.
pub(super) async fn table_named(state: &SessionState, name: &TableReference) -> Result<Arc<dyn TableProvider>> {
    if let Ok(schema) = state.schema_for_ref(name.clone())
        && let Some(table) = schema.table(name.table()).await?
    {
        return Ok(table);
    }
    open(state, name, None).await.map_err(|error| match ErrorKind::of(&error) {
        // dbt knows a missing table by this mark.
        ErrorKind::NotFound => ErrorKind::NotFound.error(format!("there is no table {name} [TABLE_OR_VIEW_NOT_FOUND]")),
        _ => error,
    })
}

async fn open(state: &SessionState, name: &TableReference, version: Option<AsOf>) -> Result<Arc<dyn TableProvider>> {
    let (table, kind) = match (find_iceberg_table(state, name).await?, MetadataKind::split(name.table())) {
        (Some(table), _) => (table, None),
        (None, None) => match (owner_of(state, name).await?, MetadataKind::named(name.table())) {
            (Some(owner), kind @ Some(_)) => (owner, kind),
            _ => return ErrorKind::NotFound.fail(format!("there is no Iceberg table {name}")),
        },
        (None, Some((owner, kind))) => {
            let defaults = &state.config_options().catalog;
            let place = name.clone().resolve(&defaults.default_catalog, &defaults.default_schema);
            (iceberg_table(state, &TableReference::full(place.catalog, place.schema, owner)).await?, Some(kind))
        }
    };
    let table = match version {
        Some(version) => table.as_of(&*in_session(&table, state.config_options()).current().await?, &version)?,
        None => table,
    };
    Ok(match kind {
        Some(kind) => Arc::new(MetadataTable::new(table, kind)),
        None => Arc::new(table),
    })
}
