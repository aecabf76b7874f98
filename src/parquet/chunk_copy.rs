//! Column chunks that go from an old file to a new one byte for byte.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::parquet::arrow::async_reader::MetadataFetch;
use datafusion::parquet::basic::{ColumnOrder, ConvertedType};
use datafusion::parquet::bloom_filter::Sbbf;
use datafusion::parquet::column::writer::ColumnCloseResult;
use datafusion::parquet::errors::ParquetError;
use datafusion::parquet::file::metadata::{
    ColumnChunkMetaData, PageIndexPolicy, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader,
};
use datafusion::parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type as ParquetType};
use futures::future::BoxFuture;
use itertools::Itertools;
use object_store::ObjectStoreExt;

use super::format::ParquetFormat;
use crate::storage::Object;

const FOOTER_GUESS_BYTES: usize = 256 << 10;

/// An old file, seen from the format of the new one.
pub(crate) struct OldFile {
    pub(crate) object: Object,
    footer: ParquetMetaData,
    format: Arc<ParquetFormat>,
    /// Each column that is stored alike in both, with the index of its leaves in each.
    alike: Vec<(Copyable, Vec<Leaf>)>,
}

/// A top-level column whose chunks may be copied.
#[derive(Clone, Copy)]
pub(crate) struct Copyable {
    pub(crate) id: i32,
    pub(crate) may_have_nulls: bool,
}

#[derive(Clone, Copy)]
struct Leaf {
    old: usize,
    new: usize,
}

pub(crate) struct CopiedChunk {
    /// Its index among the new file's columns.
    pub(super) leaf: usize,
    pub(super) bytes: Bytes,
    /// With offsets from the start of `bytes`.
    pub(super) description: ColumnCloseResult,
}

impl OldFile {
    pub(crate) async fn open(
        object: Object,
        size: u64,
        format: &Arc<ParquetFormat>,
        columns: &[Copyable],
    ) -> Result<Self> {
        let footer = ParquetMetaDataReader::new()
            .with_page_index_policy(PageIndexPolicy::Optional)
            .with_metadata_options(Some(ParquetMetaDataOptions::new().with_encoding_stats_as_mask(false)))
            .with_prefetch_hint(Some(FOOTER_GUESS_BYTES))
            .load_and_finish(&object, size)
            .await?;
        let (old, new) = (footer.file_metadata().schema_descr(), &format.parquet);
        let alike = columns.iter().filter_map(|field| {
            let ((old_type, old_leaves), (new_type, new_leaves)) = (column(old, field.id)?, column(new, field.id)?);
            let leaves = old_leaves.into_iter().zip(new_leaves).map(|(old, new)| Leaf { old, new }).collect();
            is_stored_alike(old_type, new_type).then_some((*field, leaves))
        });
        Ok(Self { alike: alike.collect(), object, footer, format: Arc::clone(format) })
    }

    /// The positions of each row group's rows.
    pub(crate) fn row_groups(&self) -> Vec<Range<u64>> {
        let ends = self.footer.row_groups().iter().scan(0u64, |end, group| {
            *end = end.saturating_add(group.num_rows() as u64);
            Some(*end)
        });
        [0].into_iter().chain(ends).tuple_windows().map(|(start, end)| start..end).collect()
    }

    pub(crate) fn group_bytes(&self, group: usize) -> usize {
        self.footer.row_group(group).compressed_size() as usize
    }

    pub(crate) fn has_page_index(&self) -> bool {
        let columns = self.footer.file_metadata().schema_descr().num_columns();
        self.footer.offset_index().is_some_and(|groups| {
            groups.len() == self.footer.num_row_groups() && groups.iter().all(|group| group.len() == columns)
        })
    }

    /// The columns whose chunks in a row group would serve the new file as well as new ones.
    pub(crate) fn reusable(&self, group: usize) -> Vec<i32> {
        let serves = |column: &Copyable, leaf: &Leaf| {
            let (chunk, new) = (self.footer.row_group(group).column(leaf.old), self.format.parquet.column(leaf.new));
            let wants_bloom_filter = self.format.properties.bloom_filter_properties(new.path()).is_some();
            chunk.compression_codec() == self.format.properties.compression(new.path()).into()
                && chunk.file_path().is_none()
                && chunk.dictionary_page_offset().is_none_or(|offset| (1..chunk.data_page_offset()).contains(&offset))
                && chunk.data_page_offset() > 0
                && chunk.compressed_size() > 0
                && (bloom_filter_bytes(chunk).is_some()
                    || !(wants_bloom_filter || chunk.bloom_filter_offset().is_some()))
                && matches!(self.footer.file_metadata().column_order(leaf.old), ColumnOrder::TYPE_DEFINED_ORDER(_))
                && has_usable_statistics(chunk)
                && (column.may_have_nulls || chunk.statistics().is_some_and(|own| own.null_count_opt() == Some(0)))
        };
        let columns = self.alike.iter().filter(|(column, leaves)| leaves.iter().all(|leaf| serves(column, leaf)));
        columns.map(|(column, _)| column.id).collect()
    }

