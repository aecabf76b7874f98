//! Table properties: their names, defaults and valid values.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use itertools::Itertools;
use serde::de::DeserializeOwned;

use super::metadata::TableMetadata;
use super::schema::FieldPath;
use crate::layout::{Curve, MAX_DIMENSIONS};
use crate::runtime::{ModeChoice, RowLevelOperationMode, choose};

pub(crate) const FORMAT_VERSION: &str = "format-version";
pub(super) const NAME_MAPPING: &str = "schema.name-mapping.default";
pub(super) const ENCRYPTION_KEY_ID: &str = "encryption.key-id";
pub(super) const COMPRESSION_CODEC: &str = "write.parquet.compression-codec";
pub(crate) const ALLOWS_EVOLUTION: &str = "write.spark.auto-schema-evolution.enabled";
/// Properties whose keys end in a column's name.
pub(super) const COLUMN_PREFIXES: [&str; 5] = [
    "write.metadata.metrics.column.",
    "write.parquet.bloom-filter-enabled.column.",
    "write.parquet.bloom-filter-fpp.column.",
    "write.parquet.bloom-filter-ndv.column.",
    "write.parquet.stats-enabled.column.",
];

pub(crate) const ROW_LEVEL_MODE: &str = "serac.row-level.mode";
const REWRITE_THRESHOLD: &str = "serac.row-level.rewrite-threshold";
pub(crate) const CLUSTER_FIELD_IDS: &str = "serac.cluster.field-ids";
pub(super) const CLUSTER_CURVE: &str = "serac.cluster.curve";
pub(super) const CLUSTER_RANGES: &str = "serac.cluster.num-ranges";
const STEP_SIZE: &str = "serac.optimize.step-size-bytes";
pub(super) const OWN_KEYS: [&str; 6] =
    [ROW_LEVEL_MODE, REWRITE_THRESHOLD, CLUSTER_FIELD_IDS, CLUSTER_CURVE, CLUSTER_RANGES, STEP_SIZE];

pub(super) const WRITER_VERSIONS: &str = "serac.writer-versions";
pub(super) const UNSWEPT: &str = "serac.erase.unswept";
pub(super) const ERASE_FENCE: &str = "serac.erase.fence";
pub(super) const CLUSTER_QUERIES: &str = "serac.cluster.queries";
pub(super) const CLUSTER_CUTS: &str = "serac.cluster.cuts";
pub(super) const HAD_VALUES: &str = "serac.cluster.had-values";
/// Statements keep these, and no user sets them.
pub(super) const BOOKKEEPING_KEYS: [&str; 6] =
    [WRITER_VERSIONS, UNSWEPT, ERASE_FENCE, CLUSTER_QUERIES, CLUSTER_CUTS, HAD_VALUES];

/// `docs/row-level.md` derives it.
const DEFAULT_REWRITE_THRESHOLD: f64 = 0.7;

/// The statements that have a mode and an isolation level of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RowLevelKind {
    Delete,
    Update,
    Merge,
}

impl RowLevelKind {
    pub(crate) const ALL: [Self; 3] = [Self::Delete, Self::Update, Self::Merge];
}

/// As in the names of properties.
impl Display for RowLevelKind {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(match self {
            Self::Delete => "delete",
            Self::Update => "update",
            Self::Merge => "merge",
        })
    }
}

impl TableMetadata {
    pub(crate) fn property(&self, key: &str) -> Option<&str> {
        self.properties.get(key).map(String::as_str)
    }

    pub(crate) fn number<T>(&self, key: &str, default: T, valid: RangeInclusive<T>) -> Result<T>
    where
        T: FromStr + PartialOrd + Display,
    {
        let Some(text) = self.property(key) else { return Ok(default) };
        text.trim().parse().ok().filter(|number| valid.contains(number)).ok_or_else(|| {
            plan_datafusion_err!(
                "the table property '{key}' takes a number from {} to {}, not '{text}'",
                valid.start(),
                valid.end()
            )
        })
    }

    pub(crate) fn choice<T: Copy + Display>(&self, key: &str, known: &[T]) -> Result<Option<T>> {
        self.property(key).map(|name| choose(key, name, known)).transpose()
    }

