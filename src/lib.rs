//! Serac.
mod storage; mod options; pub mod curve; mod table;
pub use datafusion;
