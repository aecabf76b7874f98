//! The private table that every write inserts into. It needs no query planner of our own.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, TableReference, internal_err, plan_err};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::execution::SessionState;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{DmlStatement, Expr, LogicalPlan, TableSource, TableType, WriteOp};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::ProjectionExec;
use itertools::Itertools;

use crate::iceberg::{TableMetadata, TableVersion};
use crate::ops::{Commit, CommitKind, OneShot, Rerun, RowLevel, WriteTarget};
use crate::runtime::{ModeChoice, PlanFuture, SeracOptions};
use crate::scan::IcebergProvider;

#[derive(Clone, Debug)]
pub(super) struct Sink {
    pub(super) table: IcebergProvider,
    pub(super) operation: Operation,
    pub(super) schema: SchemaRef,
    /// The whole statement, if all its sources can be read again.
    pub(super) repeatable: Option<Arc<LogicalPlan>>,
}

#[derive(Clone, Debug)]
pub(super) enum Operation {
    Append,
    Overwrite,
    Truncate,
    /// The fields are those of [`RowLevel`].
    RowLevel {
        statement: &'static str,
        given: Vec<usize>,
        assigned: Vec<usize>,
        carried: Vec<usize>,
        allows_repeats: bool,
    },
}

impl Sink {
    pub(super) fn is(source: &Arc<dyn TableSource>) -> bool {
        source_as_provider(source).is_ok_and(|provider| provider.is::<Self>())
    }

    pub(super) fn plan(
        name: TableReference,
        table: &IcebergProvider,
        operation: Operation,
        input: LogicalPlan,
    ) -> LogicalPlan {
        let fields = input.schema().fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
        let schema = Arc::new(Schema::new(fields.collect_vec()));
        let sink = Self { table: table.clone(), operation, schema, repeatable: None };
        LogicalPlan::Dml(DmlStatement::new(
            name,
            provider_as_source(Arc::new(sink)),
            WriteOp::Insert(InsertOp::Append),
            Arc::new(input),
        ))
    }
}

/// The version of a table to change, if it may be changed as it was planned.
pub(super) async fn writable(table: &IcebergProvider) -> Result<Arc<TableVersion>> {
    let current = table.current().await?;
    table.home.check_owns(&current)?;
    current.metadata.check_writable()?;
    if current.metadata.schema().fields != table.columns() {
        return plan_err!(
            "the columns of table {} have changed since the statement was planned; plan it again, or create an external table again",
            table.name
        );
    }
    Ok(current)
}

impl TableProvider for Sink {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    fn scan<'a: 'f, 'b: 'f, 'c: 'f, 'd: 'f, 'f>(
        &'a self,
        _: &'b dyn Session,
        _: Option<&'c Vec<usize>>,
        _: &'d [Expr],
        _: Option<usize>,
    ) -> PlanFuture<'f> {
        Box::pin(std::future::ready(internal_err!("a write's sink cannot be read")))
    }

    fn insert_into<'a: 'f, 'b: 'f, 'f>(
        &'a self,
        session: &'b dyn Session,
        input: Arc<dyn ExecutionPlan>,
        _: InsertOp,
    ) -> PlanFuture<'f> {
        fn boxed<'a>(sink: &'a Sink, session: &'a dyn Session, input: Arc<dyn ExecutionPlan>) -> PlanFuture<'a> {
            Box::pin(sink.plan_write(session, input))
        }
        boxed(self, session, input)
    }
}

impl Sink {
    async fn plan_write(&self, session: &dyn Session, input: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
        let types = |schema: &Schema| schema.fields().iter().map(|field| field.data_type().clone()).collect_vec();
        let input = with_types(input, &types(&self.schema))?;
        let (table, options) = (writable(&self.table).await?, SeracOptions::of(session.config_options()));
        let target = |with_lineage| WriteTarget::new(&table, with_lineage, table.metadata.clustering()?);
        let write = |input| target(false)?.plan(input, &session.task_ctx());
        let (kind, inputs) = match self.operation.clone() {
            Operation::Append => (CommitKind::Append, vec![write(input)?]),
            Operation::Overwrite if options.dynamic_overwrite => (CommitKind::OverwritePartitions, vec![write(input)?]),
            Operation::Overwrite => (CommitKind::Overwrite, vec![write(input)?]),
            Operation::Truncate => (CommitKind::Truncate, vec![]),
            Operation::RowLevel { statement, given, assigned, carried, allows_repeats } => {
                let (mode, mode_source) = choose_mode(statement, &table.metadata, &options)?;
                let target = target(table.metadata.format_version >= 3)?;
                (
                    CommitKind::RowLevel(statement),
                    vec![
                        RowLevel { target, mode, mode_source, given, assigned, carried, allows_repeats }
                            .over(vec![input]),
                    ],
                )
            }
        };
        let rerun = session.as_any().downcast_ref::<SessionState>().zip(self.repeatable.clone());
        let rerun =
            rerun.filter(|_| !table.is_staged()).map(|(state, statement)| Rerun { state: state.clone(), statement });
        Ok(Commit { name: self.table.name.clone(), home: Arc::clone(&self.table.home), table, kind, rerun }
            .over(inputs))
    }
}

/// The mode, and the setting or property that it came from.
fn choose_mode(statement: &str, metadata: &TableMetadata, options: &SeracOptions) -> Result<(ModeChoice, String)> {
    let setting = options.row_level_mode.map(|mode| (mode, "serac.row_level_mode".into()));
    match setting.or(metadata.row_level_mode(statement)?).unwrap_or((ModeChoice::COPY_ON_WRITE, "default".into())) {
        (ModeChoice::Auto, _) if metadata.format_version == 1 => {
            Ok((ModeChoice::COPY_ON_WRITE, "format-version".into()))
        }
        (ModeChoice::MERGE_ON_READ, source) if metadata.format_version == 1 => plan_err!(
            "{source} asks for merge-on-read, which format version 1 lacks; upgrade with ALTER TABLE … SET TBLPROPERTIES ('format-version' = '2')"
        ),
        chosen => Ok(chosen),
    }
}

/// Undoes what rules such as `expand_views_at_output` have done to the planned types.
fn with_types(input: Arc<dyn ExecutionPlan>, types: &[DataType]) -> Result<Arc<dyn ExecutionPlan>> {
    let schema = input.schema();
    if schema.fields().iter().map(|field| field.data_type()).eq(types) {
        return Ok(input);
    }
    let columns = schema.fields().iter().zip(types).enumerate().map(|(index, (field, to))| {
        (
            Arc::new(CastExpr::new(Arc::new(Column::new(field.name(), index)), to.clone(), None)) as _,
            field.name().clone(),
        )
    });
    Ok(Arc::new(ProjectionExec::try_new(columns.collect::<Vec<(Arc<dyn PhysicalExpr>, String)>>(), input)?))
}
