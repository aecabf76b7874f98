//! An operation in a logical plan.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::{DFSchemaRef, Result, TableReference};
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, LogicalPlanBuilder, UserDefinedLogicalNodeCore};

use super::operation::Operation;
use crate::scan::IcebergProvider;
use crate::transaction::TransactionState;

/// It goes by its operation's name, such as `Delete` or `Optimize`.
#[derive(Clone, Debug)]
pub(crate) struct OperationNode {
    pub(crate) operation: Arc<dyn Operation>,
    pub(crate) table_name: TableReference,
    pub(crate) table: Arc<IcebergProvider>,
    pub(crate) input: Arc<LogicalPlan>,
    /// The input's columns as the operation needs them, whatever rules do to it.
    pub(crate) input_schema: SchemaRef,
    /// Over the table's unqualified columns. The operation is confined to the files that may hold such a row.
    pub(crate) files: Option<Expr>,
    pub(crate) transaction: Option<Arc<TransactionState>>,
    /// The whole statement, if all its sources can be read again.
    pub(crate) repeatable: Option<Arc<LogicalPlan>>,
    pub(crate) schema: DFSchemaRef,
}

impl OperationNode {
    pub(crate) fn new(
        operation: impl Operation + 'static,
        table_name: TableReference,
        table: &IcebergProvider,
        rows: Option<LogicalPlan>,
    ) -> Result<Self> {
        let input = rows.map_or_else(|| LogicalPlanBuilder::empty(false).build(), Ok)?;
        let fields = input.schema().fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
        Ok(Self {
            schema: Arc::new(operation.result_schema().try_into()?),
            operation: Arc::new(operation),
            table_name,
            table: Arc::new(table.clone()),
            input_schema: Arc::new(datafusion::arrow::datatypes::Schema::new(fields.collect::<Vec<_>>())),
            input: input.into(),
            files: None,
            transaction: None,
            repeatable: None,
        })
    }

    pub(crate) fn of(plan: &LogicalPlan) -> Option<&Self> {
        if let LogicalPlan::Extension(Extension { node }) = plan { node.as_any().downcast_ref() } else { None }
    }

    pub(crate) fn input_types(&self) -> Vec<DataType> {
        self.input_schema.fields().iter().map(|field| field.data_type().clone()).collect()
    }

    pub(crate) fn confined_to(self, files: Option<Expr>) -> Self {
        Self { files, ..self }
    }
}

impl From<OperationNode> for LogicalPlan {
    fn from(node: OperationNode) -> Self {
        Self::Extension(Extension { node: Arc::new(node) })
    }
}

impl UserDefinedLogicalNodeCore for OperationNode {
    fn name(&self) -> &str {
        self.operation.name()
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        vec![]
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: table={}{}", self.operation.name(), self.table_name, self.operation)?;
        self.files.iter().try_for_each(|condition| write!(f, ", where={condition}"))
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self { input: inputs.remove(0).into(), ..self.clone() })
    }
}

impl PartialEq for OperationNode {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.operation, &other.operation) && self.input == other.input
    }
}

impl Eq for OperationNode {}

impl PartialOrd for OperationNode {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl Hash for OperationNode {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.table_name, &self.input).hash(state);
    }
}
