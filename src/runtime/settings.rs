//! The `serac.*` session settings.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::config::{ConfigEntry, ConfigExtension, ConfigOptions, ExtensionOptions};
use datafusion::common::{Result, plan_err};
use itertools::Itertools;
use parking_lot::Mutex;

use super::modes::{ModeChoice, StatisticsType, choose};

/// The keys in a sketch where `serac.sketch_size` is `auto`.
pub(crate) const USUAL_SKETCH_SIZE: usize = 10_000;
const MAX_SKETCH_SIZE: usize = 100_000_000;
const MAX_WRITER_ID_BYTES: usize = 255;

/// The version that a session last committed, by a table's UUID and a writer's id.
pub(crate) type UsedVersions = Arc<Mutex<HashMap<(Option<String>, String), i64>>>;

#[derive(Clone, Debug)]
pub(crate) struct SeracOptions {
    /// `None` leaves the choice to the table.
    pub(crate) row_level_mode: Option<ModeChoice>,
    pub(crate) statistics_type: StatisticsType,
    pub(crate) sketch_size: Option<usize>,
    pub(crate) close_file_cost_percent: f64,
    pub(crate) dynamic_overwrite: bool,
    /// Whether `FROM 'path'` reads files.
    pub(crate) file_tables: bool,
    pub(crate) conflict_reruns: u32,
    pub(crate) guard_foreign_dml: bool,
    pub(crate) branch: Option<String>,
    pub(crate) query_log: Option<String>,
    pub(crate) writer_id: Option<String>,
    pub(crate) writer_version: Option<i64>,
    /// No setting. Each statement's copy of the settings shares it with the session.
    pub(crate) used_versions: UsedVersions,
}

impl Default for SeracOptions {
    fn default() -> Self {
        Self {
            row_level_mode: None,
            statistics_type: StatisticsType::Auto,
            sketch_size: None,
            close_file_cost_percent: 0.0,
            dynamic_overwrite: false,
            file_tables: false,
            conflict_reruns: 10,
            guard_foreign_dml: true,
            branch: None,
            query_log: None,
            writer_id: None,
            writer_version: None,
            used_versions: UsedVersions::default(),
        }
    }
}

impl SeracOptions {
    pub(crate) fn of(config: &ConfigOptions) -> Self {
        config.extensions.get::<Self>().cloned().unwrap_or_default()
    }
}

impl ConfigExtension for SeracOptions {
    const PREFIX: &'static str = "serac";
}

impl ExtensionOptions for SeracOptions {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn cloned(&self) -> Box<dyn ExtensionOptions> {
        Box::new(self.clone())
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        match key {
            "row_level_mode" => {
                let known = ["table", "auto", "copy-on-write", "merge-on-read"];
                let name = choose("serac.row_level_mode", value, &known)?;
                self.row_level_mode = ModeChoice::ALL.into_iter().find(|mode| mode.to_string() == name);
            }
            "statistics_type" => self.statistics_type = value.parse()?,
            "sketch_size" if value.eq_ignore_ascii_case("auto") => self.sketch_size = None,
            "sketch_size" => match value.parse() {
                Ok(size @ 1..=MAX_SKETCH_SIZE) => self.sketch_size = Some(size),
                _ => return plan_err!("serac.sketch_size takes 'auto' or 1 to {MAX_SKETCH_SIZE} keys, not '{value}'"),
            },
            "close_file_cost_percent" => match value.parse() {
                Ok(percent @ 0.0..=100.0) => self.close_file_cost_percent = percent,
                _ => return plan_err!("serac.close_file_cost_percent takes 0 to 100, not '{value}'"),
            },
            "overwrite_mode" => {
                self.dynamic_overwrite = choose("serac.overwrite_mode", value, &["static", "dynamic"])? == "dynamic";
            }
            "file_tables" => self.file_tables = choose("serac.file_tables", value, &[true, false])?,
            "guard_foreign_dml" => self.guard_foreign_dml = choose("serac.guard_foreign_dml", value, &[true, false])?,
            "conflict_reruns" => match value.parse() {
                Ok(reruns @ 0..=1000) => self.conflict_reruns = reruns,
                _ => return plan_err!("serac.conflict_reruns takes 0 to 1000, not '{value}'"),
            },
            "branch" => self.branch = (!value.is_empty()).then(|| value.into()),
            "query_log" if value.contains("://") => {
                return plan_err!("serac.query_log takes a local path, not '{value}'");
            }
            "query_log" => self.query_log = (!value.is_empty()).then(|| value.into()),
            "writer_id" if value.len() > MAX_WRITER_ID_BYTES => {
                return plan_err!("serac.writer_id may have at most {MAX_WRITER_ID_BYTES} bytes");
            }
            "writer_id" => self.writer_id = (!value.is_empty()).then(|| value.into()),
            "writer_version" if value.is_empty() => self.writer_version = None,
            "writer_version" => match value.parse() {
                Ok(version @ 0..) => self.writer_version = Some(version),
                _ => {
                    return plan_err!(
                        "serac.writer_version takes a whole number from 0 to {}, not '{value}'",
                        i64::MAX
                    );
                }
            },
            _ => {
                let known = self.entries().into_iter().map(|entry| entry.key).join(", ");
                return plan_err!("unknown setting serac.{key}; expected one of: {known}");
            }
        }
        Ok(())
    }

    fn entries(&self) -> Vec<ConfigEntry> {
        let entry = |key: &str, value: String, description| ConfigEntry {
            key: format!("serac.{key}"),
            value: Some(value),
            description,
        };
        vec![
            entry(
                "row_level_mode",
                self.row_level_mode.map_or("table".into(), |mode| mode.to_string()),
                "How DELETE, UPDATE and MERGE change files: table, auto, copy-on-write or merge-on-read",
            ),
            entry(
                "statistics_type",
                self.statistics_type.to_string(),
                "How repartition_by_range finds its bounds: auto, map or sketch",
            ),
            entry(
                "sketch_size",
                self.sketch_size.map_or("auto".into(), |size| size.to_string()),
                "Keys in a sketch of key_statistics; auto is 10,000",
            ),
            entry(
                "close_file_cost_percent",
                self.close_file_cost_percent.to_string(),
                "A key's extra weight in a map, as a percentage of one partition's load",
            ),
            entry(
                "overwrite_mode",
                if self.dynamic_overwrite { "dynamic" } else { "static" }.into(),
                "What INSERT OVERWRITE replaces: static (the table) or dynamic (partitions that get rows)",
            ),
            entry(
                "file_tables",
                self.file_tables.to_string(),
                "Whether serac_sql reads a quoted path in FROM as files",
            ),
            entry(
                "conflict_reruns",
                self.conflict_reruns.to_string(),
                "How often a statement runs again after a conflict with another writer",
            ),
            entry(
                "guard_foreign_dml",
                self.guard_foreign_dml.to_string(),
                "Whether to refuse a DELETE or UPDATE that DataFusion would apply to all rows of another kind of table",
            ),
            entry(
                "branch",
                self.branch.clone().unwrap_or_default(),
                "The branch that every table is read from and written to; empty for main",
            ),
            entry(
                "query_log",
                self.query_log.clone().unwrap_or_default(),
                "The file that gets a line for each scan, with its table and filter",
            ),
            entry(
                "writer_id",
                self.writer_id.clone().unwrap_or_default(),
                "The name under which writes record serac.writer_version",
            ),
            entry(
                "writer_version",
                self.writer_version.map(|version| version.to_string()).unwrap_or_default(),
                "The number of the batch that is being written; a table that already has it stays as it is",
            ),
        ]
    }
}
