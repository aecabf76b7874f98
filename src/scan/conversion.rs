//! From a file's columns to the table's, by field id at every depth.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Field as ArrowField, FieldRef, Fields};
use datafusion::common::{Result, ScalarValue, exec_err};
use datafusion::parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use itertools::Itertools;

use crate::iceberg::{Field, FieldId, MappedField, Type, unshredded};

/// Gives the value of a field that the file lacks.
pub(super) type Missing<'a> = &'a dyn Fn(&Field, &DataType) -> Result<ScalarValue>;

/// Where the values of a table's field come from.
#[derive(Debug)]
pub(super) enum Source {
    /// The file's column, or its struct's field, with this index.
    Stored(usize, Conversion),
    Constant(ScalarValue),
}

#[derive(Debug)]
pub(super) enum Conversion {
    Cast(DataType),
    Struct(Fields, Vec<Source>),
    List(FieldRef, Box<Conversion>),
    Map(FieldRef, Box<Conversion>),
    Variant,
}

impl Source {
    pub(super) fn find(
        wanted: &Field,
        to: &DataType,
        stored: &Fields,
        mapping: &[MappedField],
        missing: Missing,
    ) -> Result<Self> {
        for (index, field) in stored.iter().enumerate() {
            let mapped = mapping.iter().find(|mapped| mapped.names.contains(field.name()));
            if field_id(field).or_else(|| mapped?.field_id) == Some(wanted.id) && wanted.field_type != Type::Unknown {
                let mapping = mapped.map_or(&[][..], |mapped| &mapped.fields);
                return Ok(Self::Stored(index, Conversion::new(wanted, to, field.data_type(), mapping, missing)?));
            }
        }
        missing(wanted, to).map(Self::Constant)
    }

    pub(super) fn values(&self, stored: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        match self {
            Self::Stored(index, conversion) => conversion.apply(&stored[*index]),
            Self::Constant(value) => value.to_array_of_size(rows),
        }
    }
}

pub(super) fn field_id(field: &ArrowField) -> Option<FieldId> {
    field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok()
}

impl Conversion {
    fn new(wanted: &Field, to: &DataType, from: &DataType, mapping: &[MappedField], missing: Missing) -> Result<Self> {
        // The parts of a list or map are known by their places, not by ids.
        let part = |wanted: &Field, to: &FieldRef, from: &FieldRef| {
            let mapped = mapping.iter().find(|mapped| mapped.field_id == Some(wanted.id));
            Self::new(wanted, to.data_type(), from.data_type(), mapped.map_or(&[], |mapped| &mapped.fields), missing)
        };
        Ok(match (&wanted.field_type, to, from) {
            (Type::Variant, _, DataType::Struct(_)) => Self::Variant,
            (Type::Struct(children), DataType::Struct(to), DataType::Struct(from)) => {
                if mapping.is_empty() && from.iter().all(|field| field_id(field).is_none()) {
                    return exec_err!(
                        "the fields of column \"{}\" have neither field ids nor a name mapping",
                        wanted.name
                    );
                }
                let sources = children
                    .iter()
                    .zip(to)
                    .map(|(child, to)| Source::find(child, to.data_type(), from, mapping, missing));
                Self::Struct(to.clone(), sources.try_collect()?)
            }
            (Type::List(element), DataType::List(to), DataType::List(from)) => {
                Self::List(Arc::clone(to), part(element, to, from)?.into())
            }
            (Type::Map(entry), DataType::Map(entries, _), DataType::Map(from, _)) => {
                let (DataType::Struct(to), DataType::Struct(from)) = (entries.data_type(), from.data_type()) else {
                    return exec_err!("column \"{}\" is a malformed map", wanted.name);
                };
                let source = |index: usize| {
                    part(&entry[index], &to[index], &from[index]).map(|part| Source::Stored(index, part))
                };
                Self::Map(Arc::clone(entries), Self::Struct(to.clone(), vec![source(0)?, source(1)?]).into())
            }
            _ if can_hold(to, from) => Self::Cast(to.clone()),
            _ => {
                return exec_err!(
                    "column \"{}\" is a {} in the table, but {from} in the file",
                    wanted.name,
                    wanted.field_type
                );
            }
        })
    }

    fn apply(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let nulls = array.nulls().cloned();
        Ok(match self {
            Self::Cast(to) if array.data_type() == to => Arc::clone(array),
            Self::Cast(to) => cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?,
            Self::Variant => unshredded(array)?,
            Self::Struct(fields, sources) => {
                let children = sources.iter().map(|source| source.values(array.as_struct().columns(), array.len()));
                Arc::new(StructArray::try_new_with_length(fields.clone(), children.try_collect()?, nulls, array.len())?)
            }
            Self::List(element, conversion) => {
                let list = array.as_list::<i32>();
                Arc::new(ListArray::try_new(
                    Arc::clone(element),
                    list.offsets().clone(),
                    conversion.apply(list.values())?,
                    nulls,
                )?)
            }
            Self::Map(entries, conversion) => {
                let map = array.as_map();
                let pairs = conversion.apply(&(Arc::new(map.entries().clone()) as ArrayRef))?;
                Arc::new(MapArray::try_new(
                    Arc::clone(entries),
                    map.offsets().clone(),
                    pairs.as_struct().clone(),
                    nulls,
                    false,
                )?)
            }
        })
    }
}

/// Whether a cast keeps the meaning of the stored values.
fn can_hold(to: &DataType, from: &DataType) -> bool {
    use DataType::*;
    match (to, from) {
        (Int32 | Int64, from) if from.is_integer() => true,
        (Decimal128(_, scale), Decimal128(_, same) | Decimal256(_, same)) => scale == same,
        (Float64, Float32)
        | (Timestamp(..), Timestamp(..) | Date32)
        | (Time64(_), Time32(_) | Time64(_))
        | (_, Null) => true,
        (Utf8 | Utf8View | Binary | FixedSizeBinary(_), Utf8 | Utf8View | Binary) | (Binary, FixedSizeBinary(_)) => {
            true
        }
        _ => to == from,
    }
}
