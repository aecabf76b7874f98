//! ERASE, as a query for the places of the stored rows that match.

use std::sync::Arc;

use datafusion::common::{Column, Result, internal_err, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};

use super::statement::RowLevelStatement;
use crate::iceberg::{Field, Type, reserved};
use crate::ops::{Erase, OperationNode};
use crate::planner::tree::has_subquery;

/// `delete` says which rows.
pub(crate) fn plan_erase(delete: RowLevelStatement) -> Result<LogicalPlan> {
    let Some((scan, table)) = RowLevelStatement::table_of(&delete.target) else {
        return internal_err!("the target is not an Iceberg table");
    };
    let (Some(condition), None, None) = (delete.condition.clone(), &delete.source, delete.limit) else {
        return plan_err!("ERASE takes one table and a WHERE, and no USING or LIMIT");
    };
    if condition.is_volatile() {
        return plan_err!("ERASE looks for a row in every version of the table, so its condition cannot be random");
    }
    if table.fields().len() > table.columns().len() {
        return plan_err!("ERASE looks for a row in every version of the table, so it cannot go by a metadata column");
    }
    let [file, position] = ["file", "position"].map(|role| delete.unused_name(role));
    let hidden = [
        Field::required(reserved::FILE, &file, Type::String),
        Field::required(reserved::POSITION, &position, Type::Long),
    ];
    let source = provider_as_source(Arc::new(table.showing_stored_rows().with_columns(hidden)));
    let mut rows = LogicalPlanBuilder::scan(scan.table_name.clone(), source, None)?;
    if let LogicalPlan::SubqueryAlias(alias) = &delete.target {
        rows = rows.alias(alias.alias.clone())?;
    }
    // A subquery may read any of them.
    let reads_all = has_subquery(&condition);
    let is_read = |field: &&Field| reads_all || condition.column_refs().iter().any(|column| column.name == field.name);
    let columns =
        table.columns().iter().filter(is_read).flat_map(Field::with_descendants).map(|field| field.id).collect();
    let own = |name: String| Expr::Column(Column::new(delete.target.schema().qualified_field(0).0.cloned(), name));
    let places = rows.filter(condition)?.project([own(file), own(position)])?.build()?;
    OperationNode::new(Erase { columns }, scan.table_name.clone(), table, Some(places)).map(Into::into)
}
