//! How the rows of a write are to be arranged.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::SortOptions;
use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExpr;
use itertools::Itertools;

use crate::iceberg::{FieldPath, FileFormat, Transform, column_at};
use crate::layout::curve::Curve;

#[derive(Clone, Debug)]
pub(crate) struct LayoutSpec {
    pub(crate) partitioning: Vec<Key>,
    pub(crate) order: Order,
    pub(crate) files: FileCount,
}

#[derive(Clone, Debug)]
pub(crate) enum Key {
    Field(Box<FieldPath>, Transform),
    Expr(Arc<dyn PhysicalExpr>),
}

#[derive(Clone, Debug)]
pub(crate) enum Order {
    Sorted(Vec<(Key, SortOptions)>),
    /// Two or more columns, on a curve other than `sort`.
    Curve {
        curve: Curve,
        columns: Vec<Key>,
        ranges: u32,
    },
}

#[derive(Clone, Debug)]
pub(crate) enum FileCount {
    Exactly(usize),
    OfSize { target: u64, format: Arc<FileFormat> },
}

impl Key {
    pub(crate) fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        match self {
            Self::Field(path, transform) => transform.apply(&column_at(batch, &path.indexes)?),
            Self::Expr(expr) => expr.evaluate(batch)?.into_array(batch.num_rows()),
        }
    }
}

impl Order {
    pub(crate) fn clustered(curve: Curve, columns: Vec<Key>, ranges: u32) -> Self {
        match curve == Curve::Sort || columns.len() < 2 {
            true => Self::Sorted(columns.into_iter().map(|key| (key, SortOptions::default())).collect()),
            false => Self::Curve { curve, columns, ranges },
        }
    }

    pub(crate) fn keys(&self) -> Vec<&Key> {
        match self {
            Self::Sorted(keys) => keys.iter().map(|(key, _)| key).collect(),
            Self::Curve { columns, .. } => columns.iter().collect(),
        }
    }
}

impl LayoutSpec {
    /// The partition values, then the columns of the order.
    pub(crate) fn key_columns(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        self.partitioning.iter().chain(self.order.keys()).map(|key| key.evaluate(batch)).collect()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Field(path, Transform::Identity) => f.write_str(&path.name()),
            Self::Field(path, transform) => write!(f, "{transform}({})", path.name()),
            Self::Expr(expr) => expr.fmt(f),
        }
    }
}

impl fmt::Display for LayoutSpec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if !self.partitioning.is_empty() {
            write!(f, "partitioned_by=[{}], ", self.partitioning.iter().join(", "))?;
        }
        match &self.order {
            Order::Sorted(keys) => {
                write!(f, "sorted_by=[{}]", keys.iter().map(|(key, options)| format!("{key} {options}")).join(", "))
            }
            Order::Curve { curve, columns, .. } => {
                write!(f, "clustered_by=[{}], curve={curve}", columns.iter().join(", "))
            }
        }
    }
}
