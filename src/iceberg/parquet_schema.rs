//! The schema of a file that Serac writes, and the checks that rows pass to get into it.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, RecordBatch, StructArray};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes as arrow;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, FieldRef, SchemaRef};
use datafusion::common::{Result, exec_err, plan_err};
use datafusion::parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use datafusion::parquet::schema::types::{SchemaDescPtr, SchemaDescriptor, Type as ParquetType, TypePtr};
use itertools::Itertools;

use super::arrow_types::with_parent_nulls;
use super::carried::{VARIANT_PARTS, VARIANT_VERSION, check_shapes, shape_annotation, stored_variants, variant_fields};
use super::datum::decimal_width;
use super::schema::{Field, Type};

#[derive(Clone, Debug)]
pub(crate) struct FileSchema {
    /// The columns of the batches that are given to [`Self::prepare`].
    pub(crate) fields: Vec<Field>,
    /// What is stored: no `unknown` field, and nested fields required where Iceberg says so.
    pub(crate) arrow: SchemaRef,
    pub(crate) parquet: SchemaDescPtr,
}

impl FileSchema {
    pub(super) fn new(fields: Vec<Field>) -> Result<Self> {
        let columns = stored(&fields).map(|(_, field)| match field.field_type.is_primitive() {
            true => field.to_arrow(),
            false => stored_field(field),
        });
        let root = ParquetType::group_type_builder("table").with_fields(parquet_fields(&fields)?).build()?;
        let arrow = Arc::new(arrow::Schema::new(columns.collect_vec()));
        Ok(Self { arrow, parquet: Arc::new(SchemaDescriptor::new(Arc::new(root))), fields })
    }

    /// The stored columns of a batch, or an error that names the column with a forbidden value.
    pub(crate) fn prepare(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        self.stored_columns().map(|(index, to)| self.prepare_column(batch, index, to)).collect()
    }

    /// Each one's index in [`Self::fields`], and its stored form.
    pub(crate) fn stored_columns(&self) -> impl Iterator<Item = (usize, &FieldRef)> {
        stored(&self.fields).map(|(index, _)| index).zip(self.arrow.fields())
    }

    pub(crate) fn prepare_column(&self, batch: &RecordBatch, index: usize, to: &FieldRef) -> Result<ArrayRef> {
        prepare(batch.column(index), &self.fields[index], to.data_type(), None, &self.fields[index].name)
    }
}

fn stored(fields: &[Field]) -> impl Iterator<Item = (usize, &Field)> {
    fields.iter().enumerate().filter(|(_, field)| field.field_type != Type::Unknown)
}

fn stored_field(field: &Field) -> arrow::Field {
    let children = || stored(field.field_type.children()).map(|(_, child)| stored_field(child)).collect_vec();
    let data_type = match &field.field_type {
        Type::Struct(_) => DataType::Struct(children().into()),
        Type::List(element) => DataType::List(Arc::new(stored_field(element))),
        Type::Map(_) => DataType::Map(Arc::new(arrow::Field::new_struct("key_value", children(), false)), false),
        Type::Variant => DataType::Struct(variant_fields(false)),
        primitive => primitive.to_arrow(),
    };
    arrow::Field::new(&field.name, data_type, !field.required)
}

fn prepare(
    array: &ArrayRef,
    field: &Field,
    to: &DataType,
    parent: Option<&NullBuffer>,
    name: &str,
) -> Result<ArrayRef> {
    let array = with_parent_nulls(array, parent)?;
    if field.required && array.logical_null_count() > parent.map_or(0, NullBuffer::null_count) {
        return exec_err!("column \"{name}\" is NOT NULL, but a row has NULL in it");
    }
    let nulls = array.nulls().cloned();
    let children = |parent: &StructArray, to: &arrow::Fields, nulls: Option<&NullBuffer>| {
        let columns = stored(field.field_type.children()).zip(to).map(|((index, child), to)| {
            prepare(parent.column(index), child, to.data_type(), nulls, &format!("{name}.{}", child.name))
        });
        Ok::<_, datafusion::error::DataFusionError>(StructArray::try_new(
            to.clone(),
            columns.try_collect()?,
            nulls.cloned(),
        )?)
    };
    Ok(match (&field.field_type, to) {
        (Type::Variant, _) => stored_variants(&array, name)?,
        (Type::Shape(_), _) => check_shapes(&array, name).map(|()| array)?,
        (_, DataType::Struct(to)) => Arc::new(children(array.as_struct(), to, nulls.as_ref())?),
        (Type::List(element), DataType::List(to)) => {
            let list = array.as_list::<i32>();
            let values = prepare(list.values(), element, to.data_type(), None, &format!("{name}.element"))?;
            Arc::new(ListArray::try_new(Arc::clone(to), list.offsets().clone(), values, nulls)?)
        }
        (_, DataType::Map(entry, _)) => {
            let (map, DataType::Struct(to)) = (array.as_map(), entry.data_type()) else { return Ok(array) };
            Arc::new(MapArray::try_new(
                Arc::clone(entry),
                map.offsets().clone(),
                children(map.entries(), to, None)?,
                nulls,
                false,
            )?)
        }
        // Parquet would cut off the leading digits.
        (Type::Decimal { precision, .. }, _) => {
            let (values, limit) = (array.as_primitive::<Decimal128Type>(), 10u128.pow((*precision).into()));
            // The quick pass also looks at what lies under a NULL.
            let may_overflow = values.values().iter().fold(false, |any, value| any | (value.unsigned_abs() >= limit));
            if may_overflow && values.validate_decimal_precision(*precision).is_err() {
                return exec_err!("a value is too large for column \"{name}\", a {}", field.field_type);
            }
            array
        }
        _ => array,
    })
}

