//! Keys as bytes that compare as the keys do.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayData, ArrayRef, AsArray, make_array};
use datafusion::arrow::compute::{SortOptions, cast};
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Field, Float16Type, Float32Type, Float64Type, Schema, SchemaRef,
};
use datafusion::arrow::row::Rows;
use datafusion::common::{Result, plan_err};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::row_format::RowFormat;

/// Encodes keys in SQL's order: -0.0 equals 0.0, NaN is above every number, and a dictionary is its values.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct KeyEncoder(pub(crate) RowFormat);

impl KeyEncoder {
    /// Ascending, with NULL first.
    pub(crate) fn ascending<'a>(types: impl IntoIterator<Item = &'a DataType>) -> Result<Self> {
        Self::new(types.into_iter().map(|data_type| (data_type, SortOptions::default())))
    }

    pub(crate) fn new<'a>(keys: impl IntoIterator<Item = (&'a DataType, SortOptions)>) -> Result<Self> {
        let keys = keys.into_iter().map(|(of, options)| (plain_type(of), options)).collect_vec();
        keys.iter().try_for_each(|(of, _)| check_orderable(of))?;
        Ok(Self(RowFormat::new(keys)?))
    }

    /// That of [normalized](Self::normalize) columns.
    pub(crate) fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(self.0.types.iter().map(|of| Field::new("key", of.clone(), true)).collect_vec()))
    }

    /// The columns in the form in which equal keys have equal bits.
    pub(crate) fn normalize(&self, columns: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        columns.iter().zip(&self.0.types).map(|(column, of)| canonical_floats(&cast(column, of)?)).collect()
    }

    pub(crate) fn encode(&self, columns: &[ArrayRef]) -> Result<Rows> {
        Ok(self.0.converter.convert_columns(&self.normalize(columns)?)?)
    }

    /// `keys` must have come from [`Self::encode`].
    pub(crate) fn decode<'a>(&self, keys: impl IntoIterator<Item = &'a [u8]>) -> Result<Vec<ArrayRef>> {
        let parser = self.0.converter.parser();
        let columns = self.0.converter.convert_rows(keys.into_iter().map(|key| parser.parse(key)))?;
        Ok(columns.iter().zip(&self.0.types).map(|(column, of)| cast(column, of)).try_collect()?)
    }
}

/// The values with one zero and one NaN, inside structs and lists too.
pub(crate) fn canonical_floats(values: &ArrayRef) -> Result<ArrayRef> {
    macro_rules! canonical {
        ($arrow:ty) => {{
            type Float = <$arrow as ArrowPrimitiveType>::Native;
            let floats = values.as_primitive::<$arrow>();
            let fixed = |value: Float| if value.is_nan() { Float::NAN } else { value + Float::default() };
            // A check without an early exit runs in vector registers.
            match floats.values().iter().fold(true, |all, value| all & (fixed(*value).to_bits() == value.to_bits())) {
                true => Arc::clone(values),
                false => Arc::new(floats.unary::<_, $arrow>(fixed)),
            }
        }};
    }
    Ok(match values.data_type() {
        DataType::Float16 => canonical!(Float16Type),
        DataType::Float32 => canonical!(Float32Type),
        DataType::Float64 => canonical!(Float64Type),
        of if has_floats(of) => {
            let data = values.to_data();
            let child = |child: &ArrayData| canonical_floats(&make_array(child.clone())).map(|own| own.to_data());
            let children = data.child_data().iter().map(child).try_collect()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => Arc::clone(values),
    })
}

fn has_floats(of: &DataType) -> bool {
    match plain_type(of) {
        DataType::Struct(fields) => fields.iter().any(|field| has_floats(field.data_type())),
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            has_floats(item.data_type())
        }
        other => other.is_floating(),
    }
}

/// The type without its dictionary or run-end encoding.
pub(crate) fn plain_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Dictionary(_, values) => plain_type(values),
        DataType::RunEndEncoded(_, values) => plain_type(values.data_type()),
        plain => plain.clone(),
    }
}

pub(crate) fn check_orderable(data_type: &DataType) -> Result<()> {
    match plain_type(data_type) {
        DataType::Map(..) => plan_err!("a map has no order, so it cannot be a key"),
        DataType::Union(..) => plan_err!("a union has no order, so it cannot be a key"),
        DataType::Struct(fields) => fields.iter().try_for_each(|field| check_orderable(field.data_type())),
        DataType::List(element) | DataType::LargeList(element) | DataType::FixedSizeList(element, _) => {
            check_orderable(element.data_type())
        }
        _ => Ok(()),
    }
}
