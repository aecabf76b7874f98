//! What is learnt of a statement while it is mended.

use std::collections::HashSet;

use datafusion::common::{Result, not_impl_err};

use crate::planner::Place;

/// What has been learnt of a statement on the way.
#[derive(Default)]
pub(crate) struct Mended {
    /// Whether it now has a form that only a Serac statement gives the right meaning.
    pub(crate) needs_serac: bool,
    /// The names that stand without a table in a query over several, or in its subqueries.
    pub(crate) bare_names: HashSet<(String, Place)>,
    pub(crate) natural_outer_joins: usize,
}

/// Refuses the first of these that is there.
pub(super) fn refuse<const N: usize>(clauses: [(bool, &str); N]) -> Result<()> {
    clauses.iter().find(|(is_there, _)| *is_there).map_or(Ok(()), |(_, name)| not_impl_err!("{name} is not supported"))
}
