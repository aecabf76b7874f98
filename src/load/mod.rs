//! Parquet, CSV and JSON files as tables.

mod column;
mod csv;
mod delivery;
mod guess;
mod hive;
mod json;
mod naming;
mod options;
mod parquet;
mod spellings;
mod standard_input;
mod table;
mod table_folders;
mod text;
mod values;
mod widening;

use futures::future::OptionFuture;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::{Result, plan_err};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::execution::SessionState;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use object_store::{ObjectMeta, ObjectStoreExt};

use self::hive::FolderColumns;
pub(crate) use self::naming::ParquetFilesExec;
pub(crate) use self::options::FileOptions;
use self::options::Format;
pub(crate) use self::parquet::ParquetFiles;
pub(crate) use self::standard_input::StandardInput;
pub(crate) use self::table::TextTable;
use self::table_folders::check_not_in_table;
use self::text::TextFile;
use crate::runtime::ErrorKind;
use crate::storage::{CONCURRENT_REQUESTS, Found, Object, Storage, absolute_location, files_at, files_of};

const PARQUET_MAGIC: &[u8] = b"PAR1";

/// `path` is a file, a folder, a glob or standard input.
pub(crate) async fn open(state: &SessionState, path: &str, options: FileOptions) -> Result<Arc<dyn TableProvider>> {
    let input = state.config().get_extension::<StandardInput>().filter(|_| is_standard_input(path));
    let place = OptionFuture::from(input.as_deref().map(StandardInput::path)).await.transpose()?;
    let (found, format) = find(files_at(state, place.as_deref().unwrap_or(path)).await?, path, &options).await?;
    options.check_for(format)?;
    let names = found
        .files
        .iter()
        .map(|(file, _)| if place.is_some() { "standard input".into() } else { file.location() })
        .collect_vec();
    let folders = FolderColumns::of(&found).with_file_names(options.filename.then(|| names.clone()));
    if format == Format::Parquet {
        return Ok(Arc::new(ParquetFiles::open(state, path, found, folders).await?));
    }
    let text_file = |((object, _), name): ((Object, _), _)| TextFile::new(kind_of(&object).1, object, name, &options);
    let files = found.files.into_iter().zip(names).map(text_file).collect();
    Ok(Arc::new(TextTable::open(files, folders, format, options).await?))
}

pub(crate) fn is_standard_input(path: &str) -> bool {
    standard_input::PATHS.contains(&path)
}

pub(crate) async fn open_parquet(state: &SessionState, path: &str) -> Result<Arc<dyn TableProvider>> {
    match find(files_at(state, path).await?, path, &FileOptions::default()).await? {
        (found, Format::Parquet) => {
            let folders = FolderColumns::of(&found);
            Ok(Arc::new(ParquetFiles::open(state, path, found, folders).await?))
        }
        _ => plan_err!("'{path}' is not Parquet, and other files are read only where serac.file_tables is true"),
    }
}

pub(crate) async fn parquet_files_at(storage: &Storage, path: &str) -> Result<Found> {
    let found = files_of(storage.object(&absolute_location(path)?)?, path).await?;
    match find(found, path, &FileOptions::default()).await? {
        (found, Format::Parquet) => Ok(found),
        _ => plan_err!("'{path}' is not Parquet; copy its rows with INSERT"),
    }
}

/// The data files among those at `path`, and the format that they all have.
async fn find(Found { mut files, folder }: Found, path: &str, options: &FileOptions) -> Result<(Found, Format)> {
    let has_several = files.len() > 1;
    let has_content = files.iter().any(|(_, meta)| meta.size > 0);
    files.retain(|(file, meta)| {
        meta.size > 0 || !has_several || (!has_content && kind_of(file).0.is_some_and(|own| own != Format::Parquet))
    });
    let formats = files.iter().map(|(file, meta)| format_of(file, meta, options.format)).collect_vec();
    let formats: Vec<_> = stream::iter(formats).buffered(CONCURRENT_REQUESTS).try_collect().await?;
    if let Some(folder) = &folder {
        let parquet = files.iter().zip(&formats).filter(|(_, format)| **format == Some(Format::Parquet));
        check_not_in_table(path, folder, &parquet.map(|((file, _), _)| file).collect_vec()).await?;
    }
    // A file with another ending, such as README.txt, is passed over. One without any is data.
    let is_unknown =
        |((file, _), format): &(&(Object, _), &Option<Format>)| format.is_none() && (!has_several || kind_of(file).2);
    if let Some(((file, _), _)) = files.iter().zip(&formats).find(is_unknown) {
        return plan_err!(
            "cannot tell the format of '{}': its name must end in .parquet, .csv, .tsv, .json, .jsonl or .ndjson, or (format => 'csv') must follow the path",
            if folder.is_some() { file.location() } else { path.into() }
        );
    }
    let files = files.into_iter().zip(&formats).filter_map(|(file, format)| format.map(|_| file)).collect_vec();
    match formats.into_iter().flatten().all_equal_value().map_err(|error| error.0) {
        Ok(format) => Ok((Found { files, folder }, format)),
        Err(None) => ErrorKind::NotFound.fail(format!("there is no Parquet, CSV or JSON file at '{path}'")),
        Err(Some(_)) => plan_err!("'{path}' holds files of several formats; choose with a glob such as '*.parquet'"),
    }
}

/// Hive and Trino give Parquet files no ending.
async fn format_of(file: &Object, meta: &ObjectMeta, given: Option<Format>) -> Result<Option<Format>> {
    match (given.or(kind_of(file).0), meta.size.checked_sub(PARQUET_MAGIC.len() as u64)) {
        (None, Some(start)) => {
            Ok((file.store.get_range(&file.path, start..meta.size).await? == PARQUET_MAGIC).then_some(Format::Parquet))
        }
        (known, _) => Ok(known),
    }
}

/// What a file's name says of it: its format, its compression, and whether it has no ending but that.
fn kind_of(file: &Object) -> (Option<Format>, FileCompressionType, bool) {
    let name = file.path.filename().unwrap_or_default().to_ascii_lowercase();
    let mut extensions = name.split('.').skip(1).collect_vec();
    let compression = extensions.pop_if(|last| matches!(*last, "gz" | "bz2" | "xz" | "zst"));
    let has_no_ending = extensions.is_empty();
    let format = match extensions.pop() {
        Some("parquet") if compression.is_none() => Some(Format::Parquet),
        Some("csv") => Some(Format::Csv),
        Some("tsv") => Some(Format::Tsv),
        Some("json" | "jsonl" | "ndjson") => Some(Format::Json),
        _ => None,
    };
    (format, compression.and_then(|name| name.parse().ok()).unwrap_or(FileCompressionType::UNCOMPRESSED), has_no_ending)
}
