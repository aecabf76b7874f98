//! The shape of the table functions that give rows for each Parquet file of a source.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, new_empty_array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{Result, ScalarValue};
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, TableType, ident};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::future::BoxFuture;
use futures::{StreamExt, stream};
use itertools::Itertools;

use super::source::{SourceFile, parquet_files, state_of, text_argument};
use crate::parquet::Footer;
use crate::runtime::{scan_by_plan_scan, unreadable};

const CONCURRENT_FILES: usize = 8;
const ORDER: [&str; 5] = ["file", "row_group", "column", "path", "statistic"];

pub(super) type Row = Vec<ScalarValue>;

#[derive(Clone, Copy, Debug)]
pub(super) struct FileReport {
    pub(super) name: &'static str,
    pub(super) columns: &'static [(&'static str, DataType)],
    pub(super) rows: for<'a> fn(&'a SourceFile, &'a Footer) -> BoxFuture<'a, Result<Vec<Row>>>,
}

pub(super) fn schema_of(columns: &[(&str, DataType)]) -> SchemaRef {
    Arc::new(Schema::new(columns.iter().map(|(name, of)| Field::new(*name, of.clone(), true)).collect_vec()))
}

pub(super) fn to_batch(schema: SchemaRef, rows: &[Row]) -> Result<RecordBatch> {
    let column = |(index, field): (usize, &Arc<Field>)| match rows {
        [] => Ok(new_empty_array(field.data_type())),
        _ => ScalarValue::iter_to_array(rows.iter().map(|row| row[index].clone())),
    };
    let columns = schema.fields().iter().enumerate().map(column).try_collect()?;
    Ok(RecordBatch::try_new(schema, columns)?)
}

impl TableFunctionImpl for FileReport {
    fn call_with_args(&self, args: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let source =
            text_argument(self.name, "one file, folder, glob or table name", args.exprs().iter().exactly_one().ok())?;
        let rows = Arc::new(ReportTable { report: *self, source: source.into(), schema: schema_of(self.columns) });
        // They come in this order, but only a sort makes DataFusion keep it.
        let keys = ORDER.iter().filter(|key| self.columns.iter().any(|(name, _)| name == *key));
        let sorted = LogicalPlanBuilder::scan(self.name, provider_as_source(rows), None)?
            .sort(keys.map(|key| ident(*key).sort(true, false)))?;
        Ok(Arc::new(ViewTable::new(sorted.build()?, None)))
    }
}

#[derive(Debug)]
struct ReportTable {
    report: FileReport,
    source: String,
    schema: SchemaRef,
}

impl ReportTable {
    async fn plan_scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let files = parquet_files(state_of(session)?, &self.source).await?.into();
        let rows = Arc::new(ReportRows { report: self.report, files, schema: self.schema() });
        Ok(Arc::new(StreamingTableExec::try_new(self.schema(), vec![rows], projection, [], false, None)?))
    }
}

impl TableProvider for ReportTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    scan_by_plan_scan!(ReportTable);
}

struct ReportRows {
    report: FileReport,
    files: Arc<[SourceFile]>,
    schema: SchemaRef,
}

impl PartitionStream for ReportRows {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (files, schema, rows) = (Arc::clone(&self.files), Arc::clone(&self.schema), self.report.rows);
        let batches = stream::iter(0..files.len()).map(move |index| {
            let (files, schema) = (Arc::clone(&files), Arc::clone(&schema));
            async move {
                let file = &files[index];
                let read = async { rows(file, &Footer::read(&file.object, file.size).await?).await };
                to_batch(schema, &read.await.map_err(unreadable(&file.name))?)
            }
        });
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches.buffered(CONCURRENT_FILES)))
    }
}

impl fmt::Debug for ReportRows {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.report.name)
    }
}
