//! Which file each row of a write goes to, and in what order.
//!
//! Every row gets a key: its partition, its cell, its place in the order, and its ordinal in the
//! input. The ordinal makes keys distinct, so that a cut can fall anywhere, and keeps equal rows
//! in the order in which they came. Cuts chosen on a sample divide the keys into pieces. A file
//! is one or more pieces, and so is a range, which is what gets sorted in memory.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BinaryArray, FixedSizeBinaryArray, RecordBatch, UInt32Array, UInt64Array};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::row::Rows;
use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExpr;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::curve::{Curve, Hilbert, interleave_bits};
use crate::distribution::{Boundaries, Cells, RangeIds, Ranks, RowFormat, sorted_keys};
use crate::table::{FieldPath, FileFormat, Transform, column_at};

/// How far, as a share of a file, a cut may move to keep equal keys together.
const CUT_TOLERANCE: f64 = 0.1;
/// A file may be planned this much over its target, where the choice is that or a small one.
const MOST_OVERSIZE: f64 = 1.2;
/// The bytes of a `u32` and of a `u64` in the row format.
const CELL_BYTES: usize = 5;
const ORDINAL_BYTES: usize = 9;

#[derive(Clone, Debug)]
pub(crate) struct LayoutSpec {
    pub(crate) partitioning: Vec<Key>,
    pub(crate) order: Order,
    pub(crate) files: FileCount,
}

#[derive(Clone, Debug)]
pub(crate) enum Key {
    Field(Box<FieldPath>, Transform),
    Expr(Arc<dyn PhysicalExpr>),
}

#[derive(Clone, Debug)]
pub(crate) enum Order {
    Sorted(Vec<(Key, SortOptions)>),
    /// Two or more columns, on a curve other than `sort`.
    Curve {
        curve: Curve,
        columns: Vec<Key>,
        ranges: u32,
    },
}

#[derive(Clone, Debug)]
pub(crate) enum FileCount {
    Exactly(usize),
    OfSize { target: u64, format: Arc<FileFormat> },
}

impl Key {
    pub(super) fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        match self {
            Self::Field(path, transform) => transform.apply(&column_at(batch, &path.indexes)?),
            Self::Expr(expr) => expr.evaluate(batch)?.into_array(batch.num_rows()),
        }
    }
}

impl Order {
    pub(crate) fn clustered(curve: Curve, columns: Vec<Key>, ranges: u32) -> Self {
        match curve == Curve::Sort || columns.len() < 2 {
            true => Self::Sorted(columns.into_iter().map(|key| (key, SortOptions::default())).collect()),
            false => Self::Curve { curve, columns, ranges },
        }
    }

    pub(super) fn keys(&self) -> Vec<&Key> {
        match self {
            Self::Sorted(keys) => keys.iter().map(|(key, _)| key).collect(),
            Self::Curve { columns, .. } => columns.iter().collect(),
        }
    }
}

impl LayoutSpec {
    /// The partition values, then the columns of the order.
    pub(super) fn key_columns(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        self.partitioning.iter().chain(self.order.keys()).map(|key| key.evaluate(batch)).collect()
    }
}

/// A sample of the key columns.
pub(super) struct KeySample {
    pub(super) columns: Vec<ArrayRef>,
    pub(super) ordinals: UInt64Array,
    pub(super) input_rows: u64,
}

/// Gives rows their keys.
#[derive(Serialize, Deserialize)]
pub(super) struct Keying {
    partition_columns: usize,
    partition_format: RowFormat,
    format: RowFormat,
    curve: FittedCurve,
    /// In order of the encoded partitions. Any other partition is one cell.
    cells: Vec<(Box<[u8]>, Cells)>,
}

#[derive(Serialize, Deserialize)]
enum FittedCurve {
    None,
    Balanced(Vec<Ranks>),
    /// With the bits of a Hilbert curve. `None` for Z-order.
    OfRangeIds(Vec<RangeIds>, Option<u32>),
}

