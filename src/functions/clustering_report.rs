//! `clustering_report('table', ['column', …])`

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType::{Float64, Int64, Utf8};
use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{Result, TableReference, plan_err};
use datafusion::execution::SessionState;
use itertools::Itertools;

use super::computed::{Computed, rounded};
use super::file_report::Row;
use super::source::{current_version, text_argument};
use crate::iceberg::{Axis, FieldPath, Predicate, Pruner};

#[derive(Debug)]
pub(super) struct ClusteringReport;

impl TableFunctionImpl for ClusteringReport {
    fn call_with_args(&self, args: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        text_argument("clustering_report", "a table name", args.exprs().first())?;
        let name = |name| text_argument("clustering_report", "each column name", Some(name)).map(String::from);
        let columns = [
            ("path", Utf8),
            ("files", Int64),
            ("average_depth", Float64),
            ("max_depth", Int64),
            ("expected_scan_fraction", Float64),
        ];
        let names = args.exprs().iter().map(name).try_collect()?;
        Ok(Computed::table(&columns, names, |state, names| Box::pin(report(state, &names[0], &names[1..]))))
    }
}

/// Without `columns`, on those that the table is clustered, or else sorted, by.
async fn report(state: &SessionState, name: &str, columns: &[String]) -> Result<Vec<Row>> {
    let table = current_version(state, name).await?;
    let schema = table.metadata.schema();
    let named = |name: &String| {
        schema
            .find_key(std::slice::from_ref(name))
            .or_else(|_| schema.find_key(&TableReference::parse_str(name).to_vec()))
    };
    let sorted = table.metadata.sort_fields().iter().filter_map(|field| schema.path_of(field.source_id)).collect();
    let choices: [Vec<FieldPath>; 3] = [columns.iter().map(named).try_collect()?, table.metadata.clustering()?, sorted];
    let Some(columns) = choices.into_iter().find(|columns| !columns.is_empty()) else {
        return plan_err!(
            "table {name} is not clustered; name the columns to report on, as in clustering_report('{name}', 'a', 'b')"
        );
    };

    let live = table.files(&Predicate::TRUE).await?;
    let (pruner, files) = (Pruner::new(&table.metadata), live.iter().map(|file| &*file.file).collect_vec());
    let row = |path: &FieldPath| {
        let depths = Axis::new(&pruner, path.field.id, &files).depths(&files);
        let (files, max) = (files.len() as i64, depths.max as i64);
        vec![path.name().into(), files.into(), rounded(depths.average), max.into(), rounded(depths.scan_fraction)]
    };
    Ok(columns.iter().map(row).collect())
}
