//! Cells: boxes in rank space that do not overlap. Each becomes a file.

mod balanced;
mod ranks;
mod spread;
mod tree;

pub(super) use self::ranks::Ranks;
pub(crate) use self::spread::spread;
pub(super) use self::tree::{Cells, Node, Place, Split, place};
