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
const PROPERTIES: [(u32, &str, &[&str]); 12] = [
    (100, "write.parquet.row-group-size-bytes", &["1", "100", "200", "500", "134217728"]),
    (70, "write.parquet.row-group-check-min-record-count", &["1", "2", "5"]),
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

/// For a large table, these take the place of the above.
const LARGE_PROPERTIES: [(u32, &str, &[&str]); 5] = [
    (100, "write.parquet.row-group-size-bytes", &["1", "500"]),
    (100, "write.parquet.row-group-check-min-record-count", &["20", "32", "50"]),
    (100, "write.parquet.page-row-limit", &["7", "16"]),
    (30, "write.parquet.compression-codec", &["snappy", "zstd"]),
    (30, "serac.cluster.curve", &["balanced-hilbert", "hilbert", "zorder", "sort"]),
];

/// Every other table is large.
pub(super) fn is_large(seed: u64) -> bool {
    seed.is_multiple_of(2)
}

/// Every other large table is sure to have one for its look-ups.
pub(super) fn bloom_filter(seed: u64) -> Option<String> {
    let set = |key, value| format!("'write.parquet.bloom-filter-{key}.column.id' = '{value}'");
    let properties = [set("enabled", "true"), set("fpp", "0.1"), set("ndv", "50")].join(", ");
    seed.is_multiple_of(4).then(|| format!("ALTER TABLE t SET TBLPROPERTIES ({properties})"))
}

/// Two tables in five have one, so that it meets every size, version and mode.
pub(super) fn memory_limit(seed: u64) -> Option<usize> {
    [None, Some(8 << 10), None, None, Some(64 << 10)][(seed % 5) as usize]
}

/// Three seeds in a row have every version, and nine have every pair of version and mode.
pub(super) fn version_and_mode(seed: u64) -> (u64, &'static str) {
    let version = seed % 3 + 1;
    let mode = ((seed % 3 + seed / 3) % 3) as usize;
    (version, modes(version).get(mode).unwrap_or(&MODES[0]))
}

pub(super) fn session(random: &mut Random, table: &Table) -> Vec<String> {
    let set = |(name, values): &(&str, &[&str])| {
        // Hundreds of rows would be slow in the smallest batches.
        let values = if table.is_large && name.ends_with("batch_size") { &["25", "8192"] } else { *values };
        format!("SET {name} = '{}'", random.pick(values))
    };
    SESSION.iter().map(set).collect()
}

/// A change of mode lets a rewrite meet earlier deletes.
pub(super) fn session_mode(random: &mut Random, table: &Table) -> String {
    let mode = if random.percent(40) { "table" } else { random.pick(modes(table.version)) };
    format!("SET serac.row_level_mode = '{mode}'")
}

pub(super) fn file_properties(random: &mut Random, table: &Table) -> String {
    let mut properties = vec![];
    for (chance, key, values) in if table.is_large { &LARGE_PROPERTIES[..] } else { &PROPERTIES } {
        if random.percent(*chance) {
            properties.push((key.to_string(), random.pick(values)));
        }
    }
    let column = if table.is_large { "id".into() } else { random.pick(&table.primitive_places()).name };
    let mut set_for_column = |key, value| properties.push((format!("write.parquet.{key}.column.{column}"), value));
    if random.percent(if table.is_large { 60 } else { 15 }) {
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
