//! Each request of each kind of statement fails in turn, before and after it takes effect.
//!
//! `SERAC_FAULT_SEED` decides how many of the following requests fail with it.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use datafusion::common::Result;
use datafusion_serac::CommitConflict;
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::bucket::{Bucket, COPY_ON_WRITE, DELETION_VECTORS, POSITION_DELETES};
use super::store::{Fate, Request, Verb};
use super::writer::settle;
use crate::support::number_from;

/// How many requests fail in a row.
const OUTAGES: [usize; 5] = [1, 1, 2, 3, CRASH];
const CRASH: usize = 1000;
const UNKNOWN: &str = "outcome of the commit is unknown";
const PARTLY_DONE: &str = "but then the statement failed";

const DELETE: &str = "DELETE FROM t WHERE id = 3";
const UPDATE: &str = "UPDATE t SET n = n + 1 WHERE id = 3";
const MERGE: &str = "MERGE INTO t USING range(4, 6) AS s ON t.id = s.value
    WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (s.value, 'b', 0)";

macro_rules! statements {
    ($($name:ident: $mode:expr, $sql:expr;)*) => {$(
        #[tokio::test]
        async fn $name() {
            fail_each_request($mode, $sql).await;
        }
    )*};
}

// `None` is an empty warehouse.
statements! {
    create: None, "CREATE TABLE t (id INT, n INT)";
    create_as_select: None, "CREATE TABLE t AS SELECT 1 AS id, 0 AS n";
    create_or_replace: Some(COPY_ON_WRITE), "CREATE OR REPLACE TABLE t AS SELECT 9 AS id, 0 AS n";
    insert: Some(COPY_ON_WRITE), "INSERT INTO t VALUES (5, 'a', 0)";
    overwrite: Some(COPY_ON_WRITE), "INSERT OVERWRITE t VALUES (5, 'a', 0)";
    delete_by_copy: Some(COPY_ON_WRITE), DELETE;
    delete_by_positions: Some(POSITION_DELETES), DELETE;
    update_by_copy: Some(COPY_ON_WRITE), UPDATE;
    update_by_vectors: Some(DELETION_VECTORS), UPDATE;
    merge_by_copy: Some(COPY_ON_WRITE), MERGE;
    merge_by_positions: Some(POSITION_DELETES), MERGE;
    truncate: Some(DELETION_VECTORS), "TRUNCATE t";
    alter: Some(COPY_ON_WRITE), "ALTER TABLE t ADD COLUMN extra INT";
    optimize: Some(POSITION_DELETES), "OPTIMIZE t FULL";
    restore: Some(COPY_ON_WRITE), "RESTORE TABLE t TO VERSION AS OF FIRST";
    vacuum: Some(COPY_ON_WRITE), "VACUUM t RETAIN 0 HOURS ORPHANS OLDER THAN 0 MINUTES";
    drop_with_purge: Some(COPY_ON_WRITE), "DROP TABLE t PURGE";
}

/// A statement, and what it does when nothing fails.
struct Case {
    sql: String,
    table: Bucket,
    files: BTreeMap<String, Bytes>,
    count: String,
    old: String,
    new: String,
}

#[derive(Clone, Debug)]
struct Fault {
    requests: Range<usize>,
    first_takes_effect: bool,
}

async fn fail_each_request(mode: Option<&str>, sql: &str) {
    let seed = number_from("SERAC_FAULT_SEED", 0);
    let mut random = StdRng::seed_from_u64(seed ^ u64::from(crc32fast::hash(sql.as_bytes())));
    let (case, requests) = Case::rehearse(mode, sql).await;
    let (mut lies, mut errors) = (vec![], 0);
    for (index, request) in requests.iter().enumerate() {
        let fault = |length: usize, first_takes_effect| Fault { requests: index..index + length, first_takes_effect };
        let mut length = || *OUTAGES.choose(&mut random).expect("a length");
        let faults = match request {
            _ if request.is_commit() => vec![fault(1, false), fault(1, true), fault(CRASH, false), fault(CRASH, true)],
            _ if request.is_write() => vec![fault(length(), false), fault(length(), true)],
            // A read has no effect, so it has no before and after.
            _ => vec![fault(length(), false)],
        };
        for fault in faults {
            match case.check(fault.clone()).await {
                Ok(has_failed) => errors += usize::from(has_failed),
                Err(lie) => lies.push(format!("{request:?}, {fault:?}: {lie}")),
            }
        }
    }
    assert!(lies.is_empty(), "SERAC_FAULT_SEED={seed}, {sql}:\n{}", lies.join("\n"));
    assert!(errors > 0, "no fault reached {sql}");
}

