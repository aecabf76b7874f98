//! Applying one snapshot of another branch to this one.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::{Result, plan_err};
use datafusion::execution::TaskContext;

use super::operation::Target;
use crate::iceberg::{
    Alteration, AsOf, DataFile, FileDifference, NewSnapshot, Predicate, Removal, Snapshot, TableMetadata, TableVersion,
};
use crate::runtime::CommitConflict;
use crate::scan::Read;
use crate::transaction::{Change, FileChange};

/// Java's key, by which either of us knows what the other has picked.
const SOURCE_SNAPSHOT_ID: &str = "source-snapshot-id";

/// Returns the new head.
pub(crate) async fn cherry_pick(target: &Target, id: i64, context: &TaskContext) -> Result<i64> {
    let (mut committer, mut table) = (target.committer(context), Arc::clone(&target.table));
    loop {
        let (changes, head) = changes_for(&table, id).await?;
        match committer.commit(&table, changes).await {
            Err(error) if committer.may_rerun(&table, &error).await => table = committer.latest(&table).await?,
            outcome => return outcome.map(|_| head),
        }
    }
}

async fn changes_for(table: &TableVersion, id: i64) -> Result<(Vec<Change>, i64)> {
    let picked = pickable(&table.metadata, id)?;
    let parent = picked.parent_snapshot_id;
    if parent == table.metadata.current_snapshot_id {
        let move_on = move |metadata: &TableMetadata| match metadata.current_snapshot_id == parent {
            true => metadata.altered(&[Alteration::SetCurrent(AsOf::Snapshot(id))]),
            false => CommitConflict::because("another writer committed to the branch"),
        };
        return Ok((vec![Change::References(Box::new(move_on))], id));
    }
    let is_dynamic_overwrite = picked.summary.get("replace-partitions").is_some_and(|flag| flag == "true");
    if picked.operation() != Some("append") && !is_dynamic_overwrite {
        return plan_err!(
            "cannot cherry-pick snapshot {id}: the branches have diverged since its parent, and it is neither an append nor an overwrite of partitions"
        );
    }
    // Its rows are new to this branch, and get new ids.
    let added =
        table.added_files(picked).await?.into_iter().map(|file| DataFile { first_row_id: None, ..file }).collect();
    let mut change =
        FileChange::new(NewSnapshot { adopts_files: true, ..NewSnapshot::appending(added) }, Arc::default());
    if is_dynamic_overwrite {
        check_same_partitions(table, picked, &change.snapshot).await?;
        change.snapshot.removal = Removal::OverwrittenPartitions;
        change.reads.push(Read { rows: Predicate::TRUE, needs_every_row: true });
    }
    change.snapshot.summary.insert(SOURCE_SNAPSHOT_ID.into(), id.to_string());
    let inherited = table.metadata.writer_versions_at(parent)?;
    change.snapshot.writer_versions = table.metadata.writer_versions_at(Some(id))?;
    change.snapshot.writer_versions.retain(|writer, version| inherited.get(writer) != Some(version));
    let recorded = table.metadata.writer_versions()?;
    if let Some((writer, version)) =
        change.snapshot.writer_versions.iter().find(|(writer, version)| recorded.get(*writer) == Some(version))
    {
        return plan_err!(
            "cannot cherry-pick snapshot {id}: the branch already has version {version} of writer '{writer}'"
        );
    }
    if let Some(writer) =
        change.snapshot.writer_versions.keys().find(|writer| inherited.get(*writer) > recorded.get(*writer))
    {
        return plan_err!(
            "cannot cherry-pick snapshot {id}: the branch lacks an earlier batch of writer '{writer}', which it could then never load; pick that first"
        );
    }
    // Meanwhile it may have been picked, or have expired with its files.
    let check = Change::edit(move |metadata| pickable(metadata, id).map(|_| metadata.clone()));
    let head = change.snapshot.snapshot_id();
    Ok((vec![check, change.into()], head))
}

fn pickable(metadata: &TableMetadata, id: i64) -> Result<&Snapshot> {
    let (picked, head, text) =
        (metadata.snapshot_at(&AsOf::Snapshot(id))?, metadata.current_snapshot_id, id.to_string());
    if metadata.is_ancestor(id, head)
        || metadata.ancestry(head).any(|own| own.summary.get(SOURCE_SNAPSHOT_ID) == Some(&text))
    {
        return plan_err!("cannot cherry-pick snapshot {id}: the branch '{}' already has it", metadata.branch_name());
    }
    let is_after_gap = |oldest: &&Snapshot| {
        oldest.timestamp_ms > picked.timestamp_ms
            && oldest.parent_snapshot_id.is_some_and(|parent| Some(parent) != picked.parent_snapshot_id)
    };
    if metadata.ancestry(head).last().filter(is_after_gap).is_some() && picked.parent_snapshot_id != head {
        return plan_err!(
            "cannot cherry-pick snapshot {id}: later snapshots of the branch '{}' have expired, and one may have picked it",
            metadata.branch_name()
        );
    }
    Ok(picked)
}

/// The overwrite would otherwise take rows with it that its author never saw.
async fn check_same_partitions(table: &TableVersion, picked: &Snapshot, overwrite: &NewSnapshot) -> Result<()> {
    let (id, parent) = (picked.snapshot_id, picked.parent_snapshot_id);
    parent.iter().try_for_each(|parent| table.metadata.snapshot_at(&AsOf::Snapshot(*parent)).map(drop))?;
    if overwrite.added.iter().any(|file| file.spec_id != table.metadata.default_spec_id) {
        return plan_err!("cannot cherry-pick snapshot {id}: the table's partitioning has changed since");
    }
    let partitions: HashSet<_> = overwrite.added.iter().map(|file| &file.partition).collect();
    let differences = table.differences(parent, table.metadata.current_snapshot_id).await?;
    let mut changed = differences.iter().flat_map(|FileDifference { old, new }| old.iter().chain(new));
    match changed.find(|live| table.metadata.spec().is_unpartitioned() || partitions.contains(&live.file.partition)) {
        Some(live) => plan_err!(
            "cannot cherry-pick snapshot {id}: the branches have diverged in a partition that it overwrites, that of {}",
            live.file.path
        ),
        None => Ok(()),
    }
}
