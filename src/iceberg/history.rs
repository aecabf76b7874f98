//! Snapshots by id, name or time, and their ancestors.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::DateTime;
use datafusion::common::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::metadata::{BRANCH, Snapshot, TableMetadata};
use crate::runtime::ErrorKind;

/// The metadata's lists of files with statistics about a snapshot.
pub(crate) const STATISTICS_KEYS: [&str; 2] = ["statistics", "partition-statistics"];
/// In the summary of a branch's snapshot: the head of main, if that was one of its ancestors. It outlives those between.
pub(super) const MAIN_ANCESTOR: &str = "serac.main-ancestor";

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
            // Only main has a log.
            AsOf::TimeMs(time)
                if let Some(name) = self.branch.as_ref().filter(|name| self.refs.contains_key(*name)) =>
            {
                let found = self.ancestry(self.current_snapshot_id).find(|own| own.timestamp_ms <= *time);
                return found
                    .ok_or_else(|| ErrorKind::NotFound.error(format!("the branch '{name}' has no snapshot that old")));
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

    /// A snapshot, its parent and so on, as far as they have not expired.
    pub(crate) fn ancestry(&self, from: Option<i64>) -> impl Iterator<Item = &Snapshot> {
        let by_id: HashMap<_, _> = self.snapshots.iter().map(|snapshot| (snapshot.snapshot_id, &**snapshot)).collect();
        let first = from.and_then(|id| by_id.get(&id).copied());
        // The bound ends a corrupt history that runs in a circle.
        std::iter::successors(first, move |child| by_id.get(&child.parent_snapshot_id?).copied())
            .take(self.snapshots.len())
    }

    /// Whether `ancestor` is known to be `snapshot` or to come before it.
    pub(crate) fn is_ancestor(&self, ancestor: i64, snapshot: Option<i64>) -> bool {
        let text = ancestor.to_string();
        self.ancestry(snapshot).any(|own| {
            own.snapshot_id == ancestor
                || own.parent_snapshot_id == Some(ancestor)
                || own.summary.get(MAIN_ANCESTOR) == Some(&text)
        })
    }

    pub(crate) fn statistics(&self, key: &str) -> &[Value] {
        self.other.get(key).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }
}

impl Snapshot {
    /// `append`, `overwrite`, `delete` or `replace`, if its writer said so.
    pub(crate) fn operation(&self) -> Option<&str> {
        self.summary.get("operation").map(String::as_str)
    }
}
