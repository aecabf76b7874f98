//! Through which door the tables of a plan have come.

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::logical_expr::LogicalPlan;

use super::statement::is_serac_statement;
use super::tree::{Door, any_node, provider_of};
use super::workarounds::misread;
use crate::scan::{IcebergProvider, Vetted};

impl Door {
    pub(super) fn of(plan: &LogicalPlan) -> Self {
        if has_table(plan, |vetted| vetted != Vetted::InStatement) { Self::Plain } else { Self::Serac }
    }
}

fn has_table(plan: &LogicalPlan, test: fn(Vetted) -> bool) -> bool {
    any_node(plan, |node| {
        provider_of(node)
            .is_some_and(|table| table.downcast_ref::<IcebergProvider>().is_some_and(|table| test(table.vetted)))
    })
}

/// A view that plain `ctx.sql` has made is no better for being used through `serac_sql`.
pub(crate) fn check_view(definition: &LogicalPlan) -> Result<()> {
    if has_table(definition, |vetted| vetted == Vetted::No) { misread::refuse(definition) } else { Ok(()) }
}

/// Whether `serac_sql` has made all of the plan.
pub(crate) fn is_vetted(plan: &LogicalPlan, config: &ConfigOptions) -> bool {
    Door::of(plan) == Door::Serac && is_serac_statement(plan, config)
}
