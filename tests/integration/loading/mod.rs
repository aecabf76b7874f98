//! `FROM 'path'`, on files whose exact bytes matter.

mod csv_errors;
mod csv_forms;
mod csv_values;
mod json;
mod paths;

use std::fs;

use datafusion_serac::SeracContext;
use itertools::Itertools;

use crate::support::Lake;

struct Files(Lake);

impl Files {
    async fn new() -> Self {
        let lake = Lake::new();
        lake.run("SET serac.file_tables = true").await;
        Self(lake)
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

    /// The columns with their types, and then a line for each row.
    async fn table(&self, source: &str) -> String {
        let sql = format!("SELECT * FROM {source}");
        let rows = self.0.rows(&sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
        let frame = self.0.context.serac_sql(&sql).await.expect("a plan");
        let columns = frame.schema().fields().iter().map(|field| format!("{} {}", field.name(), field.data_type()));
        [columns.collect_vec()].into_iter().chain(rows).map(|row| row.join("|")).join("\n")
    }

    async fn assert_refused(&self, source: &str, parts: &[&str]) {
        let error = self.0.rows(&format!("SELECT * FROM {source}")).await.expect_err(source).to_string();
        assert!(parts.iter().all(|part| error.contains(part)), "expected {parts:?} in: {error}");
    }
}
