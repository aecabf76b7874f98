//! Parquet files: footers, pages, chunk copies and writers. Nothing here knows Iceberg.

mod checksums;
mod chunk_copy;
mod column_writer;
mod encoding;
mod file_writer;
mod footer;
mod format;
mod pages_with_keys;
mod plain_files;
mod scattered;
mod thrift;

pub(crate) use self::chunk_copy::{Copyable, OldFile};
pub(crate) use self::file_writer::ParquetWriter;
pub(crate) use self::footer::{
    Bound, Chunk, Column, FalseClaim, Footer, INSIDE, Observed, RowGroup, check_places, false_claims,
    has_sound_statistics, observe_chunks, unless_corrupt,
};
pub(crate) use self::format::ParquetFormat;
pub(crate) use self::pages_with_keys::rows_that_may_hold;
pub(crate) use self::plain_files::write_plain_files;
pub(crate) use self::scattered::ScatteredRows;
