//! The procedures that take in files and tables which exist already.

use datafusion::arrow::datatypes::DataType::Int64;
use datafusion::common::{Result, not_impl_err};
use futures::FutureExt;

use super::arguments::Arguments;
use super::arguments::Kind::{Flag, Map, Number, Text};
use super::call::{Invocation, Procedure, Rows, one_row};
use crate::ops::{AddFiles, add_files};
use crate::planner::register_table;

pub(super) const ADD_FILES: Procedure = Procedure {
    name: "add_files",
    parameters: &[
        ("table", Text),
        ("source_table", Text),
        ("partition_filter", Map),
        // The check is always made, since a table that lists a file twice cannot be changed safely.
        ("check_duplicate_files", Flag),
        ("parallelism", Number),
        ("verify_values", Flag),
    ],
    columns: &[("added_files_count", Int64), ("changed_partition_count", Int64)],
    run: |call| add(call).boxed(),
};

pub(super) const REGISTER_TABLE: Procedure = Procedure {
    name: "register_table",
    parameters: &[("table", Text), ("metadata_file", Text)],
    columns: &[("current_snapshot_id", Int64), ("total_records_count", Int64), ("total_data_files_count", Int64)],
    run: |call| register(call).boxed(),
};

async fn add(call: &Invocation<'_>) -> Result<Rows> {
    let options = AddFiles {
        path: path_of(&call.arguments.required("source_table", Arguments::text)?)?,
        partitions: call.arguments.map("partition_filter"),
        verifies_values: call.arguments.flag("verify_values"),
    };
    let report = add_files(&call.target().await?, &options, &call.state.task_ctx()).await?;
    Ok(one_row([report.files_added, report.partitions_changed]))
}

/// Spark's `` `parquet`.`path` ``, or else the path as it is.
fn path_of(source: &str) -> Result<String> {
    match source.strip_suffix('`').and_then(|rest| rest.split_once(".`")) {
        Some((format, path)) if format.trim_matches('`').eq_ignore_ascii_case("parquet") => Ok(path.replace("``", "`")),
        Some((format, _)) => not_impl_err!("add_files takes a path of Parquet files, not {format}"),
        None => Ok(source.into()),
    }
}

async fn register(call: &Invocation<'_>) -> Result<Rows> {
    register_table(call.state, &call.table_name()?, &call.arguments.required("metadata_file", Arguments::text)?)
        .await?;
    let table = call.table().await?;
    let snapshot = table.planned.metadata.snapshot();
    let total = |key: &str| snapshot?.summary.get(key)?.parse::<i64>().ok();
    Ok(one_row([snapshot.map(|own| own.snapshot_id), total("total-records"), total("total-data-files")]))
}
