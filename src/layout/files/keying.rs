//! Gives each row of a write its key: its partition, its cell, its place in the order, and its ordinal in the input.
//!
//! The ordinal makes keys distinct, so that a cut can fall anywhere, and keeps equal rows in the order in which they came.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, FixedSizeBinaryArray, UInt32Array, UInt64Array};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::row::Rows;
use datafusion::common::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::spec::Order;
use crate::layout::cells::{Cells, Ranks};
use crate::layout::curve::{Curve, Hilbert, interleave_bits};
use crate::layout::keys::RowFormat;
use crate::layout::queries::Space;
use crate::layout::ranges::RangeIds;

/// Inside a cell for queries, rows follow the curve through so many of the most useful columns.
const ORDERING_COLUMNS: usize = 3;

/// A sample of the key columns.
pub(super) struct KeySample {
    pub(super) columns: Vec<ArrayRef>,
    pub(super) ordinals: UInt64Array,
    pub(super) input_rows: u64,
}

/// Gives rows their keys.
#[derive(Serialize, Deserialize)]
pub(super) struct Keying {
    pub(super) partition_columns: usize,
    partition_format: RowFormat,
    format: RowFormat,
    pub(super) curve: FittedCurve,
    /// In order of the encoded partitions. Any other partition is one cell.
    pub(super) cells: Vec<(Box<[u8]>, Cells)>,
    /// Those that any of the cells are split by.
    pub(super) split_columns: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum FittedCurve {
    None,
    /// With the number of columns, from the first, that order the rows inside a cell.
    Cells(Vec<Ranks>, usize),
    /// With the bits of a Hilbert curve. `None` for Z-order.
    OfRangeIds(Vec<RangeIds>, Option<u32>),
}

impl Keying {
    pub(super) fn new(order: &Order, sample: &KeySample, expected_files: usize) -> Result<Self> {
        let (partitions, columns) = sample.columns.split_at(sample.columns.len() - order.keys().len());
        let ascending = |of: DataType| (of, SortOptions::default());
        let field = |column: &ArrayRef| ascending(column.data_type().clone());
        let (curve, order_fields) = match order {
            Order::Sorted(keys) => {
                let fields =
                    columns.iter().zip(keys).map(|(column, (_, options))| (column.data_type().clone(), *options));
                (FittedCurve::None, fields.collect())
            }
            Order::Curve { curve: Curve::BalancedHilbert, .. } => {
                let resolution = expected_files.saturating_mul(32).clamp(1024, 30_000);
                let ranks = columns.iter().map(|column| Ranks::new(column, resolution)).try_collect()?;
                (FittedCurve::Cells(ranks, columns.len()), vec![ascending(DataType::UInt64)])
            }
            Order::ForQueries { workload, cuts, .. } => {
                let ranks = Space::new(columns, workload, cuts.as_deref())?.ranks;
                (FittedCurve::Cells(ranks, columns.len().min(ORDERING_COLUMNS)), vec![ascending(DataType::UInt64)])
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
            split_columns: vec![],
        })
    }

    pub(super) fn keys(&self, key_columns: &[ArrayRef], ordinals: &UInt64Array) -> Result<Rows> {
        let (partitions, columns) = key_columns.split_at(self.partition_columns);
        let mut cells = vec![0; ordinals.len()];
        let order: Vec<ArrayRef> = match &self.curve {
            FittedCurve::None => columns.to_vec(),
            FittedCurve::Cells(ranks, ordering) => {
                let is_used = |column: usize| column < *ordering || self.split_columns.contains(&column);
                let slots =
                    (0..ranks.len()).map(|at| if is_used(at) { ranks[at].slots(&columns[at]) } else { Ok(vec![]) });
                let slots: Vec<_> = slots.try_collect()?;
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
                let bits = Cells::coordinate_bits(*ordering);
                let coordinates = ranks[..*ordering]
                    .iter()
                    .zip(&slots)
                    .map(|(ranks, slots)| slots.iter().map(|slot| ranks.coordinate(*slot, bits)).collect_vec());
                let indexes = match ordering {
                    1 => slots[0].iter().map(|slot| u64::from(*slot)).collect(),
                    _ => Hilbert::new(bits, *ordering)?.index(&slices(&coordinates.collect_vec()))?,
                };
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

    pub(super) fn partitions(&self, columns: &[ArrayRef], rows: usize) -> Result<Partitions> {
        let is_partitioned = !columns.is_empty() && rows > 0;
        Ok(Partitions(is_partitioned.then(|| self.partition_format.converter.convert_columns(columns)).transpose()?))
    }
}

/// Each row's encoded partition, which is also how its key starts.
pub(crate) struct Partitions(Option<Rows>);

impl Partitions {
    /// The rows of each partition, in order.
    pub(super) fn groups(&self, rows: usize) -> Vec<(&[u8], Vec<usize>)> {
        match self.0 {
            // Comparing empty slices is slow on some processors.
            None if rows > 0 => vec![(&[], (0..rows).collect())],
            _ => (0..rows).into_group_map_by(|row| self.get(*row)).into_iter().sorted().collect(),
        }
    }

    pub(super) fn get(&self, row: usize) -> &[u8] {
        self.0.as_ref().map_or(&[], |rows| rows.row(row).data())
    }
}

pub(super) fn slots(ranks: &[Ranks], columns: &[ArrayRef]) -> Result<Vec<Vec<u16>>> {
    ranks.iter().zip(columns).map(|(ranks, column)| ranks.slots(column)).collect()
}

fn slices(columns: &[Vec<u32>]) -> Vec<&[u32]> {
    columns.iter().map(Vec::as_slice).collect()
}
