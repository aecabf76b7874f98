//! A few statements in a transaction or on a branch, which in the end take effect or do not.

use std::collections::HashSet;

use super::case::{Case, Checked};
use super::statement::{Outcome, Statement};
use super::table::Table;

pub(super) const ENDS: [&str; 4] = ["COMMIT", "ROLLBACK", "fast_forward", "DROP BRANCH"];

pub(super) struct Episode {
    is_transaction: bool,
    steps_left: usize,
    /// A branch shares the table's columns and layout, so dropping it does not undo a change to them.
    has_altered: bool,
    table: Table,
    used_row_ids: HashSet<i128>,
    head: Option<i128>,
}

impl Case {
    pub(super) async fn perhaps_start_episode(&mut self) -> Checked {
        if self.episode.is_some() || !self.episode_random.percent(25) {
            return Ok(());
        }
        let (is_transaction, steps_left) = (self.episode_random.percent(50), self.episode_random.between(1, 4));
        let start: &[&str] = match is_transaction {
            true => &["BEGIN"],
            false => &["ALTER TABLE t CREATE OR REPLACE BRANCH audit", "SET serac.branch = 'audit'"],
        };
        for sql in start {
            self.execute(sql.to_string()).await?;
        }
        let (table, used_row_ids, head) = (self.table.clone(), self.used_row_ids.clone(), self.head);
        self.episode = Some(Episode { is_transaction, steps_left, has_altered: false, table, used_row_ids, head });
        Ok(())
    }

    pub(super) fn is_in_transaction(&self) -> bool {
        self.episode.as_ref().is_some_and(|episode| episode.is_transaction)
    }

    /// After a statement of this `kind`.
    pub(super) async fn perhaps_end_episode(&mut self, kind: &str, was_refused: bool, is_last: bool) -> Checked {
        let Some(episode) = &mut self.episode else { return Ok(()) };
        episode.steps_left -= 1;
        episode.has_altered |= kind.starts_with("ALTER") || kind.ends_with("EVOLUTION");
        let has_failed = was_refused && episode.is_transaction;
        let Some(episode) = self.episode.take_if(|episode| episode.steps_left == 0 || has_failed || is_last) else {
            return Ok(());
        };
        let is_undone =
            has_failed || (self.episode_random.percent(40) && (episode.is_transaction || !episode.has_altered));
        let (kind, sql) = match (episode.is_transaction, is_undone) {
            (true, false) => (ENDS[0], "COMMIT"),
            (true, true) => (ENDS[1], "ROLLBACK"),
            (false, false) => (ENDS[2], "CALL system.fast_forward('t', 'main', 'audit')"),
            (false, true) => (ENDS[3], "ALTER TABLE t DROP BRANCH audit"),
        };
        if is_undone {
            (self.table, self.used_row_ids, self.head) = (episode.table, episode.used_row_ids, episode.head);
        }
        let setting = (!episode.is_transaction).then(|| "RESET serac.branch".into());
        let statement = Statement { setting, ..Statement::new(kind, sql.into(), Outcome::Success) };
        self.check_statement(statement, self.model_rows()).await?;
        // It may have been chosen for a format version that was rolled back.
        self.execute("RESET serac.row_level_mode".into()).await.map(drop)
    }
}
