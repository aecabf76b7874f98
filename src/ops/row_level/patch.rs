//! Putting an update's new values into a file's rows as they stream past.

use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{interleave, nullif};
use datafusion::arrow::datatypes::Int64Type;
use datafusion::common::{Result, internal_err};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use itertools::Itertools;

use super::marks::{CHANGE_COLUMNS, POSITION_COLUMN, WINDOW_ROWS};
use super::statement::RowLevel;
use crate::runtime::{Buckets, buckets, reserve};

pub(super) struct Patcher {
    /// Each assigned column's index in the table and in the patches.
    columns: Vec<(usize, usize)>,
    /// Likewise for the columns whose old values the patches carry.
    carried: Vec<(usize, usize)>,
    has_lineage: bool,
    waiting: Buckets<u64>,
    window: Option<u64>,
    patches: Vec<RecordBatch>,
    /// The window's unused patches, last first: a position, a batch and a row.
    order: Vec<(i64, usize, usize)>,
    memory: MemoryReservation,
}

impl Patcher {
    pub(super) fn new(statement: &RowLevel, patches: Buckets<u64>, context: &TaskContext) -> Self {
        let given = statement.rows.given.iter().enumerate().map(|(at, column)| (*column, CHANGE_COLUMNS + at));
        Self {
            columns: given.clone().filter(|(column, _)| statement.rows.assigned.contains(column)).collect(),
            carried: given.filter(|(column, _)| statement.rows.carried.contains(column)).collect(),
            has_lineage: statement.target.table.metadata.format_version >= 3,
            waiting: patches,
            window: None,
            patches: vec![],
            order: vec![],
            memory: reserve(context, "updated values"),
        }
    }

    /// For rows that all have a patch: the table's columns that the patches will supply.
    pub(super) fn supply_all(&mut self) -> impl Iterator<Item = usize> {
        self.columns.append(&mut self.carried);
        self.columns.iter().map(|(column, _)| *column)
    }

    /// Splits a file's rows where the window changes, since [`Self::apply`] takes one at a time.
    pub(super) fn windows(positions: &[i64]) -> impl Iterator<Item = std::ops::Range<usize>> {
        let mut start = 0;
        std::iter::from_fn(move || {
            let window = *positions.get(start)? as u64 / WINDOW_ROWS;
            let rows = start..positions.partition_point(|position| *position as u64 / WINDOW_ROWS <= window);
            start = rows.end;
            Some(rows)
        })
    }

    /// The rows with their new values, except in the columns that are `left_alone`. `None` if none has any.
    pub(super) fn apply(
        &mut self,
        rows: &RecordBatch,
        positions: &[i64],
        left_alone: &[usize],
    ) -> Result<Option<RecordBatch>> {
        self.load(positions[0] as u64 / WINDOW_ROWS)?;
        if self.order.last().is_none_or(|(next, ..)| *next > positions[positions.len() - 1]) {
            return Ok(None);
        }
        let mut source_of = |(row, position): (usize, &i64)| match self.order.pop_if(|(next, ..)| next == position) {
            Some((_, batch, row)) => (batch + 1, row),
            None => (0, row),
        };
        let sources = positions.iter().enumerate().map(&mut source_of).collect_vec();
        let mut columns = rows.columns().to_vec();
        for (column, patch) in self.columns.iter().filter(|(column, _)| !left_alone.contains(column)) {
            let new_values = self.patches.iter().map(|batch| batch.column(*patch).as_ref());
            let arrays: Vec<&dyn Array> = [rows.column(*column).as_ref()].into_iter().chain(new_values).collect();
            columns[*column] = interleave(&arrays, &sources)?;
        }
        // NULL makes a row inherit the sequence number of the commit.
        if let Some(last_updated) = columns.last_mut().filter(|_| self.has_lineage) {
            let changed = BooleanArray::new(BooleanBuffer::collect_bool(sources.len(), |row| sources[row].0 > 0), None);
            *last_updated = nullif(last_updated, &changed)?;
        }
        Ok(Some(RecordBatch::try_new(Arc::clone(rows.schema_ref()), columns)?))
    }

    /// Keeps those of `columns` in which the rows' new values are the old ones, bit for bit. Each row must have a patch.
    pub(super) fn retain_unchanged(
        &mut self,
        rows: &RecordBatch,
        positions: &[i64],
        columns: &mut Vec<usize>,
    ) -> Result<()> {
        self.pass_over(positions[0] as u64)?;
        let source_of = |position: &i64| match self.order.pop() {
            Some((next, batch, row)) if next == *position => Ok((batch, row)),
            _ => internal_err!("the row at {position} has no new values"),
        };
        let sources: Vec<_> = positions.iter().map(source_of).try_collect()?;
        let mut unchanged = vec![];
        for (column, patch) in self.columns.iter().filter(|(column, _)| columns.contains(column)) {
            let arrays = self.patches.iter().map(|batch| batch.column(*patch).as_ref()).collect_vec();
            unchanged.extend((&interleave(&arrays, &sources)? == rows.column(*column)).then_some(*column));
        }
        *columns = unchanged;
        Ok(())
    }

    /// Forgets the patches of the rows before `end`.
    pub(super) fn pass_over(&mut self, end: u64) -> Result<()> {
        let window = end / WINDOW_ROWS;
        self.waiting = self.waiting.split_off(&window);
        if self.window != Some(window) {
            self.order.clear();
        }
        self.load(window)?;
        while self.order.pop_if(|(next, ..)| (*next as u64) < end).is_some() {}
        Ok(())
    }

    /// Whether every new value has found its row.
    pub(super) fn is_done(&self) -> bool {
        self.waiting.is_empty() && self.order.is_empty()
    }

    fn load(&mut self, window: u64) -> Result<()> {
        if self.window.replace(window) == Some(window) || !self.order.is_empty() {
            return Ok(());
        }
        self.patches = buckets::load(&self.waiting.remove(&window).unwrap_or_default(), &self.memory)?;
        for (batch, patches) in self.patches.iter().enumerate() {
            let positions = patches.column(POSITION_COLUMN).as_primitive::<Int64Type>().values();
            self.order.extend(positions.iter().enumerate().map(|(row, position)| (*position, batch, row)));
        }
        // The patches often come as a few ascending runs, which this sort only merges.
        self.order.sort_by_key(|(position, ..)| *position);
        self.order.reverse();
        Ok(())
    }
}
