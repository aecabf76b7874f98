//! Variants and shapes, whose values go from file to file as they are.
//!
//! A query sees a variant as the two byte strings of its encoding, and a shape as well-known binary.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StructArray};
use datafusion::arrow::compute::{cast, is_null, nullif};
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::{Result, exec_err, not_impl_err};
use datafusion::parquet::basic::{EdgeInterpolationAlgorithm, LogicalType};
use parquet_variant_compute::{VariantArray, unshred_variant};

pub(super) const VARIANT_PARTS: [&str; 2] = ["metadata", "value"];
pub(super) const VARIANT_VERSION: u8 = 1;
/// A byte order, a kind of shape, and a count or a coordinate.
const SHORTEST_SHAPE: usize = 9;

pub(super) fn variant_fields(are_nullable: bool) -> Fields {
    VARIANT_PARTS.iter().map(|name| Field::new(*name, DataType::Binary, are_nullable)).collect()
}

/// A file's variants as a query has them. A writer may have *shredded* them: stored parts of each as typed columns.
pub(crate) fn unshredded(stored: &ArrayRef) -> Result<ArrayRef> {
    let whole = unshred_variant(&VariantArray::try_new(stored)?)?;
    // A part of a NULL variant is NULL too.
    let part = |values| Result::<_>::Ok(nullif(&cast(values, &DataType::Binary)?, &is_null(stored)?)?);
    let parts = vec![part(whole.metadata_column())?, part(whole.value_column())?];
    Ok(Arc::new(StructArray::try_new(variant_fields(true), parts, whole.nulls().cloned())?))
}

/// Variants as a file has them. A statement may have made them of any bytes, so their start is checked.
pub(super) fn stored_variants(values: &ArrayRef, column: &str) -> Result<ArrayRef> {
    let (whole, [metadata, value]) =
        (values.as_struct(), [0, 1].map(|at| values.as_struct().column(at).as_binary::<i32>()));
    let is_variant = |row| {
        metadata.is_valid(row)
            && value.is_valid(row)
            && !value.value(row).is_empty()
            && metadata.value(row).first().is_some_and(|header| header & 0xf == VARIANT_VERSION)
    };
    if !(0..whole.len()).all(|row| whole.is_null(row) || is_variant(row)) {
        return exec_err!("a value for column \"{column}\" is not in the binary encoding of a variant");
    }
    Ok(Arc::new(StructArray::try_new(variant_fields(false), whole.columns().to_vec(), whole.nulls().cloned())?))
}

pub(super) fn check_shapes(values: &ArrayRef, column: &str) -> Result<()> {
    match values.as_binary::<i32>().iter().flatten().all(|shape| shape.len() >= SHORTEST_SHAPE && shape[0] <= 1) {
        true => Ok(()),
        false => exec_err!("a value for column \"{column}\" is not a shape in well-known binary (WKB)"),
    }
}

/// Of a type such as `geography(srid:4326, spherical)`.
pub(super) fn shape_annotation(name: &str) -> Result<LogicalType> {
    use EdgeInterpolationAlgorithm as Edges;
    let (kind, parameters) = name.trim_end_matches(')').split_once('(').unwrap_or((name, ""));
    let (system, edges) = parameters.rsplit_once(',').filter(|_| kind == "geography").unwrap_or((parameters, ""));
    let [system, edges] = [system, edges].map(|text| text.trim().trim_matches('\''));
    let system = Some(system.to_owned()).filter(|system| !["", "OGC:CRS84"].contains(&system.as_str()));
    let edges = match edges.to_ascii_lowercase().as_str() {
        "" => None,
        "spherical" => Some(Edges::SPHERICAL),
        "vincenty" => Some(Edges::VINCENTY),
        "thomas" => Some(Edges::THOMAS),
        "andoyer" => Some(Edges::ANDOYER),
        "karney" => Some(Edges::KARNEY),
        _ => return not_impl_err!("the type {name} has a kind of edge that Parquet does not know"),
    };
    Ok(if kind == "geography" { LogicalType::geography(system, edges) } else { LogicalType::geometry(system) })
}
