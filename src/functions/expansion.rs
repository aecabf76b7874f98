//! Functions that stand for an expression. That takes their place before any other rule, and so gets all of Serac's checks.

use std::hash::{Hash, Hasher};
use std::sync::LazyLock;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{DFSchema, Result, ScalarValue, internal_err, not_impl_err, plan_err};
use datafusion::logical_expr::expr::AggregateFunctionParams;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{
    Accumulator, AggregateUDFImpl, ColumnarValue, Documentation, Expr, ExprSchemable, ReturnFieldArgs,
    ScalarFunctionArgs, ScalarUDFImpl, Signature, TypeSignature, Volatility, lit,
};

use super::arguments::{ANY_ARGUMENTS, documentation};

#[derive(Debug)]
pub(super) struct Expansion<Call> {
    /// Its name, and its arguments in parentheses.
    syntax: &'static str,
    documentation: Documentation,
    /// `None` if those are not its arguments.
    expand: fn(Call) -> Option<Result<Expr>>,
    /// Whether it takes a first argument of this type, which a cast inside it might accept wrongly.
    takes: fn(&DataType) -> bool,
}

pub(super) type Scalar = Expansion<Vec<Expr>>;
pub(super) type Aggregate = Expansion<AggregateFunctionParams>;

impl<Call> Expansion<Call> {
    pub(super) fn new(syntax: &'static str, description: &str, expand: fn(Call) -> Option<Result<Expr>>) -> Self {
        Self { syntax, documentation: documentation(syntax, description), expand, takes: |_| true }
    }

    pub(super) fn taking(self, takes: fn(&DataType) -> bool) -> Self {
        Self { takes, ..self }
    }

    fn own_name(&self) -> &'static str {
        self.syntax.split('(').next().unwrap_or_default()
    }

    fn expanded(&self, call: Call) -> Result<Expr> {
        (self.expand)(call).unwrap_or_else(|| plan_err!("{} is written {}", self.own_name(), self.syntax))
    }

    /// `call` makes one of columns that have the arguments' types.
    fn result(
        &self,
        fields: &[FieldRef],
        constants: &[Option<&ScalarValue>],
        call: impl FnOnce(Vec<Expr>) -> Call,
    ) -> Result<FieldRef> {
        if let Some(first) =
            fields.first().map(|field| field.data_type()).filter(|of| !of.is_null() && !(self.takes)(of))
        {
            return plan_err!("{} takes no value of the type {first}", self.syntax);
        }
        let columns =
            fields.iter().enumerate().map(|(at, field)| Field::new(at.to_string(), field.data_type().clone(), true));
        let schema = DFSchema::from_unqualified_fields(columns.collect(), Default::default())?;
        let argument = |(at, column)| {
            constants.get(at).copied().flatten().map_or(Expr::Column(column), |value: &ScalarValue| lit(value.clone()))
        };
        let of =
            self.expanded(call(schema.columns().into_iter().enumerate().map(argument).collect()))?.get_type(&schema)?;
        Ok(Field::new(self.own_name(), of, true).into())
    }
}

/// What a call of such a function stands for.
pub(crate) fn expansion_of(call: &Expr) -> Option<Result<Expr>> {
    match call {
        Expr::ScalarFunction(call) => Some(call.func.inner().downcast_ref::<Scalar>()?.expanded(call.args.clone())),
        Expr::AggregateFunction(call) => {
            Some(call.func.inner().downcast_ref::<Aggregate>()?.expanded(call.params.clone()))
        }
        _ => None,
    }
}

pub(crate) fn has_expansion(call: &Expr) -> bool {
    match call {
        Expr::ScalarFunction(call) => call.func.inner().is::<Scalar>(),
        Expr::AggregateFunction(call) => call.func.inner().is::<Aggregate>(),
        _ => false,
    }
}

impl ScalarUDFImpl for Scalar {
    fn name(&self) -> &str {
        self.own_name()
    }

    fn signature(&self) -> &Signature {
        &ANY_OR_NO_ARGUMENTS
    }

    fn documentation(&self) -> Option<&Documentation> {
        Some(&self.documentation)
    }

    fn return_type(&self, _types: &[DataType]) -> Result<DataType> {
        internal_err!("the type of {} may depend on a constant argument", self.syntax)
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        self.result(args.arg_fields, args.scalar_arguments, |arguments| arguments)
    }

    fn invoke_with_args(&self, _args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        plan_err!("{} works only in a query of a session with Serac's planning rules", self.own_name())
    }
}

static ANY_OR_NO_ARGUMENTS: LazyLock<Signature> = LazyLock::new(|| {
    Signature::one_of(vec![TypeSignature::Nullary, TypeSignature::VariadicAny], Volatility::Immutable)
});

impl AggregateUDFImpl for Aggregate {
    fn name(&self) -> &str {
        self.own_name()
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn documentation(&self) -> Option<&Documentation> {
        Some(&self.documentation)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        let fields: Vec<FieldRef> = types.iter().map(|of| Field::new("", of.clone(), true).into()).collect();
        let call = |args| AggregateFunctionParams {
            args,
            distinct: false,
            filter: None,
            order_by: vec![],
            null_treatment: None,
        };
        Ok(self.result(&fields, &[], call)?.data_type().clone())
    }

    fn supports_null_handling_clause(&self) -> bool {
        true
    }

    fn accumulator(&self, _args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        not_impl_err!("{} takes no OVER; in a window, write first_value, last_value or count", self.own_name())
    }
}

impl<Call> PartialEq for Expansion<Call> {
    fn eq(&self, other: &Self) -> bool {
        self.syntax == other.syntax
    }
}

impl<Call> Eq for Expansion<Call> {}

impl<Call> Hash for Expansion<Call> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.syntax.hash(state);
    }
}
