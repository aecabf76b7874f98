//! The writers of one process take turns at a table, in the order in which they came.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Weak};

use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::iceberg::TableVersion;

/// By a table's location, and the store that this means.
type Queues = HashMap<(String, usize), Weak<Mutex<()>>>;

static QUEUES: LazyLock<parking_lot::Mutex<Queues>> = LazyLock::new(Default::default);

/// It ends when it is dropped.
pub(super) struct Turn {
    _held: OwnedMutexGuard<()>,
}

impl Turn {
    pub(super) async fn take(table: &TableVersion) -> Self {
        Self { _held: queue_of(table).lock_owned().await }
    }
}

fn queue_of(table: &TableVersion) -> Arc<Mutex<()>> {
    let (location, mut queues) = (&table.metadata.location, QUEUES.lock());
    queues.retain(|_, queue| queue.strong_count() > 0);
    let known = queues.entry((location.clone(), table.storage.registration(location))).or_default();
    known.upgrade().unwrap_or_else(|| {
        let queue = Arc::default();
        *known = Arc::downgrade(&queue);
        queue
    })
}
