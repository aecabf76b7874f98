//! ALTER TABLE, RESTORE and the moves of branches, which change only metadata.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::TaskContext;

use crate::iceberg::{Alteration, AsOf, BRANCH, IfTaken, NewReference, NewSnapshot, TableVersion};
use crate::scan::IcebergProvider;
use crate::transaction::{Change, Committer, FileChange, TransactionState};

/// Returns the version that was altered.
pub(crate) async fn alter(
    table: &IcebergProvider,
    mut alterations: Vec<Alteration>,
    transaction: Option<Arc<TransactionState>>,
    context: &TaskContext,
) -> Result<Arc<TableVersion>> {
    table.home.check_owns(&table.planned)?;
    let (mut planned, mut changes) = (table.branch_of(&table.planned)?, vec![]);
    // A branch names a snapshot, so in a table without any it gets an empty one, as in Spark.
    if let [Alteration::CreateReference(new @ NewReference { kind: BRANCH, version: None, .. })] =
        alterations.as_mut_slice()
        && planned.metadata.current_snapshot_id.is_none()
        && !planned.metadata.refs.contains_key(&new.name)
        && new.if_taken != IfTaken::OnlyReplace
    {
        planned.metadata.check_writable()?;
        (planned, new.if_taken) = (planned.on_branch(&new.name)?, IfTaken::Replace);
        changes.push(FileChange::new(NewSnapshot::appending(vec![]), Arc::default()).into());
    }
    changes.push(Change::alter(alterations));
    Committer::new(&table.home, transaction, context).commit(&planned, changes).await
}

pub(crate) async fn restore(
    table: &IcebergProvider,
    version: AsOf,
    transaction: Option<Arc<TransactionState>>,
    context: &TaskContext,
) -> Result<()> {
    let spec_of_files = table.branch_of(&table.planned)?.spec_of_files(&version).await?;
    alter(table, vec![Alteration::Restore { version, spec_of_files }], transaction, context).await.map(drop)
}

/// Returns the head of the branch that `alteration` moves, before and after.
pub(crate) async fn move_branch(
    table: &IcebergProvider,
    alteration: Alteration,
    transaction: Option<Arc<TransactionState>>,
    context: &TaskContext,
) -> Result<[Option<i64>; 2]> {
    let before = alter(table, vec![alteration.clone()], transaction, context).await?;
    let after = before.metadata.altered(std::slice::from_ref(&alteration))?;
    Ok(match &alteration {
        Alteration::FastForward { branch, .. } => [before.metadata.branch_head(branch)?, after.branch_head(branch)?],
        _ => [before.metadata.current_snapshot_id, after.current_snapshot_id],
    })
}
