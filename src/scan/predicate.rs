//! From DataFusion's expressions to predicates over field ids.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr, Literal, NotExpr,
};
use datafusion::physical_expr::utils::{split_conjunction, split_disjunction};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};

use crate::iceberg::{Datum, Field, Predicate, Type};

type Expr = Arc<dyn PhysicalExpr>;

/// The planner's functions around a column that change nothing that bounds tell.
pub(crate) const CANONICAL_FLOAT: &str = "canonical";
pub(crate) const NULLS_INSIDE_STRUCT: &str = "nulls_inside";

/// The argument of one of those functions, if it is a stored value. A computed one may be -0.0 whatever the bounds.
pub(super) fn unwrapped(expr: &Expr) -> Option<&Expr> {
    fn is_stored(value: &Expr) -> bool {
        let call = value.downcast_ref::<ScalarFunctionExpr>().filter(|call| call.name() == "get_field");
        let inner = call.and_then(|call| call.args().first()).or(value.downcast_ref().map(CastExpr::expr));
        value.is::<Column>() || inner.is_some_and(is_stored) || unwrapped(value).is_some()
    }
    let call = expr.downcast_ref::<ScalarFunctionExpr>()?;
    let argument = [CANONICAL_FLOAT, NULLS_INSIDE_STRUCT].contains(&call.name()).then(|| call.args().first())?;
    argument.filter(|value| is_stored(value))
}

/// What metadata can check of `expr`, whose columns are `fields`.
pub(crate) fn to_predicate(expr: &Expr, fields: &[Field]) -> Predicate {
    convert(expr, fields).unwrap_or(Predicate::Opaque)
}

fn convert(expr: &Expr, fields: &[Field]) -> Option<Predicate> {
    let inner = |expr| to_predicate(expr, fields);
    let negated_if = |predicate: Predicate, negated| if negated { predicate.negated() } else { predicate };
    if let Some(binary) = expr.downcast_ref::<BinaryExpr>() {
        let (left, right) = (binary.left(), binary.right());
        return match binary.op() {
            Operator::And => Some(Predicate::And(split_conjunction(expr).into_iter().map(inner).collect())),
            Operator::Or => Some(Predicate::Or(split_disjunction(expr).into_iter().map(inner).collect())),
            op => comparison(left, *op, right, fields).or_else(|| comparison(right, op.swap()?, left, fields)),
        };
    }
    if let Some(not) = expr.downcast_ref::<NotExpr>() {
        return Some(inner(not.arg()).negated());
    }
    if let Some(test) = expr.downcast_ref::<IsNullExpr>() {
        return Some(Predicate::IsNull(field_of(test.arg(), fields)?.id));
    }
    if let Some(test) = expr.downcast_ref::<IsNotNullExpr>() {
        return Some(Predicate::IsNull(field_of(test.arg(), fields)?.id).negated());
    }
    if let Some(list) = expr.downcast_ref::<InListExpr>() {
        let field = field_of(list.expr(), fields)?;
        let (nulls, values): (Vec<_>, Vec<_>) =
            list.list().iter().partition(|item| literal(item).is_some_and(ScalarValue::is_null));
        let values = values.into_iter().map(|item| datum(item, field)).collect::<Option<_>>()?;
        let or_null = (!nulls.is_empty()).then_some(Predicate::Constant(None));
        return Some(negated_if(
            Predicate::Or(or_null.into_iter().chain([Predicate::one_of(field.id, values)]).collect()),
            list.negated(),
        ));
    }
    if let Some(like) = expr.downcast_ref::<LikeExpr>().filter(|like| !like.case_insensitive()) {
        let field = field_of(like.expr(), fields).filter(|field| field.field_type == Type::String)?;
        let pattern = literal(like.pattern())?.try_as_str()??;
        let (prefix, rest) = pattern.split_at(pattern.find(['%', '_', '\\'])?);
        // No UTF-8 text holds the byte 0xff.
        let past_prefix = Datum::Bytes([prefix.as_bytes(), &[0xff]].concat());
        let mut terms = vec![
            Predicate::Less(field.id, Datum::Bytes(prefix.into())).negated(),
            Predicate::Less(field.id, past_prefix),
        ];
        terms.extend((rest != "%").then_some(Predicate::Opaque));
        return Some(negated_if(Predicate::And(terms), like.negated()));
    }
    // A partitioned join's filter is a CASE with one branch for each partition.
    if let Some(case) = expr.downcast_ref::<CaseExpr>() {
        let branches = case.when_then_expr().iter().map(|(_, then)| then).chain(case.else_expr());
        let or_null = case.else_expr().is_none().then_some(Predicate::Constant(None));
        let results = branches.map(inner).chain(or_null);
        return Some(Predicate::And(vec![Predicate::Or(results.collect()), Predicate::Opaque]));
    }
    match literal(expr) {
        Some(ScalarValue::Boolean(value)) => Some(Predicate::Constant(*value)),
        _ => field_of(expr, fields)
            .filter(|field| field.field_type == Type::Boolean)
            .map(|field| Predicate::one_of(field.id, vec![Datum::Bool(true)])),
    }
}

