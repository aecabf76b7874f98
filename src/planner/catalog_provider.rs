//! A catalog of Iceberg tables as DataFusion sees it.

use datafusion::logical_expr::LogicalPlan;
use futures::future::OptionFuture;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProviderList, SchemaProvider, Session, TableProvider,
    TableProviderFactory,
};
use datafusion::common::{Result, TableReference, plan_err};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::execution::SessionState;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::{CreateExternalTable, LogicalPlanBuilder, TableType};
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::future::BoxFuture;
use itertools::Itertools;
use parking_lot::Mutex;

use super::create_table::create_table;
use super::stored_views::{OpenedTables, ViewReader, WrittenView};
use crate::catalog::TableName;
use crate::catalog::{CatalogBackend, table_at};
use crate::iceberg::ViewMetadata;
use crate::iceberg::{Field, TableDefinition, Type};
use crate::runtime::{ErrorKind, block_on};
use crate::scan::{IcebergProvider, MetadataKind, MetadataTable};
use crate::storage::Storage;
use crate::transaction::TransactionState;

#[derive(Clone, Debug)]
pub(crate) struct IcebergCatalog {
    pub(crate) catalog: Arc<dyn CatalogBackend>,
    runtime: Arc<RuntimeEnv>,
    /// Those that have been seen to exist.
    namespaces: Arc<Mutex<HashMap<String, Arc<InSession>>>>,
    /// In the copy that one statement of a transaction is planned with.
    transaction: Option<Arc<TransactionState>>,
    pub(super) opened: Weak<OpenedTables>,
    pub(super) folder: Option<Arc<OwnedFolder>>,
    reader: ViewReader,
}

/// It is deleted when it is dropped.
#[derive(Debug)]
pub(super) struct OwnedFolder(pub(super) PathBuf);

impl Drop for OwnedFolder {
    fn drop(&mut self) {
        // Most sessions have never made it.
        let _ = std::fs::remove_dir_all(&self.0);
    }
}

/// What a session has of a namespace beside what is stored.
#[derive(Debug, Default)]
struct InSession {
    /// External tables, and the views of plain `ctx.sql`, which last as long as the session.
    held: Mutex<HashMap<String, Arc<dyn TableProvider>>>,
    /// The stored views as they were last listed.
    listed_views: Mutex<Vec<String>>,
    created_views: Mutex<HashSet<String>>,
}

#[derive(Clone, Debug)]
pub(crate) struct IcebergNamespace {
    pub(crate) catalog: Arc<dyn CatalogBackend>,
    pub(crate) name: String,
    runtime: Arc<RuntimeEnv>,
    in_session: Arc<InSession>,
    reader: ViewReader,
    transaction: Option<Arc<TransactionState>>,
    opened: Weak<OpenedTables>,
}

/// DataFusion's listing hooks cannot fail, so a failure is logged and lists nothing.
fn or_nothing(names: Result<Vec<String>>) -> Vec<String> {
    names.inspect_err(|error| log::warn!("could not list the catalog: {error}")).unwrap_or_default()
}

impl IcebergCatalog {
    pub(super) fn new(name: &str, catalog: Arc<dyn CatalogBackend>, context: &SessionContext) -> Self {
        let (runtime, reader) = (context.runtime_env(), ViewReader::new(name, context));
        Self {
            catalog,
            runtime,
            namespaces: Arc::default(),
            transaction: None,
            opened: Weak::new(),
            folder: None,
            reader,
        }
    }

    pub(super) fn owning(self, folder: PathBuf) -> Self {
        Self { folder: Some(Arc::new(OwnedFolder(folder))), ..self }
    }

    /// One that is known to exist.
    pub(super) fn namespace(&self, name: &str) -> IcebergNamespace {
        let in_session = Arc::clone(self.namespaces.lock().entry(name.into()).or_default());
        IcebergNamespace { in_session, ..self.unchecked_namespace(name) }
    }

    fn unchecked_namespace(&self, name: &str) -> IcebergNamespace {
        IcebergNamespace {
            catalog: Arc::clone(&self.catalog),
            name: name.into(),
            runtime: Arc::clone(&self.runtime),
            in_session: Arc::default(),
            reader: self.reader.clone(),
            transaction: self.transaction.clone(),
            opened: self.opened.clone(),
        }
    }
}

