//! Creating, renaming and dropping a table.

use std::borrow::Borrow;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{Result, TableReference, not_impl_err, plan_err};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, ident};
use datafusion::prelude::{DataFrame, SessionContext};
use futures::FutureExt;

use super::macros::{awaitable, setup};
use super::names::{ColumnPath, paths};
use super::table::Table;
use crate::iceberg::{Field, TableDefinition, Term, Type};
use crate::planner::workarounds::misread;
use crate::planner::{Creation, drop_table, is_vetted, rename_table};

/// Builds a new table. See [`SeracContext::create_serac_table`](crate::SeracContext::create_serac_table).
#[must_use = "it does nothing until it is awaited"]
pub struct CreateTableBuilder {
    context: SessionContext,
    creation: Creation,
    schema: Option<SchemaRef>,
    rows: Option<LogicalPlan>,
}

/// Builds the dropping of a table. See [`Table::drop_table`].
#[derive(Debug)]
#[must_use = "it does nothing until it is awaited"]
pub struct DropTableBuilder {
    table: Table,
    purge: bool,
}

impl CreateTableBuilder {
    pub(super) fn new(context: &SessionContext, name: TableReference) -> Self {
        let creation =
            Creation { name, or_replace: false, if_not_exists: false, definition: TableDefinition::default() };
        Self { context: context.clone(), creation, schema: None, rows: None }
    }

    /// The columns. One that is not nullable becomes NOT NULL.
    pub fn schema(self, schema: SchemaRef) -> Self {
        Self { schema: Some(schema), ..self }
    }

    /// The first rows, which are committed with the table. Without a [schema](Self::schema) it gets their columns, all
    /// nullable. With one, they must have exactly its columns, in any order.
    pub fn rows(self, rows: impl Borrow<DataFrame>) -> Self {
        Self { rows: Some(rows.borrow().logical_plan().clone()), ..self }
    }

    /// Keeps the rows of each value of these terms in files of their own.
    pub fn partition_by(mut self, terms: impl IntoIterator<Item = impl Into<Term>>) -> Self {
        self.creation.definition.partitioning.extend(terms.into_iter().map(Into::into));
        self
    }

    /// Keeps rows with near values of these columns in the same files, so that a filter on any of them skips most.
    pub fn cluster_by(mut self, columns: impl IntoIterator<Item = impl Into<ColumnPath>>) -> Self {
        self.creation.definition.clustering.extend(paths(columns));
        self
    }

    /// Sets a table property, such as `format-version`.
    pub fn property(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.creation.definition.properties.insert(key.into(), value.into());
        self
    }

    /// If the table exists, it is replaced in one commit, and keeps its history.
    pub fn or_replace(mut self) -> Self {
        self.creation.or_replace = true;
        self
    }

    /// If the table exists, it is left as it is, and opened.
    pub fn if_not_exists(mut self) -> Self {
        self.creation.if_not_exists = true;
        self
    }

    async fn run(self) -> Result<Table> {
        let Self { context, mut creation, schema, mut rows } = self;
        let (state, version) = (context.state(), creation.definition.format_version(None)?);
        if let Some(schema) = schema {
            for field in schema.fields() {
                let optional =
                    Field::optional(0, field.name(), Type::from_arrow(field.name(), field.data_type(), version)?);
                creation.definition.fields.push(Field { required: !field.is_nullable(), ..optional });
            }
            rows = rows.map(|rows| in_order_of(&schema, rows)).transpose()?;
        }
        if let Some(rows) = rows.as_ref().filter(|rows| !is_vetted(rows, state.config_options())) {
            misread::refuse(rows)?;
        }
        if let Some(table) = creation.plan(&state, std::future::ready(Ok(rows)).boxed(), false).await? {
            creation.commit(table, &context).await?;
        }
        Table::open_stored(&context, creation.name).await
    }
}

fn in_order_of(schema: &SchemaRef, rows: LogicalPlan) -> Result<LogicalPlan> {
    if let Some(extra) = rows.schema().fields().iter().find(|field| schema.field_with_name(field.name()).is_err()) {
        return plan_err!("the rows have the column \"{}\", which the schema lacks", extra.name());
    }
    LogicalPlanBuilder::from(rows).project(schema.fields().iter().map(|field| ident(field.name())))?.build()
}

impl Table {
    /// Removes the table from its catalog. A directory catalog can do that to one with rows only by
    /// [purging](DropTableBuilder::purge) it.
    ///
    /// ```
    #[doc = setup!()]
    /// orders.drop_table().purge().await?;
    /// assert!(!context.table_exist("orders")?);
    /// # Ok(()) }
    /// ```
    pub fn drop_table(&self) -> DropTableBuilder {
        DropTableBuilder { table: self.clone(), purge: false }
    }

    /// Gives the table another name in its catalog, which cannot be a directory catalog. Returns it under that name.
    pub async fn rename(&self, name: impl Into<TableReference>) -> Result<Self> {
        self.check_alone("renamed")?;
        let renamed = rename_table(&self.context.state(), self.name.clone(), name.into()).await?;
        Self::open(&self.context, renamed, None).await
    }

    fn check_alone(&self, fate: &str) -> Result<()> {
        match self.transaction {
            Some(_) => not_impl_err!("a table cannot be {fate} in a transaction"),
            None => Ok(()),
        }
    }
}

impl DropTableBuilder {
    /// Also deletes the table's files, for good.
    pub fn purge(self) -> Self {
        Self { purge: true, ..self }
    }

    async fn run(self) -> Result<()> {
        let Table { context, name, .. } = &self.table;
        self.table.check_alone("dropped")?;
        drop_table(context, &context.state(), name.clone(), false, self.purge).await
    }
}

awaitable!(CreateTableBuilder => Table);
awaitable!(DropTableBuilder => ());
