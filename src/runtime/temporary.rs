//! Where a session's temporary views and tables are.

use datafusion::common::TableReference;
use datafusion::execution::SessionState;

/// Its only schema is `public`.
pub(crate) const TEMPORARY_CATALOG: &str = "$temporary";

/// In the configuration that a stored view is planned with, since that must mean the same in every session.
pub(crate) struct WithoutTemporaries;

pub(crate) fn temporary_name(name: &str) -> TableReference {
    TableReference::full(TEMPORARY_CATALOG, "public", name)
}

/// What a name means. A temporary view or table hides a stored table from a name without a schema.
pub(crate) fn or_temporary(state: &SessionState, name: TableReference) -> TableReference {
    let temporary = temporary_name(name.table());
    let is_hidden = name.schema().is_none()
        && state.config().get_extension::<WithoutTemporaries>().is_none()
        && state.schema_for_ref(temporary.clone()).is_ok_and(|schema| schema.table_exist(name.table()));
    if is_hidden { temporary } else { name }
}
