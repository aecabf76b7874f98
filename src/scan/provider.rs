//! An Iceberg table as DataFusion sees it.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::datasource::DefaultTableSource;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableSource, TableType, lit};
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;
use tokio::sync::OnceCell;

use super::exec::IcebergScanExec;
use super::failing::Failing;
use super::predicate::to_predicate;
use super::reads::ReadLog;
use crate::catalog::{Pinned, TableHome, or_conflict};
use crate::iceberg::{AsOf, Field, Predicate, TableVersion, default_value, reserved};
use crate::runtime::{CommitConflict, scan_by_plan_scan};

/// What one execution of a statement has of a table.
#[derive(Debug, Default)]
pub(crate) struct Binding {
    /// The first scan loads it.
    version: OnceCell<Arc<TableVersion>>,
    reads: Arc<ReadLog>,
}

/// A table as an open transaction sees it.
#[async_trait]
pub(crate) trait View: std::fmt::Debug + Send + Sync {
    async fn version(&self) -> Result<Arc<TableVersion>>;

    fn reads(&self) -> Arc<ReadLog>;
}

/// Whether Serac has itself read, or checked, the text that names a table.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Vetted {
    No,
    /// Only that of a view, around which there may be more.
    InView,
    InStatement,
}

#[derive(Clone, Debug)]
pub(crate) struct IcebergProvider {
    pub(crate) vetted: Vetted,
    pub(crate) name: String,
    pub(crate) home: Arc<dyn TableHome>,
    /// The version whose columns the statement was planned with.
    pub(crate) planned: Arc<TableVersion>,
    binding: Option<Arc<Binding>>,
    view: Option<Arc<dyn View>>,
    /// Whether it stays at the planned version.
    is_pinned: bool,
    fields: Vec<Field>,
    schema: SchemaRef,
    defaults: HashMap<String, Expr>,
    definition: OnceLock<String>,
}

impl IcebergProvider {
    pub(crate) fn new(name: impl Into<String>, home: Arc<dyn TableHome>, planned: Arc<TableVersion>) -> Result<Self> {
        let schema = planned.metadata.schema();
        let mut defaults = HashMap::new();
        for field in schema.fields.iter().filter(|field| field.write_default.is_some()) {
            let value = default_value(field.write_default.as_ref(), &field.field_type, field.to_arrow().data_type())?;
            defaults.insert(field.name.clone(), lit(value));
        }
        let (fields, schema, is_pinned) = (schema.fields.clone(), schema.to_arrow(), planned.is_staged());
        Ok(Self {
            vetted: Vetted::No,
            name: name.into(),
            home,
            planned,
            binding: None,
            view: None,
            is_pinned,
            fields,
            schema,
            defaults,
            definition: OnceLock::new(),
        })
    }

    /// A past version, which cannot be changed.
    pub(crate) fn as_of(&self, current: &TableVersion, version: &AsOf) -> Result<Self> {
        let past = Arc::new(current.replaced_by(current.metadata.as_of(version)?));
        Self::new(&self.name, Arc::new(Pinned::Snapshot(Arc::clone(&past))), past)
    }

    pub(crate) fn of(source: &dyn TableSource) -> Option<&Self> {
        source.downcast_ref::<DefaultTableSource>()?.table_provider.downcast_ref()
    }

    pub(crate) fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// The table's own columns, without metadata columns.
    pub(crate) fn columns(&self) -> &[Field] {
        &self.planned.metadata.schema().fields
    }

    /// The table with more columns after its own.
    pub(crate) fn with_columns(&self, columns: impl IntoIterator<Item = Field>) -> Self {
        let fields = self.fields.iter().cloned().chain(columns).collect_vec();
        let schema = Arc::new(Schema::new(fields.iter().map(Field::to_arrow).collect_vec()));
        Self { fields, schema, ..self.clone() }
    }

    /// Equal for the uses of a table that must see one version of it.
    pub(crate) fn binding_key(&self) -> (String, Option<usize>) {
        (self.home.identity(), self.view.as_ref().map(|view| Arc::as_ptr(view).addr()))
    }

    pub(crate) fn new_binding(&self) -> Arc<Binding> {
        Arc::new(Binding {
            reads: self.view.as_ref().map(|view| view.reads()).unwrap_or_default(),
            ..Binding::default()
        })
    }

    pub(crate) fn bound(&self, binding: &Arc<Binding>) -> Self {
        Self { binding: Some(Arc::clone(binding)), vetted: Vetted::InStatement, ..self.clone() }
    }

