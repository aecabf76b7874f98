//! Tomorrow's queries: the shapes of today's, with other constants.
//!
//! A constant that several queries of one shape share is taken to be fixed. One that is seen once will be another next
//! time, somewhere among its like.

use itertools::Itertools;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::extent::{Condition, FIRST_VALUE_SLOT, Span, Test};
use super::space::Space;
use super::workload::Workload;

/// About so many queries are drawn.
const DRAWS: usize = 1500;
/// A new constant lies within so many of the log's from the old one.
const REACH: usize = 2;
/// Nothing tells whether the constant of a shape's only query is fixed.
const CHANCE_THAT_ONLY_ONE_STAYS: f64 = 0.5;

impl Space {
    /// `workload` is the one that this space was made of.
    pub(super) fn likely(&self, workload: &Workload, seed: u64) -> Vec<Condition> {
        let shapes = workload.0.iter().map(|query| query.shape()).zip(&self.conditions).into_group_map();
        let (mut random, mut drawn) = (SmallRng::seed_from_u64(seed), vec![]);
        for (_, alike) in shapes.into_iter().sorted_by(|a, b| a.0.cmp(&b.0)) {
            let tests = alike.iter().map(|condition| condition.terms.iter().flatten().collect_vec()).collect_vec();
            let places = |at: usize| tests.iter().flat_map(|own| &own[at].spans).filter_map(place).sorted().collect();
            let seen: Vec<Vec<_>> = (0..tests[0].len()).map(places).collect();
            let is_new = |(test, seen): (&&Test, &Vec<u16>)| {
                test.free_width.is_some()
                    || test.spans.iter().filter_map(place).any(|own| index_in(seen, own).is_some())
            };
            for (condition, tests) in alike.iter().zip(&tests) {
                let varies = tests.iter().zip(&seen).any(is_new);
                let copies = if varies { (condition.weight * DRAWS as f64).ceil() as usize } else { 1 };
                for _ in 0..copies {
                    let mut copy = Condition { weight: condition.weight / copies as f64, ..(*condition).clone() };
                    let stays = alike.len() == 1 && random.random_bool(CHANCE_THAT_ONLY_ONE_STAYS);
                    for (test, seen) in copy.terms.iter_mut().flatten().zip(&seen) {
                        self.place_if_free(test, &mut random);
                        if !stays && test.free_width.is_none() {
                            let last = self.ranks[test.column].last_slot();
                            test.spans.iter_mut().for_each(|span| redraw(span, seen, last, &mut random));
                        }
                    }
                    drawn.push(copy);
                }
            }
        }
        drawn
    }

    /// The log's own queries, with constants for their parameters.
    pub(super) fn as_logged(&self) -> Vec<Condition> {
        let (mut random, mut drawn) = (SmallRng::seed_from_u64(0), vec![]);
        for condition in &self.conditions {
            let varies = condition.terms.iter().flatten().any(|test| test.free_width.is_some());
            let copies = if varies { (condition.weight * DRAWS as f64).ceil() as usize } else { 1 };
            for _ in 0..copies {
                let mut copy = Condition { weight: condition.weight / copies as f64, ..condition.clone() };
                copy.terms.iter_mut().flatten().for_each(|test| self.place_if_free(test, &mut random));
                drawn.push(copy);
            }
        }
        drawn
    }

    fn place_if_free(&self, test: &mut Test, random: &mut SmallRng) {
        let (Some(width), ranks) = (test.free_width, &self.ranks[test.column]) else { return };
        let nulls = ranks.share_below(FIRST_VALUE_SLOT);
        let start = nulls + random.random::<f32>() * (1.0 - nulls) * (1.0 - width);
        let [first, last] = [start, start + width * (1.0 - nulls)].map(|share| ranks.slot_at(share));
        test.spans = vec![[first, last + 1]];
    }
}

/// Where a span's constant is. A test for NULL has none.
fn place([start, end]: &Span) -> Option<u16> {
    [*start, *end].into_iter().find(is_constant)
}

fn is_constant(edge: &u16) -> bool {
    (FIRST_VALUE_SLOT + 1..u16::MAX).contains(edge)
}

/// `None` if it was seen more than once.
fn index_in(seen: &[u16], place: u16) -> Option<usize> {
    let index = seen.partition_point(|other| *other < place);
    (seen.get(index + 1) != Some(&place)).then_some(index)
}

/// Moves by whole values, which are two slots apart.
fn redraw(span: &mut Span, seen: &[u16], last_slot: u16, random: &mut SmallRng) {
    let Some((own, index)) = place(span).and_then(|own| Some((own, index_in(seen, own)?))) else { return };
    let (first, last) = (i32::from(seen[0]), i32::from(seen[seen.len() - 1]));
    let gap = if seen.len() == 1 { i32::from(last_slot) } else { (last - first) / (seen.len() as i32 - 1) };
    let least = index.checked_sub(REACH).map_or(first - gap, |at| seen[at].into());
    let most = seen.get(index + REACH).map_or(last + gap, |place| (*place).into());
    let greatest_edge = span.iter().copied().rfind(is_constant).unwrap_or(own);
    let (own, room) = (i32::from(own), i32::from(last_slot) + 1 - i32::from(greatest_edge));
    let steps = (least.max(i32::from(FIRST_VALUE_SLOT) + 1) - own) / 2..=(most - own).min(room) / 2;
    let shift = if steps.is_empty() { 0 } else { 2 * random.random_range(steps) };
    span.iter_mut().filter(|edge| is_constant(edge)).for_each(|edge| *edge = (i32::from(*edge) + shift) as u16);
}
