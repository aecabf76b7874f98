//! Cells that queries skip: each cut is the one after which they read least, for what it spends of the cells.
//!
//! The idea is that of Qd-tree (Yang and others, SIGMOD 2020). Here a cut counts only for what bounds can show.

use std::ops::Range;

use datafusion::arrow::array::ArrayRef;
use datafusion::common::Result;
use itertools::Itertools;

use super::cuts::Cut;
use super::extent::{Condition, Extent, LANES, lanes};
use super::space::Space;
use super::values::Edge;
use super::workload::Workload;
use crate::layout::cells::{Cells, Node, Place, Split, place, spread};

/// How far from its ideal size a cell may be, so that a cut can fall where a query needs it.
const SIZE_TOLERANCE: f64 = 0.25;
/// A cut is chosen on so many of its rows.
const MOST_POINTS: usize = 10_000;
/// The places that are tried in each column: so many at even sizes, and as many at the queries' constants.
const TRIES: usize = 8;
/// What narrow boxes count for beside the queries. They decide where the log says nothing.
const BALANCE: f64 = 0.003;
/// A thin slice spends few of the cells. Giving it all the credit for that would slice off too much.
const THRIFT: f64 = 0.4;

pub(crate) struct CellBuilder<'a> {
    space: &'a Space,
    conditions: Vec<Condition>,
    slots: Vec<Vec<u16>>,
    ordinals: &'a [u64],
}

/// What has come of dividing a sample.
pub(crate) struct Fit {
    /// Those of the regions with enough cells.
    pub(crate) cuts: Option<Cut>,
    /// What the cuts of each column have saved.
    pub(crate) gains: Vec<f64>,
}

/// Divides a sample into `count` cells, and keeps the cuts that divide `least_cells` or more.
pub(crate) fn fit(sample: &[ArrayRef], workload: &Workload, count: usize, least_cells: usize) -> Result<Fit> {
    let (space, ordinals) = (Space::new(sample, workload, None)?, (0..sample[0].len() as u64).collect_vec());
    let builder = CellBuilder::new(&space, workload, sample, &ordinals)?;
    let (tree, cuts) = builder.divide(&(0..ordinals.len()).collect_vec(), count, least_cells);
    // An odd slot is a value, and an even one lies after a value.
    let edge = |column: usize, slot: &u16| {
        let value = space.ranks[column].value_of(slot.checked_sub(1)? | 1)?;
        Some((column, Edge { value, is_after: slot.is_multiple_of(2) }))
    };
    Ok(Fit { cuts: cuts.and_then(|cuts| cuts.map(&edge)), gains: tree.gains })
}

impl<'a> CellBuilder<'a> {
    pub(crate) fn new(space: &'a Space, workload: &Workload, sample: &[ArrayRef], ordinals: &'a [u64]) -> Result<Self> {
        Ok(Self { space, conditions: space.likely(workload, 0), slots: space.slots(sample)?, ordinals })
    }

    /// Divides `rows` of the sample into `count` cells.
    pub(crate) fn cells(&self, rows: &[usize], count: usize) -> Cells {
        Cells::of(self.divide(rows, count, usize::MAX).0.nodes)
    }

    fn divide(&self, rows: &[usize], count: usize, least_cells: usize) -> (Tree<'_>, Option<Cut<u16>>) {
        let count = count.clamp(1, rows.len().max(1));
        let (ideal_rows, gains) = (rows.len() as f64 / count as f64, vec![0.0; self.slots.len()]);
        let mut tree = Tree { builder: self, ideal_rows, least_cells, nodes: vec![], cells: 0, gains };
        let region = Region { cells: count, depth: 0, guide: self.space.guide.as_ref() };
        let (_, cuts) = tree.grow(&mut rows.to_vec(), region, &self.conditions.iter().collect_vec());
        (tree, cuts)
    }

    fn place(&self, row: usize, [first, second]: [usize; 2]) -> Place {
        place(self.slots[first][row], self.slots[second][row], self.ordinals[row])
    }

    fn width(&self, extent: &Extent, column: usize) -> f64 {
        let ((first, last), uses) = (extent.range(column), self.space.uses[column].max(0.01));
        if first < last { uses * f64::from(self.space.ranks[column].share_between(first, last)) } else { 0.0 }
    }

    fn cost(&self, extent: &Extent, readers: &[&Condition]) -> f64 {
        let widths = (0..self.slots.len()).map(|column| self.width(extent, column));
        extent.readers(readers.iter().copied()) + BALANCE * widths.sum::<f64>()
    }
}

struct Tree<'a> {
    builder: &'a CellBuilder<'a>,
    ideal_rows: f64,
    least_cells: usize,
    nodes: Vec<Node>,
    cells: u32,
    gains: Vec<f64>,
}

