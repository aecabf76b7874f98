//! Telling, among the rows that a commit removed and added, which were carried and which updated.

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, make_comparator};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::Int8Type;
use datafusion::common::Result;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use hashbrown::HashMap;
use itertools::Itertools;

use crate::iceberg::column_at;

const HASH: RandomState = RandomState::with_seed(0x0c4a_26e5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ChangeType {
    Insert = 0,
    Delete = 1,
    UpdatePreimage = 2,
    UpdatePostimage = 3,
}

impl ChangeType {
    /// By their numbers.
    pub(super) const NAMES: [&str; 4] = ["insert", "delete", "update_preimage", "update_postimage"];
}

/// One way to recognise a row. The last column of its batches has [`ChangeType::Insert`] or [`ChangeType::Delete`].
pub(super) struct Pairing {
    /// Each is a column's index, then those in structs. Without any, a row is known only by all its values.
    pub(super) keys: Vec<Vec<usize>>,
    /// The number of leading columns that hold the row's values.
    pub(super) values: usize,
}

/// Indexes of rows.
pub(super) struct Paired {
    /// Each before and after.
    pub(super) updated: Vec<(u32, u32)>,
    pub(super) unpaired: Vec<u32>,
}

impl Pairing {
    /// Equal for two rows that may be paired.
    pub(super) fn hashes(&self, rows: &RecordBatch) -> Result<Vec<u64>> {
        let keys = self.keys_of(rows)?;
        hashes(if keys.is_empty() { &rows.columns()[..self.values] } else { &keys }, rows.num_rows())
    }

    pub(super) fn pair(&self, rows: &RecordBatch) -> Result<Paired> {
        let types = rows.column(rows.num_columns() - 1).as_primitive::<Int8Type>().values();
        let (mut old, mut new): (Vec<_>, Vec<_>) =
            (0..rows.num_rows() as u32).partition(|row| types[*row as usize] == ChangeType::Delete as i8);
        let keys = self.keys_of(rows)?;
        take_equal(&[&keys[..], &rows.columns()[..self.values]].concat(), &mut old, &mut new)?;
        let updated = if keys.is_empty() { vec![] } else { take_equal(&keys, &mut old, &mut new)? };
        Ok(Paired { updated, unpaired: [old, new].concat() })
    }

    fn keys_of(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        self.keys.iter().map(|indexes| column_at(rows, indexes)).collect()
    }
}

fn hashes(columns: &[ArrayRef], rows: usize) -> Result<Vec<u64>> {
    let mut hashes = vec![0; rows];
    create_hashes(columns, &HASH, &mut hashes)?;
    Ok(hashes)
}

/// Takes out pairs of an old and a new row that are equal in all of `columns`. NULL equals NULL, and floats go by their bits.
fn take_equal(columns: &[ArrayRef], old: &mut Vec<u32>, new: &mut Vec<u32>) -> Result<Vec<(u32, u32)>> {
    if old.is_empty() || new.is_empty() {
        return Ok(vec![]);
    }
    let rows = columns.first().map_or(0, |column| column.len());
    let hashes = hashes(columns, rows)?;
    let typed = columns.iter().filter(|column| !column.data_type().is_null());
    let comparators: Vec<_> =
        typed.map(|column| make_comparator(column, column, SortOptions::default())).try_collect()?;
    let are_equal = |a: u32, b: u32| comparators.iter().all(|compare| compare(a as usize, b as usize).is_eq());

    // The old rows of one hash form a chain.
    let (mut first, mut next) = (HashMap::with_capacity(old.len()), vec![None; rows]);
    for row in old.iter().rev() {
        next[*row as usize] = first.insert(hashes[*row as usize], Some(*row)).flatten();
    }
    let (mut pairs, mut is_taken) = (vec![], vec![false; rows]);
    new.retain(|row| {
        let Some(head) = first.get_mut(&hashes[*row as usize]) else { return true };
        let (mut before, mut candidate) = (None::<u32>, *head);
        while let Some(other) = candidate.filter(|other| !are_equal(*other, *row)) {
            (before, candidate) = (Some(other), next[other as usize]);
        }
        let Some(equal) = candidate else { return true };
        let after = next[equal as usize];
        *before.map_or(head, |before| &mut next[before as usize]) = after;
        is_taken[equal as usize] = true;
        pairs.push((equal, *row));
        false
    });
    old.retain(|row| !is_taken[*row as usize]);
    Ok(pairs)
}
