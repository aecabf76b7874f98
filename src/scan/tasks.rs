//! Dividing a scan's files between its partitions.

use std::ops::Range;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::iceberg::LiveFile;

/// What opening a file costs, in bytes read.
const OPEN_COST: u64 = 32 << 10;
/// A scan is not divided into parts that cost less.
const SMALLEST_PART: u64 = 1 << 20;

/// The row groups of a file that start in some of its bytes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FileTask {
    pub(super) file: LiveFile,
    pub(super) bytes: Range<u64>,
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
