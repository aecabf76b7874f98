//! Snapshots by id, name or time; tags; going back; and expiry.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use chrono::DateTime;
use datafusion::common::{Result, plan_err};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::metadata::{MAIN_BRANCH, Snapshot, SnapshotLogEntry, SnapshotRef, TableMetadata};
use crate::runtime::ErrorKind;

/// The metadata's lists of files with statistics about a snapshot.
pub(crate) const STATISTICS_KEYS: [&str; 2] = ["statistics", "partition-statistics"];
const BRANCH: &str = "branch";
pub(crate) const TAG: &str = "tag";

/// A past version of a table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum AsOf {
    /// The snapshot with this id.
    Snapshot(i64),
    /// The snapshot that a branch or tag names. If there is none of that name, it may be an id.
    Reference(String),
    /// The snapshot that was current at this time, in milliseconds since 1970.
    TimeMs(i64),
}

impl TableMetadata {
    pub(crate) fn snapshot_by_id(&self, id: i64) -> Option<&Snapshot> {
        self.snapshots.iter().rfind(|snapshot| snapshot.snapshot_id == id).map(Arc::as_ref)
    }

    pub(crate) fn snapshot_at(&self, version: &AsOf) -> Result<&Snapshot> {
        let id = match version {
            AsOf::Snapshot(id) => *id,
            AsOf::Reference(name) => {
                let id = self.refs.get(name).map(|named| named.snapshot_id).or(name.parse().ok());
                id.ok_or_else(|| ErrorKind::NotFound.error(format!("the table has no branch or tag '{name}'")))?
            }
            AsOf::TimeMs(time) => {
                let shown = |ms| DateTime::from_timestamp_millis(ms).unwrap_or_default();
                let entry = self.snapshot_log.iter().rfind(|entry| entry.timestamp_ms <= *time);
                let too_early = || match self.snapshot_log.first() {
                    Some(first) => ErrorKind::NotFound.error(format!(
                        "the table has no snapshot as of {}: its history starts at {}",
                        shown(*time),
                        shown(first.timestamp_ms)
                    )),
                    None => ErrorKind::NotFound.error("the table has no snapshot yet"),
                };
                entry.ok_or_else(too_early)?.snapshot_id
            }
        };
        self.snapshot_by_id(id)
            .ok_or_else(|| ErrorKind::NotFound.error(format!("the table has no snapshot {id}; it may have expired")))
    }

    /// The metadata with that version current. A branch has today's columns, and any other version
    /// those that it was written with.
    pub(crate) fn as_of(&self, version: &AsOf) -> Result<Self> {
        let snapshot = self.snapshot_at(version)?;
        let is_branch =
            matches!(version, AsOf::Reference(name) if self.refs.get(name).is_some_and(|own| own.kind == BRANCH));
        let own_schema = snapshot.schema_id.filter(|id| self.schemas.iter().any(|schema| schema.schema_id == *id));
        Ok(Self {
            current_snapshot_id: Some(snapshot.snapshot_id),
            current_schema_id: own_schema.filter(|_| !is_branch).unwrap_or(self.current_schema_id),
            ..self.clone()
        })
    }

    pub(super) fn point_main_at(&mut self, snapshot_id: i64, timestamp_ms: i64) {
        self.refs.entry(MAIN_BRANCH.into()).or_insert(SnapshotRef::new(snapshot_id, BRANCH)).snapshot_id = snapshot_id;
        self.snapshot_log.push(SnapshotLogEntry { timestamp_ms, snapshot_id });
        (self.current_snapshot_id, self.last_updated_ms) = (Some(snapshot_id), timestamp_ms);
    }

    /// Format v1 may name its current snapshot without a branch.
    pub(super) fn name_main_branch(&mut self) {
        if let Some(id) = self.current_snapshot_id {
            self.refs.entry(MAIN_BRANCH.into()).or_insert(SnapshotRef::new(id, BRANCH));
        }
    }

    pub(super) fn create_tag(&mut self, tag: &NewTag) -> Result<()> {
        match self.refs.get(&tag.name) {
            Some(old) if old.kind != TAG => return plan_err!("'{}' is a branch", tag.name),
            Some(_) if tag.if_not_exists => return Ok(()),
            Some(_) if !tag.or_replace => {
                return ErrorKind::AlreadyExists.fail(format!("the tag '{}' already exists", tag.name));
            }
            _ if tag.name == MAIN_BRANCH => return plan_err!("'{MAIN_BRANCH}' is the name of the table's own branch"),
            _ => {}
        }
        let snapshot = match &tag.version {
            Some(version) => self.snapshot_at(version)?,
            None => self.snapshot().ok_or_else(|| ErrorKind::NotFound.error("the table has no snapshot to tag yet"))?,
        };
        let mut named = SnapshotRef::new(snapshot.snapshot_id, TAG);
        named.other.extend(tag.life_ms.map(|life| ("max-ref-age-ms".into(), life.into())));
        self.refs.insert(tag.name.clone(), named);
        Ok(())
    }

    pub(super) fn drop_tag(&mut self, name: &str, if_exists: bool) -> Result<()> {
        match self.refs.get(name) {
            Some(named) if named.kind == TAG => {
                self.refs.remove(name);
                Ok(())
            }
            Some(_) => plan_err!("'{name}' is a branch, not a tag"),
            None if if_exists => Ok(()),
            None => ErrorKind::NotFound.fail(format!("the table has no tag '{name}'")),
        }
    }

    /// A snapshot, its parent and so on, as far as they have not expired.
    pub(crate) fn ancestry(&self, from: Option<i64>) -> impl Iterator<Item = &Snapshot> {
        let by_id: HashMap<_, _> = self.snapshots.iter().map(|snapshot| (snapshot.snapshot_id, &**snapshot)).collect();
        let first = from.and_then(|id| by_id.get(&id).copied());
        // The bound ends a corrupt history that runs in a circle.
        std::iter::successors(first, move |child| by_id.get(&child.parent_snapshot_id?).copied())
            .take(self.snapshots.len())
    }

    pub(crate) fn statistics(&self, key: &str) -> &[Value] {
        self.other.get(key).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    /// The metadata after Iceberg's retention policy. `retain_ms` stands in for the table's own
    /// age, but not for a branch's.
    pub(crate) fn expired(&self, retain_ms: Option<i64>, now_ms: i64) -> Result<Self> {
        let (table_age, table_count, ref_age) = self.retention()?;
        let default_age = retain_ms.unwrap_or(table_age);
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
        next.snapshots.retain(|snapshot| {
            let id = snapshot.snapshot_id;
            kept.contains(&id) || (!on_branches.contains(&id) && is_younger(snapshot, default_age))
        });
        if next.snapshots.len() < self.snapshots.len() {
            next.forget_missing_snapshots();
        }
        Ok(next)
    }

    fn forget_missing_snapshots(&mut self) {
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

#[derive(Clone, Debug)]
pub(crate) struct NewTag {
    pub(crate) name: String,
    pub(crate) version: Option<AsOf>,
    pub(crate) life_ms: Option<i64>,
    pub(crate) or_replace: bool,
    pub(crate) if_not_exists: bool,
}

impl SnapshotRef {
    fn new(snapshot_id: i64, kind: &str) -> Self {
        Self { snapshot_id, kind: kind.into(), other: Default::default() }
    }
}
