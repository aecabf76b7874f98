//! A snapshot's summary, under the keys that other engines use.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use super::data_file::{Content, DataFile};
use super::metadata::Snapshot;
use super::new_snapshot::{NewSnapshot, Removal};

type Measure = fn(&DataFile) -> u64;

/// What is counted: the keys for added, removed and in total, and a file's contribution.
const COUNTS: [(&str, &str, Option<&str>, Measure); 9] = [
    ("added-data-files", "deleted-data-files", Some("total-data-files"), |file| is(file, Content::Data)),
    ("added-records", "deleted-records", Some("total-records"), |file| is(file, Content::Data) * file.record_count),
    ("added-files-size", "removed-files-size", Some("total-files-size"), |file| file.content_size.unwrap_or(file.size)),
    ("added-delete-files", "removed-delete-files", Some("total-delete-files"), |file| 1 - is(file, Content::Data)),
    ("added-dvs", "removed-dvs", None, |file| file.is_deletion_vector().into()),
    ("added-position-delete-files", "removed-position-delete-files", None, |file| {
        is(file, Content::PositionDeletes) - u64::from(file.is_deletion_vector())
    }),
    ("added-equality-delete-files", "removed-equality-delete-files", None, |file| is(file, Content::EqualityDeletes)),
    ("added-position-deletes", "removed-position-deletes", Some("total-position-deletes"), |file| {
        is(file, Content::PositionDeletes) * file.record_count
    }),
    ("added-equality-deletes", "removed-equality-deletes", Some("total-equality-deletes"), |file| {
        is(file, Content::EqualityDeletes) * file.record_count
    }),
];

fn is(file: &DataFile, content: Content) -> u64 {
    (file.content == content).into()
}

pub(super) fn summarize(
    change: &NewSnapshot,
    removed: &[Arc<DataFile>],
    parent: Option<&Snapshot>,
) -> BTreeMap<String, String> {
    let mut summary = change.summary.clone();
    let mut set = |key: &str, value: &dyn ToString| summary.insert(key.into(), value.to_string());
    for (added_key, removed_key, total_key, measure) in COUNTS {
        let sum = |files: &[Arc<DataFile>]| files.iter().map(|file| measure(file)).sum::<u64>();
        let (added, removed) = (sum(&change.added), sum(removed));
        for (key, count) in [(added_key, added), (removed_key, removed)] {
            if count > 0 {
                set(key, &count);
            }
        }
        let Some(total_key) = total_key else { continue };
        let before = parent.map_or(Some(0), |parent| parent.summary.get(total_key)?.parse::<u64>().ok());
        if let Some(total) = before.and_then(|before| before.checked_add(added)?.checked_sub(removed)) {
            set(total_key, &total);
        }
    }
    let partitions = change.added.iter().chain(removed).map(|file| (file.spec_id, &file.partition));
    set("changed-partition-count", &partitions.unique().count());
    let operation = match change.added.iter().any(|file| file.content == Content::Data) {
        _ if change.keeps_rows => "replace",
        _ if change.is_append() => "append",
        true => "overwrite",
        false => "delete",
    };
    set("operation", &operation);
    if matches!(change.removal, Removal::OverwrittenPartitions) {
        set("replace-partitions", &true);
    }
    set("engine-name", &"serac");
    set("engine-version", &env!("CARGO_PKG_VERSION"));
    summary
}
