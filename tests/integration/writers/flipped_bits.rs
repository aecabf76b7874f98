//! One flipped bit in the contents of a page or an Avro file is an error, and never another row.

use datafusion_serac::datafusion::common::Result;
use datafusion_serac::datafusion::parquet::file::metadata::{PageIndexPolicy, ParquetMetaDataReader};
use datafusion_serac::{ErrorKind, SeracContext};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::bucket::Bucket;
use super::damage::Specimen;

/// Each page holds at least this many bytes after its header.
const SHORTEST_PAGE: usize = 24;

async fn assert_corrupt(table: &Bucket, path: &str, bit: usize) {
    let (bucket, mut bytes) = (table.fork(), table.read(path).await.to_vec());
    bytes[bit / 8] ^= 1 << (bit % 8);
    bucket.write(path, bytes).await;
    let scan = async { bucket.writer().context().serac_table("t").await?.scan().await?.collect().await };
    let kind = scan.await.err().map(|error| ErrorKind::of(&error));
    assert_eq!(kind, Some(ErrorKind::Corrupt), "bit {bit} of {path}");
}

#[tokio::test]
async fn in_a_page_of_either_encoder() -> Result<()> {
    let mut random = StdRng::seed_from_u64(1);
    for property in ["compression-codec' = 'zstd", "compression-codec' = 'uncompressed", "page-version' = 'v2"] {
        let create = format!(
            "CREATE TABLE t TBLPROPERTIES ('write.parquet.{property}', 'write.parquet.page-row-limit' = '200') AS SELECT
            value * value * 7919 % 10007 AS id, md5(CAST(value * value % 101 AS TEXT)) AS name, [sin(value)] AS list FROM range(400)"
        );
        let table = Bucket::new().after(&["SET datafusion.execution.target_partitions = 1", &create]).await;
        let path = table.paths().await.into_iter().find(|path| path.ends_with(".parquet")).expect("a data file");
        let footer = ParquetMetaDataReader::new().with_page_index_policy(PageIndexPolicy::Required);
        let footer = footer.parse_and_finish(&table.read(&path).await)?;
        let indexes = &footer.offset_index().expect("a page index")[0];
        for (chunk, index) in footer.row_group(0).columns().iter().zip(indexes) {
            let dictionary_end = chunk.dictionary_page_offset().map(|_| chunk.data_page_offset());
            let page_ends =
                index.page_locations().iter().map(|page| page.offset + i64::from(page.compressed_page_size));
            for end in page_ends.chain(dictionary_end) {
                assert_corrupt(&table, &path, 8 * end as usize - random.random_range(1..=8 * SHORTEST_PAGE)).await;
            }
        }
    }
    Ok(())
}

#[tokio::test]
async fn in_a_manifest_or_a_manifest_list() {
    let (specimen, mut random) = (Specimen::new().await, StdRng::seed_from_u64(2));
    for path in [&specimen.manifest_list, &specimen.data_manifest, &specimen.delete_manifest] {
        let bits = 8 * specimen.bucket.read(path).await.len();
        // Most of a small file is its header, and the records come last.
        for start in [0, bits - 8 * 120].repeat(12) {
            assert_corrupt(&specimen.bucket, path, random.random_range(start..bits)).await;
        }
    }
}
