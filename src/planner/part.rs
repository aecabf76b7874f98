//! Planning a part of a statement by itself.

use std::any::Any;
use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::config::{ConfigEntry, ConfigExtension, ExtensionOptions};
use datafusion::common::{Result, internal_datafusion_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;

/// Plans an analyzed part of a statement. Analyzing it again would give it other snapshots than the rest has.
pub(super) async fn plan_part(session: &dyn Session, part: LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
    let state = session.as_any().downcast_ref::<SessionState>();
    let mut state = state.ok_or_else(|| internal_datafusion_err!("a subquery needs a SessionState"))?.clone();
    let config = state.config_mut().options_mut();
    config.extensions.insert(PartOfStatement);
    // That one rule runs on the part again, with the whole plan.
    config.set("datafusion.optimizer.enable_dynamic_filter_pushdown", "false")?;
    let optimized = state.optimizer().optimize(part, &state, |_, _| {})?;
    state.query_planner().create_physical_plan(&optimized, &state).await
}

/// In the settings with which a part is planned, which may have no Serac table itself.
#[derive(Clone, Debug)]
pub(super) struct PartOfStatement;

impl ConfigExtension for PartOfStatement {
    const PREFIX: &'static str = "$serac_part";
}

impl ExtensionOptions for PartOfStatement {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn cloned(&self) -> Box<dyn ExtensionOptions> {
        Box::new(Self)
    }

    fn set(&mut self, key: &str, _value: &str) -> Result<()> {
        plan_err!("unknown setting {key}")
    }

    fn entries(&self) -> Vec<ConfigEntry> {
        vec![]
    }
}
