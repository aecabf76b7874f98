//! The `parquet` crate is the reference for what is written, claimed and read.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::{Array, ArrayRef, Float64Array, Int64Array, RecordBatch, StringViewArray, UInt32Array};
use datafusion::arrow::compute::{SortOptions, cast, concat, concat_batches, sort, take};
use datafusion::arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use datafusion::common::Result;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection};
use datafusion::parquet::basic::{Compression, ZstdLevel};
use datafusion::parquet::file::metadata::PageIndexPolicy;
use datafusion::parquet::file::page_index::column_index::ColumnIndexMetaData;
use datafusion::parquet::file::properties::{WriterProperties, WriterVersion};
use datafusion::parquet::file::statistics::Statistics;
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::chunk::ChunkEncoder;
use super::hybrid;
use super::pick::{can_pick, pick};

#[test]
fn every_width_packs_bit_by_bit() {
    let mut rng = StdRng::seed_from_u64(0);
    for width in 1..=32 {
        let mut group = (0..8).map(|_| rng.random::<u32>() >> (32 - width)).collect_vec();
        group[0] = group[1] ^ 1;
        let mut expected = vec![0; width as usize];
        for (at, (value, bit)) in group.iter().cartesian_product(0..width).enumerate() {
            expected[at / 8] |= ((value >> bit & 1) as u8) << (at % 8);
        }
        let mut packed = vec![];
        hybrid::encode(&group, width, &mut packed);
        assert_eq!(packed, [vec![3], expected].concat(), "width {width}");
    }
}

#[test]
fn chunks_read_back_and_make_the_claims_of_the_parquet_crate() -> Result<()> {
    for seed in 0..600 {
        let mut rng = StdRng::seed_from_u64(seed);
        let column = random_column(&mut rng, seed as usize)?;
        let field = Field::new("c", column.data_type().clone(), column.null_count() > 0 || rng.random());
        let batch = RecordBatch::try_new(Arc::new(Schema::new(vec![field])), vec![column])?;
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::try_new(1)?))
            .set_dictionary_enabled(rng.random_bool(0.8))
            .set_dictionary_page_size_limit(1 << rng.random_range(0..20))
            .set_data_page_size_limit(1 << rng.random_range(7..20))
            .set_data_page_row_count_limit(rng.random_range(20..2000))
            .set_statistics_truncate_length(rng.random::<bool>().then_some(64))
            .build();
        let ours = open(encoded(&batch, properties.clone(), &mut rng)?)?;
        let claims = ours.metadata().row_group(0).column(0).statistics().expect("statistics");
        let expected = claims_of_the_crate(&batch, properties)?;
        assert_eq!(claims.null_count_opt(), expected.null_count_opt(), "seed {seed}");
        assert_eq!(claims.min_bytes_opt(), expected.min_bytes_opt(), "seed {seed}");
        assert_eq!([claims.min_is_exact(), claims.max_is_exact()], [expected.min_is_exact(), expected.max_is_exact()]);
        let whole = claims_of_the_crate(&batch, untruncated())?;
        assert!(covers_from_above(claims.max_bytes_opt(), &whole), "seed {seed}");
        check_page_index(&ours, &batch, seed)?;

        // A selection makes the reader find pages by the offset index.
        let start = rng.random_range(0..batch.num_rows()) * usize::from(rng.random::<bool>());
        let rest = RowSelection::from_consecutive_ranges(std::iter::once(start..batch.num_rows()), batch.num_rows());
        let read: Vec<_> = ours.with_row_selection(rest).build()?.try_collect()?;
        let expected = batch.slice(start, batch.num_rows() - start);
        assert!(concat_batches(batch.schema_ref(), &read)? == expected, "seed {seed}");
    }
    Ok(())
}

