//! Walks over a syntax tree. The parser's own are compiled anew for each visitor's type, at a megabyte each.

use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, Result};
use datafusion::sql::sqlparser::ast::{Expr, ObjectName, Query, Select, Statement, TableFactor, VisitMut, VisitorMut};

pub(super) type Flow = ControlFlow<DataFusionError>;

pub(super) fn flow(outcome: Result<()>) -> Flow {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

pub(super) fn walk(tree: &mut impl VisitMut, visitor: &mut dyn VisitorMut<Break = DataFusionError>) -> Result<()> {
    tree.visit(&mut Any(visitor)).break_value().map_or(Ok(()), Err)
}

struct Any<'a>(&'a mut dyn VisitorMut<Break = DataFusionError>);

macro_rules! pass_on {
    ($($before:ident $after:ident $part:ty),*) => {$(
        fn $before(&mut self, part: &mut $part) -> Flow {
            self.0.$before(part)
        }

        fn $after(&mut self, part: &mut $part) -> Flow {
            self.0.$after(part)
        }
    )*};
}

impl VisitorMut for Any<'_> {
    type Break = DataFusionError;

    pass_on!(
        pre_visit_statement post_visit_statement Statement,
        pre_visit_query post_visit_query Query,
        pre_visit_select post_visit_select Select,
        pre_visit_table_factor post_visit_table_factor TableFactor,
        pre_visit_relation post_visit_relation ObjectName,
        pre_visit_expr post_visit_expr Expr
    );
}

/// A part of a syntax tree, before its own parts.
pub(super) enum Part<'a> {
    Relation(&'a mut TableFactor),
    TableName(&'a mut ObjectName),
    Value(&'a mut Expr),
}

pub(super) fn each_part_of(tree: &mut impl VisitMut, visit: &mut dyn FnMut(Part)) -> Result<()> {
    walk(tree, &mut Each(visit))
}

struct Each<'a>(&'a mut dyn FnMut(Part));

impl VisitorMut for Each<'_> {
    type Break = DataFusionError;

    fn pre_visit_table_factor(&mut self, relation: &mut TableFactor) -> Flow {
        self.0(Part::Relation(relation));
        Flow::Continue(())
    }

    fn pre_visit_relation(&mut self, name: &mut ObjectName) -> Flow {
        self.0(Part::TableName(name));
        Flow::Continue(())
    }

    fn pre_visit_expr(&mut self, value: &mut Expr) -> Flow {
        self.0(Part::Value(value));
        Flow::Continue(())
    }
}
