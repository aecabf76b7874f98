//! The kernels' names as SQL functions, so that the SQL of an optimized plan runs.
//!
//! DataFusion's unparser can write a kernel only as a call. Each such call is read as the plain expression that it
//! came from, which a Serac statement then checks again.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{DFSchema, Result, ScalarValue, internal_err, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, Documentation, Expr, ExprSchemable, LogicalPlan, Operator, ReturnFieldArgs, ScalarFunctionArgs,
    ScalarUDF, ScalarUDFImpl, Signature, binary_expr, cast, lit, try_cast,
};

use super::casts::{CAST, TRY_CAST, null_of};
use super::floats::CANONICAL;
use super::nullability::{NULLABLE, NULLS_INSIDE};
use super::overflow::{ADD, DIVIDE, MULTIPLY, NEGATE, SUBTRACT};
use crate::functions::{ANY_ARGUMENTS, only_for_plans};
use crate::planner::tree::{Kernel, rewrite_parts, text_of};

#[derive(Debug, PartialEq, Eq, Hash)]
struct Spelling {
    name: &'static str,
    documentation: Documentation,
}

pub(crate) fn kernel_spellings() -> impl Iterator<Item = Arc<ScalarUDF>> {
    let kernels = [ADD, SUBTRACT, MULTIPLY, DIVIDE, NEGATE, CAST, TRY_CAST, CANONICAL, NULLABLE, NULLS_INSIDE];
    kernels
        .into_iter()
        .map(|Kernel { name, .. }| Arc::new(Spelling { name, documentation: only_for_plans(name) }.into()))
}

pub(crate) fn without_spellings(plan: LogicalPlan) -> Result<LogicalPlan> {
    let is_spelled = |part: &Expr| matches!(part, Expr::ScalarFunction(call) if call.func.inner().is::<Spelling>());
    rewrite_parts(plan, is_spelled, |part| match part {
        Expr::ScalarFunction(call) => plain(call.name(), &call.args),
        other => Ok(other),
    })
}

fn plain(name: &str, arguments: &[Expr]) -> Result<Expr> {
    Ok(match arguments.to_vec().as_mut_slice() {
        [left, right] if let Some((_, op)) = OPERATORS.iter().find(|(own, _)| *own == name) => {
            binary_expr(std::mem::take(left), *op, std::mem::take(right))
        }
        [value, to, _] if let (Some(to), true) = (text_of(to), name == CAST.name || name == TRY_CAST.name) => {
            let cast = if name == CAST.name { cast } else { try_cast };
            cast(std::mem::take(value), to.parse()?)
        }
        [only] if name == NEGATE.name => -std::mem::take(only),
        [only] if name == CANONICAL.name || name == NULLS_INSIDE.name => std::mem::take(only),
        [first] | [first, _] if name == NULLABLE.name => std::mem::take(first),
        _ => return plan_err!("{name} is a part of Serac's plans, and does not take these arguments"),
    })
}

const OPERATORS: [(&str, Operator); 4] = [
    (ADD.name, Operator::Plus),
    (SUBTRACT.name, Operator::Minus),
    (MULTIPLY.name, Operator::Multiply),
    (DIVIDE.name, Operator::Divide),
];

impl ScalarUDFImpl for Spelling {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn documentation(&self) -> Option<&Documentation> {
        Some(&self.documentation)
    }

    fn return_type(&self, _types: &[DataType]) -> Result<DataType> {
        internal_err!("the type of {} may depend on a constant argument", self.name)
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        let stand_in = |(field, value): (&FieldRef, &Option<&ScalarValue>)| {
            value.map_or_else(|| null_of(field.data_type()), |value| Ok(lit(value.clone())))
        };
        let arguments = args.arg_fields.iter().zip(args.scalar_arguments).map(stand_in).collect::<Result<Vec<_>>>()?;
        Ok(Field::new(self.name, plain(self.name, &arguments)?.get_type(&DFSchema::empty())?, true).into())
    }

    fn invoke_with_args(&self, _args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        plan_err!("{} works only in a query of a session with Serac's planning rules", self.name)
    }
}
