//! Finds the keys at given places of the key order, exactly, without sorting all rows.
//!
//! A sample divides the keys into slots, and a count of each slot says which ones hold a place. The rows of those
//! go into buckets, which are searched in the same way until they are small enough to sort.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array};
use datafusion::arrow::compute::{concat_batches, take_record_batch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::SpillMetrics;
use futures::FutureExt;
use futures::future::BoxFuture;
use itertools::Itertools;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::ids::KeyRows;
use crate::layout::keys::{Boundaries, KeyEncoder, sorted_keys};
use crate::runtime::{BucketWriter, Parked, Parking, Share, buckets, in_parallel, in_turns, require, reserve};

/// The slots that hold a place then have about a sixteenth of the rows.
const SAMPLED_PER_PLACE: u64 = 32;
/// A larger sample would not stay in the processor's caches.
const SAMPLE_KEYS: (u64, u64) = (4096, 65_536);
/// The rows that are sorted, whatever the memory, and at most.
const SORTED_ROWS: (u64, u64) = (64, 262_144);
/// What sorting takes for a row, beside three copies of its key.
const SORTING_BYTES_PER_ROW: u64 = 64;
/// More would get pieces that are too small to spill.
const MOST_BUCKETS: u64 = 256;
const NO_BUCKET: u32 = u32::MAX;

/// Keys in no order, which can be read many times.
#[derive(Default)]
pub(crate) struct Keys {
    pieces: Vec<Parked>,
    pub(crate) rows: u64,
}

impl FromIterator<KeyWriter> for Keys {
    fn from_iter<I: IntoIterator<Item = KeyWriter>>(writers: I) -> Self {
        writers.into_iter().fold(Self::default(), |mut all, writer| {
            all.pieces.extend(writer.keys.pieces);
            Self { rows: all.rows + writer.keys.rows, ..all }
        })
    }
}

pub(crate) struct KeyWriter {
    encoder: Arc<KeyEncoder>,
    schema: SchemaRef,
    parking: Parking,
    keys: Keys,
}

impl KeyWriter {
    /// Gives the parked keys back where they are `columns` unchanged.
    pub(crate) fn push(&mut self, columns: &[ArrayRef]) -> Result<Option<Parked>> {
        let batch = RecordBatch::try_new(Arc::clone(&self.schema), self.encoder.normalize(columns)?)?;
        if batch.num_rows() == 0 {
            return Ok(None);
        }
        let piece = self.parking.park(&batch)?;
        self.keys.rows += batch.num_rows() as u64;
        self.keys.pieces.push(piece.clone());
        let is_unchanged =
            batch.columns().iter().zip(columns).all(|(own, given)| own.to_data().ptr_eq(&given.to_data()));
        Ok(is_unchanged.then_some(piece))
    }
}

#[derive(Clone)]
pub(crate) struct KeySearch {
    pub(crate) encoder: Arc<KeyEncoder>,
    pub(crate) context: Arc<TaskContext>,
    pub(crate) metrics: SpillMetrics,
}

/// The slots whose rows are searched together.
#[derive(Default)]
struct Bucket {
    rows: u64,
    /// Among the bucket's own rows.
    places: Vec<u64>,
    /// Where each slot starts among the bucket's rows, and among all.
    starts: Vec<(u64, u64)>,
}

impl KeySearch {
    /// One of `writers` that run at once. It takes half of its share, as the whole rows wait too.
    pub(crate) fn writer(&self, writers: usize) -> KeyWriter {
        let most_bytes = Share::Waiting.bytes(&self.context, 2 * writers);
        let parking = Parking::new(&self.context, most_bytes, self.metrics.clone()).uncompressed();
        KeyWriter { encoder: Arc::clone(&self.encoder), schema: self.encoder.schema(), parking, keys: Keys::default() }
    }

    /// The distinct keys at the increasing `places`, in order.
    pub(crate) async fn runs_at(&self, keys: Keys, places: Vec<u64>) -> Result<Vec<KeyRows>> {
        self.clone().search(keys, places, self.context.session_config().target_partitions()).await
    }

    fn search(self, keys: Keys, places: Vec<u64>, workers: usize) -> BoxFuture<'static, Result<Vec<KeyRows>>> {
        async move {
            let Keys { pieces, rows } = keys;
            if places.is_empty() {
                return Ok(vec![]);
            }
            let row_bytes = SORTING_BYTES_PER_ROW + 3 * pieces.iter().map(Parked::size).sum::<usize>() as u64 / rows;
            let share = Share::Sorting.bytes(&self.context, self.context.session_config().target_partitions());
            let most_sorted = (share as u64 / row_bytes).clamp(SORTED_ROWS.0, SORTED_ROWS.1);
            let memory = reserve(&self.context, "finding the bounds of ranges");
            if rows <= most_sorted {
                require(&memory, (rows * row_bytes) as usize)?;
                return self.by_sorting(&pieces, &places);
            }
            let size =
                (SAMPLED_PER_PLACE * places.len() as u64).clamp(SAMPLE_KEYS.0, SAMPLE_KEYS.1).min(most_sorted / 2);
            require(&memory, (size * (row_bytes + 2 * size_of::<u64>() as u64 * workers as u64)) as usize)?;

            let pieces: Arc<[Parked]> = pieces.into();
            let sample = Arc::new(self.sample(&pieces, rows / size, workers).await?);
            let (counts, spans) = self.count(&pieces, &sample, workers).await?;
            let (mut runs, buckets, bucket_of_slot) = narrow(&sample, &counts, &places, most_sorted);
            if buckets.is_empty() {
                return Ok(runs);
            }
            // In a table that is sorted or clustered, most pieces have no row for any bucket.
            let open = bucket_of_slot.iter().positions(|bucket| *bucket != NO_BUCKET).collect_vec();
            let is_needed = |span: &Range<usize>| {
                open.get(open.partition_point(|slot| *slot < span.start)).is_some_and(|slot| span.contains(slot))
            };
            let needed = spans.iter().filter(|(_, span)| is_needed(span)).map(|(at, _)| pieces[*at].clone()).collect();
            drop(pieces);
            let mut pieces = self.scatter(needed, sample, bucket_of_slot, workers).await?;
            drop(memory);

            let searches = buckets.into_iter().zip(0..).map(|(bucket, number)| {
                let keys = Keys { pieces: pieces.remove(&number).unwrap_or_default(), rows: bucket.rows };
                let found = self.clone().search(keys, bucket.places, 1);
                async move { Ok(found.await?.into_iter().map(|run| among_all(run, &bucket.starts)).collect_vec()) }
            });
            runs.extend(in_turns(searches.collect_vec(), workers).await?.into_iter().flatten());
            runs.sort_unstable_by_key(|run| run.rows.start);
            Ok(runs)
        }
        .boxed()
    }

    fn by_sorting(&self, pieces: &[Parked], places: &[u64]) -> Result<Vec<KeyRows>> {
        let batches: Vec<_> = pieces.iter().map(Parked::load).try_collect()?;
        let keys = self.encoder.encode(concat_batches(&self.encoder.schema(), &batches)?.columns())?;
        let sorted = sorted_keys(keys.iter().map(|key| key.data()));
        let run = |key: &[u8]| {
            let (start, end) = (sorted.partition_point(|own| *own < key), sorted.partition_point(|own| *own <= key));
            KeyRows { key: key.into(), rows: start as u64..end as u64 }
        };
        Ok(places.iter().map(|place| sorted[*place as usize]).dedup().map(run).collect())
    }

    /// Picks about one row in `stride`, and at least one.
    async fn sample(&self, pieces: &Arc<[Parked]>, stride: u64, workers: usize) -> Result<Boundaries> {
        let encoder = Arc::clone(&self.encoder);
        let start = |worker: usize| (SmallRng::seed_from_u64(worker as u64), 0, vec![]);
        let pick = move |(rng, next, keys): &mut (SmallRng, u64, Vec<Box<[u8]>>), _, batch: RecordBatch| {
            let (rows, mut picks) = (batch.num_rows() as u64, vec![]);
            while *next < rows {
                picks.push(*next as u32);
                *next += rng.random_range(stride.div_ceil(2)..=stride + stride / 2);
            }
            *next -= rows;
            let picked = take_record_batch(&batch, &UInt32Array::from(picks))?;
            keys.extend(encoder.encode(picked.columns())?.iter().map(|key| key.data().into()));
            Ok(())
        };
        let parts = visit(pieces, workers, start, pick).await?;
        let keys = parts.iter().flat_map(|(_, _, keys)| keys).map(AsRef::as_ref);
        Ok(Boundaries::new(sorted_keys(keys).into_iter().dedup()))
    }

    /// The rows in each slot, and the number of each piece with the slots that it spans.
    async fn count(
        &self,
        pieces: &Arc<[Parked]>,
        sample: &Arc<Boundaries>,
        workers: usize,
    ) -> Result<(Vec<u64>, Vec<(usize, Range<usize>)>)> {
        let (encoder, sample, slots) = (Arc::clone(&self.encoder), Arc::clone(sample), 2 * sample.len() + 1);
        let count = move |(counts, spans): &mut (Vec<u64>, Vec<_>), piece: usize, batch: RecordBatch| {
            let (mut least, mut greatest) = (u32::MAX, 0);
            for slot in sample.slots(&encoder, batch.columns())? {
                counts[slot as usize] += 1;
                (least, greatest) = (least.min(slot), greatest.max(slot));
            }
            spans.push((piece, least as usize..greatest as usize + 1));
            Ok(())
        };
        let parts = visit(pieces, workers, |_| (vec![0; slots], vec![]), count).await?;
        let counts = (0..slots).map(|slot| parts.iter().map(|(counts, _)| counts[slot]).sum()).collect();
        Ok((counts, parts.into_iter().flat_map(|(_, spans)| spans).collect()))
    }

    async fn scatter(
        &self,
        pieces: Arc<[Parked]>,
        sample: Arc<Boundaries>,
        bucket_of_slot: Arc<[u32]>,
        workers: usize,
    ) -> Result<buckets::Buckets<u32>> {
        let (encoder, at_once) = (Arc::clone(&self.encoder), self.context.session_config().target_partitions());
        let start = |_| BucketWriter::new(&self.context, 2 * at_once, self.metrics.clone());
        let scatter = move |writer: &mut BucketWriter<u32>, _, batch: RecordBatch| {
            let buckets =
                sample.slots(&encoder, batch.columns())?.into_iter().map(|slot| bucket_of_slot[slot as usize]);
            let (buckets, rows): (Vec<_>, Vec<u32>) = buckets.zip(0..).filter(|(own, _)| *own != NO_BUCKET).unzip();
            match rows.is_empty() {
                true => Ok(()),
                false => writer.push(take_record_batch(&batch, &UInt32Array::from(rows))?, buckets),
            }
        };
        let writers = visit(&pieces, workers, start, scatter).await?;
        Ok(buckets::merge(writers.into_iter().map(BucketWriter::finish).collect::<Result<Vec<_>>>()?))
    }
}

