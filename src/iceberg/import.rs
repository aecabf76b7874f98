//! Describing a Parquet file that another program wrote, by its footer, so that a table can list it.

use std::collections::BTreeMap;

use datafusion::arrow::datatypes::{DataType, Field as ArrowField, TimeUnit};
use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::parquet::arrow::{PARQUET_FIELD_ID_META_KEY, parquet_to_arrow_schema};
use datafusion::parquet::basic::Type as PhysicalType;
use datafusion::parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use itertools::Itertools;

use super::data_file::{ColumnMetrics, DataFile};
use super::datum::{Datum, default_value};
use super::file_format::{FileFormat, MetricsMode};
use super::incoming::same_name;
use super::metadata::{PartitionField, TableMetadata};
use super::metrics::{bounds, cut};
use super::name_mapping::MappedField;
use super::schema::{Field, FieldId, Type};
use super::transform::Transform;
use crate::parquet::has_sound_statistics;
use crate::storage::FolderValues;

pub(crate) struct Importer {
    metadata: TableMetadata,
    mapping: Vec<MappedField>,
    modes: BTreeMap<FieldId, MetricsMode>,
}

/// What a footer says of a column that has one value a row.
struct Claims {
    metrics: ColumnMetrics,
    bounds: Option<(Datum, Datum)>,
}

/// A walk over one file's columns.
struct Columns<'a> {
    footer: &'a ParquetMetaData,
    has_ids: bool,
    next_leaf: usize,
    claims: BTreeMap<FieldId, Claims>,
}

impl Importer {
    pub(crate) fn new(metadata: &TableMetadata) -> Result<Self> {
        let metadata = metadata.with_name_mapping()?;
        let format = FileFormat::for_data(&metadata, false, &metadata.clustering()?)?;
        let modes = format.tracked.iter().map(|column| (column.path.field.id, column.mode)).collect();
        Ok(Self { mapping: metadata.name_mapping()?.unwrap_or_default(), metadata, modes })
    }

    /// `folders` are the `key=value` in the file's path, and `own_folders` the last so many of them, which must be used.
    pub(crate) fn describe(
        &self,
        file: DataFile,
        footer: &ParquetMetaData,
        folders: &FolderValues,
        own_folders: usize,
    ) -> Result<DataFile> {
        let stored = parquet_to_arrow_schema(footer.file_metadata().schema_descr(), None)?;
        let has_ids = stored.fields().iter().any(|field| field.metadata().contains_key(PARQUET_FIELD_ID_META_KEY));
        let mut columns = Columns { footer, has_ids, next_leaf: 0, claims: BTreeMap::new() };
        let (schema, spec) = (self.metadata.schema(), self.metadata.spec());
        let is_in_folder = |field: &Field| {
            spec.fields.iter().any(|own| own.source_id == field.id && self.folder_value(own, folders).is_some())
        };
        let stored = stored.fields().iter().map(AsRef::as_ref).collect_vec();
        columns.visit_fields(&stored, &schema.fields, &self.mapping, true, &is_in_folder)?;
        // One above the source counts only if it names a column that the file lacks.
        let is_meant = |(at, (key, _)): &(usize, &(String, Option<String>))| {
            let is_key = |name: &String| name.eq_ignore_ascii_case(key);
            let mut names =
                schema.fields.iter().map(|field| &field.name).chain(spec.fields.iter().map(|own| &own.name));
            at + own_folders >= folders.len() || (names.any(is_key) && !stored.iter().any(|field| is_key(field.name())))
        };
        let folders: &FolderValues =
            &folders.iter().enumerate().filter(is_meant).map(|(_, folder)| folder.clone()).collect();
        for (key, _) in folders {
            let is_key = |name: &str| name.eq_ignore_ascii_case(key);
            let is_partition =
                |own: &PartitionField| is_key(&own.name) || self.identity_column(own).is_some_and(|name| is_key(&name));
            if !spec.fields.iter().any(is_partition) && !stored.iter().any(|field| is_key(field.name())) {
                return plan_err!(
                    "only its folder gives the column \"{key}\", so the table must be partitioned by that"
                );
            }
        }
        let record_count = footer.row_groups().iter().map(|group| group.num_rows()).sum::<i64>();
        let partition =
            spec.fields.iter().map(|own| self.partition_value(own, &columns.claims, folders)).try_collect()?;
        let metrics = columns.claims.into_iter().filter_map(|(id, Claims { metrics, bounds })| {
            let mode = self.modes.get(&id).copied().filter(|mode| *mode != MetricsMode::None)?;
            let of = self.metadata.type_of(id)?;
            let bounds = bounds.filter(|_| of != Type::Uuid);
            let (lower, upper) =
                bounds.map_or((None, None), |(lower, upper)| cut(lower.to_bytes(&of), upper.to_bytes(&of), &of, mode));
            Some((id, ColumnMetrics { lower, upper, ..metrics }))
        });
        let starts = footer.row_groups().iter().filter_map(|group| group.columns().first());
        Ok(DataFile {
            format: DataFile::PARQUET.into(),
            spec_id: spec.spec_id,
            partition,
            record_count: record_count.try_into().map_err(|_| plan_datafusion_err!("it claims {record_count} rows"))?,
            metrics: metrics.collect(),
            split_offsets: Some(starts.map(|chunk| chunk.byte_range().0 as i64).sorted().collect()),
            ..file
        })
    }

