//! What a task that writes or samples tells the client, as one row.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, LargeBinaryArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use datafusion::common::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::shipping::{pack, pack_rows, unpack, unpack_rows};
use super::staging::StagedFile;
use crate::layout::RowSample;
use crate::ops::Written;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Report {
    pub(super) partition: usize,
    pub(super) changes: Written,
    pub(super) staged: Vec<StagedFile>,
    pub(super) input_rows: u64,
    pub(super) input_bytes: u64,
    /// The largest range that the executor would sort.
    pub(super) range_bytes: usize,
    pub(super) key_sample: PackedSample,
    pub(super) row_sample: PackedSample,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct PackedSample {
    threshold: u64,
    /// With their ordinals as the last column. They travel as a column of their own.
    #[serde(skip)]
    rows: Vec<u8>,
}

impl Report {
    pub(super) fn schema() -> SchemaRef {
        Arc::new(Schema::new(
            ["report", "keys", "rows"].map(|name| Field::new(name, DataType::LargeBinary, false)).to_vec(),
        ))
    }

    pub(super) fn to_batch(&self) -> Result<RecordBatch> {
        let column = |bytes: &Vec<u8>| Arc::new(LargeBinaryArray::from_iter_values([bytes])) as ArrayRef;
        let columns = [&pack(self)?, &self.key_sample.rows, &self.row_sample.rows].map(column);
        Ok(RecordBatch::try_new(Self::schema(), columns.into())?)
    }

    pub(super) fn from_row(batch: &RecordBatch, row: usize) -> Result<Self> {
        let [report, keys, rows] = [0, 1, 2].map(|column| batch.column(column).as_binary::<i64>().value(row));
        let mut report: Self = unpack(report)?;
        (report.key_sample.rows, report.row_sample.rows) = (keys.into(), rows.into());
        Ok(report)
    }
}

impl PackedSample {
    pub(super) fn of(sample: RowSample, schema: &SchemaRef) -> Result<Self> {
        let threshold = sample.threshold;
        let (rows, ordinals) = sample.finish(schema)?;
        let batch = RecordBatch::try_new(with_ordinals(schema), [rows.columns(), &[Arc::new(ordinals)]].concat())?;
        Ok(Self { threshold, rows: pack_rows(&batch.schema(), &[batch])? })
    }

    pub(super) fn unpack(&self, schema: &SchemaRef) -> Result<RowSample> {
        let mut sample = RowSample::new(usize::MAX, usize::MAX);
        sample.threshold = self.threshold;
        for mut rows in unpack_rows(&self.rows, &with_ordinals(schema))? {
            let ordinals = rows.remove_column(schema.fields().len());
            sample.offer(&rows, ordinals.as_primitive::<UInt64Type>())?;
        }
        Ok(sample)
    }
}

fn with_ordinals(schema: &SchemaRef) -> SchemaRef {
    let ordinal = Arc::new(Field::new("ordinal", DataType::UInt64, false));
    Arc::new(Schema::new(schema.fields().iter().cloned().chain([ordinal]).collect_vec()))
}
