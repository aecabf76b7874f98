//! Moves the join with the domain down a subquery, until what is below no longer uses an outer value.
//!
//! Each operator on the way is made to work on every key's rows apart from the others'.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{DFSchema, JoinType, Result, internal_err, not_impl_err};
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::builder::unnest_with_options;
use datafusion::logical_expr::{
    Aggregate, Distinct, DistinctOn, Expr, FetchType, Join, Limit, LogicalPlan, SkipType, SortExpr, SubqueryAlias,
    Union, Window, cast, lit, when,
};
use itertools::Itertools;
use recursive::recursive;

use super::outer::OuterValues;
use super::unnester::Unnester;
use super::values::as_union;
use crate::planner::tree::{
    aggregate, columns_of, conjuncts, extend, filter, is_lateral, join, map_expressions, map_inputs, numbered,
    partitioned, project,
};

pub(super) struct Pusher<'a> {
    pub(super) unnester: &'a mut Unnester,
    pub(super) values: &'a OuterValues,
    pub(super) start: Start,
}

/// Where the keys come from.
pub(super) enum Start {
    /// A relation of distinct rows: a key that is never NULL, then the outer values.
    Domain(LogicalPlan),
    /// The inner sides of the equalities in the one filter that uses outer values.
    Equalities(Vec<Expr>),
}

/// The original columns under their names, and these beside them.
pub(super) struct Pushed {
    pub(super) plan: LogicalPlan,
    pub(super) keys: Vec<Expr>,
    /// Each row's place among those of its key, after an ORDER BY.
    rank: Option<Expr>,
}

impl Pushed {
    fn unordered(plan: LogicalPlan, keys: Vec<Expr>) -> Self {
        Self { plan, keys, rank: None }
    }

    fn carried(&self) -> Vec<Expr> {
        self.keys.iter().chain(&self.rank).cloned().collect()
    }

    /// The columns of `schema`, then the keys.
    fn tidy(self, schema: &DFSchema) -> Result<LogicalPlan> {
        project(self.plan, [columns_of(schema), self.keys].concat())
    }
}

