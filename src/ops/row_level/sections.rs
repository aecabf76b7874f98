//! Which chunks of a rewritten file can be copied.
//!
//! A row group that keeps every row in place has only its changed columns encoded. A feed often sends whole rows in which
//! few values are new, so a column that is set counts as changed only if some value really differs.

use std::ops::Range;

use datafusion::common::{Result, internal_err};
use futures::TryStreamExt;
use itertools::Itertools;
use roaring::RoaringTreemap;

use super::editor::Editor;
use super::patch::Patcher;
use crate::iceberg::{FieldId, LiveFile, reserved};
use crate::ops::reread::positions_in;
use crate::parquet::OldFile;

/// A column that differs at all usually does so in its first rows, and the others then need not be read.
const FIRST_ROWS_COMPARED: usize = 16;
const FEWEST_ROWS_COMPARED_IN_TWO: u64 = 1000;

/// Neighbouring rows that are treated alike.
pub(super) struct Section {
    pub(super) rows: Range<u64>,
    /// With copied columns, it is this one row group.
    pub(super) group: usize,
    pub(super) copied: Vec<FieldId>,
}

pub(super) struct Survey<'a> {
    pub(super) editor: &'a Editor,
    pub(super) file: &'a LiveFile,
    pub(super) patcher: Patcher,
}

impl Survey<'_> {
    /// Empty if the file's row groups cannot be told apart.
    pub(super) async fn sections(
        mut self,
        old: &OldFile,
        deleted: &RoaringTreemap,
        updated: &RoaringTreemap,
        most_group_bytes: usize,
    ) -> Result<Vec<Section>> {
        let (groups, mut sections) = (old.row_groups(), vec![]);
        if self.file.has_equality_deletes() || groups.last().is_none_or(|last| last.end != self.file.file.record_count)
        {
            return Ok(vec![]);
        }
        for (group, rows) in groups.into_iter().enumerate().filter(|(_, rows)| !rows.is_empty()) {
            let positions = positions_in(&rows);
            let can_copy = deleted.is_disjoint(&positions) && old.group_bytes(group) <= most_group_bytes;
            let reusable = if can_copy { old.reusable(group) } else { vec![] };
            sections.push(Section { rows, group, copied: self.unchanged(reusable, positions & updated).await? });
        }
        let join = |a: Section, b: Section| match a.copied.is_empty() && b.copied.is_empty() {
            true => Ok(Section { rows: a.rows.start..b.rows.end, ..a }),
            false => Err((a, b)),
        };
        Ok(sections.into_iter().coalesce(join).collect())
    }

    /// Those of a row group's `reusable` columns that its `updated` rows leave as they are. None, if a row may move.
    async fn unchanged(&mut self, mut reusable: Vec<FieldId>, mut updated: RoaringTreemap) -> Result<Vec<FieldId>> {
        if reusable.is_empty() || updated.is_empty() {
            return Ok(reusable);
        }
        let (statement, fields) = (&self.editor.statement, &self.editor.old.fields);
        let keys = statement.assigned_keys().map(|key| key.path.indexes[0]).collect_vec();
        let is_worth_comparing = |column: &usize| keys.contains(column) || reusable.contains(&fields[*column].id);
        let mut same = statement.rows.assigned.iter().copied().filter(is_worth_comparing).collect_vec();
        let stays = |same: &[usize]| keys.iter().all(|key| same.contains(key));
        if updated.len() >= FEWEST_ROWS_COMPARED_IN_TWO {
            let first: RoaringTreemap = updated.iter().take(FIRST_ROWS_COMPARED).collect();
            updated -= &first;
            self.compare(first, &mut same).await?;
        }
        if stays(&same) {
            self.compare(updated, &mut same).await?;
        }
        if !stays(&same) {
            return Ok(vec![]);
        }
        let changed = statement.rows.assigned.iter().filter(|column| !same.contains(column));
        let changed = changed.map(|column| fields[*column].id).chain([reserved::LAST_UPDATED]).collect_vec();
        reusable.retain(|id| !changed.contains(id));
        self.editor.chunks_found_unchanged.add(same.iter().filter(|own| reusable.contains(&fields[**own].id)).count());
        Ok(reusable)
    }

    /// Keeps those of the columns in `same` that no row at `positions` changes.
    async fn compare(&mut self, positions: RoaringTreemap, same: &mut Vec<usize>) -> Result<()> {
        if same.is_empty() {
            return Ok(());
        }
        let others = self.editor.old.fields.iter().enumerate().filter(|(column, _)| !same.contains(column));
        let (skipped, mut rows_left) = (others.map(|(_, field)| field.id).collect_vec(), positions.len());
        let mut batches = self.editor.old.rows(self.file, positions, &skipped).await?;
        while !same.is_empty()
            && let Some((batch, positions)) = batches.try_next().await?
        {
            rows_left -= positions.len() as u64;
            for window in Patcher::windows(&positions) {
                self.patcher.retain_unchanged(&batch.slice(window.start, window.len()), &positions[window], same)?;
            }
        }
        match same.is_empty() || rows_left == 0 {
            true => Ok(()),
            false => internal_err!("an updated row was not found again in {}", self.file.file.path),
        }
    }
}
