//! What the queries of a log ask of a table's columns, and how to cut its rows for them.

mod cells;
mod cuts;
mod extent;
mod likely;
mod scorer;
mod space;
mod values;
mod workload;

pub(crate) use self::cells::{CellBuilder, fit};
pub(crate) use self::cuts::Cut;
pub(crate) use self::scorer::Scorer;
pub(crate) use self::space::Space;
pub(crate) use self::values::{Edge, ValueSet};
pub(crate) use self::workload::{Filter, Query, Workload};
