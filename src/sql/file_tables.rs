//! `FROM 'path'`, where `serac.file_tables` allows it.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::{Result, TableReference, plan_err};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::csv::CsvFormat;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::file_format::json::JsonFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::{ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::sql::sqlparser::ast::{ObjectName, TableFactor, Visit, visit_relations};
use itertools::Itertools;

use crate::catalog::table_at;
use crate::options::SeracOptions;
use crate::scan::IcebergTable;
use crate::storage::{Object, Storage, files_at, unreadable};

/// Opens the files that `statement` names. `state` is the statement's own copy.
pub(super) async fn open_files(state: &mut SessionState, statement: &impl Visit) -> Result<()> {
    let mut paths = Vec::new();
    let _ = visit_relations(statement, |name| {
        paths.extend(path_of(name).map(String::from));
        ControlFlow::<()>::Continue(())
    });
    if paths.is_empty() || !SeracOptions::of(state.config_options()).file_tables {
        return Ok(());
    }
    let mut tables = Vec::new();
    for path in paths.into_iter().unique().collect_vec() {
        if !state.schema_for_ref(TableReference::bare(path.as_str())).is_ok_and(|schema| schema.table_exist(&path)) {
            tables.push((path.clone(), open(state, &path).await?));
        }
    }
    state.register_relation_planner(Arc::new(FileTables(tables)))
}

pub(super) fn path_of(name: &ObjectName) -> Option<&str> {
    let name = name.0.iter().exactly_one().ok()?.as_ident()?;
    (name.quote_style == Some('\'')).then_some(&name.value)
}

async fn open(state: &SessionState, path: &str) -> Result<Arc<dyn TableProvider>> {
    if let Ok(home) = table_at(Storage::of(state.runtime_env()), path)
        && let Some(table) = home.find(None).await?
    {
        return Ok(Arc::new(IcebergTable::new(path, home, table)?));
    }
    let mut files = files_at(state, path).await?;
    if files.len() > 1 {
        files.retain(|(file, meta)| meta.size > 0 && Kind::of(file).is_some());
    }
    let kind = match files.iter().map(|(file, _)| Kind::of(file)).all_equal_value().map_err(|error| error.0) {
        Ok(Some(kind)) => kind,
        Ok(None) => {
            return plan_err!(
                "cannot tell the format of '{path}': its name must end in .parquet, .csv, .tsv, .json, .jsonl or .ndjson"
            );
        }
        Err(None) => return plan_err!("there is no Parquet, CSV or JSON file at '{path}'"),
        Err(Some(_)) => {
            return plan_err!("'{path}' holds files of several formats; choose with a glob such as '*.parquet'");
        }
    };
    let urls: Vec<_> = files.iter().map(|(file, _)| ListingTableUrl::try_new(file.url()?, None)).try_collect()?;
    let options = ListingOptions::new(kind.format(state)).with_file_extension("");
    let metas = files.iter().map(|(_, meta)| meta.clone()).collect_vec();
    let schema = options.format.infer_schema(state, &files[0].0.store, &metas).await.map_err(unreadable(path))?;
    Ok(Arc::new(ListingTable::try_new(
        ListingTableConfig::new_with_multi_paths(urls).with_listing_options(options).with_schema(schema),
    )?))
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Parquet,
    Separated(u8, FileCompressionType),
    Json(FileCompressionType),
}

impl Kind {
    fn of(file: &Object) -> Option<Self> {
        let name = file.path.filename()?.to_ascii_lowercase();
        let mut extensions = name.split('.').skip(1).collect_vec();
        let compression = match extensions.pop_if(|last| matches!(*last, "gz" | "bz2" | "xz" | "zst")) {
            Some(compression) => compression.parse().ok()?,
            None => FileCompressionType::UNCOMPRESSED,
        };
        match extensions.pop()? {
            "parquet" if !compression.is_compressed() => Some(Self::Parquet),
            "csv" => Some(Self::Separated(b',', compression)),
            "tsv" => Some(Self::Separated(b'\t', compression)),
            "json" | "jsonl" | "ndjson" => Some(Self::Json(compression)),
            _ => None,
        }
    }

    fn format(self, state: &SessionState) -> Arc<dyn FileFormat> {
        match self {
            Self::Parquet => Arc::new(ParquetFormat::new().with_options(state.default_table_options().parquet)),
            Self::Separated(separator, compression) => Arc::new(
                CsvFormat::default()
                    .with_has_header(true)
                    .with_delimiter(separator)
                    .with_newlines_in_values(true)
                    .with_file_compression_type(compression),
            ),
            Self::Json(compression) => Arc::new(JsonFormat::default().with_file_compression_type(compression)),
        }
    }
}

#[derive(Debug)]
struct FileTables(Vec<(String, Arc<dyn TableProvider>)>);

impl RelationPlanner for FileTables {
    fn plan_relation(
        &self,
        relation: TableFactor,
        _context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        if let TableFactor::Table { name, alias, args: None, .. } = &relation
            && let Some((path, table)) = self.0.iter().find(|(path, _)| path_of(name) == Some(path))
        {
            let scan = LogicalPlanBuilder::scan(
                TableReference::bare(path.as_str()),
                provider_as_source(Arc::clone(table)),
                None,
            )?
            .build()?;
            return Ok(RelationPlanning::Planned(PlannedRelation::new(scan, alias.clone()).into()));
        }
        Ok(RelationPlanning::Original(relation.into()))
    }
}
