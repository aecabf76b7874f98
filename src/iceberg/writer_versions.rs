//! The last version that each writer has committed, which goes with the rows.
//!
//! Each of Serac's snapshots has all of them in its summary, so a branch or a rollback needs no more. Another engine's
//! snapshot has those of its nearest ancestor. That may expire, so a table property keeps what could then be lost.

use std::collections::{BTreeMap, HashSet};

use datafusion::common::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::metadata::{BRANCH, Snapshot, TableMetadata};
use super::properties::WRITER_VERSIONS;
use crate::runtime::ErrorKind;

/// By the writers' ids.
pub(super) type WriterVersions = BTreeMap<String, i64>;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Saved {
    /// Of each snapshot that has neither a record nor a parent.
    snapshots: BTreeMap<i64, WriterVersions>,
    /// Of each branch's head at Serac's last commit, for when another engine expires snapshots.
    branches: BTreeMap<String, WriterVersions>,
}

impl TableMetadata {
    pub(crate) fn writer_versions(&self) -> Result<WriterVersions> {
        self.writer_versions_at(self.current_snapshot_id)
    }

    pub(crate) fn writer_versions_at(&self, snapshot: Option<i64>) -> Result<WriterVersions> {
        let Some(saved) = self.json_property::<Saved>(WRITER_VERSIONS)? else { return Ok(WriterVersions::new()) };
        let mut oldest = None;
        for own in self.ancestry(snapshot) {
            if let Some(record) = own.summary.get(WRITER_VERSIONS) {
                return serde_json::from_str(record).map_err(|error| {
                    ErrorKind::Corrupt
                        .error(format!("snapshot {} has invalid writer versions: {error}", own.snapshot_id))
                });
            }
            if let Some(versions) = saved.snapshots.get(&own.snapshot_id) {
                return Ok(versions.clone());
            }
            oldest = Some(own);
        }
        let Some(oldest) = oldest.filter(|oldest| has_had_parent(oldest)) else { return Ok(WriterVersions::new()) };
        // What a branch saved is too new for this snapshot if a later one has a record.
        let has_lost_record = |name: &String| {
            let mut line = self.ancestry(self.refs.get(name).map(|head| head.snapshot_id));
            line.find(|own| own.summary.contains_key(WRITER_VERSIONS) || own.snapshot_id == oldest.snapshot_id)
                .is_some_and(|own| own.snapshot_id == oldest.snapshot_id)
        };
        let mut branches = saved.branches.into_iter().filter(|(name, _)| has_lost_record(name)).collect::<Vec<_>>();
        branches.sort_by_key(|(name, _)| name == self.branch_name());
        Ok(branches.pop().map(|(_, versions)| versions).unwrap_or_default())
    }

    /// Fills in the summary of the current snapshot's child.
    pub(super) fn record_writer_versions(
        &mut self,
        new: &WriterVersions,
        summary: &mut BTreeMap<String, String>,
    ) -> Result<()> {
        if new.is_empty() && !self.properties.contains_key(WRITER_VERSIONS) {
            return Ok(());
        }
        let mut all = self.writer_versions()?;
        for (writer, version) in new {
            all.entry(writer.clone()).and_modify(|old| *old = *version.max(old)).or_insert(*version);
        }
        summary.insert(WRITER_VERSIONS.into(), json!(all).to_string());
        self.properties.entry(WRITER_VERSIONS.into()).or_insert("{}".into());
        Ok(())
    }

    /// Brings the property up to date, in metadata that was made from `before`.
    pub(crate) fn save_writer_versions(&mut self, before: &Self) -> Result<()> {
        if !self.properties.contains_key(WRITER_VERSIONS) {
            return Ok(());
        }
        let (ids, mut saved): (HashSet<_>, _) =
            (self.snapshots.iter().map(|own| own.snapshot_id).collect(), Saved::default());
        for own in self.snapshots.iter().filter(|own| !own.summary.contains_key(WRITER_VERSIONS)) {
            if own.parent_snapshot_id.is_none_or(|parent| !ids.contains(&parent)) {
                saved.snapshots.insert(own.snapshot_id, before.writer_versions_at(Some(own.snapshot_id))?);
            }
        }
        self.properties.insert(WRITER_VERSIONS.into(), json!(saved).to_string());
        for (name, head) in self.refs.iter().filter(|(_, named)| named.kind == BRANCH) {
            saved.branches.insert(name.clone(), self.writer_versions_at(Some(head.snapshot_id))?);
        }
        self.properties.insert(WRITER_VERSIONS.into(), json!(saved).to_string());
        Ok(())
    }
}

/// PyIceberg forgets the id of a parent that expires. The snapshot then has files that it did not add.
fn has_had_parent(snapshot: &Snapshot) -> bool {
    let count = |key: &str| snapshot.summary.get(key).map_or("0", String::as_str);
    snapshot.parent_snapshot_id.is_some() || count("total-data-files") != count("added-data-files")
}