impl Keying {
    pub(super) fn new(spec: &LayoutSpec, sample: &KeySample, expected_files: usize) -> Result<Self> {
        let (partitions, columns) = sample.columns.split_at(spec.partitioning.len());
        let ascending = |of: DataType| (of, SortOptions::default());
        let field = |column: &ArrayRef| ascending(column.data_type().clone());
        let (curve, order_fields) = match &spec.order {
            Order::Sorted(keys) => {
                let fields =
                    columns.iter().zip(keys).map(|(column, (_, options))| (column.data_type().clone(), *options));
                (FittedCurve::None, fields.collect())
            }
            Order::Curve { curve: Curve::BalancedHilbert, .. } => {
                let resolution = expected_files.saturating_mul(32).clamp(1024, 30_000);
                let ranks = columns.iter().map(|column| Ranks::new(column, resolution)).try_collect()?;
                (FittedCurve::Balanced(ranks), vec![ascending(DataType::UInt64)])
            }
            Order::Curve { curve, ranges, .. } => {
                let ids = columns.iter().map(|column| RangeIds::from_values(column, *ranges as usize)).try_collect()?;
                let bits = (*curve == Curve::Hilbert).then(|| ranges.ilog2() + 1);
                let width = (bits.unwrap_or(u32::BITS) as usize * columns.len()).div_ceil(8);
                (FittedCurve::OfRangeIds(ids, bits), vec![ascending(DataType::FixedSizeBinary(width as i32))])
            }
        };
        let fields = partitions.iter().map(field).chain([ascending(DataType::UInt32)]).chain(order_fields);
        Ok(Self {
            partition_columns: partitions.len(),
            partition_format: RowFormat::new(partitions.iter().map(field))?,
            format: RowFormat::new(fields.chain([ascending(DataType::UInt64)]))?,
            curve,
            cells: vec![],
        })
    }

    pub(super) fn keys(&self, key_columns: &[ArrayRef], ordinals: &UInt64Array) -> Result<Rows> {
        let (partitions, columns) = key_columns.split_at(self.partition_columns);
        let mut cells = vec![0; ordinals.len()];
        let order: Vec<ArrayRef> = match &self.curve {
            FittedCurve::None => columns.to_vec(),
            FittedCurve::Balanced(ranks) => {
                let slots = slots(ranks, columns)?;
                let partitions = self.partitions(partitions, ordinals.len())?;
                let mut start = 0;
                for (count, partition) in (0..cells.len()).map(|row| partitions.get(row)).dedup_with_count() {
                    if let Ok(found) = self.cells.binary_search_by(|(own, _)| own.as_ref().cmp(partition)) {
                        let (_, tree) = &self.cells[found];
                        (start..start + count)
                            .for_each(|row| cells[row] = tree.cell_of(&slots, row, ordinals.value(row)));
                    }
                    start += count;
                }
                let bits = Cells::coordinate_bits(ranks.len());
                let coordinates = ranks
                    .iter()
                    .zip(&slots)
                    .map(|(ranks, slots)| slots.iter().map(|slot| ranks.coordinate(*slot, bits)).collect_vec());
                let indexes = Hilbert::new(bits, ranks.len())?.index(&slices(&coordinates.collect_vec()))?;
                vec![Arc::new(UInt64Array::from(indexes))]
            }
            FittedCurve::OfRangeIds(ranges, bits) => {
                let ids: Vec<_> = ranges.iter().zip(columns).map(|(ranges, column)| ranges.of(column)).try_collect()?;
                let (width, bytes) = match bits.map(|bits| Hilbert::new(bits, ids.len())).transpose()? {
                    Some(hilbert) => (hilbert.index_width(), hilbert.index_bytes(&slices(&ids))?),
                    None => (4 * ids.len(), interleave_bits(&slices(&ids))?),
                };
                vec![Arc::new(FixedSizeBinaryArray::try_new(width as i32, bytes.into(), None)?)]
            }
        };
        let (cells, ordinals): (ArrayRef, ArrayRef) = (Arc::new(UInt32Array::from(cells)), Arc::new(ordinals.clone()));
        Ok(self.format.converter.convert_columns(&[partitions, &[cells], &order, &[ordinals]].concat())?)
    }

