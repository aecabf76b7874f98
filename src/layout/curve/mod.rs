//! Space-filling curves over whole columns of coordinates.
//!
//! ```
//! use datafusion_serac::curve::Hilbert;
//!
//! let curve = Hilbert::new(1, 2)?;
//! assert_eq!(curve.index(&[&[0, 0, 1, 1], &[0, 1, 1, 0]])?, [0, 1, 2, 3]);
//! # Ok::<(), datafusion_serac::datafusion::error::DataFusionError>(())
//! ```

#[cfg(test)]
mod definition;
mod hilbert;
mod hilbert_kernel;
mod hilbert_step;
mod kind;
#[cfg(test)]
mod tests;
mod zorder;

pub use self::hilbert::Hilbert;
pub(crate) use self::kind::{Curve, MAX_DIMENSIONS};
pub use self::zorder::interleave_bits;
