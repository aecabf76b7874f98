//! BEGIN, COMMIT and ROLLBACK, for the one transaction that a session can have.

use std::sync::Arc;

use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::parser::SqlParser;
use crate::transaction::{SessionTransaction, TransactionState};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Control {
    Begin,
    Commit,
    Rollback,
}

impl SqlParser<'_> {
    pub(super) fn transaction_control(&mut self) -> Result<Option<Control>> {
        let control = match () {
            () if self.takes("BEGIN") || self.takes("START TRANSACTION") => Control::Begin,
            () if self.takes("COMMIT") || self.takes("END") => Control::Commit,
            () if self.takes("ROLLBACK") || self.takes("ABORT") => Control::Rollback,
            () => return Ok(None),
        };
        let _ = self.takes("TRANSACTION") || self.takes("WORK");
        match self.peek() {
            Token::EOF => Ok(Some(control)),
            other => {
                not_impl_err!("a transaction has no modes, chains or savepoints, so {other} is not supported here")
            }
        }
    }
}

impl Control {
    pub(super) async fn run(self, context: &SessionContext) -> Result<()> {
        let Some(transaction) = self.switch(context)? else { return Ok(()) };
        let outcome = transaction.commit(&context.task_ctx()).await;
        transaction.end();
        if outcome.is_err() {
            context.state_ref().write().config_mut().options_mut().extensions.insert(SessionTransaction::CommitFailed);
        }
        outcome.map(drop)
    }

    /// Changes the session. Returns the transaction that is to be committed.
    fn switch(self, context: &SessionContext) -> Result<Option<Arc<TransactionState>>> {
        let state = context.state_ref();
        let mut state = state.write();
        let (next, ended) = match (self, SessionTransaction::of(state.config_options())) {
            (Self::Begin, SessionTransaction::Open(_)) => return plan_err!("a transaction is already open"),
            (Self::Begin, _) => (SessionTransaction::Open(TransactionState::begin()), None),
            (Self::Commit, SessionTransaction::Open(transaction)) => {
                (SessionTransaction::None, transaction.check_usable().map(|()| Some(transaction))?)
            }
            (Self::Rollback, SessionTransaction::Open(transaction)) => {
                transaction.end();
                (SessionTransaction::None, None)
            }
            (Self::Rollback, SessionTransaction::CommitFailed) => (SessionTransaction::None, None),
            _ => return plan_err!("no transaction is open; BEGIN opens one"),
        };
        state.config_mut().options_mut().extensions.insert(next);
        Ok(ended)
    }
}
