//! Session settings and table properties, none of which may change a result.

use itertools::Itertools;

use super::random::Random;
use super::table::Table;

/// Format v1 allows only the first two.
pub(super) const MODES: [&str; 3] = ["copy-on-write", "auto", "merge-on-read"];

const SESSION: [(&str, &[&str]); 6] = [
    ("datafusion.execution.batch_size", &["1", "3", "7", "8192", "8192"]),
    ("datafusion.execution.target_partitions", &["1", "2", "3", "5"]),
    ("datafusion.execution.parquet.pushdown_filters", &["false", "true"]),
    ("datafusion.optimizer.repartition_file_min_size", &["1", "1048576"]),
    ("serac.statistics_type", &["auto", "map", "sketch"]),
    ("serac.sketch_size", &["auto", "4"]),
];

/// With the chance, in percent, that each is set.
const PROPERTIES: [(u32, &str, &[&str]); 11] = [
    (100, "write.parquet.row-group-size-bytes", &["1", "100", "200", "500", "134217728"]),
    (40, "write.target-file-size-bytes", &["500", "1500", "4000"]),
    (40, "write.parquet.page-row-limit", &["1", "2", "5"]),
    (20, "write.parquet.page-version", &["v1", "v2"]),
    (15, "write.parquet.dict-size-bytes", &["1", "40"]),
    (70, "write.parquet.compression-codec", &["uncompressed", "snappy", "snappy", "lz4", "zstd"]),
    (25, "write.distribution-mode", &["none", "hash", "range"]),
    (25, "write.metadata.metrics.default", &["none", "counts", "truncate(1)", "truncate(3)", "full"]),
    (30, "serac.row-level.rewrite-threshold", &["0", "0.1", "0.3", "1"]),
    (50, "serac.cluster.curve", &["balanced-hilbert", "hilbert", "zorder", "sort"]),
    (20, "serac.cluster.num-ranges", &["1", "4", "1024"]),
];

/// Three seeds in a row have every version, and nine have every pair of version and mode.
pub(super) fn version_and_mode(seed: u64) -> (u64, &'static str) {
    let version = seed % 3 + 1;
    let mode = ((seed % 3 + seed / 3) % 3) as usize;
    (version, modes(version).get(mode).unwrap_or(&MODES[0]))
}

pub(super) fn session(random: &mut Random) -> Vec<String> {
    SESSION.iter().map(|(name, values)| format!("SET {name} = '{}'", random.pick(values))).collect()
}

/// A change of mode lets a rewrite meet earlier deletes.
pub(super) fn session_mode(random: &mut Random, table: &Table) -> String {
    let mode = if random.percent(40) { "table" } else { random.pick(modes(table.version)) };
    format!("SET serac.row_level_mode = '{mode}'")
}

pub(super) fn file_properties(random: &mut Random, table: &Table) -> String {
    let mut properties = vec![];
    for (chance, key, values) in PROPERTIES {
        if random.percent(chance) {
            properties.push((key.to_string(), random.pick(values)));
        }
    }
    let column = random.pick(&table.primitive_places()).name;
    let mut set_for_column = |key, value| properties.push((format!("write.parquet.{key}.column.{column}"), value));
    if random.percent(15) {
        set_for_column("bloom-filter-enabled", "true");
        // A filter starts out sized for a million rows, which is slow at a low error rate.
        set_for_column("bloom-filter-fpp", "0.5");
    } else if random.percent(10) {
        set_for_column("stats-enabled", "false");
    }
    properties.iter().map(|(key, value)| format!("'{key}' = '{value}'")).join(", ")
}

fn modes(version: u64) -> &'static [&'static str] {
    if version == 1 { &MODES[..2] } else { &MODES }
}