#[derive(Clone, Copy)]
struct Region<'a> {
    cells: usize,
    depth: usize,
    /// The table's stored cuts for it.
    guide: Option<&'a Cut<u16>>,
}

/// Some of a region's rows, and the queries that read it.
struct Points<'a> {
    rows: Vec<usize>,
    lanes: Vec<u16>,
    extent: Extent,
    readers: Vec<&'a Condition>,
    cells: usize,
    /// How many points make a cell of the ideal size.
    ideal: f64,
}

struct Choice {
    split: Split,
    /// The nearest place between two values.
    threshold: u16,
    gain: f64,
    merit: f64,
}

impl<'a> Tree<'a> {
    fn grow(&mut self, rows: &mut [usize], region: Region<'a>, readers: &[&'a Condition]) -> (u32, Option<Cut<u16>>) {
        let Region { cells, depth, guide } = region;
        if cells == 1 {
            self.nodes.push(Node::Cell(self.cells));
            self.cells += 1;
            return (self.nodes.len() as u32 - 1, None);
        }
        let (builder, count) = (self.builder, rows.len());
        let points = self.points(rows, cells, readers);
        let guide = guide.and_then(|guide| points.follow(builder, guide));
        let Choice { split, threshold, gain, .. } = match guide {
            Some(Cut { column, at, .. }) => {
                let split = Split { columns: [*column; 2], threshold: place(*at, 0, 0) };
                Choice { split, threshold: *at, gain: 0.0, merit: 0.0 }
            }
            None => points.best_choice(builder),
        };
        self.gains[split.columns[0]] += gain * count as f64;
        let middle = itertools::partition(&mut *rows, |row| builder.place(*row, split.columns) < split.threshold);
        let first_cells = share_of(cells, middle, count).clamp(cells.saturating_sub(count - middle), middle);
        let (first, second) = rows.split_at_mut(middle);
        let [(first, first_cuts), (second, second_cuts)] = [(0, first, first_cells), (1, second, cells - first_cells)]
            .map(|(side, rows, cells)| {
                let guide = guide.and_then(|guide| guide.sides[side].as_deref());
                self.grow(rows, Region { cells, depth: depth + 1, guide }, &points.readers)
            });
        self.nodes.push(Node::Split { split, children: [first, second] });
        let cut =
            Cut { column: split.columns[0], at: threshold, sides: [first_cuts, second_cuts].map(|c| c.map(Box::new)) };
        (self.nodes.len() as u32 - 1, (cells >= self.least_cells && depth < Cut::<u16>::MOST_DEPTH).then_some(cut))
    }

    fn points(&self, all: &[usize], cells: usize, readers: &[&'a Condition]) -> Points<'a> {
        let (slots, step) = (&self.builder.slots, (all.len() / MOST_POINTS.max(4 * cells)).max(1));
        let rows = spread(all.len(), step).map(|at| all[at]).collect_vec();
        let lanes = rows.iter().flat_map(|row| slots.iter().flat_map(|column| lanes(column[*row]))).collect_vec();
        let mut extent = Extent::empty(slots.len());
        lanes.chunks(slots.len() * LANES).for_each(|point| extent.add(point));
        let readers = readers.iter().copied().filter(|condition| extent.is_read_by(condition)).collect();
        Points { ideal: self.ideal_rows / step as f64, rows, lanes, extent, readers, cells }
    }
}

impl Points<'_> {
    /// The stored cut to use here. One that leaves next to nothing on a side is passed over.
    fn follow<'g>(&self, builder: &CellBuilder, guide: &'g Cut<u16>) -> Option<&'g Cut<u16>> {
        let before = self.rows.iter().filter(|row| builder.slots[guide.column][**row] < guide.at).count();
        match before.min(self.rows.len() - before) as f64 {
            _ if self.is_even(before) => Some(guide),
            few if few < self.ideal / 2.0 => {
                self.follow(builder, guide.sides[usize::from(2 * before < self.rows.len())].as_ref()?)
            }
            _ => None,
        }
    }

    /// Whether a cut after so many points leaves cells of a good size. Many cells must leave room for their own cuts.
    fn is_even(&self, before: usize) -> bool {
        let count = self.rows.len();
        let (first_cells, own_size) = (share_of(self.cells, before, count), count as f64 / self.cells as f64);
        let fits = |points: usize, cells: usize| {
            let size = points as f64 / cells as f64;
            let is_near = |usual: f64, tolerance: f64| (size / usual - 1.0).abs() <= tolerance;
            points >= cells && (is_near(self.ideal, SIZE_TOLERANCE / (cells as f64).sqrt()) || is_near(own_size, 0.02))
        };
        fits(before, first_cells) && fits(count - before, self.cells - first_cells)
    }

    fn best_choice(&self, builder: &CellBuilder) -> Choice {
        let width = |column: &usize| builder.width(&self.extent, *column);
        let by_width = (0..builder.slots.len()).sorted_by(|a, b| width(b).total_cmp(&width(a))).collect_vec();
        let mut constants = vec![vec![]; by_width.len()];
        for condition in &self.readers {
            for test in condition.terms.iter().flatten() {
                constants[test.column].extend(test.spans.iter().flatten().map(|edge| (*edge, condition.weight)));
            }
        }
        let cost = builder.cost(&self.extent, &self.readers);
        let columns = by_width.iter().filter(|column| **column == by_width[0] || width(column) > 0.0);
        let choices = columns.flat_map(|column| {
            let second = by_width.iter().find(|other| *other != column).unwrap_or(column);
            self.choices(builder, [*column, *second], &mut constants[*column], cost)
        });
        choices.reduce(|best, other| if other.merit > best.merit { other } else { best }).expect("a column has a cut")
    }

    /// The cuts to try in the first of `columns`. The second breaks its ties.
    fn choices(
        &self,
        builder: &CellBuilder,
        columns: [usize; 2],
        constants: &mut [(u16, f64)],
        cost: f64,
    ) -> Vec<Choice> {
        let places = self.rows.iter().map(|row| builder.place(*row, columns));
        let sorted = places.zip(0u32..).sorted_unstable().collect_vec();
        let (count, slot) = (sorted.len(), |at: usize| (sorted[at].0.0 >> 16) as u16);
        let before = |edge: u16| sorted.partition_point(|(own, _)| *own < place(edge, 0, 0));

        constants.sort_unstable_by_key(|(edge, _)| *edge);
        let weighed = constants.chunk_by(|a, b| a.0 == b.0).map(|own| (own[0].0, own.iter().map(|c| c.1).sum::<f64>()));
        let weighed = weighed.filter(|(edge, _)| self.is_even(before(*edge)));
        let heaviest = weighed.k_largest_by(TRIES, |a, b| a.1.total_cmp(&b.1));
        // Each try is the number of points before it, its nearest edge, and whether it is at that edge.
        let mut tries = heaviest.map(|(edge, _)| (before(edge), edge, true)).collect_vec();
        for first_cells in (0..=TRIES).map(|step| (self.cells * step / TRIES).clamp(1, self.cells - 1)).dedup() {
            let even = count * first_cells / self.cells;
            let edges = [slot(even), slot(even) + 1].map(|edge| (before(edge), edge, true));
            let [nearer, farther] = if even - edges[0].0 <= edges[1].0 - even { edges } else { [edges[1], edges[0]] };
            let is_other_cut = edges[1].0 - edges[0].0 > count / 50;
            tries.push(if self.is_even(nearer.0) { nearer } else { (even, nearer.1, false) });
            tries.extend((is_other_cut && self.is_even(farther.0)).then_some(farther));
        }
        tries.sort_by_key(|(before, ..)| *before);
        tries.dedup_by_key(|(before, ..)| *before);

        let extent_of = |part: Range<usize>| {
            let (mut extent, step) = (Extent::empty(builder.slots.len()), builder.slots.len() * LANES);
            sorted[part].iter().for_each(|(_, at)| extent.add(&self.lanes[*at as usize * step..][..step]));
            extent
        };
        let ends = [0].into_iter().chain(tries.iter().map(|(before, ..)| *before)).chain([count]);
        let parts = ends.tuple_windows().map(|(start, end)| extent_of(start..end)).collect_vec();
        let running_costs = |parts: &mut dyn Iterator<Item = &Extent>| {
            let mut extent = Extent::empty(builder.slots.len());
            let add = |part| {
                extent.merge(part);
                builder.cost(&extent, &self.readers)
            };
            parts.take(tries.len()).map(add).collect_vec()
        };
        let (firsts, seconds) = (running_costs(&mut parts.iter()), running_costs(&mut parts.iter().rev()));
        let choice = |(&(before, edge, is_at_edge), first, second): (&(usize, u16, bool), &f64, &f64)| {
            let share = before as f64 / count as f64;
            let gain = cost - share * first - (1.0 - share) * second;
            let entropy = -(share * share.log2() + (1.0 - share) * (1.0 - share).log2());
            let threshold = if is_at_edge { place(edge, 0, 0) } else { sorted[before].0 };
            Choice { split: Split { columns, threshold }, threshold: edge, gain, merit: gain / entropy.powf(THRIFT) }
        };
        itertools::izip!(&tries, &firsts, seconds.iter().rev()).map(choice).collect()
    }
}

/// How many of `cells` go to `part` of `whole` rows. Each side gets one at least.
fn share_of(cells: usize, part: usize, whole: usize) -> usize {
    (((cells * part) as f64 / whole as f64).round() as usize).clamp(1, cells - 1)
}
