//! `t$snapshots`, `t$files` and the other metadata tables, with Iceberg's columns, and `t$writers`.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StructArray};
use datafusion::arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef, TimeUnit};
use datafusion::arrow::json::ReaderBuilder;
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, ScalarValue};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;
use serde_json::{Value, json};

use super::provider::IcebergProvider;
use crate::iceberg::{
    ColumnMetrics, Content, DataFile, Datum, FieldId, ManifestEntry, ManifestFile, TableMetadata, TableVersion, Type,
};
use crate::runtime::scan_by_plan_scan;

const PARTITION: &str = "partition";
const ROWS_PER_BATCH: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub(crate) enum MetadataKind {
    Snapshots,
    History,
    Refs,
    Manifests,
    Files,
    DataFiles,
    DeleteFiles,
    Partitions,
    Writers,
}

impl MetadataKind {
    /// Splits `t$snapshots` into the table's name and the kind.
    pub(crate) fn split(name: &str) -> Option<(&str, Self)> {
        let (table, kind) = name.rsplit_once('$')?;
        Some((table, Self::named(kind)?))
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "snapshots" => Self::Snapshots,
            "history" => Self::History,
            "refs" => Self::Refs,
            "manifests" => Self::Manifests,
            "files" => Self::Files,
            "data_files" => Self::DataFiles,
            "delete_files" => Self::DeleteFiles,
            "partitions" => Self::Partitions,
            "writers" => Self::Writers,
            _ => return None,
        })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct MetadataTable {
    pub(crate) table: IcebergProvider,
    kind: MetadataKind,
    /// The partition fields of every spec.
    partition: Vec<(FieldId, Field)>,
    schema: SchemaRef,
}

impl MetadataTable {
    pub(crate) fn new(table: IcebergProvider, kind: MetadataKind) -> Self {
        let partition = partition_fields(&table.planned.metadata);
        let schema = Arc::new(Schema::new(columns(kind, partition.iter().map(|(_, field)| field.clone()).collect())));
        Self { table, kind, partition, schema }
    }

    /// Each row is an array of its columns' values.
    async fn rows(&self, table: &TableVersion) -> Result<Vec<Value>> {
        let metadata = &table.metadata;
        Ok(match self.kind {
            MetadataKind::Snapshots => Vec::from_iter(metadata.snapshots.iter().map(|snapshot| {
                let mut summary = snapshot.summary.clone();
                let (time, operation) = (snapshot.timestamp_ms.saturating_mul(1000), summary.remove("operation"));
                json!([
                    time,
                    snapshot.snapshot_id,
                    snapshot.parent_snapshot_id,
                    operation,
                    snapshot.manifest_list,
                    summary
                ])
            })),
            MetadataKind::History => {
                let line: HashSet<_> =
                    metadata.ancestry(metadata.current_snapshot_id).map(|own| own.snapshot_id).collect();
                Vec::from_iter(metadata.snapshot_log.iter().map(|entry| {
                    let (time, id) = (entry.timestamp_ms.saturating_mul(1000), entry.snapshot_id);
                    let parent = metadata.snapshot_by_id(id).and_then(|snapshot| snapshot.parent_snapshot_id);
                    json!([time, id, parent, line.contains(&id)])
                }))
            }
            MetadataKind::Refs => Vec::from_iter(metadata.refs.iter().map(|(name, named)| {
                let [life, count, age] =
                    ["max-ref-age-ms", "min-snapshots-to-keep", "max-snapshot-age-ms"].map(|key| named.other.get(key));
                json!([name, named.kind.to_ascii_uppercase(), named.snapshot_id, life, count, age])
            })),
            MetadataKind::Manifests => {
                table.manifests().await?.iter().map(|manifest| manifest_row(metadata, manifest)).try_collect()?
            }
            MetadataKind::Writers => metadata.writer_versions()?.iter().map(|writer| json!(writer)).collect(),
            MetadataKind::Files | MetadataKind::DataFiles | MetadataKind::DeleteFiles | MetadataKind::Partitions => {
                vec![]
            }
        })
    }

