//! Dividing the rows of a write into files, by a sample of them.

mod file_size;
mod keying;
mod layout;
mod row_sample;
mod samples;
mod spec;

pub(crate) use self::layout::{Layout, planned_files};
pub(crate) use self::row_sample::RowSample;
pub(crate) use self::samples::{Ordinals, Samples, key_schema, range_bytes};
pub(crate) use self::spec::{FileCount, Key, LayoutSpec, Order};
