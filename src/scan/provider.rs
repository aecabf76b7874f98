//! An Iceberg table as DataFusion sees it.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use datafusion::arrow::datatypes::{FieldRef, Schema, SchemaRef};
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
use super::query_log::log_scan;
use super::reads::ReadLog;
use crate::catalog::{Moment, Pinned, TableHome, or_conflict};
use crate::iceberg::{Alteration, AsOf, Field, MAIN_BRANCH, Predicate, TableVersion, default_value, reserved};
use crate::runtime::{CommitConflict, ErrorKind, scan_by_plan_scan};

/// A plan that runs later than this after it was made may have been kept, so its table may be far ahead.
const FRESH_FOR: Duration = Duration::from_secs(1);

/// What one execution of a statement has of a table.
#[derive(Debug, Default)]
pub(crate) struct Binding {
    /// The first scan loads it.
    version: OnceCell<Arc<TableVersion>>,
    reads: Arc<ReadLog>,
    /// That of a statement with several tables.
    moment: Option<Arc<Moment>>,
}

#[derive(Clone, Debug)]
struct Branch {
    name: String,
    /// Whether a table that lacks it is read from main, and gets it with its first write.
    is_optional: bool,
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
    /// When the catalog gave that version as its newest.
    opened_at: Option<Instant>,
    binding: Option<Arc<Binding>>,
    view: Option<Arc<dyn View>>,
    branch: Option<Branch>,
    /// With schema evolution, the columns of the rows that the statement writes.
    incoming: Option<Vec<FieldRef>>,
    /// Whether a scan gives every row that a file of any snapshot holds, deleted or not.
    shows_stored_rows: bool,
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
            opened_at: None,
            binding: None,
            view: None,
            branch: None,
            incoming: None,
            shows_stored_rows: false,
            is_pinned,
            fields,
            schema,
            defaults,
            definition: OnceLock::new(),
        })
    }

    /// For the version that the catalog has just given.
    pub(crate) fn just_opened(self) -> Self {
        Self { opened_at: Some(Instant::now()), ..self }
    }

    /// A past version, which cannot be changed.
    pub(crate) fn as_of(&self, current: &TableVersion, version: &AsOf) -> Result<Self> {
        let past = Arc::new(current.replaced_by(current.metadata.as_of(version)?));
        Ok(Self::new(&self.name, Arc::new(Pinned::Snapshot(Arc::clone(&past))), past)?.on_branch(MAIN_BRANCH))
    }

    /// The branch must exist.
    pub(crate) fn on_branch(&self, name: &str) -> Self {
        Self { branch: Some(Branch { name: name.into(), is_optional: false }), ..self.clone() }
    }

    /// On the session's branch, unless it has one of its own.
    pub(crate) fn or_on_branch(self, name: Option<String>) -> Self {
        Self { branch: self.branch.or(name.map(|name| Branch { name, is_optional: true })), ..self }
    }

    /// The table as it will be once it can hold these columns, if its properties let it change.
    pub(crate) fn evolved_for(&self, incoming: Vec<FieldRef>) -> Result<Self> {
        if !self.planned.metadata.allows_evolution()? {
            return Ok(self.clone());
        }
        let evolved = Self::new(&self.name, Arc::clone(&self.home), evolved(&self.planned, &incoming)?)?;
        let (view, branch) = (self.view.clone(), self.branch.clone());
        let evolved = Self { vetted: self.vetted, view, branch, incoming: Some(incoming), ..evolved };
        Ok(evolved.with_columns(self.fields[self.columns().len()..].iter().cloned()))
    }

    pub(crate) fn evolves(&self) -> bool {
        self.incoming.is_some()
    }

    /// What must be committed with the rows, for a version that [`Self::current`] gave.
    pub(crate) fn evolution(&self, current: &Arc<TableVersion>) -> Result<Vec<Alteration>> {
        self.incoming.as_ref().map_or(Ok(vec![]), |incoming| current.whole().metadata.alterations_for(incoming))
    }

    pub(crate) fn showing_stored_rows(&self) -> Self {
        Self { shows_stored_rows: true, ..self.clone() }
    }

    /// With the columns of another version.
    pub(crate) fn planned_on(&self, version: Arc<TableVersion>) -> Result<Self> {
        Ok(Self { branch: self.branch.clone(), ..Self::new(&self.name, Arc::clone(&self.home), version)? })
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

    pub(crate) fn new_binding(&self, moment: Option<Arc<Moment>>) -> Arc<Binding> {
        Arc::new(Binding {
            moment,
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
        let whole = match &self.binding {
            _ if self.is_pinned => Arc::clone(&self.planned),
            Some(binding) => {
                Arc::clone(binding.version.get_or_try_init(|| self.load(binding.moment.as_deref())).await?)
            }
            None => self.load(None).await?,
        };
        let table = self.branch_of(&whole)?;
        match &self.incoming {
            Some(incoming) => evolved(&table, incoming),
            None => Ok(table),
        }
    }

    /// The version to add rows to. They hold on any later one, so a remote table that the statement has just opened,
    /// and does not read, is spared a second look.
    pub(crate) async fn recent(&self) -> Result<Arc<TableVersion>> {
        let is_unread = self.binding.as_ref().is_some_and(|own| !own.version.initialized() && own.moment.is_none());
        let is_fresh = self.opened_at.is_some_and(|time| time.elapsed() < FRESH_FOR) && self.planned.is_last_seen();
        match is_unread && is_fresh && self.view.is_none() && self.planned.is_remote() {
            true => self.branch_of(&self.planned),
            false => self.current().await,
        }
    }

    async fn load(&self, moment: Option<&Moment>) -> Result<Arc<TableVersion>> {
        match (&self.view, moment) {
            (Some(view), _) => view.version().await,
            (None, Some(moment)) => moment.load(&self.home, Some(&self.planned)).await,
            // It has seldom changed since it was planned, so its manifest list is fetched meanwhile.
            (None, None) if self.planned.is_remote() && self.binding.is_some() => {
                futures::join!(self.home.load(Some(&self.planned)), self.planned.manifests()).0
            }
            (None, None) => self.home.load(Some(&self.planned)).await,
        }
    }

    pub(crate) fn branch_of(&self, table: &Arc<TableVersion>) -> Result<Arc<TableVersion>> {
        match &self.branch {
            Some(Branch { name, is_optional: false })
                if name != MAIN_BRANCH && !table.metadata.refs.contains_key(name) =>
            {
                ErrorKind::NotFound.fail(format!("table {} has no branch '{name}'", self.name))
            }
            Some(branch) => table.on_branch(&branch.name),
            None => Ok(Arc::clone(table)),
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
        log_scan(session.config_options(), &self.name, &table.metadata, &predicate)?;

        let files =
            if self.shows_stored_rows { table.stored_files(&predicate).await } else { table.files(&predicate).await };
        let files = match or_conflict(self.home.as_ref(), &table, files).await {
            Err(error) if CommitConflict::find(&error).is_some() => {
                return Failing::plan(Arc::new(self.schema.project(&columns[..output_count])?), error);
            }
            files => files?,
        };
        let logged = self.reads().add(
            table.metadata.branch_name(),
            predicate.clone(),
            fields.clone(),
            !self.is_row_level_target(),
        );
        let scan = IcebergScanExec::new(
            &self.name,
            table,
            files,
            fields[..output_count].to_vec(),
            session.config().target_partitions(),
        );
        let scan = scan.logged_as(logged);
        Ok(Arc::new(match filter {
            Some(filter) => scan.with_filter(filter, predicate, fields, self.is_row_level_target()),
            None => scan,
        }))
    }
}

fn evolved(table: &Arc<TableVersion>, incoming: &[FieldRef]) -> Result<Arc<TableVersion>> {
    match table.metadata.alterations_for(incoming)? {
        none if none.is_empty() => Ok(Arc::clone(table)),
        alterations => Ok(table.seen_as(table.metadata.altered(&alterations)?)),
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
