//! The rows in which two snapshots differ, in bounded memory.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, Int8Array, RecordBatch, UInt32Array};
use datafusion::arrow::compute::{concat_batches, take_record_batch};
use datafusion::arrow::datatypes::{DataType, Field as ArrowField, Int64Type, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use futures::TryStreamExt;
use itertools::Itertools;
use parking_lot::Mutex;
use roaring::RoaringTreemap;
use tokio::sync::mpsc::Sender;

use super::pairing::{ChangeType, Pairing};
use crate::iceberg::{Field, FileDifference, LiveFile, TableVersion, Type, reserved};
use crate::runtime::{
    BucketWriter, Buckets, ErrorKind, Progress, Share, buckets, in_parallel, reserve, usual_row_size, writer_count,
};
use crate::scan::reader::{RowSubset, TableReader};

const MOST_BUCKET_BYTES: usize = 64 << 20;
/// Rows take at least this many times the room in memory that they do in a file.
const BYTES_PER_STORED_BYTE: usize = 4;

/// Positions, by the paths of their data files.
pub(crate) type MarkedRows = HashMap<String, RoaringTreemap>;

/// Its batches have the table's `columns`, then whether the row is `marked` if any are, then the [`ChangeType`]'s number.
pub(crate) fn changed_rows(
    table: &Arc<TableVersion>,
    files: Vec<FileDifference>,
    columns: &[usize],
    marked: Option<Arc<MarkedRows>>,
    context: &Arc<TaskContext>,
) -> Result<SendableRecordBatchStream> {
    let (old, new) = (files.iter().flat_map(|file| &file.old), files.iter().flat_map(|file| &file.new));
    let may_pair = old.clone().next().is_some() && files.iter().any(|file| file.old.is_none());
    let has_row_ids = may_pair && old.clone().chain(new.clone()).all(|live| live.file.first_row_id.is_some());
    let schema = table.metadata.schema();
    let read = if may_pair { (0..schema.fields.len()).collect() } else { columns.to_vec() };
    let mut fields = read.iter().map(|at| schema.fields[*at].clone()).collect_vec();
    let values = fields.len();
    let [row_id, _] = reserved::lineage_columns();
    fields.extend(has_row_ids.then_some(row_id));

    let mut arrow = fields.iter().map(|field| field.to_arrow().with_nullable(true)).collect_vec();
    arrow.extend(marked.as_ref().map(|_| ArrowField::new("is_marked", DataType::Boolean, false)));
    arrow.push(ArrowField::new("type", DataType::Int8, false));
    let shown = columns.iter().filter_map(|column| read.iter().position(|own| own == column));
    let output = shown.chain(fields.len()..arrow.len()).collect_vec();
    fields.extend(marked.as_ref().map(|_| Field::required(reserved::POSITION, "position", Type::Long)));

    // Not every writer keeps a row's id, so those that it leaves alone get a second chance.
    let identifiers = schema.identifier_field_ids.iter().filter_map(|id| Some(schema.path_of(*id)?.indexes)).collect();
    let keys = has_row_ids.then(|| vec![vec![values]]).into_iter().chain(may_pair.then_some(identifiers));
    let schema = Arc::new(Schema::new(arrow));
    let mut stream = RecordBatchReceiverStreamBuilder::new(Arc::new(schema.project(&output)?), 2);
    let work = Arc::new(Differ {
        readers: [TableReader::new(table, context, old)?, TableReader::new(table, context, new)?],
        pairings: keys.map(|keys| Pairing { keys, values }).collect(),
        bucket_count: bucket_count(&files, &schema, context),
        workers: writer_count(context).min(files.len()).max(1),
        files: Mutex::new(files),
        context: Arc::clone(context),
        fields,
        marked,
        schema,
        output,
        changes: stream.tx(),
    });
    stream.spawn(work.run());
    Ok(stream.build())
}

fn bucket_count(files: &[FileDifference], schema: &Schema, context: &TaskContext) -> u64 {
    let bytes = |file: &FileDifference| {
        let Some(own) = file.old.as_ref().or(file.new.as_ref()) else { return 0 };
        let rows = match (&file.old, &file.new) {
            (Some(old), Some(new)) if new.deletes.iter().all(|delete| delete.file.only_target().is_some()) => {
                old.known_deleted_rows().abs_diff(new.known_deleted_rows())
            }
            _ => own.file.record_count,
        };
        let stored = (own.file.size / own.file.record_count.max(1)) as usize;
        rows.saturating_mul(usual_row_size(schema).max(BYTES_PER_STORED_BYTE * stored) as u64)
    };
    let most = Share::Sorting.bytes(context, 1).clamp(1 << 10, MOST_BUCKET_BYTES) as u64;
    1 + files.iter().map(bytes).fold(0, u64::saturating_add) / most
}

struct Differ {
    /// Of the old files, and of the new.
    readers: [TableReader; 2],
    files: Mutex<Vec<FileDifference>>,
    fields: Vec<Field>,
    marked: Option<Arc<MarkedRows>>,
    schema: SchemaRef,
    output: Vec<usize>,
    pairings: Vec<Pairing>,
    bucket_count: u64,
    workers: usize,
    context: Arc<TaskContext>,
    changes: Sender<Result<RecordBatch>>,
}

/// Where rows wait for a pairing. After the last one they wait for nothing.
type Waiting<'a> = Option<(&'a Pairing, BucketWriter<u64>)>;

