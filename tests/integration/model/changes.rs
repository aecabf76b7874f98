//! What `table_changes` must say of one statement.

use itertools::Itertools;

use super::case::{Case, Checked, Rows};
use super::value::Value;

impl Case {
    /// Applied to `rows`, which the table had at the last check, the changes since then give the model's rows.
    pub(super) async fn check_changes(&mut self, mut rows: Rows) -> Checked {
        let from = self.head.map_or("NULL".into(), |id| id.to_string());
        let changes = self.execute(format!("SELECT * FROM table_changes('t', {from})")).await?;
        let width = self.table.columns.len();
        let is = |change: &Vec<Value>, kind: &str| change[width] == Value::Text(kind.into());
        let (added, removed): (Vec<_>, Vec<_>) =
            changes.iter().partition(|change| is(change, "insert") || is(change, "update_postimage"));
        let count = |kind| changes.iter().filter(|change| is(change, kind)).count();
        if count("update_preimage") != count("update_postimage") {
            return Err("table_changes gives half of an update".into());
        }
        // In v3 an equal row may be another row, with another id.
        let is_carried = |old: &&Vec<Value>| added.iter().any(|new| new[..width] == old[..width]);
        if let Some(carried) = removed.iter().copied().find(is_carried).filter(|_| self.table.version < 3) {
            return Err(format!("table_changes gives a row that was only carried\n{carried:?}"));
        }
        for change in removed {
            let at = rows.iter().position(|row| *row == change[..width]);
            rows.swap_remove(at.ok_or_else(|| format!("table_changes removes a row that was not there\n{change:?}"))?);
        }
        rows.extend(added.iter().map(|change| change[..width].to_vec()));
        self.compare(self.table.rows.iter(), rows).map_err(|fault| format!("by table_changes, {fault}"))?;
        // Commits without changes may lie after it, and are read again.
        if let Ok(Value::Number(id)) = changes.iter().map(|change| &change[width + 1]).all_equal_value() {
            self.head = Some(*id);
        } else if !changes.is_empty() {
            return Err("table_changes gives one statement's rows to several commits".into());
        }
        self.passed("(checks of table_changes)")
    }
}