impl Pusher<'_> {
    #[recursive]
    pub(super) fn push(&mut self, plan: LogicalPlan) -> Result<Pushed> {
        if !self.values.reach(&plan) {
            let domain = self.domain()?;
            return Ok(Pushed { plan: join(domain.plan, JoinType::Inner, plan, vec![])?, ..domain });
        }
        match plan {
            LogicalPlan::Filter(node)
                if matches!(self.start, Start::Equalities(_)) && !self.values.reach(&node.input) =>
            {
                let Start::Equalities(inner) = &self.start else { unreachable!() };
                let own = conjuncts(node.predicate).into_iter().filter(|part| !self.values.are_in(part)).collect();
                let (named, keys) = self.unnester.all_named("key", inner.clone());
                Ok(Pushed::unordered(extend(filter(Arc::unwrap_or_clone(node.input), own)?, named)?, keys))
            }
            LogicalPlan::Subquery(node) => self.push(Arc::unwrap_or_clone(node.subquery)),
            LogicalPlan::Values(values) => self.push(as_union(values)?),
            LogicalPlan::Join(node) => self.join(node),
            LogicalPlan::Union(node) => self.union(node),
            LogicalPlan::RecursiveQuery(_) => not_impl_err!("a recursive query cannot use a column of an outer query"),
            node if node.inputs().len() == 1 => {
                let input = self.push(node.inputs()[0].clone())?;
                self.unary(node, input)
            }
            other => not_impl_err!("a correlated subquery cannot hold {}", other.display()),
        }
    }

    /// The domain under fresh names, so that two uses can meet in a join.
    fn domain(&mut self) -> Result<Pushed> {
        let Start::Domain(domain) = &mut self.start else {
            return internal_err!("a subquery that equalities tie has no domain");
        };
        *domain = self.unnester.reusable_if_large(domain.clone())?;
        let (named, keys) = self.unnester.all_named("key", columns_of(domain.schema()));
        Ok(Pushed::unordered(project(domain.clone(), named)?, keys))
    }

    fn unary(&mut self, node: LogicalPlan, input: Pushed) -> Result<Pushed> {
        let (schema, input_schema) = (Arc::clone(node.schema()), Arc::clone(node.inputs()[0].schema()));
        let node = match &node {
            LogicalPlan::SubqueryAlias(_) | LogicalPlan::Distinct(Distinct::All(_)) | LogicalPlan::Unnest(_) => node,
            _ => map_expressions(map_inputs(node, |_| Ok(input.plan.clone()))?, |expr| {
                self.values.over_columns(expr, &input.keys[1..])
            })?,
        };
        match node {
            LogicalPlan::Filter(_) => Ok(Pushed { plan: node, ..input }),
            LogicalPlan::Projection(node) => {
                let columns = [node.expr, input.carried()].concat();
                Ok(Pushed { plan: project(input.plan, columns)?, ..input })
            }
            LogicalPlan::SubqueryAlias(node) => {
                let (width, carried) = (schema.fields().len(), input.carried());
                let rows = project(input.plan, [columns_of(&input_schema), carried].concat())?;
                let plan = LogicalPlan::SubqueryAlias(SubqueryAlias::try_new(rows.into(), node.alias)?);
                let mut keys = columns_of(plan.schema()).split_off(width);
                let rank = input.rank.and_then(|_| keys.pop());
                Ok(Pushed { plan, keys, rank })
            }
            LogicalPlan::Aggregate(node) => self.aggregate(node, input),
            LogicalPlan::Window(node) => {
                let windows = node.window_expr.into_iter().map(|window| {
                    let name = window.schema_name().to_string();
                    partitioned(window.unalias_nested().data, &input.keys).alias(name)
                });
                let plan = LogicalPlan::Window(Window::try_new(windows.collect(), node.input)?);
                Ok(Pushed::unordered(plan, input.keys))
            }
            LogicalPlan::Sort(node) => {
                let ranked = self.ranked(input, node.expr)?;
                self.slice(ranked, 0, node.fetch)
            }
            LogicalPlan::Limit(node) => self.limit(&node, input),
            LogicalPlan::Distinct(Distinct::All(_)) => {
                let keys = input.keys.clone();
                Ok(Pushed::unordered(LogicalPlan::Distinct(Distinct::All(input.tidy(&input_schema)?.into())), keys))
            }
            LogicalPlan::Distinct(Distinct::On(node)) => self.distinct_on(node, input),
            LogicalPlan::Unnest(node) => {
                Ok(Pushed::unordered(unnest_with_options(input.plan, node.exec_columns, node.options)?, input.keys))
            }
            other => not_impl_err!("a correlated subquery cannot hold {}", other.display()),
        }
    }

    fn ranked(&mut self, input: Pushed, order: Vec<SortExpr>) -> Result<Pushed> {
        let (number, rank) = self.unnester.named("rank", numbered(&input.keys, order));
        let plan = LogicalPlan::Window(Window::try_new(vec![number], input.plan.into())?);
        Ok(Pushed { plan, keys: input.keys, rank: Some(rank) })
    }

    fn limit(&mut self, node: &Limit, input: Pushed) -> Result<Pushed> {
        let (SkipType::Literal(skip), FetchType::Literal(fetch)) = (node.get_skip_type()?, node.get_fetch_type()?)
        else {
            return not_impl_err!("the LIMIT and OFFSET of a correlated subquery must be numbers");
        };
        // A filter or an earlier OFFSET may have left gaps in the ranks.
        let is_dense = matches!(&input.plan, LogicalPlan::Window(_)) && input.rank.is_some();
        let order = input.rank.iter().map(|rank| rank.clone().sort(true, true)).collect();
        let ranked = if is_dense { input } else { self.ranked(input, order)? };
        self.slice(ranked, skip, fetch)
    }

    fn slice(&mut self, ranked: Pushed, skip: usize, fetch: Option<usize>) -> Result<Pushed> {
        let rank = || ranked.rank.iter().cloned();
        let after = rank().filter(|_| skip > 0).map(|rank| rank.gt(lit(skip as u64)));
        let before = rank().zip(fetch).map(|(rank, fetch)| rank.lt_eq(lit((skip as u64).saturating_add(fetch as u64))));
        let conditions = after.chain(before).collect();
        Ok(Pushed { plan: filter(ranked.plan, conditions)?, ..ranked })
    }

    fn distinct_on(&mut self, node: DistinctOn, input: Pushed) -> Result<Pushed> {
        let order = node.sort_expr.unwrap_or_default();
        let groups = [input.keys.clone(), node.on_expr].concat();
        let (number, place) = self.unnester.named("rank", numbered(&groups, order.clone()));
        let numbered = LogicalPlan::Window(Window::try_new(vec![number], input.plan.into())?);
        let firsts = self.ranked(Pushed::unordered(filter(numbered, vec![place.eq(lit(1u64))])?, input.keys), order)?;
        let columns = [node.select_expr, firsts.carried()].concat();
        Ok(Pushed { plan: project(firsts.plan, columns)?, ..firsts })
    }

    /// The group of all rows exists even when there is none. So each key gets one row that no aggregate sees,
    /// by an outer join, and the other groups that only this row makes are dropped.
    fn aggregate(&mut self, node: Aggregate, input: Pushed) -> Result<Pushed> {
        let has_sets = matches!(node.group_expr.first(), Some(Expr::GroupingSet(_)));
        if !has_sets && !node.group_expr.is_empty() {
            let groups = [input.keys.clone(), node.group_expr].concat();
            return Ok(Pushed::unordered(aggregate(input.plan, groups, node.aggr_expr)?, input.keys));
        }
        let domain = self.domain()?;
        let is_real = input.keys[0].clone().is_not_null();
        let rows =
            join(domain.plan, JoinType::Left, input.plan, vec![domain.keys[0].clone().eq(input.keys[0].clone())])?;
        let only_real = |call: Expr| {
            let name = call.schema_name().to_string();
            with_filter(call.unalias_nested().data, &is_real).alias(name)
        };
        let mut calls = node.aggr_expr.into_iter().map(only_real).collect_vec();
        if !has_sets {
            return Ok(Pushed::unordered(aggregate(rows, domain.keys.clone(), calls)?, domain.keys));
        }
        let (counted, real_rows) = self.unnester.named("rows", count(input.keys[0].clone()));
        let width = node.schema.fields().len() - calls.len() - 1;
        calls.push(counted);
        let grouped = aggregate(rows, [domain.keys.clone(), node.group_expr].concat(), calls)?;
        // The keys come first, so they take the high bits of the id, which has a 1 for each column left out.
        let id = Expr::Column(Aggregate::INTERNAL_GROUPING_ID.into());
        let none_grouped = lit(u64::MAX.checked_shr(64u32.saturating_sub(width as u32)).unwrap_or(0));
        let own_id = cast(id.clone(), DataType::UInt64) & none_grouped.clone();
        let groups = filter(grouped, vec![real_rows.gt(lit(0i64)).or(own_id.clone().eq(none_grouped))])?;
        let column = |(column, field): (Expr, &FieldRef)| match column == id {
            true => cast(own_id.clone(), field.data_type().clone()).alias(Aggregate::INTERNAL_GROUPING_ID),
            false => column,
        };
        let columns = columns_of(&node.schema).into_iter().zip(node.schema.fields()).map(column);
        Ok(Pushed::unordered(project(groups, columns.chain(domain.keys.clone()))?, domain.keys))
    }

    fn union(&mut self, Union { inputs, schema }: Union) -> Result<Pushed> {
        let (mut names, mut branches) = (vec![], vec![]);
        for input in inputs {
            let (own, pushed) = (columns_of(input.schema()), self.push(Arc::unwrap_or_clone(input))?);
            if names.is_empty() {
                names = pushed.keys.iter().map(|_| self.unnester.fresh("key")).collect();
            }
            let own = own.into_iter().enumerate().map(|(at, column)| column.alias(format!("__column_{at}")));
            let keys = pushed.keys.into_iter().zip(&names).map(|(key, name)| key.alias(name));
            branches.push(Arc::new(project(pushed.plan, own.chain(keys))?));
        }
        let union = LogicalPlan::Union(Union::try_new_with_loose_types(branches)?);
        let mut own = columns_of(union.schema());
        let keys = own.split_off(schema.fields().len());
        let renamed = own.into_iter().zip(schema.iter());
        let renamed =
            renamed.map(|(column, (qualifier, field))| column.alias_qualified(qualifier.cloned(), field.name()));
        Ok(Pushed::unordered(project(union, renamed.chain(keys.clone()))?, keys))
    }

    /// A side gets the keys if it uses an outer value, or if its rows can come out without a partner.
    fn join(&mut self, node: Join) -> Result<Pushed> {
        use JoinType::*;
        let Join { left, right, on, filter: condition, join_type, .. } = node;
        let (left, right) = (Arc::unwrap_or_clone(left), Arc::unwrap_or_clone(right));
        let equal_keys = on.into_iter().map(|(left, right)| left.eq(right));
        let conditions = equal_keys.chain(condition).collect_vec();
        let finish = |pusher: &Self, left, right, keys: &[Expr], more: Option<Expr>| {
            let conditions =
                conditions.iter().map(|condition| pusher.values.over_columns(condition.clone(), &keys[1..]));
            join(left, join_type, right, more.map(Ok).into_iter().chain(conditions).try_collect()?)
        };
        if is_lateral(&right) {
            let left = self.push(left)?;
            let right = self.values.as_outer_columns(right, &left.keys[1..])?;
            return Ok(Pushed::unordered(finish(self, left.plan, right, &left.keys, None)?, left.keys));
        }
        let keys_right =
            self.values.reach(&right) || matches!(join_type, Right | RightSemi | RightAnti | RightMark | Full);
        let keys_left = !keys_right
            || self.values.reach(&left)
            || matches!(join_type, Left | LeftSemi | LeftAnti | LeftMark | Full);
        if !keys_right {
            let left = self.push(left)?;
            return Ok(Pushed::unordered(finish(self, left.plan, right, &left.keys, None)?, left.keys));
        }
        let right = self.push(right)?;
        if !keys_left {
            return Ok(Pushed::unordered(finish(self, left, right.plan, &right.keys, None)?, right.keys));
        }
        let left = self.push(left)?;
        let same_key = left.keys[0].clone().eq(right.keys[0].clone());
        let plan = finish(self, left.plan, right.plan, &left.keys, Some(same_key))?;
        Ok(match join_type {
            Right | RightSemi | RightAnti | RightMark => Pushed::unordered(plan, right.keys),
            Full => {
                let has_left = left.keys[0].clone().is_not_null();
                let either = left.keys.into_iter().zip(right.keys);
                let either: Vec<_> =
                    either.map(|(left, right)| when(has_left.clone(), left).otherwise(right)).try_collect()?;
                let (named, keys) = self.unnester.all_named("key", either);
                Pushed::unordered(extend(plan, named)?, keys)
            }
            _ => Pushed::unordered(plan, left.keys),
        })
    }
}

fn with_filter(mut call: Expr, condition: &Expr) -> Expr {
    if let Expr::AggregateFunction(call) = &mut call {
        let own = call.params.filter.take();
        call.params.filter = Some(own.map_or(condition.clone(), |own| condition.clone().and(*own)).into());
    }
    call
}
