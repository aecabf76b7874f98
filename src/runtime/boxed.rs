//! DataFusion's async trait methods, implemented without `#[async_trait]`.
//!
//! That macro gives a method lifetime bounds, under which the compiler cannot remember that
//! `Expr` and `LogicalPlan` are `Send`. Proving it anew takes seconds for each method, so futures
//! that hold such types are boxed in a function without bounds.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::physical_plan::ExecutionPlan;
use futures::future::BoxFuture;

/// Implements `TableProvider::scan` by the type's own `async fn plan_scan`.
macro_rules! scan_by_plan_scan {
    ($table:ty) => {
        fn scan<'a: 'f, 'b: 'f, 'c: 'f, 'd: 'f, 'f>(
            &'a self,
            session: &'b dyn datafusion::catalog::Session,
            projection: Option<&'c Vec<usize>>,
            filters: &'d [datafusion::logical_expr::Expr],
            _limit: Option<usize>,
        ) -> $crate::runtime::PlanFuture<'f> {
            fn boxed<'a>(
                table: &'a $table,
                session: &'a dyn datafusion::catalog::Session,
                projection: Option<&'a Vec<usize>>,
                filters: &'a [datafusion::logical_expr::Expr],
            ) -> $crate::runtime::PlanFuture<'a> {
                Box::pin(table.plan_scan(session, projection, filters))
            }
            boxed(self, session, projection, filters)
        }
    };
}

pub(crate) use scan_by_plan_scan;

pub(crate) type PlanFuture<'a> = BoxFuture<'a, Result<Arc<dyn ExecutionPlan>>>;
