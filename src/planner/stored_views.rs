//! A stored or temporary view as a table. It is planned from its text whenever a statement names it.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::utils::quote_identifier;
use datafusion::common::{ResolvedTableReference, Result, internal_err, plan_err};
use datafusion::datasource::ViewTable;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionContext;
use futures::future::BoxFuture;
use parking_lot::{Mutex, RwLock};

use super::tree::{any_node, provider_of};
use crate::catalog::TableName;
use crate::iceberg::{Field, TableVersion, ViewMetadata};
use crate::runtime::{ErrorKind, TEMPORARY_CATALOG, message_of};

const MOST_NESTED_VIEWS: usize = 100;

/// In a session's configuration, since text is read a layer above.
pub(crate) struct ViewPlanner(
    pub(crate) fn(SessionState, ResolvedTableReference, Arc<ViewMetadata>) -> BoxFuture<'static, Result<LogicalPlan>>,
);

/// What the planning of one statement has opened.
#[derive(Default)]
pub(crate) struct OpenedTables {
    /// By their homes' identities.
    pub(super) tables: Mutex<HashMap<String, Arc<TableVersion>>>,
    views: Mutex<HashMap<ResolvedTableReference, Option<Arc<dyn TableProvider>>>>,
    /// The views that are being planned, each for the one before.
    unfinished: Mutex<Vec<ResolvedTableReference>>,
    pub(super) state: OnceLock<SessionState>,
}

#[derive(Clone, Debug)]
pub(super) struct ViewReader {
    catalog: Arc<str>,
    /// For plain `ctx.sql`, which does not tell a catalog who asks.
    session: Weak<RwLock<SessionState>>,
}

impl ViewReader {
    pub(super) fn new(catalog: &str, context: &SessionContext) -> Self {
        Self { catalog: catalog.into(), session: context.state_weak_ref() }
    }

    fn full_name(&self, view: &TableName) -> ResolvedTableReference {
        ResolvedTableReference {
            catalog: Arc::clone(&self.catalog),
            schema: (*view.namespace).into(),
            table: (*view.name).into(),
        }
    }

    pub(super) async fn open(
        &self,
        opened: &Weak<OpenedTables>,
        view: &TableName,
        find: impl Future<Output = Result<Option<Arc<ViewMetadata>>>>,
    ) -> Result<Option<Arc<dyn TableProvider>>> {
        let (name, opened) = (self.full_name(view), opened.upgrade());
        if let Some(opened) = &opened {
            if opened.unfinished.lock().contains(&name) {
                return plan_err!("view {name} is defined by itself");
            }
            if let Some(known) = opened.views.lock().get(&name) {
                return Ok(known.clone());
            }
        }
        let Some(metadata) = find.await? else {
            opened.iter().for_each(|opened| drop(opened.views.lock().insert(name.clone(), None)));
            return Ok(None);
        };
        let state = opened.as_ref().and_then(|opened| opened.state.get().cloned());
        let state = state.or_else(|| Some(self.session.upgrade()?.read_recursive().clone()));
        let planned = match state {
            Some(state) => plan(state, &name, Arc::clone(&metadata)).await,
            None => plan_err!("the session that attached its catalog is gone; read it with serac_sql"),
        };
        let (kind, shown) = match &*self.catalog {
            TEMPORARY_CATALOG => ("TEMPORARY VIEW", view.name.clone()),
            _ => ("VIEW", name.to_string()),
        };
        let text = metadata
            .version()
            .texts()
            .next()
            .map(|(_, sql)| format!("CREATE {kind} {} AS {sql}", quote_identifier(&view.name)));
        let table: Arc<dyn TableProvider> = match planned {
            Ok(plan) => Arc::new(ViewTable::new(plan, text)),
            Err(error) => Arc::new(UnreadableView {
                schema: Schema::new(metadata.fields().iter().map(Field::to_arrow).collect::<Vec<_>>()).into(),
                // It is not the view that is missing.
                kind: Some(ErrorKind::of(&error))
                    .filter(|kind| *kind != ErrorKind::NotFound)
                    .unwrap_or(ErrorKind::Invalid),
                problem: format!("view {shown} cannot be read: {}", message_of(&error)),
                text,
            }),
        };
        opened.iter().for_each(|opened| drop(opened.views.lock().insert(name.clone(), Some(Arc::clone(&table)))));
        Ok(Some(table))
    }

    pub(super) async fn try_out(
        &self,
        state: &SessionState,
        name: &TableName,
        view: ViewMetadata,
    ) -> Result<LogicalPlan> {
        plan(state.clone(), &self.full_name(name), view.into()).await
    }
}

async fn plan(state: SessionState, name: &ResolvedTableReference, view: Arc<ViewMetadata>) -> Result<LogicalPlan> {
    let Some(planner) = state.config().get_extension::<ViewPlanner>() else {
        return plan_err!("the session lacks Serac's rules; call datafusion_serac::register first");
    };
    planner.0(state, name.clone(), view).await
}

impl OpenedTables {
    /// Does the planning of one view.
    pub(crate) async fn inside<T>(
        &self,
        view: ResolvedTableReference,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if self.unfinished.lock().len() >= MOST_NESTED_VIEWS {
            return plan_err!("views may be nested at most {MOST_NESTED_VIEWS} deep");
        }
        self.unfinished.lock().push(view);
        let outcome = work.await;
        self.unfinished.lock().pop();
        outcome
    }
}

/// It can be listed, described and dropped, so that one such view does not hide the others.
#[derive(Debug)]
struct UnreadableView {
    schema: SchemaRef,
    text: Option<String>,
    kind: ErrorKind,
    problem: String,
}

/// Also where the optimizer would find that no row of the view is needed.
pub(crate) fn check_views_are_readable(plan: &LogicalPlan) -> Result<()> {
    let mut failure = None;
    any_node(plan, |node| {
        let view = provider_of(node);
        failure = view
            .as_ref()
            .and_then(|view| view.downcast_ref::<UnreadableView>())
            .map(|view| view.kind.error(&view.problem));
        failure.is_some()
    });
    failure.map_or(Ok(()), Err)
}

#[async_trait]
impl TableProvider for UnreadableView {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn get_table_definition(&self) -> Option<&str> {
        self.text.as_deref()
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.kind.fail(&self.problem)
    }
}

/// A temporary view as its schema holds it. Who asks for it gets its plan instead.
#[derive(Debug)]
pub(crate) struct WrittenView(pub(crate) Arc<ViewMetadata>);

#[async_trait]
impl TableProvider for WrittenView {
    fn schema(&self) -> SchemaRef {
        Schema::empty().into()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        internal_err!("a temporary view was not planned")
    }
}
