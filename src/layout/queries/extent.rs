//! A file's bounds in slots, and the queries that cannot skip it.

/// The slots from the first up to the second.
pub(super) type Span = [u16; 2];

const NULL_SLOT: u16 = 1;
pub(super) const FIRST_VALUE_SLOT: u16 = 2;
/// A column's numbers in an extent.
pub(super) const LANES: usize = 3;

#[derive(Clone, Debug)]
pub(super) struct Test {
    pub(super) column: usize,
    pub(super) spans: Vec<Span>,
    /// The share of the rows that it lets through, if its place is not known. It has no spans then.
    pub(super) free_width: Option<f32>,
}

#[derive(Clone, Debug)]
pub(super) struct Condition {
    pub(super) weight: f64,
    pub(super) terms: Vec<Vec<Test>>,
}

/// Each column's least value, its greatest, and whether it has NULL, as numbers whose minimum merges two extents.
#[derive(Clone, Debug)]
pub(super) struct Extent(Vec<u16>);

pub(super) fn lanes(slot: u16) -> [u16; LANES] {
    [slot.wrapping_sub(FIRST_VALUE_SLOT), !slot, slot]
}

impl Extent {
    pub(super) fn empty(columns: usize) -> Self {
        Self(vec![u16::MAX; columns * LANES])
    }

    /// `point` has the [`lanes`] of each column.
    pub(super) fn add(&mut self, point: &[u16]) {
        self.0.iter_mut().zip(point).for_each(|(own, other)| *own = (*own).min(*other));
    }

    pub(super) fn add_slot(&mut self, column: usize, slot: u16) {
        self.0[column * LANES..].iter_mut().zip(lanes(slot)).for_each(|(own, other)| *own = (*own).min(other));
    }

    pub(super) fn add_span(&mut self, column: usize, [start, end]: Span) {
        let slots = [start.max(NULL_SLOT), start.max(FIRST_VALUE_SLOT), end - 1];
        slots.into_iter().filter(|slot| (NULL_SLOT..end).contains(slot)).for_each(|slot| self.add_slot(column, slot));
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.add(&other.0);
    }

    /// The least and the greatest slot, with that of NULL.
    pub(super) fn range(&self, column: usize) -> (u16, u16) {
        (self.0[column * LANES + 2], !self.0[column * LANES + 1])
    }

    fn may_pass(&self, test: &Test) -> bool {
        let least = self.0[test.column * LANES].saturating_add(FIRST_VALUE_SLOT);
        let (first, greatest) = self.range(test.column);
        let meets = |[start, end]: &Span| {
            (*start <= greatest && *end > least) || (first == NULL_SLOT && *start <= NULL_SLOT && *end > NULL_SLOT)
        };
        test.spans.iter().any(meets)
    }

    pub(super) fn is_read_by(&self, condition: &Condition) -> bool {
        condition.terms.iter().any(|term| term.iter().all(|test| self.may_pass(test)))
    }

    /// The weight of the queries that must read it.
    pub(super) fn readers<'a>(&self, conditions: impl IntoIterator<Item = &'a Condition>) -> f64 {
        conditions.into_iter().filter(|condition| self.is_read_by(condition)).map(|condition| condition.weight).sum()
    }
}