    fn identity_column(&self, field: &PartitionField) -> Option<String> {
        let path =
            self.metadata.schema().path_of(field.source_id).filter(|_| field.transform == Transform::Identity)?;
        Some(path.name())
    }

    fn folder_value<'a>(&self, field: &PartitionField, folders: &'a FolderValues) -> Option<&'a Option<String>> {
        let column = self.identity_column(field)?;
        let is_own = |key: &str| key.eq_ignore_ascii_case(&column) || key.eq_ignore_ascii_case(&field.name);
        folders.iter().rfind(|(key, _)| is_own(key)).map(|(_, value)| value)
    }

    fn partition_value(
        &self,
        field: &PartitionField,
        claims: &BTreeMap<FieldId, Claims>,
        folders: &FolderValues,
    ) -> Result<Option<Datum>> {
        let Some(source) =
            self.metadata.schema().path_of(field.source_id).filter(|_| field.transform != Transform::Void)
        else {
            return Ok(None);
        };
        let (name, of) = (source.name(), &source.field.field_type);
        let parse = |text: &String| {
            let value = parse_exactly(text, of).ok_or_else(|| {
                plan_datafusion_err!("its folder gives column \"{name}\" the value '{text}', which is not a {of}")
            });
            value.map(Some)
        };
        let in_folder =
            self.folder_value(field, folders).map(|text| text.as_ref().map_or(Ok(None), parse)).transpose()?;
        let transformed = |value: &Datum| {
            let values = field.transform.apply(&value.to_scalar(&of.to_arrow())?.to_array()?)?;
            Result::<_>::Ok(Datum::from_scalar(&ScalarValue::try_from_array(&values, 0)?))
        };
        let in_file = match claims.get(&field.source_id) {
            None => None,
            Some(Claims { metrics, .. }) if metrics.nulls == metrics.values => Some(None),
            // A bucket keeps no order, and the bounds of floats leave NaN out.
            Some(Claims { metrics, bounds: Some((lower, upper)) })
                if metrics.nulls == Some(0)
                    && !of.is_floating()
                    && (lower == upper || !matches!(field.transform, Transform::Bucket(_)))
                    && transformed(lower)? == transformed(upper)? =>
            {
                Some(transformed(lower)?)
            }
            Some(_) => {
                return plan_err!(
                    "its footer does not show that all its rows lie in one partition of \"{}\"",
                    field.name
                );
            }
        };
        match (in_folder, in_file) {
            (Some(folder), Some(file)) if folder != file => {
                plan_err!("its folder and its rows disagree on column \"{name}\"")
            }
            (Some(None), _) if source.field.required => {
                plan_err!("its folder gives NULL to the NOT NULL column \"{name}\"")
            }
            (Some(value), _) | (None, Some(value)) => Ok(value),
            (None, None) => plan_err!("neither it nor its folder has the partition column \"{name}\""),
        }
    }
}

