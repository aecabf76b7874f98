//! A session with its own connection to a bucket.

use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::common::Result;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_serac::{CommitConflict, ErrorKind, SeracContext};
use itertools::Itertools;
use url::Url;

use super::bucket::Bucket;
use super::store::ScriptedStore;
use crate::support::Lake;

/// Only a hang takes this long.
pub(super) const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub(super) struct Writer {
    lake: Arc<Lake>,
    pub(super) store: ScriptedStore,
}

impl Writer {
    pub(super) fn new(bucket: &Bucket) -> Self {
        let lake = Lake::with(SessionConfig::new().with_target_partitions(2), Arc::default());
        let store = ScriptedStore::over(Arc::clone(&bucket.files));
        lake.context.register_object_store(&Url::parse(bucket.url).expect("a URL"), Arc::new(store.clone()));
        lake.context.register_warehouse("datafusion", bucket.url).expect("a usable warehouse");
        Self { lake: Arc::new(lake), store }
    }

    pub(super) async fn with_reruns(self, reruns: usize) -> Self {
        self.run(&format!("SET serac.conflict_reruns = {reruns}")).await;
        self
    }

    pub(super) fn context(&self) -> &SessionContext {
        &self.lake.context
    }

    pub(super) async fn run(&self, sql: &str) -> String {
        Box::pin(self.lake.run(sql)).await
    }

    pub(super) async fn attempt(&self, sql: &str) -> Result<String> {
        Ok(Box::pin(self.lake.rows(sql)).await?.iter().map(|row| row.join(" ")).join(", "))
    }

    /// Each as `id:n`. They are sorted here, since planning a sort is slow in a dev build.
    pub(super) async fn rows(&self, table: &str) -> String {
        let rows = self.run(&format!("SELECT id, n FROM {table}")).await;
        rows.split(", ").map(|row| row.replace(' ', ":")).sorted().join(" ")
    }
}

/// Waits for the tasks that clean up after a statement.
pub(super) async fn settle() {
    let start = Instant::now();
    while tokio::runtime::Handle::current().metrics().num_alive_tasks() > 0 {
        assert!(start.elapsed() < PATIENCE, "a task outlives its statement");
        tokio::task::yield_now().await;
    }
}

/// Returns the message.
#[track_caller]
pub(super) fn assert_error(result: Result<String>, words: &str) -> String {
    let message = result.expect_err(words).to_string();
    assert!(message.contains(words), "expected '{words}' in: {message}");
    message
}

#[track_caller]
pub(super) fn assert_conflict(result: Result<String>) {
    let error = result.expect_err("a conflict");
    assert!(CommitConflict::find(&error).is_some(), "not a conflict: {error}");
    assert_eq!(ErrorKind::of(&error), ErrorKind::Conflict, "{error}");
}

/// A program would run the statement again if it were told of a conflict.
#[track_caller]
pub(super) fn assert_unknown(result: Result<String>) {
    assert!(result.as_ref().err().and_then(CommitConflict::find).is_none(), "{result:?}");
    assert_eq!(result.as_ref().err().map(ErrorKind::of), Some(ErrorKind::OutcomeUnknown), "{result:?}");
    assert_error(result, "outcome of the commit is unknown");
}
