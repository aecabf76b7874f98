//! The rules that turn statements on Iceberg tables into plans.
//!
//! Whether a plan is a Serac statement is decided at its root. If it is, it passes through these steps, and
//! any other plan through none but what `ranges` does for Serac's functions:
//!
//! 1. [`LowerStatements`], before DataFusion's analyzer: DML becomes a query under its operation's node, and values get their types.
//!    The node then gets its `carrier`.
//! 2. [`LowerExpressions`], after it: subqueries become joins, and expressions get their checks and guards.
//! 3. DataFusion's optimizers, with the rules that `workarounds` lets through.

mod binding;
mod carrier;
mod catalog_provider;
mod constants;
mod create_table;
mod ddl;
mod dml;
mod explain;
mod foreign_dml;
mod intake;
mod joins;
mod kernels;
mod logical_rules;
mod lookup;
mod lowering;
mod opened_tables;
mod part;
mod physical_rules;
mod ranges;
mod repeatable;
mod reporting;
mod shared_rows;
mod statement;
mod stored_views;
mod subqueries;
mod temporary;
mod tree;
mod vetting;
mod watching;
pub(crate) mod workarounds;

pub(crate) use self::binding::within;
pub(crate) use self::carrier::{carried, files_where};
pub(crate) use self::catalog_provider::{
    IcebergCatalog, IcebergNamespace, IcebergTableFactory, see_catalogs_through, stored_in,
};
pub(crate) use self::constants::constant_value;
pub(crate) use self::create_table::NewTable;
pub(crate) use self::ddl::{
    Creation, attach, attach_catalog, attach_warehouse, drop_table, register_table, rename_table,
};
pub(crate) use self::dml::{
    Assignment, Clause, EVERY_COLUMN, RowLevelStatement, Values, When, WriteForm, assignable, columns_by_name,
    from_syntax, plan_erase, plan_insert, plan_replace,
};
pub(crate) use self::explain::showing_operations;
pub(crate) use self::foreign_dml::GuardForeignDml;
pub(crate) use self::intake::from_serac_sql;
pub(crate) use self::joins::{SpillJoins, SpillingJoinExec};
pub(crate) use self::kernels::kernels;
pub(crate) use self::logical_rules::mend_logical_rules;
pub(crate) use self::lookup::{find_iceberg_table, iceberg_table};
pub(crate) use self::lowering::{LowerExpressions, LowerStatements};
pub(crate) use self::opened_tables::remember_tables;
pub(crate) use self::physical_rules::{mend_physical_rules, window_calls};
pub(crate) use self::ranges::PlanRangeOperators;
pub(crate) use self::reporting::{must_not_be_logged, report_if_any, report_of, without_query_log};
pub(crate) use self::stored_views::{ViewPlanner, WrittenView, check_views_are_readable};
pub(crate) use self::temporary::{drop_temporary_view, register_temporary_view, temporary_schema};
pub(crate) use self::tree::{any_node, any_part, any_typed_part, has_subquery};
pub(crate) use self::vetting::{check_view, is_vetted};
pub(crate) use self::watching::watched;
pub(crate) use self::workarounds::{
    CHOSEN_UTC, Form, InTurn, MOST_DEPTH, MarkIgnoredClauses, Place, Reduction, WithoutInferredKeys, is_long_number,
    kernel_spellings, lenient_coalesce, long_number, refuse_lost_outer_joins, refuse_misbound_names, strftime_pattern,
    take_ignored,
};
