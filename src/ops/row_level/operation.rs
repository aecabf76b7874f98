//! DELETE, UPDATE and MERGE, given the rows that they change.

use std::fmt;
use std::sync::Arc;

use datafusion::common::{Result, plan_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;

use super::statement::{ChangedRows, RowLevel};
use crate::iceberg::{RowLevelKind, TableMetadata};
use crate::ops::one_shot::OneShot;
use crate::ops::operation::{Operation, Target};
use crate::ops::statement::{WriteKind, WriteStatement};
use crate::ops::write::WriteTarget;
use crate::runtime::{ModeChoice, RowLevelOperationMode, SeracOptions};

#[derive(Debug)]
pub(crate) struct RowLevelOperation {
    pub(crate) kind: RowLevelKind,
    pub(crate) rows: ChangedRows,
    /// It wins over the session's and the table's.
    pub(crate) mode: Option<RowLevelOperationMode>,
    /// The source's columns that `SET *` and `INSERT *` pass over.
    pub(crate) unused_columns: Vec<String>,
}

impl Operation for RowLevelOperation {
    fn name(&self) -> &'static str {
        match self.kind {
            // Only the overwrite of some rows both deletes and inserts.
            RowLevelKind::Delete if !self.rows.given.is_empty() => "Overwrite",
            RowLevelKind::Delete => "Delete",
            RowLevelKind::Update => "Update",
            RowLevelKind::Merge => "Merge",
        }
    }

    fn plan(
        &self,
        target: Target,
        rows: Arc<dyn ExecutionPlan>,
        context: &TaskContext,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let metadata = &target.table.metadata;
        let (mode, mode_source) = self.choose_mode(metadata, &SeracOptions::of(context.session_config().options()))?;
        let new_rows = WriteTarget::new(&target.table, metadata.format_version >= 3)?;
        let edit = RowLevel { target: new_rows, mode, mode_source, rows: self.rows.clone() }.over(vec![rows]);
        Ok(WriteStatement::new(self, WriteKind::RowLevel(self.kind, mode), target)
            .leaving_unused(self.unused_columns.clone())
            .over(vec![edit]))
    }
}

impl RowLevelOperation {
    /// The mode, and the setting or property that it came from.
    fn choose_mode(&self, metadata: &TableMetadata, options: &SeracOptions) -> Result<(ModeChoice, String)> {
        let own = self.mode.map(|mode| (ModeChoice::Fixed(mode), "the caller".into()));
        let setting = own.or(options.row_level_mode.map(|mode| (mode, "serac.row_level_mode".into())));
        match setting.or(metadata.row_level_mode(self.kind)?).unwrap_or((ModeChoice::COPY_ON_WRITE, "default".into())) {
            (ModeChoice::Auto, _) if metadata.format_version == 1 => {
                Ok((ModeChoice::COPY_ON_WRITE, "format-version".into()))
            }
            (ModeChoice::MERGE_ON_READ, source) if metadata.format_version == 1 => plan_err!(
                "{source} asks for merge-on-read, which format version 1 lacks; upgrade with ALTER TABLE … SET TBLPROPERTIES ('format-version' = '2')"
            ),
            chosen => Ok(chosen),
        }
    }
}

impl fmt::Display for RowLevelOperation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.mode.iter().try_for_each(|mode| write!(f, ", mode={mode}"))
    }
}
