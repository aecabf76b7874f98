//! `coalesce(day, '1970-01-01')` cannot be planned: the function finds no type for a date and a text, though `=` and
//! `CASE` do.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{Result, internal_err};
use datafusion::functions::core::coalesce;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::type_coercion::other::get_coerce_type_for_case_expression;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};

/// DataFusion's `coalesce`, which also takes the types that `CASE` takes.
pub(crate) fn lenient_coalesce() -> ScalarUDF {
    Lenient(coalesce()).into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Lenient(Arc<ScalarUDF>);

impl ScalarUDFImpl for Lenient {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.0.coerce_types(types).or_else(|error| {
            let common =
                types.iter().any(DataType::is_temporal).then(|| get_coerce_type_for_case_expression(types, None));
            common.flatten().map(|common| vec![common; types.len()]).ok_or(error)
        })
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("the type of coalesce comes with its field")
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        self.0.return_field_from_args(arguments)
    }

    fn short_circuits(&self) -> bool {
        true
    }

    fn simplify(&self, arguments: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        self.0.simplify(arguments, context)
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> Result<ColumnarValue> {
        self.0.invoke_with_args(arguments)
    }
}

/// The functions whose result is one of their arguments.
pub(super) const CHOOSING_FUNCTIONS: [&str; 4] = ["coalesce", "nullif", "greatest", "least"];

#[test]
fn datafusion_still_needs_it() {
    super::still_wrong::still_wrong("SELECT coalesce(CAST(NULL AS DATE), '2020-01-02')", "2020-01-02");
}
