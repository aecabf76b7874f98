//! INSERT, INSERT OVERWRITE and TRUNCATE.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;

use super::target::WriteTarget;
use crate::ops::one_shot::OneShot;
use crate::ops::operation::{Operation, Target};
use crate::ops::statement::{WriteKind, WriteStatement};
use crate::runtime::SeracOptions;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Insert {
    Append,
    /// Without a choice, `serac.overwrite_mode` says whether only the partitions that get rows are replaced.
    Overwrite {
        is_dynamic: Option<bool>,
    },
    Truncate,
}

impl Insert {
    pub(crate) fn of_sql(overwrites: bool) -> Self {
        if overwrites { Self::Overwrite { is_dynamic: None } } else { Self::Append }
    }
}

impl Operation for Insert {
    fn name(&self) -> &'static str {
        match self {
            Self::Append => "Append",
            Self::Overwrite { .. } => "Overwrite",
            Self::Truncate => "Truncate",
        }
    }

    fn only_adds_rows(&self) -> bool {
        *self == Self::Append
    }

    fn plan(
        &self,
        target: Target,
        rows: Arc<dyn ExecutionPlan>,
        context: &TaskContext,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let setting = SeracOptions::of(context.session_config().options()).dynamic_overwrite;
        let kind = match self {
            Self::Append => WriteKind::Append,
            Self::Overwrite { is_dynamic } if is_dynamic.unwrap_or(setting) => WriteKind::OverwritePartitions,
            Self::Overwrite { .. } => WriteKind::Overwrite,
            Self::Truncate => return Ok(WriteStatement::new(self, WriteKind::Truncate, target).over(vec![])),
        };
        let write = WriteTarget::new(&target.table, false)?.plan(rows, context)?;
        Ok(WriteStatement::new(self, kind, target).over(vec![write]))
    }
}

impl fmt::Display for Insert {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if *self == (Self::Overwrite { is_dynamic: Some(true) }) { ", overwrite_mode=dynamic" } else { "" })
    }
}
