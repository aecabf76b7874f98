//! Named windows. The planner finds them only in the select list, and drops the one that another window builds on.

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    Expr, Ident, NamedWindowDefinition, NamedWindowExpr, Query, SetExpr, VisitMut, WindowSpec, WindowType,
};

use super::expressions::each_own_part;
use super::queries::selects;
use crate::sql::words::normalize;

/// Writes each use of a named window out.
pub(super) fn resolve(state: &SessionState, query: &mut Query) -> Result<()> {
    let is_one_select = matches!(*query.body, SetExpr::Select(_));
    for select in selects(&mut query.body) {
        let mut windows = Windows { state, known: vec![] };
        for NamedWindowDefinition(name, window) in std::mem::take(&mut select.named_window) {
            let window = match window {
                NamedWindowExpr::NamedWindow(other) => windows.find(&other)?,
                NamedWindowExpr::WindowSpec(own) => windows.completed(own)?,
            };
            if windows.find(&name).is_ok() {
                return plan_err!("the window {name} is defined twice");
            }
            windows.known.push((normalize(state, &name), window));
        }
        windows.write_out(&mut select.projection)?;
        windows.write_out(&mut select.qualify)?;
        if is_one_select {
            windows.write_out(&mut query.order_by)?;
        }
    }
    Ok(())
}

struct Windows<'a> {
    state: &'a SessionState,
    known: Vec<(String, WindowSpec)>,
}

impl Windows<'_> {
    fn find(&self, name: &Ident) -> Result<WindowSpec> {
        let found = self.known.iter().find(|(own, _)| *own == normalize(self.state, name));
        found.map(|(_, window)| window.clone()).ok_or_else(|| plan_datafusion_err!("the window {name} is not defined"))
    }

    fn completed(&self, own: WindowSpec) -> Result<WindowSpec> {
        let Some(name) = &own.window_name else { return Ok(own) };
        let base = self.find(name)?;
        let is_ordered_twice = !base.order_by.is_empty() && !own.order_by.is_empty();
        if !own.partition_by.is_empty()
            || is_ordered_twice
            || (base.window_frame.is_some() && own.window_frame.is_some())
        {
            return plan_err!("a window that builds on {name} can only add an ORDER BY or a frame that {name} lacks");
        }
        let order_by = [base.order_by, own.order_by].concat();
        Ok(WindowSpec { order_by, window_frame: own.window_frame.or(base.window_frame), ..base })
    }

    fn write_out(&self, clause: &mut impl VisitMut) -> Result<()> {
        let mut outcome = Ok(());
        each_own_part(clause, &mut |part| {
            let Expr::Function(call) = part else { return };
            let window = call.over.take().map(|window| match window {
                WindowType::NamedWindow(name) => self.find(&name),
                WindowType::WindowSpec(own) => self.completed(own),
            });
            match window.transpose() {
                Ok(window) => call.over = window.map(WindowType::WindowSpec),
                Err(error) => outcome = Err(error),
            }
        });
        outcome
    }
}
