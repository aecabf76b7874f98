//! Which file each row of a write goes to.
//!
//! Cuts chosen on a sample divide the rows' keys into pieces. A file is one or more pieces, and so is a range, which is
//! what gets sorted in memory.

use datafusion::arrow::array::{ArrayRef, BinaryArray, UInt32Array, UInt64Array};
use datafusion::common::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::keying::{FittedCurve, KeySample, Keying, slots};
use super::spec::Order;
use crate::layout::cells::Cells;
use crate::layout::keys::{Boundaries, sorted_keys};
use crate::layout::queries::{CellBuilder, Space};

/// How far, as a share of a file, a cut may move to keep equal keys together.
const CUT_TOLERANCE: f64 = 0.1;
/// A file may be planned this much over its target, where the choice is that or a small one.
const MOST_OVERSIZE: f64 = 1.2;
/// The bytes of a `u32` and of a `u64` in the row format.
const CELL_BYTES: usize = 5;
const ORDINAL_BYTES: usize = 9;

#[derive(Serialize, Deserialize)]
pub(crate) struct Layout {
    keying: Keying,
    /// The least key of each piece but the first.
    cuts: Boundaries,
    pieces: Vec<Piece>,
    /// The output partition of each range.
    pub(crate) outputs: Vec<usize>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Piece {
    file: u32,
    range: u32,
}

/// In rows of the input.
pub(super) struct Sizes {
    pub(super) file: f64,
    pub(super) range: f64,
}

pub(crate) struct Routed {
    pub(crate) ranges: Vec<u32>,
    pub(crate) files: UInt32Array,
    pub(crate) keys: BinaryArray,
}

impl Layout {
    pub(super) fn new(
        order: &Order,
        mut keying: Keying,
        sample: &KeySample,
        sizes: &Sizes,
        outputs: usize,
    ) -> Result<Self> {
        let points = sample.ordinals.len();
        let points_per_row = points as f64 / sample.input_rows.max(1) as f64;
        let file_count = |points: usize| {
            let files = points as f64 / (sizes.file * points_per_row);
            (files.round().max((files / MOST_OVERSIZE).ceil()) as usize).clamp(1, points)
        };
        let (partition_columns, columns) = sample.columns.split_at(keying.partition_columns);
        let partitions = keying.partitions(partition_columns, points)?;
        let groups = partitions.groups(points);
        let has_cells = matches!(keying.curve, FittedCurve::Cells(..));
        let (ordinals, divided) =
            (sample.ordinals.values(), groups.iter().filter(|(_, rows)| file_count(rows.len()) > 1));
        match (&keying.curve, order) {
            _ if divided.clone().next().is_none() => {}
            (_, Order::ForQueries { workload, cuts, .. }) => {
                let space = Space::new(columns, workload, cuts.as_deref())?;
                let builder = CellBuilder::new(&space, workload, columns, ordinals)?;
                let cells = |rows: &Vec<usize>| builder.cells(rows, file_count(rows.len()));
                keying.cells = divided.map(|(partition, rows)| ((*partition).into(), cells(rows))).collect();
            }
            (FittedCurve::Cells(ranks, _), _) => {
                let slots = slots(ranks, columns)?;
                for (partition, rows) in divided {
                    let cells = Cells::balanced(ranks, &slots, ordinals, rows, file_count(rows.len()))?;
                    keying.cells.push(((*partition).into(), cells));
                }
            }
            _ => {}
        }
        keying.split_columns = keying.cells.iter().flat_map(|(_, cells)| cells.columns()).unique().collect();

        let keys = keying.keys(&sample.columns, &sample.ordinals)?;
        let mut planner = PiecePlanner {
            range_points: (sizes.range * points_per_row).max(1.0),
            points,
            outputs,
            ..PiecePlanner::default()
        };
        for (partition, rows) in &groups {
            let sorted = sorted_keys(rows.iter().map(|row| keys.row(*row).data()));
            let cell_end = partition.len() + CELL_BYTES;
            if has_cells {
                for (index, cell) in sorted.chunk_by(|a, b| a[..cell_end] == b[..cell_end]).enumerate() {
                    planner.add_file(if index == 0 { partition } else { &cell[0][..cell_end] }, cell);
                }
            } else {
                for (start, end) in file_edges(&sorted, file_count(sorted.len())).into_iter().tuple_windows() {
                    planner.add_file(
                        if start == 0 { partition } else { shortest_cut(sorted[start - 1], sorted[start]) },
                        &sorted[start..end],
                    );
                }
            }
        }
        let PiecePlanner { cuts, mut pieces, mut range_outputs, .. } = planner;
        pieces.resize(pieces.len().max(1), Piece::default());
        range_outputs.resize(range_outputs.len().max(1), 0);
        let cuts = Boundaries::new(cuts.into_iter().skip(1));
        Ok(Self { keying, cuts, pieces, outputs: range_outputs })
    }