fn comparison(column: &Expr, op: Operator, value: &Expr, fields: &[Field]) -> Option<Predicate> {
    let field = field_of(column, fields)?;
    let (id, value) = (field.id, datum(value, field)?);
    let is_same = |value| Predicate::And(vec![Predicate::IsNull(id).negated(), Predicate::one_of(id, vec![value])]);
    Some(match op {
        Operator::Eq => Predicate::one_of(id, vec![value]),
        Operator::NotEq => Predicate::one_of(id, vec![value]).negated(),
        Operator::Lt => Predicate::Less(id, value),
        Operator::GtEq => Predicate::Less(id, value).negated(),
        Operator::Gt => Predicate::Greater(id, value),
        Operator::LtEq => Predicate::Greater(id, value).negated(),
        Operator::IsNotDistinctFrom => is_same(value),
        Operator::IsDistinctFrom => is_same(value).negated(),
        _ => return None,
    })
}

/// The field that `expr` gives, through casts that change neither its values nor their order.
fn field_of<'a>(expr: &Expr, fields: &'a [Field]) -> Option<&'a Field> {
    if let Some(column) = expr.downcast_ref::<Column>() {
        return fields.get(column.index());
    }
    if let Some(inner) = unwrapped(expr) {
        return field_of(inner, fields);
    }
    if let Some(cast) = expr.downcast_ref::<CastExpr>() {
        return field_of(cast.expr(), fields).filter(|field| keeps_values(&field.field_type, cast.cast_type()));
    }
    let call = expr.downcast_ref::<ScalarFunctionExpr>().filter(|call| call.name() == "get_field")?;
    let (parent, names) = call.args().split_first()?;
    names.iter().try_fold(field_of(parent, fields)?, |parent, name| {
        let (Type::Struct(children), name) = (&parent.field_type, literal(name)?.try_as_str()??) else { return None };
        children.iter().find(|child| child.name == name)
    })
}

fn keeps_values(from: &Type, to: &DataType) -> bool {
    match (from, to) {
        (Type::Int, DataType::Int64) | (Type::Float, DataType::Float64) => true,
        (Type::String, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View) => true,
        (
            Type::Binary | Type::Fixed(_) | Type::Uuid,
            DataType::Binary | DataType::LargeBinary | DataType::BinaryView,
        ) => true,
        (Type::Decimal { precision, scale }, DataType::Decimal128(more, same)) => more >= precision && scale == same,
        (Type::Timestamp { nanos, zoned }, DataType::Timestamp(unit, zone)) => {
            *zoned == zone.is_some() && (*unit == TimeUnit::Nanosecond || *unit == TimeUnit::Microsecond && !nanos)
        }
        _ => from.to_arrow() == *to,
    }
}

fn literal(expr: &Expr) -> Option<&ScalarValue> {
    expr.downcast_ref::<Literal>().map(Literal::value)
}

/// A literal in the unit of `field`, if it is exact there.
fn datum(expr: &Expr, field: &Field) -> Option<Datum> {
    let value = literal(expr).filter(|value| keeps_values(&field.field_type, &value.data_type()))?;
    match (value, &field.field_type) {
        (ScalarValue::TimestampNanosecond(Some(time), _), Type::Timestamp { nanos: false, .. }) => {
            (time % 1000 == 0).then_some(Datum::Long(time / 1000))
        }
        _ => Datum::from_scalar(value).filter(|value| !value.is_nan()),
    }
}
