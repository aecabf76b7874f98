//! Reading several tables so that a commit of several shows in all of them, or in none.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::common::Result;
use tokio::sync::Mutex;

use super::home::{MetadataFiles, TableHome};
use crate::iceberg::TableVersion;
use crate::runtime::CommitConflict;

/// In the summary of each snapshot of a transaction.
pub(crate) const TRANSACTION_ID: &str = "serac.transaction-id";

/// What a statement or a transaction has seen of each catalog, by its address.
#[derive(Default)]
pub(crate) struct Moment(Mutex<HashMap<String, Seen>>);

enum Seen {
    Everything(MetadataFiles),
    Tables(Vec<(Arc<dyn TableHome>, Arc<TableVersion>)>),
}

impl Moment {
    pub(crate) async fn load(
        &self,
        home: &Arc<dyn TableHome>,
        known: Option<&Arc<TableVersion>>,
    ) -> Result<Arc<TableVersion>> {
        let Some((catalog, name)) = home.membership() else { return home.load(known).await };
        let mut catalogs = self.0.lock().await;
        let seen = match catalogs.remove(&catalog) {
            Some(seen) => seen,
            None => home.metadata_files().await?.map_or(Seen::Tables(vec![]), Seen::Everything),
        };
        match catalogs.entry(catalog).or_insert(seen) {
            Seen::Everything(files) => {
                let Some((storage, location)) = files.get(&name) else { return home.load(known).await };
                match TableVersion::open(storage, location.clone(), known).await {
                    Err(_) if home.load(None).await?.metadata_location.as_ref() != Some(location) => {
                        CommitConflict::because(format!(
                            "other writers have removed the version of {} that was to be read",
                            home.identity()
                        ))
                    }
                    opened => opened,
                }
            }
            Seen::Tables(earlier) => {
                let table = home.load(known).await?;
                check_not_ahead(&table, earlier).await?;
                earlier.push((Arc::clone(home), Arc::clone(&table)));
                Ok(table)
            }
        }
    }
}

/// Refuses a table that has its part of a transaction whose other part an `earlier` table got after it was read.
async fn check_not_ahead(table: &TableVersion, earlier: &[(Arc<dyn TableHome>, Arc<TableVersion>)]) -> Result<()> {
    let own = transactions_of(table);
    for (home, seen) in earlier {
        let unseen = &own - &transactions_of(seen);
        if !unseen.is_empty() && !transactions_of(&*home.load(Some(seen)).await?).is_disjoint(&unseen) {
            return CommitConflict::because(format!(
                "another transaction changed {} and the next table between their reads",
                home.identity()
            ));
        }
    }
    Ok(())
}

fn transactions_of(table: &TableVersion) -> HashSet<String> {
    table.metadata.snapshots.iter().filter_map(|snapshot| snapshot.summary.get(TRANSACTION_ID).cloned()).collect()
}

impl std::fmt::Debug for Moment {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Moment")
    }
}