    /// In the order of the new file's columns.
    pub(crate) async fn chunks(&self, group: usize, columns: &[i32]) -> Result<Vec<CopiedChunk>> {
        let leaves = self
            .alike
            .iter()
            .filter(|(column, _)| columns.contains(&column.id))
            .flat_map(|(_, leaves)| leaves)
            .collect_vec();
        let chunk_of = |leaf: &Leaf| self.footer.row_group(group).column(leaf.old);
        let ranges = leaves.iter().flat_map(|leaf| {
            let (start, length) = chunk_of(leaf).byte_range();
            std::iter::once(start..start + length).chain(bloom_filter_bytes(chunk_of(leaf)))
        });
        let mut fetched = self.object.store.get_ranges(&self.object.path, &ranges.collect_vec()).await?.into_iter();
        let mut next = || fetched.next().ok_or_else(|| internal_datafusion_err!("the store left out a range"));
        let mut chunks = Vec::new();
        for leaf in leaves {
            let (old, bytes) = (chunk_of(leaf), next()?);
            let bloom_filter = bloom_filter_bytes(old).map(|_| next()).transpose()?;
            let start = old.byte_range().0 as i64;
            let mut offset_index = self.footer.offset_index().and_then(|all| all.get(group)?.get(leaf.old)).cloned();
            offset_index.iter_mut().flat_map(|index| &mut index.page_locations).for_each(|page| page.offset -= start);
            let description = ColumnCloseResult {
                bytes_written: bytes.len() as u64,
                rows_written: self.footer.row_group(group).num_rows() as u64,
                metadata: under_new_name(old, self.format.parquet.column(leaf.new), start)?,
                bloom_filter: bloom_filter.map(|bytes| Sbbf::from_bytes(&bytes)).transpose()?,
                column_index: self.footer.column_index().and_then(|all| all.get(group)?.get(leaf.old)).cloned(),
                offset_index,
            };
            chunks.push(CopiedChunk { leaf: leaf.new, bytes, description });
        }
        Ok(chunks)
    }
}

/// A top-level column's type, and the indexes of its leaves.
fn column(schema: &SchemaDescriptor, id: i32) -> Option<(&ParquetType, Vec<usize>)> {
    let (root, own) = schema.root_schema().get_fields().iter().find_position(|field| id_of(field) == Some(id))?;
    Some((own, (0..schema.num_columns()).filter(|leaf| schema.get_column_root_idx(*leaf) == root).collect()))
}

fn id_of(field: &ParquetType) -> Option<i32> {
    field.get_basic_info().has_id().then(|| field.get_basic_info().id())
}

/// Names may differ, since no page holds them, except where they are all that tells a field from its siblings.
fn is_stored_alike(old: &ParquetType, new: &ParquetType) -> bool {
    let [was, is] = [old, new].map(|field| {
        let info = field.get_basic_info();
        (id_of(field), info.repetition(), info.logical_type_ref(), info.converted_type())
    });
    let is_same_inside = match (old, new) {
        (ParquetType::GroupType { fields: old, .. }, ParquetType::GroupType { fields: new, .. }) => {
            let is_same = |was: &ParquetType, is: &ParquetType| {
                (old.len() == 1 || id_of(was).is_some() || was.name() == is.name()) && is_stored_alike(was, is)
            };
            old.len() == new.len() && old.iter().zip(new).all(|(was, is)| is_same(was, is))
        }
        (
            ParquetType::PrimitiveType { physical_type, type_length, .. },
            ParquetType::PrimitiveType { physical_type: new_type, type_length: new_length, .. },
        ) => physical_type == new_type && (*new_length < 0 || type_length == new_length),
        _ => false,
    };
    was == is && is_same_inside
}

/// The new file's manifest entry is made from them.
fn has_usable_statistics(chunk: &ColumnChunkMetaData) -> bool {
    let Some(statistics) = chunk.statistics() else { return false };
    let is_text = chunk.column_descr().converted_type() == ConvertedType::UTF8;
    let is_whole = |bound: Option<&[u8]>| bound.is_some_and(|bytes| !is_text || str::from_utf8(bytes).is_ok());
    let has_bounds = !statistics.is_min_max_deprecated()
        && is_whole(statistics.min_bytes_opt())
        && is_whole(statistics.max_bytes_opt());
    statistics.null_count_opt().is_some_and(|nulls| has_bounds || nulls == chunk.num_values() as u64)
}

fn bloom_filter_bytes(chunk: &ColumnChunkMetaData) -> Option<Range<u64>> {
    let start = u64::try_from(chunk.bloom_filter_offset()?).ok()?;
    Some(start..start + u64::try_from(chunk.bloom_filter_length()?).ok()?)
}

fn under_new_name(old: &ColumnChunkMetaData, column: ColumnDescPtr, start: i64) -> Result<ColumnChunkMetaData> {
    let mut new = ColumnChunkMetaData::builder(column)
        .set_compression_codec(old.compression_codec())
        .set_encodings_mask(*old.encodings_mask())
        .set_total_compressed_size(old.compressed_size())
        .set_total_uncompressed_size(old.uncompressed_size())
        .set_num_values(old.num_values())
        .set_data_page_offset(old.data_page_offset() - start)
        .set_dictionary_page_offset(old.dictionary_page_offset().map(|offset| offset - start))
        .set_unencoded_byte_array_data_bytes(old.unencoded_byte_array_data_bytes())
        .set_repetition_level_histogram(old.repetition_level_histogram().cloned())
        .set_definition_level_histogram(old.definition_level_histogram().cloned());
    if let Some(statistics) = old.statistics() {
        new = new.set_statistics(statistics.clone());
    }
    if let Some(encodings) = old.page_encoding_stats() {
        new = new.set_page_encoding_stats(encodings.clone());
    }
    Ok(new.build()?)
}

impl MetadataFetch for &Object {
    fn fetch(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes, ParquetError>> {
        Box::pin(async {
            self.store.get_range(&self.path, range).await.map_err(|error| ParquetError::External(error.into()))
        })
    }
}
