//! A table with every kind of file, and the places in those files.

use std::io::Write;
use std::ops::Range;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::bucket::{Bucket, POSITION_DELETES, version_path};

pub(super) const ROWS: &str = "2:0 4:0";

/// The files that the current snapshot needs, by kind.
pub(super) struct Specimen {
    pub(super) bucket: Bucket,
    pub(super) metadata: String,
    pub(super) manifest_list: String,
    pub(super) data_manifest: String,
    pub(super) delete_manifest: String,
    pub(super) data_file: String,
    pub(super) position_deletes: String,
    pub(super) puffin: String,
}

impl Specimen {
    pub(super) async fn new() -> Self {
        let statements = [
            "DELETE FROM t WHERE id = 1",
            "ALTER TABLE t SET TBLPROPERTIES ('format-version' = '3')",
            "DELETE FROM t WHERE id = 3",
            "ALTER TABLE t ADD COLUMN nested STRUCT<price DECIMAL(9, 2), tags MAP<STRING, ARRAY<DATE>>>",
            "ALTER TABLE t ADD COLUMN ts TIMESTAMP DEFAULT '2024-03-01 08:00:00'",
            "ALTER TABLE t ADD PARTITION FIELD bucket(2, id)",
            "ALTER TABLE t WRITE ORDERED BY truncate(2, n)",
            "ALTER TABLE t CREATE TAG kept RETAIN 7 DAYS",
        ];
        let bucket = Bucket::with_table(POSITION_DELETES).await.after(&statements).await;
        let reader = bucket.writer();
        let path = async |query: &str| {
            let location = reader.run(&format!("SELECT {query} LIMIT 1")).await;
            location.strip_prefix(&format!("{}/", bucket.url)).expect(query).to_owned()
        };
        Self {
            metadata: version_path(1 + statements.len()),
            manifest_list: path(r#"manifest_list FROM "t$snapshots" JOIN "t$refs" USING (snapshot_id)"#).await,
            data_manifest: path(r#"path FROM "t$manifests" WHERE content = 0"#).await,
            delete_manifest: path(r#"path FROM "t$manifests" WHERE content = 1"#).await,
            data_file: path("_file FROM t WHERE id = 2").await,
            position_deletes: path(r#"file_path FROM "t$files" WHERE content = 1 AND file_format = 'PARQUET'"#).await,
            puffin: path(r#"file_path FROM "t$files" WHERE file_format = 'PUFFIN'"#).await,
            bucket,
        }
    }

    pub(super) async fn with(&self, path: &str, bytes: Vec<u8>) -> Bucket {
        let bucket = self.bucket.fork();
        bucket.write(path, bytes).await;
        bucket
    }
}

pub(super) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(vec![], Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("room in memory")
}

pub(super) fn parquet_footer(bytes: &[u8]) -> Range<usize> {
    let end = bytes.len() - 8;
    end - u32::from_le_bytes(*bytes[end..].first_chunk().expect("a length")) as usize..end
}

/// The first deletion vector of a Puffin file, with its length and checksum.
pub(super) fn puffin_blob(bytes: &[u8]) -> Range<usize> {
    4..12 + u32::from_be_bytes(*bytes[4..].first_chunk().expect("a length")) as usize
}
