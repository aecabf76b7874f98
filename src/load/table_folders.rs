//! The Parquet files of a Delta, Hudi or Iceberg table hold its deleted rows too, so they are not read as plain files.

use std::collections::BTreeSet;

use datafusion::common::{Result, plan_err};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;

use crate::storage::{CONCURRENT_REQUESTS, Object};

/// `files` are those that a folder or a glob stands for, which starts at `start`.
pub(super) async fn check_not_in_table(path: &str, start: &Object, files: &[&Object]) -> Result<()> {
    let ancestors = |file: &&Object| std::iter::successors(file.path.parent(), Path::parent);
    let folders: BTreeSet<_> = files.iter().flat_map(ancestors).collect();
    let check = |folder: Path| async move {
        let folder = start.with_path(folder);
        let is_reached =
            folder.path.prefix_matches(&start.path) || start.path.prefix_matches(&folder.path.clone().join("data"));
        match kind_of_table(&folder).await {
            Some("Iceberg") if is_reached => plan_err!(
                "'{path}' reaches into the Iceberg table at {0}, whose files hold deleted rows too; read '{0}' without options",
                folder.location()
            ),
            Some(kind @ ("Delta" | "Hudi")) => plan_err!(
                "'{path}' reaches into the {kind} table at {}, whose files hold deleted rows too; Serac does not read {kind} tables",
                folder.location()
            ),
            _ => Ok(()),
        }
    };
    stream::iter(folders).map(check).buffered(CONCURRENT_REQUESTS).try_collect().await
}

/// A folder that may not be listed, as those above a user's own often may not, counts as none.
async fn kind_of_table(folder: &Object) -> Option<&'static str> {
    for (name, ending, kind) in
        [("_delta_log", "", "Delta"), (".hoodie", "", "Hudi"), ("metadata", ".metadata.json", "Iceberg")]
    {
        let inside = folder.with_path(folder.path.clone().join(name)).children().await.map(|listed| listed.objects);
        if inside.iter().flatten().any(|file| file.location.filename().is_some_and(|name| name.contains(ending))) {
            return Some(kind);
        }
    }
    None
}
