//! Writers that race each other, on stores and catalogs that fail, and on files that are damaged.

mod branches;
mod bucket;
mod compaction;
mod corruption;
mod cuts;
mod damage;
mod directory;
mod drop_table;
mod erase;
mod explain;
mod faults;
mod flipped_bits;
mod fuzz;
mod held;
mod isolation;
mod lost_metadata;
mod outcomes;
#[cfg(feature = "rest")]
mod rest;
mod restore;
mod row_counts;
mod store;
#[cfg(feature = "sql-catalog")]
mod transfers;
mod vacuum_files;
mod vacuum_races;
mod writer;
mod writer_versions;
