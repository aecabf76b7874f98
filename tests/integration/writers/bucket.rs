//! A warehouse in memory, and a look at its files that does not go through Serac.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use serde_json::Value;

use super::writer::{Writer, settle};
use crate::support::fixture;

pub(super) const COPY_ON_WRITE: &str = "'serac.row-level.mode' = 'copy-on-write'";
pub(super) const POSITION_DELETES: &str = "'serac.row-level.mode' = 'merge-on-read'";
pub(super) const DELETION_VECTORS: &str = "'serac.row-level.mode' = 'merge-on-read', 'format-version' = '3'";
pub(super) const MODES: [&str; 3] = [COPY_ON_WRITE, POSITION_DELETES, DELETION_VECTORS];
pub(super) const METADATA: &str = "public/t/metadata";
/// What [`Bucket::rows`] gives for [`Bucket::with_table`].
pub(super) const FIRST_ROWS: &str = "1:0 2:0 3:0 4:0";

pub(super) struct Bucket {
    pub(super) url: &'static str,
    pub(super) files: Arc<InMemory>,
}

impl Bucket {
    pub(super) fn new() -> Self {
        Self { url: "pretend://lake", files: Arc::default() }
    }

    /// `t(id, part, n)` at version 1: a file of ids 1 and 2 in part `a`, and one of 3 and 4 in `b`.
    pub(super) async fn with_table(properties: &str) -> Self {
        let create = format!(
            "CREATE TABLE t (id BIGINT, part STRING, n BIGINT) PARTITIONED BY (part)
            TBLPROPERTIES ('commit.retry.min-wait-ms' = '1', {properties})
            AS VALUES (1, 'a', 0), (2, 'a', 0), (3, 'b', 0), (4, 'b', 0)"
        );
        Self::new().after(&[&create]).await
    }

    /// A table that Spark wrote, under the location that it records.
    pub(super) async fn with_fixture(name: &str) -> Self {
        let (bucket, root) = (Self { url: "s3://fixtures", files: Arc::default() }, fixture("iceberg"));
        for file in files_below(root.join(name)) {
            let path = file.strip_prefix(&root).expect("a fixture").to_string_lossy();
            bucket.write(&path, std::fs::read(&file).expect("a fixture")).await;
        }
        bucket
    }

    pub(super) async fn after(self, statements: &[&str]) -> Self {
        let writer = self.writer();
        for sql in statements {
            writer.run(sql).await;
        }
        self
    }

    pub(super) fn fork(&self) -> Self {
        Self { url: self.url, files: Arc::new(self.files.fork()) }
    }

    /// A new session, which has cached nothing.
    pub(super) fn writer(&self) -> Writer {
        Writer::new(self)
    }

    /// A session in which `t` is the fixture of this name.
    pub(super) async fn writer_of(&self, name: &str) -> Writer {
        let writer = self.writer();
        writer.run(&format!("CREATE EXTERNAL TABLE t STORED AS ICEBERG LOCATION '{}/{name}'", self.url)).await;
        writer
    }

    pub(super) async fn rows(&self) -> String {
        self.writer().rows("t").await
    }

    pub(super) async fn contents(&self) -> BTreeMap<String, Bytes> {
        let mut contents = BTreeMap::new();
        for path in self.paths().await {
            contents.insert(path.clone(), self.read(&path).await);
        }
        contents
    }

    pub(super) async fn paths(&self) -> BTreeSet<String> {
        self.files.list(None).map_ok(|file| file.location.to_string()).try_collect().await.expect("a listing")
    }

    pub(super) async fn read(&self, path: &str) -> Bytes {
        self.files.get(&literal(path)).await.expect(path).bytes().await.expect(path)
    }

    pub(super) async fn write(&self, path: &str, bytes: impl Into<Bytes>) {
        self.files.put(&literal(path), bytes.into().into()).await.expect(path);
    }

    pub(super) async fn delete(&self, path: &str) {
        self.files.delete(&literal(path)).await.expect(path);
    }

    pub(super) async fn metadata(&self, version: usize) -> Value {
        serde_json::from_slice(&self.read(&version_path(version)).await).expect("metadata in JSON")
    }

    /// Every data file, manifest and manifest list belongs to a snapshot of `t`.
    pub(super) async fn assert_no_litter(&self) {
        settle().await;
        let orphans = self.writer().run("VACUUM t ORPHANS OLDER THAN 0 MINUTES DRY RUN").await;
        let litter: Vec<_> = orphans.split_terminator(", ").filter(|file| !file.contains(".metadata.json")).collect();
        assert!(litter.is_empty(), "left behind: {litter:?}");
    }
}

pub(super) fn version_path(version: usize) -> String {
    format!("{METADATA}/v{version}.metadata.json")
}

pub(super) fn files_below(path: PathBuf) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files_below(entry.expect("an entry").path())).collect(),
        Err(_) => vec![path],
    }
}

fn literal(path: &str) -> Path {
    Path::parse(path).expect(path)
}
