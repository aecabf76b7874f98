//! As much of a REST catalog as one table, `db.t`, needs.

use serde_json::{Value, json};

use super::super::bucket::{Bucket, COPY_ON_WRITE};
use super::super::writer::Writer;
use super::server::{Call, Reply, Server};

pub(super) const TABLE: &str = "lake.db.t";
pub(super) const CONFIG: &str = "GET /v1/config";
pub(super) const LOAD: &str = "GET /v1/namespaces/db/tables/t";
pub(super) const COMMIT: &str = "POST /v1/namespaces/db/tables/t";

#[derive(Clone)]
pub(super) struct Catalog {
    /// The reply to a request for the table.
    pub(super) table: Value,
    commits: usize,
}

impl Catalog {
    /// It takes over the table of [`Bucket::with_table`].
    pub(super) async fn new() -> (Self, Bucket) {
        let bucket = Bucket::with_table(COPY_ON_WRITE).await;
        (Self::of(bucket.metadata(1).await), bucket)
    }

    pub(super) fn of(metadata: Value) -> Self {
        let mut catalog = Self { table: json!({"metadata": metadata}), commits: 0 };
        catalog.name_version();
        catalog
    }

    pub(super) fn answer(&mut self, call: &Call) -> Reply {
        match call.route.as_str() {
            CONFIG => Reply::ok(json!({"defaults": {}, "overrides": {}})),
            "GET /v1/namespaces" if call.query.contains_key("parent") => Reply::ok(json!({"namespaces": []})),
            "GET /v1/namespaces" => Reply::ok(json!({"namespaces": [["db"]]})),
            "GET /v1/namespaces/db" => Reply::ok(json!({"namespace": ["db"]})),
            "GET /v1/namespaces/db/tables" => Reply::ok(json!({"identifiers": [{"namespace": ["db"], "name": "t"}]})),
            LOAD => Reply::ok(self.table.clone()),
            COMMIT => self.commit(&call.json()),
            _ => Reply::error(404, "no such thing"),
        }
    }

    pub(super) fn commit(&mut self, request: &Value) -> Reply {
        let metadata = &mut self.table["metadata"];
        let items = |key: &str| request[key].as_array().expect("a list").iter();
        if let Some(unmet) = items("requirements").find(|requirement| !is_met(requirement, metadata)) {
            return Reply::error(409, &format!("requirement failed: {unmet}"));
        }
        items("updates").for_each(|update| apply(update, metadata));
        self.commits += 1;
        self.name_version();
        Reply::ok(self.table.clone())
    }

    fn name_version(&mut self) {
        let folder = self.table["metadata"]["location"].as_str().expect("a location");
        self.table["metadata-location"] = format!("{folder}/metadata/{:05}-mock.metadata.json", self.commits).into();
    }
}

fn is_met(requirement: &Value, metadata: &Value) -> bool {
    match requirement["type"].as_str() {
        Some("assert-table-uuid") => requirement["uuid"] == metadata["table-uuid"],
        Some("assert-current-schema-id") => requirement["current-schema-id"] == metadata["current-schema-id"],
        Some("assert-ref-snapshot-id") => {
            requirement["snapshot-id"] == metadata["refs"][requirement["ref"].as_str().expect("a name")]["snapshot-id"]
        }
        _ => panic!("the mock cannot check {requirement}"),
    }
}

fn apply(update: &Value, metadata: &mut Value) {
    match update["action"].as_str() {
        Some("add-snapshot") => {
            metadata["last-sequence-number"] = update["snapshot"]["sequence-number"].clone();
            metadata["snapshots"].as_array_mut().expect("snapshots").push(update["snapshot"].clone());
        }
        Some("set-snapshot-ref") => {
            let name = update["ref-name"].as_str().expect("a name");
            metadata["refs"][name] = json!({"snapshot-id": update["snapshot-id"], "type": update["type"]});
            metadata["current-snapshot-id"] = metadata["refs"]["main"]["snapshot-id"].clone();
        }
        _ => panic!("the mock cannot apply {update}"),
    }
}

impl Server {
    /// A new session that has this server as its catalog `lake`.
    pub(super) async fn client(&self, bucket: &Bucket, properties: &[(&str, &str)]) -> Writer {
        let writer = bucket.writer();
        writer.run(&self.create_catalog(properties)).await;
        writer
    }
}
