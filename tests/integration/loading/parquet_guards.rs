//! Footers that a load must not take at their word. `sql-tests/file_guards.slt` has those with NaN.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::{Int64Array, StringArray};
use datafusion::common::Result;
use datafusion::parquet::file::metadata::{ColumnChunkMetaDataBuilder, ParquetMetaDataReader, ParquetMetaDataWriter};
use datafusion::parquet::file::statistics::Statistics;

use super::{Files, parquet};
use crate::support::scheduler;

/// Changes what the footer says of the first row group.
fn with_first_chunk(
    mut file: Vec<u8>,
    edit: impl FnOnce(ColumnChunkMetaDataBuilder) -> ColumnChunkMetaDataBuilder,
) -> Result<Vec<u8>> {
    let mut footer = ParquetMetaDataReader::new().parse_and_finish(&Bytes::from(file.clone()))?.into_builder();
    let mut groups = footer.take_row_groups();
    let chunk = edit(groups[0].column(0).clone().into_builder()).build()?;
    groups[0] = groups[0].clone().into_builder().set_column_metadata(vec![chunk]).build()?;
    let end = file.len() - 8;
    file.truncate(end - u32::from_le_bytes(*file[end..].first_chunk().expect("a length")) as usize);
    ParquetMetaDataWriter::new(&mut file, &footer.set_row_groups(groups).build()).finish()?;
    Ok(file)
}

fn numbers(values: &[Option<i64>]) -> Vec<u8> {
    parquet("n", Arc::new(Int64Array::from(values.to_vec())))
}

async fn loaded(files: &Files, query: &str) -> String {
    files.0.run(&format!("CREATE OR REPLACE TABLE t AS {query}")).await;
    files.0.run("SELECT * FROM t ORDER BY 1").await
}

#[tokio::test]
async fn a_missing_null_count_is_not_zero() -> Result<()> {
    let (files, statistics) = (Files::new().await, Statistics::int64(Some(1), Some(1), None, None, false));
    let file = with_first_chunk(numbers(&[Some(1), None, Some(1), Some(1)]), |chunk| chunk.set_statistics(statistics))?;
    let path = files.write("a.parquet", file);
    assert_eq!(loaded(&files, &format!("SELECT n FROM {path} WHERE n IS NULL")).await, "NULL");
    assert_eq!(loaded(&files, &format!("SELECT n FROM {path}")).await, "1, 1, 1, NULL");
    assert_eq!(loaded(&files, &format!("SELECT count(n) AS n FROM {path}")).await, "3");
    Ok(())
}

/// Old writers compared bytes as signed numbers.
#[tokio::test]
async fn deprecated_bounds_are_not_used() -> Result<()> {
    let files = Files::new().await;
    let statistics = Statistics::byte_array(Some("é".into()), Some("a".into()), None, Some(0), true);
    let file = parquet("s", Arc::new(StringArray::from(vec!["a", "é", "m", "n"])));
    let path = files.write("a.parquet", with_first_chunk(file, |chunk| chunk.set_statistics(statistics))?);
    assert_eq!(loaded(&files, &format!("SELECT s FROM {path} WHERE s = 'a'")).await, "a");
    assert_eq!(loaded(&files, &format!("SELECT s FROM {path} WHERE s > 'm'")).await, "n, é");
    Ok(())
}

#[tokio::test]
async fn bounds_do_not_stand_in_for_values() -> Result<()> {
    let (files, statistics) = (Files::new().await, Statistics::int64(Some(1), Some(1), None, Some(0), false));
    let file = with_first_chunk(numbers(&[Some(1), Some(2)]), |chunk| chunk.set_statistics(statistics))?;
    let path = files.write("a.parquet", file);
    assert_eq!(loaded(&files, &format!("SELECT n FROM {path}")).await, "1, 2");
    assert_eq!(loaded(&files, &format!("SELECT max(n) AS n FROM {path}")).await, "2");
    Ok(())
}

/// The first row group cannot be decoded, so the query shows that it was skipped.
#[tokio::test]
async fn sound_bounds_still_skip_row_groups() {
    // A cluster may read every row group.
    if scheduler().is_some() {
        return;
    }
    let (files, mut file) = (Files::new().await, numbers(&[Some(1), Some(2), Some(3), Some(4)]));
    file[4..20].fill(0xff);
    let path = files.write("a.parquet", file);
    assert_eq!(loaded(&files, &format!("SELECT n FROM {path} WHERE n > 2")).await, "3, 4");
}

#[tokio::test]
async fn a_damaged_file_is_named() -> Result<()> {
    let (files, file) = (Files::new().await, numbers(&[Some(1), Some(2)]));
    let mut without_dictionary = file.clone();
    // The first page's type, from dictionary to index.
    without_dictionary[5] = 2;
    for (name, bytes) in [
        ("before.parquet", with_first_chunk(file.clone(), |chunk| chunk.set_dictionary_page_offset(Some(-4)))?),
        ("beyond.parquet", with_first_chunk(file.clone(), |chunk| chunk.set_dictionary_page_offset(Some(1 << 40)))?),
        ("negative.parquet", with_first_chunk(file, |chunk| chunk.set_total_compressed_size(-1))?),
        ("pages.parquet", without_dictionary),
    ] {
        files.assert_refused(&files.write(name, bytes), &[name]).await;
    }
    Ok(())
}
