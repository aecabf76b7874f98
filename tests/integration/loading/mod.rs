//! `FROM 'path'`, on files whose exact bytes matter.

mod csv_errors;
mod csv_forms;
mod csv_rows;
mod csv_values;
mod folders;
mod globs;
mod json;
mod parquet_guards;
mod paths;
mod rejects;
#[cfg(feature = "shell")]
mod standard_input;
mod table_folders;

use std::fs;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::file::properties::{EnabledStatistics, WriterProperties};
use datafusion::prelude::SessionConfig;
use datafusion_serac::{Progress, SeracContext};
use itertools::Itertools;

use crate::support::Lake;

struct Files(Lake, Arc<Progress>);

impl Files {
    async fn new() -> Self {
        let progress = Arc::new(Progress::default());
        let lake = Lake::with(
            SessionConfig::new().with_target_partitions(3).with_extension(Arc::clone(&progress)),
            Arc::default(),
        );
        lake.run("SET serac.file_tables = true").await;
        Self(lake, progress)
    }

    /// Gives the file's path as SQL.
    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.0.folder.path().join(name);
        fs::create_dir_all(path.parent().expect("a folder")).expect("a writable folder");
        fs::write(path, content).expect("a writable file");
        self.path(name)
    }

    fn path(&self, name: &str) -> String {
        format!("'{}'", self.0.folder.path().join(name).display())
    }

    /// Writes a Parquet file of one row for each name, with the name in the column `name`.
    fn write_named(&self, names: &[&str]) {
        for name in names {
            self.write(name, parquet("name", Arc::new(StringArray::from(vec![*name]))));
        }
    }

    /// The files of [`Self::write_named`] that a path stands for.
    async fn names(&self, path: &str) -> String {
        self.0.run(&format!("SELECT name FROM {} ORDER BY name", self.path(path))).await
    }

    /// The columns with their types, and then a line for each row.
    async fn table(&self, source: &str) -> String {
        let sql = format!("SELECT * FROM {source}");
        let rows = self.0.rows(&sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
        let frame = self.0.context.serac_sql(&sql).await.expect("a plan");
        let columns = frame.schema().fields().iter().map(|field| format!("{} {}", field.name(), field.data_type()));
        [columns.collect_vec()].into_iter().chain(rows).map(|row| row.join("|")).join("\n")
    }

    /// Each case is a file's content, its options, its rows, and a part of its notes, or "" if it must have none.
    async fn assert_read(&self, name: &str, cases: &[(&str, &str, &str, &str)]) {
        for (content, options, rows, note) in cases {
            let path = self.write(name, content);
            assert_eq!(self.0.run(&format!("SELECT * FROM {path} {options}")).await, *rows, "{content}");
            let notes = self.1.take_notes().join("\n");
            assert!(notes.contains(note) && notes.is_empty() == note.is_empty(), "{content}: {notes}");
        }
    }

    async fn assert_refused(&self, source: &str, parts: &[&str]) {
        let error = self.0.rows(&format!("SELECT * FROM {source}")).await.expect_err(source).to_string();
        assert!(parts.iter().all(|part| error.contains(part)), "expected {parts:?} in: {error}");
    }
}

/// A file of one column, in row groups of two rows, with no page index.
fn parquet(column: &str, values: ArrayRef) -> Vec<u8> {
    let rows = RecordBatch::try_from_iter_with_nullable([(column, values, true)]).expect("a column");
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(2))
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true);
    let mut writer = ArrowWriter::try_new(vec![], rows.schema(), Some(properties.build())).expect("a writer");
    writer.write(&rows).and_then(|()| writer.into_inner()).expect("room in memory")
}
