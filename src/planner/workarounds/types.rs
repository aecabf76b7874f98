//! Gives each value its type before DataFusion's coercion does, wherever that would lose digits, years or a zone.
//!
//! A second run changes no result.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, TimeUnit};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{DFSchema, DFSchemaRef, Result, ScalarValue};
use datafusion::functions::core::expr_fn::{coalesce, r#struct};
use datafusion::logical_expr::expr::{InList, ScalarFunction, WindowFunction};
use datafusion::logical_expr::type_coercion::other::get_coerce_type_for_case_expression;
use datafusion::logical_expr::{
    Between, BinaryExpr, Case, Cast, Expr, ExprSchemable, LogicalPlan, Operator, Subquery, TryCast, Union, Values,
    binary_expr, cast, lit, when,
};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use itertools::Itertools;
use recursive::recursive;
use uuid::Uuid;

use super::choices::CHOOSING_FUNCTIONS;
use super::fractions::{Exactly, LONG_NUMBER, decimal};
use super::times::Times;
use super::zones::NOW;
use super::{patterns, row_values};
use crate::layout::plain_type;
use crate::ops::OperationNode;
use crate::planner::tree::{
    Door, any_node, any_part, chain, columns_of, is_lateral, map_children, map_expressions, map_inputs, operands,
    project, project_as, scope_of, subquery_of_mut, text_of, with_fresh_schema,
};

pub(crate) fn settle_types(plan: LogicalPlan, config: &ConfigOptions, door: Door) -> Result<LogicalPlan> {
    let has_column = |node: &LogicalPlan, test: fn(&DataType) -> bool| {
        let schema = match node {
            LogicalPlan::TableScan(scan) => scan.source.schema(),
            LogicalPlan::Dml(dml) => dml.target.schema(),
            _ if let Some(own) = OperationNode::of(node) => Arc::clone(&own.input_schema),
            _ => return false,
        };
        schema.flattened_fields().iter().any(|field| test(field.data_type()))
    };
    let keeps_nanos =
        any_node(&plan, |node| has_column(node, |of| matches!(of, DataType::Timestamp(TimeUnit::Nanosecond, _))));
    let writes_decimals =
        any_node(&plan, |node| !matches!(node, LogicalPlan::TableScan(_)) && has_column(node, DataType::is_decimal));
    Typing { times: Times { config, keeps_nanos }, door, writes_decimals, scopes: vec![] }.plan(plan)
}

struct Typing<'a> {
    times: Times<'a>,
    door: Door,
    /// If so, a number that is too long for a double keeps its digits as a column too.
    writes_decimals: bool,
    /// The columns of the enclosing queries, the nearest last.
    scopes: Vec<DFSchemaRef>,
}

