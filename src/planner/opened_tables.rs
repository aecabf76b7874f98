//! Opening each table once while a statement is planned, since each time takes a request or more.

use std::sync::{Arc, Weak};

use datafusion::catalog::{CatalogProvider, CatalogProviderList};
use datafusion::execution::SessionState;

use super::catalog_provider::IcebergCatalog;
use super::stored_views::OpenedTables;

/// `state` is the statement's own copy. It remembers the tables for as long as the result is held.
pub(crate) fn remember_tables(state: &mut SessionState) -> Arc<OpenedTables> {
    // A view is planned with the tables of the statement that names it.
    if let Some(opened) = state.config().get_extension::<Weak<OpenedTables>>().and_then(|opened| opened.upgrade()) {
        return opened;
    }
    let (opened, catalogs) = (Arc::<OpenedTables>::default(), Arc::clone(state.catalog_list()));
    state.register_catalog_list(Arc::new(Remembering { catalogs, opened: Arc::downgrade(&opened) }));
    state.config_mut().set_extension(Arc::new(Arc::downgrade(&opened)));
    opened.state.get_or_init(|| state.clone());
    opened
}

#[derive(Debug)]
struct Remembering {
    catalogs: Arc<dyn CatalogProviderList>,
    opened: Weak<OpenedTables>,
}

impl CatalogProviderList for Remembering {
    fn register_catalog(&self, name: String, catalog: Arc<dyn CatalogProvider>) -> Option<Arc<dyn CatalogProvider>> {
        self.catalogs.register_catalog(name, catalog)
    }

    fn catalog_names(&self) -> Vec<String> {
        self.catalogs.catalog_names()
    }

    fn catalog(&self, name: &str) -> Option<Arc<dyn CatalogProvider>> {
        let catalog = self.catalogs.catalog(name)?;
        let Some(mut own) = catalog.downcast_ref::<IcebergCatalog>().cloned() else { return Some(catalog) };
        own.opened = self.opened.clone();
        Some(Arc::new(own))
    }
}
