//! The curve kernels, which work on plain slices and need no session.

use datafusion_serac::curve::{Hilbert, interleave_bits};
use datafusion_serac::datafusion::error::Result;

pub(crate) fn run() -> Result<()> {
    let x: Vec<u32> = (0..16).map(|cell| cell % 4).collect();
    let y: Vec<u32> = (0..16).map(|cell| cell / 4).collect();

    let curve = Hilbert::new(2, 2)?;
    println!("The Hilbert curve through a 4 by 4 grid:");
    curve.index(&[&x, &y])?.chunks(4).for_each(|row| println!("{row:2?}"));
    println!("Its step 7 is at {:?}.", curve.point(&[7])?);

    // An index of more than 64 bits comes as big-endian bytes.
    let wide = Hilbert::new(32, 3)?.index_bytes(&[&[1_000_000], &[2_000_000], &[3_000_000]])?;
    println!("A 96-bit index: {wide:02x?}");
    println!("The Z-order of (3, 5): {:02x?}", interleave_bits(&[&[3], &[5]])?);
    Ok(())
}
