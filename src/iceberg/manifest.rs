//! Manifests: the Avro files that list data and delete files.

use std::sync::Arc;

use datafusion::common::{Result, exec_err, internal_err, not_impl_err};
use itertools::Itertools;
use serde_json::{Value, json};

use super::avro::{AvroFile, AvroType, Decoder, Encoder, field, id_map, list, optional_field, record};
use super::data_file::{ColumnMetrics, Content, DataFile, ManifestEntry, Status};
use super::datum::{Datum, decimal_length, decimal_width};
use super::manifest_list::ManifestFile;
use super::metadata::{PartitionSpec, TableMetadata};
use super::schema::Type;

/// Readers of format v1 expect this field, and ignore its value.
const V1_BLOCK_SIZE: i64 = 64 << 20;

/// The entries of a manifest, those of removed files included.
pub(super) fn read_manifest(
    bytes: &[u8],
    manifest: &ManifestFile,
    metadata: &TableMetadata,
) -> Result<Vec<ManifestEntry>> {
    let spec = metadata.spec_by_id(manifest.spec_id)?;
    let types = metadata.partition_types(spec);
    // Since 1.9, Java puts a length before a `fixed` partition value, though its schema does not say so.
    if types.iter().any(|of| matches!(of, Some(Type::Fixed(_))))
        && AvroFile::open(bytes)?.has_header("iceberg.schema")
        && let Ok(entries) = read_entries(bytes, manifest, &Partition { spec, types: &types, has_lengths: true })
    {
        return Ok(entries);
    }
    read_entries(bytes, manifest, &Partition { spec, types: &types, has_lengths: false })
}

/// How a manifest stores partition values.
struct Partition<'a> {
    spec: &'a PartitionSpec,
    types: &'a [Option<Type>],
    has_lengths: bool,
}

fn read_entries(bytes: &[u8], manifest: &ManifestFile, partition: &Partition) -> Result<Vec<ManifestEntry>> {
    let mut next_row_id = manifest.first_row_id;
    AvroFile::open(bytes)?.records(|decoder, entry_type| {
        let (mut status, mut snapshot_id) = (None, manifest.added_snapshot_id);
        let (mut sequence_number, mut file_sequence_number, mut file) = (None, None, None);
        decoder.fields(entry_type, |decoder, id, of| {
            match id {
                0 => {
                    status = [Status::Existing, Status::Added, Status::Deleted].get(decoder.int(of)? as usize).copied()
                }
                1 => snapshot_id = decoder.long(of)?,
                2 => file = Some(read_file(decoder, of, partition)?),
                3 => sequence_number = Some(decoder.long(of)?),
                4 => file_sequence_number = Some(decoder.long(of)?),
                _ => decoder.skip(of)?,
            }
            Ok(())
        })?;
        let (Some(status), Some(mut file)) = (status, file) else {
            return exec_err!("an entry lacks its status or file");
        };
        let inherited =
            (status != Status::Existing || manifest.sequence_number == 0).then_some(manifest.sequence_number);
        let Some(sequence_number) = sequence_number.or(inherited) else {
            return exec_err!("the entry for {} lacks its sequence number", file.path);
        };
        if status != Status::Deleted && file.first_row_id.is_none() {
            file.first_row_id = next_row_id;
            next_row_id = next_row_id.map(|id| id.wrapping_add(file.record_count as i64));
        }
        let file_sequence_number = file_sequence_number.or(inherited);
        Ok(ManifestEntry { status, snapshot_id, sequence_number, file_sequence_number, file: Arc::new(file) })
    })
}

