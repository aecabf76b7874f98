//! CREATE VIEW

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::catalog::SchemaProvider;
use datafusion::common::{Result, TableReference, not_impl_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionContext;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::Query;
use datafusion::sql::sqlparser::tokenizer::Token;
use itertools::Itertools;
use serde_json::json;

use super::reading::{OWN_DIALECT, QUERY_COLUMNS, TEMPORARY_NAMES};
use super::spark_dialect;
use crate::catalog::TableName;
use crate::iceberg::{Field, Type, ViewMetadata, ViewVersion};
use crate::planner::{IcebergNamespace, WrittenView, register_temporary_view, temporary_schema};
use crate::runtime::{CommitConflict, ErrorKind, TEMPORARY_CATALOG, or_temporary};
use crate::sql::create::Head;
use crate::sql::parser::{SqlParser, text_from};
use crate::sql::table_names::each_table_name;
use crate::sql::time_travel::parse_query;
use crate::transaction::refuse_in_transaction;

const MOST_TRIES: usize = 10;

pub(in crate::sql) struct CreateView {
    pub(in crate::sql) name: TableReference,
    or_replace: bool,
    if_not_exists: bool,
    /// Each with its comment.
    columns: Vec<(String, Option<String>)>,
    properties: BTreeMap<String, String>,
    query: Box<Query>,
    text: String,
}

impl SqlParser<'_> {
    /// `None` for a view in another kind of catalog. `sql` is the whole statement.
    pub(in crate::sql) fn create_view(&mut self, head: Head, sql: &str) -> Result<Option<CreateView>> {
        let (if_not_exists, name) = self.new_name(head)?;
        if !head.is_temporary && !self.state.schema_for_ref(name.clone())?.is::<IcebergNamespace>() {
            return Ok(None);
        }
        if head.or_replace && if_not_exists {
            return plan_err!("OR REPLACE and IF NOT EXISTS cannot go together");
        }
        if let Some(text) = self.query_over_files()? {
            if !head.is_temporary {
                return not_impl_err!("USING needs a temporary view; write CREATE TEMPORARY VIEW");
            }
            let query = parse_query(self.state, &text)?;
            let (columns, properties) = Default::default();
            let or_replace = head.or_replace;
            return Ok(Some(CreateView { name, or_replace, if_not_exists, columns, properties, query, text }));
        }
        let column =
            |parser: &mut Self| Ok((parser.name()?, parser.takes("COMMENT").then(|| parser.text()).transpose()?));
        let columns = if self.peek() == Token::LParen { self.list(column)? } else { vec![] };
        let mut properties = BTreeMap::new();
        while self.more_properties(&mut properties)? {}
        if head.is_temporary && !(properties.is_empty() && columns.iter().all(|(_, comment)| comment.is_none())) {
            return not_impl_err!("a temporary view keeps no comments or properties");
        }
        self.expect("AS")?;
        let text = text_from(sql, self.inner.parser.peek_token_ref().span.start).into();
        let query = self.inner.parser.parse_query()?;
        Ok(Some(CreateView { name, or_replace: head.or_replace, if_not_exists, columns, properties, query, text }))
    }
}

impl CreateView {
    pub(in crate::sql) async fn run(self, context: &SessionContext, state: &SessionState) -> Result<()> {
        if self.name.catalog() != Some(TEMPORARY_CATALOG) {
            let schema = state.schema_for_ref(self.name.clone())?;
            let Some(namespace) = schema.downcast_ref() else {
                return plan_err!("{} is in no Iceberg catalog", self.name);
            };
            return self.store(state, namespace).await;
        }
        let (name, namespace) = (self.name.table(), temporary_schema(context, false)?);
        if self.if_not_exists && namespace.table_exist(name) {
            return Ok(());
        }
        // As in Spark, its text is read anew by each statement, so that it sees a view that has been replaced.
        if self.temporaries(state)?.iter().any(|own| own == name) {
            return plan_err!("view \"{name}\" would be defined by itself; give it another name");
        }
        let temporaries =
            namespace.listing().await?.into_iter().map(|(own, _)| own).filter(|own| own != name).collect_vec();
        let mut properties = BTreeMap::from([(TEMPORARY_NAMES.into(), json!(temporaries).to_string())]);
        let catalog = Some(state.config_options().catalog.default_catalog.clone());
        let version = ViewVersion::new(&[(OWN_DIALECT, &self.text)], catalog, default_namespace(state));
        let draft = ViewMetadata::after(None, vec![], version.clone(), properties.clone());
        let plan = namespace.try_view(state, name, draft).await?;
        properties.insert(QUERY_COLUMNS.into(), query_columns(&plan));
        // Only the names count. A type may be one that Iceberg lacks.
        let fields = self.names_for(&plan)?.into_iter().map(|name| Field::optional(0, name, Type::String));
        let view = WrittenView(ViewMetadata::after(None, fields.collect(), version, properties).into());
        register_temporary_view(context, name, Arc::new(view), self.or_replace)
    }