/// Gives the tables the columns that they have in `transaction`. `state` is a statement's own copy.
pub(crate) fn see_catalogs_through(state: &mut SessionState, transaction: &Arc<TransactionState>) {
    let (shared, own) = (Arc::clone(state.catalog_list()), MemoryCatalogProviderList::new());
    for (name, catalog) in
        shared.catalog_names().into_iter().filter_map(|name| Some((name.clone(), shared.catalog(&name)?)))
    {
        let seen = catalog
            .downcast_ref::<IcebergCatalog>()
            .map(|own| IcebergCatalog { transaction: Some(Arc::clone(transaction)), ..own.clone() });
        own.register_catalog(name, seen.map_or(catalog, |seen| Arc::new(seen)));
    }
    state.register_catalog_list(Arc::new(own));
}

impl CatalogProvider for IcebergCatalog {
    fn schema_names(&self) -> Vec<String> {
        or_nothing(block_on(self.catalog.namespaces()))
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        let is_known = self.catalog.always_has(name) || self.namespaces.lock().contains_key(name);
        match if is_known { Ok(true) } else { block_on(self.catalog.has_namespace(name)) } {
            Ok(true) => Some(Arc::new(self.namespace(name))),
            Ok(false) => None,
            // The next request will fail as well, and can say why.
            Err(_) => Some(Arc::new(self.unchecked_namespace(name))),
        }
    }

    fn register_schema(&self, name: &str, schema: Arc<dyn SchemaProvider>) -> Result<Option<Arc<dyn SchemaProvider>>> {
        if !schema.table_names().is_empty() {
            return plan_err!(
                "a schema with tables cannot be added to an Iceberg catalog; register it in another catalog"
            );
        }
        block_on(self.catalog.create_namespace(name)).map(|()| None)
    }

    fn deregister_schema(&self, name: &str, _cascade: bool) -> Result<Option<Arc<dyn SchemaProvider>>> {
        let Some(schema) = self.schema(name) else { return Ok(None) };
        // A listing that fails must not pass for an empty one.
        if let Some((table, _)) = block_on(self.namespace(name).listing())?.first() {
            return plan_err!(
                "schema \"{name}\" cannot be dropped: it holds \"{table}\"; drop its tables first, or write CASCADE"
            );
        }
        block_on(self.catalog.drop_namespace(name))?;
        self.namespaces.lock().remove(name);
        Ok(Some(schema))
    }
}

impl IcebergNamespace {
    pub(crate) fn is_temporary(&self, name: &str) -> bool {
        self.in_session.held.lock().contains_key(name)
    }

    pub(super) fn hold(&self, name: String, table: Arc<dyn TableProvider>) -> Option<Arc<dyn TableProvider>> {
        self.in_session.held.lock().insert(name, table)
    }

    fn find<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<Arc<dyn TableProvider>>>> {
        Box::pin(async {
            let found = self.open(name).await?;
            let own = found.as_ref().and_then(|table| table.downcast_ref::<IcebergProvider>());
            let Some((table, transaction)) = own.zip(self.transaction.as_ref()) else { return Ok(found) };
            Ok(Some(Arc::new(table.planned_on(transaction.view(&table.home).version().await?)?) as _))
        })
    }