    /// Each row is without its partition, which is that of the file beside it.
    fn files_batch(
        &self,
        metadata: &TableMetadata,
        rows: impl Iterator<Item = (Value, Arc<DataFile>)>,
    ) -> Result<RecordBatch> {
        let (rows, files): (Vec<_>, Vec<_>) = rows.unzip();
        let Ok(index) = self.schema.index_of(PARTITION) else { return decode(&self.schema, &rows) };
        let others = (0..self.schema.fields().len()).filter(|at| *at != index).collect_vec();
        let mut columns = decode(&Arc::new(self.schema.project(&others)?), &rows)?.columns().to_vec();
        let column = |(id, field): &(FieldId, Field)| -> Result<ArrayRef> {
            let value = |file: &Arc<DataFile>| {
                let at = metadata.spec_by_id(file.spec_id)?.fields.iter().position(|own| own.field_id == *id);
                let value = at.and_then(|at| file.partition[at].as_ref());
                value.map_or_else(|| field.data_type().try_into(), |value| value.to_scalar(field.data_type()))
            };
            ScalarValue::iter_to_array(files.iter().map(value).collect::<Result<Vec<_>>>()?)
        };
        let fields = self.partition.iter().map(|(_, field)| field.clone()).collect();
        columns.insert(
            index,
            Arc::new(StructArray::try_new(fields, self.partition.iter().map(column).try_collect()?, None)?),
        );
        Ok(RecordBatch::try_new(Arc::clone(&self.schema), columns)?)
    }
}

impl MetadataTable {
    async fn plan_scan(
        &self,
        _session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let table = self.table.current().await?;
        let batches = match self.kind {
            MetadataKind::Files | MetadataKind::DataFiles | MetadataKind::DeleteFiles | MetadataKind::Partitions => {
                let (manifests, metadata) = (table.entries_where(|_| true).await?, &table.metadata);
                let entries =
                    manifests.iter().flat_map(|(_, entries)| entries.iter()).filter(|entry| match self.kind {
                        MetadataKind::DataFiles => entry.file.content == Content::Data,
                        MetadataKind::DeleteFiles => entry.file.content != Content::Data,
                        _ => true,
                    });
                let rows: Box<dyn Iterator<Item = _>> = match self.kind {
                    MetadataKind::Partitions => Box::new(partition_rows(metadata, entries).into_iter()),
                    _ => Box::new(entries.map(|entry| (file_row(&entry.file), Arc::clone(&entry.file)))),
                };
                rows.chunks(ROWS_PER_BATCH).into_iter().map(|rows| self.files_batch(metadata, rows)).try_collect()?
            }
            _ => vec![decode(&self.schema, &self.rows(&table).await?)?],
        };
        Ok(MemorySourceConfig::try_new_exec(&[batches], self.schema(), projection.cloned())?)
    }
}

impl TableProvider for MetadataTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    scan_by_plan_scan!(MetadataTable);
}

