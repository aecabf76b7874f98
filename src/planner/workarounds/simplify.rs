//! What a Serac statement has in place of DataFusion's simplifier, many of whose rewrites forget NULL or an error.
//!
//! One walk up each expression computes its constants, and applies the other files' rewrites of expressions.
//! It never asks whether a value can be NULL, and its time is linear. A second run changes no result.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchemaRef, Result, ScalarValue};
use datafusion::logical_expr::expr::{InList, ScalarFunction};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    BinaryExpr, Case, Cast, Expr, ExprSchemable, Filter, Join, LogicalPlan, Operator, TryCast, Volatility, lit, not,
};
use itertools::Itertools;

use super::casts::{CAST, null_of};
use super::conditions::is_comparison;
use super::floats::key;
use super::in_turn::{Form, InTurn};
use super::patterns::DATE_FORMAT;
use super::{aggregates, casts, conditions, floats, guards, nullability, overflow, repeats};
use crate::planner::tree::{
    all, evaluate, map_children, map_expressions, map_nodes, needs_rows, operands, scope_of, text_of,
    with_fresh_schema, with_spare_stack,
};

/// A deeper expression is put inside a function. DataFusion's time grows with the square of the depth.
const MOST_DEPTH: usize = 24;
/// Its time doubles with each CASE.
const DEPTH_OF_CASE: usize = 4;
/// The functions whose own simplification changes results.
const UNSOUND_HOOKS: [&str; 3] = ["array_has", "log", "power"];

#[derive(Clone)]
pub(crate) struct Simplifier(SimplifyContext);

impl Simplifier {
    /// Without a start time in `context`, `now()` stays a call.
    pub(crate) fn new(context: SimplifyContext) -> Self {
        Self(context)
    }

    pub(super) fn over(&self, schema: DFSchemaRef) -> Self {
        let context =
            SimplifyContext::builder().with_schema(schema).with_config_options(Arc::clone(self.0.config_options()));
        Self(context.with_query_execution_start_time(self.0.query_execution_start_time()).build())
    }

    pub(crate) fn plan(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        map_nodes(plan, |node| self.over(scope_of(&node)?).node(node))
    }

    fn node(&self, node: LogicalPlan) -> Result<LogicalPlan> {
        let schema = self.0.schema();
        let column = |expr| nullability::as_column(self.value(expr)?, schema);
        match node {
            LogicalPlan::Filter(Filter { predicate, input, .. }) => {
                Filter::try_new(all(self.conditions(predicate)?), input).map(LogicalPlan::Filter)
            }
            LogicalPlan::Join(join) => {
                let side = |value| floats::as_key_in(self.value(value)?, schema);
                let on =
                    join.on.into_iter().map(|(left, right)| Ok((side(left)?, side(right)?))).collect::<Result<_>>()?;
                let filter = join.filter.map(|condition| self.conditions(condition).map(all)).transpose()?;
                with_fresh_schema(LogicalPlan::Join(Join { on, filter, ..join }))
            }
            LogicalPlan::Sort(_) => map_expressions(node, |key| floats::as_key_in(self.value(key)?, schema)),
            LogicalPlan::Aggregate(ref own) => {
                let is_grouped = !own.group_expr.is_empty();
                map_expressions(node, |expr| aggregates::mend(column(expr)?, is_grouped, &self.0))
            }
            LogicalPlan::Projection(_) => map_expressions(node, column),
            LogicalPlan::Window(_) => map_expressions(node, |expr| aggregates::mend(self.value(expr)?, false, &self.0)),
            other => map_expressions(other, |expr| self.value(expr)),
        }
    }

    pub(crate) fn value(&self, expr: Expr) -> Result<Expr> {
        self.rewrite(expr, false, &mut 0)
    }

    /// The conditions that must all be true, each on its own.
    pub(crate) fn conditions(&self, condition: Expr) -> Result<Vec<Expr>> {
        self.connect(Operator::And, condition, true, &mut 0)
    }

    /// With `is_condition`, it only matters whether the result is true. `depth` becomes at least the result's.
    fn rewrite(&self, expr: Expr, is_condition: bool, depth: &mut usize) -> Result<Expr> {
        with_spare_stack(|| self.rewrite_here(expr, is_condition, depth))
    }

