//! CREATE TABLE

use std::collections::BTreeMap;

use datafusion::common::TableReference;
use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::{Query, Statement};
use datafusion::sql::sqlparser::tokenizer::Token;
use futures::FutureExt;
use futures::future::OptionFuture;
use itertools::Itertools;

use super::parser::SqlParser;
use super::standard::plan_standard;
use super::words::is_word;
use crate::iceberg::{Field, TableDefinition, Term, Transform, Type};
use crate::planner::{Creation, IcebergNamespace, NewTable, WriteForm, iceberg_table, temporary_schema};
use crate::runtime::{ErrorKind, TEMPORARY_CATALOG, temporary_name};
use crate::scan::IcebergProvider;
use crate::storage::absolute_location;
use crate::transaction::refuse_in_transaction;

const ICEBERG_CLAUSES: [&str; 4] = ["PARTITIONED BY", "CLUSTER BY", "TBLPROPERTIES", "USING ICEBERG"];

pub(super) struct CreateTable {
    pub(super) creation: Creation,
    query: Option<Box<Query>>,
    /// The table of `LIKE`.
    model: Option<TableReference>,
    /// `REPLACE TABLE`, without `CREATE OR`.
    must_exist: bool,
}

/// The words up to `TABLE` or `VIEW`.
#[derive(Clone, Copy)]
pub(super) struct Head {
    pub(super) creates: bool,
    pub(super) or_replace: bool,
    pub(super) is_temporary: bool,
}

impl SqlParser<'_> {
    pub(super) fn creation_head(&mut self, kind: &str) -> Option<Head> {
        let verbs = [("CREATE", true, false), ("CREATE OR REPLACE", true, true), ("REPLACE", false, true)];
        let mut forms = verbs.into_iter().cartesian_product(["", " TEMPORARY", " TEMP"]);
        let is_next = |((verb, creates, _), life): &((&str, bool, bool), &str)| {
            (*creates || (kind == "TABLE" && life.is_empty())) && self.takes(&format!("{verb}{life} {kind}"))
        };
        let ((_, creates, or_replace), life) = forms.find(is_next)?;
        Some(Head { creates, or_replace, is_temporary: !life.is_empty() })
    }

    /// With `IF NOT EXISTS`, if that stands before it.
    pub(super) fn new_name(&mut self, head: Head) -> Result<(bool, TableReference)> {
        match (self.takes("IF NOT EXISTS"), self.stored_name()?) {
            (if_not_exists, name) if !head.is_temporary => Ok((if_not_exists, name)),
            (if_not_exists, TableReference::Bare { table }) => Ok((if_not_exists, temporary_name(&table))),
            (_, name) => plan_err!("a temporary table or view is in no schema, so {name} cannot name one"),
        }
    }

    /// `COMMENT`, `TBLPROPERTIES` or `OPTIONS`, if one comes next.
    pub(super) fn more_properties(&mut self, properties: &mut BTreeMap<String, String>) -> Result<bool> {
        let more = match () {
            () if self.takes("COMMENT") => [("comment".into(), self.text()?)].into(),
            () if self.takes_any(&["TBLPROPERTIES", "OPTIONS"]) => self.properties()?,
            () => return Ok(false),
        };
        if let Some(key) = more.keys().find(|key| properties.contains_key(*key)) {
            return plan_err!("the property '{key}' is given twice");
        }
        properties.extend(more);
        Ok(true)
    }

    /// A term, or as in Hive a new column with its type.
    fn partition_term(&mut self, fields: &mut Vec<Field>) -> Result<Term> {
        let is_in_list = matches!(self.inner.parser.get_current_token().token, Token::LParen | Token::Comma);
        let next = self.inner.parser.peek_nth_token_ref(1);
        let is_clause =
            ["AS", "CLUSTER", "COMMENT", "LOCATION", "TBLPROPERTIES", "USING"].iter().any(|word| is_word(next, word));
        if !is_in_list || is_clause || !matches!(next.token, Token::Word(_)) {
            return self.term();
        }
        let name = self.name()?;
        fields.push(self.column(name.clone(), 1)?);
        Ok(Term { transform: Transform::Identity, column: vec![name] })
    }

    fn buckets(&mut self) -> Result<Term> {
        let Ok([column]) = <[_; 1]>::try_from(self.list(Self::column_path)?) else {
            return not_impl_err!(
                "Iceberg buckets by one column at a time; write PARTITIONED BY (bucket(4, a), bucket(4, b))"
            );
        };
        let count = self.expect("INTO").and_then(|()| self.positive_number("the number of buckets"))?;
        self.expect("BUCKETS").map(|()| Term { transform: Transform::Bucket(count), column })
    }

    /// `None` for a table in another kind of catalog.
    pub(super) fn create_table(&mut self, head: Head) -> Result<Option<CreateTable>> {
        let (if_not_exists, name) = self.new_name(head)?;
        if !head.is_temporary && !self.state.schema_for_ref(name.clone())?.is::<IcebergNamespace>() {
            while self.peek() != Token::EOF && !self.sees("SELECT") {
                if let Some(clause) = ICEBERG_CLAUSES.iter().find(|clause| self.sees(clause)) {
                    return plan_err!(
                        "{clause} needs an Iceberg catalog, and {name} would not be in one; attach a warehouse first"
                    );
                }
                self.inner.parser.advance_token();
            }
            return Ok(None);
        }
        let mut definition = TableDefinition::default();
        let model = self.takes("LIKE").then(|| self.table_name()).transpose()?;
        if self.peek() == Token::LParen && model.is_none() {
            definition.fields = self.list(|parser| {
                match ["PRIMARY KEY", "FOREIGN KEY", "CONSTRAINT"].iter().any(|words| parser.sees(words))
                    || parser.inner.parser.peek_nth_token_ref(1).token == Token::LParen
                {
                    true => not_impl_err!("Iceberg enforces no constraint but NOT NULL, so a table cannot have one"),
                    false => parser.name().and_then(|name| parser.column(name, 1)),
                }
            })?;
        }
        let has_columns = !definition.fields.is_empty();
        loop {
            if self.takes("PARTITIONED BY") {
                definition.partitioning.extend(self.list(|parser| parser.partition_term(&mut definition.fields))?);
            } else if self.takes("CLUSTER BY") {
                definition.clustering.extend(self.list(Self::column_path)?);
            } else if self.takes("CLUSTERED BY") {
                definition.partitioning.push(self.buckets()?);
            } else if definition.location.is_none() && !head.is_temporary && self.takes("LOCATION") {
                definition.location = Some(absolute_location(&self.text()?)?);
            } else if self.takes("USING") {
                if !self.takes("ICEBERG") {
                    return not_impl_err!(
                        "Serac's tables are Iceberg's, so USING takes iceberg; COPY … TO writes plain files"
                    );
                }
            } else if !self.more_properties(&mut definition.properties)? {
                break;
            }
        }
        let query = (model.is_none() && self.takes("AS")).then(|| self.inner.parser.parse_query()).transpose()?;
        if !has_columns && !definition.fields.is_empty() {
            return plan_err!("PARTITIONED BY takes a column's type only after a list of the other columns");
        }
        let creation = Creation { name, or_replace: head.or_replace, if_not_exists, definition };
        Ok(Some(CreateTable { creation, query, model, must_exist: !head.creates }))
    }
}

