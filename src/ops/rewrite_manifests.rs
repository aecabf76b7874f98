//! Writing a table's manifests anew, few and full, so that queries are planned sooner.

use std::sync::Arc;

use datafusion::common::{Result, plan_err};
use datafusion::execution::TaskContext;

use super::operation::Target;
use crate::iceberg::{NewSnapshot, Tidying};
use crate::transaction::FileChange;

/// What a rewrite of manifests has done.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct RewriteManifestsReport {
    /// The manifests that were replaced.
    pub manifests_removed: u64,
    /// Those that have taken their place.
    pub manifests_added: u64,
}

/// Those of one partition spec, by default the current one.
pub(crate) async fn rewrite_manifests(
    target: &Target,
    spec_id: Option<i32>,
    context: &TaskContext,
) -> Result<RewriteManifestsReport> {
    let (table, mut committer) = (&target.table, target.committer(context));
    let spec_id = spec_id.unwrap_or(table.metadata.default_spec_id);
    if table.metadata.spec_by_id(spec_id).is_err() {
        return plan_err!("the table has no partition spec {spec_id}");
    }
    if table.worth_rewriting(table.manifests().await?, spec_id)?.is_empty() {
        return Ok(RewriteManifestsReport::default());
    }
    let snapshot =
        NewSnapshot { keeps_rows: true, tidying: Tidying::Rewrite(spec_id), ..NewSnapshot::appending(vec![]) };
    let id = snapshot.snapshot_id();
    committer.commit(table, vec![FileChange::new(snapshot, Arc::default()).into()]).await?;
    // A commit that had to be tried again has rewritten what it then found.
    let after = committer.latest(table).await?;
    let count =
        |key: &str| after.metadata.snapshot_by_id(id).and_then(|own| own.summary.get(key)?.parse().ok()).unwrap_or(0);
    Ok(RewriteManifestsReport {
        manifests_removed: count("manifests-replaced"),
        manifests_added: count("manifests-created"),
    })
}
