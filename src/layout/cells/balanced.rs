//! Balanced cells: boxes in rank space that hold equal numbers of rows and do not overlap.

use datafusion::common::Result;
use itertools::Itertools;

use super::ranks::Ranks;
use super::tree::{Cells, Node, Place, Split, place};
use crate::layout::curve::{Hilbert, MAX_DIMENSIONS};

/// How far from its ideal size a cell may be, so that a split can fall between two values.
const SIZE_TOLERANCE: f64 = 0.1;
/// More points than this do not place a cell's walls any better.
const POINTS_PER_CELL: usize = 2000;

#[derive(Clone, Copy)]
struct Point {
    slots: [u16; MAX_DIMENSIONS],
    ordinal: u64,
}

impl Point {
    fn place(&self, [first, second]: [usize; 2]) -> Place {
        place(self.slots[first], self.slots[second], self.ordinal)
    }
}

impl Cells {
    /// Divides `rows` of a sample, whose columns are `slots`, into `count` cells, numbered along the Hilbert curve.
    pub(crate) fn balanced(
        ranks: &[Ranks],
        slots: &[Vec<u16>],
        ordinals: &[u64],
        rows: &[usize],
        count: usize,
    ) -> Result<Self> {
        let point = |row: &usize| Point {
            slots: std::array::from_fn(|at| slots.get(at).map_or(0, |column| column[*row])),
            ordinal: ordinals[*row],
        };
        let step = (rows.len() / (count * POINTS_PER_CELL).max(50_000)).max(1);
        let mut points = rows.iter().step_by(step).map(point).collect_vec();
        let count = count.clamp(1, points.len().max(1));
        let mut builder = Builder {
            ranks,
            ideal_points: points.len() as f64 / count as f64,
            nodes: vec![],
            centres: vec![vec![]; ranks.len()],
        };
        builder.divide(&mut points, count);

        let centres = builder.centres.iter().map(Vec::as_slice).collect_vec();
        let indexes = Hilbert::new(Self::coordinate_bits(ranks.len()), ranks.len())?.index(&centres)?;
        let mut numbers = vec![0; count];
        for (number, cell) in (0..count).sorted_by_key(|cell| indexes[*cell]).enumerate() {
            numbers[cell] = number as u32;
        }
        for node in &mut builder.nodes {
            if let Node::Cell(cell) = node {
                *cell = numbers[*cell as usize];
            }
        }
        Ok(Self::of(builder.nodes))
    }

    /// As many as let a Hilbert index fit in 64 bits.
    pub(crate) fn coordinate_bits(columns: usize) -> u32 {
        (64 / columns as u32).min(16)
    }
}

struct Builder<'a> {
    ranks: &'a [Ranks],
    ideal_points: f64,
    nodes: Vec<Node>,
    /// For each column, the coordinate of each cell's middle.
    centres: Vec<Vec<u32>>,
}

/// The least and greatest slot of each column.
type Extent = [(u16, u16); MAX_DIMENSIONS];

impl Builder<'_> {
    fn divide(&mut self, points: &mut [Point], cells: usize) -> u32 {
        let extent = self.extent(points.iter());
        let node = if cells == 1 {
            let bits = Cells::coordinate_bits(self.ranks.len());
            for ((centres, ranks), (first, last)) in self.centres.iter_mut().zip(self.ranks).zip(extent) {
                centres.push(ranks.coordinate(first.min(last), bits).midpoint(ranks.coordinate(last, bits)));
            }
            Node::Cell(self.centres[0].len() as u32 - 1)
        } else {
            let (split, first_cells) = self.best_split(points, cells, &extent);
            let middle = itertools::partition(points.iter_mut(), |point| point.place(split.columns) < split.threshold);
            let (first, second) = points.split_at_mut(middle);
            Node::Split { split, children: [self.divide(first, first_cells), self.divide(second, cells - first_cells)] }
        };
        self.nodes.push(node);
        self.nodes.len() as u32 - 1
    }

    /// The split that narrows the boxes most, over all columns, for what it spends of the cells.
    /// With independent columns that is a split of the widest one.
    fn best_split(&self, points: &mut [Point], cells: usize, extent: &Extent) -> (Split, usize) {
        let width =
            |column: &usize| if extent[*column].0 == extent[*column].1 { 0.0 } else { self.width(extent, *column) };
        let by_width = (0..self.ranks.len()).sorted_by(|a, b| width(b).total_cmp(&width(a))).collect_vec();
        let mut best: Option<(f64, Split, usize)> = None;
        for column in by_width.iter().copied().filter(|column| *column == by_width[0] || width(column) > 0.0) {
            let columns = [column, by_width[usize::from(column == by_width[0])]];
            for (split, first_cells) in self.candidates(points, cells, columns) {
                let side = |is_first: bool| {
                    points.iter().filter(move |point| (point.place(columns) < split.threshold) == is_first)
                };
                let share = first_cells as f64 / cells as f64;
                let after =
                    share * self.cost(&self.extent(side(true))) + (1.0 - share) * self.cost(&self.extent(side(false)));
                let entropy = -(share * share.log2() + (1.0 - share) * (1.0 - share).log2());
                let merit = (self.cost(extent) - after) / entropy;
                if best.is_none_or(|(best, ..)| merit > best) {
                    best = Some((merit, split, first_cells));
                }
            }
        }
        let (_, split, first_cells) = best.expect("the widest column gives a split");
        (split, first_cells)
    }

    /// Splits just before and after the middle value if the cells stay even, and one through it.
    fn candidates(&self, points: &mut [Point], cells: usize, columns: [usize; 2]) -> Vec<(Split, usize)> {
        let (count, half) = (points.len(), cells / 2);
        let middle = *points.select_nth_unstable_by_key(count * half / cells, |point| point.place(columns)).1;
        let slot = middle.slots[columns[0]];
        let between_values = [slot, slot + 1].into_iter().filter_map(|edge| {
            let before = points.iter().filter(|point| point.slots[columns[0]] < edge).count();
            let first_cells = ((before * cells) as f64 / count as f64).round() as usize;
            let is_even = |points: usize, cells: usize| {
                points >= cells && (points as f64 / cells as f64 / self.ideal_points - 1.0).abs() <= SIZE_TOLERANCE
            };
            let split = Split { columns, threshold: place(edge, 0, 0) };
            (is_even(before, first_cells) && is_even(count - before, cells - first_cells))
                .then_some((split, first_cells))
        });
        let mut candidates = between_values.collect_vec();
        if candidates.is_empty() {
            candidates.push((Split { columns, threshold: middle.place(columns) }, half));
        }
        candidates
    }

    fn extent<'p>(&self, points: impl Iterator<Item = &'p Point>) -> Extent {
        points.fold([(u16::MAX, 0); MAX_DIMENSIONS], |extent, point| {
            std::array::from_fn(|at| (extent[at].0.min(point.slots[at]), extent[at].1.max(point.slots[at])))
        })
    }

    fn width(&self, extent: &Extent, column: usize) -> f64 {
        self.ranks[column].share_between(extent[column].0, extent[column].1).into()
    }

    /// In proportion to the chance that a query on one column must read a box.
    fn cost(&self, extent: &Extent) -> f64 {
        (0..self.ranks.len()).map(|column| self.width(extent, column)).sum()
    }
}
