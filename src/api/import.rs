//! Adding Parquet files to a table where they are.

use datafusion::common::Result;

use super::macros::{awaitable, setup};
use super::table::Table;
use crate::ops::{AddFiles, AddFilesReport, add_files};

/// Builds the adding of files. See [`Table::add_files`].
#[derive(Debug)]
#[must_use = "it does nothing until it is awaited"]
pub struct AddFilesBuilder {
    table: Table,
    options: AddFiles,
}

impl Table {
    /// Makes the Parquet files at a path, in a folder or of a glob part of the table, without copying them.
    ///
    /// Their columns are matched by name, and folders such as `day=2026-01-31` give their partitions. They must not be
    /// changed or moved afterwards.
    ///
    /// ```
    #[doc = setup!()]
    /// let export = tempfile::tempdir()?;
    /// let path = export.path().to_string_lossy();
    /// dataframe!("id" => [10, 11], "price" => [7, 8])?.write_parquet(&path, Default::default(), None).await?;
    /// assert_eq!(orders.add_files(path).await?.rows_added, 2);
    /// # Ok(()) }
    /// ```
    pub fn add_files(&self, path: impl Into<String>) -> AddFilesBuilder {
        AddFilesBuilder { table: self.clone(), options: AddFiles { path: path.into(), ..AddFiles::default() } }
    }
}

impl AddFilesBuilder {
    /// Takes only the files below a folder named `key=value`.
    pub fn partition(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.options.partitions.insert(key.into(), value.into());
        self
    }

    /// Reads every file whole, and refuses one whose statistics disagree with its values.
    pub fn verify_values(mut self) -> Self {
        self.options.verifies_values = true;
        self
    }

    async fn run(self) -> Result<AddFilesReport> {
        let context = self.table.state()?.task_ctx();
        self.table.statement(async { add_files(&self.table.target().await?, &self.options, &context).await }).await
    }
}

awaitable!(AddFilesBuilder => AddFilesReport);
