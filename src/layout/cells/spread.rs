//! Thinning a sample.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

/// One place at random in each stretch of `step`. Taking every `step`-th would miss what repeats in the rows.
pub(crate) fn spread(count: usize, step: usize) -> impl Iterator<Item = usize> {
    let mut random = SmallRng::seed_from_u64(0);
    (0..count).step_by(step).map(move |start| random.random_range(start..count.min(start + step)))
}