fn columns(kind: MetadataKind, partition: Fields) -> Vec<Field> {
    use DataType::{Binary, Boolean, Int32 as Int, Int64 as Long, Utf8 as Text};
    let field = |(name, of): (&str, DataType)| Field::new(name, of, true);
    let time = DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into()));
    let list = |of| DataType::new_list(of, true);
    let map = |key, value| {
        let (key, value) = (Field::new("key", key, false), Field::new("value", value, true));
        Field::new_map("", "entries", key, value, false, true).data_type().clone()
    };
    let summary = [("contains_null", Boolean), ("contains_nan", Boolean), ("lower_bound", Text), ("upper_bound", Text)];
    let all =
        |names: &'static str, of: DataType| names.split_whitespace().map(move |name| (name, of.clone())).collect_vec();
    let groups = match kind {
        MetadataKind::Snapshots => vec![
            all("committed_at", time),
            all("snapshot_id parent_id", Long),
            all("operation manifest_list", Text),
            all("summary", map(Text, Text)),
        ],
        MetadataKind::History => {
            vec![all("made_current_at", time), all("snapshot_id parent_id", Long), all("is_current_ancestor", Boolean)]
        }
        MetadataKind::Writers => vec![vec![("writer_id", Text), ("version", Long)]],
        MetadataKind::Refs => vec![
            all("name type", Text),
            all("snapshot_id max_reference_age_in_ms", Long),
            all("min_snapshots_to_keep", Int),
            all("max_snapshot_age_in_ms", Long),
        ],
        MetadataKind::Manifests => vec![
            vec![("content", Int), ("path", Text), ("length", Long), ("partition_spec_id", Int)],
            all("added_snapshot_id", Long),
            all("added_data_files_count existing_data_files_count deleted_data_files_count", Int),
            all("added_delete_files_count existing_delete_files_count deleted_delete_files_count", Int),
            all("partition_summaries", list(DataType::Struct(summary.into_iter().map(field).collect()))),
        ],
        MetadataKind::Partitions => {
            let spec = [(PARTITION, DataType::Struct(partition.clone())), ("spec_id", Int)];
            vec![
                if partition.is_empty() { vec![] } else { spec.into() },
                vec![("record_count", Long), ("file_count", Int), ("total_data_file_size_in_bytes", Long)],
                vec![("position_delete_record_count", Long), ("position_delete_file_count", Int)],
                vec![("equality_delete_record_count", Long), ("equality_delete_file_count", Int)],
                vec![("last_updated_at", time), ("last_updated_snapshot_id", Long)],
            ]
        }
        MetadataKind::Files | MetadataKind::DataFiles | MetadataKind::DeleteFiles => vec![
            vec![("content", Int), ("file_path", Text), ("file_format", Text), ("spec_id", Int)],
            Vec::from_iter((!partition.is_empty()).then_some((PARTITION, DataType::Struct(partition)))),
            all("record_count file_size_in_bytes", Long),
            all("column_sizes value_counts null_value_counts nan_value_counts", map(Int, Long)),
            all("lower_bounds upper_bounds", map(Int, Binary)),
            vec![("key_metadata", Binary), ("split_offsets", list(Long)), ("equality_ids", list(Int))],
            vec![("sort_order_id", Int), ("first_row_id", Long), ("referenced_data_file", Text)],
            all("content_offset content_size_in_bytes", Long),
        ],
    };
    groups.into_iter().flatten().map(field).collect()
}

fn partition_fields(metadata: &TableMetadata) -> Vec<(FieldId, Field)> {
    let mut newest = BTreeMap::new();
    for spec in &metadata.partition_specs {
        for (field, of) in spec.fields.iter().zip(metadata.partition_types(spec)) {
            newest.extend(of.map(|of| (field.field_id, Field::new(&field.name, of.to_arrow(), true))));
        }
    }
    newest.into_iter().collect()
}

fn manifest_row(metadata: &TableMetadata, manifest: &ManifestFile) -> Result<Value> {
    let types = metadata.partition_types(metadata.spec_by_id(manifest.spec_id)?);
    let text = |bound: &Option<Vec<u8>>, of: &Option<Type>| {
        let value = Datum::from_bytes(bound.as_ref()?, of.as_ref()?)?.to_scalar(&of.as_ref()?.to_arrow()).ok()?;
        array_value_to_string(&value.to_array().ok()?, 0).ok()
    };
    let summaries = manifest.partitions.iter().flatten().zip(&types);
    let summaries = summaries
        .map(|(own, of)| json!([own.contains_null, own.contains_nan, text(&own.lower, of), text(&own.upper, of)]));
    let counts = |of_deletes| if of_deletes == manifest.holds_deletes { manifest.file_counts } else { [Some(0); 3] };
    let ManifestFile { path, length, spec_id, added_snapshot_id, .. } = manifest;
    let mut row = vec![json!(i32::from(manifest.holds_deletes)), json!(path), json!(length), json!(spec_id)];
    row.push(json!(added_snapshot_id));
    row.extend([counts(false), counts(true)].concat().into_iter().map(|count| json!(count)));
    row.push(summaries.collect());
    Ok(row.into())
}

