//! The part of Avro that manifests use.
//!
//! Iceberg identifies a field by the id in the writer's schema, never by its name, and general
//! Avro libraries resolve by name. So records are walked here, field id by field id.

mod container;
mod decoder;
mod encoder;
mod schema;

pub(crate) use self::container::{AvroFile, is_own_avro, write_container};
pub(crate) use self::decoder::Decoder;
pub(crate) use self::encoder::Encoder;
pub(crate) use self::schema::{AvroType, field, id_map, in_version, list, optional_field, record, safe_name};
