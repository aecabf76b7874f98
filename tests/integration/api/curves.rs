//! Delta Lake's Hilbert indexes, through the kernels, SQL and the expression builders.

use std::collections::BTreeMap;

use datafusion::common::Result;
use datafusion::prelude::col;
use datafusion_serac::curve::{self, Hilbert};
use datafusion_serac::functions;
use itertools::Itertools;

use super::inputs::{assert_mentions, integers};
use crate::support::{Lake, fixture};

struct Vector {
    point: Vec<u32>,
    /// In decimal where SQL gives a BIGINT, and else in hexadecimal.
    text: String,
    /// Big-endian.
    bytes: Vec<u8>,
}

/// By bits and dimensions.
fn vectors() -> Result<BTreeMap<(u32, usize), Vec<Vector>>> {
    let mut curves = BTreeMap::<_, Vec<_>>::new();
    for line in std::fs::read_to_string(fixture("hilbert-vectors.csv"))?.lines().skip(1) {
        let [bits, point, decimal, hexadecimal] = line.split(',').collect_array().expect("four columns");
        let bits: u32 = bits.parse().expect("bits");
        let point = point.split(' ').map(|coordinate| coordinate.parse().expect("a coordinate")).collect_vec();
        let bytes = match decimal.parse::<u64>() {
            Ok(index) => index.to_be_bytes()[8 - (bits as usize * point.len()).div_ceil(8)..].to_vec(),
            Err(_) => hex::decode(hexadecimal).expect("an index"),
        };
        curves.entry((bits, point.len())).or_default().push(Vector {
            point,
            text: [decimal, hexadecimal].concat(),
            bytes,
        });
    }
    assert_eq!(curves.values().flatten().count(), 768);
    Ok(curves)
}

#[test]
fn the_kernel_gives_every_vector() -> Result<()> {
    for ((bits, dimensions), vectors) in vectors()? {
        let curve = Hilbert::new(bits, dimensions)?;
        let columns = (0..dimensions).map(|axis| vectors.iter().map(|v| v.point[axis]).collect_vec()).collect_vec();
        let columns = columns.iter().map(Vec::as_slice).collect_vec();
        assert_eq!(
            curve.index_bytes(&columns)?,
            vectors.iter().flat_map(|v| v.bytes.clone()).collect_vec(),
            "{curve:?}"
        );
        if curve.index_bits() <= 64 {
            let word = |vector: &Vector| vector.bytes.iter().fold(0, |word, byte| word << 8 | u64::from(*byte));
            assert_eq!(curve.index(&columns)?, vectors.iter().map(word).collect_vec(), "{curve:?}");
        }
        for vector in vectors {
            assert_eq!(curve.point(&vector.bytes)?, vector.point, "{curve:?}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn sql_gives_every_vector() -> Result<()> {
    let lake = Lake::new();
    for ((bits, dimensions), vectors) in vectors()? {
        let values = vectors.iter().map(|vector| format!("({})", vector.point.iter().join(", "))).join(", ");
        let index = format!("hilbert_index({bits}, {})", (1..=dimensions).map(|n| format!("column{n}")).join(", "));
        let sql = format!("SELECT {index}, hilbert_point({bits}, {dimensions}, {index}) FROM (VALUES {values})");
        let expected = vectors.iter().map(|vector| [vector.text.clone(), format!("{:?}", vector.point)]).collect_vec();
        assert_eq!(lake.rows(&sql).await?, expected, "{index}");
    }
    Ok(())
}

#[test]
fn z_order_starts_with_the_first_column() -> Result<()> {
    let bytes = curve::interleave_bits(&[&[u32::MAX, 1], &[0, 2]])?;
    assert_eq!(bytes, [[0xaa; 8], 0b0110_u64.to_be_bytes()].concat());
    Ok(())
}

#[test]
fn the_kernels_name_bad_arguments() -> Result<()> {
    assert_mentions(Hilbert::new(0, 2), "1 to 32 bits");
    assert_mentions(Hilbert::new(33, 2), "1 to 32 bits");
    assert_mentions(Hilbert::new(8, 1), "2 to 9 columns");
    assert_mentions(Hilbert::new(8, 10), "2 to 9 columns");
    let curve = Hilbert::new(2, 2)?;
    assert_mentions(curve.index(&[&[4], &[0]]), "4 is out of range");
    assert_mentions(curve.index(&[&[0]]), "has 2 columns");
    assert_mentions(curve.index(&[&[0], &[0, 1]]), "differ in length");
    assert_mentions(curve.point(&[16]), "out of range");
    assert_mentions(Hilbert::new(32, 3)?.index(&[&[0], &[0], &[0]]), "index_bytes");
    assert_mentions(curve::interleave_bits(&[&[0], &[]]), "differ in length");
    Ok(())
}

#[tokio::test]
async fn the_builders_equal_their_sql() -> Result<()> {
    let lake = Lake::new();
    lake.run(
        "CREATE VIEW points AS SELECT * FROM (VALUES (0, 9), (1, 2), (3, 3), (15, 7), (36, 0), (99, 1)) AS v(a, b)",
    )
    .await;
    let both = || vec![col("a"), col("b")];
    let builders = [
        (functions::hilbert_index(7, both()), "hilbert_index(7, a, b)"),
        (functions::hilbert_point(4, 2, col("a")), "hilbert_point(4, 2, a)"),
        (functions::interleave_bits(both()), "interleave_bits(a, b)"),
        (
            functions::hilbert_cluster_key(5, both()),
            "hilbert_index(3, range_partition_id(a, 5), range_partition_id(b, 5))",
        ),
    ];
    let points = lake.context.table("points").await?;
    for (built, sql) in builders {
        let built = points.clone().select([col("a"), built.alias("x")])?.sort_by(vec![col("a")])?;
        let parsed = lake.context.sql(&format!("SELECT a, {sql} AS x FROM points ORDER BY a")).await?;
        assert_eq!(built.to_string().await?, parsed.to_string().await?);
    }
    let ids = points.with_column("x", functions::range_partition_id(col("a"), 3))?.sort_by(vec![col("a")])?;
    assert_eq!(integers(&ids.collect().await?, "x"), [0, 0, 1, 1, 2, 2]);
    Ok(())
}
