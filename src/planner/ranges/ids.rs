//! Makes `range_partition_id(x, n)` a column of its clause's input.
//!
//! ```text
//! Filter: range_partition_id(x, 4) = 0        Projection: the input's columns
//!   input                                 =>    Filter: __range_1 = 0
//!                                                 Window: serac_range_id(x, 4) OVER () AS __range_1
//!                                                   input
//! ```

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::{DFSchema, Result, ScalarValue, not_impl_err};
use datafusion::logical_expr::{
    BinaryExpr, Case, Distinct, Expr, ExprSchemable, LogicalPlan, Operator, Window, cast, ident, lit, when,
};
use itertools::Itertools;
use recursive::recursive;

use crate::functions::{HilbertClusterKey, RangePartitionId, RangeWindow};
use crate::planner::constants::folded;
use crate::planner::tree::{
    all, any_expression, any_node, any_part, arguments_of, chain, extend, has_subquery, map_children, map_expressions,
    map_inputs, map_nodes, operands, restricted, scope_of, with_fresh_schema,
};
use crate::planner::workarounds::may_fail;

/// Whether the plan may have a call whose result depends on which rows its clause gets.
pub(crate) fn needs_its_clause(plan: &LogicalPlan) -> bool {
    any_node(plan, |node| any_expression(node, |expr| any_part(expr, is_ours)))
}

fn is_ours(part: &Expr) -> bool {
    matches!(part, Expr::ScalarFunction(call)
        if call.func.inner().is::<RangePartitionId>() || call.func.inner().is::<HilbertClusterKey>())
}

/// With a list of bounds it is an ordinary function.
fn has_call(expr: &Expr, scope: &DFSchema) -> bool {
    any_part(expr, |part| is_call(part, scope))
}

fn is_call(part: &Expr, scope: &DFSchema) -> bool {
    let is_list = |second: &Expr| second.get_type(scope).is_ok_and(|of| RangePartitionId::bound_type(&of).is_some());
    matches!(part, Expr::ScalarFunction(call)
        if is_ours(part) && (call.func.inner().is::<HilbertClusterKey>() || !call.args.get(1).is_some_and(is_list)))
}

/// Only Serac's own rule for subqueries keeps the rows of one outer row apart under a window.
pub(crate) fn lower_range_ids(
    plan: LogicalPlan,
    config: &ConfigOptions,
    may_be_correlated: bool,
) -> Result<LogicalPlan> {
    if !needs_its_clause(&plan) {
        return Ok(plan);
    }
    let mut names = 0;
    map_nodes(plan, |node| {
        let scope = scope_of(&node)?;
        if !any_expression(&node, |expr| has_call(expr, &scope)) {
            return Ok(node);
        }
        use LogicalPlan::*;
        let (Projection(_) | Filter(_) | Aggregate(_) | Sort(_) | Window(_) | Distinct(self::Distinct::On(_))) = node
        else {
            return not_impl_err!(
                "range_partition_id with a number of ranges cannot stand in a join condition, VALUES or LIMIT; select it as a column first"
            );
        };
        let (schema, rows) = (Arc::clone(node.schema()), node.inputs()[0].clone());
        let (windows, unreached, beside) = Default::default();
        let mut clause = Clause {
            config,
            may_be_correlated,
            names: &mut names,
            scope,
            rows,
            windows,
            known: vec![],
            unreached,
            beside,
        };
        // The types of the new expressions are not known until the node has its new input.
        let mut lowered = vec![];
        map_expressions(node.clone(), |expr| clause.lower(expr.clone()).map(|new| lowered.push(new)).map(|()| expr))?;
        if let Sort(_) = node {
            // DataFusion's unparser loses a sort key that is a bare column which the result does not have.
            let is_new = |key: &&mut Expr| key.try_as_col().is_some_and(|column| !schema.has_column(column));
            lowered.iter_mut().filter(is_new).for_each(|key| *key = cast(std::mem::take(key), DataType::Int64));
        }
        let (rows, mut lowered) = (clause.into_rows()?, lowered.into_iter());
        let node = map_inputs(node, |_| Ok(rows.clone()))?;
        let node = with_fresh_schema(map_expressions(node, |expr| Ok(lowered.next().unwrap_or(expr)))?)?;
        restricted(node, &schema)
    })
}

