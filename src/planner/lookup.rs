//! Finding an Iceberg table by its name.

use datafusion::common::{Result, TableReference};
use datafusion::execution::SessionState;

use crate::functions::branch_named;
use crate::runtime::ErrorKind;
use crate::scan::IcebergProvider;

pub(crate) async fn iceberg_table(state: &SessionState, name: &TableReference) -> Result<IcebergProvider> {
    find_iceberg_table(state, name)
        .await?
        .map_or_else(|| ErrorKind::NotFound.fail(format!("there is no Iceberg table {name}")), Ok)
}

pub(crate) async fn find_iceberg_table(state: &SessionState, name: &TableReference) -> Result<Option<IcebergProvider>> {
    let table = match state.schema_for_ref(name.clone()) {
        Ok(schema) => schema.table(name.table()).await?,
        Err(_) => None,
    };
    match table {
        Some(table) => Ok(table.downcast_ref().cloned()),
        None => branch_named(state, name).await,
    }
}
