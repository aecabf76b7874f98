//! A sample of some columns of a table's files.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::Schema;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::TryStreamExt;
use itertools::Itertools;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use roaring::RoaringTreemap;

use super::write::TableKey;
use crate::iceberg::{Field, LiveFile, TableVersion};
use crate::runtime::{Share, compact, data_size, in_turns, require, reserve, writer_count};
use crate::scan::{RowSubset, TableReader};

/// With the keys and slots that are made of it.
const BYTES_PER_VALUE: usize = 16;

pub(super) struct Sample {
    /// The values of each key.
    pub(super) columns: Vec<ArrayRef>,
    /// The place of each row's file among those that were sampled.
    pub(super) files: Vec<u32>,
    _memory: MemoryReservation,
}

impl Sample {
    /// About `rows` live rows, or as many as memory allows. The same files always give the same sample.
    pub(super) async fn of(
        table: &Arc<TableVersion>,
        files: &[LiveFile],
        keys: &[TableKey],
        rows: usize,
        context: &Arc<TaskContext>,
    ) -> Result<Self> {
        let read = keys.iter().map(|key| key.path.indexes[0]).unique().collect_vec();
        let fields: Arc<[Field]> = read.iter().map(|index| table.metadata.schema().fields[*index].clone()).collect();
        let rows = rows.min(Share::Samples.bytes(context, 1) / BYTES_PER_VALUE / keys.len().max(1)).max(1);
        let stride = (files.iter().map(|live| live.file.record_count).sum::<u64>() as f64 / rows as f64).max(1.0);
        let reader = Arc::new(TableReader::new(table, context, files.iter())?);
        let of_file = |file: &LiveFile| {
            let (reader, fields, file) = (Arc::clone(&reader), Arc::clone(&fields), file.clone());
            async move {
                let positions = positions(&file, stride) - reader.deleted_positions(&file).await?;
                if positions.is_empty() {
                    return Ok(vec![]);
                }
                let subset = RowSubset { positions: Some(positions), ..RowSubset::default() };
                let batches = reader.read(&file, &fields, subset).await?.batches;
                batches.and_then(|batch| std::future::ready(compact(&batch))).try_collect::<Vec<RecordBatch>>().await
            }
        };
        let parts = in_turns(files.iter().map(of_file).collect(), 2 * writer_count(context)).await?;
        let memory = reserve(context, "a sample of the table");
        require(&memory, parts.iter().flatten().map(data_size).sum())?;
        let schema = Arc::new(Schema::new(fields.iter().map(Field::to_arrow).collect_vec()));
        let all = concat_batches(&schema, parts.iter().flatten())?;
        let column = |key: &TableKey| {
            let mut key = key.clone();
            key.path.indexes[0] = read.iter().take_while(|index| **index != key.path.indexes[0]).count();
            key.evaluate(&all)
        };
        let counts = parts.iter().map(|batches| batches.iter().map(RecordBatch::num_rows).sum());
        let files = (0..).zip(counts).flat_map(|(file, count)| std::iter::repeat_n(file, count)).collect();
        Ok(Self { columns: keys.iter().map(column).try_collect()?, files, _memory: memory })
    }
}

/// One at random in each stretch of `stride` rows.
fn positions(file: &LiveFile, stride: f64) -> RoaringTreemap {
    let (rows, mut random) = (file.file.record_count, SmallRng::seed_from_u64(file.id));
    let stretches = 0..(rows as f64 / stride).ceil() as u64;
    stretches.map(|at| ((at as f64 + random.random::<f64>()) * stride) as u64).filter(|at| *at < rows).collect()
}

/// How many files of the target size these would fill.
pub(super) fn files_worth(table: &TableVersion, files: &[LiveFile]) -> Result<f64> {
    let live_bytes = |live: &LiveFile| {
        live.file.size as f64 * (1.0 - live.known_deleted_rows() as f64 / live.file.record_count.max(1) as f64)
    };
    Ok(files.iter().map(live_bytes).sum::<f64>() / table.metadata.target_file_size()? as f64)
}
