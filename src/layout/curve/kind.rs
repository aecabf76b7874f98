//! The curves that a table can be clustered on.

use datafusion::common::{Result, exec_err};

/// The most dimensions that a Hilbert curve may have.
pub(crate) const MAX_DIMENSIONS: usize = 9;

/// The order in which clustering puts rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Curve {
    #[default]
    BalancedHilbert,
    Hilbert,
    ZOrder,
    Sort,
}

impl Curve {
    pub(crate) const ALL: [Self; 4] = [Self::BalancedHilbert, Self::Hilbert, Self::ZOrder, Self::Sort];
}

impl std::fmt::Display for Curve {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad(match self {
            Self::BalancedHilbert => "balanced-hilbert",
            Self::Hilbert => "hilbert",
            Self::ZOrder => "zorder",
            Self::Sort => "sort",
        })
    }
}

pub(super) fn common_length(columns: &[&[u32]]) -> Result<usize> {
    let rows = columns.first().map_or(0, |column| column.len());
    if columns.iter().any(|column| column.len() != rows) {
        return exec_err!("the coordinate columns differ in length");
    }
    Ok(rows)
}
