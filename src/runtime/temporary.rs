//! Where a session's temporary views and tables are.

use datafusion::common::TableReference;
use datafusion::execution::SessionState;

/// Its only schema is `public`.
pub(crate) const TEMPORARY_CATALOG: &str = "$temporary";

/// In the configuration that a view's text is planned with: the names that were temporary when it was written.
pub(crate) struct TemporaryNames(pub(crate) Vec<String>);

pub(crate) fn temporary_name(name: &str) -> TableReference {
    TableReference::full(TEMPORARY_CATALOG, "public", name)
}

/// What a name means. A temporary view or table hides a stored table from a name without a schema.
pub(crate) fn or_temporary(state: &SessionState, name: TableReference) -> TableReference {
    let temporary = temporary_name(name.table());
    let is_hidden = name.schema().is_none()
        && match state.config().get_extension::<TemporaryNames>() {
            Some(names) => names.0.iter().any(|own| own == name.table()),
            None => state.schema_for_ref(temporary.clone()).is_ok_and(|schema| schema.table_exist(name.table())),
        };
    if is_hidden { temporary } else { name }
}
