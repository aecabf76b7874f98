//! What a procedure is, and what each needs of its session.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, new_empty_array};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{Result, ScalarValue, TableReference, plan_err};
use datafusion::execution::SessionState;
use futures::future::BoxFuture;
use itertools::Itertools;

use super::arguments::{Arguments, Kind};
use crate::ops::Target;
use crate::planner::iceberg_table;
use crate::runtime::ErrorKind;
use crate::scan::{IcebergProvider, Vetted};
use crate::sql::parser::{SqlParser, dialect, tokenize};
use crate::transaction::{SessionTransaction, TransactionState, in_session};

pub(super) type Rows = Vec<Vec<ScalarValue>>;

pub(super) struct Procedure {
    pub(super) name: &'static str,
    /// In Spark's order.
    pub(super) parameters: &'static [(&'static str, Kind)],
    pub(super) columns: &'static [(&'static str, DataType)],
    pub(super) run: for<'a> fn(&'a Invocation<'a>) -> BoxFuture<'a, Result<Rows>>,
}

impl Procedure {
    pub(super) fn result(&self, rows: &Rows) -> Result<RecordBatch> {
        let column = |(at, (_, of)): (usize, &(&str, DataType))| match rows.as_slice() {
            [] => Ok(new_empty_array(of)),
            _ => ScalarValue::iter_to_array(rows.iter().map(|row| row[at].cast_to(of)).collect::<Result<Vec<_>>>()?),
        };
        let fields = self.columns.iter().map(|(name, of)| Field::new(*name, of.clone(), true)).collect_vec();
        Ok(RecordBatch::try_new(
            Arc::new(Schema::new(fields)),
            self.columns.iter().enumerate().map(column).try_collect()?,
        )?)
    }
}

pub(super) fn one_row<T: Into<ScalarValue>>(values: impl IntoIterator<Item = T>) -> Rows {
    vec![values.into_iter().map(Into::into).collect()]
}

pub(super) struct Invocation<'a> {
    pub(super) state: &'a SessionState,
    /// The one before `system`, in which a table without a catalog of its own is looked for.
    pub(super) catalog: Option<String>,
    pub(super) arguments: Arguments,
}

impl Invocation<'_> {
    /// Reads an argument that is itself a piece of SQL.
    pub(super) fn parse<T>(&self, text: &str, read: impl FnOnce(&mut SqlParser) -> Result<T>) -> Result<T> {
        let dialect = dialect(self.state)?;
        let mut parser = SqlParser::new(self.state, dialect.as_ref(), tokenize(self.state, dialect.as_ref(), text)?)?;
        let value = read(&mut parser)?;
        parser.end().map(|()| value)
    }

    pub(super) fn table_name(&self) -> Result<TableReference> {
        let name = self.parse(&self.arguments.required("table", Arguments::text)?, |parser| parser.table_name())?;
        let Some(catalog) = &self.catalog else { return Ok(name) };
        if self.state.catalog_list().catalog(catalog).is_none() {
            return ErrorKind::NotFound.fail(format!("there is no catalog {catalog}"));
        }
        match name.resolve(catalog, &self.state.config_options().catalog.default_schema) {
            name if *name.catalog == **catalog => Ok(name.into()),
            name => plan_err!("table {name} is not in the catalog {catalog}, whose procedure was called"),
        }
    }

    pub(super) async fn table(&self) -> Result<IcebergProvider> {
        let table = iceberg_table(self.state, &self.table_name()?).await?.with_vetted(Vetted::InStatement);
        Ok(in_session(&table, self.state.config_options()))
    }

    pub(super) fn transaction(&self) -> Option<Arc<TransactionState>> {
        SessionTransaction::open(self.state.config_options())
    }

    pub(super) async fn target(&self) -> Result<Target> {
        Target::of(&self.table().await?, self.transaction()).await
    }
}