impl Differ {
    async fn run(self: Arc<Self>) -> Result<()> {
        let mut waiting = buckets::merge(in_parallel((0..self.workers).map(|_| Arc::clone(&self).read_files())).await?);
        let memory = reserve(&self.context, "pairing changed rows");
        for (at, pairing) in self.pairings.iter().enumerate() {
            let mut next = self.waiting_for(at + 1);
            for pieces in waiting.into_values() {
                let rows = concat_batches(&self.schema, &buckets::load(&pieces, &memory)?)?;
                let (paired, step) = (pairing.pair(&rows)?, self.context.session_config().batch_size());
                for pairs in paired.updated.chunks(step.div_ceil(2)) {
                    let indexes = UInt32Array::from_iter_values(pairs.iter().flat_map(|(old, new)| [*old, *new]));
                    let mut columns = take_record_batch(&rows, &indexes)?.columns().to_vec();
                    let types = pairs
                        .iter()
                        .flat_map(|_| [ChangeType::UpdatePreimage as i8, ChangeType::UpdatePostimage as i8]);
                    columns.pop();
                    columns.push(Arc::new(Int8Array::from_iter_values(types)));
                    self.pass_on(RecordBatch::try_new(Arc::clone(&self.schema), columns)?, &mut None).await?;
                }
                for indexes in paired.unpaired.chunks(step) {
                    self.pass_on(take_record_batch(&rows, &UInt32Array::from(indexes.to_vec()))?, &mut next).await?;
                }
                tokio::task::yield_now().await;
            }
            waiting = finish(next)?;
        }
        Ok(())
    }

    fn waiting_for(&self, pairing: usize) -> Waiting<'_> {
        let metrics = SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
        self.pairings.get(pairing).map(|pairing| (pairing, BucketWriter::new(&self.context, self.workers, metrics)))
    }

    async fn pass_on(&self, rows: RecordBatch, waiting: &mut Waiting<'_>) -> Result<()> {
        let Some((pairing, writer)) = waiting else {
            let sent = self.changes.send(Ok(rows.project(&self.output)?)).await;
            return sent.map_err(|_| ErrorKind::Other.error("the query was cancelled"));
        };
        let hashes = if self.bucket_count > 1 { pairing.hashes(&rows)? } else { vec![0; rows.num_rows()] };
        writer.push(rows, hashes.into_iter().map(|hash| (hash >> 16) % self.bucket_count))
    }

    async fn read_files(self: Arc<Self>) -> Result<Buckets<u64>> {
        let (mut waiting, next_file) = (self.waiting_for(0), || self.files.lock().pop());
        while let Some(FileDifference { old, new }) = next_file() {
            let (was_live, is_live) = (self.live_positions(0, &old).await?, self.live_positions(1, &new).await?);
            let sides =
                [(old, &was_live - &is_live, ChangeType::Delete), (new, &is_live - &was_live, ChangeType::Insert)];
            for (file, positions, change) in sides {
                if let Some(file) = file.filter(|_| !positions.is_empty()) {
                    self.read(LiveFile { deletes: vec![], ..file }, positions, change, &mut waiting).await?;
                }
            }
        }
        finish(waiting)
    }

    async fn live_positions(&self, side: usize, file: &Option<LiveFile>) -> Result<RoaringTreemap> {
        match file {
            Some(file) => self.readers[side].live_positions(file).await,
            None => Ok(RoaringTreemap::new()),
        }
    }

    async fn read(
        &self,
        file: LiveFile,
        positions: RoaringTreemap,
        change: ChangeType,
        waiting: &mut Waiting<'_>,
    ) -> Result<()> {
        let subset = RowSubset {
            positions: (positions.len() < file.file.record_count).then_some(positions),
            ..RowSubset::default()
        };
        let mut batches = self.readers[0].read(&file, &self.fields, subset).await?.batches;
        while let Some(batch) = batches.try_next().await? {
            let (_, mut columns, rows) = batch.into_parts();
            Progress::of(&self.context).update(|report| report.rows_read += rows as u64);
            if let Some((marked, positions)) = self.marked.as_ref().zip(columns.last_mut()) {
                *positions = are_marked(positions, marked.get(&file.file.path));
            }
            columns.push(Arc::new(Int8Array::from_value(change as i8, rows)));
            self.pass_on(RecordBatch::try_new(Arc::clone(&self.schema), columns)?, waiting).await?;
        }
        Ok(())
    }
}

fn finish(waiting: Waiting) -> Result<Buckets<u64>> {
    waiting.map_or(Ok(Buckets::new()), |(_, writer)| writer.finish())
}

fn are_marked(positions: &ArrayRef, marked: Option<&RoaringTreemap>) -> ArrayRef {
    let is_marked = |position: i64| marked.is_some_and(|marked| marked.contains(position as u64));
    Arc::new(BooleanArray::from_unary(positions.as_primitive::<Int64Type>(), is_marked))
}
