//! How the rows of a write are to be arranged.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::SortOptions;
use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExpr;
use itertools::Itertools;

use crate::layout::curve::Curve;
use crate::layout::queries::{Cut, Workload};

#[derive(Clone)]
pub(crate) struct LayoutSpec {
    pub(crate) partitioning: Vec<Key>,
    pub(crate) order: Order,
    pub(crate) files: FileCount,
}

/// Something of a batch of rows.
pub(crate) type OfRows<T> = Arc<dyn Fn(&RecordBatch) -> Result<T> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Key {
    pub(crate) name: String,
    pub(crate) values: OfRows<ArrayRef>,
}

#[derive(Clone)]
pub(crate) enum Order {
    Sorted(Vec<(Key, SortOptions)>),
    /// Two or more columns, on a curve other than `sort`.
    Curve {
        curve: Curve,
        columns: Vec<Key>,
        ranges: u32,
    },
    /// Cells that these queries skip. They follow the cuts as far as those suit the rows.
    ForQueries {
        columns: Vec<Key>,
        workload: Arc<Workload>,
        cuts: Option<Arc<Cut>>,
    },
}

#[derive(Clone)]
pub(crate) enum FileCount {
    Exactly(usize),
    /// `encoded_size` is that of a file with the given rows.
    OfSize {
        target: u64,
        encoded_size: OfRows<usize>,
    },
}

impl FileCount {
    /// A first guess, from the rows' size in memory.
    pub(super) fn expected(&self, input_bytes: u64) -> usize {
        match self {
            Self::Exactly(count) => *count,
            Self::OfSize { target, .. } => (input_bytes / 3 / target) as usize,
        }
    }
}

impl Key {
    pub(crate) fn of(expr: Arc<dyn PhysicalExpr>) -> Self {
        Self {
            name: expr.to_string(),
            values: Arc::new(move |batch| expr.evaluate(batch)?.into_array(batch.num_rows())),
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
            Self::Curve { columns, .. } | Self::ForQueries { columns, .. } => columns.iter().collect(),
        }
    }
}

impl LayoutSpec {
    /// The partition values, then the columns of the order.
    pub(crate) fn key_columns(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        self.partitioning.iter().chain(self.order.keys()).map(|key| (key.values)(batch)).collect()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)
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
            Order::ForQueries { columns, .. } => write!(f, "clustered_by=[{}], curve=auto", columns.iter().join(", ")),
        }
    }
}
