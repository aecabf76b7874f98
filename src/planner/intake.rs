//! Taking in the plans that `serac_sql` and the typed API make.

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::logical_expr::{DdlStatement, LogicalPlan, Statement};

use super::binding::map_tables;
use super::lowering::lower_statement;
use super::statement::{is_serac_statement, marked, reads_no_table};
use super::tree::{Door, map_inputs};
use crate::scan::Vetted;

/// Takes in a plan that `serac_sql` has made, so that its columns have their final types at once.
/// With `is_ours` it is a Serac statement whatever its tables are. So is a query without any.
pub(crate) fn from_serac_sql(plan: LogicalPlan, config: &ConfigOptions, is_ours: bool) -> Result<LogicalPlan> {
    let take_in = |plan: LogicalPlan, vetted| {
        let plan = if is_ours || (vetted == Vetted::InStatement && reads_no_table(&plan)) {
            marked(plan, config)?
        } else {
            plan
        };
        if !is_serac_statement(&plan, config) {
            return Ok(plan);
        }
        map_tables(lower_statement(plan, config, Door::Serac)?, &mut |table| table.with_vetted(vetted))
    };
    match plan {
        LogicalPlan::Ddl(DdlStatement::CreateView(_)) => map_inputs(plan, |query| take_in(query, Vetted::InView)),
        LogicalPlan::Statement(Statement::Prepare(_)) | LogicalPlan::Ddl(_) | LogicalPlan::Explain(_) => {
            map_inputs(plan, |inner| take_in(inner, Vetted::InStatement))
        }
        LogicalPlan::Statement(_) => Ok(plan),
        _ => take_in(plan, Vetted::InStatement),
    }
}