impl CreateTable {
    /// `None` if there is nothing to do.
    pub(super) async fn plan(
        &mut self,
        context: &SessionContext,
        state: &SessionState,
        is_rehearsal: bool,
    ) -> Result<Option<NewTable>> {
        if self.creation.name.catalog() == Some(TEMPORARY_CATALOG) {
            refuse_in_transaction(state.config_options(), "a table cannot be created")?;
            temporary_schema(context, true)?;
        }
        if self.must_exist {
            iceberg_table(state, &self.creation.name).await?;
        }
        if let Some(model) = &self.model {
            let (own, like) = (&mut self.creation.definition, definition_of(state, model).await?);
            let mut properties = like.properties;
            properties.append(&mut own.properties);
            let partitioning = if own.partitioning.is_empty() { like.partitioning } else { own.partitioning.clone() };
            let clustering = if own.clustering.is_empty() { like.clustering } else { own.clustering.clone() };
            *own = TableDefinition { properties, partitioning, clustering, location: own.location.take(), ..like };
        }
        let query = self.query.take().map(|query| DataFusionStatement::Statement(Statement::Query(query).into()));
        let rows =
            OptionFuture::from(query.map(|query| plan_standard(state.clone(), query, WriteForm::default(), true)));
        self.creation.plan(state, rows.map(Option::transpose).boxed(), is_rehearsal).await
    }
}

/// Of a view, or another provider's table, only the columns.
async fn definition_of(state: &SessionState, name: &TableReference) -> Result<TableDefinition> {
    let Some(table) = state.schema_for_ref(name.clone())?.table(name.table()).await? else {
        return ErrorKind::NotFound.fail(format!("there is no table {name}"));
    };
    if let Some(own) = table.downcast_ref::<IcebergProvider>() {
        return TableDefinition::like(&own.planned.metadata);
    }
    let schema = table.schema();
    let fields = schema
        .fields()
        .iter()
        .map(|own| Type::from_arrow(own.name(), own.data_type(), 2).map(|of| Field::optional(0, own.name(), of)));
    Ok(TableDefinition { fields: fields.try_collect()?, ..TableDefinition::default() })
}
