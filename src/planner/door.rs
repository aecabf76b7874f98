//! The two ways in which a statement arrives. Through `serac_sql` its text was read by Serac. Any other plan is what
//! DataFusion's parser has made of a text, which may not be what the text says.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{DdlStatement, Expr, LogicalPlan, LogicalPlanBuilder, Statement};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;

use super::binding::map_tables;
use super::lower_statement;
use super::sink::Sink;
use super::statement::{is_serac_statement, marked, provider_of, reads_no_table};
use super::tree::{any_node, map_inputs, project};
use super::workarounds::{Simplifier, misread, settle_types};
use crate::scan::{IcebergTable, Vetted};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Door {
    Serac,
    Plain,
}

impl Door {
    pub(super) fn of(plan: &LogicalPlan) -> Self {
        if has_table(plan, |vetted| vetted != Vetted::InStatement) { Self::Plain } else { Self::Serac }
    }
}

fn has_table(plan: &LogicalPlan, test: fn(Vetted) -> bool) -> bool {
    any_node(plan, |node| {
        provider_of(node).is_some_and(|table| {
            let own = table.downcast_ref::<IcebergTable>().or(table.downcast_ref::<Sink>().map(|sink| &sink.table));
            own.is_some_and(|table| test(table.vetted))
        })
    })
}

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

/// A view that plain `ctx.sql` has made is no better for being used through `serac_sql`.
pub(crate) fn check_view(definition: &LogicalPlan) -> Result<()> {
    if has_table(definition, |vetted| vetted == Vetted::No) { misread::refuse(definition) } else { Ok(()) }
}

/// `value` as a statement would compute it, with its constants and `now()` filled in.
pub(super) fn simplified(value: Expr, rows: LogicalPlan, config: &Arc<ConfigOptions>) -> Result<Expr> {
    let typed = TypeCoercion::new().analyze(settle_types(project(rows, [value])?, config, Door::Serac)?, config)?;
    let context = SimplifyContext::builder().with_config_options(Arc::clone(config)).with_current_time();
    Ok(Simplifier::new(context.build()).plan(typed)?.expressions().remove(0).unalias())
}

/// The value of an expression without columns, if it has one before any row is read.
pub(crate) fn constant_value(value: Expr, config: &Arc<ConfigOptions>) -> Result<Option<ScalarValue>> {
    let value = simplified(value, LogicalPlanBuilder::empty(true).build()?, config)?;
    Ok(value.as_literal().cloned())
}