/// Each with one of its files.
fn partition_rows<'a>(
    metadata: &TableMetadata,
    entries: impl Iterator<Item = &'a ManifestEntry>,
) -> Vec<(Value, Arc<DataFile>)> {
    // Specs that have the same fields and values name the same partition.
    let values_of = |file: &'a DataFile| {
        let ids =
            metadata.spec_by_id(file.spec_id).into_iter().flat_map(|spec| &spec.fields).map(|field| field.field_id);
        ids.zip(file.partition.iter()).filter(|(_, value)| value.is_some()).sorted_by_key(|(id, _)| *id).collect_vec()
    };
    let is_partitioned = !partition_fields(metadata).is_empty();
    let row = |entries: Vec<&ManifestEntry>| {
        let of = |content| entries.iter().map(|entry| &entry.file).filter(move |file| file.content == content);
        let counts =
            |content| [json!(of(content).map(|file| file.record_count).sum::<u64>()), json!(of(content).count())];
        let snapshots = entries.iter().filter_map(|entry| metadata.snapshot_by_id(entry.snapshot_id));
        let last = snapshots.max_by_key(|snapshot| snapshot.timestamp_ms);
        let mut row =
            Vec::from_iter(is_partitioned.then(|| json!(entries.iter().map(|entry| entry.file.spec_id).max())));
        row.extend(counts(Content::Data));
        row.push(json!(of(Content::Data).map(|file| file.size).sum::<u64>()));
        row.extend([Content::PositionDeletes, Content::EqualityDeletes].into_iter().flat_map(counts));
        row.extend(
            [last.map(|own| own.timestamp_ms.saturating_mul(1000)), last.map(|own| own.snapshot_id)]
                .map(|own| json!(own)),
        );
        (row.into(), Arc::clone(&entries[0].file))
    };
    entries.into_group_map_by(|entry| values_of(&entry.file)).into_values().map(row).collect()
}

fn file_row(file: &DataFile) -> Value {
    let by_column = |value: &dyn Fn(&ColumnMetrics) -> Option<Value>| -> Value {
        file.metrics.iter().filter_map(|(id, metrics)| Some((id.to_string(), value(metrics)?))).collect()
    };
    let count = |of: fn(&ColumnMetrics) -> Option<i64>| by_column(&|metrics| of(metrics).map(Value::from));
    let bytes = |bytes: &Option<Vec<u8>>| bytes.as_ref().map(|bytes| Value::from(hex::encode(bytes)));
    let (lower, upper) = (by_column(&|metrics| bytes(&metrics.lower)), by_column(&|metrics| bytes(&metrics.upper)));
    json!([
        file.content as i32,
        file.path,
        file.format,
        file.spec_id,
        file.record_count,
        file.size,
        count(|own| own.size),
        count(|own| own.values),
        count(|own| own.nulls),
        count(|own| own.nans),
        lower,
        upper,
        bytes(&file.key_metadata),
        file.split_offsets,
        file.equality_ids,
        file.sort_order_id,
        file.first_row_id,
        file.referenced_data_file,
        file.content_offset,
        file.content_size,
    ])
}

fn decode(schema: &SchemaRef, rows: &[Value]) -> Result<RecordBatch> {
    let builder =
        ReaderBuilder::new(Arc::clone(schema)).with_struct_mode(datafusion::arrow::json::StructMode::ListOnly);
    let mut decoder = builder.build_decoder()?;
    decoder.serialize(rows)?;
    Ok(decoder.flush()?.unwrap_or_else(|| RecordBatch::new_empty(Arc::clone(schema))))
}
