//! Packing small files that need no sorting. Large row groups are copied.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::Count;
use futures::TryStreamExt;
use itertools::Itertools;

use super::selection::SMALL_FILE;
use crate::iceberg::{DataFile, LiveFile};
use crate::ops::reread::{Rereader, positions_in};
use crate::ops::write::{RollingWriter, WriteTarget, read_ahead};
use crate::ops::written::Written;
use crate::runtime::{Progress, Window, in_turns, writer_count};
use crate::scan::{IcebergScanExec, TableReader};
use crate::storage::NewFiles;

/// A row group with this many rows, or this share of the size that the table asks for, scans about as fast as a full one.
const LARGE_GROUP_ROWS: u64 = 1 << 17;
const LARGE_GROUP_SHARE: f64 = 1.0 / 32.0;

/// Takes out of `files` those that are worth packing this way. Each list that it gives becomes one file.
pub(super) fn take_packs(target: &WriteTarget, files: &mut Vec<LiveFile>) -> Result<Vec<Vec<LiveFile>>> {
    let (metadata, mut packs) = (&target.table.metadata, vec![]);
    let size = metadata.target_file_size()? as f64;
    let is_candidate = |live: &mut LiveFile| {
        target.order.is_empty()
            && live.file.spec_id == metadata.default_spec_id
            && (live.file.size as f64) < SMALL_FILE * size
            && !live.has_equality_deletes()
    };
    let partitions = files.extract_if(.., is_candidate).into_group_map_by(|live| live.file.partition.clone());
    let has_older_specs = files.iter().any(|live| live.file.spec_id != metadata.default_spec_id);
    let with_other_files: HashSet<_> = files.iter().map(|live| live.file.partition.clone()).collect();
    for mut small in partitions.into_values().sorted_by_key(|files| files[0].id) {
        let is_copied = |live: &&LiveFile| live.deletes.is_empty() && has_large_groups(target, live);
        let total: u64 = small.iter().map(|live| live.file.size).sum();
        // Encoded rows take less room than their small files did, so only a sample can say how many files they fill.
        let is_one_file =
            total as f64 <= size && !has_older_specs && !with_other_files.contains(&small[0].file.partition);
        if !is_one_file && 2 * small.iter().filter(is_copied).map(|live| live.file.size).sum::<u64>() <= total {
            files.extend(small);
            continue;
        }
        small.sort_by_key(|live| live.sequence_number);
        let (count, mut before) = ((total as f64 / size).round().max(1.0), 0);
        let by_pack = small.into_iter().chunk_by(|live| {
            before += live.file.size;
            ((before as f64 - live.file.size as f64 / 2.0) / total as f64 * count) as usize
        });
        packs.extend(by_pack.into_iter().map(|(_, pack)| pack.collect_vec()));
    }
    Ok(packs)
}

fn has_large_groups(target: &WriteTarget, live: &LiveFile) -> bool {
    let groups = live.file.split_offsets.as_ref().map_or(1, Vec::len).max(1) as u64;
    is_large(target, live.file.record_count / groups, live.file.size / groups)
}

fn is_large(target: &WriteTarget, rows: u64, bytes: u64) -> bool {
    rows >= LARGE_GROUP_ROWS || bytes as f64 >= LARGE_GROUP_SHARE * target.format.row_group_bytes as f64
}

pub(super) async fn write_packs(
    target: &WriteTarget,
    packs: Vec<Vec<LiveFile>>,
    context: &Arc<TaskContext>,
    new_files: &Arc<NewFiles>,
) -> Result<Written> {
    let reader = TableReader::new(&target.table, context, packs.iter().flatten())?;
    let rows: u64 = packs.iter().flatten().map(|live| live.file.record_count).sum();
    Progress::of(context).update(|report| report.rows_to_write += rows);
    let packer = Arc::new(Packer {
        old: Rereader::new(reader, target.format.schema.fields.clone(), Count::new()),
        template: DataFile { path: target.new_run(), ..target.template() },
        target: target.clone(),
        context: Arc::clone(context),
        new_files: Arc::clone(new_files),
    });
    let (mut written, mut all) = (vec![], Written::default());
    if target.table.is_remote() {
        let (mut window, writers) = (Window::new(context, 1, true), writer_count(context));
        // As many as there are writers run whatever their size.
        let most_bytes = window.most_bytes / writers;
        for pack in packs {
            let bytes =
                pack.iter().map(|live| packer.old.bytes_to_copy(live).min(most_bytes)).sum::<usize>().min(most_bytes);
            written.extend(window.make_room(bytes).await?);
            window.start(bytes, Arc::clone(&packer).write(pack));
        }
        written.extend(window.finish().await?);
    } else {
        let work = packs.into_iter().map(|pack| Arc::clone(&packer).write(pack));
        written = in_turns(work.collect(), writer_count(context)).await?;
    }
    written.into_iter().for_each(|written| all.extend(written));
    Ok(all)
}

