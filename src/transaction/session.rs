//! The transaction that `BEGIN` has opened for a whole session, and the session's branch.

use std::any::Any;
use std::sync::Arc;

use datafusion::common::config::{ConfigEntry, ConfigExtension, ConfigOptions, ExtensionOptions};
use datafusion::common::{Result, not_impl_err, plan_err};

use super::state::TransactionState;
use crate::runtime::SeracOptions;
use crate::scan::IcebergProvider;

/// It is kept among the session's settings, since an analyzer rule is shown nothing else.
#[derive(Clone, Debug)]
pub(crate) enum SessionTransaction {
    None,
    Open(Arc<TransactionState>),
    /// It has ended, but a program that answers every error with `ROLLBACK` may send one.
    CommitFailed,
}

impl SessionTransaction {
    pub(crate) fn of(config: &ConfigOptions) -> Self {
        config.extensions.get::<Self>().cloned().unwrap_or(Self::None)
    }

    pub(crate) fn open(config: &ConfigOptions) -> Option<Arc<TransactionState>> {
        if let Self::Open(transaction) = Self::of(config) { Some(transaction) } else { None }
    }
}

/// The table as the session's statements see it.
pub(crate) fn in_session(table: &IcebergProvider, config: &ConfigOptions) -> IcebergProvider {
    let seen = match SessionTransaction::open(config) {
        Some(transaction) => table.seen_through(|| transaction.view(&table.home)),
        None => table.clone(),
    };
    seen.or_on_branch(config.extensions.get::<SeracOptions>().and_then(|options| options.branch.clone()))
}

/// For what no rollback could undo.
pub(crate) fn refuse_in_transaction(config: &ConfigOptions, what: &str) -> Result<()> {
    match SessionTransaction::open(config) {
        Some(_) => not_impl_err!("{what} in a transaction; COMMIT or ROLLBACK first"),
        None => Ok(()),
    }
}

impl ConfigExtension for SessionTransaction {
    const PREFIX: &'static str = "$serac_transaction";
}

impl ExtensionOptions for SessionTransaction {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn cloned(&self) -> Box<dyn ExtensionOptions> {
        Box::new(self.clone())
    }

    fn set(&mut self, key: &str, _value: &str) -> Result<()> {
        plan_err!("unknown setting {key}")
    }

    fn entries(&self) -> Vec<ConfigEntry> {
        vec![]
    }
}
