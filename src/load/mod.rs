//! Parquet, CSV and JSON files as tables.

mod csv;
mod json;
mod options;
mod table;
mod text;
mod values;

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::catalog::TableProvider;
use datafusion::common::{Result, plan_err};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::{ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl};
use datafusion::execution::SessionState;
use itertools::Itertools;
use object_store::ObjectMeta;

pub(crate) use self::options::{FileOptions, Format};
pub(crate) use self::table::TextTable;
use self::text::TextFile;
use crate::storage::{Object, files_at, unreadable};

/// `path` is a file, a folder or a glob.
pub(crate) async fn open(state: &SessionState, path: &str, options: FileOptions) -> Result<Arc<dyn TableProvider>> {
    let mut files = files_at(state, path).await?;
    let format_of = |file: &Object| options.format.or(kind_of(file).0);
    if files.len() > 1 {
        files.retain(|(file, meta)| meta.size > 0 && format_of(file).is_some());
    }
    let format = match files.iter().map(|(file, _)| format_of(file)).all_equal_value().map_err(|error| error.0) {
        Ok(Some(format)) => format,
        Ok(None) => {
            return plan_err!(
                "cannot tell the format of '{path}': its name must end in .parquet, .csv, .tsv, .json, .jsonl or .ndjson, or (format => 'csv') must follow it"
            );
        }
        Err(None) => return plan_err!("there is no Parquet, CSV or JSON file at '{path}'"),
        Err(Some(_)) => {
            return plan_err!("'{path}' holds files of several formats; choose with a glob such as '*.parquet'");
        }
    };
    options.check_for(format)?;
    if format == Format::Parquet {
        return parquet_table(state, path, files).await;
    }
    let text_file = |(object, _): (Object, _)| TextFile::new(kind_of(&object).1, object, &options);
    let files = files.into_iter().map(text_file).collect();
    Ok(Arc::new(TextTable::open(files, format, options).await?))
}

/// What a file's name says of it.
fn kind_of(file: &Object) -> (Option<Format>, FileCompressionType) {
    let name = file.path.filename().unwrap_or_default().to_ascii_lowercase();
    let mut extensions = name.split('.').skip(1).collect_vec();
    let compression = extensions.pop_if(|last| matches!(*last, "gz" | "bz2" | "xz" | "zst"));
    let format = match extensions.pop() {
        Some("parquet") if compression.is_none() => Some(Format::Parquet),
        Some("csv") => Some(Format::Csv),
        Some("tsv") => Some(Format::Tsv),
        Some("json" | "jsonl" | "ndjson") => Some(Format::Json),
        _ => None,
    };
    (format, compression.and_then(|name| name.parse().ok()).unwrap_or(FileCompressionType::UNCOMPRESSED))
}

async fn parquet_table(
    state: &SessionState,
    path: &str,
    files: Vec<(Object, ObjectMeta)>,
) -> Result<Arc<dyn TableProvider>> {
    let urls: Vec<_> = files.iter().map(|(file, _)| ListingTableUrl::try_new(file.url()?, None)).try_collect()?;
    let mut settings = state.default_table_options().parquet;
    // In nanoseconds, a date such as 9999-12-31 would wrap around.
    settings.global.coerce_int96.get_or_insert_with(|| "us".into());
    let format = ParquetFormat::new().with_options(settings);
    let options = ListingOptions::new(Arc::new(format)).with_file_extension("");
    let metas = files.iter().map(|(_, meta)| meta.clone()).collect_vec();
    let schema = options.format.infer_schema(state, &files[0].0.store, &metas).await.map_err(unreadable(path))?;
    // A column that one file requires may be absent from another.
    let fields = schema.fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
    let schema = Arc::new(Schema::new(fields.collect_vec()));
    let config = ListingTableConfig::new_with_multi_paths(urls).with_listing_options(options).with_schema(schema);
    Ok(Arc::new(ListingTable::try_new(config)?))
}
