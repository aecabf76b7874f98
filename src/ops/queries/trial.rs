//! Trying layouts on a sample of a table.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, UInt32Array};
use datafusion::arrow::compute::take_arrays;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use itertools::Itertools;

use crate::iceberg::{FieldPath, LiveFile, Predicate, TableVersion};
use crate::layout::{Key, Order, Scorer, planned_files, spread};
use crate::ops::sample::{Sample, files_worth};
use crate::ops::write::{TableKey, WriteTarget};

const MOST_ROWS: usize = 1_000_000;
const FEWEST_ROWS: usize = 100_000;

pub(super) struct Trial {
    pub(super) files: Vec<LiveFile>,
    /// How many files a rewrite would give, if there were no partitions.
    pub(super) worth: f64,
    /// The partition values, then the columns.
    sample: Sample,
    keys: Vec<Key>,
}

impl Trial {
    pub(super) async fn of(
        table: &Arc<TableVersion>,
        columns: &[FieldPath],
        rows_per_file: usize,
        context: &Arc<TaskContext>,
    ) -> Result<Self> {
        table.metadata.check_readable()?;
        let (files, own) = (table.files(&Predicate::TRUE).await?, columns.iter().cloned().map(TableKey::of));
        let worth = files_worth(table, &files)?;
        let keys = WriteTarget::new(table, false)?.partitioning.into_iter().chain(own.clone()).collect_vec();
        let rows = ((worth * rows_per_file as f64) as usize).clamp(FEWEST_ROWS, MOST_ROWS);
        let sample = Sample::of(table, &files, &keys, rows, context).await?;
        Ok(Self { files, worth, sample, keys: own.map(|key| key.for_layout()).collect() })
    }

    pub(super) fn rows(&self) -> usize {
        self.sample.files.len()
    }

    pub(super) fn columns(&self) -> &[ArrayRef] {
        &self.sample.columns[self.sample.columns.len() - self.keys.len()..]
    }

    /// The share of the rows that queries would read, if the table were written in an order of some of the columns.
    /// It uses about `rows` of the sample.
    pub(super) fn read_share(
        &self,
        scorer: &Scorer,
        places: &[usize],
        order: impl FnOnce(Vec<Key>) -> Order,
        rows: usize,
    ) -> Result<f64> {
        let rows =
            UInt32Array::from_iter_values(spread(self.rows(), (self.rows() / rows).max(1)).map(|row| row as u32));
        let sample = take_arrays(&self.sample.columns, &rows, None)?;
        let (partitions, columns) = sample.split_at(sample.len() - self.keys.len());
        let key_columns = partitions.iter().chain(places.iter().map(|at| &columns[*at])).cloned().collect_vec();
        let order = order(places.iter().map(|at| self.keys[*at].clone()).collect());
        let shares = scorer.by_rows(columns, &planned_files(&order, &key_columns, self.worth)?)?;
        Ok(shares.iter().sum::<f64>() / shares.len() as f64)
    }
}