    pub(super) fn json_property<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let value = self.property(key).map(serde_json::from_str).transpose();
        value.map_err(|error| plan_datafusion_err!("the table property '{key}' is invalid: {error}"))
    }

    pub(crate) fn flag(&self, key: &str, default: bool) -> Result<bool> {
        Ok(self.choice(key, &[true, false])?.unwrap_or(default))
    }

    pub(crate) fn data_folder(&self) -> String {
        self.folder("write.data.path", "data")
    }

    pub(crate) fn metadata_folder(&self) -> String {
        self.folder("write.metadata.path", "metadata")
    }

    fn folder(&self, key: &str, default: &str) -> String {
        let inside = || format!("{}/{default}", self.location.trim_end_matches('/'));
        self.property(key).map_or_else(inside, |folder| folder.trim_end_matches('/').into())
    }

    pub(crate) fn target_file_size(&self) -> Result<u64> {
        self.number("write.target-file-size-bytes", 512 << 20, 1..=i64::MAX as u64)
    }

    /// Whether rows are exchanged between writers, so that each gets a range of them.
    pub(crate) fn shuffles_writes(&self) -> Result<bool> {
        Ok(self.choice("write.distribution-mode", &["none", "hash", "range"])? != Some("none"))
    }

    pub(crate) fn gzips_metadata(&self) -> Result<bool> {
        Ok(self.choice("write.metadata.compression-codec", &["none", "gzip"])? == Some("gzip"))
    }

    pub(crate) fn previous_versions_kept(&self) -> Result<usize> {
        Ok(self.number("write.metadata.previous-versions-max", 100, 0..=i32::MAX as usize)?.max(1))
    }

    pub(crate) fn deletes_old_metadata(&self) -> Result<bool> {
        self.flag("write.metadata.delete-after-commit.enabled", false)
    }

    pub(crate) fn allows_evolution(&self) -> Result<bool> {
        self.flag(ALLOWS_EVOLUTION, true)
    }

    /// How often a commit is retried, and the first and longest waits in milliseconds.
    pub(crate) fn commit_retries(&self) -> Result<(u32, u64, u64)> {
        let wait = |key, default| self.number(key, default, 0..=i32::MAX as u64);
        let retries = self.number("commit.retry.num-retries", 4, 0..=i32::MAX as u32)?;
        Ok((retries, wait("commit.retry.min-wait-ms", 100)?, wait("commit.retry.max-wait-ms", 60_000)?))
    }

    /// For how many milliseconds snapshots are kept, how many at least, and for how long tags.
    pub(crate) fn retention(&self) -> Result<(i64, i64, i64)> {
        const FIVE_DAYS_MS: i64 = 5 * 24 * 3600 * 1000;
        Ok((
            self.number("history.expire.max-snapshot-age-ms", FIVE_DAYS_MS, 0..=i64::MAX)?,
            self.number("history.expire.min-snapshots-to-keep", 1, 1..=i64::MAX)?,
            self.number("history.expire.max-ref-age-ms", i64::MAX, 0..=i64::MAX)?,
        ))
    }

    /// How many small manifests are merged, if any are, and the size of a full one.
    pub(crate) fn manifest_merging(&self) -> Result<(Option<usize>, u64)> {
        let count = self.number("commit.manifest.min-count-to-merge", 100, 0..=i32::MAX as usize)?.max(2);
        let size = self.number("commit.manifest.target-size-bytes", 8 << 20, 1..=i64::MAX as u64)?;
        Ok((self.flag("commit.manifest-merge.enabled", true)?.then_some(count), size))
    }

    /// The table's mode for a kind of statement, and the property that gives it.
    pub(crate) fn row_level_mode(&self, statement: RowLevelKind) -> Result<Option<(ModeChoice, String)>> {
        let key = format!("write.{statement}.mode");
        if self.property(&key).is_some_and(|mode| mode.eq_ignore_ascii_case("auto")) {
            return plan_err!("other engines reject '{key}' = 'auto'; unset it, and set '{ROW_LEVEL_MODE}' = 'auto'");
        }
        let own = self.choice(ROW_LEVEL_MODE, &ModeChoice::ALL)?.map(|mode| (mode, ROW_LEVEL_MODE.into()));
        Ok(self.choice(&key, &RowLevelOperationMode::ALL)?.map(|mode| (ModeChoice::Fixed(mode), key)).or(own))
    }

    pub(crate) fn is_serializable(&self, statement: RowLevelKind) -> Result<bool> {
        Ok(self.choice(&format!("write.{statement}.isolation-level"), &["serializable", "snapshot"])?
            != Some("snapshot"))
    }

    /// The deleted share of a file from which mode `auto` rewrites it.
    pub(crate) fn rewrite_threshold(&self) -> Result<f64> {
        self.number(REWRITE_THRESHOLD, DEFAULT_REWRITE_THRESHOLD, 0.0..=1.0)
    }

    /// The clustering columns, less any that another engine has dropped.
    pub(crate) fn clustering(&self) -> Result<Vec<FieldPath>> {
        let Some(text) = self.property(CLUSTER_FIELD_IDS) else { return Ok(vec![]) };
        let invalid = || plan_datafusion_err!("the table property '{CLUSTER_FIELD_IDS}' is invalid: '{text}'");
        let ids: Vec<i32> = text.split(',').map(|id| id.trim().parse().map_err(|_| invalid())).try_collect()?;
        let columns = ids.into_iter().filter_map(|id| self.schema().path_of(id)).collect_vec();
        let is_valid =
            columns.len() <= MAX_DIMENSIONS && columns.iter().all(|path| path.field.field_type.is_primitive());
        if is_valid { Ok(columns) } else { Err(invalid()) }
    }

    /// The bytes that one step of an OPTIMIZE rewrites of one partition, at most.
    pub(crate) fn step_size(&self) -> Result<u64> {
        self.number(STEP_SIZE, 16 << 30, 1..=i64::MAX as u64)
    }

    pub(crate) fn curve(&self) -> Result<Curve> {
        Ok(self.choice(CLUSTER_CURVE, &Curve::ALL)?.unwrap_or_default())
    }

    pub(crate) fn curve_ranges(&self) -> Result<u32> {
        self.number(CLUSTER_RANGES, 1000, 1..=1 << 20)
    }
}
