//! Reading some of a data file's rows again, on their way to a new file.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, new_null_array};
use datafusion::arrow::buffer::ScalarBuffer;
use datafusion::arrow::datatypes::{Int64Type, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::physical_plan::metrics::Count;
use futures::StreamExt;
use futures::stream::BoxStream;
use itertools::Itertools;
use roaring::RoaringTreemap;

use crate::iceberg::{Field, FieldId, LiveFile, Type, reserved};
use crate::runtime::usual_row_size;
use crate::scan::{FileRows, RowSubset, SCATTERED_READS, TableReader};

const MOST_BYTES_OF_ROWS: usize = 8 << 20;

pub(super) struct Rereader {
    pub(super) reader: TableReader,
    /// The table's columns, then those of row lineage if it has them.
    pub(super) fields: Vec<Field>,
    pub(super) schema: SchemaRef,
    scattered_reads: Count,
}

/// Every column is nullable on the way to the writer, whose error names the column.
pub(crate) fn nullable_schema(fields: &[Field]) -> SchemaRef {
    Arc::new(Schema::new(fields.iter().map(|field| field.to_arrow().with_nullable(true)).collect_vec()))
}

pub(super) fn positions_in(rows: &std::ops::Range<u64>) -> RoaringTreemap {
    let mut positions = RoaringTreemap::new();
    positions.insert_range(rows.clone());
    positions
}

impl Rereader {
    pub(super) fn new(reader: TableReader, fields: Vec<Field>, scattered_reads: Count) -> Self {
        Self { reader, schema: nullable_schema(&fields), fields, scattered_reads }
    }

    /// About the memory that copying a file's rows takes: the old file, the new one twice, and rows on their way.
    pub(super) fn bytes_to_copy(&self, live: &LiveFile) -> usize {
        let rows = (live.file.record_count as usize).saturating_mul(usual_row_size(&self.schema));
        (live.file.size as usize).saturating_mul(3).saturating_add(rows.min(MOST_BYTES_OF_ROWS)).min(usize::MAX / 1024)
    }

    /// The rows at `positions`, each batch with its own. The `skipped` columns are not read, and come as NULL.
    pub(super) async fn rows<'a>(
        &'a self,
        file: &LiveFile,
        positions: RoaringTreemap,
        skipped: &'a [FieldId],
    ) -> Result<BoxStream<'a, Result<(RecordBatch, ScalarBuffer<i64>)>>> {
        if positions.is_empty() {
            return Ok(futures::stream::empty().boxed());
        }
        let mut wanted = self.fields.iter().filter(|field| !skipped.contains(&field.id)).cloned().collect_vec();
        wanted.push(Field::required(reserved::POSITION, "position", Type::Long));
        let subset = RowSubset { positions: Some(positions), ..RowSubset::default() };
        let FileRows { batches, metrics } = self.reader.read(file, &wanted, subset).await?;
        let scattered = metrics.and_then(|metrics| metrics.clone_inner().sum_by_name(SCATTERED_READS));
        self.scattered_reads.add(scattered.map_or(0, |reads| reads.as_usize()));

        let mut nulls: Vec<Option<ArrayRef>> = vec![None; self.fields.len()];
        let whole_rows = batches.map(move |batch| {
            let (_, read, rows) = batch?.into_parts();
            let mut read = read.into_iter();
            let positions = read.next_back().map(|last| last.as_primitive::<Int64Type>().values().clone());
            let places = self.fields.iter().zip(self.schema.fields()).zip(&mut nulls);
            let columns = places.filter_map(|((field, arrow), nulls)| {
                if !skipped.contains(&field.id) {
                    return read.next();
                }
                nulls.take_if(|nulls| nulls.len() < rows);
                Some(nulls.get_or_insert_with(|| new_null_array(arrow.data_type(), rows)).slice(0, rows))
            });
            Ok((RecordBatch::try_new(Arc::clone(&self.schema), columns.collect())?, positions.unwrap_or_default()))
        });
        Ok(whole_rows.boxed())
    }
}
