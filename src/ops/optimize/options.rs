//! OPTIMIZE as a statement describes it.

use std::fmt;

use super::selection::Criteria;
use crate::iceberg::Alteration;

#[derive(Clone, Debug, Default)]
pub(crate) struct Optimize {
    pub(crate) is_full: bool,
    pub(crate) is_dry_run: bool,
    /// Whether it leaves many small manifests as they are.
    pub(crate) keeps_manifests: bool,
    /// The files are written as if the table had been altered so.
    pub(crate) as_if: Vec<Alteration>,
    pub(crate) criteria: Criteria,
}

impl Optimize {
    /// These columns stand in for the table's clustering, if there are any.
    pub(crate) fn clustered_by(self, columns: Vec<Vec<String>>) -> Self {
        Self { as_if: (!columns.is_empty()).then_some(Alteration::ClusterBy(columns)).into_iter().collect(), ..self }
    }
}

impl fmt::Display for Optimize {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, ", full={}{}", self.is_full, if self.is_dry_run { ", dry_run=true" } else { "" })
    }
}
