//! A file that is cut short or corrupt gives an error that names it, and nothing is built on it.

use datafusion::common::Result;
use datafusion::parquet::file::metadata::ParquetMetaDataReader;
use serde_json::Value;

use super::bucket::Bucket;
use super::damage::{ROWS, Specimen, gzip, parquet_footer, puffin_blob};
use super::writer::settle;
use crate::avro::{Container, long};

const QUERY: &str = "SELECT * FROM t";
const REWRITES: [&str; 2] = ["UPDATE t SET n = n + 1", "OPTIMIZE t FULL"];
/// It could not tell which files are needed.
const VACUUM: &str = "VACUUM t ORPHANS OLDER THAN 0 MINUTES";
/// Thrift's header for an `i64` whose field id is two past the one before.
const OFFSET_FIELD: u8 = 0x26;

type Damages = Vec<(String, Vec<u8>)>;

fn cuts(bytes: &[u8], lengths: impl IntoIterator<Item = usize>) -> Damages {
    lengths.into_iter().map(|length| (format!("cut to {length} bytes"), bytes[..length].into())).collect()
}

fn usual_damages(bytes: &[u8]) -> Damages {
    let mut damages = cuts(bytes, [bytes.len() / 2, 0, 3, bytes.len() - 1]);
    damages.push(("zeroed".into(), vec![0; bytes.len()]));
    damages
}

fn overwritten(what: &str, bytes: &[u8], at: usize, with: &[u8]) -> (String, Vec<u8>) {
    (what.into(), [&bytes[..at], with, &bytes[at + with.len()..]].concat())
}

/// The first statement meets each damage, and the others only the first.
async fn assert_named(specimen: &Specimen, path: &str, damages: Damages, statements: &[&str]) {
    for (index, (what, bytes)) in damages.into_iter().enumerate() {
        let bucket = specimen.with(path, bytes).await;
        for sql in if index == 0 { statements } else { &statements[..1] } {
            assert_fails(&bucket, path, &what, sql).await;
        }
    }
}

async fn assert_fails(bucket: &Bucket, path: &str, what: &str, sql: &str) {
    let (before, result) = (bucket.paths().await, bucket.writer().attempt(sql).await);
    assert!(result.as_ref().is_err_and(|error| error.to_string().contains(path)), "{path}, {what}: {sql}: {result:?}");
    settle().await;
    assert_eq!(bucket.paths().await, before, "{path}, {what}: {sql}");
}