impl Typing<'_> {
    #[recursive]
    fn plan(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let before = Arc::clone(plan.schema());
        let node = match plan {
            LogicalPlan::Join(mut join) if is_lateral(&join.right) => {
                join.left = self.plan(Arc::unwrap_or_clone(join.left))?.into();
                join.right = self.inside(Arc::clone(join.left.schema()), Arc::unwrap_or_clone(join.right))?.into();
                LogicalPlan::Join(join)
            }
            other => map_inputs(other, |input| self.plan(input))?,
        };
        let scope = scope_of(&node)?;
        let makes_columns = matches!(node, LogicalPlan::Projection(_) | LogicalPlan::Values(_));
        let node = match node {
            LogicalPlan::Union(union) => return self.union(union),
            // The work table was planned with the first term's types.
            LogicalPlan::RecursiveQuery(mut query) => {
                query.static_term =
                    self.cast_columns(Arc::unwrap_or_clone(query.static_term), &types_of(&before))?.into();
                LogicalPlan::RecursiveQuery(query)
            }
            _ if let Some(own) = OperationNode::of(&node) => {
                let input = self.cast_columns(LogicalPlan::clone(&own.input), &own.input_types())?.into();
                OperationNode { input, ..own.clone() }.into()
            }
            LogicalPlan::Join(mut join) => {
                for (left, right) in &mut join.on {
                    let sides =
                        [(&*left, left.get_type(join.left.schema())?), (&*right, right.get_type(join.right.schema())?)];
                    if let Some(to) = self.common_type(&sides) {
                        let [(_, left_type), (_, right_type)] = sides;
                        *left = self.convert(std::mem::take(left), &left_type, &to, false)?;
                        *right = self.convert(std::mem::take(right), &right_type, &to, false)?;
                    }
                }
                LogicalPlan::Join(join)
            }
            other => other,
        };
        let node = map_expressions(node, |expr| match self.expr(expr, &scope)? {
            value if makes_columns && self.writes_decimals => self.with_its_digits(value, &scope),
            value => Ok(value),
        })?;
        if let LogicalPlan::Values(values) = node { self.values(values) } else { Ok(node) }
    }

    fn inside(&mut self, scope: DFSchemaRef, subquery: LogicalPlan) -> Result<LogicalPlan> {
        self.scopes.push(scope);
        let typed = self.plan(subquery);
        self.scopes.pop();
        typed
    }

    fn with_its_digits(&self, value: Expr, schema: &DFSchema) -> Result<Expr> {
        if !any_part(&value, |part| LONG_NUMBER.arguments(part).is_some()) || value.any_column_refs() {
            return Ok(value);
        }
        Ok(Exactly { schema, door: Door::Serac, scale: 0 }.rewrite(&value.clone().unalias())?.unwrap_or(value))
    }

    fn values(&self, Values { mut values, schema }: Values) -> Result<LogicalPlan> {
        let (scope, mut fields) = (DFSchema::empty(), vec![]);
        for (at, (qualifier, field)) in schema.iter().enumerate() {
            let mut of = field.data_type().clone();
            if !values.iter().all(|row| row[at].get_type(&scope).is_ok_and(|own| own == of)) {
                let column = values.iter_mut().map(|row| std::mem::take(&mut row[at]));
                // DataFusion has cast the integers of a column that it took for doubles.
                let column = column.map(|value| match value {
                    Expr::Cast(own)
                        if of.is_floating() && own.expr.get_type(&scope).is_ok_and(|of| of.is_integer()) =>
                    {
                        *own.expr
                    }
                    other => other,
                });
                let column = self.as_one_type(column.collect(), &scope)?;
                of = column[0].get_type(&scope)?;
                values.iter_mut().zip(column).for_each(|(row, value)| row[at] = value);
            }
            fields.push((qualifier.cloned(), Arc::new(Field::clone(field).with_data_type(of))));
        }
        Ok(LogicalPlan::Values(Values {
            values,
            schema: DFSchema::new_with_metadata(fields, schema.metadata().clone())?.into(),
        }))
    }

    fn union(&self, Union { inputs, schema }: Union) -> Result<LogicalPlan> {
        let columns = inputs.iter().map(|input| columns_of(input.schema())).collect_vec();
        let common = |at: usize| {
            let own = inputs
                .iter()
                .zip(&columns)
                .map(|(input, own)| (&own[at], plain_type(input.schema().field(at).data_type())));
            self.common_type(&own.collect_vec())
        };
        let common = (0..schema.fields().len()).map(common).collect_vec();
        let typed = inputs.iter().map(|input| {
            let wanted = common.iter().zip(types_of(input.schema())).map(|(common, own)| common.clone().unwrap_or(own));
            self.cast_columns(input.as_ref().clone(), &wanted.collect_vec()).map(Arc::new)
        });
        let inputs: Vec<_> = typed.try_collect()?;
        let fields = schema.iter().zip(inputs[0].schema().fields()).map(|((qualifier, field), first)| {
            (qualifier.cloned(), Arc::new(Field::clone(field).with_data_type(first.data_type().clone())))
        });
        let schema = DFSchema::new_with_metadata(fields.collect(), schema.metadata().clone())?.into();
        with_fresh_schema(TypeCoercionRewriter::coerce_union(Union { inputs, schema })?)
    }

    fn cast_columns(&self, plan: LogicalPlan, wanted: &[DataType]) -> Result<LogicalPlan> {
        let (schema, own) = (Arc::clone(plan.schema()), types_of(plan.schema()));
        if own == wanted {
            return Ok(plan);
        }
        let columns = columns_of(&schema).into_iter().zip(own.iter().zip(wanted));
        project_as(
            plan,
            columns.map(|(column, (from, to))| self.convert(column, from, to, false)).try_collect()?,
            &schema,
        )
    }

    #[recursive]
    fn expr(&mut self, expr: Expr, schema: &DFSchemaRef) -> Result<Expr> {
        let mut expr = match expr {
            Expr::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. }) => {
                let parts: Vec<_> = operands(expr, op).into_iter().map(|part| self.expr(part, schema)).try_collect()?;
                return Ok(chain(op, parts));
            }
            Expr::OuterReferenceColumn(field, column) => {
                let now = self.scopes.iter().rev().find_map(|scope| scope.qualified_field_from_column(&column).ok());
                return Ok(Expr::OuterReferenceColumn(now.map_or(field, |(_, now)| Arc::clone(now)), column));
            }
            _ if NOW.arguments(&expr).is_some() => return Ok(expr),
            _ => match row_values::expand(&expr)? {
                Some(expanded) => return self.expr(expanded, schema),
                None => map_children(expr, |child| self.expr(child, schema))?,
            },
        };
        if let Some(inner) = subquery_of_mut(&mut expr) {
            inner.subquery = self.inside(Arc::clone(schema), inner.subquery.as_ref().clone())?.into();
            // By this list `PREPARE` refuses what DataFusion's own rules cannot plan.
            inner.outer_ref_columns.clear();
        }
        self.typed(expr, schema)
    }

    /// The children of `expr` have their types.
    fn typed(&self, expr: Expr, schema: &DFSchema) -> Result<Expr> {
        let boxed = |values: Vec<Expr>| values.into_iter().map(Box::new);
        Ok(match expr {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => self.binary(*left, op, *right, schema)?,
            Expr::Between(Between { expr, negated, low, high }) => {
                let mut met = self.meet(vec![*expr, *low, *high], schema)?;
                let (expr, low, high) = (met.remove(0).into(), met.remove(0).into(), met.remove(0).into());
                Expr::Between(Between { expr, negated, low, high })
            }
            Expr::InList(InList { expr, mut list, negated }) => {
                list.insert(0, *expr);
                let mut list = self.meet(list, schema)?;
                list.remove(0).in_list(list, negated)
            }
            Expr::Case(Case { expr, when_then_expr, else_expr }) => {
                let (mut tests, mut results): (Vec<_>, Vec<_>) =
                    when_then_expr.into_iter().map(|(test, result)| (*test, *result)).unzip();
                let mut operand = None;
                if let Some(expr) = expr {
                    tests.push(*expr);
                    tests = self.meet(tests, schema)?;
                    operand = tests.pop().map(Box::new);
                }
                results.extend(else_expr.map(|result| *result));
                let mut results = boxed(self.as_one_type(results, schema)?);
                Expr::Case(Case::new(operand, boxed(tests).zip(&mut results).collect(), results.next()))
            }
            Expr::Cast(Cast { expr, field }) if field.metadata().is_empty() => {
                self.written_cast(*expr, field.data_type(), false, schema)?
            }
            Expr::TryCast(TryCast { expr, field }) if field.metadata().is_empty() => {
                self.written_cast(*expr, field.data_type(), true, schema)?
            }
            Expr::ScalarFunction(call) => self.call(call, schema)?,
            Expr::SimilarTo(like) => patterns::similar_to(like),
            Expr::Like(like) => patterns::like(like),
            Expr::InSubquery(mut test) => {
                *test.expr = self.meet_subquery(*test.expr, &mut test.subquery, schema)?;
                Expr::InSubquery(test)
            }
            Expr::SetComparison(mut test) => {
                *test.expr = self.meet_subquery(*test.expr, &mut test.subquery, schema)?;
                Expr::SetComparison(test)
            }
            Expr::WindowFunction(mut window) => {
                let WindowFunction { fun, params } = window.as_mut();
                if let ("lag" | "lead", [value, _, default]) = (fun.name(), params.args.as_mut_slice()) {
                    *default = self.written_cast(std::mem::take(default), &value.get_type(schema)?, false, schema)?;
                }
                Expr::WindowFunction(window)
            }
            other => other,
        })
    }

    fn binary(&self, left: Expr, op: Operator, right: Expr, schema: &DFSchema) -> Result<Expr> {
        use Operator::*;
        let types = [left.get_type(schema)?, right.get_type(schema)?];
        let is_point = |of: &DataType| matches!(of, DataType::Timestamp(..) | DataType::Date32 | DataType::Date64);
        let mut both = match op {
            Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom => {
                self.meet(vec![left, right], schema)?
            }
            Minus if types.iter().all(is_point) => self.meet(vec![left, right], schema)?,
            Plus | Minus if types.iter().any(is_point) => return Ok(self.times.shift(left, op, right, types)),
            Plus | Minus | Multiply | Divide | Modulo if types.iter().any(DataType::is_decimal) => {
                self.exact_beside_decimals(vec![left, right], &types, schema)?
            }
            StringConcat => vec![self.times.on_the_clock(left, &types[0]), self.times.on_the_clock(right, &types[1])],
            _ => vec![left, right],
        };
        with_known_type(binary_expr(both.remove(0), op, both.remove(0)), schema)
    }

    fn call(&self, mut call: ScalarFunction, schema: &DFSchema) -> Result<Expr> {
        match (call.name(), call.args.as_slice()) {
            // These two would make a double of a decimal, and text of a date.
            ("nvl", _) => return self.typed(coalesce(call.args), schema),
            ("nvl2", [test, present, absent]) => {
                return self
                    .typed(when(test.clone().is_not_null(), present.clone()).otherwise(absent.clone())?, schema);
            }
            (name, _) if CHOOSING_FUNCTIONS.contains(&name) => call.args = self.meet(call.args, schema)?,
            ("to_char", [time, format]) => {
                // Spark formats the text of a time too.
                let time = if time.get_type(schema)?.is_string() {
                    let instant = DataType::Timestamp(TimeUnit::Microsecond, Some(self.times.zone()));
                    self.written_cast(time.clone(), &instant, false, schema)?
                } else {
                    time.clone()
                };
                call.args = vec![time, patterns::date_format(format.clone())];
            }
            (name, [_, _, ..]) if name == "to_date" || name.starts_with("to_timestamp") => {
                patterns::for_parsing(&mut call.args);
            }
            _ => {}
        }
        self.times.call(call, schema)
    }

    fn written_cast(&self, value: Expr, to: &DataType, is_try: bool, schema: &DFSchema) -> Result<Expr> {
        let from = plain_type(&value.get_type(schema)?);
        if let (DataType::Float64, DataType::Decimal128(_, scale)) = (&from, to)
            && let Some(exact) = self.exactly(&value, *scale, schema)?
        {
            return self.times.convert(exact, &DataType::Null, to, is_try);
        }
        let to = self.times.written_type(&value, &from, to);
        self.times.convert(value, &from, &to, is_try)
    }

    fn convert(&self, value: Expr, from: &DataType, to: &DataType, is_try: bool) -> Result<Expr> {
        match value {
            _ if from == to => Ok(value),
            Expr::Literal(literal, _) if literal.is_null() => ScalarValue::try_from(to).map(lit),
            _ => self.times.convert(value, &plain_type(from), to, is_try),
        }
    }

    fn exactly(&self, value: &Expr, scale: i8, schema: &DFSchema) -> Result<Option<Expr>> {
        let Some(exact) = Exactly { schema, door: self.door, scale }.rewrite(value)? else { return Ok(None) };
        // The branches of a CASE have other types now.
        self.retyped(exact, schema).map(Some)
    }

    fn retyped(&self, expr: Expr, schema: &DFSchema) -> Result<Expr> {
        match map_children(expr, |child| self.retyped(child, schema))? {
            case @ Expr::Case(_) => self.typed(case, schema),
            other => Ok(other),
        }
    }

    fn exact_beside_decimals(&self, values: Vec<Expr>, types: &[DataType], schema: &DFSchema) -> Result<Vec<Expr>> {
        let scales =
            types.iter().filter_map(|of| if let DataType::Decimal128(_, scale) = of { Some(*scale) } else { None });
        let Some(scale) = scales.max() else { return Ok(values) };
        let exact = |(value, of): (Expr, &DataType)| match text_of(&value).and_then(decimal) {
            Some(number) => Ok(number),
            None if *of == DataType::Float64 => Ok(self.exactly(&value, scale, schema)?.unwrap_or(value)),
            None => Ok(value),
        };
        values.into_iter().zip(types).map(exact).collect()
    }

    /// The type in which values meet, where DataFusion's choice would not do.
    fn common_type(&self, values: &[(&Expr, DataType)]) -> Option<DataType> {
        let has = |test: fn(&DataType) -> bool| values.iter().any(|(_, of)| test(of));
        // It would round the float to a decimal, or the integer to a FLOAT.
        let is_mixed = has(DataType::is_floating)
            && (has(DataType::is_decimal) || (has(DataType::is_integer) && !has(|of| *of == DataType::Float64)))
            && values.iter().all(|(_, of)| of.is_numeric() || of.is_null());
        if is_mixed { Some(DataType::Float64) } else { self.times.common_type(values) }
    }

    /// Values that are compared with each other, or of which one is chosen.
    fn meet(&self, values: Vec<Expr>, schema: &DFSchema) -> Result<Vec<Expr>> {
        let types_of = |values: &[Expr]| values.iter().map(|value| value.get_type(schema)).collect::<Result<Vec<_>>>();
        let (mut values, mut types) = (types_of(&values).map(|types| (values, types)))?;
        if types.iter().any(DataType::is_decimal) {
            values = self.exact_beside_decimals(values, &types, schema)?;
            types = types_of(&values)?;
        }
        if types.contains(&DataType::FixedSizeBinary(16)) {
            return Ok(values.into_iter().map(as_uuid).collect());
        }
        let typed = values.iter().zip(types.iter().map(plain_type)).collect_vec();
        let Some(to) = self.common_type(&typed) else { return Ok(values) };
        values.into_iter().zip(&types).map(|(value, from)| self.convert(value, from, &to, false)).collect()
    }

    /// Until its results have one type, a CASE claims that of the first.
    fn as_one_type(&self, values: Vec<Expr>, schema: &DFSchema) -> Result<Vec<Expr>> {
        let values = self.meet(values, schema)?;
        let types: Vec<_> = values.iter().map(|value| value.get_type(schema)).try_collect()?;
        let has_parameter = values.iter().any(|value| matches!(value, Expr::Placeholder(_)));
        let Some(to) = get_coerce_type_for_case_expression(&types, None).filter(|_| !has_parameter) else {
            return Ok(values);
        };
        let convert = |(value, from): (Expr, &DataType)| match value.as_literal() {
            // As a literal it can still become exact.
            Some(number) if from.is_integer() && to == DataType::Float64 => number.cast_to(&to).map(lit),
            _ => self.convert(value, from, &to, false),
        };
        values.into_iter().zip(&types).map(convert).collect()
    }

    /// Gives a value and the subquery that it is compared with one type, part by part if they are rows.
    fn meet_subquery(&self, value: Expr, subquery: &mut Subquery, schema: &DFSchema) -> Result<Expr> {
        let plan = subquery.subquery.as_ref();
        let (is_row, values, members, input) =
            match (row_values::parts_of(&value), row_values::selected_row(plan), plan) {
                (Some(values), Some(members), _) if values.len() == members.len() => {
                    (true, values, members, plan.inputs()[0])
                }
                (Some(values), members, _) => {
                    let width = members.map_or(1, |members| members.len());
                    return row_values::compare_rows(values, Operator::Eq, vec![value.clone(); width]).map(|_| value);
                }
                (_, _, LogicalPlan::Projection(node)) => {
                    (false, vec![value], vec![node.expr[0].clone().unalias()], node.input.as_ref())
                }
                _ => (false, vec![value], columns_of(plan.schema()), plan),
            };
        let (mut met_values, mut met_members) = (vec![], vec![]);
        for (value, member) in values.into_iter().zip(members) {
            // Each side meets a stand-in for the other, whose columns it cannot see.
            let stand_in = |value: &Expr, schema| match value.any_column_refs() {
                true => value.get_type(schema).map(|of| Expr::ScalarVariable(Field::new("", of, true).into(), vec![])),
                false => Ok(value.clone()),
            };
            let (for_value, for_member) = (stand_in(&value, schema)?, stand_in(&member, input.schema())?);
            let value = self.meet(vec![value, for_member], schema)?.remove(0);
            let member = self.meet(vec![for_value, member], input.schema())?.remove(1);
            let types = (value.get_type(schema)?, member.get_type(input.schema())?);
            let to = datafusion::logical_expr::binary::comparison_coercion(&types.0, &types.1).filter(|_| is_row);
            let to_common = |value, of: &DataType| match &to {
                Some(to) if of != to => cast(value, to.clone()),
                _ => value,
            };
            met_values.push(to_common(value, &types.0));
            met_members.push(to_common(member, &types.1));
        }
        let whole = |mut parts: Vec<Expr>| if is_row { r#struct(parts) } else { parts.remove(0) };
        subquery.subquery = project(input.clone(), [whole(met_members).alias("__member")])?.into();
        Ok(whole(met_values))
    }
}

