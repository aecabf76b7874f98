//! Recording deleted positions: a Parquet file for each data file on v2, deletion vectors on v3.

use std::sync::Arc;

use datafusion::arrow::array::{Int64Array, RecordBatch};
use datafusion::common::{Result, ScalarValue};
use datafusion::execution::TaskContext;
use futures::future::join_all;
use itertools::Itertools;
use roaring::RoaringTreemap;
use uuid::Uuid;

use crate::iceberg::{Content, DataFile, DataFileWriter, FileFormat, PuffinWriter, TableVersion};
use crate::runtime::{small_files_at_once, writer_count};
use crate::storage::{NewFiles, Upload};

const MOST_PUFFIN_BYTES: usize = 16 << 20;
/// Parquet delete files are small, so writing one is mostly waiting.
const LOCAL_FILES_AT_ONCE: usize = 8;
const BYTES_PER_FILE: usize = 1 << 20;
const POSITIONS_PER_BATCH: usize = 1 << 16;
const POSITIONS_PER_GROUP: usize = 1 << 22;

pub(super) struct DeleteWriter<'a> {
    table: &'a TableVersion,
    new_files: &'a NewFiles,
    puffin: PuffinWriter,
    waiting: Vec<(Arc<DataFile>, RoaringTreemap)>,
    at_once: usize,
    written: Vec<DataFile>,
}

impl<'a> DeleteWriter<'a> {
    pub(super) fn new(table: &'a TableVersion, new_files: &'a NewFiles, context: &TaskContext) -> Self {
        let at_once = match table.is_remote() {
            true => small_files_at_once(context, writer_count(context), BYTES_PER_FILE),
            false => LOCAL_FILES_AT_ONCE,
        };
        Self { table, new_files, puffin: PuffinWriter::new(), waiting: vec![], at_once, written: vec![] }
    }

    pub(super) async fn write(&mut self, data: &Arc<DataFile>, positions: RoaringTreemap) -> Result<()> {
        if self.table.metadata.format_version < 3 {
            self.waiting.push((Arc::clone(data), positions));
            return if self.waiting.len() == self.at_once { self.store_waiting().await } else { Ok(()) };
        }
        self.puffin.add(data, positions)?;
        if self.puffin.size() >= MOST_PUFFIN_BYTES { self.store_puffin().await } else { Ok(()) }
    }

    pub(super) async fn finish(mut self) -> Result<Vec<DataFile>> {
        self.store_waiting().await?;
        self.store_puffin().await?;
        Ok(self.written)
    }

    fn new_path(&self, extension: &str) -> String {
        format!("{}/{}-deletes.{extension}", self.table.metadata.data_folder(), Uuid::new_v4())
    }

    async fn store_puffin(&mut self) -> Result<()> {
        if !self.puffin.is_empty() {
            let path = self.new_path("puffin");
            let (bytes, vectors) = std::mem::replace(&mut self.puffin, PuffinWriter::new()).finish(&path);
            self.new_files.add(self.table.object(&path)?).put(bytes).await?;
            self.written.extend(vectors);
        }
        Ok(())
    }

    /// Lets every write end, also after a failure, so that none outlasts the clean-up.
    async fn store_waiting(&mut self) -> Result<()> {
        let waiting = std::mem::take(&mut self.waiting);
        let written =
            join_all(waiting.iter().map(|(data, positions)| self.write_parquet(data, positions)).collect_vec()).await;
        written.into_iter().try_for_each(|file| file.map(|file| self.written.push(file)))
    }

    async fn write_parquet(&self, data: &DataFile, positions: &RoaringTreemap) -> Result<DataFile> {
        let format = Arc::new(FileFormat::for_position_deletes(&self.table.metadata)?);
        let paths = ScalarValue::Utf8View(Some(data.path.clone()))
            .to_array_of_size(POSITIONS_PER_BATCH.min(positions.len() as usize))?;
        let mut positions = positions.iter().map(|position| position as i64);
        let mut next_batch = || {
            let positions = Int64Array::from(positions.by_ref().take(POSITIONS_PER_BATCH).collect_vec());
            RecordBatch::try_new(
                Arc::clone(&format.schema.arrow),
                vec![paths.slice(0, positions.len()), Arc::new(positions)],
            )
        };
        let (path, mut batch) = (self.new_path("parquet"), next_batch()?);
        let upload = Upload::new(self.new_files.add(self.table.object(&path)?), 0);
        let mut writer = DataFileWriter::new(&format, upload, &batch)?;
        while batch.num_rows() > 0 {
            writer.write(&[batch]).await?;
            if writer.parquet.rows_in_group >= POSITIONS_PER_GROUP {
                writer.parquet.close_row_group().await?;
            }
            batch = next_batch()?;
        }
        let description = DataFile {
            content: Content::PositionDeletes,
            path,
            spec_id: data.spec_id,
            partition: data.partition.clone(),
            referenced_data_file: Some(data.path.clone()),
            ..DataFile::default()
        };
        let (file, mut upload) = writer.close(description).await?;
        upload.finish().await.map(|()| file)
    }
}