/// The sampled keys that lie at a place, the buckets for the other places, and the bucket of each slot.
fn narrow(
    sample: &Boundaries,
    counts: &[u64],
    places: &[u64],
    bucket_rows: u64,
) -> (Vec<KeyRows>, Vec<Bucket>, Arc<[u32]>) {
    let (mut runs, mut open, mut start, mut places) = (vec![], vec![], 0, places);
    for (slot, count) in counts.iter().enumerate() {
        let own;
        (own, places) = places.split_at(places.partition_point(|place| *place < start + count));
        match own {
            [] => {}
            _ if slot % 2 == 1 => runs.push(KeyRows { key: sample.key(slot / 2).into(), rows: start..start + count }),
            _ => open.push((slot, start, own)),
        }
        start += count;
    }
    let bucket_rows = bucket_rows.max(open.iter().map(|(slot, ..)| counts[*slot]).sum::<u64>() / MOST_BUCKETS);
    let (mut buckets, mut bucket_of_slot) = (Vec::<Bucket>::new(), vec![NO_BUCKET; counts.len()]);
    for (slot, start, places) in open {
        let mut bucket = buckets.pop_if(|last| last.rows + counts[slot] <= bucket_rows).unwrap_or_default();
        bucket.places.extend(places.iter().map(|place| place - start + bucket.rows));
        bucket.starts.push((bucket.rows, start));
        bucket.rows += counts[slot];
        bucket_of_slot[slot] = buckets.len() as u32;
        buckets.push(bucket);
    }
    (runs, buckets, bucket_of_slot.into())
}

fn among_all(KeyRows { key, rows }: KeyRows, starts: &[(u64, u64)]) -> KeyRows {
    let (own, all) = starts[starts.partition_point(|(own, _)| *own <= rows.start) - 1];
    KeyRows { key, rows: rows.start - own + all..rows.end - own + all }
}

/// Shows each piece, with its number, to one of `workers` states.
fn visit<S: Send + 'static>(
    pieces: &Arc<[Parked]>,
    workers: usize,
    start: impl Fn(usize) -> S,
    visit: impl Fn(&mut S, usize, RecordBatch) -> Result<()> + Clone + Send + 'static,
) -> BoxFuture<'static, Result<Vec<S>>> {
    let work = |worker: usize| {
        let (pieces, visit, mut state) = (Arc::clone(pieces), visit.clone(), start(worker));
        async move {
            for at in (worker..pieces.len()).step_by(workers) {
                let batch = pieces[at].load_in_turn().await?;
                visit(&mut state, at, batch)?;
            }
            Ok(state)
        }
    };
    in_parallel((0..workers.min(pieces.len())).map(work)).boxed()
}
