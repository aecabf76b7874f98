//! What a column chunk really holds.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::{Result, exec_err};
use datafusion::parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use datafusion::parquet::data_type::{AsBytes, DataType};
use datafusion::parquet::file::metadata::{ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy};
use datafusion::parquet::file::serialized_reader::SerializedPageReader;
use object_store::ObjectStoreExt;

use super::column::Column;
use super::file_part::FilePart;
use super::read::Footer;
use crate::storage::Object;

const RECORDS_PER_READ: usize = 8192;

#[derive(Default)]
pub(crate) struct Observed {
    pub(crate) rows: i64,
    /// NULLs included.
    pub(crate) values: i64,
    pub(crate) nulls: i64,
    pub(crate) nans: i64,
    /// Collected only if the footer claims a count.
    pub(crate) distinct: Option<HashSet<Vec<u8>>>,
    /// The minimum, then the maximum.
    pub(crate) bounds: [Option<Vec<u8>>; 2],
}

/// Reads every chunk, one at a time. The result is by row group, then by column.
pub(crate) async fn observe_chunks(file: &Object, size: u64, footer: &Footer) -> Result<Vec<Vec<Observed>>> {
    let options = ParquetMetaDataOptions::new().with_column_stats_policy(ParquetStatisticsPolicy::SkipAll);
    let metadata = ParquetMetaDataReader::decode_metadata_with_options(&footer.bytes, Some(&options))?;
    let mut groups = Vec::new();
    for (group, claims) in metadata.row_groups().iter().zip(&footer.row_groups) {
        let mut chunks = Vec::new();
        for ((chunk, claims), column) in group.columns().iter().zip(&claims.chunks).zip(&footer.columns) {
            let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
            let end = start.saturating_add(chunk.compressed_size());
            if start < 0 || end < start || end as u64 > size {
                return exec_err!("a chunk of column {} lies outside the file", column.path);
            }
            let bytes = if end > start {
                file.store.get_range(&file.path, start as u64..end as u64).await?
            } else {
                Bytes::new()
            };
            let pages = SerializedPageReader::new(
                Arc::new(FilePart { start: start as u64, bytes }),
                chunk,
                group.num_rows() as usize,
                None,
            )?;
            let observed = Observed { distinct: claims.distinct.map(|_| HashSet::new()), ..Observed::default() };
            chunks.push(match get_column_reader(chunk.column_descr_ptr(), Box::new(pages)) {
                ColumnReader::BoolColumnReader(reader) => observed.read(reader, column),
                ColumnReader::Int32ColumnReader(reader) => observed.read(reader, column),
                ColumnReader::Int64ColumnReader(reader) => observed.read(reader, column),
                ColumnReader::Int96ColumnReader(reader) => observed.read(reader, column),
                ColumnReader::FloatColumnReader(reader) => observed.read(reader, column),
                ColumnReader::DoubleColumnReader(reader) => observed.read(reader, column),
                ColumnReader::ByteArrayColumnReader(reader) => observed.read(reader, column),
                ColumnReader::FixedLenByteArrayColumnReader(reader) => observed.read(reader, column),
            }?);
        }
        groups.push(chunks);
    }
    Ok(groups)
}

impl Observed {
    /// Takes in another chunk of the same column.
    pub(crate) fn absorb(&mut self, other: &Self, column: &Column) {
        self.rows += other.rows;
        self.values += other.values;
        self.nulls += other.nulls;
        self.nans += other.nans;
        other.bounds.iter().flatten().for_each(|bound| self.widen(bound, column));
    }

    fn read<T: DataType>(mut self, mut reader: ColumnReaderImpl<T>, column: &Column) -> Result<Self> {
        loop {
            let (mut definitions, mut repetitions, mut values) = (vec![], vec![], vec![]);
            let (rows, present, levels) =
                reader.read_records(RECORDS_PER_READ, Some(&mut definitions), Some(&mut repetitions), &mut values)?;
            if levels == 0 {
                return Ok(self);
            }
            self.rows += rows as i64;
            self.values += levels as i64;
            self.nulls += (levels - present) as i64;
            for value in values.iter().map(AsBytes::as_bytes) {
                self.distinct.as_mut().map(|distinct| distinct.insert(value.into()));
                self.nans += i64::from(column.is_nan(value));
                self.widen(value, column);
            }
        }
    }

    fn widen(&mut self, value: &[u8], column: &Column) {
        for (bound, beyond) in self.bounds.iter_mut().zip([std::cmp::Ordering::Less, std::cmp::Ordering::Greater]) {
            if column
                .compare(value, bound.as_deref().unwrap_or(value))
                .is_some_and(|order| order == beyond || bound.is_none())
            {
                *bound = Some(value.into());
            }
        }
    }
}