    pub(crate) fn file_count(&self) -> usize {
        self.pieces.last().map_or(0, |piece| piece.file as usize + 1)
    }

    pub(crate) fn route(&self, key_columns: &[ArrayRef], ordinals: &UInt64Array) -> Result<Routed> {
        let keys = self.keying.keys(key_columns, ordinals)?;
        let pieces = keys.iter().map(|key| self.pieces[self.cuts.count_up_to(key.data())]);
        let (ranges, files): (Vec<_>, Vec<_>) = pieces.map(|piece| (piece.range, piece.file)).unzip();
        Ok(Routed { ranges, files: files.into(), keys: keys.try_into_binary()? })
    }
}

/// The file of each row of a sample, if its table were written as about `files` files. `key_columns` are the partition
/// values, then the columns of the order.
pub(crate) fn planned_files(order: &Order, key_columns: &[ArrayRef], files: f64) -> Result<Vec<u32>> {
    let rows = key_columns[0].len() as u64;
    let sample = KeySample { columns: key_columns.into(), ordinals: (0..rows).collect(), input_rows: rows };
    let sizes = Sizes { file: rows as f64 / files, range: rows as f64 };
    let layout = Layout::new(order, Keying::new(order, &sample, files as usize)?, &sample, &sizes, 1)?;
    Ok(layout.route(key_columns, &sample.ordinals)?.files.values().to_vec())
}

fn without_ordinal(key: &[u8]) -> &[u8] {
    &key[..key.len() - ORDINAL_BYTES]
}

/// A cut that keeps all the rows of a key together, unless it falls among them.
fn shortest_cut<'a>(before: &[u8], after: &'a [u8]) -> &'a [u8] {
    if without_ordinal(before) == without_ordinal(after) { after } else { without_ordinal(after) }
}

/// Where each of `count` files starts in `sorted`, then its length.
fn file_edges(sorted: &[&[u8]], count: usize) -> Vec<usize> {
    let tolerance = (sorted.len() as f64 / count as f64 * CUT_TOLERANCE) as usize;
    let edge = |file: usize| {
        let even = sorted.len() * file / count;
        let Some(key) = sorted.get(even).map(|key| without_ordinal(key)) else { return even };
        let run = [
            sorted.partition_point(|other| without_ordinal(other) < key),
            sorted.partition_point(|other| without_ordinal(other) <= key),
        ];
        run.into_iter()
            .filter(|edge| edge.abs_diff(even) <= tolerance)
            .min_by_key(|edge| edge.abs_diff(even))
            .unwrap_or(even)
    };
    (0..=count).map(edge).dedup().collect()
}

#[derive(Default)]
struct PiecePlanner<'a> {
    range_points: f64,
    points: usize,
    outputs: usize,
    cuts: Vec<&'a [u8]>,
    pieces: Vec<Piece>,
    range_outputs: Vec<usize>,
    points_planned: usize,
    points_in_range: usize,
}

impl<'a> PiecePlanner<'a> {
    fn add_file(&mut self, cut: &'a [u8], keys: &[&'a [u8]]) {
        let file = self.pieces.last().map_or(0, |piece| piece.file + 1);
        let output = (self.points_planned + keys.len() / 2) * self.outputs / self.points;
        let piece_points = keys.len().div_ceil((keys.len() as f64 / self.range_points).ceil() as usize);
        for (index, piece) in keys.chunks(piece_points).enumerate() {
            if self.range_outputs.last() != Some(&output)
                || (self.points_in_range + piece.len()) as f64 > self.range_points
            {
                self.range_outputs.push(output);
                self.points_in_range = 0;
            }
            self.points_in_range += piece.len();
            self.cuts.push(if index == 0 { cut } else { piece[0] });
            self.pieces.push(Piece { file, range: self.range_outputs.len() as u32 - 1 });
        }
        self.points_planned += keys.len();
    }
}
