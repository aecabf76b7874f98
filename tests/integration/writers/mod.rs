//! Writers that race each other, on stores and catalogs that fail, and on files that are damaged.

mod bucket;
mod compaction;
mod corruption;
mod damage;
mod directory;
mod drop_table;
mod faults;
mod fuzz;
mod held;
mod isolation;
mod outcomes;
#[cfg(feature = "rest")]
mod rest;
mod store;
mod vacuum_files;
mod vacuum_races;
mod writer;
