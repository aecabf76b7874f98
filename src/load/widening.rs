//! The columns of several Parquet files, of which later ones may have more, or wider types.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::common::{Result, plan_err};

/// Adds a file's columns to those of the files before it. A column that one file requires may be absent from another.
pub(super) fn widen(all: &mut Vec<FieldRef>, more: &Fields) -> Result<()> {
    for field in more {
        match all.iter_mut().find(|own| own.name() == field.name()) {
            Some(own) => *own = wider_field(own, field)?,
            None => all.push(Arc::new(Field::clone(field).with_nullable(true))),
        }
    }
    Ok(())
}

fn wider_field(one: &FieldRef, other: &FieldRef) -> Result<FieldRef> {
    use DataType::*;
    let holds = |wide: &DataType, narrow: &DataType| match (wide, narrow) {
        (_, Null)
        | (Float64, Float32 | Float16 | Int8 | Int16 | Int32)
        | (Utf8View, Utf8 | LargeUtf8)
        | (LargeUtf8, Utf8) => true,
        (Decimal128(digits, scale), Decimal128(fewer, finer)) => {
            scale >= finer && *digits as i8 - scale >= *fewer as i8 - finer
        }
        _ if wide.is_integer() && narrow.is_integer() => {
            wide.primitive_width() > narrow.primitive_width()
                && (wide.is_signed_integer() || narrow.is_unsigned_integer())
        }
        _ => false,
    };
    let of = match (one.data_type(), other.data_type()) {
        (one, other) if one == other || holds(one, other) => one.clone(),
        (one, other) if holds(other, one) => other.clone(),
        (List(one), List(other)) => List(wider_field(one, other)?),
        (Struct(one), Struct(other)) => {
            let mut fields = vec![];
            widen(&mut fields, one).and_then(|()| widen(&mut fields, other))?;
            Struct(fields.into())
        }
        (first, second) => {
            return plan_err!(
                "column \"{}\" is {first} in one file and {second} in another; read them apart",
                one.name()
            );
        }
    };
    Ok(Arc::new(Field::clone(one).with_data_type(of).with_nullable(true)))
}
