//! The statements, and forms of statements, that DataFusion's parser and planner lack.

mod alter;
mod create;
mod ddl;
mod file_tables;
mod file_uses;
mod letter_case;
mod metadata_columns;
mod parser;
mod procedures;
mod quotes;
mod reading;
mod run;
mod session;
mod show;
mod standard;
mod statement;
mod syntax;
mod table_names;
mod time_travel;
mod transactions;
mod types;
mod upkeep;
mod views;
mod walk;
mod words;
mod write_forms;

pub use self::parser::split_statements;
pub(crate) use self::run::run;
pub use self::types::sql_type_name;
pub(crate) use self::views::plan_stored_view;
