//! Dividing a scan's files between its partitions.

use std::ops::Range;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::iceberg::{Field, LiveFile, reserved};
use crate::storage::SMALL_FILE_BYTES;

/// What opening a file costs, in bytes read.
const OPEN_COST: u64 = 32 << 10;
/// A scan is not divided into parts that cost less.
const SMALLEST_PART: u64 = 1 << 20;

const SMALLEST_PIECE: u64 = 4 << 20;
const MOST_PIECES: u64 = 32;
const BYTES_PER_VALUE: usize = 24;

/// The row groups of a file that start in some of its bytes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FileTask {
    pub(super) file: LiveFile,
    pub(super) bytes: Range<u64>,
}

impl FileTask {
    /// In pieces that can be fetched while those before them are decoded.
    pub(super) fn pieces(&self) -> Vec<Self> {
        let least = SMALLEST_PIECE.max(self.file.file.size / MOST_PIECES);
        let mut cuts = vec![self.bytes.start];
        for offset in self.file.file.split_offsets.iter().flatten().map(|offset| *offset as u64).sorted() {
            if cuts.last().is_some_and(|last| (last.saturating_add(least)..self.bytes.end).contains(&offset)) {
                cuts.push(offset);
            }
        }
        let bounds = cuts.into_iter().chain([self.bytes.end]).tuple_windows();
        bounds.map(|(start, end)| Self { file: self.file.clone(), bytes: start..end }).collect()
    }

    /// About the memory that it takes once its first batch of `fields` is there.
    pub(super) fn bytes_held(&self, fields: &[Field], batch_size: usize) -> usize {
        let file = &self.file.file;
        let column = |field: &Field| u64::try_from(file.metrics.get(&field.id)?.size?).ok();
        let stored =
            fields.iter().filter(|field| !matches!(field.id, reserved::FILE | reserved::FILE_ID | reserved::POSITION));
        let columns =
            stored.map(column).try_fold(0u64, |sum, size| Some(sum.saturating_add(size?))).unwrap_or(file.size);
        let groups = file.split_offsets.as_ref().map_or(1, Vec::len).max(1) as u64;
        let fetched = (columns.min(file.size) / groups + file.size.min(SMALL_FILE_BYTES)).min(file.size);
        fetched.min(u32::MAX.into()) as usize
            + fields.len() * BYTES_PER_VALUE * batch_size.min(file.record_count as usize)
    }
}

/// Cuts the files, oldest first, into at most `partitions` runs of about equal cost.
pub(super) fn divide(mut files: Vec<LiveFile>, partitions: usize) -> Vec<Vec<FileTask>> {
    files.sort_by_key(|file| file.sequence_number);
    let total: u64 = files.iter().map(|file| file.file.size + OPEN_COST).sum();
    let count = (total / SMALLEST_PART).clamp(1, partitions.max(1) as u64);
    let mut parts: Vec<Vec<FileTask>> = vec![vec![]; count as usize];
    let mut before = 0;
    for file in files {
        let size = file.file.size;
        // The ranges cover the file whatever its offsets claim, so each row group is in one.
        let offsets = file.file.split_offsets.iter().flatten().map(|offset| *offset as u64);
        let cuts = offsets.filter(|offset| (1..size).contains(offset)).sorted().dedup().skip(1);
        for (start, end) in [0].into_iter().chain(cuts).chain([size]).tuple_windows() {
            let middle = u128::from(before + OPEN_COST / 2 + start.midpoint(end));
            let part = &mut parts[(middle * u128::from(count) / u128::from(total)) as usize];
            match part.last_mut() {
                Some(task) if task.file.id == file.id => task.bytes.end = end,
                _ => part.push(FileTask { file: file.clone(), bytes: start..end }),
            }
        }
        before += size + OPEN_COST;
    }
    parts.retain(|part| !part.is_empty());
    if parts.is_empty() { vec![vec![]] } else { parts }
}