#[test]
fn picked_rows_are_those_that_were_written() -> Result<()> {
    let mut picked = 0;
    for seed in 0..900 {
        let mut rng = StdRng::seed_from_u64(seed);
        let column = random_column(&mut rng, seed as usize)?;
        let field = Field::new("c", column.data_type().clone(), column.null_count() > 0 || rng.random());
        let batch = RecordBatch::try_new(Arc::new(Schema::new(vec![field])), vec![Arc::clone(&column)])?;
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::try_new(1)?))
            .set_writer_version(if seed % 3 == 2 { WriterVersion::PARQUET_2_0 } else { WriterVersion::PARQUET_1_0 })
            .set_dictionary_enabled(rng.random_bool(0.8))
            .set_dictionary_page_size_limit(1 << rng.random_range(6..20))
            .set_write_batch_size(100)
            .set_data_page_row_count_limit(rng.random_range(20..2000))
            .build();
        let file = match seed % 3 {
            0 => encoded(&batch, properties, &mut rng)?,
            _ => {
                let mut writer = ArrowWriter::try_new(vec![], batch.schema(), Some(properties))?;
                writer.write(&batch)?;
                writer.into_inner()?.into()
            }
        };
        let chunk = open(file.clone())?.metadata().row_group(0).column(0).clone();
        // The crate's v2 pages have delta encodings where they have no dictionary.
        if !can_pick(&chunk, column.data_type()) {
            assert_eq!(seed % 3, 2);
            continue;
        }
        let share = *[0.01, 0.3, 1.0].choose(&mut rng).expect("one");
        let rows = (0..column.len()).filter(|_| rng.random_bool(share)).collect_vec();
        let (start, length) = chunk.byte_range();
        let values = pick(&chunk, file.slice(start as usize..(start + length) as usize), column.data_type(), &rows)?;
        let expected = take(&column, &rows.iter().map(|row| *row as u32).collect::<UInt32Array>(), None)?;
        assert!(values == expected, "seed {seed}");
        picked += 1;
    }
    assert!(picked > 750, "{picked}");
    Ok(())
}

type Reader = ParquetRecordBatchReaderBuilder<Bytes>;

fn check_page_index(file: &Reader, batch: &RecordBatch, seed: u64) -> Result<()> {
    let starts = file.metadata().offset_index().expect("an offset index")[0][0].page_locations();
    let edges = starts.iter().map(|page| page.first_row_index as usize).chain([batch.num_rows()]);
    let claims =
        |(start, end)| Ok((claims_of_the_crate(&batch.slice(start, end - start), untruncated())?, end - start));
    let pages: Vec<(Statistics, usize)> = edges.tuple_windows().map(claims).collect::<Result<_>>()?;
    let is_all_null = |(claims, rows): &(Statistics, usize)| claims.null_count_opt() == Some(*rows as u64);
    let has_page_of_nan = pages.iter().any(|page| page.0.min_bytes_opt().is_none() && !is_all_null(page));
    let index =
        file.metadata().column_index().map(|index| &index[0][0]).filter(|index| **index != ColumnIndexMetaData::NONE);
    assert_eq!(index.is_none(), has_page_of_nan, "seed {seed}");
    let Some(index) = index else { return Ok(()) };
    for (at, page) in pages.iter().enumerate() {
        macro_rules! bytes {
            ($index:ident) => {
                [$index.min_value(at), $index.max_value(at)]
                    .map(|bound| bound.map(|bound| bound.to_le_bytes().to_vec()))
            };
        }
        let [least, greatest] = match index {
            ColumnIndexMetaData::INT32(index) => bytes!(index),
            ColumnIndexMetaData::INT64(index) => bytes!(index),
            ColumnIndexMetaData::FLOAT(index) => bytes!(index),
            ColumnIndexMetaData::DOUBLE(index) => bytes!(index),
            ColumnIndexMetaData::BYTE_ARRAY(index) => {
                [index.min_value(at), index.max_value(at)].map(|bound| bound.map(Vec::from))
            }
            other => panic!("{other:?}"),
        };
        let (least, expected) = (least.unwrap_or_default(), page.0.min_bytes_opt().unwrap_or_default());
        assert!(least == expected || (least.len() > 60 && expected.starts_with(&least)), "seed {seed}");
        assert!(covers_from_above(greatest.as_deref(), &page.0), "seed {seed}");
        assert_eq!(index.is_null_page(at), is_all_null(page), "seed {seed}");
        assert_eq!(index.null_count(at).map(|count| count as u64), page.0.null_count_opt(), "seed {seed}");
    }
    Ok(())
}

/// Only a long text may have another bound than its value.
fn covers_from_above(bound: Option<&[u8]>, whole: &Statistics) -> bool {
    let greatest = whole.max_bytes_opt();
    bound == greatest || (greatest.is_some_and(|value| value.len() > 64) && bound > greatest)
}

