//! A catalog that a host brings.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion_serac::datafusion::common::Result;
use datafusion_serac::datafusion::prelude::*;
use datafusion_serac::{Catalog, CommitOutcome, ErrorKind, Location, SeracContext, Table, TableCommit, TableName};
use itertools::Itertools;
use parking_lot::Mutex;
use serde_json::Value;

use super::{assert_fails, rows};
use crate::support::Lake;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mishap {
    Loses,
    Refuses,
    FailsBefore,
    FailsAfter,
}

#[derive(Debug, Default)]
struct Pointers {
    folder: String,
    files: Mutex<BTreeMap<TableName, String>>,
    /// What becomes of the next commit.
    mishap: Mutex<Option<Mishap>>,
    /// The last commit's request and metadata.
    last: Mutex<[Value; 2]>,
}

#[async_trait]
impl Catalog for Pointers {
    fn address(&self) -> String {
        self.folder.clone()
    }

    async fn namespaces(&self) -> Result<Vec<String>> {
        Ok(vec!["db".into()])
    }

    async fn tables(&self, _namespace: &str) -> Result<Vec<String>> {
        Ok(self.files.lock().keys().map(|table| table.name.clone()).collect())
    }

    async fn metadata_file(&self, table: &TableName) -> Result<Option<Location>> {
        Ok(self.files.lock().get(table).map(Location::from))
    }

    async fn new_table_folder(&self, table: &TableName) -> Result<Location> {
        Ok(format!("{}/{}", self.folder, table.name).into())
    }

    async fn commit(&self, commit: &TableCommit) -> Result<CommitOutcome> {
        let forms = [commit.request_json(), commit.metadata_json()?];
        *self.last.lock() = forms.map(|text| serde_json::from_str(&text).expect("JSON"));
        let (file, mishap) = (commit.write_metadata().await?, self.mishap.lock().take());
        let mut files = self.files.lock();
        match mishap {
            _ if files.get(commit.table()).map(String::as_str) != commit.base_file() => return Ok(CommitOutcome::Lost),
            Some(Mishap::Loses) => return Ok(CommitOutcome::Lost),
            Some(Mishap::Refuses) => return Ok(CommitOutcome::Refused(ErrorKind::Denied.error("not today"))),
            Some(Mishap::FailsBefore) => {}
            _ => drop(files.insert(commit.table().clone(), file.into())),
        }
        mishap.map_or(Ok(CommitOutcome::Committed), |_| Err(ErrorKind::Unavailable.error("no reply")))
    }
}

async fn lake_with_catalog() -> Result<(Lake, Arc<Pointers>, Table)> {
    let lake = Lake::new();
    let catalog = Arc::new(Pointers { folder: format!("{}/own", lake.folder.path().display()), ..Pointers::default() });
    lake.context.register_serac_catalog("own", Arc::clone(&catalog) as _);
    lake.run("CREATE TABLE own.db.t AS SELECT value AS id, 0 AS n FROM range(3)").await;
    let table = lake.context.serac_table("own.db.t").await?;
    Ok((lake, catalog, table))
}

#[tokio::test]
async fn a_commit_arrives_as_metadata_and_as_a_rest_request() -> Result<()> {
    let (lake, catalog, table) = lake_with_catalog().await?;
    let words =
        |list: &Value, key: &str| list.as_array().into_iter().flatten().flat_map(|item| item[key].as_str()).join(" ");
    assert_eq!(words(&catalog.last.lock()[0]["requirements"], "type"), "assert-create");
    let first = table.current_snapshot().await?.expect("a snapshot").id;

    let transaction = lake.context.begin().await?;
    let own = transaction.table("own.db.t").await?;
    own.delete().filter(col("id").eq(lit(0))).await?;
    let last = own.update().set("n", lit(1)).await?.snapshot_id;
    transaction.commit().await?;

    let [request, metadata] = catalog.last.lock().clone();
    assert_eq!(words(&request["updates"], "action"), "add-snapshot add-snapshot set-snapshot-ref");
    assert_eq!(
        words(&request["requirements"], "type"),
        "assert-table-uuid assert-current-schema-id assert-ref-snapshot-id"
    );
    assert_eq!(request["requirements"][2]["snapshot-id"], first);
    assert_eq!((metadata["current-snapshot-id"].as_i64(), rows(&table).await.as_str()), (last, "1:1 2:1"));
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_answer_to_a_commit_is_followed() -> Result<()> {
    for (mishap, kind, expected, leaves_files) in [
        (Mishap::Loses, None, "0:1 1:1 2:1", false),
        (Mishap::FailsAfter, None, "0:1 1:1 2:1", false),
        (Mishap::Refuses, Some(ErrorKind::Denied), "0:0 1:0 2:0", false),
        (Mishap::FailsBefore, Some(ErrorKind::OutcomeUnknown), "0:0 1:0 2:0", true),
    ] {
        let (lake, catalog, table) = lake_with_catalog().await?;
        *catalog.mishap.lock() = Some(mishap);
        let outcome = table.update().set("n", col("n") + lit(1)).await;
        assert_eq!(outcome.err().map(|error| ErrorKind::of(&error)), kind, "{mishap:?}");
        assert_eq!(rows(&table).await, expected, "{mishap:?}");
        let orphans = lake.run("VACUUM own.db.t ORPHANS OLDER THAN 0 MINUTES DRY RUN").await;
        assert_eq!(!orphans.is_empty(), leaves_files, "{mishap:?}: {orphans}");
    }
    Ok(())
}

#[tokio::test]
async fn what_it_does_not_implement_is_refused_before_any_file_goes() -> Result<()> {
    let (lake, _, table) = lake_with_catalog().await?;
    assert_fails(table.drop_table().purge().await, ErrorKind::Unsupported, "cannot drop a table");
    assert_fails(table.rename("u").await, ErrorKind::Unsupported, "cannot rename");
    assert_fails(lake.rows("CREATE SCHEMA own.other").await, ErrorKind::Unsupported, "cannot create a schema");
    assert_eq!(rows(&table).await, "0:0 1:0 2:0");
    Ok(())
}

#[cfg(feature = "sql-catalog")]
#[tokio::test]
async fn the_sql_catalog_takes_a_transaction_and_a_new_name() -> Result<()> {
    let lake = Lake::new();
    let (folder, context) = (lake.folder.path().to_string_lossy(), &lake.context);
    let uri = format!("sqlite:///{folder}/catalog.db");
    context.connect_catalog("sql", &[("type", "sql"), ("uri", &uri), ("warehouse", &folder)]).await?;
    lake.run("CREATE SCHEMA sql.db").await;
    let draft = context.create_serac_table("sql.db.draft").rows(dataframe!("id" => [1, 2], "n" => [0, 0])?).await?;
    let table = draft.rename("t").await?;
    assert_fails(draft.delete().await, ErrorKind::NotFound, "draft");

    let transaction = context.begin().await?;
    let own = transaction.table(table.name().clone()).await?;
    own.delete().filter(col("id").eq(lit(1))).await?;
    own.append(dataframe!("id" => [3])?).await?;
    transaction.commit().await?;
    assert_eq!(rows(&table).await, "2:0 3:NULL");
    Ok(())
}