    /// A past version stays what it is, and so does a table of another transaction.
    pub(crate) fn seen_through(&self, view: impl FnOnce() -> Arc<dyn View>) -> Self {
        Self { view: self.view.clone().or_else(|| (!self.is_pinned).then(view)), ..self.clone() }
    }

    /// The log of the statement's scans of this table.
    pub(crate) fn reads(&self) -> Arc<ReadLog> {
        self.binding.as_ref().map(|binding| Arc::clone(&binding.reads)).unwrap_or_default()
    }

    pub(crate) fn with_vetted(&self, vetted: Vetted) -> Self {
        Self { vetted, ..self.clone() }
    }

    /// The version to read or change.
    pub(crate) async fn current(&self) -> Result<Arc<TableVersion>> {
        let load = || self.view.as_ref().map_or_else(|| self.home.load(Some(&self.planned)), |view| view.version());
        match &self.binding {
            _ if self.is_pinned => Ok(Arc::clone(&self.planned)),
            Some(binding) => binding.version.get_or_try_init(load).await.cloned(),
            None => load().await,
        }
    }

    /// A row-level statement's scan filters exactly, so that a file which matches as a whole
    /// need not be opened.
    fn is_row_level_target(&self) -> bool {
        self.fields.iter().any(|field| field.id == reserved::FILE_ID)
    }

    /// A planned column as it is now: a view outlives changes to its table.
    fn field_in(&self, table: &TableVersion, planned: &Field) -> Result<Field> {
        if self.columns().iter().all(|field| field.id != planned.id) {
            return Ok(planned.clone());
        }
        match table.metadata.schema().fields.iter().find(|field| field.to_arrow() == planned.to_arrow()) {
            Some(field) => Ok(field.clone()),
            None => plan_err!(
                "column \"{}\" of table {} has changed since the statement or view was planned; plan it again",
                planned.name,
                self.name
            ),
        }
    }
}

impl IcebergProvider {
    async fn plan_scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let table = self.current().await?;
        table.metadata.check_readable()?;
        let mut columns = projection.cloned().unwrap_or_else(|| (0..self.fields.len()).collect());
        let output_count = columns.len();
        let filter = conjunction(filters.iter().cloned().map(unnormalize_col));
        for column in filter.iter().flat_map(Expr::column_refs).sorted() {
            let index = self.schema.index_of(&column.name)?;
            columns.extend((!columns.contains(&index)).then_some(index));
        }
        let fields: Vec<_> = columns.iter().map(|index| self.field_in(&table, &self.fields[*index])).try_collect()?;
        let read_schema = DFSchema::try_from(self.schema.project(&columns)?)?;
        let filter = filter.map(|filter| session.create_physical_expr(filter, &read_schema)).transpose()?;
        let predicate = filter.as_ref().map_or(Predicate::TRUE, |filter| to_predicate(filter, &fields));

        let files = match or_conflict(self.home.as_ref(), &table, table.files(&predicate).await).await {
            Err(error) if CommitConflict::find(&error).is_some() => {
                return Failing::plan(Arc::new(self.schema.project(&columns[..output_count])?), error);
            }
            files => files?,
        };
        let scan = IcebergScanExec::new(
            &self.name,
            table,
            files,
            fields[..output_count].to_vec(),
            session.config().target_partitions(),
        );
        let scan = scan.logged_as(self.reads().add(predicate.clone(), fields.clone(), !self.is_row_level_target()));
        Ok(Arc::new(match filter {
            Some(filter) => scan.with_filter(filter, predicate, fields, self.is_row_level_target()),
            None => scan,
        }))
    }
}

impl TableProvider for IcebergProvider {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn get_table_definition(&self) -> Option<&str> {
        Some(self.definition.get_or_init(|| self.planned.metadata.to_sql(&self.name)))
    }

    fn get_column_default(&self, column: &str) -> Option<&Expr> {
        self.defaults.get(column)
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| {
            let needs_plan = |part: &Expr| {
                Ok(matches!(
                    part,
                    Expr::ScalarSubquery(_)
                        | Expr::InSubquery(_)
                        | Expr::Exists(_)
                        | Expr::SetComparison(_)
                        | Expr::OuterReferenceColumn(..)
                ))
            };
            Ok(match filter.is_volatile() || filter.exists(needs_plan)? {
                true => TableProviderFilterPushDown::Unsupported,
                false if self.is_row_level_target() => TableProviderFilterPushDown::Exact,
                false => TableProviderFilterPushDown::Inexact,
            })
        };
        filters.iter().map(support).collect()
    }

    scan_by_plan_scan!(IcebergProvider);
}