/// DataFusion finds an operator's type from all that is below it, so a chain takes the square of its length.
/// A cast that changes nothing ends the search.
fn with_known_type(chain: Expr, schema: &DFSchema) -> Result<Expr> {
    const LINKS_BETWEEN_CASTS: usize = 16;
    let mut links = std::iter::successors(Some(&chain), |link| match link {
        Expr::BinaryExpr(own) => Some(&own.left),
        _ => None,
    });
    // A constant may still become a decimal, and a parameter may get another type.
    let is_settled = || chain.any_column_refs() && !any_part(&chain, |part| matches!(part, Expr::Placeholder(_)));
    if links.nth(LINKS_BETWEEN_CASTS).is_none() || !is_settled() {
        return Ok(chain);
    }
    let of = chain.get_type(schema)?;
    Ok(cast(chain, of))
}

fn types_of(schema: &DFSchema) -> Vec<DataType> {
    schema.fields().iter().map(|field| field.data_type().clone()).collect()
}

/// DataFusion has no cast from text to a UUID.
fn as_uuid(value: Expr) -> Expr {
    match text_of(&value).and_then(|text| Uuid::parse_str(text).ok()) {
        Some(uuid) => lit(ScalarValue::FixedSizeBinary(16, Some(uuid.as_bytes().into()))),
        None => value,
    }
}

#[test]
fn datafusion_still_needs_it() {
    super::still_wrong::still_wrong("SELECT ifnull(CAST('9007199254740993' AS DECIMAL(20, 0)), 0)", "9007199254740993");
    super::still_wrong::still_wrong("SELECT CAST(0 AS DECIMAL(9, 2)) = CAST('1e-20' AS DOUBLE)", "false");
}
