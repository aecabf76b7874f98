//! One column's bounds in many files, laid along a line that approximates rank space.

use std::ops::Range;

use itertools::Itertools;

use super::data_file::DataFile;
use super::datum::Datum;
use super::pruner::Pruner;
use super::schema::FieldId;

/// A file's bounds hold at least this share of a gap's rows.
const BOUND_WEIGHT: f64 = 0.01;

/// The line has a slot for each distinct bound, and one for each gap between two. The first slot
/// is for files that hold only NULL.
pub(crate) struct Axis {
    /// The slots that each file's bounds enclose.
    pub(crate) spans: Vec<Range<usize>>,
    /// The share of the rows below each slot, if each file's rows are spread evenly over its gaps.
    shares_below: Vec<f64>,
}

pub(crate) struct Depths {
    pub(crate) average: f64,
    pub(crate) max: usize,
    pub(crate) scan_fraction: f64,
}

impl Axis {
    pub(crate) fn new(pruner: &Pruner, column: FieldId, files: &[&DataFile]) -> Self {
        let ranges = files.iter().map(|file| pruner.range_in_file(column, file)).collect_vec();
        let bounds = ranges
            .iter()
            .flat_map(|range| range.lower.iter().chain(&range.upper))
            .sorted_by(|a, b| a.total_cmp(b))
            .dedup()
            .collect_vec();
        let slot_of = |bound: &Datum| 2 + 2 * bounds.partition_point(|other| other.total_cmp(bound).is_lt());
        let slots = 2 * bounds.len() + 2;
        let span = |range: &super::value_range::ValueRange| match range.may_have_value {
            true => {
                range.lower.as_ref().map_or(1, slot_of)..range.upper.as_ref().map_or(slots, |upper| slot_of(upper) + 1)
            }
            false => 0..1,
        };
        let spans = ranges.iter().map(span).map(|span| span.start..span.end.max(span.start + 1)).collect_vec();

        let weight = |slot: usize| if slot % 2 == 1 { 1.0 } else { BOUND_WEIGHT };
        let weights_below = running_sum((0..slots).map(weight));
        let total = files.iter().map(|file| file.record_count).sum::<u64>().max(1) as f64;
        let density = |(span, file): (&Range<usize>, &&DataFile)| {
            file.record_count as f64 / total / (weights_below[span.end] - weights_below[span.start])
        };
        let densities = stack(&spans, slots, spans.iter().zip(files).map(density));
        Self { shares_below: running_sum((0..slots).map(|slot| densities[slot].max(0.0) * weight(slot))), spans }
    }

    /// The share of the rows in some slots.
    pub(crate) fn share(&self, slots: Range<usize>) -> f64 {
        if slots.is_empty() { 0.0 } else { self.shares_below[slots.end] - self.shares_below[slots.start] }
    }

    /// What a look-up of a random row's value meets.
    pub(crate) fn depths(&self, files: &[&DataFile]) -> Depths {
        let slots = self.shares_below.len() - 1;
        let total = files.iter().map(|file| file.record_count).sum::<u64>().max(1) as f64;
        let depths = stack(&self.spans, slots, files.iter().map(|_| 1.0));
        let rows = stack(&self.spans, slots, files.iter().map(|file| file.record_count as f64));
        let mean = |values: &[f64]| {
            values.iter().enumerate().map(|(slot, value)| value * self.share(slot..slot + 1)).sum::<f64>()
        };
        Depths {
            average: mean(&depths),
            max: depths.iter().fold(0, |max, depth| max.max(*depth as usize)),
            scan_fraction: mean(&rows) / total,
        }
    }
}

/// For each slot, the sum of the values of the spans that cover it.
fn stack(spans: &[Range<usize>], slots: usize, values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut steps = vec![0.0; slots + 1];
    for (span, value) in spans.iter().zip(values) {
        steps[span.start] += value;
        steps[span.end] -= value;
    }
    running_sum(steps.into_iter())[1..=slots].into()
}

/// Starts with 0.
fn running_sum(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let sums = [0.0].into_iter().chain(values).scan(0.0, |sum, value| {
        *sum += value;
        Some(*sum)
    });
    sums.collect()
}
