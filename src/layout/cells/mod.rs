//! Cells: boxes in rank space that do not overlap. Each becomes a file.

mod balanced;
mod ranks;
mod tree;

pub(super) use self::ranks::Ranks;
pub(super) use self::tree::{Cells, Node, Place, Split, place};
