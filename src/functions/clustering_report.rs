//! `clustering_report('table', ['column', …])`

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType::{Float64, Int64, Utf8};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{Result, TableReference, plan_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;

use super::file_report::{schema_of, to_batch};
use super::source::{find_table, state_of, text_argument};
use crate::iceberg::{Axis, FieldPath, Predicate, Pruner};
use crate::runtime::scan_by_plan_scan;
use crate::scan::IcebergProvider;
use crate::transaction::in_session;

#[derive(Debug)]
pub(super) struct ClusteringReport;

impl TableFunctionImpl for ClusteringReport {
    fn call_with_args(&self, args: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let table = text_argument("clustering_report", "a table name", args.exprs().first())?.into();
        let column = |name| text_argument("clustering_report", "each column name", Some(name)).map(String::from);
        Ok(Arc::new(Report { table, columns: args.exprs()[1..].iter().map(column).try_collect()? }))
    }
}

#[derive(Debug)]
struct Report {
    table: String,
    /// Empty for those that the table is clustered, or else sorted, by.
    columns: Vec<String>,
}

impl Report {
    async fn plan_scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let provider = find_table(state_of(session)?, &self.table).await?;
        let Some(iceberg) = provider.as_ref().and_then(|provider| provider.downcast_ref::<IcebergProvider>()) else {
            return plan_err!("'{}' is not an Iceberg table", self.table);
        };
        let table = in_session(iceberg, session.config_options()).current().await?;
        let schema = table.metadata.schema();
        let named = |name: &String| {
            schema
                .find_key(std::slice::from_ref(name))
                .or_else(|_| schema.find_key(&TableReference::parse_str(name).to_vec()))
        };
        let sorted = table.metadata.sort_fields().iter().filter_map(|field| schema.path_of(field.source_id)).collect();
        let choices: [Vec<FieldPath>; 3] =
            [self.columns.iter().map(named).try_collect()?, table.metadata.clustering()?, sorted];
        let Some(columns) = choices.into_iter().find(|columns| !columns.is_empty()) else {
            return plan_err!(
                "table {0} is not clustered; name the columns to report on, as in clustering_report('{0}', 'a', 'b')",
                self.table
            );
        };

        let live = table.files(&Predicate::TRUE).await?;
        let (pruner, files) = (Pruner::new(&table.metadata), live.iter().map(|file| &*file.file).collect_vec());
        let rounded = |value: f64| (value * 1e6).round() / 1e6;
        let row = |path: &FieldPath| {
            let depths = Axis::new(&pruner, path.field.id, &files).depths(&files);
            let (files, max) = (files.len() as i64, depths.max as i64);
            vec![
                path.name().into(),
                files.into(),
                rounded(depths.average).into(),
                max.into(),
                rounded(depths.scan_fraction).into(),
            ]
        };
        let batch = to_batch(self.schema(), &columns.iter().map(row).collect_vec())?;
        Ok(MemorySourceConfig::try_new_exec(&[vec![batch]], self.schema(), projection.cloned())?)
    }
}

impl TableProvider for Report {
    fn schema(&self) -> SchemaRef {
        schema_of(&[
            ("path", Utf8),
            ("files", Int64),
            ("average_depth", Float64),
            ("max_depth", Int64),
            ("expected_scan_fraction", Float64),
        ])
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    scan_by_plan_scan!(Report);
}
