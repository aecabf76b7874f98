//! Which of a table's rows have been looked at, as its scans state it.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr_common::physical_expr::snapshot_physical_expr;
use itertools::Itertools;
use parking_lot::Mutex;

use super::predicate::to_predicate;
use crate::iceberg::{Field, Predicate};

pub(crate) struct Read {
    /// A row outside it was never looked at.
    pub(crate) rows: Predicate,
    /// Whether it matters if one of the rows has gone, also one that the reader does not change.
    pub(crate) needs_every_row: bool,
}

/// The scans of one table in a statement or a transaction.
#[derive(Debug, Default)]
pub(crate) struct ReadLog(Mutex<Vec<Arc<LoggedScan>>>);

#[derive(Debug)]
pub(super) struct LoggedScan {
    branch: String,
    predicate: Predicate,
    fields: Vec<Field>,
    needs_every_row: bool,
    /// Those that it ran with. Joins fill them in meanwhile.
    pub(super) dynamic_filters: Mutex<Vec<Arc<dyn PhysicalExpr>>>,
}

impl ReadLog {
    pub(super) fn add(
        &self,
        branch: &str,
        predicate: Predicate,
        fields: Vec<Field>,
        needs_every_row: bool,
    ) -> Arc<LoggedScan> {
        let scan = Arc::new(LoggedScan {
            branch: branch.into(),
            predicate,
            fields,
            needs_every_row,
            dynamic_filters: Mutex::default(),
        });
        self.0.lock().push(Arc::clone(&scan));
        scan
    }

    pub(crate) fn branches(&self) -> Vec<String> {
        self.0.lock().iter().map(|scan| &scan.branch).unique().cloned().collect()
    }

    pub(crate) fn reads(&self) -> Result<Vec<Read>> {
        let read = |scan: &Arc<LoggedScan>| {
            let mut conditions = vec![scan.predicate.clone()];
            for filter in scan.dynamic_filters.lock().iter() {
                conditions.push(to_predicate(&snapshot_physical_expr(Arc::clone(filter))?, &scan.fields));
            }
            Ok(Read { rows: Predicate::And(conditions), needs_every_row: scan.needs_every_row })
        };
        self.0.lock().iter().map(read).collect()
    }
}
