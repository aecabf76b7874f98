//! What the editing of files needs to know of a DELETE, UPDATE or MERGE.

use crate::ops::write::WriteTarget;
use crate::runtime::ModeChoice;

#[derive(Clone)]
pub(crate) struct RowLevel {
    /// With row lineage, if the table has it.
    pub(crate) target: WriteTarget,
    pub(crate) mode: ModeChoice,
    pub(crate) mode_source: String,
    /// The table's columns that follow [`CHANGE_COLUMNS`] in the input: all, if rows are inserted.
    pub(crate) given: Vec<usize>,
    /// Those of them that an update sets.
    pub(crate) assigned: Vec<usize>,
    /// Those of them that come with their old values, which spares reading them again.
    pub(crate) carried: Vec<usize>,
    /// Whether a row may be named twice, as by the join of `DELETE … USING`.
    pub(crate) allows_repeats: bool,
}