/// A cast would round a decimal.
fn parse_exactly(text: &str, of: &Type) -> Option<Datum> {
    let decimals = text.split_once('.').map_or(0, |(_, fraction)| fraction.trim_end_matches('0').len());
    match of {
        Type::Decimal { scale, .. } if decimals > *scale as usize => None,
        Type::Binary => Some(Datum::Bytes(text.into())),
        _ => Datum::from_scalar(&default_value(Some(&text.into()), of, &of.to_arrow()).ok()?),
    }
}

impl Columns<'_> {
    /// `is_flat` says that no list or map is around these fields.
    fn visit_fields(
        &mut self,
        stored: &[&ArrowField],
        fields: &[Field],
        mapping: &[MappedField],
        is_flat: bool,
        is_in_folder: &dyn Fn(&Field) -> bool,
    ) -> Result<()> {
        let mut seen = vec![];
        for column in stored {
            let (name, mapped) = (column.name(), mapping.iter().find(|mapped| mapped.names.contains(column.name())));
            let by_name = fields.iter().find(|field| field.name == *name);
            let field = fields.iter().find(|field| mapped.and_then(|mapped| mapped.field_id) == Some(field.id));
            let own_id = column.metadata().get(PARQUET_FIELD_ID_META_KEY).and_then(|id| id.parse::<FieldId>().ok());
            // A reader goes by a file's ids if it has any, and else by the mapping.
            let field = match (if self.has_ids { by_name.or(field) } else { field }, by_name) {
                (Some(field), _) if self.has_ids && own_id != Some(field.id) => {
                    return plan_err!(
                        "its column \"{name}\" has another field id than the table's; copy its rows with INSERT"
                    );
                }
                (Some(field), by_name) if by_name.is_none_or(|other| other.id == field.id) => field,
                (_, Some(_)) => {
                    return plan_err!(
                        "the table's name mapping gives \"{name}\" to an earlier column; copy its rows with INSERT"
                    );
                }
                (_, None) if let Some(similar) = same_name(fields, |field| &field.name, name) => {
                    return plan_err!(
                        "its column \"{name}\" is \"{}\" in the table, and readers mind the letter case; rename the table's, and back afterwards",
                        similar.name
                    );
                }
                (_, None) => return plan_err!("the table has no column \"{name}\"; add it first"),
            };
            if seen.contains(&field.id) {
                return plan_err!("it has the column \"{}\" twice", field.name);
            }
            seen.push(field.id);
            self.visit(column, field, mapped.map_or(&[], |mapped| &mapped.fields), is_flat)?;
        }
        match fields
            .iter()
            .find(|own| own.required && own.initial_default.is_none() && !seen.contains(&own.id) && !is_in_folder(own))
        {
            Some(missing) => plan_err!("it lacks the NOT NULL column \"{}\"", missing.name),
            None => Ok(()),
        }
    }

    fn visit(&mut self, column: &ArrowField, field: &Field, mapping: &[MappedField], is_flat: bool) -> Result<()> {
        let first_leaf = self.next_leaf;
        let mapping_of =
            |part: &Field| mapping.iter().find(|own| own.field_id == Some(part.id)).map_or(&[][..], |own| &own.fields);
        match (column.data_type(), &field.field_type) {
            (DataType::Struct(stored), Type::Struct(fields)) => {
                self.visit_fields(&stored.iter().map(AsRef::as_ref).collect_vec(), fields, mapping, is_flat, &|_| {
                    false
                })?
            }
            (DataType::List(stored), Type::List(element)) => self.visit(stored, element, mapping_of(element), false)?,
            (DataType::Map(entries, _), Type::Map(entry)) if let DataType::Struct(stored) = entries.data_type() => {
                for (stored, part) in stored.iter().zip(entry.iter()) {
                    self.visit(stored, part, mapping_of(part), false)?;
                }
            }
            _ => self.visit_leaf(column, field, is_flat)?,
        }
        let has_no_null = || (first_leaf..self.next_leaf).any(|leaf| self.nulls(leaf) == Some(0));
        match field.required && column.is_nullable() && !has_no_null() {
            true => plan_err!("its column \"{}\" may hold NULL, and is NOT NULL in the table", field.name),
            false => Ok(()),
        }
    }

    fn visit_leaf(&mut self, column: &ArrowField, field: &Field, is_flat: bool) -> Result<()> {
        let (leaf, name, of) = (self.next_leaf, &field.name, &field.field_type);
        let is_int96 = self
            .footer
            .file_metadata()
            .schema_descr()
            .columns()
            .get(leaf)
            .is_some_and(|own| own.physical_type() == PhysicalType::INT96);
        // Whether it fits, and if so whether its bounds can be used.
        let mut units_in_one = 1;
        let has_bounds = match (column.data_type(), of) {
            (DataType::Timestamp(..), Type::Timestamp { .. }) if is_int96 => Some(false),
            (DataType::Timestamp(TimeUnit::Millisecond, zone), Type::Timestamp { nanos: false, zoned }) => {
                units_in_one = 1000;
                (zone.is_some() == *zoned).then_some(true)
            }
            (DataType::Timestamp(TimeUnit::Nanosecond, _), Type::Timestamp { nanos: false, .. }) => {
                return plan_err!(
                    "its column \"{name}\" has nanoseconds, which need a timestamp_ns column, in a table of format v3"
                );
            }
            (DataType::Null, _) => of.is_primitive().then_some(false),
            (DataType::FixedSizeBinary(16), Type::Uuid) => Some(true),
            // Other engines would misread these.
            (
                DataType::UInt32
                | DataType::UInt64
                | DataType::Float16
                | DataType::Time32(_)
                | DataType::Time64(TimeUnit::Nanosecond),
                _,
            ) => None,
            (stored, _) => Type::from_arrow(name, stored, 3).is_ok_and(|own| own.widens_to(of)).then_some(true),
        };
        let Some(has_bounds) = has_bounds else {
            return plan_err!(
                "its column \"{name}\" has the type {}, which does not fit the table's {of}",
                column.data_type()
            );
        };
        self.next_leaf += 1;
        let chunks = self.footer.row_groups().iter().map(|group| group.column(leaf));
        let is_sound = has_bounds && has_sound_statistics(self.footer, leaf);
        for chunk in chunks.clone() {
            let nulls = chunk.statistics().and_then(|own| own.null_count_opt());
            if nulls.is_some_and(|nulls| nulls > chunk.num_values() as u64) {
                return plan_err!("its statistics are false: column \"{name}\" has more NULLs than values");
            }
            if is_sound
                && bounds([chunk].into_iter(), of)
                    .is_some_and(|(lower, upper)| lower.compare(&upper).is_some_and(|order| order.is_gt()))
            {
                return plan_err!("its statistics are false: the minimum of column \"{name}\" is above its maximum");
            }
        }
        if is_flat {
            let metrics = ColumnMetrics {
                size: Some(chunks.clone().map(ColumnChunkMetaData::compressed_size).sum()),
                values: Some(chunks.clone().map(ColumnChunkMetaData::num_values).sum()),
                nulls: self.nulls(leaf),
                ..ColumnMetrics::default()
            };
            let scaled = |bound| match bound {
                Datum::Long(number) => number.checked_mul(units_in_one).map(Datum::Long),
                other => Some(other),
            };
            let bounds =
                bounds(chunks, of).filter(|_| is_sound).and_then(|(lower, upper)| scaled(lower).zip(scaled(upper)));
            self.claims.insert(field.id, Claims { metrics, bounds });
        }
        Ok(())
    }

    fn nulls(&self, leaf: usize) -> Option<i64> {
        self.footer
            .row_groups()
            .iter()
            .map(|group| Some(group.column(leaf).statistics()?.null_count_opt()? as i64))
            .sum()
    }
}
