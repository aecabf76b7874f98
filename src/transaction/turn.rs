//! The writers of one process take turns at a table, in the order in which they came.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, LazyLock, Weak};

use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::iceberg::TableVersion;

/// By a table's location, and the store that this means.
type Queues = HashMap<(String, usize), Weak<Mutex<()>>>;

static QUEUES: LazyLock<parking_lot::Mutex<Queues>> = LazyLock::new(Default::default);

/// It ends when it is dropped.
pub(super) struct Turn {
    _held: Vec<OwnedMutexGuard<()>>,
}

impl Turn {
    /// In one order for all, so that two transactions cannot wait for each other.
    pub(super) async fn take(tables: &[&TableVersion]) -> Self {
        let key = |table: &&TableVersion| {
            (table.metadata.location.clone(), table.storage.registration(&table.metadata.location))
        };
        let (keys, mut held) = (tables.iter().map(key).collect::<BTreeSet<_>>(), vec![]);
        for key in keys {
            held.push(queue_of(key).lock_owned().await);
        }
        Self { _held: held }
    }
}

fn queue_of(key: (String, usize)) -> Arc<Mutex<()>> {
    let mut queues = QUEUES.lock();
    queues.retain(|_, queue| queue.strong_count() > 0);
    let known = queues.entry(key).or_default();
    known.upgrade().unwrap_or_else(|| {
        let queue = Arc::default();
        *known = Arc::downgrade(&queue);
        queue
    })
}