fn untruncated() -> WriterProperties {
    WriterProperties::builder().set_statistics_truncate_length(None).build()
}

fn claims_of_the_crate(batch: &RecordBatch, properties: WriterProperties) -> Result<Statistics> {
    let mut writer = ArrowWriter::try_new(vec![], batch.schema(), Some(properties))?;
    writer.write(batch)?;
    Ok(writer.close()?.row_group(0).column(0).statistics().expect("statistics").clone())
}

fn encoded(batch: &RecordBatch, properties: WriterProperties, rng: &mut StdRng) -> Result<Bytes> {
    let (mut file, _) = ArrowWriter::try_new(vec![], batch.schema(), Some(properties))?.into_serialized_writer()?;
    let column = batch.column(0);
    let mut encoder =
        ChunkEncoder::new(&file.schema_descr().column(0), column.data_type(), file.properties()).expect("an encoder");
    let cuts = (0..4).map(|_| rng.random_range(0..column.len())).chain([0, column.len()]).sorted();
    cuts.tuple_windows().try_for_each(|(start, end)| encoder.write(&column.slice(start, end - start)))?;
    let ((bytes, description), mut group) = (encoder.close()?, file.next_row_group()?);
    group.append_column(&bytes, description)?;
    group.close()?;
    Ok(file.into_inner()?.into())
}

fn open(file: Bytes) -> Result<Reader> {
    Ok(Reader::try_new_with_options(file, ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Optional))?)
}

/// Runs of random lengths, over a pool of values of random size.
fn random_column(rng: &mut StdRng, kind: usize) -> Result<ArrayRef> {
    use DataType::*;
    let types = [
        Int32,
        Int64,
        Date32,
        Timestamp(TimeUnit::Microsecond, None),
        Decimal128(9, 0),
        Decimal128(18, 0),
        Float32,
        Float64,
        Utf8View,
        Utf8View,
    ];
    let (of, size) = (&types[kind % types.len()], 1 << rng.random_range(0..12));
    let pool: ArrayRef = match of {
        Utf8View => {
            let start =
                ["", "", "abcd", &"\u{10ffff}".repeat(16), &"x".repeat(61)].choose(rng).expect("one").to_string();
            let mut text = |_| {
                let length = rng.random_range(0..16);
                start.clone()
                    + &String::from_iter(
                        (0..length).filter_map(|_| ['\0', 'a', 'b', 'é', '\u{d7ff}', '\u{10ffff}'].choose(rng)),
                    )
            };
            Arc::new(StringViewArray::from_iter_values((0..size).map(&mut text)))
        }
        Float32 | Float64 => {
            let odd = [f64::NAN, 0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY];
            let mut float =
                |_| odd.get(rng.random_range(0..5 + size / 4)).copied().unwrap_or_else(|| rng.random_range(-9.0..9.0));
            Arc::new(Float64Array::from_iter_values((0..size).map(&mut float)))
        }
        _ => {
            let bits = match of {
                Decimal128(precision, _) => 3 * *precision as usize,
                _ => 8 * of.primitive_width().expect("a width"),
            };
            let mut integer =
                |_| [i64::MIN, i64::MAX].get(rng.random_range(0..20)).copied().unwrap_or(rng.random()) >> (64 - bits);
            Arc::new(Int64Array::from_iter_values((0..size).map(&mut integer)))
        }
    };
    let (longest_run, null_share) = (1 << rng.random_range(0..8), *[0.0, 0.0, 0.1, 0.9, 1.0].choose(rng).expect("one"));
    let mut picks = vec![];
    for _ in 0..rng.random_range(1..3000 / longest_run) {
        let pick = (!rng.random_bool(null_share)).then(|| rng.random_range(0..size as u32));
        picks.extend(std::iter::repeat_n(pick, rng.random_range(1..=longest_run)));
    }
    let mut column = take(&cast(&pool, of)?, &UInt32Array::from(picks), None)?;
    if rng.random_bool(0.2) {
        column = sort(&column, Some(SortOptions::new(rng.random(), rng.random())))?;
    }
    Ok(concat(&[&column.slice(0, 1), &column])?.slice(1, column.len()))
}
