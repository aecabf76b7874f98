//! EXPLAIN changes nothing.

use super::bucket::{Bucket, COPY_ON_WRITE};
use super::store::Request;

/// `{t}` is a table that exists.
pub(super) const PLANNED: [&str; 10] = [
    "CREATE TABLE {t}_new AS SELECT 1 AS id",
    "CREATE TABLE IF NOT EXISTS {t}_new PARTITIONED BY (id) AS SELECT * FROM {t}",
    "CREATE OR REPLACE TABLE {t}_new AS SELECT 1 AS id",
    "CREATE OR REPLACE TABLE {t} AS SELECT 1 AS id",
    "INSERT OVERWRITE {t} SELECT * FROM {t}",
    "UPDATE {t} SET n = 1",
    "MERGE INTO {t} AS old USING range(3) AS s ON old.id = s.value WHEN MATCHED THEN DELETE",
    "TRUNCATE {t}",
    "OPTIMIZE {t} FULL",
    "VACUUM {t} RETAIN 0 HOURS",
];
/// These may be refused.
pub(super) const UNPLANNED: [&str; 6] = [
    "CREATE TABLE {t}_new (id INT)",
    "CREATE OR REPLACE VIEW {t} AS SELECT 1",
    "CREATE SCHEMA {t}_new",
    "ALTER TABLE {t} ADD COLUMN extra INT",
    "RESTORE {t} TO VERSION AS OF 'main'",
    "DROP TABLE {t} PURGE",
];

#[tokio::test]
async fn it_writes_no_file() {
    let writer = Bucket::with_table(COPY_ON_WRITE).await.writer();
    for sql in PLANNED.iter().chain(&UNPLANNED) {
        let result = writer.attempt(&format!("EXPLAIN {}", sql.replace("{t}", "t"))).await;
        assert!(result.is_ok() || UNPLANNED.contains(sql), "{sql}: {result:?}");
        assert_eq!(writer.store.count(Request::is_write), 0, "{sql}");
    }
}
