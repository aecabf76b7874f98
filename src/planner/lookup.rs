//! Finding an Iceberg table by its name.

use datafusion::common::{Result, TableReference};
use datafusion::execution::SessionState;

use crate::runtime::ErrorKind;
use crate::scan::IcebergProvider;

pub(crate) async fn iceberg_table(state: &SessionState, name: &TableReference) -> Result<IcebergProvider> {
    find_iceberg_table(state, name)
        .await?
        .map_or_else(|| ErrorKind::NotFound.fail(format!("there is no Iceberg table {name}")), Ok)
}

pub(crate) async fn find_iceberg_table(state: &SessionState, name: &TableReference) -> Result<Option<IcebergProvider>> {
    let Ok(schema) = state.schema_for_ref(name.clone()) else { return Ok(None) };
    Ok(schema.table(name.table()).await?.and_then(|table| table.downcast_ref().cloned()))
}
