//! The curves against their definitions and Delta Lake's values.

use datafusion::common::Result;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::hilbert_kernel::Instructions;
use super::*;

fn on_every_path(bits: u32, dimensions: usize) -> Result<[Hilbert; 2]> {
    let best = Hilbert::new(bits, dimensions)?;
    let mut portable = best;
    portable.instructions = Instructions::Portable;
    Ok([best, portable])
}

fn random_columns(random: &mut StdRng, bits: u32, count: usize, rows: usize) -> Vec<Vec<u32>> {
    (0..count).map(|_| (0..rows).map(|_| random.random::<u32>() >> (32 - bits)).collect()).collect()
}

fn slices(columns: &[Vec<u32>]) -> Vec<&[u32]> {
    columns.iter().map(Vec::as_slice).collect()
}

fn as_word(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |word, byte| word << 8 | u64::from(*byte))
}

fn distance(a: &[u32], b: &[u32]) -> u64 {
    a.iter().zip(b).map(|(a, b)| u64::from(a.abs_diff(*b))).sum()
}

#[test]
fn every_path_gives_delta_lakes_values() -> Result<(), Box<dyn std::error::Error>> {
    let lines: Vec<_> = include_str!("../../../tests/fixtures/hilbert-vectors.csv").lines().collect();
    assert_eq!(lines.len(), 1 + 768);
    for line in &lines[1..] {
        let fields: Vec<_> = line.split(',').collect();
        let point = fields[1].split(' ').map(str::parse).collect::<Result<Vec<u32>, _>>()?;
        let columns: Vec<_> = point.chunks(1).collect();
        for curve in on_every_path(fields[0].parse()?, point.len())? {
            match fields[2] {
                "" => assert_eq!(hex::encode(curve.index_bytes(&columns)?), fields[3], "{line}"),
                index => assert_eq!(curve.index(&columns)?, [index.parse::<u64>()?], "{line}"),
            }
        }
    }
    Ok(())
}

#[test]
fn every_path_agrees_with_the_definition_and_inverts() -> Result<()> {
    let mut random = StdRng::seed_from_u64(1);
    for (dimensions, bits) in itertools::iproduct!(2..=9, 1..=32) {
        // Some shapes cross a block boundary.
        let rows = if bits % 8 == 7 { 300 } else { 20 };
        let columns = random_columns(&mut random, bits, dimensions, rows);
        for curve in on_every_path(bits, dimensions)? {
            let bytes = curve.index_bytes(&slices(&columns))?;
            let words = curve.index(&slices(&columns)).ok();
            assert_eq!(words.is_some(), curve.index_bits() <= 64);
            for (row, index) in bytes.chunks(curve.index_width()).enumerate() {
                let point: Vec<_> = columns.iter().map(|column| column[row]).collect();
                let mut expected = vec![0; index.len()];
                definition::index_bit_by_bit(bits, &point, &mut expected);
                assert_eq!(index, expected, "{curve:?} at {point:?}");
                assert_eq!(curve.point(index)?, point);
                assert!(words.as_ref().is_none_or(|words| words[row] == as_word(index)));
            }
        }
    }
    Ok(())
}

#[test]
fn small_curves_visit_every_cell_once_by_single_steps() -> Result<()> {
    for (dimensions, bits) in itertools::iproduct!(2..=9u32, 1..=7).filter(|(d, b)| d * b <= 14) {
        let cells = 1u32 << (dimensions * bits);
        let columns: Vec<Vec<u32>> = (0..dimensions)
            .map(|column| (0..cells).map(|cell| (cell >> (column * bits)) % (1 << bits)).collect())
            .collect();
        for curve in on_every_path(bits, dimensions as usize)? {
            let mut walk: Vec<(u64, Vec<u32>)> = (curve.index(&slices(&columns))?.into_iter())
                .enumerate()
                .map(|(cell, index)| (index, columns.iter().map(|column| column[cell]).collect()))
                .collect();
            walk.sort();
            assert!(walk.iter().map(|(index, _)| *index).eq(0..u64::from(cells)), "{curve:?}");
            assert!(walk.windows(2).all(|pair| distance(&pair[0].1, &pair[1].1) == 1), "{curve:?}");
        }
    }
    Ok(())
}

#[test]
fn neighbours_on_large_curves_are_one_step_apart() -> Result<()> {
    let mut random = StdRng::seed_from_u64(2);
    for (dimensions, bits) in itertools::iproduct!(2..=9, [5, 16, 31, 32]) {
        for curve in on_every_path(bits, dimensions)? {
            for carried_bytes in 0..curve.index_width() - 1 {
                // Ones at the end make the step cross into another sub-cube.
                let mut index: Vec<u8> = (0..curve.index_width()).map(|_| random.random()).collect();
                let last_kept = index.len() - 1 - carried_bytes;
                index[0] = 0;
                index[last_kept] &= !1;
                let mut next = index.clone();
                next[last_kept] |= 1;
                index[last_kept + 1..].fill(0xff);
                next[last_kept + 1..].fill(0);
                let point = curve.point(&next)?;
                assert_eq!(distance(&curve.point(&index)?, &point), 1);
                assert_eq!(curve.index_bytes(&point.chunks(1).collect::<Vec<_>>())?, next);
            }
        }
    }
    Ok(())
}

#[test]
fn interleaving_by_bytes_agrees_with_the_definition() -> Result<()> {
    let mut random = StdRng::seed_from_u64(3);
    assert_eq!(interleave_bits(&[&[0xffff_0000], &[1]])?, [0xaa, 0xaa, 0xaa, 0xaa, 0, 0, 0, 1]);
    for count in 1..=16 {
        let columns = random_columns(&mut random, 32, count, 20);
        let mut expected = vec![0; count * 4 * 20];
        zorder::interleave_bit_by_bit(&slices(&columns), &mut expected);
        assert_eq!(interleave_bits(&slices(&columns))?, expected);
    }
    Ok(())
}
