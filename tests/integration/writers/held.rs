//! A statement that waits at one of its requests, while the test acts as another writer.

use datafusion::common::Result;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use super::store::{Fate, Request};
use super::writer::{PATIENCE, Writer};

pub(super) struct Held {
    statement: JoinHandle<Result<String>>,
    arrivals: mpsc::UnboundedReceiver<oneshot::Sender<()>>,
    /// The request goes on when this is dropped.
    gate: Option<oneshot::Sender<()>>,
}

impl Writer {
    /// Runs `sql` until a chosen request is about to take effect.
    pub(super) async fn hold(&self, sql: &str, is_chosen: impl FnMut(&Request) -> bool + Send + 'static) -> Held {
        self.start(sql, is_chosen, Fate::Delayed).await
    }

    /// Runs `sql` until a chosen request has taken effect.
    pub(super) async fn hold_reply(&self, sql: &str, is_chosen: fn(&Request) -> bool) -> Held {
        self.start(sql, is_chosen, Fate::ReplyDelayed).await
    }

    /// Runs `sql`, and `rivals` get in just before its commit.
    pub(super) async fn overtaken(&self, sql: &str, other: &Self, rivals: &[&str]) -> Result<String> {
        let held = self.hold(sql, Request::is_commit).await;
        for rival in rivals {
            other.run(rival).await;
        }
        held.finish().await
    }

    async fn start(
        &self,
        sql: &str,
        mut is_chosen: impl FnMut(&Request) -> bool + Send + 'static,
        delay: fn(oneshot::Receiver<()>) -> Fate,
    ) -> Held {
        let (announce, arrivals) = mpsc::unbounded_channel();
        self.store.follow(move |request| {
            let (gate, opened) = oneshot::channel();
            if is_chosen(request) && announce.send(gate).is_ok() { delay(opened) } else { Fate::Served }
        });
        let (writer, sql) = (self.clone(), sql.to_owned());
        let mut held =
            Held { statement: tokio::spawn(async move { writer.attempt(&sql).await }), arrivals, gate: None };
        held.advance().await;
        held
    }
}

impl Held {
    /// Goes on to the next chosen request.
    pub(super) async fn advance(&mut self) {
        self.gate = None;
        tokio::select! {
            gate = self.arrivals.recv() => self.gate = gate,
            result = &mut self.statement => panic!("the statement ended before the chosen request: {result:?}"),
        }
    }

    pub(super) async fn finish(self) -> Result<String> {
        drop((self.arrivals, self.gate));
        tokio::time::timeout(PATIENCE, self.statement).await.expect("no hang").expect("no panic")
    }

    /// Drops the statement, as a client that goes away does.
    pub(super) async fn cancel(self) {
        self.statement.abort();
        drop(self.arrivals);
        assert!(self.statement.await.is_err_and(|error| error.is_cancelled()));
    }
}

/// Chooses the request with this index among those that count.
pub(super) fn nth(index: usize, counts: fn(&Request) -> bool) -> impl FnMut(&Request) -> bool + Send {
    let mut indexes = 0..;
    move |request| counts(request) && indexes.next() == Some(index)
}
