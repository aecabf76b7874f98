//! The columns whose field ids Iceberg reserves.

use super::schema::{Field, FieldId, Type};

pub(crate) const FILE: FieldId = i32::MAX - 1;
pub(crate) const POSITION: FieldId = i32::MAX - 2;
pub(crate) const DELETE_FILE_PATH: FieldId = i32::MAX - 101;
pub(crate) const DELETE_POSITION: FieldId = i32::MAX - 102;
pub(crate) const ROW_ID: FieldId = i32::MAX - 107;
pub(crate) const LAST_UPDATED: FieldId = i32::MAX - 108;

/// Serac's own, never stored: the [`FileId`](super::FileId) of a row's file.
pub(crate) const FILE_ID: FieldId = i32::MAX - 199;

pub(crate) fn metadata_columns() -> Vec<Field> {
    let mut columns = vec![Field::required(FILE, "_file", Type::String), Field::required(POSITION, "_pos", Type::Long)];
    columns.extend(lineage_columns());
    columns
}

pub(crate) fn lineage_columns() -> [Field; 2] {
    [
        Field::optional(ROW_ID, "_row_id", Type::Long),
        Field::optional(LAST_UPDATED, "_last_updated_sequence_number", Type::Long),
    ]
}

pub(crate) fn position_delete_columns() -> Vec<Field> {
    vec![
        Field::required(DELETE_FILE_PATH, "file_path", Type::String),
        Field::required(DELETE_POSITION, "pos", Type::Long),
    ]
}