struct Clause<'a> {
    config: &'a ConfigOptions,
    may_be_correlated: bool,
    names: &'a mut usize,
    /// The columns that the clause had.
    scope: Arc<DFSchema>,
    rows: LogicalPlan,
    /// The calls that are still to be put over `rows`, in one node.
    windows: Vec<Expr>,
    /// Each call so far, and its column.
    known: Vec<(Expr, Expr)>,
    /// A row for which one of these is true does not reach the expression at hand, and is not counted.
    unreached: Vec<Expr>,
    /// The other operands of AND and OR. They drop no row from the count, but say where a key must not fail.
    beside: Vec<Expr>,
}

impl Clause<'_> {
    #[recursive]
    fn lower(&mut self, expr: Expr) -> Result<Expr> {
        if !has_call(&expr, &self.scope) {
            return Ok(expr);
        }
        let (unreached, beside, is_call) = (self.unreached.len(), self.beside.len(), is_call(&expr, &self.scope));
        let lowered = match expr {
            Expr::ScalarFunction(mut call) if call.func.inner().is::<HilbertClusterKey>() => {
                call.args[0] = folded(std::mem::take(&mut call.args[0]), self.config)?;
                self.lower(HilbertClusterKey.expand(&call.args)?)?
            }
            Expr::ScalarFunction(mut call) if is_call => {
                let ranges = RangeWindow::Id.ranges(folded(call.args.remove(1), self.config)?.as_literal())?;
                let key = self.lower(call.args.remove(0))?;
                self.ids(key, ranges)?
            }
            Expr::Case(case) => self.case(case)?,
            Expr::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. }) => {
                let parts = operands(expr, op);
                let guards = parts.iter().filter(|part| self.can_guard(part)).cloned();
                let leaves_open = |guard: Expr| if op == Operator::And { guard } else { guard.is_not_true() };
                self.beside.extend(guards.map(leaves_open).collect_vec());
                chain(op, parts.into_iter().map(|part| self.lower(part)).collect::<Result<Vec<_>>>()?)
            }
            Expr::ScalarFunction(mut call) if matches!(call.name(), "coalesce" | "nvl") => {
                call.args = call.args.into_iter().map(|own| self.condition(own, Expr::is_not_null)).try_collect()?;
                Expr::ScalarFunction(call)
            }
            _ if let Some([test, present, absent]) = arguments_of(&expr, "nvl2") => {
                self.lower(when(test.clone().is_not_null(), present.clone()).otherwise(absent.clone())?)?
            }
            Expr::AggregateFunction(mut call) => {
                self.filtered(&mut call.params.args, &mut call.params.filter)?;
                map_children(Expr::AggregateFunction(call), |child| self.lower(child))?
            }
            Expr::WindowFunction(mut call) => {
                self.filtered(&mut call.params.args, &mut call.params.filter)?;
                map_children(Expr::WindowFunction(call), |child| self.lower(child))?
            }
            other => map_children(other, |child| self.lower(child))?,
        };
        self.unreached.truncate(unreached);
        self.beside.truncate(beside);
        Ok(lowered)
    }

    fn filtered(&mut self, arguments: &mut [Expr], filter: &mut Option<Box<Expr>>) -> Result<()> {
        let unreached = self.unreached.len();
        if let Some(filter) = filter {
            **filter = self.condition(std::mem::take(filter), Expr::is_not_true)?;
        }
        for argument in arguments {
            *argument = self.lower(std::mem::take(argument))?;
        }
        self.unreached.truncate(unreached);
        Ok(())
    }

    fn case(&mut self, Case { expr, when_then_expr, else_expr }: Case) -> Result<Expr> {
        let is_by_id = expr.as_ref().is_some_and(|operand| has_call(operand, &self.scope));
        let operand = expr.map(|operand| self.drawn_once(*operand)).transpose()?;
        let applies = |test: Expr| operand.clone().map_or(test.clone(), |operand| operand.eq(test));
        let mut branches = vec![];
        for (test, result) in when_then_expr {
            let before = self.unreached.len();
            let test = match is_by_id {
                true => self.lower(*test)?,
                false => self.condition(*test, |test| applies(test).is_not_true())?,
            };
            branches.push((test.clone().into(), self.lower(*result)?.into()));
            if self.unreached.drain(before..).len() > 0 {
                self.unreached.push(applies(test));
            }
        }
        let otherwise = else_expr.map(|result| self.lower(*result)).transpose()?;
        Ok(Expr::Case(Case::new(operand.map(Box::new), branches, otherwise.map(Box::new))))
    }

    /// Notes the rows that `test` keeps away. One that tests a range id keeps none, or the same call would mean
    /// other ranges in each branch.
    fn condition(&mut self, test: Expr, keeps_away: impl FnOnce(Expr) -> Expr) -> Result<Expr> {
        if has_call(&test, &self.scope) {
            return self.lower(test);
        }
        let test = self.drawn_once(test)?;
        self.unreached.push(keeps_away(test.clone()));
        Ok(test)
    }

    /// Whether the operator can compute it again, from its input alone.
    fn can_guard(&self, condition: &Expr) -> bool {
        let is_foreign = |part: &Expr| matches!(part, Expr::OuterReferenceColumn(..) | Expr::LambdaVariable(_));
        !(condition.is_volatile()
            || has_subquery(condition)
            || any_part(condition, is_foreign)
            || has_call(condition, &self.scope))
    }

    fn drawn_once(&mut self, value: Expr) -> Result<Expr> {
        let value = self.lower(value)?;
        if value.is_volatile() { self.as_column(self.where_reached(value)) } else { Ok(value) }
    }

    fn where_reached(&self, value: Expr) -> Expr {
        let branches =
            self.unreached.iter().map(|test| (test.clone().into(), lit(ScalarValue::Null).into())).collect_vec();
        if branches.is_empty() { value } else { Expr::Case(Case::new(None, branches, Some(value.into()))) }
    }

    fn ids(&mut self, key: Expr, ranges: usize) -> Result<Expr> {
        let mut key = self.where_reached(key);
        if !self.may_be_correlated && (key.contains_outer() || !self.rows.all_out_ref_exprs().is_empty()) {
            return not_impl_err!(
                "range_partition_id can stand in a correlated subquery only in a statement on a Serac table; select it as a column first"
            );
        }
        if any_part(&key, |part| matches!(part, Expr::LambdaVariable(_))) {
            return not_impl_err!("range_partition_id cannot take a lambda's variable with a number of ranges");
        }
        if key.is_volatile() || has_subquery(&key) {
            key = self.as_column(key)?;
        }
        self.compute_columns_of(&key)?;
        let is_needed =
            (!self.beside.is_empty() && may_fail(&key, self.rows.schema())).then(|| all(self.beside.clone()));
        let call = RangeWindow::Id.call([key, lit(ranges as i64)].into_iter().chain(is_needed).collect(), vec![]);
        if let Some((_, column)) = self.known.iter().find(|(known, _)| *known == call) {
            return Ok(column.clone());
        }
        let name = self.fresh_name();
        self.windows.push(call.clone().alias(&name));
        self.known.push((call, ident(&name)));
        Ok(ident(name))
    }

    fn as_column(&mut self, value: Expr) -> Result<Expr> {
        self.compute_columns_of(&value)?;
        let name = self.fresh_name();
        self.rows = extend(std::mem::take(&mut self.rows), [value.alias(&name)])?;
        Ok(ident(name))
    }

    /// A call inside another's key needs a window of its own.
    fn compute_columns_of(&mut self, value: &Expr) -> Result<()> {
        if value.column_refs().iter().any(|column| !self.rows.schema().has_column(column)) {
            self.add_windows()?;
        }
        Ok(())
    }

    fn add_windows(&mut self) -> Result<()> {
        if !self.windows.is_empty() {
            let (windows, input) = (std::mem::take(&mut self.windows), std::mem::take(&mut self.rows));
            self.rows = LogicalPlan::Window(Window::try_new(windows, input.into())?);
        }
        Ok(())
    }

    fn into_rows(mut self) -> Result<LogicalPlan> {
        self.add_windows().map(|()| self.rows)
    }

    fn fresh_name(&mut self) -> String {
        loop {
            *self.names += 1;
            let name = format!("__range_{}", self.names);
            if !self.scope.has_column_with_unqualified_name(&name) {
                return name;
            }
        }
    }
}