fn read_file(
    decoder: &mut Decoder,
    of: &AvroType,
    &Partition { spec, types, has_lengths }: &Partition,
) -> Result<DataFile> {
    let mut file = DataFile { spec_id: spec.spec_id, partition: vec![None; types.len()], ..DataFile::default() };
    let (mut record_count, mut size) = (None, None);
    decoder.fields(of, |decoder, id, of| {
        match id {
            134 => match decoder.int(of)? {
                0 => file.content = Content::Data,
                1 => file.content = Content::PositionDeletes,
                2 => file.content = Content::EqualityDeletes,
                other => return not_impl_err!("a file has the unknown content type {other}"),
            },
            100 => file.path = decoder.string(of)?.into(),
            101 => file.format = decoder.string(of)?.to_ascii_uppercase(),
            102 => decoder.fields(of, |decoder, id, of| {
                let Some(index) = spec.fields.iter().position(|field| field.field_id == id) else {
                    return exec_err!("partition field {id} is not in partition spec {}", spec.spec_id);
                };
                file.partition[index] = Some(read_partition_value(decoder, of, types[index].as_ref(), has_lengths)?);
                Ok(())
            })?,
            103 => record_count = Some(decoder.unsigned(of)?),
            104 => size = Some(decoder.unsigned(of)?),
            108..=110 | 137 | 125 | 128 => {
                drop(decoder.list(of, |decoder, pair| read_metric(decoder, pair, &mut file))?)
            }
            131 => file.key_metadata = Some(decoder.bytes(of)?.into()),
            132 => file.split_offsets = Some(decoder.list(of, Decoder::long)?),
            135 => file.equality_ids = Some(decoder.list(of, Decoder::int)?),
            140 => file.sort_order_id = Some(decoder.int(of)?),
            142 => file.first_row_id = Some(decoder.long(of)?),
            143 => file.referenced_data_file = Some(decoder.string(of)?.into()),
            144 => file.content_offset = Some(decoder.unsigned(of)?),
            145 => file.content_size = Some(decoder.unsigned(of)?),
            _ => decoder.skip(of)?,
        }
        Ok(())
    })?;
    match (record_count, size) {
        // So that no sum of them overflows.
        (Some(record_count), Some(size)) if record_count > 1 << 40 || size > 1 << 50 => {
            exec_err!("the entry for {} claims {record_count} rows in {size} bytes", file.path)
        }
        (Some(record_count), Some(size)) => Ok(DataFile { record_count, size, ..file }),
        _ => exec_err!("the entry for {} lacks its row count or size", file.path),
    }
}

fn read_metric(decoder: &mut Decoder, pair: &AvroType, file: &mut DataFile) -> Result<()> {
    let (mut column, mut number, mut bytes, mut value_id) = (None, None, None, 0);
    decoder.fields(pair, |decoder, id, of| {
        match id {
            117 | 119 | 121 | 138 | 126 | 129 => column = Some(decoder.int(of)?),
            127 | 130 => (value_id, bytes) = (id, Some(decoder.bytes(of)?.to_vec())),
            _ => (value_id, number) = (id, Some(decoder.long(of)?)),
        }
        Ok(())
    })?;
    let Some(column) = column else { return exec_err!("a column metric lacks its column") };
    let metrics = file.metrics.entry(column).or_default();
    match value_id {
        118 => metrics.size = number,
        120 => metrics.values = number,
        122 => metrics.nulls = number,
        139 => metrics.nans = number,
        127 => metrics.lower = bytes,
        130 => metrics.upper = bytes,
        _ => {}
    }
    Ok(())
}

fn read_partition_value(
    decoder: &mut Decoder,
    of: &AvroType,
    value_type: Option<&Type>,
    has_length: bool,
) -> Result<Datum> {
    Ok(match (of, value_type) {
        (AvroType::Fixed(size), Some(Type::Fixed(_))) if has_length => match decoder.bytes(&AvroType::Bytes)? {
            bytes if bytes.len() == *size => Datum::Bytes(bytes.into()),
            _ => return exec_err!("a partition value does not have {size} bytes"),
        },
        (AvroType::Boolean, _) => Datum::Bool(decoder.boolean(of)?),
        (AvroType::Varint, _) => Datum::Long(decoder.long(of)?),
        (AvroType::Float | AvroType::Double, _) => Datum::double(decoder.double(of)?),
        (_, Some(decimal @ Type::Decimal { .. })) => match Datum::from_bytes(decoder.bytes(of)?, decimal) {
            Some(value) => value,
            None => return exec_err!("a partition value is not a valid {decimal}"),
        },
        // Some writers store a UUID as text.
        (AvroType::Bytes, Some(Type::Uuid)) => {
            let bytes = decoder.bytes(of)?;
            Datum::Bytes(uuid::Uuid::try_parse_ascii(bytes).map_or(bytes.into(), Vec::from))
        }
        _ => Datum::Bytes(decoder.bytes(of)?.into()),
    })
}

