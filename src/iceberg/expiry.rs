//! Which snapshots leave a table's history.

use std::collections::HashSet;

use datafusion::common::{Result, plan_err};
use serde_json::Value;

use super::history::{AsOf, STATISTICS_KEYS};
use super::metadata::{BRANCH, MAIN_BRANCH, Snapshot, SnapshotRef, TableMetadata};

/// The age and the count stand in for the table's own, but not for a branch's.
#[derive(Clone, Debug, Default)]
pub(crate) struct Expiry {
    pub(crate) retain_ms: Option<i64>,
    pub(crate) retain_last: Option<i64>,
    /// These go whatever their age.
    pub(crate) snapshot_ids: Vec<i64>,
}

impl TableMetadata {
    /// The metadata after Iceberg's retention policy.
    pub(crate) fn expired(&self, expiry: &Expiry, now_ms: i64) -> Result<Self> {
        let (table_age, table_count, ref_age) = self.retention()?;
        let default_age = expiry.retain_ms.unwrap_or(table_age);
        let table_count = expiry.retain_last.unwrap_or(table_count);
        let is_younger = |snapshot: &Snapshot, age: i64| now_ms.saturating_sub(snapshot.timestamp_ms).max(0) < age;
        let own = |named: &SnapshotRef, key: &str, default: i64| {
            named.other.get(key).and_then(Value::as_i64).unwrap_or(default)
        };
        let mut next = self.clone();
        next.refs.retain(|name, named| {
            let age = own(named, "max-ref-age-ms", ref_age);
            name == MAIN_BRANCH || self.snapshot_by_id(named.snapshot_id).is_some_and(|head| is_younger(head, age))
        });
        let mut kept: HashSet<_> = self.current_snapshot_id.into_iter().collect();
        let mut on_branches = HashSet::new();
        for named in next.refs.values() {
            kept.insert(named.snapshot_id);
            let (age, count) =
                (own(named, "max-snapshot-age-ms", default_age), own(named, "min-snapshots-to-keep", table_count));
            let line = self.ancestry(Some(named.snapshot_id).filter(|_| named.kind == BRANCH));
            for (snapshot, place) in line.zip(1..) {
                on_branches.insert(snapshot.snapshot_id);
                kept.extend((place <= count || is_younger(snapshot, age)).then_some(snapshot.snapshot_id));
            }
        }
        for id in &expiry.snapshot_ids {
            self.snapshot_at(&AsOf::Snapshot(*id))?;
            if let Some((name, named)) = next.refs.iter().find(|(_, named)| named.snapshot_id == *id) {
                return plan_err!("snapshot {id} cannot expire: the {} '{name}' names it", named.kind);
            }
        }
        next.retain_snapshots(&|snapshot| {
            let id = snapshot.snapshot_id;
            !expiry.snapshot_ids.contains(&id)
                && (kept.contains(&id) || (!on_branches.contains(&id) && is_younger(snapshot, default_age)))
        });
        Ok(next)
    }

    pub(super) fn retain_snapshots(&mut self, stays: &dyn Fn(&Snapshot) -> bool) {
        if self.snapshots.extract_if(.., |snapshot| !stays(snapshot)).count() == 0 {
            return;
        }
        let ids: HashSet<_> = self.snapshots.iter().map(|snapshot| snapshot.snapshot_id).collect();
        // A gap in the log would answer for its time with an earlier snapshot.
        let gap = self.snapshot_log.iter().rposition(|entry| !ids.contains(&entry.snapshot_id));
        self.snapshot_log.drain(..gap.map_or(0, |last| last + 1));
        for key in STATISTICS_KEYS {
            if let Some(Value::Array(entries)) = self.other.get_mut(key) {
                entries.retain(|entry| entry["snapshot-id"].as_i64().is_none_or(|id| ids.contains(&id)));
            }
        }
    }
}