    fn partitions(&self, columns: &[ArrayRef], rows: usize) -> Result<Partitions> {
        let is_partitioned = !columns.is_empty() && rows > 0;
        Ok(Partitions(is_partitioned.then(|| self.partition_format.converter.convert_columns(columns)).transpose()?))
    }
}

/// Each row's encoded partition, which is also how its key starts.
struct Partitions(Option<Rows>);

impl Partitions {
    fn get(&self, row: usize) -> &[u8] {
        self.0.as_ref().map_or(&[], |rows| rows.row(row).data())
    }
}

fn slots(ranks: &[Ranks], columns: &[ArrayRef]) -> Result<Vec<Vec<u16>>> {
    ranks.iter().zip(columns).map(|(ranks, column)| ranks.slots(column)).collect()
}

fn slices(columns: &[Vec<u32>]) -> Vec<&[u32]> {
    columns.iter().map(Vec::as_slice).collect()
}

#[derive(Serialize, Deserialize)]
pub(super) struct Layout {
    keying: Keying,
    /// The least key of each piece but the first.
    cuts: Boundaries,
    pieces: Vec<Piece>,
    /// The output partition of each range.
    pub(super) outputs: Vec<usize>,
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

pub(super) struct Routed {
    pub(super) ranges: Vec<u32>,
    pub(super) files: UInt32Array,
    pub(super) keys: BinaryArray,
}

impl Layout {
    pub(super) fn new(mut keying: Keying, sample: &KeySample, sizes: &Sizes, outputs: usize) -> Result<Self> {
        let points = sample.ordinals.len();
        let points_per_row = points as f64 / sample.input_rows.max(1) as f64;
        let file_count = |points: usize| {
            let files = points as f64 / (sizes.file * points_per_row);
            (files.round().max((files / MOST_OVERSIZE).ceil()) as usize).clamp(1, points)
        };
        let (partition_columns, columns) = sample.columns.split_at(keying.partition_columns);
        let partitions = keying.partitions(partition_columns, points)?;
        let groups = (0..points).into_group_map_by(|row| partitions.get(*row)).into_iter().sorted().collect_vec();
        let has_cells = matches!(keying.curve, FittedCurve::Balanced(_));
        if let FittedCurve::Balanced(ranks) = &keying.curve {
            let slots = slots(ranks, columns)?;
            for (partition, rows) in groups.iter().filter(|(_, rows)| file_count(rows.len()) > 1) {
                let cells = Cells::new(ranks, &slots, sample.ordinals.values(), rows, file_count(rows.len()))?;
                keying.cells.push(((*partition).into(), cells));
            }
        }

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

    pub(super) fn file_count(&self) -> usize {
        self.pieces.last().map_or(0, |piece| piece.file as usize + 1)
    }

    pub(super) fn route(&self, key_columns: &[ArrayRef], ordinals: &UInt64Array) -> Result<Routed> {
        let keys = self.keying.keys(key_columns, ordinals)?;
        let pieces = keys.iter().map(|key| self.pieces[self.cuts.count_up_to(key.data())]);
        let (ranges, files): (Vec<_>, Vec<_>) = pieces.map(|piece| (piece.range, piece.file)).unzip();
        Ok(Routed { ranges, files: files.into(), keys: keys.try_into_binary()? })
    }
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

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Field(path, Transform::Identity) => f.write_str(&path.name()),
            Self::Field(path, transform) => write!(f, "{transform}({})", path.name()),
            Self::Expr(expr) => expr.fmt(f),
        }
    }
}

impl fmt::Display for LayoutSpec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if !self.partitioning.is_empty() {
            write!(f, "partitioned_by=[{}], ", self.partitioning.iter().join(", "))?;
        }
        match &self.order {
            Order::Sorted(keys) => {
                write!(f, "sorted_by=[{}]", keys.iter().map(|(key, options)| format!("{key} {options}")).join(", "))
            }
            Order::Curve { curve, columns, .. } => {
                write!(f, "clustered_by=[{}], curve={curve}", columns.iter().join(", "))
            }
        }
    }
}
