//! A footer, with its row groups and column chunks.

use bytes::Bytes;
use datafusion::common::{Result, exec_err};
use object_store::ObjectStoreExt;

use super::column;
use super::column::Column;
use crate::parquet::thrift::Value;
use crate::storage::Object;

const TAIL_BYTES: u64 = 8;
const MAX_FOOTER_BYTES: u64 = 1 << 30;
const CODECS: [&str; 8] = ["UNCOMPRESSED", "SNAPPY", "GZIP", "LZO", "BROTLI", "LZ4", "ZSTD", "LZ4_RAW"];
const ENCODINGS: [&str; 10] = [
    "PLAIN",
    "GROUP_VAR_INT",
    "PLAIN_DICTIONARY",
    "RLE",
    "BIT_PACKED",
    "DELTA_BINARY_PACKED",
    "DELTA_LENGTH_BYTE_ARRAY",
    "DELTA_BYTE_ARRAY",
    "RLE_DICTIONARY",
    "BYTE_STREAM_SPLIT",
];

pub(crate) struct Footer {
    pub(crate) columns: Vec<Column>,
    pub(crate) row_groups: Vec<RowGroup>,
    pub(crate) created_by: String,
    pub(super) bytes: Bytes,
}

pub(crate) struct RowGroup {
    pub(crate) rows: Option<i64>,
    /// As SQL would spell each key.
    pub(crate) sorted_by: Vec<String>,
    /// One for each column.
    pub(crate) chunks: Vec<Chunk>,
}

pub(crate) struct Chunk {
    pub(crate) codec: Option<String>,
    pub(crate) encodings: Vec<String>,
    pub(crate) values: Option<i64>,
    pub(crate) compressed_bytes: Option<i64>,
    pub(crate) uncompressed_bytes: Option<i64>,
    pub(crate) nulls: Option<i64>,
    pub(crate) distinct: Option<i64>,
    /// The minimum, then the maximum.
    pub(crate) bounds: [Bound; 2],
    pub(crate) has_column_index: bool,
    pub(crate) has_offset_index: bool,
    pub(crate) has_bloom_filter: bool,
}

pub(crate) struct Bound {
    pub(crate) bytes: Option<Vec<u8>>,
    pub(crate) is_exact: Option<bool>,
}

impl Footer {
    pub(crate) async fn read(file: &Object, size: u64) -> Result<Self> {
        if size < TAIL_BYTES + 4 {
            return exec_err!("it is not a Parquet file: it has only {size} bytes");
        }
        let tail = file.store.get_range(&file.path, size - TAIL_BYTES..size).await?;
        let length = match tail.split_first_chunk() {
            Some((length, b"PAR1")) => u64::from(u32::from_le_bytes(*length)),
            Some((_, b"PARE")) => return exec_err!("its footer is encrypted"),
            _ => return exec_err!("it is not a Parquet file: it does not end in PAR1"),
        };
        if length == 0 || length > MAX_FOOTER_BYTES.min(size - TAIL_BYTES) {
            return exec_err!("its footer claims to have {length} bytes");
        }
        Self::parse(file.store.get_range(&file.path, size - TAIL_BYTES - length..size - TAIL_BYTES).await?)
    }

    /// Each chunk, with the indexes of its row group and its column.
    pub(crate) fn chunks(&self) -> impl Iterator<Item = (usize, usize, &Column, &Chunk)> {
        self.row_groups.iter().enumerate().flat_map(|(row_group, group)| {
            self.columns
                .iter()
                .zip(&group.chunks)
                .enumerate()
                .map(move |(index, (column, chunk))| (row_group, index, column, chunk))
        })
    }

    fn parse(bytes: Bytes) -> Result<Self> {
        let file = Value::parse_struct(&bytes)?;
        let columns = column::leaves(file.field(2).items())?;
        let row_group = |group: &Value| {
            let chunks: Vec<_> = group.field(1).items().iter().map(Chunk::new).collect();
            if chunks.len() != columns.len() {
                return exec_err!("a row group has {} columns, but its schema has {}", chunks.len(), columns.len());
            }
            let sort_key = |key: &Value| {
                let column = columns.get(key.field(1).int()? as usize)?;
                let direction = if key.field(2).flag()? { "DESC" } else { "ASC" };
                Some(format!(
                    "{} {direction} NULLS {}",
                    column.path,
                    if key.field(3).flag()? { "FIRST" } else { "LAST" }
                ))
            };
            Ok(RowGroup {
                rows: group.field(3).int(),
                sorted_by: group.field(4).items().iter().filter_map(sort_key).collect(),
                chunks,
            })
        };
        let row_groups = file.field(4).items().iter().map(row_group).collect::<Result<_>>()?;
        let created_by = String::from_utf8_lossy(file.field(6).bytes().unwrap_or_default()).into();
        Ok(Self { columns, row_groups, created_by, bytes: bytes.clone() })
    }
}

impl Chunk {
    fn new(chunk: &Value) -> Self {
        let (metadata, statistics) = (chunk.field(3), chunk.field(3).field(12));
        let name = |names: &[&str], code: i64| {
            names.get(code as usize).map_or_else(|| code.to_string(), |name| (*name).into())
        };
        let bound = |current, deprecated, exactness| Bound {
            bytes: statistics.field(current).bytes().or(statistics.field(deprecated).bytes()).map(Vec::from),
            is_exact: statistics.field(exactness).flag(),
        };
        Self {
            codec: metadata.field(4).int().map(|code| name(&CODECS, code)),
            encodings: metadata
                .field(2)
                .items()
                .iter()
                .filter_map(Value::int)
                .map(|code| name(&ENCODINGS, code))
                .collect(),
            values: metadata.field(5).int(),
            uncompressed_bytes: metadata.field(6).int(),
            compressed_bytes: metadata.field(7).int(),
            nulls: statistics.field(3).int(),
            distinct: statistics.field(4).int(),
            bounds: [bound(6, 2, 8), bound(5, 1, 7)],
            has_column_index: chunk.field(6).int().is_some(),
            has_offset_index: chunk.field(4).int().is_some(),
            has_bloom_filter: metadata.field(14).int().is_some(),
        }
    }
}

/// For what the `parquet` crate gave under `catch_unwind`. It panics on more kinds of damage than
/// can be checked beforehand.
pub(crate) fn unless_corrupt<T>(outcome: std::thread::Result<Result<T>>) -> Result<T> {
    outcome.unwrap_or_else(|_| exec_err!("it is corrupt"))
}