/// Encodes entries that share a spec, and are all data files or all delete files.
pub(super) fn write_manifest(
    metadata: &TableMetadata,
    spec: &PartitionSpec,
    entries: &[ManifestEntry],
) -> Result<Vec<u8>> {
    let version = metadata.format_version;
    let types = writable_partition_types(metadata, spec)?;
    let is_data = entries.iter().all(|entry| entry.file.content == Content::Data);
    // Readers bind the spec to this schema, so it must hold every source column.
    let has_sources =
        |schema: &&super::schema::Schema| spec.fields.iter().all(|field| schema.path_of(field.source_id).is_some());
    let schema = Some(metadata.schema()).filter(has_sources).or(metadata.schemas.iter().rfind(has_sources));
    let schema = schema.unwrap_or(metadata.schema());
    let header = [
        ("schema", json!(schema).to_string()),
        ("schema-id", schema.schema_id.to_string()),
        ("partition-spec", json!(spec.fields).to_string()),
        ("partition-spec-id", spec.spec_id.to_string()),
        ("format-version", version.to_string()),
        ("content", if is_data { "data" } else { "deletes" }.into()),
    ];
    super::avro::write_container(&entry_schema(version, spec, &types), &header, entries, |encoder, entry| {
        encoder.long(entry.status as i64);
        if version == 1 {
            encoder.long(entry.snapshot_id);
        } else {
            // A new file inherits its sequence numbers, so that its manifest outlives a retry.
            let is_settled = entry.status != Status::Added;
            encoder.optional(Some(entry.snapshot_id), Encoder::long);
            let has_older_rows = entry.file_sequence_number != Some(entry.sequence_number);
            encoder.optional(Some(entry.sequence_number).filter(|_| is_settled || has_older_rows), Encoder::long);
            encoder.optional(entry.file_sequence_number.filter(|_| is_settled), Encoder::long);
        }
        write_file(encoder, version, &types, &entry.file)
    })
}

pub(super) fn writable_partition_types(metadata: &TableMetadata, spec: &PartitionSpec) -> Result<Vec<Type>> {
    let known = |(value_type, field): (Option<Type>, &super::metadata::PartitionField)| match value_type {
        Some(value_type) => Ok(value_type),
        None => not_impl_err!("partition field \"{}\" has the unsupported transform '{}'", field.name, field.transform),
    };
    metadata.partition_types(spec).into_iter().zip(&spec.fields).map(known).collect()
}

fn entry_schema(version: u8, spec: &PartitionSpec, types: &[Type]) -> Value {
    let mut names: Vec<String> = spec.fields.iter().map(|field| super::avro::safe_name(&field.name)).collect();
    if !names.iter().all_unique() {
        names = names.iter().zip(&spec.fields).map(|(name, field)| format!("{name}_{}", field.field_id)).collect();
    }
    let partition = itertools::izip!(&spec.fields, names, types)
        .map(|(field, name, of)| optional_field(field.field_id, &name, partition_value_schema(field.field_id, of)));
    let file_fields = [
        (2..=3, field(134, "content", "int")),
        (1..=3, field(100, "file_path", "string")),
        (1..=3, field(101, "file_format", "string")),
        (1..=3, field(102, "partition", record("r102", partition.collect()))),
        (1..=3, field(103, "record_count", "long")),
        (1..=3, field(104, "file_size_in_bytes", "long")),
        (1..=1, field(105, "block_size_in_bytes", "long")),
        (1..=3, optional_field(108, "column_sizes", id_map(117, "long"))),
        (1..=3, optional_field(109, "value_counts", id_map(119, "long"))),
        (1..=3, optional_field(110, "null_value_counts", id_map(121, "long"))),
        (1..=3, optional_field(137, "nan_value_counts", id_map(138, "long"))),
        (1..=3, optional_field(125, "lower_bounds", id_map(126, "bytes"))),
        (1..=3, optional_field(128, "upper_bounds", id_map(129, "bytes"))),
        (1..=3, optional_field(131, "key_metadata", "bytes")),
        (1..=3, optional_field(132, "split_offsets", list(133, "long"))),
        (2..=3, optional_field(135, "equality_ids", list(136, "int"))),
        (1..=3, optional_field(140, "sort_order_id", "int")),
        (3..=3, optional_field(142, "first_row_id", "long")),
        (2..=3, optional_field(143, "referenced_data_file", "string")),
        (3..=3, optional_field(144, "content_offset", "long")),
        (3..=3, optional_field(145, "content_size_in_bytes", "long")),
    ];
    let fields = [
        (1..=3, field(0, "status", "int")),
        (1..=1, field(1, "snapshot_id", "long")),
        (2..=3, optional_field(1, "snapshot_id", "long")),
        (2..=3, optional_field(3, "sequence_number", "long")),
        (2..=3, optional_field(4, "file_sequence_number", "long")),
        (1..=3, field(2, "data_file", record("r2", super::avro::in_version(version, file_fields)))),
    ];
    record("manifest_entry", super::avro::in_version(version, fields))
}

