//! Making Parquet files part of a table where they are, without copying them.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::execution::TaskContext;
use datafusion::parquet::basic::Type as PhysicalType;
use datafusion::parquet::file::metadata::PageIndexPolicy;
use futures::FutureExt;
use itertools::Itertools;
use object_store::ObjectMeta;
use object_store::path::Path;

use super::operation::Target;
use crate::iceberg::{DataFile, Importer, NewSnapshot};
use crate::load::parquet_files_at;
use crate::parquet::{Footer, check_places, false_claims, observe_chunks, unless_corrupt};
use crate::runtime::{ErrorKind, Progress, in_turns, message_of, unreadable};
use crate::storage::{Found, Object, folder_values};
use crate::transaction::{Change, FileChange};

const FILES_AT_ONCE: usize = 16;
/// This much of a file's end is fetched for its footer.
const TAIL_BYTES: u64 = 64 << 10;
/// Of the files that are no longer than that, these many bytes have their values checked too.
const CHECKED_BYTES: u64 = 8 << 20;

#[derive(Clone, Debug, Default)]
pub(crate) struct AddFiles {
    /// A file, a folder or a glob.
    pub(crate) path: String,
    /// Only the files in folders with these values are added.
    pub(crate) partitions: BTreeMap<String, String>,
    /// Whether every file's statistics are compared with its values.
    pub(crate) verifies_values: bool,
}

/// What adding files has done.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct AddFilesReport {
    /// The files that the table now lists too.
    pub files_added: u64,
    /// Their rows.
    pub rows_added: u64,
    /// The partitions that they are in.
    pub partitions_changed: u64,
    /// Whether nothing was changed, because the table already had [the writer's version](crate::Table::as_writer).
    pub is_replay: bool,
}

pub(crate) async fn add_files(target: &Target, options: &AddFiles, context: &TaskContext) -> Result<AddFilesReport> {
    let (mut committer, mut report) = (target.committer(context), AddFilesReport::default());
    committer.start_batch(&target.table, context)?;
    if !committer.is_replay {
        let files = describe_all(target, options, context).await?;
        report.files_added = files.len() as u64;
        report.rows_added = files.iter().map(|file| file.record_count).sum();
        report.partitions_changed = files.iter().map(|file| &file.partition).unique().count() as u64;
        let snapshot = NewSnapshot { adopts_files: true, ..NewSnapshot::appending(files) };
        // They are not the statement's own, so a failure must not delete them.
        let changes = vec![
            Change::edit(|metadata| metadata.with_name_mapping()),
            FileChange::new(snapshot, Arc::default()).into(),
        ];
        committer.commit(&target.table, changes).await?;
    }
    committer.note_replay(context);
    Ok(if committer.is_replay { AddFilesReport { is_replay: true, ..AddFilesReport::default() } } else { report })
}

async fn describe_all(target: &Target, options: &AddFiles, context: &TaskContext) -> Result<Vec<DataFile>> {
    let Found { mut files, folder } = parquet_files_at(&target.table.storage, &options.path).await?;
    files.retain(|(file, _)| {
        let folders = folder_values(&file.path, &Path::default());
        let has = |(key, value): (&String, &String)| {
            folders.iter().any(|(own, text)| own.eq_ignore_ascii_case(key) && text.as_ref() == Some(value))
        };
        options.partitions.iter().all(has)
    });
    if files.is_empty() {
        return ErrorKind::NotFound
            .fail(format!("no file at '{}' is in a folder that the partition filter names", options.path));
    }
    let importer = Arc::new(Importer::new(&target.table.metadata)?);
    let small_bytes: u64 = files.iter().map(|(_, meta)| meta.size).filter(|size| *size <= TAIL_BYTES).sum();
    let stride = small_bytes.div_ceil(CHECKED_BYTES).max(1) as usize;
    let work = files.into_iter().enumerate().map(|(at, (file, meta))| {
        let verifies_values = options.verifies_values || (meta.size <= TAIL_BYTES && at % stride == 0);
        let own_folders = folder.as_ref().map_or(0, |folder| folder_values(&file.path, &folder.path).len());
        describe(Arc::clone(&importer), file, meta, own_folders, verifies_values, Progress::of(context))
    });
    Ok(in_turns(work.collect(), FILES_AT_ONCE).await?.into_iter().flatten().collect())
}

/// `None` for a file without rows.
async fn describe(
    importer: Arc<Importer>,
    file: Object,
    meta: ObjectMeta,
    own_folders: usize,
    verifies_values: bool,
    progress: Arc<Progress>,
) -> Result<Option<DataFile>> {
    let path = file.location();
    let read = async {
        let reader =
            DFParquetMetadata::new(file.store.as_ref(), &meta).with_metadata_size_hint(Some(TAIL_BYTES as usize));
        let footer = reader.with_page_index_policy(Some(PageIndexPolicy::Skip)).fetch_metadata().await?;
        check_places(&footer, meta.size)?;
        Ok((footer, if verifies_values { false_claim(&file, meta.size).await? } else { None }))
    };
    let (footer, false_claim) =
        unless_corrupt(AssertUnwindSafe(read).catch_unwind().await).map_err(unreadable(&path))?;
    if let Some(claim) = false_claim {
        return plan_err!("cannot add {path}: its statistics are false, such as {claim}; verify_statistics lists them");
    }
    if footer.row_groups().iter().all(|group| group.num_rows() == 0) {
        return Ok(None);
    }
    let description = DataFile { path: path.clone(), size: meta.size, ..DataFile::default() };
    match importer.describe(description, &footer, &folder_values(&file.path, &Path::default()), own_folders) {
        Ok(described) => {
            progress.update(|report| report.rows_read += described.record_count);
            Ok(Some(described))
        }
        Err(DataFusionError::Plan(cause)) => plan_err!("cannot add {path}: {cause}"),
        Err(error) => ErrorKind::of(&error).fail(format!("cannot add {path}: {}", message_of(&error))),
    }
}

/// The first by which a reader could lose rows.
async fn false_claim(file: &Object, size: u64) -> Result<Option<String>> {
    let footer = Footer::read(file, size).await?;
    let observed = observe_chunks(file, size, &footer).await?;
    let mut chunks = footer.chunks().filter(|(_, _, column, _)| column.physical != PhysicalType::INT96);
    Ok(chunks.find_map(|(group, index, column, chunk)| {
        let claims = false_claims(column, footer.row_groups[group].rows, chunk, &observed[group][index]);
        let claim = claims.iter().find(|claim| claim.statistic() != "distinct_count")?;
        Some(format!("the {} of column \"{}\"", claim.statistic(), column.path))
    }))
}