struct Packer {
    old: Rereader,
    template: DataFile,
    target: WriteTarget,
    context: Arc<TaskContext>,
    new_files: Arc<NewFiles>,
}

impl Packer {
    async fn write(self: Arc<Self>, files: Vec<LiveFile>) -> Result<Written> {
        let WriteTarget { table, format, .. } = &self.target;
        let most_bytes = 2 * table.metadata.target_file_size()?;
        let mut writer = RollingWriter::new(table, format, &self.new_files, &self.context, most_bytes);
        writer.start(DataFile { partition: files[0].file.partition.clone(), ..self.template.clone() }).await?;
        let mut chunks_copied = 0;
        let runs = files.chunk_by(|a, b| !has_large_groups(&self.target, a) && !has_large_groups(&self.target, b));
        let mut fetches = Window::new(&self.context, writer_count(&self.context), table.is_remote());
        let to_fetch =
            files.iter().filter(|live| table.is_remote() && has_large_groups(&self.target, live)).collect_vec();
        let mut to_fetch = to_fetch.into_iter().peekable();
        for run in runs.collect_vec() {
            while let Some(live) = to_fetch.next_if(|live| fetches.has_room(live.file.size as usize)) {
                let file = self.old.reader.open(live, live.file.size as usize <= fetches.most_bytes)?;
                fetches.start(live.file.size as usize, file.fetched());
            }
            match run {
                [file] if has_large_groups(&self.target, file) => {
                    let _held = fetches.next().await?;
                    chunks_copied += self.append(file, &mut writer).await?
                }
                _ => self.encode(run, &mut writer).await?,
            }
            let rows: u64 = run.iter().map(|live| live.file.record_count).sum();
            Progress::of(&self.context).update(|report| report.rows_written += rows);
        }
        let added = writer.finish().await?;
        let rows_inserted = added.iter().map(|file| file.record_count).sum();
        Ok(Written { added, rows_inserted, chunks_copied, ..Written::default() })
    }

    /// A scan opens several files at once, and reads ahead of the writer.
    async fn encode(&self, files: &[LiveFile], writer: &mut RollingWriter) -> Result<()> {
        let scan = IcebergScanExec::new("", Arc::clone(&self.target.table), files.into(), self.old.fields.clone(), 1);
        let mut batches = read_ahead(scan.execute(0, Arc::clone(&self.context))?, &self.context);
        while let Some(batch) = batches.try_next().await? {
            writer.write(&batch).await?;
        }
        Ok(())
    }

    /// Returns how many chunks it has copied.
    async fn append(&self, live: &LiveFile, writer: &mut RollingWriter) -> Result<usize> {
        let (file, deleted, mut chunks) = (&live.file, self.old.reader.deleted_positions(live).await?, 0);
        // The new file has a page index for every chunk.
        let object = self.old.reader.open(live, false)?.object.clone();
        let old = self.target.format.open_old(object, file).await.ok().filter(|old| {
            old.has_page_index() && old.row_groups().last().is_some_and(|last| last.end == file.record_count)
        });
        let all_rows = 0..file.record_count;
        for (group, rows) in old.as_ref().map_or(vec![all_rows], |old| old.row_groups()).into_iter().enumerate() {
            let positions = positions_in(&rows);
            let whole = old.as_ref().filter(|old| {
                let bytes = old.group_bytes(group);
                deleted.is_disjoint(&positions)
                    && is_large(&self.target, positions.len(), bytes as u64)
                    && bytes <= writer.most_copied_bytes()
            });
            let copied = whole.filter(|_| !rows.is_empty()).map(|old| old.reusable(group)).unwrap_or_default();
            if !copied.is_empty() {
                writer.start_copied_group(&copied).await?;
            }
            if copied.len() < self.old.fields.len() {
                let mut batches = self.old.rows(live, positions - &deleted, &copied).await?;
                while let Some((batch, _)) = batches.try_next().await? {
                    writer.write(&batch).await?;
                }
            }
            if let Some(old) = whole.filter(|_| !copied.is_empty()) {
                writer.finish_copied_group(old, group).await?;
                chunks += copied.len();
            }
        }
        Ok(chunks)
    }
}
