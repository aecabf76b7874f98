//! Reading a few rows from every page of a file, as an UPDATE of scattered rows does.

use std::sync::Arc;

use datafusion::arrow::array::{Int64Array, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::Result;
use datafusion::parquet::file::metadata::ParquetMetaData;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use super::encoding::{can_pick, pick};
use crate::storage::Object;

/// With more of the rows, decoding them all is quicker.
const MOST_SHARE: f64 = 0.1;
/// With longer gaps, the `parquet` crate can leave whole pages unread.
const LONGEST_MEAN_GAP: usize = 4000;
/// A row group's rows come as one batch, which this bounds.
const MOST_GROUP_BYTES: f64 = (32 << 20) as f64;

pub(crate) struct ScatteredRows {
    object: Object,
    footer: Arc<ParquetMetaData>,
    /// Each column's index among the chunks, and its type.
    columns: Vec<(usize, DataType)>,
    /// For each row group, its first position and the selected rows in it.
    groups: Vec<(usize, Vec<usize>)>,
}

impl ScatteredRows {
    /// `None` where the `parquet` crate's reader is the better one, or the only one.
    pub(crate) fn plan(
        object: &Object,
        footer: &Arc<ParquetMetaData>,
        schema: &Schema,
        projection: &[usize],
        wanted: &BooleanBuffer,
    ) -> Option<Self> {
        let share = wanted.count_set_bits() as f64 / wanted.len() as f64;
        if share > MOST_SHARE || wanted.len() > LONGEST_MEAN_GAP * wanted.set_slices().count() {
            return None;
        }
        let descriptor = footer.file_metadata().schema_descr();
        let column = |root: &usize| {
            let leaf = (0..descriptor.num_columns()).find(|leaf| descriptor.get_column_root_idx(*leaf) == *root)?;
            Some((leaf, schema.field(*root).data_type().clone()))
        };
        let columns: Vec<_> = projection.iter().map(column).collect::<Option<_>>()?;
        let (mut positions, mut first, mut groups) = (wanted.set_indices().peekable(), 0, vec![]);
        for group in footer.row_groups() {
            let length = group.num_rows() as usize;
            let rows = positions
                .peeking_take_while(|position| position - first < length)
                .map(|position| position - first)
                .collect_vec();
            let bytes = group.total_byte_size() as f64 * rows.len() as f64 / length.max(1) as f64;
            if bytes > MOST_GROUP_BYTES || !columns.iter().all(|(leaf, to)| can_pick(group.column(*leaf), to)) {
                return None;
            }
            groups.push((first, rows));
            first += length;
        }
        Some(Self { object: object.clone(), footer: Arc::clone(footer), columns, groups })
    }

    /// The columns, then the rows' positions.
    pub(crate) fn read(self, batch_size: usize) -> BoxStream<'static, Result<RecordBatch>> {
        let wanted = self.groups.iter().positions(|(_, rows)| !rows.is_empty()).collect_vec();
        let shared = Arc::new(self);
        let groups = stream::iter(wanted).then(move |group| Arc::clone(&shared).read_group(group));
        let slices = move |rows: RecordBatch| {
            let starts = (0..rows.num_rows()).step_by(batch_size);
            stream::iter(starts.map(move |start| Ok(rows.slice(start, batch_size.min(rows.num_rows() - start)))))
        };
        groups.map_ok(slices).try_flatten().boxed()
    }

    async fn read_group(self: Arc<Self>, group: usize) -> Result<RecordBatch> {
        let ((first, rows), group) = (&self.groups[group], self.footer.row_group(group));
        let ranges = self
            .columns
            .iter()
            .map(|(leaf, _)| group.column(*leaf).byte_range())
            .map(|(start, length)| start..start + length);
        let chunks = self.object.store.get_ranges(&self.object.path, &ranges.collect_vec()).await?;
        let columns =
            self.columns.iter().zip(chunks).map(|((leaf, to), bytes)| pick(group.column(*leaf), bytes, to, rows));
        let mut columns: Vec<_> = columns.try_collect()?;
        columns.push(Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| (first + row) as i64))));
        Ok(RecordBatch::try_from_iter(columns.into_iter().map(|column| ("", column)))?)
    }
}
