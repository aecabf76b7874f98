//! A tree of cuts at values. Its leaves are regions, which mean the same to every write.

use datafusion::arrow::array::{ArrayRef, DynComparator, UInt32Array, make_comparator};
use datafusion::arrow::compute::{SortOptions, cast};
use datafusion::common::Result;
use serde::{Deserialize, Serialize};

use super::values::{Edge, ValueSet};

/// Rows from `at` on go to the second side.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cut<At = Edge> {
    pub(crate) column: usize,
    pub(crate) at: At,
    pub(crate) sides: [Option<Box<Self>>; 2],
}

impl<At> Cut<At> {
    /// A region's number has a bit for each cut above it.
    pub(crate) const MOST_DEPTH: usize = 24;

    /// Leaves out the cuts for which `convert` gives nothing, with all below them.
    pub(crate) fn map<To>(&self, convert: &impl Fn(usize, &At) -> Option<(usize, To)>) -> Option<Cut<To>> {
        let (column, at) = convert(self.column, &self.at)?;
        Some(Cut { column, at, sides: self.sides.each_ref().map(|side| side.as_ref()?.map(convert).map(Box::new)) })
    }

    pub(crate) fn all(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.sides.iter().flatten().flat_map(|side| side.all())).collect()
    }

    fn region(&self, is_second: &impl Fn(usize, &At) -> bool) -> u32 {
        let side = is_second(self.column, &self.at);
        u32::from(side) | self.sides[usize::from(side)].as_ref().map_or(0, |cut| cut.region(is_second)) << 1
    }
}

impl Cut {
    pub(crate) fn regions(&self, columns: &[ArrayRef]) -> Result<UInt32Array> {
        let tests = self.map(&|column, edge| {
            let value = cast(&edge.value.to_array().ok()?, columns[column].data_type()).ok()?;
            Some((column, (make_comparator(&columns[column], &value, SortOptions::default()).ok()?, edge.is_after)))
        });
        let region = |row: usize| {
            let of_row = |tests: &Cut<(DynComparator, bool)>| {
                tests.region(&|_, (compare, is_after)| compare(row, 0) as i8 >= i8::from(*is_after))
            };
            tests.as_ref().map_or(0, of_row)
        };
        Ok((0..columns[0].len()).map(region).collect())
    }

    /// The regions of the least and of the greatest corner of a box. If they are one, all of it lies there.
    pub(crate) fn regions_of_corners(&self, bounds: &[ValueSet]) -> [u32; 2] {
        let ends_after = |values: &ValueSet, at: &Edge| {
            values.0.len() % 2 == 1 || values.0.last().is_some_and(|end| end.order(at).is_gt())
        };
        [
            self.region(&|column, at| bounds[column].0.first().is_some_and(|start| start.order(at).is_ge())),
            self.region(&|column, at| ends_after(&bounds[column], at)),
        ]
    }

    /// Only the cuts of regions in which more than `most` of these rows lie, which are given by their regions.
    pub(crate) fn pruned(&self, regions: &[u32], most: usize) -> Option<Self> {
        let side = |side: usize| {
            let own: Vec<_> = regions.iter().filter(|at| *at & 1 == side as u32).map(|region| region >> 1).collect();
            self.sides[side].as_ref()?.pruned(&own, most).map(Box::new)
        };
        (regions.len() > most).then(|| Self { column: self.column, at: self.at.clone(), sides: [side(0), side(1)] })
    }
}
