//! Parquet footers, as their writers left them.
//!
//! The `parquet` crate fails a whole file for one bound of the wrong width, or reads part of the
//! bound. So the footer's Thrift is walked here. The numbers are field ids in `parquet.thrift`.

mod column;
mod false_claims;
mod file_part;
mod read;
mod scan_chunk;
mod trust;

pub(crate) use self::column::Column;
pub(crate) use self::false_claims::{FalseClaim, INSIDE, false_claims};
pub(crate) use self::file_part::FilePart;
pub(crate) use self::read::{Bound, Chunk, Footer, RowGroup, unless_corrupt};
pub(crate) use self::scan_chunk::{Observed, observe_chunks};
pub(crate) use self::trust::{check_places, has_sound_statistics};
