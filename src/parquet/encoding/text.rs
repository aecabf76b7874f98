//! Columns of text, which come as views.

use std::cmp::Ordering;

use datafusion::arrow::array::{Array, AsArray, MAX_INLINE_VIEW_LEN};
use datafusion::parquet::data_type::ByteArray;
use datafusion::parquet::file::statistics::{Statistics, ValueStatistics};
use hashbrown::HashMap;

use super::values::{Bounds, Buffers, Values};

#[derive(Default)]
pub(super) struct Text {
    /// By the view, which holds a short value whole.
    short: HashMap<u128, u32>,
    long: HashMap<Vec<u8>, u32>,
    long_bytes: usize,
    /// For each dictionary entry, whether the open page's bounds have taken it in.
    is_observed: Vec<bool>,
    bounds: Option<Bounds>,
}

impl Text {
    fn observe(&mut self, value: &[u8]) {
        let [least, greatest] = self.bounds.get_or_insert_with(|| [value.into(), value.into()]);
        if value < least.as_slice() {
            value.clone_into(least);
        } else if value > greatest.as_slice() {
            value.clone_into(greatest);
        }
    }
}

impl Values for Text {
    fn push_plain(&mut self, array: &dyn Array, buffers: &mut Buffers) {
        let array = array.as_string_view();
        // A value whose first four bytes lie strictly between these moves no bound.
        let (mut least, mut greatest) = (u32::MAX, 0);
        for (view, value) in array.views().iter().zip(array.bytes_iter()) {
            append(value, &mut buffers.plain);
            let head = ((view >> 32) as u32).swap_bytes();
            if head <= least || head >= greatest {
                (least, greatest) = (least.min(head), greatest.max(head));
                self.observe(value);
            }
        }
    }

    fn push_indexes(&mut self, array: &dyn Array, buffers: &mut Buffers) {
        let array = array.as_string_view();
        let mut last_long = None;
        buffers.indexes.reserve(array.len());
        for (row, view) in array.views().iter().enumerate() {
            let (value, next) = (|| array.value(row).as_bytes(), buffers.entries);
            let index = match last_long {
                _ if *view as u32 <= MAX_INLINE_VIEW_LEN => *self.short.entry(*view).or_insert(next),
                Some((same, index)) if same == view => index,
                _ => last_long.insert((view, *self.long.entry_ref(value()).or_insert(next))).1,
            };
            if index == next {
                append(value(), &mut buffers.dictionary);
                buffers.entries += 1;
                self.is_observed.push(false);
                self.long_bytes += if *view as u32 > MAX_INLINE_VIEW_LEN { value().len() } else { 0 };
            }
            if !std::mem::replace(&mut self.is_observed[index as usize], true) {
                self.observe(value());
            }
            buffers.indexes.push(index);
        }
    }

    fn take_bounds(&mut self) -> Option<Bounds> {
        self.is_observed.fill(false);
        self.bounds.take()
    }

    fn compare(&self, a: &[u8], b: &[u8]) -> Ordering {
        a.cmp(b)
    }

    fn shorten(&self, [least, greatest]: &Bounds, most_bytes: Option<usize>) -> Bounds {
        let start = |value| {
            let text = str::from_utf8(value).ok()?;
            Some(&text[..text.floor_char_boundary(most_bytes.filter(|most| text.len() > *most)?)])
        };
        let raised = |start: &str| {
            let (at, next) = start.char_indices().rev().find_map(|(at, c)| Some((at, (c..=char::MAX).nth(1)?)))?;
            Some(format!("{}{next}", &start[..at]).into_bytes())
        };
        [
            start(least).map_or_else(|| least.clone(), Vec::from),
            start(greatest).and_then(raised).unwrap_or_else(|| greatest.clone()),
        ]
    }

    fn statistics(&self, bounds: Option<Bounds>, nulls: u64, most_bytes: Option<usize>) -> Statistics {
        let Some(bounds) = bounds else {
            return ValueStatistics::<ByteArray>::new(None, None, None, Some(nulls), false).into();
        };
        let [least, greatest] = self.shorten(&bounds, most_bytes);
        let is_exact = [least == bounds[0], greatest == bounds[1]];
        ValueStatistics::<ByteArray>::new(Some(least.into()), Some(greatest.into()), None, Some(nulls), false)
            .with_min_is_exact(is_exact[0])
            .with_max_is_exact(is_exact[1])
            .into()
    }

    fn forget_dictionary(&mut self) {
        *self = Self { bounds: self.bounds.take(), ..Self::default() };
    }

    fn memory_size(&self) -> usize {
        self.short.allocation_size() + self.long.allocation_size() + self.long_bytes + self.is_observed.capacity()
    }
}

#[inline(always)]
fn append(value: &[u8], plain: &mut Vec<u8>) {
    plain.extend_from_slice(&(value.len() as u32).to_le_bytes());
    plain.extend_from_slice(value);
}
