//! Registration.

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionContext;

use crate::layout::Replayable;
use crate::load::StandardInput;
use crate::planner::ViewPlanner;
use crate::planner::{
    GuardForeignDml, IcebergTableFactory, LowerExpressions, LowerStatements, MarkIgnoredClauses, PlanRangeOperators,
    SpillJoins, kernel_spellings, mend_logical_rules, mend_physical_rules,
};
use crate::runtime::SeracOptions;
use crate::scan::IcebergScanExec;

/// Adds Serac to a [`SessionStateBuilder`].
pub trait SeracSessionBuilder {
    /// Adds Serac's functions, planning rules and settings, and `STORED AS ICEBERG`.
    ///
    /// What the builder has stays, a function with the name of one of Serac's included. Call it
    /// after the methods that replace the configuration or a list of rules or functions.
    fn with_serac(self) -> Self;

    /// Adds Serac, and Spark's everyday functions. A function that the session has under one of their names stays.
    #[cfg(feature = "spark")]
    fn with_spark_functions(self) -> Self;
}

impl SeracSessionBuilder for SessionStateBuilder {
    #[cfg(feature = "spark")]
    fn with_spark_functions(mut self) -> Self {
        self.scalar_functions().get_or_insert_default().splice(..0, crate::functions::spark_scalars());
        self.aggregate_functions().get_or_insert_default().splice(..0, crate::functions::spark_aggregates());
        self.with_serac()
    }

    fn with_serac(mut self) -> Self {
        let config = self.config().get_or_insert_default();
        config.set_extension(Arc::new(Replayable(|plan| {
            plan.downcast_ref().is_some_and(IcebergScanExec::is_repeatable)
        })));
        config.set_extension(Arc::new(ViewPlanner(crate::sql::plan_stored_view)));
        config.set_extension(config.get_extension::<StandardInput>().unwrap_or_default());
        let extensions = &mut config.options_mut().extensions;
        if extensions.get::<SeracOptions>().is_none() {
            extensions.insert(SeracOptions::default());
        }
        let analyzer = &mut self.analyzer().get_or_insert_default().rules;
        if analyzer.iter().all(|rule| rule.name() != LowerStatements::NAME) {
            analyzer.insert(0, Arc::new(LowerStatements));
            analyzer.push(Arc::new(LowerExpressions));
            self.relation_planners().get_or_insert_default().push(Arc::new(MarkIgnoredClauses));
        }
        let optimizer = &mut self.optimizer().get_or_insert_default().rules;
        if optimizer.iter().all(|rule| rule.name() != LowerStatements::NAME) {
            mend_logical_rules(optimizer);
            optimizer.insert(0, Arc::new(LowerStatements));
            optimizer.push(Arc::new(GuardForeignDml));
        }
        let physical = &mut self.physical_optimizers().get_or_insert_default().rules;
        if physical.iter().all(|rule| rule.name() != PlanRangeOperators::NAME) {
            mend_physical_rules(physical);
            physical.insert(0, Arc::new(PlanRangeOperators));
            physical.push(Arc::new(SpillJoins));
        }
        // Of two functions with one name, the later is kept.
        self.scalar_functions()
            .get_or_insert_default()
            .splice(..0, crate::functions::scalar_functions().into_iter().chain(kernel_spellings()));
        self.aggregate_functions().get_or_insert_default().splice(..0, crate::functions::aggregate_functions());
        self.window_functions().get_or_insert_default().splice(..0, crate::functions::window_functions());
        for function in crate::functions::table_functions() {
            self.table_functions().get_or_insert_default().entry(function.name().into()).or_insert(Arc::new(function));
        }
        self.table_factories().get_or_insert_default().entry("ICEBERG".into()).or_insert(Arc::new(IcebergTableFactory));
        self
    }
}

/// Adds Serac to an existing session, as [`SeracSessionBuilder::with_serac`] does to a new one.
///
/// DataFusion forgets the session's prepared statements when its rules change, so prepare them after.
pub fn register(context: &SessionContext) {
    rebuild(context, SessionStateBuilder::with_serac);
}

/// Adds Serac, and Spark's everyday functions, to a session that exists.
#[cfg(feature = "spark")]
pub fn register_spark_functions(context: &SessionContext) {
    rebuild(context, SessionStateBuilder::with_spark_functions);
}

fn rebuild(context: &SessionContext, extend: fn(SessionStateBuilder) -> SessionStateBuilder) {
    let state = context.state_ref();
    let mut state = state.write();
    let builder = SessionStateBuilder::new_from_existing(state.clone()).with_session_id(state.session_id().into());
    let catalog_options = state.config_options().catalog.clone();
    *state = extend(builder).build();
    // The builder turns off the creation of the default catalog.
    state.config_mut().options_mut().catalog = catalog_options;
}
