//! The statements, and forms of statements, that DataFusion's parser and planner lack.

mod alter;
mod create;
mod ddl;
mod file_tables;
mod metadata_columns;
mod parser;
mod procedures;
mod run;
mod standard;
mod statement;
mod syntax;
mod table_names;
mod time_travel;
mod transactions;
mod types;
mod upkeep;
mod walk;
mod words;
mod write_forms;

pub use self::parser::split_statements;
pub(crate) use self::run::run;
pub use self::types::sql_type_name;