fn parquet_fields(fields: &[Field]) -> Result<Vec<TypePtr>> {
    match stored(fields).map(|(_, field)| parquet_type(field).map(Arc::new)).collect::<Result<Vec<_>>>()? {
        none if none.is_empty() => plan_err!("a table or struct needs a column that is not of the type unknown"),
        types => Ok(types),
    }
}

fn parquet_type(field: &Field) -> Result<ParquetType> {
    let repetition = if field.required { Repetition::REQUIRED } else { Repetition::OPTIONAL };
    let group = |logical, fields| {
        let group = ParquetType::group_type_builder(&field.name).with_repetition(repetition).with_id(Some(field.id));
        Ok(group.with_logical_type(logical).with_fields(fields).build()?)
    };
    let repeated = |name, logical| {
        let children = field.field_type.children();
        if stored(children).count() < children.len() {
            return plan_err!("column \"{}\" is a list or map of the type unknown, which cannot be stored", field.name);
        }
        let entries = ParquetType::group_type_builder(name).with_repetition(Repetition::REPEATED);
        group(Some(logical), vec![Arc::new(entries.with_fields(parquet_fields(children)?).build()?)])
    };
    let of = |physical| ParquetType::primitive_type_builder(&field.name, physical);
    let fixed = |length| of(Physical::FIXED_LEN_BYTE_ARRAY).with_length(length);
    let (primitive, logical) = match &field.field_type {
        Type::Struct(fields) => return group(None, parquet_fields(fields)?),
        Type::List(_) => return repeated("list", LogicalType::List),
        Type::Map(_) => return repeated("key_value", LogicalType::Map),
        Type::Variant => {
            // They have no ids, and are known by their names.
            let part = |name| {
                ParquetType::primitive_type_builder(name, Physical::BYTE_ARRAY).with_repetition(Repetition::REQUIRED)
            };
            let parts = VARIANT_PARTS.into_iter().map(|name| part(name).build().map(Arc::new)).try_collect()?;
            return group(Some(LogicalType::variant(Some(VARIANT_VERSION as i8))), parts);
        }
        Type::Shape(name) => (of(Physical::BYTE_ARRAY), Some(shape_annotation(name)?)),
        Type::Unknown | Type::Unsupported(_) => return plan_err!("the type {} cannot be stored", field.field_type),
        Type::Boolean => (of(Physical::BOOLEAN), None),
        Type::Int => (of(Physical::INT32), None),
        Type::Long => (of(Physical::INT64), None),
        Type::Float => (of(Physical::FLOAT), None),
        Type::Double => (of(Physical::DOUBLE), None),
        Type::Date => (of(Physical::INT32), Some(LogicalType::Date)),
        Type::Time => (of(Physical::INT64), Some(LogicalType::time(false, TimeUnit::MICROS))),
        Type::Timestamp { nanos, zoned } => {
            let unit = if *nanos { TimeUnit::NANOS } else { TimeUnit::MICROS };
            (of(Physical::INT64), Some(LogicalType::timestamp(*zoned, unit)))
        }
        Type::String => (of(Physical::BYTE_ARRAY), Some(LogicalType::String)),
        Type::Binary => (of(Physical::BYTE_ARRAY), None),
        Type::Uuid => (fixed(16), Some(LogicalType::Uuid)),
        Type::Fixed(length) => (fixed(*length), None),
        Type::Decimal { precision, scale } => {
            let physical = match precision {
                ..=9 => of(Physical::INT32),
                10..=18 => of(Physical::INT64),
                _ => fixed(decimal_width(*precision) as i32),
            };
            let (precision, scale) = (i32::from(*precision), i32::from(*scale));
            (physical.with_precision(precision).with_scale(scale), Some(LogicalType::decimal(scale, precision)))
        }
    };
    Ok(primitive.with_logical_type(logical).with_repetition(repetition).with_id(Some(field.id)).build()?)
}