/// Falling back on the version before would silently lose a commit.
#[tokio::test]
async fn metadata() {
    let specimen = Specimen::new().await;
    let bytes = specimen.bucket.read(&specimen.metadata).await;
    let (text, zipped) = (String::from_utf8_lossy(&bytes), gzip(&bytes));
    let mut damages = usual_damages(&bytes);
    damages.extend(cuts(&zipped, [2, zipped.len() / 2, zipped.len() - 1]));
    damages.push(overwritten("with a wrong checksum", &zipped, zipped.len() - 8, &[!zipped[zipped.len() - 8]]));
    let replaced = [
        (r#""schemas""#, r#""schemes""#),
        (r#""long""#, "7"),
        (r#""current-schema-id":"#, r#""current-schema-id":9"#),
        (r#""current-snapshot-id":"#, r#""current-snapshot-id":-"#),
        (r#""default-spec-id":"#, r#""default-spec-id":9"#),
    ];
    damages.extend(replaced.map(|(old, new)| (format!("with {new}"), text.replace(old, new).into())));
    damages.push(("nested without end".into(), r#"{"a":"#.repeat(100_000).into()));
    let statements =
        [QUERY, "INSERT INTO t (id) VALUES (5)", "CREATE OR REPLACE TABLE t (id INT)", "DROP TABLE t", VACUUM];
    assert_named(&specimen, &specimen.metadata, damages, &statements).await;
}

#[tokio::test]
async fn counters_that_cannot_grow() {
    let specimen = Specimen::new().await;
    let metadata: Value = serde_json::from_slice(&specimen.bucket.read(&specimen.metadata).await).expect("JSON");
    for (pointer, most, sql) in [
        ("/last-sequence-number", i64::MAX, "INSERT INTO t (id) VALUES (5)"),
        ("/next-row-id", i64::MAX, "INSERT INTO t (id) VALUES (5)"),
        ("/last-column-id", i32::MAX.into(), "ALTER TABLE t ADD COLUMN extra INT"),
        ("/schemas/0/schema-id", i32::MAX.into(), "ALTER TABLE t ADD COLUMN extra INT"),
        ("/last-partition-id", i32::MAX.into(), "ALTER TABLE t ADD PARTITION FIELD n"),
        ("/sort-orders/0/order-id", i32::MAX.into(), "ALTER TABLE t WRITE ORDERED BY id"),
    ] {
        let mut damaged = metadata.clone();
        *damaged.pointer_mut(pointer).expect(pointer) = most.into();
        let bucket = specimen.with(&specimen.metadata, damaged.to_string().into()).await;
        assert_fails(&bucket, &specimen.metadata, pointer, sql).await;
    }
}

#[tokio::test]
async fn manifest_lists_and_manifests() {
    let specimen = Specimen::new().await;
    let files = [&specimen.manifest_list, &specimen.data_manifest, &specimen.delete_manifest];
    for path in files {
        let bytes = specimen.bucket.read(path).await;
        let (avro, huge) = (Container::parse(&bytes), long(i64::MAX));
        let block = avro.header.len();
        let mut damages = cuts(&bytes, [block, block + 1, bytes.len() - 16]);
        damages.extend(usual_damages(&bytes));
        damages.extend([
            overwritten("with a header of endless entries", &bytes, 4, &huge),
            overwritten("with an endless block", &bytes, block + 1, &huge),
            overwritten("with a block that does not inflate", &bytes, block + 3, &[0xff; 8]),
            ("with endless records".into(), Container { count: i64::MAX, ..Container::parse(&bytes) }.encode()),
            ("with too few records".into(), Container { count: avro.count - 1, ..Container::parse(&bytes) }.encode()),
            ("with half a record".into(), Container { records: avro.records[..20].into(), ..avro }.encode()),
        ]);
        let other = if *path == specimen.manifest_list { files[1] } else { files[0] };
        damages.push(("replaced by another kind".into(), specimen.bucket.read(other).await.into()));
        assert_named(&specimen, path, damages, &[&[QUERY, VACUUM], &REWRITES[..]].concat()).await;
    }
}

#[tokio::test]
async fn deletion_vectors() {
    let specimen = Specimen::new().await;
    let bytes = specimen.bucket.read(&specimen.puffin).await;
    let blob = puffin_blob(&bytes);
    let mut damages = cuts(&bytes, [blob.end - 1, 0, blob.start, blob.start + 6]);
    damages.extend(
        blob.step_by(3).map(|at| overwritten(&format!("with byte {at} changed"), &bytes, at, &[bytes[at] ^ 1])),
    );
    assert_named(&specimen, &specimen.puffin, damages, &[&[QUERY], &REWRITES[..]].concat()).await;
}

/// The manifest says where the vector is.
#[tokio::test]
async fn a_puffin_footer_is_not_needed() {
    let specimen = Specimen::new().await;
    let bytes = specimen.bucket.read(&specimen.puffin).await;
    let bucket = specimen.with(&specimen.puffin, bytes[..puffin_blob(&bytes).end].into()).await;
    assert_eq!(bucket.rows().await, ROWS);
}

#[tokio::test]
async fn parquet_footers() {
    let specimen = Specimen::new().await;
    for path in [&specimen.data_file, &specimen.position_deletes] {
        let bytes = specimen.bucket.read(path).await;
        let footer = parquet_footer(&bytes);
        let mut damages = usual_damages(&bytes);
        damages.extend([
            overwritten("with a footer of 4 GiB", &bytes, footer.end, &[0xff; 4]),
            overwritten("with an empty footer", &bytes, footer.end, &[0; 4]),
            overwritten("with a footer of noise", &bytes, footer.start, &vec![0xff; footer.len()]),
            overwritten("with structs nested to the end", &bytes, footer.start, &vec![0x1c; footer.len()]),
            overwritten("with 100 million columns", &bytes, footer.start + 2, &[0x19, 0xfc, 0x80, 0xc2, 0xd7, 0x2f]),
        ]);
        let report = format!("SELECT * FROM column_statistics('{}/{path}')", specimen.bucket.url);
        assert_named(&specimen, path, damages.clone(), &[&report]).await;
        assert_named(&specimen, path, damages, &[&[QUERY], &REWRITES[..]].concat()).await;
    }
}

#[tokio::test]
async fn parquet_footers_that_point_outside_the_file() -> Result<()> {
    let specimen = Specimen::new().await;
    let bytes = specimen.bucket.read(&specimen.data_file).await;
    let start = ParquetMetaDataReader::new().parse_and_finish(&bytes)?.row_group(0).column(2).byte_range().0 as i64;
    let (footer, old) = (parquet_footer(&bytes), long(start));
    let at =
        footer.clone().find(|at| bytes[*at..].starts_with(&[&[OFFSET_FIELD], &old[..]].concat())).expect("an offset");
    let damages = [8000, footer.end as i64, -start].map(|new| {
        assert_eq!(long(new).len(), old.len());
        overwritten(&format!("with a column at {new}"), &bytes, at + 1, &long(new))
    });
    assert_named(&specimen, &specimen.data_file, damages.into(), &[&[QUERY], &REWRITES[..]].concat()).await;
    Ok(())
}

#[tokio::test]
async fn parquet_pages() {
    let specimen = Specimen::new().await;
    for path in [&specimen.data_file, &specimen.position_deletes] {
        let bytes = specimen.bucket.read(path).await;
        let damage = overwritten("with pages of noise", &bytes, 4, &vec![0xff; parquet_footer(&bytes).start - 4]);
        assert_named(&specimen, path, vec![damage], &[&[QUERY], &REWRITES[..]].concat()).await;
    }
}

#[tokio::test]
async fn parquet_pages_without_their_dictionary() {
    const DICTIONARY_PAGE: [u8; 2] = [0x15, 4];
    const INDEX_PAGE: [u8; 2] = [0x15, 2];
    let specimen = Specimen::new().await;
    let path = &specimen.position_deletes;
    let bytes = specimen.bucket.read(path).await;
    assert_eq!(bytes[4..6], DICTIONARY_PAGE);
    let damage = overwritten("with no dictionary", &bytes, 4, &INDEX_PAGE);
    let report = format!("SELECT * FROM verify_statistics('{}/{path}')", specimen.bucket.url);
    assert_named(&specimen, path, vec![damage], &[QUERY, &report]).await;
}

#[tokio::test]
async fn a_missing_file_is_not_an_empty_one() {
    let Specimen { bucket, manifest_list, data_manifest, delete_manifest, data_file, position_deletes, puffin, .. } =
        Specimen::new().await;
    for path in [manifest_list, data_manifest, delete_manifest, data_file, position_deletes, puffin] {
        let bucket = bucket.fork();
        bucket.delete(&path).await;
        assert_fails(&bucket, &path, "missing", QUERY).await;
    }
}
