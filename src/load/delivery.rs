//! Where the rows of one file go: the good ones to the scan, and the others to an error, or aside.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, RecordBatchOptions, StringArray};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::Result;
use itertools::Itertools;

use super::options::Rejected;
use super::text::{TextFile, counted};

const MOST_WAITING: usize = 1024;

pub(super) struct Delivery<'a> {
    file: &'a TextFile,
    mode: Option<Rejected>,
    /// It says whether to go on.
    send: &'a dyn Fn(RecordBatch) -> bool,
    /// Each with its line, its reason and its text.
    waiting: Vec<(usize, String, String)>,
    rejected: usize,
    pub(super) is_wanted: bool,
}

pub(super) fn rejects_schema() -> SchemaRef {
    let field = |name| Field::new(name, if name == "line" { DataType::Int64 } else { DataType::Utf8 }, true);
    Arc::new(Schema::new(["file", "line", "reason", "text"].map(field).to_vec()))
}

impl<'a> Delivery<'a> {
    pub(super) fn new(file: &'a TextFile, mode: Option<Rejected>, send: &'a dyn Fn(RecordBatch) -> bool) -> Self {
        Self { file, mode, send, waiting: vec![], rejected: 0, is_wanted: true }
    }

    pub(super) fn reject(
        &mut self,
        line: usize,
        (problem, remedy): (String, String),
        text: impl FnOnce() -> String,
    ) -> Result<()> {
        match self.mode {
            None => {
                let remedy = if remedy.is_empty() { remedy } else { remedy + "; " };
                return Err(self
                    .file
                    .error_in_line(line, &format!("{problem}; {remedy}(rejects => 'skip') leaves such rows out")));
            }
            Some(Rejected::AreShown) => self.waiting.push((self.file.line(line), problem, text())),
            Some(Rejected::AreSkipped) => self.rejected += 1,
        }
        if self.waiting.len() >= MOST_WAITING { self.show_waiting() } else { Ok(()) }
    }

    /// `misfits` are rows of the columns that have been rejected.
    pub(super) fn deliver(
        &mut self,
        schema: &SchemaRef,
        columns: Vec<ArrayRef>,
        rows: usize,
        misfits: &[usize],
    ) -> Result<()> {
        if self.mode == Some(Rejected::AreShown) || rows == 0 {
            return Ok(());
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let mut batch = RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?;
        if !misfits.is_empty() {
            let mut is_good = vec![true; rows];
            misfits.iter().for_each(|row| is_good[*row] = false);
            batch = filter_record_batch(&batch, &BooleanArray::from(is_good))?;
        }
        self.is_wanted = (self.send)(batch);
        Ok(())
    }

    fn show_waiting(&mut self) -> Result<()> {
        let rows = std::mem::take(&mut self.waiting).into_iter().sorted().collect_vec();
        let columns: Vec<ArrayRef> = vec![
            Arc::new(StringArray::from_iter_values(rows.iter().map(|_| &self.file.name))),
            Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.0 as i64))),
            Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row.1))),
            Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row.2))),
        ];
        self.is_wanted &= rows.is_empty() || (self.send)(RecordBatch::try_new(rejects_schema(), columns)?);
        Ok(())
    }

    /// Gives a note on what was left out. `skipped` are the kinds of rows that held no data, each with its count.
    pub(super) fn finish(mut self, skipped: &[(usize, &str)]) -> Result<Option<String>> {
        self.show_waiting()?;
        let rejected = [(self.rejected, "rejected row")];
        let counts = skipped
            .iter()
            .chain(&rejected)
            .filter(|(count, _)| *count > 0)
            .map(|(count, noun)| counted(*count, noun))
            .join(", ");
        let hint = if self.rejected > 0 { "; (rejects => 'only') shows why" } else { "" };
        Ok((self.is_wanted && !counts.is_empty()).then(|| format!("{}: skipped {counts}{hint}", self.file.name)))
    }
}
