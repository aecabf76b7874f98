//! The rules that turn statements on Iceberg tables into plans.
//!
//! Whether a plan is a Serac statement is decided at its root. If it is, it passes through these steps, and
//! any other plan through none but what `ranges` does for Serac's functions:
//!
//! 1. [`LowerStatements`], before DataFusion's analyzer: DML becomes a query under a sink, and values get their types.
//! 2. [`LowerExpressions`], after it: subqueries become joins, and expressions get their checks and guards.
//! 3. DataFusion's optimizers, with the rules that `workarounds` lets through.

mod binding;
mod catalog_provider;
mod constants;
mod create_table;
mod dml;
mod foreign_dml;
mod intake;
mod kernels;
mod logical_rules;
mod lowering;
mod part;
mod physical_rules;
mod ranges;
mod shared_rows;
mod sink;
mod statement;
mod subqueries;
mod tree;
mod upkeep;
mod vetting;
mod workarounds;

pub(crate) use self::catalog_provider::{
    IcebergCatalog, IcebergNamespace, IcebergTableFactory, find_iceberg_table, iceberg_table, stored_in,
};
pub(crate) use self::constants::constant_value;
pub(crate) use self::create_table::{NewTable, create_table};
pub(crate) use self::dml::{EVERY_COLUMN, assignable, from_syntax};
pub(crate) use self::foreign_dml::GuardForeignDml;
pub(crate) use self::intake::from_serac_sql;
pub(crate) use self::kernels::kernels;
pub(crate) use self::logical_rules::mend_logical_rules;
pub(crate) use self::lowering::{LowerExpressions, LowerStatements};
pub(crate) use self::physical_rules::{mend_physical_rules, window_calls};
pub(crate) use self::ranges::PlanRangeOperators;
pub(crate) use self::upkeep::{Upkeep, plan_upkeep};
pub(crate) use self::vetting::check_view;
pub(crate) use self::workarounds::{
    CHOSEN_UTC, Form, InTurn, MOST_DEPTH, MarkIgnoredClauses, Place, Reduction, WithoutInferredKeys, is_long_number,
    kernel_spellings, lenient_coalesce, long_number, refuse_lost_outer_joins, refuse_misbound_names, take_ignored,
};