fn partition_value_schema(field_id: i32, of: &Type) -> Value {
    let name = format!("fixed_{field_id}");
    match of {
        Type::Decimal { precision, scale } => json!({
            "type": "fixed", "name": name, "size": decimal_width(*precision),
            "logicalType": "decimal", "precision": precision, "scale": scale,
        }),
        Type::Date => json!({"type": "int", "logicalType": "date"}),
        Type::Time => json!({"type": "long", "logicalType": "time-micros"}),
        Type::Timestamp { nanos, zoned } => {
            let logical_type = if *nanos { "timestamp-nanos" } else { "timestamp-micros" };
            json!({"type": "long", "logicalType": logical_type, "adjust-to-utc": zoned})
        }
        Type::Uuid => json!({"type": "fixed", "name": name, "size": 16, "logicalType": "uuid"}),
        // Java expects a length before a `fixed` value too.
        Type::Fixed(_) | Type::Binary => "bytes".into(),
        Type::Unknown => "int".into(),
        same_name => same_name.to_string().into(),
    }
}

fn write_file(encoder: &mut Encoder, version: u8, types: &[Type], file: &DataFile) -> Result<()> {
    if version >= 2 {
        encoder.long(file.content as i64);
    }
    encoder.bytes(&file.path);
    encoder.bytes(&file.format);
    if file.partition.len() != types.len() {
        return internal_err!("the partition of {} does not fit its spec", file.path);
    }
    for (value, of) in file.partition.iter().zip(types) {
        // Truncating rounds a negative decimal away from zero.
        if let (Some(Datum::Decimal(value)), Type::Decimal { precision, .. }) = (value, of)
            && decimal_length(*value) > decimal_width(*precision)
        {
            return exec_err!("a truncated partition value is too large for its type, {of}");
        }
        encoder.optional(value.as_ref(), |encoder, value| match (value, of) {
            (Datum::Bool(value), _) => encoder.boolean(*value),
            (Datum::Long(value), _) => encoder.long(*value),
            (Datum::Decimal(value), Type::Decimal { precision, .. }) => {
                encoder.fixed(&value.to_be_bytes()[16 - decimal_width(*precision)..]);
            }
            (Datum::Bytes(bytes), Type::String | Type::Binary | Type::Fixed(_)) => encoder.bytes(bytes),
            _ => encoder.fixed(&value.to_bytes(of)),
        });
    }
    encoder.unsigned(file.record_count);
    encoder.unsigned(file.size);
    if version == 1 {
        encoder.long(V1_BLOCK_SIZE);
    }
    write_metric(encoder, file, |metrics| metrics.size, Encoder::long);
    write_metric(encoder, file, |metrics| metrics.values, Encoder::long);
    write_metric(encoder, file, |metrics| metrics.nulls, Encoder::long);
    write_metric(encoder, file, |metrics| metrics.nans, Encoder::long);
    write_metric(encoder, file, |metrics| metrics.lower.as_ref(), Encoder::bytes);
    write_metric(encoder, file, |metrics| metrics.upper.as_ref(), Encoder::bytes);
    encoder.optional(file.key_metadata.as_ref(), Encoder::bytes);
    encoder.optional(file.split_offsets.clone(), |encoder, offsets| encoder.list(offsets, Encoder::long));
    if version >= 2 {
        encoder.optional(file.equality_ids.clone(), |encoder, ids| encoder.list(ids, Encoder::long));
    }
    encoder.optional(file.sort_order_id, Encoder::long);
    if version >= 3 {
        encoder.optional(file.first_row_id, Encoder::long);
    }
    if version >= 2 {
        encoder.optional(file.referenced_data_file.as_ref(), Encoder::bytes);
    }
    if version >= 3 {
        encoder.optional(file.content_offset, Encoder::unsigned);
        encoder.optional(file.content_size, Encoder::unsigned);
    }
    Ok(())
}

fn write_metric<'a, T>(
    encoder: &mut Encoder,
    file: &'a DataFile,
    metric: impl Fn(&'a ColumnMetrics) -> Option<T>,
    write: impl Fn(&mut Encoder, T),
) {
    let known = file.metrics.iter().filter_map(|(id, metrics)| Some((*id, metric(metrics)?))).collect_vec();
    encoder.optional(Some(known).filter(|known| !known.is_empty()), |encoder, known| {
        encoder.list(known, |encoder, (id, value)| {
            encoder.long(id);
            write(encoder, value);
        });
    });
}