    async fn open(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let temporary = self.in_session.held.lock().get(name).cloned();
        if let Some(table) = temporary {
            if let Some(WrittenView(view)) = table.downcast_ref() {
                let view = std::future::ready(Ok(Some(Arc::clone(view))));
                return self.reader.open(&self.opened, &TableName::new(&self.name, name), view).await;
            }
            // An external table's columns may have changed since it was declared.
            let Some(external) = table.downcast_ref::<IcebergProvider>() else { return Ok(Some(table)) };
            return Ok(Some(match external.current().await {
                Ok(current) => Arc::new(IcebergProvider::new(name, Arc::clone(&external.home), current)?),
                // It can still be dropped, and a scan will say what is wrong.
                Err(_) => table,
            }));
        }
        let Ok(home) = self.catalog.home(&self.name, name) else { return Ok(None) };
        let opened = self.opened.upgrade().unwrap_or_default();
        let opened = &opened.tables;
        let known = opened.lock().get(&home.identity()).cloned();
        let found = if known.is_some() { Ok(known) } else { home.find(None).await };
        opened.lock().extend(found.iter().flatten().map(|table| (home.identity(), Arc::clone(table))));
        // Some servers refuse a name with `$` outright.
        if let (Some((owner, kind)), Ok(None) | Err(_)) = (MetadataKind::split(name), &found) {
            let owner = self.find(owner).await?.and_then(|table| table.downcast_ref::<IcebergProvider>().cloned());
            return Ok(owner.map(|owner| Arc::new(MetadataTable::new(owner, kind)) as _));
        }
        match (found, self.catalog.views()) {
            (Ok(Some(table)), _) => Ok(Some(Arc::new(IcebergProvider::new(name, home, table)?.just_opened()))),
            (Ok(None), Some(views)) => {
                let name = TableName::new(&self.name, name);
                let view = async { Ok(views.find_view(&name).await?.map(|stored| stored.metadata)) };
                self.reader.open(&self.opened, &name, view).await
            }
            (missing, _) => missing.map(|_| None),
        }
    }

    /// The rows that a view of this name would have.
    pub(crate) async fn try_view(&self, state: &SessionState, name: &str, view: ViewMetadata) -> Result<LogicalPlan> {
        self.reader.try_out(state, &TableName::new(&self.name, name), view).await
    }

    pub(crate) fn note_created_view(&self, name: &str) {
        self.in_session.created_views.lock().insert(name.into());
    }

    pub(crate) fn has_created_view(&self, name: &str) -> bool {
        self.in_session.created_views.lock().contains(name)
    }

    /// Each with its type. Unlike DataFusion's hooks, it fails if the catalog does.
    pub(crate) async fn listing(&self) -> Result<Vec<(String, TableType)>> {
        let views = OptionFuture::from(self.catalog.views().map(|views| views.view_names(&self.name)));
        let (tables, views) = futures::join!(self.catalog.tables(&self.name), views);
        let views = views.transpose().or_else(|error| match ErrorKind::of(&error) {
            ErrorKind::Denied | ErrorKind::Unsupported => Ok(None),
            _ => Err(error),
        })?;
        let (tables, views) = (tables?, views.unwrap_or_default());
        self.in_session.listed_views.lock().clone_from(&views);
        let held = self.in_session.held.lock().iter().map(|(name, own)| (name.clone(), own.table_type())).collect_vec();
        let stored = tables.into_iter().map(|name| (name, TableType::Base));
        let all = held.into_iter().chain(stored).chain(views.into_iter().map(|name| (name, TableType::View)));
        Ok(all.unique_by(|(name, _)| name.clone()).sorted_by(|a, b| a.0.cmp(&b.0)).collect())
    }

    /// Stores a memory table, which is what DataFusion's own CREATE TABLE hands over.
    async fn store(&self, name: &str, rows: Arc<dyn TableProvider>) -> Result<()> {
        let schema = rows.schema();
        if schema.fields().iter().any(|field| rows.get_column_default(field.name()).is_some())
            || rows.constraints().is_some_and(|all| !all.is_empty())
        {
            return plan_err!("an Iceberg table takes no constraint, and takes default values only through serac_sql");
        }
        let context = SessionContext::new_with_config_rt(SessionConfig::new(), Arc::clone(&self.runtime));
        let scan = LogicalPlanBuilder::scan(TableReference::bare(name), provider_as_source(Arc::clone(&rows)), None)?;
        let has_rows = context.read_table(Arc::clone(&rows))?.count().await? > 0;
        let may_be_instant = |of: &DataType| *of == DataType::Timestamp(TimeUnit::Nanosecond, None);
        if let Some(field) = schema.fields().iter().find(|field| has_rows && may_be_instant(field.data_type())) {
            return plan_err!(
                "column \"{}\" may hold instants or local times, since DataFusion gives TIMESTAMPTZ and now() no zone; \
                 create the table with serac_sql, or give the column a zone or microseconds",
                field.name()
            );
        }
        let mut definition = TableDefinition::default();
        // A table without rows was declared, so its NOT NULL is meant.
        for field in schema.fields().iter().filter(|_| !has_rows) {
            let optional = Field::optional(0, field.name(), Type::from_arrow(field.name(), field.data_type(), 2)?);
            definition.fields.push(Field { required: !field.is_nullable(), ..optional });
        }
        let (home, rows) = (self.catalog.home(&self.name, name)?, has_rows.then(|| scan.build()).transpose()?);
        create_table(TableReference::bare(name), home, None, definition, rows, false).await?.commit(&context).await
    }
}

