//! The clauses after a table's name that DataFusion parses and then drops, such as `TABLESAMPLE`.
//!
//! When they are planned it is not yet known whose statement it is. So they leave a mark, for which a Serac
//! statement is refused, and which any other loses again.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Result, not_impl_err};
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::logical_expr::{LogicalPlan, lit};
use datafusion::sql::sqlparser::ast::{FunctionArg, TableAlias, TableFactor};

use crate::planner::tree::{Compute, Kernel, any_node, boolean, filter, nodes_up, text_of};

const MARK: Kernel = Kernel {
    name: "ignored_clause",
    returns: boolean,
    run: Compute::OnArrays(|values| Ok(Arc::clone(&values[0]))),
    may_fail: false,
};

/// Removes such clauses from a relation, and names one of them.
pub(crate) fn take_ignored(relation: &mut TableFactor) -> Option<&'static str> {
    use std::mem::take;
    fn of_alias(alias: &mut Option<TableAlias>) -> [(bool, &'static str); 2] {
        let types = alias.iter_mut().flat_map(|alias| &mut alias.columns).filter_map(|column| column.data_type.take());
        let has_type = types.count() > 0;
        [
            (has_type, "a type in a column alias"),
            (alias.as_mut().and_then(|alias| alias.at.take()).is_some(), "AT after an alias"),
        ]
    }
    let found = match relation {
        TableFactor::Table {
            name: _,
            alias,
            args,
            with_hints,
            version,
            with_ordinality,
            partitions,
            json_path,
            sample,
            index_hints,
        } => [
            (sample.take().is_some(), "TABLESAMPLE"),
            (!take(partitions).is_empty(), "PARTITION after a table"),
            (version.take().is_some(), "this form of time travel"),
            (take(with_ordinality), "WITH ORDINALITY"),
            (!take(with_hints).is_empty() | !take(index_hints).is_empty(), "a table hint"),
            (json_path.take().is_some(), "a JSON path after a table"),
            (args.as_mut().and_then(|args| args.settings.take()).is_some(), "SETTINGS"),
        ]
        .into_iter()
        .chain(of_alias(alias))
        .collect(),
        TableFactor::Derived { lateral: _, subquery: _, alias, sample } => {
            [&[(sample.take().is_some(), "TABLESAMPLE")][..], &of_alias(alias)].concat()
        }
        TableFactor::Function { lateral: _, name: _, args, with_ordinality, alias } => {
            let mut has_name = false;
            for argument in args {
                if let FunctionArg::Named { arg, .. } = argument {
                    (*argument, has_name) = (FunctionArg::Unnamed(arg.clone()), true);
                }
            }
            let own =
                [(take(with_ordinality), "WITH ORDINALITY"), (has_name, "a named argument of a LATERAL function")];
            [own, of_alias(alias)].concat()
        }
        TableFactor::UNNEST { alias, .. } | TableFactor::NestedJoin { alias, .. } => of_alias(alias).into(),
        _ => vec![],
    };
    found.into_iter().find(|(is_there, _)| *is_there).map(|(_, name)| name)
}

#[derive(Debug)]
pub(crate) struct MarkIgnoredClauses;

impl RelationPlanner for MarkIgnoredClauses {
    fn plan_relation(
        &self,
        mut relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let Some(clause) = take_ignored(&mut relation) else { return Ok(RelationPlanning::Original(relation.into())) };
        let marked = filter(context.plan(relation)?, vec![MARK.call([lit(true), lit(clause)])])?;
        Ok(RelationPlanning::Planned(PlannedRelation::new(marked, None).into()))
    }
}

fn clause_of(node: &LogicalPlan) -> Option<&str> {
    let LogicalPlan::Filter(node) = node else { return None };
    text_of(&MARK.arguments(&node.predicate)?[1])
}

pub(crate) fn refuse(plan: &LogicalPlan) -> Result<()> {
    let mut found = None;
    any_node(plan, |node| {
        found = clause_of(node).map(str::to_owned);
        found.is_some()
    });
    found.map_or(Ok(()), |clause| not_impl_err!("{clause} is not supported"))
}

pub(crate) fn unmarked(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    nodes_up(plan, &mut |node| {
        Ok(if clause_of(&node).is_some() { Transformed::yes(node.inputs()[0].clone()) } else { Transformed::no(node) })
    })
}

#[test]
fn datafusion_still_needs_it() {
    super::still_wrong::still_wrong("SELECT count(*) FROM t TABLESAMPLE BERNOULLI (0 PERCENT)", "0");
}