impl Case {
    async fn rehearse(mode: Option<&str>, sql: &str) -> (Self, Vec<Request>) {
        let (table, sql) = match mode {
            None => (Bucket::new(), sql.into()),
            Some(mode) => {
                let table = Bucket::with_table(mode).await.after(&["DELETE FROM t WHERE id = 1"]).await;
                let first = table.metadata(1).await["current-snapshot-id"].to_string();
                (table, sql.replace("FIRST", &first))
            }
        };
        let bucket = table.fork();
        let writer = bucket.writer();
        let count = count_in(&writer.run(&sql).await);
        let (old, new) = (state(&table).await.expect("the old table"), state(&bucket).await.expect("the new table"));
        assert_ne!(old, new, "{sql}");
        (Self { sql, files: table.contents().await, table, count, old, new }, writer.store.requests())
    }

    /// Returns whether the statement failed, or else how its result disagrees with the table.
    async fn check(&self, fault: Fault) -> Result<bool, String> {
        let bucket = self.table.fork();
        let (writer, mut indexes, failing) = (bucket.writer(), 0.., fault.requests.clone());
        writer.store.follow(move |_| match indexes.next().filter(|index| fault.requests.contains(index)) {
            Some(index) if index == fault.requests.start && fault.first_takes_effect => Fate::ReplyLost,
            Some(_) => Fate::Refused,
            None => Fate::Served,
        });
        let result = writer.attempt(&self.sql).await;
        settle().await;

        let files = bucket.contents().await;
        let is_untouched = files == self.files;
        let is_certainly_old = files.keys().all(|path| self.files.contains_key(path) || !path.ends_with(".json"))
            && self.files.iter().all(|(path, bytes)| files.get(path) == Some(bytes));
        let found = if is_certainly_old { Ok(self.old.clone()) } else { state(&bucket).await };
        let found = found.map_err(|error| format!("after {result:?} the table is broken: {error}"))?;
        let could_clean_up = !writer.store.requests().iter().take(failing.end).skip(failing.start).any(is_delete);
        let is_true = match &result {
            Ok(rows) => found == self.new && count_in(rows) == self.count,
            // Nobody else writes.
            Err(error) if CommitConflict::find(error).is_some() => false,
            Err(error) if error.to_string().contains(UNKNOWN) => found == self.old || found == self.new,
            Err(error) if error.to_string().contains(PARTLY_DONE) => found == self.new,
            Err(_) => found == self.old && (is_untouched || !could_clean_up),
        };
        let added: Vec<_> = files.keys().filter(|path| !self.files.contains_key(*path)).collect();
        if is_true { Ok(result.is_err()) } else { Err(format!("{result:?} left '{found}' and added {added:?}")) }
    }
}

fn is_delete(request: &Request) -> bool {
    request.verb == Verb::Delete
}

fn count_in(result: &str) -> String {
    result.split(' ').take(1).collect()
}

/// The rows, and the number of snapshots.
async fn state(bucket: &Bucket) -> Result<String> {
    let version = |path: &String| path.rsplit_once("/v")?.1.strip_suffix(".metadata.json")?.parse().ok();
    let Some(newest) = bucket.paths().await.iter().filter_map(version).max() else { return Ok("no table".into()) };
    let rows = bucket.writer().attempt("SELECT * FROM t").await?;
    let mut rows: Vec<_> = rows.split(", ").collect();
    rows.sort_unstable();
    Ok(format!("{rows:?} in {:?} snapshots", bucket.metadata(newest).await["snapshots"].as_array().map(Vec::len)))
}
