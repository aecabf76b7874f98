//! Writing numbered rows as plain Parquet, a file for each number.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::Int32Type;
use datafusion::common::config::TableParquetOptions;
use datafusion::common::{Result, exec_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::arrow::arrow_writer::ArrowWriterOptions;
use datafusion::parquet::file::properties::WriterPropertiesBuilder;
use datafusion::physical_plan::ExecutionPlan;
use futures::TryStreamExt;
use itertools::Itertools;
use parking_lot::Mutex;
use uuid::Uuid;

use crate::runtime::{Share, in_turns, require, reserve, writer_count};
use crate::storage::{NewFiles, Storage, Upload, absolute_location};

/// The last column of `plan` numbers the files, and each file's rows come together in one partition.
/// Gives the files' locations in that order. If it fails or is dropped, it leaves none of them.
pub(crate) async fn write_plain_files(
    plan: Arc<dyn ExecutionPlan>,
    folder: &str,
    options: TableParquetOptions,
    context: Arc<TaskContext>,
) -> Result<Vec<String>> {
    let folder = Arc::new(Folder {
        location: absolute_location(folder)?,
        run: Uuid::new_v4(),
        options,
        numbers: Mutex::default(),
        files: NewFiles::default(),
        context: Arc::clone(&context),
    });
    let partitions = (0..plan.properties().partitioning.partition_count()).map(|partition| {
        let (plan, folder) = (Arc::clone(&plan), Arc::clone(&folder));
        async move { folder.write(plan.execute(partition, Arc::clone(&folder.context))?).await }
    });
    let locations = in_turns(partitions.collect_vec(), writer_count(&context)).await?.concat();
    folder.files.sync_folders().await?;
    folder.files.keep();
    Ok(locations)
}

struct Folder {
    location: String,
    /// In each name, so that no earlier file is replaced.
    run: Uuid,
    options: TableParquetOptions,
    /// Those of the files that have been opened.
    numbers: Mutex<HashSet<i32>>,
    files: NewFiles,
    context: Arc<TaskContext>,
}

struct OpenFile {
    number: i32,
    writer: ArrowWriter<Vec<u8>>,
    upload: Upload,
}

impl OpenFile {
    async fn send(&mut self) -> Result<()> {
        self.upload.write(std::mem::take(self.writer.inner_mut()).into()).await
    }

    async fn close(mut self) -> Result<()> {
        self.writer.finish()?;
        self.send().await?;
        self.upload.finish().await
    }
}

impl Folder {
    async fn write(&self, mut batches: SendableRecordBatchStream) -> Result<Vec<String>> {
        let memory = reserve(&self.context, "encoding rows");
        let most_bytes = Share::Encoding.bytes(&self.context, writer_count(&self.context));
        let (mut open, mut locations) = (None::<OpenFile>, vec![]);
        while let Some(mut batch) = batches.try_next().await? {
            let (numbers, mut start) = (batch.remove_column(batch.num_columns() - 1), 0);
            for run in numbers.as_primitive::<Int32Type>().values().chunk_by(|a, b| a == b) {
                if let Some(finished) = open.take_if(|file| file.number != run[0]) {
                    finished.close().await?;
                }
                let file = match &mut open {
                    Some(file) => file,
                    None => open.insert(self.open(run[0], &batch, &mut locations)?),
                };
                file.writer.write(&batch.slice(start, run.len()))?;
                start += run.len();
                if file.writer.memory_size() > most_bytes {
                    file.writer.flush()?;
                }
                require(&memory, file.writer.memory_size())?;
                file.send().await?;
            }
        }
        if let Some(last) = open {
            last.close().await?;
        }
        Ok(locations)
    }

    fn open(&self, number: i32, first: &RecordBatch, locations: &mut Vec<String>) -> Result<OpenFile> {
        if !self.numbers.lock().insert(number) {
            return exec_err!(
                "a rule of the session has dealt out the rows of file {number} anew, so it would lose some"
            );
        }
        let location = format!("{}/part-{number:05}-{}.parquet", self.location, self.run);
        let object = self.files.add(Storage::of(&self.context.runtime_env()).object(&location)?);
        locations.push(location);
        let mut options = self.options.clone();
        if !options.global.skip_arrow_metadata {
            options.arrow_schema(first.schema_ref());
        }
        let properties = WriterPropertiesBuilder::try_from(&options)?.build();
        let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
        let writer = ArrowWriter::try_new_with_options(vec![], first.schema(), options)?;
        Ok(OpenFile { number, writer, upload: Upload::new(object, 0) })
    }
}
