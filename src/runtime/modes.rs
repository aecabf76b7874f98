//! The enums that settings and table properties take.

use std::fmt;
use std::str::FromStr;

use datafusion::common::{DataFusionError, Result, plan_datafusion_err};
use itertools::Itertools;

/// How the distribution of a key is recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum StatisticsType {
    /// Counts every key exactly.
    Map,
    /// Keeps a weighted sample of bounded size.
    Sketch,
    /// Starts as a map and becomes a sketch past 10,000 distinct keys.
    #[default]
    Auto,
}

impl StatisticsType {
    /// Every statistics type.
    pub const ALL: [Self; 3] = [Self::Map, Self::Sketch, Self::Auto];
}

impl fmt::Display for StatisticsType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Map => "map",
            Self::Sketch => "sketch",
            Self::Auto => "auto",
        })
    }
}

impl FromStr for StatisticsType {
    type Err = DataFusionError;

    fn from_str(name: &str) -> Result<Self> {
        choose("statistics type", name, &Self::ALL)
    }
}

/// How DELETE, UPDATE and MERGE take rows out of a data file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RowLevelOperationMode {
    /// Replaces the file.
    CopyOnWrite,
    /// Keeps the file and records the rows' positions beside it.
    MergeOnRead,
}

impl RowLevelOperationMode {
    /// Every mode.
    pub const ALL: [Self; 2] = [Self::CopyOnWrite, Self::MergeOnRead];

    /// The name that Iceberg's `write.*.mode` properties use.
    pub fn mode_name(&self) -> &'static str {
        match self {
            Self::CopyOnWrite => "copy-on-write",
            Self::MergeOnRead => "merge-on-read",
        }
    }

    /// The mode of that name, in any letter case.
    pub fn from_name(name: &str) -> Result<Self> {
        choose("row-level operation mode", name, &Self::ALL)
    }
}

impl fmt::Display for RowLevelOperationMode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.mode_name())
    }
}

impl FromStr for RowLevelOperationMode {
    type Err = DataFusionError;

    fn from_str(name: &str) -> Result<Self> {
        Self::from_name(name)
    }
}

/// One mode for every file, or a choice file by file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ModeChoice {
    Auto,
    Fixed(RowLevelOperationMode),
}

impl ModeChoice {
    pub(crate) const COPY_ON_WRITE: Self = Self::Fixed(RowLevelOperationMode::CopyOnWrite);
    pub(crate) const MERGE_ON_READ: Self = Self::Fixed(RowLevelOperationMode::MergeOnRead);
    pub(crate) const ALL: [Self; 3] = [Self::Auto, Self::COPY_ON_WRITE, Self::MERGE_ON_READ];
}

impl fmt::Display for ModeChoice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Auto => f.pad("auto"),
            Self::Fixed(mode) => mode.fmt(f),
        }
    }
}

/// The item of `known` that is called `name`, in any letter case.
pub(crate) fn choose<T: Copy + fmt::Display>(what: &str, name: &str, known: &[T]) -> Result<T> {
    let found = known.iter().find(|item| item.to_string().eq_ignore_ascii_case(name.trim()));
    found
        .copied()
        .ok_or_else(|| plan_datafusion_err!("unknown {what} '{name}'; expected one of: {}", known.iter().join(", ")))
}