#[async_trait]
impl SchemaProvider for IcebergNamespace {
    fn table_names(&self) -> Vec<String> {
        or_nothing(block_on(self.listing()).map(|all| all.into_iter().map(|(name, _)| name).collect()))
    }

    fn table<'a: 'f, 'b: 'f, 'f>(&'a self, name: &'b str) -> BoxFuture<'f, Result<Option<Arc<dyn TableProvider>>>> {
        self.find(name)
    }

    /// Asked only of listed tables, so it opens none.
    async fn table_type(&self, name: &str) -> Result<Option<TableType>> {
        let is_view = self.in_session.listed_views.lock().iter().any(|own| own == name);
        let held = self.in_session.held.lock().get(name).map(|table| table.table_type());
        Ok(held.or(Some(if is_view { TableType::View } else { TableType::Base })))
    }

    fn register_table(&self, name: String, table: Arc<dyn TableProvider>) -> Result<Option<Arc<dyn TableProvider>>> {
        if self.table_exist(&name) {
            return ErrorKind::AlreadyExists.fail(format!("table \"{name}\" already exists"));
        }
        if table.is::<MemTable>() {
            return block_on(self.store(&name, table)).map(|()| None);
        }
        Ok(self.hold(name, table))
    }

    fn deregister_table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        if let Some(table) = self.in_session.held.lock().remove(name) {
            return Ok(Some(table));
        }
        // DataFusion calls this before it replaces anything, and before it knows that it can.
        match block_on(self.table(name))? {
            Some(table) if !table.is::<MetadataTable>() => {
                let kind = if table.is::<IcebergProvider>() { "table" } else { "view" };
                let word = kind.to_uppercase();
                let refusal = format!(
                    "\"{name}\" is a stored {kind}, which only DROP {word} and CREATE OR REPLACE {word} through serac_sql remove"
                );
                // Its DROP TABLE shows no error of ours.
                log::warn!("{refusal}");
                plan_err!("{refusal}")
            }
            _ => Ok(None),
        }
    }

    /// A table that cannot be opened exists too.
    fn table_exist(&self, name: &str) -> bool {
        self.is_temporary(name) || !matches!(block_on(self.table(name)), Ok(None))
    }
}

/// `CREATE EXTERNAL TABLE … STORED AS ICEBERG`
#[derive(Debug)]
pub(crate) struct IcebergTableFactory;

impl TableProviderFactory for IcebergTableFactory {
    fn create<'a: 'f, 'b: 'f, 'c: 'f, 'f>(
        &'a self,
        session: &'b dyn Session,
        command: &'c CreateExternalTable,
    ) -> BoxFuture<'f, Result<Arc<dyn TableProvider>>> {
        open_external(session, command)
    }
}

fn open_external<'a>(
    session: &'a dyn Session,
    command: &'a CreateExternalTable,
) -> BoxFuture<'a, Result<Arc<dyn TableProvider>>> {
    Box::pin(async move {
        let says_more = !command.schema.fields().is_empty()
            || !command.table_partition_cols.is_empty()
            || !command.options.is_empty()
            || !command.order_exprs.is_empty();
        let ([location], false) = (command.locations.as_slice(), says_more) else {
            return plan_err!(
                "an external Iceberg table takes one LOCATION and nothing else: its metadata has the rest"
            );
        };
        let home = table_at(Storage::of(session.runtime_env()), location)?;
        let table = home.load(None).await?;
        table.metadata.check_readable()?;
        Ok(Arc::new(IcebergProvider::new(command.name.table(), home, table)?) as _)
    })
}

/// The namespace, if a table of this name in it is, or would be, a stored one.
pub(crate) fn stored_in<'a>(schema: &'a dyn SchemaProvider, table: &str) -> Option<&'a IcebergNamespace> {
    schema.downcast_ref::<IcebergNamespace>().filter(|namespace| !namespace.is_temporary(table))
}
