//! Small steps on plans and expressions, for the rules and the workarounds.

mod build;
mod door;
mod evaluate;
mod kernel;
mod walk;

pub(crate) use self::build::{
    aggregate, all, any, chain, columns_of, conjuncts, extend, filter, join, numbered, operands, partitioned, project,
    project_as, restricted, unknown,
};
pub(crate) use self::door::Door;
pub(crate) use self::evaluate::{compile, constant, evaluate, needs_rows, with_spare_stack};
pub(crate) use self::kernel::{Compute, Kernel, as_first, as_last, boolean};
pub(crate) use self::walk::{
    any_expression, any_node, any_part, any_typed_part, arguments_of, each_node, each_part, has_subquery, is_lateral,
    is_never_null, map_children, map_expressions, map_inputs, map_nodes, nodes_down, nodes_up, own_expressions,
    parts_down, parts_up, provider_of, replace, rewrite_parts, scope_of, subquery_of, subquery_of_mut, text_of,
    with_fresh_schema,
};
