//! Expressions inside a function, where no rule sees them, and each meets only the rows that need it.
//!
//! DataFusion has no other way to evaluate an operand late and only once: its CASE would need it twice.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::compute::{and_kleene, is_null, or_kleene};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, Result};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_expr::PhysicalExpr;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::planner::tree::{compile, parts_down, replace, with_spare_stack};

const MOST_NAME_CHARACTERS: usize = 200;

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub(crate) enum Form {
    /// AND
    All,
    /// AND, where NULL is as good as false.
    AllTrue,
    /// OR
    Any,
    /// COALESCE
    First,
}

#[derive(Debug)]
pub(crate) struct InTurn {
    pub(crate) form: Form,
    /// Over `inputs`, which has a column for each argument.
    pub(crate) steps: Vec<Expr>,
    pub(crate) inputs: SchemaRef,
    /// Whether it claims to be volatile, so that it stays where it is.
    pub(crate) is_pinned: bool,
    pub(crate) name: String,
    /// Remembers the answer, since calls may nest deeply.
    pub(super) may_fail: OnceLock<bool>,
    returns: DataType,
    signature: Signature,
    compiled: OnceLock<Vec<Arc<dyn PhysicalExpr>>>,
}

impl InTurn {
    pub(crate) fn new(form: Form, steps: Vec<Expr>, inputs: SchemaRef, is_pinned: bool, name: String) -> Result<Self> {
        let schema = DFSchema::try_from(Arc::clone(&inputs))?;
        let is_volatile = is_pinned || steps.iter().any(Expr::is_volatile);
        Ok(Self {
            form,
            may_fail: OnceLock::new(),
            returns: if form == Form::First { steps[0].get_type(&schema)? } else { DataType::Boolean },
            signature: Signature::user_defined(if is_volatile { Volatility::Volatile } else { Volatility::Immutable }),
            steps,
            inputs,
            is_pinned,
            name,
            compiled: OnceLock::new(),
        })
    }

    pub(super) fn call(form: Form, steps: Vec<Expr>, is_pinned: bool, schema: &DFSchema) -> Result<Expr> {
        let separator = match form {
            Form::All | Form::AllTrue => " AND ",
            Form::Any => " OR ",
            Form::First => " ELSE ",
        };
        let shown = steps.iter().take(MOST_NAME_CHARACTERS / 10).map(|step| step.human_display()).join(separator);
        let name = format!("in_turn[{}]", shown.chars().take(MOST_NAME_CHARACTERS).collect::<String>());
        let mut arguments = vec![];
        let steps: Vec<_> = steps.into_iter().map(|step| hoist(step, &mut arguments, false)).try_collect()?;
        let field =
            |(at, argument): (usize, &Expr)| argument.get_type(schema).map(|of| Field::new(input_name(at), of, true));
        let inputs = Schema::new(arguments.iter().enumerate().map(field).collect::<Result<Vec<_>>>()?);
        Ok(ScalarUDF::from(Self::new(form, steps, inputs.into(), is_pinned, name)?).call(arguments))
    }

    pub(super) fn of(expr: &Expr) -> Option<&Self> {
        let Expr::ScalarFunction(call) = expr else { return None };
        call.func.inner().downcast_ref()
    }

    /// The steps of a call, over its arguments again.
    pub(super) fn steps(expr: &Expr) -> Option<(Form, Vec<Expr>)> {
        let (Some(own), Expr::ScalarFunction(call)) = (Self::of(expr), expr) else { return None };
        let argument = |part: &Expr| Some(call.args[own.inputs.index_of(&part.try_as_col()?.name).ok()?].clone());
        let steps: Result<_> = own.steps.iter().map(|step| replace(step.clone(), argument)).collect();
        Some((own.form, steps.ok()?))
    }

    fn compiled(&self, config: &Arc<ConfigOptions>) -> Result<&[Arc<dyn PhysicalExpr>]> {
        if let Some(steps) = self.compiled.get() {
            return Ok(steps);
        }
        let schema = DFSchema::try_from(Arc::clone(&self.inputs))?;
        let steps: Vec<_> = self.steps.iter().map(|step| compile(step, &schema, Some(config))).try_collect()?;
        Ok(self.compiled.get_or_init(|| steps))
    }

    fn run(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (rows, steps) = (args.number_rows, self.compiled(&args.config_options)?);
        let columns = args.args.into_iter().map(|argument| argument.into_array(rows)).try_collect()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows)).with_match_field_names(false);
        let batch = RecordBatch::try_new_with_options(Arc::clone(&self.inputs), columns, &options)?;
        let mut so_far = steps[0].evaluate(&batch)?.into_array(rows)?;
        for step in &steps[1..] {
            let open = self.open_rows(&so_far)?;
            if open.true_count() == 0 {
                break;
            }
            let values = step.evaluate_selection(&batch, &open)?.into_array(rows)?;
            so_far = match self.form {
                Form::All | Form::AllTrue => Arc::new(and_kleene(so_far.as_boolean(), values.as_boolean())?),
                Form::Any => Arc::new(or_kleene(so_far.as_boolean(), values.as_boolean())?),
                Form::First => zip(&open, &values, &so_far)?,
            };
        }
        Ok(ColumnarValue::Array(so_far))
    }

    fn open_rows(&self, so_far: &ArrayRef) -> Result<BooleanArray> {
        if self.form == Form::First {
            return Ok(is_null(so_far)?);
        }
        let (values, known) = (so_far.as_boolean().values(), so_far.nulls().map(|nulls| nulls.inner()));
        let open = if self.form == Form::Any { !values } else { values.clone() };
        Ok(BooleanArray::from(match known {
            Some(known) if self.form == Form::AllTrue => &open & known,
            Some(known) => &open | &!known,
            None => open,
        }))
    }
}

fn input_name(at: usize) -> String {
    format!("#{at}")
}

/// Replaces what only the plan can supply by the function's inputs.
fn hoist(step: Expr, arguments: &mut Vec<Expr>, is_in_lambda: bool) -> Result<Expr> {
    let hoisted = parts_down(step, &mut |part| {
        let is_supplied = match &part {
            Expr::Column(_) | Expr::ScalarSubquery(_) | Expr::ScalarVariable(..) | Expr::Placeholder(_) => true,
            Expr::ScalarFunction(call) => {
                call.args.is_empty() && call.func.signature().volatility == Volatility::Stable
            }
            Expr::LambdaVariable(_) => !is_in_lambda,
            Expr::Lambda(_) if !is_in_lambda => {
                return Ok(Transformed::new(hoist(part, arguments, true)?, true, TreeNodeRecursion::Jump));
            }
            _ => false,
        };
        if !is_supplied {
            return Ok(Transformed::no(part));
        }
        let at = arguments.iter().position(|known| *known == part).unwrap_or_else(|| {
            arguments.push(part);
            arguments.len() - 1
        });
        Ok(Transformed::yes(Expr::Column(Column::new_unqualified(input_name(at)))))
    });
    Ok(hoisted?.data)
}

impl ScalarUDFImpl for InTurn {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        Ok(types.into())
    }

    fn return_type(&self, _types: &[DataType]) -> Result<DataType> {
        Ok(self.returns.clone())
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        with_spare_stack(|| self.run(args))
    }
}

impl PartialEq for InTurn {
    fn eq(&self, other: &Self) -> bool {
        (self.form, self.is_pinned, &self.inputs, &self.steps)
            == (other.form, other.is_pinned, &other.inputs, &other.steps)
    }
}

impl Eq for InTurn {}

impl Hash for InTurn {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.form, self.steps.len()).hash(state);
    }
}
