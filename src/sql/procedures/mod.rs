//! `CALL system.name(…)`: Spark's procedures, with its arguments and result columns, as spellings of Serac's operations.

mod arguments;
mod call;
mod history;
mod import;
mod rewrites;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::{Result, plan_err};
use datafusion::execution::SessionState;
use itertools::Itertools;

use self::call::{Invocation, Procedure};
use super::parser::SqlParser;

const PROCEDURES: [&Procedure; 12] = [
    &rewrites::REWRITE_DATA_FILES,
    &rewrites::REWRITE_POSITION_DELETE_FILES,
    &rewrites::REWRITE_MANIFESTS,
    &history::EXPIRE_SNAPSHOTS,
    &history::REMOVE_ORPHAN_FILES,
    &history::ROLLBACK_TO_SNAPSHOT,
    &history::ROLLBACK_TO_TIMESTAMP,
    &history::SET_CURRENT_SNAPSHOT,
    &history::FAST_FORWARD,
    &history::CHERRYPICK_SNAPSHOT,
    &import::ADD_FILES,
    &import::REGISTER_TABLE,
];

pub(super) struct Call {
    procedure: &'static Procedure,
    catalog: Option<String>,
    arguments: arguments::Arguments,
}

impl SqlParser<'_> {
    pub(super) fn call(&mut self) -> Result<Call> {
        let path = self.column_path()?;
        let (catalog, name) = match path.as_slice() {
            [system, name] if system.eq_ignore_ascii_case("system") => (None, name),
            [catalog, system, name] if system.eq_ignore_ascii_case("system") => (Some(catalog.clone()), name),
            _ => return plan_err!("a procedure is called as [catalog.]system.name, not as {}", path.join(".")),
        };
        let Some(procedure) = PROCEDURES.into_iter().find(|known| known.name.eq_ignore_ascii_case(name)) else {
            return plan_err!(
                "there is no procedure {name}; expected one of: {}",
                PROCEDURES.iter().map(|known| known.name).join(", ")
            );
        };
        Ok(Call { procedure, catalog, arguments: self.arguments(procedure.name, procedure.parameters)? })
    }
}

impl Call {
    pub(super) async fn run(self, state: &SessionState) -> Result<RecordBatch> {
        let call = Invocation { state, catalog: self.catalog, arguments: self.arguments };
        self.procedure.result(&(self.procedure.run)(&call).await?)
    }
}
