//! From a table function's text argument to a table, or to Parquet files.

use std::sync::Arc;

use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, TableReference, plan_datafusion_err, plan_err};
use datafusion::datasource::listing::ListingTable;
use datafusion::execution::SessionState;
use datafusion::logical_expr::Expr;
use itertools::Itertools;
use object_store::ObjectMeta;

use crate::catalog::table_at;
use crate::iceberg::{DataFile, Predicate, TableVersion};
use crate::load::FileOptions;
use crate::runtime::or_temporary;
use crate::runtime::{ErrorKind, SeracOptions};
use crate::scan::IcebergProvider;
use crate::storage::{Object, Storage, files_at, is_glob, listed};
use crate::transaction::in_session;

pub(super) struct SourceFile {
    pub(super) name: String,
    pub(super) object: Object,
    pub(super) size: u64,
    /// The table that lists the file, and what it says of it.
    pub(super) entry: Option<(Arc<TableVersion>, Arc<DataFile>)>,
}

pub(super) fn text_argument<'a>(function: &str, what: &str, argument: Option<&'a Expr>) -> Result<&'a str> {
    let text = argument.and_then(Expr::as_literal).and_then(|value| value.try_as_str()?);
    text.ok_or_else(|| plan_datafusion_err!("{function} takes {what} as text in single quotes"))
}

pub(super) fn state_of(session: &dyn Session) -> Result<&SessionState> {
    session.as_any().downcast_ref().ok_or_else(|| plan_datafusion_err!("Serac's table functions need a SessionState"))
}

/// The name is read as SQL would read it, and failing that as it stands.
pub(super) async fn find_table(state: &SessionState, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
    for reference in [TableReference::parse_str(name), TableReference::bare(name)] {
        let reference = or_temporary(state, reference);
        if let Ok(schema) = state.schema_for_ref(reference.clone())
            && schema.table_exist(reference.table())
        {
            return schema.table(reference.table()).await;
        }
    }
    Ok(branch_named(state, &TableReference::parse_str(name)).await?.map(|table| Arc::new(table) as _))
}

pub(super) async fn current_version(state: &SessionState, name: &str) -> Result<Arc<TableVersion>> {
    match find_table(state, name).await?.as_ref().and_then(|table| table.downcast_ref::<IcebergProvider>()) {
        Some(table) => in_session(table, state.config_options()).current().await,
        None => plan_err!("'{name}' is not an Iceberg table"),
    }
}

/// Reads a name as Spark's `table.branch_name`, whose table stands where a schema would.
pub(crate) async fn branch_named(state: &SessionState, name: &TableReference) -> Result<Option<IcebergProvider>> {
    let Some(branch) = name.table().strip_prefix("branch_") else { return Ok(None) };
    Ok(owner_of(state, name).await?.map(|table| table.on_branch(branch)))
}

/// The table that stands where the name's schema would.
pub(crate) async fn owner_of(state: &SessionState, name: &TableReference) -> Result<Option<IcebergProvider>> {
    let Some(owner) = name.schema() else { return Ok(None) };
    let owner = match (name.catalog(), owner.rsplit_once('.')) {
        (Some(catalog), Some((schema, table))) => TableReference::full(catalog, schema, table),
        (Some(schema), None) => TableReference::partial(schema, owner),
        (None, _) => or_temporary(state, TableReference::bare(owner)),
    };
    let Ok(schema) = state.schema_for_ref(owner.clone()) else { return Ok(None) };
    let table = schema.table(owner.table()).await?;
    Ok(table.and_then(|table| table.downcast_ref::<IcebergProvider>().cloned()))
}

/// A table, or else files. Other formats than Parquet are read only where `FROM 'path'` may read them.
pub(super) async fn rows_of(state: &SessionState, source: &str) -> Result<Arc<dyn TableProvider>> {
    if let Some(table) = find_table(state, source).await? {
        return Ok(table);
    }
    match table_in_folder(state, source).await? {
        Some(table) => Ok(table),
        None if files_at(state, source).await?.files.is_empty() => {
            ErrorKind::NotFound.fail(format!("there is no table {source}, and no file at that path"))
        }
        None if SeracOptions::of(state.config_options()).file_tables => {
            crate::load::open(state, source, FileOptions::default()).await
        }
        None => crate::load::open_parquet(state, source).await,
    }
}

pub(crate) async fn table_in_folder(state: &SessionState, path: &str) -> Result<Option<Arc<dyn TableProvider>>> {
    let Ok(home) = table_at(Storage::of(state.runtime_env()), path) else { return Ok(None) };
    let Some(table) = home.find(None).await? else { return Ok(None) };
    Ok(Some(Arc::new(IcebergProvider::new(path, home, table)?)))
}

/// In order of their names.
pub(super) async fn parquet_files(state: &SessionState, source: &str) -> Result<Vec<SourceFile>> {
    let mut files = Vec::new();
    match find_table(state, source).await? {
        None => {
            let is_parquet = |file: &Object| {
                file.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("parquet"))
            };
            let found = files_at(state, source).await?.files;
            let is_named = found.len() == 1 || is_glob(source);
            files.extend(found.into_iter().filter(|(file, _)| is_named || is_parquet(file)).map(unlisted));
            if files.is_empty() {
                return ErrorKind::NotFound.fail(format!(
                    "'{source}' is not a table, a Parquet file, or a folder or glob with files named *.parquet"
                ));
            }
        }
        Some(provider) => match (provider.downcast_ref::<IcebergProvider>(), provider.downcast_ref::<ListingTable>()) {
            (Some(iceberg), _) => {
                let table = in_session(iceberg, state.config_options()).current().await?;
                for live in table.files(&Predicate::TRUE).await? {
                    let (name, size) = (live.file.path.clone(), live.file.size);
                    files.push(SourceFile {
                        object: table.object(&name)?,
                        name,
                        size,
                        entry: Some((Arc::clone(&table), live.file)),
                    });
                }
            }
            (_, Some(listing)) => {
                for url in listing.table_paths() {
                    files
                        .extend(listed(state, url, &listing.options().file_extension).await?.into_iter().map(unlisted));
                }
            }
            _ => return plan_err!("table {source} is not stored in Parquet files"),
        },
    }
    Ok(files.into_iter().sorted_by(|a, b| a.name.cmp(&b.name)).collect())
}

fn unlisted((object, meta): (Object, ObjectMeta)) -> SourceFile {
    SourceFile { name: object.location(), object, size: meta.size, entry: None }
}
