//! Branches and tags: making, moving and dropping them, and the metadata as a branch sees it.

use datafusion::common::{Result, plan_err};

use super::history::AsOf;
use super::metadata::{BRANCH, MAIN_BRANCH, SnapshotLogEntry, SnapshotRef, TAG, TableMetadata, now_ms};
use crate::runtime::ErrorKind;

#[derive(Clone, Debug)]
pub(crate) struct NewReference {
    /// [`BRANCH`] or [`TAG`].
    pub(crate) kind: &'static str,
    pub(crate) name: String,
    /// `None` is the current snapshot.
    pub(crate) version: Option<AsOf>,
    /// By the keys of Iceberg's metadata, such as `max-ref-age-ms`.
    pub(crate) retention: Vec<(&'static str, i64)>,
    pub(crate) if_taken: IfTaken,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum IfTaken {
    Fail,
    Keep,
    Replace,
    /// As above, and it is an error if the name is free.
    OnlyReplace,
}

impl TableMetadata {
    /// With the head of a branch as its current snapshot. A branch that does not exist yet has main's.
    pub(super) fn on_branch(&self, name: &str) -> Result<Self> {
        let head = self.branch_head(name)?.or(self.current_snapshot_id);
        Ok(Self { current_snapshot_id: head, branch: Some(name.into()), ..self.clone() })
    }

    /// Undoes [`Self::on_branch`].
    pub(crate) fn on_main(mut self) -> Self {
        if self.branch.take().is_some() {
            self.current_snapshot_id = self.refs.get(MAIN_BRANCH).map(|main| main.snapshot_id);
        }
        self
    }

    /// The branch that a new snapshot goes to.
    pub(crate) fn branch_name(&self) -> &str {
        self.branch.as_deref().unwrap_or(MAIN_BRANCH)
    }

    pub(crate) fn branch_head(&self, name: &str) -> Result<Option<i64>> {
        match self.refs.get(name) {
            Some(named) if named.kind != BRANCH => plan_err!("'{name}' is a tag, not a branch"),
            named => Ok(named.map(|named| named.snapshot_id)),
        }
    }

    /// Moves the branch that this metadata is on.
    pub(super) fn move_head(&mut self, snapshot_id: i64, timestamp_ms: i64) {
        let name = self.branch_name().to_owned();
        self.move_branch(&name, snapshot_id, timestamp_ms);
    }

    fn move_branch(&mut self, name: &str, snapshot_id: i64, timestamp_ms: i64) {
        if self.refs.get(name).is_some_and(|named| named.snapshot_id == snapshot_id) {
            return;
        }
        self.refs.entry(name.into()).or_insert(reference(snapshot_id, BRANCH)).snapshot_id = snapshot_id;
        self.snapshot_log.extend((name == MAIN_BRANCH).then_some(SnapshotLogEntry { timestamp_ms, snapshot_id }));
        if name == self.branch_name() {
            self.current_snapshot_id = Some(snapshot_id);
        }
        self.last_updated_ms = timestamp_ms;
    }

    pub(super) fn next_timestamp_ms(&self) -> i64 {
        now_ms().max(self.last_updated_ms)
    }

    /// Format v1 may name its current snapshot without a branch.
    pub(super) fn name_main_branch(&mut self) {
        if let Some(id) = self.current_snapshot_id {
            self.refs.entry(MAIN_BRANCH.into()).or_insert(reference(id, BRANCH));
        }
    }

    pub(super) fn create_reference(&mut self, new: &NewReference) -> Result<()> {
        let NewReference { kind, name, .. } = new;
        match (self.refs.get(name), new.if_taken) {
            (Some(old), _) if old.kind != *kind => return plan_err!("'{name}' is a {}", old.kind),
            (Some(_), IfTaken::Keep) => return Ok(()),
            (Some(_), IfTaken::Fail) => {
                return ErrorKind::AlreadyExists.fail(format!("the {kind} '{name}' already exists"));
            }
            (None, IfTaken::OnlyReplace) => {
                return ErrorKind::NotFound.fail(format!("there is no {kind} '{name}' to replace"));
            }
            _ if name.is_empty() => return plan_err!("a {kind} needs a name"),
            _ if name == MAIN_BRANCH && *kind == TAG => {
                return plan_err!("'{MAIN_BRANCH}' is the name of the table's own branch");
            }
            _ => {}
        }
        let id = match &new.version {
            Some(version) => self.snapshot_at(version)?.snapshot_id,
            None => self
                .current_snapshot_id
                .ok_or_else(|| ErrorKind::NotFound.error(format!("the table has no snapshot to {kind} yet")))?,
        };
        match *kind {
            BRANCH => self.move_branch(name, id, self.next_timestamp_ms()),
            _ => drop(self.refs.insert(name.clone(), reference(id, TAG))),
        }
        let retention = new.retention.iter().map(|(key, value)| (key.to_string(), (*value).into()));
        self.refs.entry(name.clone()).and_modify(|named| named.other.extend(retention));
        Ok(())
    }

    pub(super) fn drop_reference(&mut self, kind: &str, name: &str, if_exists: bool) -> Result<()> {
        match self.refs.get(name) {
            Some(named) if named.kind != kind => plan_err!("'{name}' is a {}, not a {kind}", named.kind),
            Some(_) if name == MAIN_BRANCH => plan_err!("the branch '{MAIN_BRANCH}' cannot be dropped"),
            None if !if_exists => ErrorKind::NotFound.fail(format!("the table has no {kind} '{name}'")),
            _ => {
                self.refs.remove(name);
                Ok(())
            }
        }
    }

    /// A branch that does not exist is created.
    pub(super) fn fast_forward(&mut self, branch: &str, to: &str) -> Result<()> {
        let target = self.snapshot_at(&AsOf::Reference(to.into()))?.snapshot_id;
        if branch.is_empty() {
            return plan_err!("a branch needs a name");
        }
        if let Some(head) = self.branch_head(branch)?.filter(|head| !self.is_ancestor(*head, Some(target))) {
            return plan_err!(
                "cannot fast-forward '{branch}' to '{to}': they have diverged, since the head of '{branch}', snapshot {head}, is not an ancestor of '{to}'"
            );
        }
        self.move_branch(branch, target, self.next_timestamp_ms());
        Ok(())
    }

    /// Makes any snapshot the current one. The columns and the layout stay as they are.
    pub(super) fn set_current(&mut self, version: &AsOf) -> Result<()> {
        self.move_head(self.snapshot_at(version)?.snapshot_id, self.next_timestamp_ms());
        Ok(())
    }

    /// Like [`Self::set_current`], for an ancestor. A time means the last one before it.
    pub(super) fn roll_back(&mut self, version: &AsOf) -> Result<()> {
        let id = match version {
            AsOf::TimeMs(time) => {
                let found = self.ancestry(self.current_snapshot_id).find(|own| own.timestamp_ms < *time);
                found
                    .ok_or_else(|| ErrorKind::NotFound.error("cannot roll back: no snapshot is older than that time"))?
                    .snapshot_id
            }
            _ => self.snapshot_at(version)?.snapshot_id,
        };
        if !self.is_ancestor(id, self.current_snapshot_id) {
            return plan_err!("cannot roll back to snapshot {id}: it is not an ancestor of the current one");
        }
        self.set_current(&AsOf::Snapshot(id))
    }
}

fn reference(snapshot_id: i64, kind: &str) -> SnapshotRef {
    SnapshotRef { snapshot_id, kind: kind.into(), other: Default::default() }
}