    fn names_for(&self, plan: &LogicalPlan) -> Result<Vec<String>> {
        let own = plan.schema().fields().iter().map(|field| field.name().clone()).collect_vec();
        let names = match self.columns.len() {
            0 => own,
            count if count == own.len() => self.columns.iter().map(|(name, _)| name.clone()).collect(),
            count => return plan_err!("the view names {count} columns, but its query has {}", own.len()),
        };
        match names.iter().duplicates().next() {
            Some(twice) => {
                plan_err!("the view would have two columns named \"{twice}\"; give one of them another name")
            }
            None => Ok(names),
        }
    }

    /// The temporary views and tables that it reads.
    fn temporaries(&self, state: &SessionState) -> Result<Vec<String>> {
        let (mut found, folds) = (vec![], state.config_options().sql_parser.enable_ident_normalization);
        each_table_name(state, &mut self.query.clone(), &mut |name| {
            let name = object_name_to_table_reference(name.clone(), folds).map(|name| or_temporary(state, name));
            found.extend(
                name.ok().filter(|name| name.catalog() == Some(TEMPORARY_CATALOG)).map(|name| name.table().into()),
            );
            Ok(())
        })?;
        Ok(found)
    }

    /// The columns, the version and the properties of the view that is to be stored.
    async fn parts(
        &self,
        state: &SessionState,
        namespace: &IcebergNamespace,
    ) -> Result<(Vec<Field>, ViewVersion, BTreeMap<String, String>)> {
        if let Some(name) = self.temporaries(state)?.first() {
            return plan_err!("a stored view cannot read \"{name}\", which is temporary; write CREATE TEMPORARY VIEW");
        }
        let defaults = &state.config_options().catalog;
        let catalog = self
            .name
            .catalog()
            .filter(|own| *own != defaults.default_catalog)
            .map(|_| defaults.default_catalog.clone());
        let version = |texts: &[(&str, &str)]| ViewVersion::new(texts, catalog.clone(), default_namespace(state));
        let draft = ViewMetadata::after(None, vec![], version(&[(OWN_DIALECT, &self.text)]), BTreeMap::new());
        let plan = namespace.try_view(state, self.name.table(), draft).await?;
        let mut fields = vec![];
        for (at, (name, own)) in self.names_for(&plan)?.into_iter().zip(plan.schema().fields()).enumerate() {
            let of = Type::from_arrow(&name, own.data_type(), 2)?;
            fields.push(Field {
                doc: self.columns.get(at).and_then(|(_, comment)| comment.clone()),
                ..Field::optional(0, name, of)
            });
        }
        let mut properties = self.properties.clone();
        properties.insert(QUERY_COLUMNS.into(), query_columns(&plan));
        let for_spark = spark_dialect::to_spark(&self.text, &self.query, &plan)?;
        Ok((fields, version(&[(OWN_DIALECT, &self.text), (spark_dialect::NAME, &for_spark)]), properties))
    }

    async fn store(&self, state: &SessionState, namespace: &IcebergNamespace) -> Result<()> {
        refuse_in_transaction(state.config_options(), "only a temporary view can be created")?;
        let Some(views) = namespace.catalog.views() else {
            return not_impl_err!("the catalog of {} holds no views; write CREATE TEMPORARY VIEW", self.name);
        };
        let (name, own) = (&self.name, TableName::new(&namespace.name, self.name.table()));
        let taken = |kind: &str| {
            if self.if_not_exists {
                Ok(())
            } else {
                ErrorKind::AlreadyExists.fail(format!("{name} already exists, as {kind}"))
            }
        };
        if namespace.is_temporary(&own.name) {
            return taken("a view or an external table of this session");
        }
        if namespace.catalog.home(&own.namespace, &own.name)?.find(None).await?.is_some() {
            return taken("a table");
        }
        if self.if_not_exists && views.find_view(&own).await?.is_some() {
            return Ok(());
        }
        let (fields, version, properties) = self.parts(state, namespace).await?;
        for _ in 0..MOST_TRIES {
            let old = views.find_view(&own).await?;
            let next = ViewMetadata::after(
                old.as_ref().map(|old| &*old.metadata),
                fields.clone(),
                version.clone(),
                properties.clone(),
            );
            let is_stored = match &old {
                // A script that begins by creating its views can be run again.
                Some(old) if old.metadata.is_like(&next) => self.or_replace || !namespace.has_created_view(&own.name),
                Some(_) if !self.or_replace => false,
                _ if views.put_view(&own, old.as_ref(), next).await? => true,
                _ => continue,
            };
            if !is_stored {
                return taken("a view");
            }
            namespace.note_created_view(&own.name);
            return Ok(());
        }
        CommitConflict::because("other writers keep changing the view")
    }
}

fn default_namespace(state: &SessionState) -> Vec<String> {
    state.config_options().catalog.default_schema.split('.').map(String::from).collect()
}

fn query_columns(plan: &LogicalPlan) -> String {
    plan.schema().fields().iter().map(|field| field.name().replace(',', " ")).join(",")
}
