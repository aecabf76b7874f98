//! Copied column chunks, as the `parquet` crate reads them. `sql-tests/column_copy.slt` has the cases.

use std::fs;

use bytes::Bytes;
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::common::Result;
use datafusion::parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use datafusion::parquet::file::metadata::PageIndexPolicy;
use itertools::{Itertools, iproduct};

use crate::support::Lake;

const GROUPS: usize = 3;
const COLUMNS: [&str; 3] = ["id", "n", "name"];
const NAME: usize = 2;

/// The table's only data file.
struct DataFile(Bytes);

impl DataFile {
    async fn of(lake: &Lake) -> Result<Self> {
        Ok(Self(fs::read(lake.run("SELECT DISTINCT _file FROM t").await)?.into()))
    }

    fn reader(&self) -> Result<ParquetRecordBatchReaderBuilder<Bytes>> {
        let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Required);
        Ok(ParquetRecordBatchReaderBuilder::try_new_with_options(self.0.clone(), options)?)
    }

    /// A chunk's pages, each found by the offset index, and all that the footer says of their values.
    fn chunk(&self, group: usize, column: usize) -> Result<(Vec<Bytes>, String)> {
        let reader = self.reader()?;
        let footer = reader.metadata();
        let pages = footer.offset_index().expect("an offset index")[group][column].page_locations().iter();
        let pages = pages.map(|page| self.0.slice(page.offset as usize..).slice(..page.compressed_page_size as usize));
        let statistics = footer.row_group(group).column(column).statistics().expect("statistics");
        let index = &footer.column_index().expect("a column index")[group][column];
        Ok((pages.collect(), format!("{statistics:?} {index:?}")))
    }

    /// Skips to the row by the offset index.
    fn name_in_row(&self, row: usize) -> Result<String> {
        let batches: Vec<RecordBatch> = self.reader()?.with_offset(row).with_limit(1).build()?.try_collect()?;
        Ok(batches[0].column(NAME).as_string::<i32>().value(0).into())
    }
}

/// Row groups of 100 rows, in pages of 20. New chunks get pages of 50, so none can pass for a copy.
async fn lake() -> Lake {
    let lake = Lake::new();
    for sql in [
        "CREATE TABLE t TBLPROPERTIES (
            'serac.row-level.mode' = 'copy-on-write',
            'write.parquet.row-group-size-bytes' = '1', 'write.parquet.page-row-limit' = '20',
            'write.parquet.bloom-filter-enabled.column.name' = 'true', 'write.parquet.bloom-filter-ndv.column.name' = '100'
        ) AS SELECT value AS id, value % 3 AS n, 'n' || value AS name FROM range(300)",
        "ALTER TABLE t SET TBLPROPERTIES ('write.parquet.page-row-limit' = '50')",
    ] {
        lake.run(sql).await;
    }
    lake
}

#[tokio::test]
async fn only_the_changed_chunks_are_encoded() -> Result<()> {
    let merge = "MERGE INTO t USING (VALUES (5), (250)) AS s (id) ON t.id = s.id WHEN MATCHED THEN UPDATE SET n = 1000";
    for (sql, expected) in [
        ("UPDATE t SET n = 1000 WHERE id = 150", "n of 1"),
        ("UPDATE t SET id = -id", "id of 0, id of 1, id of 2"),
        (merge, "n of 0, n of 2"),
        ("DELETE FROM t WHERE id = 5", "id of 0, n of 0, name of 0"),
    ] {
        let lake = lake().await;
        let old = DataFile::of(&lake).await?;
        lake.run(sql).await;
        let (new, mut encoded) = (DataFile::of(&lake).await?, Vec::new());
        for (group, column) in iproduct!(0..GROUPS, 0..COLUMNS.len()) {
            if new.chunk(group, column)? != old.chunk(group, column)? {
                encoded.push(format!("{} of {group}", COLUMNS[column]));
            }
        }
        assert_eq!(encoded.join(", "), expected, "{sql}");
    }
    Ok(())
}

#[tokio::test]
async fn page_indexes_and_bloom_filters_serve_in_their_new_place() -> Result<()> {
    let lake = lake().await;
    // Every chunk after the first row group moves.
    lake.run("DELETE FROM t WHERE id < 30").await;
    let file = DataFile::of(&lake).await?;
    for id in [30, 99, 100, 163, 299] {
        assert_eq!(file.name_in_row(id - 30)?, format!("n{id}"));
    }
    for (group, ids) in [(1, 100..200), (2, 200..300)] {
        let filter = file.reader()?.get_row_group_column_bloom_filter(group, NAME)?.expect("a bloom filter");
        let may_hold = |id: &i32| filter.check(format!("n{id}").as_str());
        assert!(ids.clone().all(|id| may_hold(&id)));
        assert!((1000..1100).filter(may_hold).count() < 10, "the filter rules nothing out");
    }
    Ok(())
}
