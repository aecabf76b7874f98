//! The splits that lead a row to its cell.

use serde::{Deserialize, Serialize};

/// A tree of splits. Its leaves are the cells, numbered in the order of their files.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Cells {
    /// The root is last.
    nodes: Vec<Node>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Node {
    Cell(u32),
    Split { split: Split, children: [u32; 2] },
}

/// Rows go to the second child from `threshold` on.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Split {
    /// The column, then the one that breaks its ties. The row's ordinal breaks the rest.
    pub(crate) columns: [usize; 2],
    pub(crate) threshold: Place,
}

pub(crate) type Place = (u32, u64);

pub(crate) fn place(first: u16, second: u16, ordinal: u64) -> Place {
    (u32::from(first) << 16 | u32::from(second), ordinal)
}

impl Cells {
    pub(crate) fn of(nodes: Vec<Node>) -> Self {
        Self { nodes }
    }

    /// Those that a split looks at.
    pub(crate) fn columns(&self) -> impl Iterator<Item = usize> {
        let split = |node: &Node| if let Node::Split { split, .. } = node { Some(split.columns) } else { None };
        self.nodes.iter().filter_map(split).flatten()
    }

    pub(crate) fn cell_of(&self, slots: &[Vec<u16>], row: usize, ordinal: u64) -> u32 {
        let mut node = self.nodes.len() - 1;
        loop {
            match &self.nodes[node] {
                Node::Cell(cell) => return *cell,
                Node::Split { split: Split { columns: [first, second], threshold }, children } => {
                    node = children[usize::from(place(slots[*first][row], slots[*second][row], ordinal) >= *threshold)]
                        as usize;
                }
            }
        }
    }
}
