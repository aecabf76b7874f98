//! The typed form of `column_statistics`.

use datafusion::common::{Result, ScalarValue};
use datafusion_serac::functions::{ChunkBound, column_statistics};
use itertools::Itertools;

use super::inputs::assert_mentions;
use crate::support::{Lake, fixture};

fn physical(bound: &Option<ChunkBound>) -> Option<ScalarValue> {
    bound.as_ref().map(|bound| bound.physical.clone())
}

#[tokio::test]
async fn bounds_are_typed_as_stored_and_as_meant() -> Result<()> {
    let lake = Lake::new();
    lake.run("CREATE TABLE t (price DECIMAL(9, 2), at TIMESTAMP, day DATE, s STRUCT<name TEXT>, raw BYTEA, f REAL)")
        .await;
    lake.run("INSERT INTO t VALUES (-1.25, '1970-01-01 00:00:01', '1969-12-31', {name: 'é'}, X'00ff', 0.1)").await;
    let text = ScalarValue::from("é");
    let bytes = ScalarValue::Binary(Some(vec![0, 0xff]));
    let expected = [
        ("price", "INT32", (-125_i32).into(), ScalarValue::Decimal128(Some(-125), 38, 2)),
        ("at", "INT64", 1_000_000_i64.into(), ScalarValue::TimestampMicrosecond(Some(1_000_000), None)),
        ("day", "INT32", (-1_i32).into(), ScalarValue::Date32(Some(-1))),
        ("s.name", "BYTE_ARRAY", text.clone(), text),
        ("raw", "BYTE_ARRAY", bytes.clone(), bytes),
        ("f", "FLOAT", 0.1_f32.into(), 0.1_f32.into()),
    ];
    let chunks = column_statistics(&lake.context, "t").await?;
    for (index, (chunk, (path, stored_as, stored, meant))) in chunks.into_iter().zip_eq(expected).enumerate() {
        assert_eq!((chunk.path.as_str(), chunk.physical_type.as_str()), (path, stored_as));
        assert_eq!((chunk.row_group, chunk.column), (1, index + 1));
        assert_eq!((chunk.num_values, chunk.null_count, chunk.distinct_count), (Some(1), Some(0), None));
        assert_eq!(chunk.min, chunk.max);
        let bound = chunk.min.expect("a bound");
        assert_eq!((bound.physical, bound.logical, bound.is_exact), (stored, Some(meant), Some(true)));
    }
    Ok(())
}

#[tokio::test]
async fn a_column_of_nulls_has_no_bounds_and_a_cut_bound_is_not_exact() -> Result<()> {
    let lake = Lake::new();
    lake.run("CREATE TABLE t AS SELECT CAST(NULL AS INT) AS n, repeat('x', 500) AS long FROM range(3)").await;
    let [nulls, long] = column_statistics(&lake.context, "t").await?.try_into().expect("two columns");
    assert_eq!((nulls.num_values, nulls.null_count, nulls.min, nulls.max), (Some(3), Some(3), None, None));
    assert_eq!([long.min, long.max].map(|bound| bound?.is_exact), [Some(false); 2]);
    Ok(())
}

#[tokio::test]
async fn only_a_bound_of_the_wrong_width_is_lost() -> Result<()> {
    let chunks =
        column_statistics(&Lake::new().context, &fixture("parquet/wrong-width.parquet").to_string_lossy()).await?;
    let bounds = chunks.iter().filter(|chunk| chunk.path == "n").map(|chunk| [&chunk.min, &chunk.max].map(physical));
    let expected = [[Some(1_i64), Some(25)], [None, Some(50)], [Some(51), None], [Some(76), Some(100)]];
    assert_eq!(bounds.collect_vec(), expected.map(|pair| pair.map(|bound| bound.map(ScalarValue::from))));
    assert!(chunks.iter().filter(|chunk| chunk.path == "s").all(|chunk| chunk.min.is_some() && chunk.max.is_some()));
    Ok(())
}

#[tokio::test]
async fn a_glob_gives_its_files_in_order() -> Result<()> {
    let chunks = column_statistics(&Lake::new().context, &fixture("parquet/[fw]*-*.parquet").to_string_lossy()).await?;
    let places = chunks.iter().map(|chunk| (chunk.file.rsplit('/').next(), chunk.row_group, chunk.column));
    let files = ["false-bounds.parquet", "wrong-width.parquet"].map(Some);
    assert_eq!(places.collect_vec(), itertools::iproduct!(files, 1..=4, 1..=2).collect_vec());
    Ok(())
}

#[tokio::test]
async fn a_bad_source_is_named() {
    let context = Lake::new().context;
    assert_mentions(column_statistics(&context, "absent").await, "absent");
    let csv = fixture("hilbert-vectors.csv");
    assert_mentions(column_statistics(&context, &csv.to_string_lossy()).await, "not a Parquet file");
}