    fn rewrite_here(&self, expr: Expr, is_condition: bool, depth: &mut usize) -> Result<Expr> {
        let (schema, mut below) = (self.0.schema(), 0);
        let expr = match expr {
            Expr::Column(_) | Expr::Literal(..) => return Ok(expr),
            Expr::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. }) => {
                let parts = self.connect(op, expr, is_condition, depth)?;
                return self.joined(op, parts, is_condition);
            }
            Expr::Not(inner) => match conditions::negated(*inner) {
                Ok(opposite) => return self.rewrite(opposite, is_condition, depth),
                Err(inner) => not(self.rewrite(*inner, false, &mut below)?),
            },
            Expr::Between(range) => match conditions::spelled_out(range) {
                Ok(both) => return self.rewrite(both, is_condition, depth),
                Err(range) => map_children(Expr::Between(range), |child| self.rewrite(child, false, &mut below))?,
            },
            Expr::Case(case) => self.case(case, &mut below)?,
            other => map_children(other, |child| self.rewrite(child, false, &mut below))?,
        };
        let expr = self.folded(self.lowered(expr)?)?;
        let own = match &expr {
            Expr::Literal(..) => 0,
            Expr::Alias(_) | Expr::AggregateFunction(_) | Expr::WindowFunction(_) | Expr::Lambda(_) => return Ok(expr),
            Expr::Case(_) => below + DEPTH_OF_CASE,
            _ => below + 1,
        };
        *depth = (*depth).max(if own > MOST_DEPTH { 1 } else { own });
        if own > MOST_DEPTH { InTurn::call(Form::First, vec![expr], false, schema) } else { Ok(expr) }
    }

    /// The operands of a chain, simplified, without those that decide nothing.
    fn connect(&self, op: Operator, chain: Expr, is_condition: bool, depth: &mut usize) -> Result<Vec<Expr>> {
        let (mut parts, mut pending) = (vec![], operands(chain, op));
        pending.reverse();
        while let Some(part) = pending.pop() {
            // What turns out to be more of the chain must join it before any of it is guarded.
            let opened = match part {
                Expr::Not(inner) => conditions::negated(*inner).map_err(Expr::Not),
                Expr::Between(range) => conditions::spelled_out(range).map_err(Expr::Between),
                other => Err(other),
            };
            match opened {
                Ok(opened) => pending.extend(operands(opened, op).into_iter().rev()),
                Err(part) => parts.extend(operands(self.rewrite(part, is_condition, depth)?, op)),
            }
        }
        let neutral = op == Operator::And;
        let truth = |part: &Expr| match part.as_literal()? {
            ScalarValue::Boolean(Some(value)) => Some(*value),
            _ => is_condition.then_some(false),
        };
        if parts.iter().any(|part| truth(part) == Some(!neutral)) {
            return Ok(vec![lit(!neutral)]);
        }
        parts.retain(|part| truth(part).is_none());
        Ok(conditions::listed(op, parts))
    }

    fn joined(&self, op: Operator, parts: Vec<Expr>, is_condition: bool) -> Result<Expr> {
        let schema = self.0.schema();
        if op == Operator::And {
            return guards::guarded(op, parts, is_condition, schema);
        }
        let (common, rest) = conditions::factored(parts, schema);
        let is_certain = rest.contains(&lit(true));
        let rest =
            (!is_certain || common.is_empty()).then(|| guards::guarded(op, rest, is_condition, schema)).transpose()?;
        guards::guarded(Operator::And, common.into_iter().chain(rest).collect(), is_condition, schema)
    }

    fn case(&self, Case { expr, when_then_expr, mut else_expr }: Case, depth: &mut usize) -> Result<Expr> {
        let schema = self.0.schema();
        let mut operand = expr.map(|operand| self.rewrite(*operand, false, depth)).transpose()?;
        let operand_type = operand.as_ref().map(|operand| operand.get_type(schema)).transpose()?;
        let (mut branches, mut skipped) = (vec![], None);
        for (test, result) in when_then_expr {
            let test = self.rewrite(*test, operand.is_none(), depth)?;
            match (&operand_type, test.as_literal()) {
                (None, Some(ScalarValue::Boolean(Some(true)))) => {
                    else_expr = Some(result);
                    break;
                }
                (None, Some(_)) => skipped = Some(result),
                (None, None) => branches.push((test.into(), self.rewrite(*result, false, depth)?.into())),
                (Some(of), _) => branches.push((key(test, of).into(), self.rewrite(*result, false, depth)?.into())),
            }
        }
        let otherwise = else_expr.map(|result| self.rewrite(*result, false, depth)).transpose()?;
        operand = operand.zip(operand_type).map(|(operand, of)| key(operand, &of));
        match (branches.is_empty(), otherwise, skipped) {
            (true, Some(only), _) => Ok(only),
            (true, None, Some(never)) => null_of(&never.get_type(schema)?),
            (_, otherwise, _) => Ok(Expr::Case(Case::new(operand.map(Box::new), branches, otherwise.map(Box::new)))),
        }
    }

    /// The children of `expr` are done.
    fn lowered(&self, expr: Expr) -> Result<Expr> {
        let schema = self.0.schema();
        match expr {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_comparison(op) => {
                conditions::comparison(*left, op, *right, schema)
            }
            Expr::BinaryExpr(_) | Expr::Negative(_) => overflow::checked(expr, schema),
            Expr::Cast(Cast { expr, field }) if field.metadata().is_empty() => {
                casts::lower(*expr, field.data_type(), false, schema)
            }
            Expr::TryCast(TryCast { expr, field }) if field.metadata().is_empty() => {
                casts::lower(*expr, field.data_type(), true, schema)
            }
            Expr::Between(range) => conditions::between(range, schema),
            Expr::InList(list) => conditions::in_list(list, schema),
            Expr::Like(like) => match conditions::like(like) {
                like @ Expr::Like(_) => Ok(like),
                equality => self.lowered(equality),
            },
            Expr::ScalarFunction(call) => self.call(call),
            other => Ok(other),
        }
    }

    fn call(&self, ScalarFunction { func, mut args }: ScalarFunction) -> Result<Expr> {
        let schema = self.0.schema();
        match func.name() {
            "coalesce" => return repeats::coalesce(args, schema),
            "array_has" if let Some(list) = listed_values(&args[0]) => {
                return conditions::in_list(InList::new(args.remove(1).into(), list, false), schema);
            }
            "nullif" | "greatest" | "least" => {
                args = args.into_iter().map(|own| floats::as_key_in(own, schema)).try_collect()?
            }
            "get_field" if matches!(args[0].get_type(schema)?, DataType::Struct(_)) => {
                args[0] = nullability::for_field_access(std::mem::take(&mut args[0]));
            }
            _ => {}
        }
        let args = args.into_iter().map(|argument| self.folded(argument)).try_collect()?;
        if UNSOUND_HOOKS.contains(&func.name()) {
            return Ok(func.call(args));
        }
        Ok(match func.simplify(args, &self.0)? {
            ExprSimplifyResult::Original(args) => func.call(args),
            ExprSimplifyResult::Simplified(Expr::ScalarFunction(call)) if call.name() == func.name() => {
                Expr::ScalarFunction(call)
            }
            ExprSimplifyResult::Simplified(other) => self.value(other)?,
        })
    }

    /// An error is left for the rows that reach it, unless a literal is itself at fault.
    fn folded(&self, expr: Expr) -> Result<Expr> {
        let mut is_constant = match &expr {
            Expr::ScalarFunction(call) => call.func.signature().volatility != Volatility::Volatile,
            Expr::Column(_) | Expr::Literal(..) | Expr::Alias(_) | Expr::Lambda(_) => false,
            other => !needs_rows(other),
        };
        expr.apply_children(|child| {
            is_constant &= child.as_literal().is_some();
            Ok(if is_constant { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Stop })
        })?;
        if !is_constant {
            return Ok(expr);
        }
        let is_written_text = CAST.arguments(&expr).is_some_and(|arguments| text_of(&arguments[0]).is_some());
        match evaluate(&expr, Some(self.0.config_options())) {
            Ok(value) => Ok(lit(value)),
            Err(error) if is_written_text || DATE_FORMAT.arguments(&expr).is_some() => Err(error),
            Err(_) => Ok(expr),
        }
    }
}

/// The items of a constant list, if it has some and none is NULL.
fn listed_values(list: &Expr) -> Option<Vec<Expr>> {
    let ScalarValue::List(list) = list.as_literal()? else { return None };
    let items = list.iter().next()?.filter(|items| !items.is_empty() && items.logical_null_count() == 0)?;
    (0..items.len()).map(|at| ScalarValue::try_from_array(&items, at).ok().map(lit)).collect()
}

#[test]
fn datafusion_still_needs_it() {
    super::still_wrong::still_wrong("SELECT count(*) FROM t WHERE (CAST(a AS VARCHAR) ~ '.*') IS NOT NULL", "3");
}
