//! Manifest lists: the Avro files that name a snapshot's manifests.

use datafusion::common::{Result, exec_err, not_impl_err};

use super::avro::{AvroFile, AvroType, Decoder, Encoder, field, list, optional_field, record};
use super::data_file::{ManifestEntry, Status};
use super::datum::Datum;
use super::metadata::Snapshot;
use super::schema::Type;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ManifestFile {
    pub(crate) path: String,
    pub(crate) length: u64,
    pub(crate) spec_id: i32,
    pub(crate) holds_deletes: bool,
    pub(crate) sequence_number: i64,
    pub(crate) min_sequence_number: i64,
    pub(crate) added_snapshot_id: i64,
    /// Added, existing and deleted. Format v1 may leave them out.
    pub(crate) file_counts: [Option<u64>; 3],
    pub(crate) row_counts: [Option<u64>; 3],
    pub(crate) partitions: Option<Vec<PartitionSummary>>,
    pub(crate) first_row_id: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct PartitionSummary {
    pub(crate) contains_null: bool,
    pub(crate) contains_nan: Option<bool>,
    pub(crate) lower: Option<Vec<u8>>,
    pub(crate) upper: Option<Vec<u8>>,
}

impl ManifestFile {
    pub(crate) fn may_have_live_files(&self) -> bool {
        self.file_counts[..2] != [Some(0); 2]
    }

    pub(crate) fn has_removed_files(&self) -> bool {
        self.file_counts[2] != Some(0)
    }

    pub(super) fn has_counts(&self) -> bool {
        self.file_counts.iter().chain(&self.row_counts).all(Option::is_some)
    }

    pub(super) fn count(&mut self, entries: &[ManifestEntry]) {
        for (index, status) in [Status::Added, Status::Existing, Status::Deleted].into_iter().enumerate() {
            let entries = entries.iter().filter(|entry| entry.status == status);
            self.row_counts[index] = Some(entries.clone().map(|entry| entry.file.record_count).sum());
            self.file_counts[index] = Some(entries.count() as u64);
        }
    }

    pub(super) fn summarize_partitions(&mut self, entries: &[ManifestEntry], types: &[Type]) {
        let summarize = |(index, of): (usize, &Type)| {
            let values = entries.iter().map(|entry| entry.file.partition[index].as_ref());
            let ordered = values.clone().flatten().filter(|value| !value.is_nan());
            // Java orders UUIDs as signed numbers and others as bytes, so only a single value
            // bounds them for both.
            let (lower, upper) = (ordered.clone().min_by(|a, b| a.total_cmp(b)), ordered.max_by(|a, b| a.total_cmp(b)));
            (*of != Type::Uuid || lower == upper).then(|| PartitionSummary {
                contains_null: values.clone().any(|value| value.is_none()),
                contains_nan: Some(values.flatten().any(Datum::is_nan)),
                lower: lower.map(|value| value.to_bytes(of)),
                upper: upper.map(|value| value.to_bytes(of)),
            })
        };
        self.partitions = types.iter().enumerate().map(summarize).collect();
    }
}

pub(super) fn read_manifest_list(bytes: &[u8]) -> Result<Vec<ManifestFile>> {
    AvroFile::open(bytes)?.records(|decoder, of| {
        let mut manifest = ManifestFile::default();
        decoder.fields(of, |decoder, id, of| {
            match id {
                500 => manifest.path = decoder.string(of)?.into(),
                501 => manifest.length = decoder.unsigned(of)?,
                502 => manifest.spec_id = decoder.int(of)?,
                503 => manifest.added_snapshot_id = decoder.long(of)?,
                504..=506 => manifest.file_counts[id as usize - 504] = Some(decoder.unsigned(of)?),
                507 => manifest.partitions = Some(decoder.list(of, read_summary)?),
                512..=514 => manifest.row_counts[id as usize - 512] = Some(decoder.unsigned(of)?),
                515 => manifest.sequence_number = decoder.long(of)?,
                516 => manifest.min_sequence_number = decoder.long(of)?,
                517 => manifest.holds_deletes = decoder.int(of)? != 0,
                519 => return not_impl_err!("a manifest is encrypted, and Serac does not support encryption"),
                520 => manifest.first_row_id = Some(decoder.long(of)?),
                _ => decoder.skip(of)?,
            }
            Ok(())
        })?;
        if manifest.path.is_empty() { exec_err!("it is not a manifest list") } else { Ok(manifest) }
    })
}

fn read_summary(decoder: &mut Decoder, of: &AvroType) -> Result<PartitionSummary> {
    let mut summary = PartitionSummary { contains_null: true, ..PartitionSummary::default() };
    decoder.fields(of, |decoder, id, of| {
        match id {
            509 => summary.contains_null = decoder.boolean(of)?,
            518 => summary.contains_nan = Some(decoder.boolean(of)?),
            510 => summary.lower = Some(decoder.bytes(of)?.into()),
            511 => summary.upper = Some(decoder.bytes(of)?.into()),
            _ => decoder.skip(of)?,
        }
        Ok(())
    })?;
    Ok(summary)
}

pub(super) fn write_manifest_list(version: u8, snapshot: &Snapshot, manifests: &[ManifestFile]) -> Result<Vec<u8>> {
    let summary = vec![
        field(509, "contains_null", "boolean"),
        optional_field(518, "contains_nan", "boolean"),
        optional_field(510, "lower_bound", "bytes"),
        optional_field(511, "upper_bound", "bytes"),
    ];
    let fields = [
        (1..=3, field(500, "manifest_path", "string")),
        (1..=3, field(501, "manifest_length", "long")),
        (1..=3, field(502, "partition_spec_id", "int")),
        (2..=3, field(517, "content", "int")),
        (2..=3, field(515, "sequence_number", "long")),
        (2..=3, field(516, "min_sequence_number", "long")),
        (1..=3, field(503, "added_snapshot_id", "long")),
        (1..=3, field(504, "added_files_count", "int")),
        (1..=3, field(505, "existing_files_count", "int")),
        (1..=3, field(506, "deleted_files_count", "int")),
        (1..=3, field(512, "added_rows_count", "long")),
        (1..=3, field(513, "existing_rows_count", "long")),
        (1..=3, field(514, "deleted_rows_count", "long")),
        (1..=3, optional_field(507, "partitions", list(508, record("r508", summary)))),
        (1..=3, optional_field(519, "key_metadata", "bytes")),
        (3..=3, optional_field(520, "first_row_id", "long")),
    ];
    let mut header = vec![
        ("snapshot-id", snapshot.snapshot_id.to_string()),
        ("parent-snapshot-id", snapshot.parent_snapshot_id.map_or("null".into(), |id| id.to_string())),
        ("format-version", version.to_string()),
    ];
    header.extend(snapshot.sequence_number.map(|number| ("sequence-number", number.to_string())));
    header.extend(snapshot.first_row_id.map(|id| ("first-row-id", id.to_string())));
    let schema = record("manifest_file", super::avro::in_version(version, fields));
    super::avro::write_container(&schema, &header, manifests, |encoder, manifest| {
        encoder.bytes(&manifest.path);
        encoder.unsigned(manifest.length);
        encoder.long(manifest.spec_id);
        if version >= 2 {
            encoder.long(manifest.holds_deletes);
            encoder.long(manifest.sequence_number);
            encoder.long(manifest.min_sequence_number);
        }
        encoder.long(manifest.added_snapshot_id);
        manifest.file_counts.iter().chain(&manifest.row_counts).for_each(|count| encoder.unsigned(count.unwrap_or(0)));
        encoder.optional(manifest.partitions.as_ref(), |encoder, summaries| {
            encoder.list(summaries, |encoder, summary| {
                encoder.boolean(summary.contains_null);
                encoder.optional(summary.contains_nan, Encoder::boolean);
                encoder.optional(summary.lower.as_ref(), Encoder::bytes);
                encoder.optional(summary.upper.as_ref(), Encoder::bytes);
            });
        });
        encoder.optional(None::<&[u8]>, Encoder::bytes);
        if version >= 3 {
            encoder.optional(manifest.first_row_id, Encoder::long);
        }
        Ok(())
    })
}
