//! `EXCEPT ALL` and `INTERSECT ALL`, which DataFusion plans as if each row stood once on the right.
//!
//! Numbering the copies of a row on both sides makes them distinct rows, for which its plan is right.

use std::sync::Arc;

use datafusion::common::{JoinType, NullEquality, Result};
use datafusion::logical_expr::{Distinct, Expr, Join, LogicalPlan, Window};

use super::null_safe_joins::with_plain_keys;
use crate::planner::tree::{columns_of, numbered, project, with_fresh_schema};

pub(crate) fn mend_set_operations(node: LogicalPlan) -> Result<LogicalPlan> {
    let mut join = match node {
        LogicalPlan::Join(join)
            if is_set_operation(&join) && !matches!(*join.left, LogicalPlan::Distinct(Distinct::All(_))) =>
        {
            join
        }
        other => return with_plain_keys(other),
    };
    let (left_keys, right_keys): (Vec<_>, Vec<_>) = join.on.iter().cloned().unzip();
    let with_copy_number = |side: Arc<LogicalPlan>, keys: &[Expr], name: &str| {
        Window::try_new(vec![numbered(keys, vec![]).alias(name)], side)
            .map(|window| Arc::new(LogicalPlan::Window(window)))
    };
    let columns = columns_of(&join.schema);
    join.left = with_copy_number(join.left, &left_keys, "__left_copy")?;
    join.right = with_copy_number(join.right, &right_keys, "__right_copy")?;
    join.on.push((Expr::Column("__left_copy".into()), Expr::Column("__right_copy".into())));
    project(with_plain_keys(with_fresh_schema(LogicalPlan::Join(join))?)?, columns)
}

/// Nothing else that is planned from SQL, or built by a `DataFrame`, is a semi or anti join on NULL-safe keys.
fn is_set_operation(join: &Join) -> bool {
    matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
        && join.null_equality == NullEquality::NullEqualsNull
        && join.filter.is_none()
        && join.on.len() == join.left.schema().fields().len()
}

#[test]
fn datafusion_still_needs_it() {
    super::still_wrong::still_wrong("SELECT count(*) FROM (SELECT a FROM t EXCEPT ALL SELECT 1)", "3");
}
