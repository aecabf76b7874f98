//! Finding out whether a commit has taken effect.
//!
//! A proxy that repeats a request turns our own success into a conflict, so even a lost commit is looked for.

use datafusion::common::Result;

use crate::catalog::{Swap, TableHome};
use crate::iceberg::TableMetadata;
use crate::runtime::outcome_unknown;

/// `next` is the metadata that was sent, and `snapshot_id` the first snapshot that it adds. An error means that the
/// outcome is unknown.
pub(super) async fn has_landed(
    home: &dyn TableHome,
    swap: Swap,
    next: &TableMetadata,
    snapshot_id: Option<i64>,
) -> Result<bool> {
    let doubt = match swap {
        Swap::Committed => return Ok(true),
        Swap::Lost => None,
        Swap::Unknown(cause) => Some(cause),
    };
    let sought = snapshot_id.map_or("the change in the table".into(), |id| format!("snapshot {id}"));
    let current = match home.find(None).await {
        Ok(current) => current,
        Err(error) => return Err(outcome_unknown(&sought)(doubt.unwrap_or(error))),
    };
    let verdict = current.and_then(|current| match snapshot_id {
        Some(id) => by_snapshot(&current.metadata, next, id),
        // Another writer's new table has another UUID. A REST catalog gives ours one too, which we may not have heard.
        None => (current.metadata.has_same_content(next)
            && (doubt.is_some() || current.metadata.table_uuid == next.table_uuid))
            .then_some(true),
    });
    match (verdict, doubt) {
        (Some(has_landed), _) => Ok(has_landed),
        (None, None) => Ok(false),
        (None, Some(cause)) => Err(outcome_unknown(&sought)(cause)),
    }
}

/// `None` if a request that is still on its way could land.
fn by_snapshot(current: &TableMetadata, next: &TableMetadata, id: i64) -> Option<bool> {
    if current.snapshots.iter().any(|snapshot| snapshot.snapshot_id == id || snapshot.parent_snapshot_id == Some(id)) {
        return Some(true);
    }
    // It no longer can once its sequence number is taken.
    let number = next.snapshot_by_id(id)?.sequence_number?;
    current.snapshots.iter().any(|snapshot| snapshot.sequence_number == Some(number)).then_some(false)
}
