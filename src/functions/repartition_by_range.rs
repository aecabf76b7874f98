//! `repartition_by_range('source', n, 'k1', …)`, and the plan that the `DataFrame` methods share with it.

use std::sync::Arc;

use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{Column, Result, TableReference, internal_err, plan_err};
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, SortExpr, Window, ident, lit};
use itertools::Itertools;

use super::range_windows::RangeWindow;
use super::source::{rows_of, state_of, text_argument};
use crate::layout::{MAX_DIMENSIONS, check_orderable};
use crate::runtime::block_on;

const NAME: &str = "repartition_by_range";
const PARTITION_COLUMN: &str = "_partition";

#[derive(Debug)]
pub(super) struct RepartitionByRange;

impl TableFunctionImpl for RepartitionByRange {
    fn call_with_args(&self, args: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let source = text_argument(NAME, "a table name or a path", args.exprs().first())?;
        let Some((count, keys)) = args.exprs()[1..].split_first() else {
            return plan_err!("{NAME} takes a table name or a path, the number of ranges, and at least one key");
        };
        let table = block_on(rows_of(state_of(args.session())?, source))?;
        let schema = table.schema();
        let key = |key| {
            let key = text_argument(NAME, "each key column's name", Some(key))?;
            let column = if schema.index_of(key).is_ok() {
                Column::new_unqualified(key)
            } else {
                Column::from_qualified_name(key)
            };
            Ok(Expr::Column(column).sort(true, true))
        };
        let keys = keys.iter().map(key).collect::<Result<_>>()?;
        let input = LogicalPlanBuilder::scan(TableReference::parse_str(source), provider_as_source(table), None)?;
        Ok(Arc::new(ViewTable::new(arranged(input.build()?, RangeWindow::Number, count.clone(), keys)?, None)))
    }
}

/// The rows of `input` in `count` ranges or cells, whose numbers are one more column unless they are partitions.
pub(crate) fn arranged(input: LogicalPlan, kind: RangeWindow, count: Expr, keys: Vec<SortExpr>) -> Result<LogicalPlan> {
    count.as_literal().map(|count| kind.ranges(Some(count))).transpose()?;
    if keys.is_empty() {
        return plan_err!("{} needs at least one key", kind.function());
    }
    if kind == RangeWindow::Cell && keys.len() > MAX_DIMENSIONS {
        return plan_err!("rows can be clustered by at most {MAX_DIMENSIONS} columns, not {}", keys.len());
    }
    let is_numbered = kind != RangeWindow::Partition;
    if is_numbered && input.schema().has_column_with_unqualified_name(PARTITION_COLUMN) {
        return plan_err!("the input already has a column {PARTITION_COLUMN}; rename it first");
    }
    let number = if is_numbered { PARTITION_COLUMN } else { "__partition" };
    let columns = input.schema().columns().into_iter().map(Expr::Column).chain(is_numbered.then(|| ident(number)));
    let columns = columns.collect_vec();
    let (input, keys) = with_keys_as_columns(input, keys)?;
    let window = Window::try_new(vec![kind.call(vec![count], keys).alias(number)], input.into())?;
    // This is always true. It keeps the window in the plan when nothing reads the number.
    LogicalPlanBuilder::from(LogicalPlan::Window(window)).filter(ident(number).gt_eq(lit(0)))?.project(columns)?.build()
}

/// The keys are read as a sort reads them. As columns they are computed once, so they may be volatile.
fn with_keys_as_columns(input: LogicalPlan, keys: Vec<SortExpr>) -> Result<(LogicalPlan, Vec<SortExpr>)> {
    let sorted = LogicalPlanBuilder::from(input).sort(keys)?.build()?;
    let sorted = if let LogicalPlan::Projection(above) = &sorted { above.input.as_ref() } else { &sorted };
    let LogicalPlan::Sort(sort) = sorted else { return internal_err!("a sort was planned as {}", sorted.display()) };
    let (mut keys, mut computed) = (sort.expr.clone(), vec![]);
    for (at, key) in keys.iter_mut().enumerate() {
        check_orderable(&key.expr.get_type(sort.input.schema())?)?;
        if key.expr.try_as_col().is_none() {
            let name = format!("__key_{at}");
            computed.push(std::mem::replace(&mut key.expr, ident(&name)).unalias().alias(name));
        }
    }
    let rows = LogicalPlanBuilder::from(Arc::clone(&sort.input));
    let columns = sort.input.schema().columns().into_iter().map(Expr::Column);
    Ok((if computed.is_empty() { rows } else { rows.project(columns.chain(computed))? }.build()?, keys))
}
