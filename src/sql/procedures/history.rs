//! The procedures that move branches, expire snapshots and remove orphans.

use datafusion::arrow::datatypes::DataType::{Int64, Utf8};
use datafusion::common::{Result, ScalarValue, plan_err};
use futures::FutureExt;
use itertools::Itertools;

use super::arguments::Arguments;
use super::arguments::Kind::{Flag, Map, Number, Numbers, Text, Time};
use super::call::{Invocation, Procedure, Rows, one_row};
use crate::iceberg::{Alteration, AsOf, Content, Expiry, FileKind, now_ms};
use crate::ops::{DEFAULT_ORPHAN_AGE_MS, OperationNode, Swept, Vacuum, cherry_pick, move_branch};
use crate::planner::report_of;

pub(super) const ROLLBACK_TO_SNAPSHOT: Procedure = Procedure {
    name: "rollback_to_snapshot",
    parameters: &[("table", Text), ("snapshot_id", Number)],
    columns: &[("previous_snapshot_id", Int64), ("current_snapshot_id", Int64)],
    run: |call| roll_back(call, "snapshot_id", AsOf::Snapshot).boxed(),
};

pub(super) const ROLLBACK_TO_TIMESTAMP: Procedure = Procedure {
    name: "rollback_to_timestamp",
    parameters: &[("table", Text), ("timestamp", Time)],
    run: |call| roll_back(call, "timestamp", AsOf::TimeMs).boxed(),
    ..ROLLBACK_TO_SNAPSHOT
};

pub(super) const SET_CURRENT_SNAPSHOT: Procedure = Procedure {
    name: "set_current_snapshot",
    parameters: &[("table", Text), ("snapshot_id", Number), ("ref", Text)],
    run: |call| set_current(call).boxed(),
    ..ROLLBACK_TO_SNAPSHOT
};

pub(super) const FAST_FORWARD: Procedure = Procedure {
    name: "fast_forward",
    parameters: &[("table", Text), ("branch", Text), ("to", Text)],
    columns: &[("branch_updated", Utf8), ("previous_ref", Int64), ("updated_ref", Int64)],
    run: |call| fast_forward(call).boxed(),
};

pub(super) const CHERRYPICK_SNAPSHOT: Procedure = Procedure {
    name: "cherrypick_snapshot",
    parameters: &[("table", Text), ("snapshot_id", Number)],
    columns: &[("source_snapshot_id", Int64), ("current_snapshot_id", Int64)],
    run: |call| pick(call).boxed(),
};

pub(super) const EXPIRE_SNAPSHOTS: Procedure = Procedure {
    name: "expire_snapshots",
    parameters: &[
        ("table", Text),
        ("older_than", Time),
        ("retain_last", Number),
        ("max_concurrent_deletes", Number),
        ("stream_results", Flag),
        ("snapshot_ids", Numbers),
        ("clean_expired_metadata", Flag),
    ],
    columns: &[
        ("deleted_data_files_count", Int64),
        ("deleted_position_delete_files_count", Int64),
        ("deleted_equality_delete_files_count", Int64),
        ("deleted_manifest_files_count", Int64),
        ("deleted_manifest_lists_count", Int64),
        ("deleted_statistics_files_count", Int64),
    ],
    run: |call| expire(call).boxed(),
};

pub(super) const REMOVE_ORPHAN_FILES: Procedure = Procedure {
    name: "remove_orphan_files",
    parameters: &[
        ("table", Text),
        ("older_than", Time),
        ("location", Text),
        ("dry_run", Flag),
        ("max_concurrent_deletes", Number),
        ("file_list_view", Text),
        ("equal_schemes", Map),
        ("equal_authorities", Map),
        ("prefix_mismatch_mode", Text),
        ("prefix_listing", Flag),
        ("stream_results", Flag),
    ],
    columns: &[("orphan_file_location", Utf8)],
    run: |call| remove_orphans(call).boxed(),
};

async fn moved(call: &Invocation<'_>, alteration: Alteration) -> Result<[Option<i64>; 2]> {
    move_branch(&call.table().await?, alteration, call.transaction(), &call.state.task_ctx()).await
}

async fn roll_back(call: &Invocation<'_>, argument: &str, version: fn(i64) -> AsOf) -> Result<Rows> {
    moved(call, Alteration::RollBack(version(call.arguments.required(argument, Arguments::number)?))).await.map(one_row)
}

async fn set_current(call: &Invocation<'_>) -> Result<Rows> {
    let version = match (call.arguments.number("snapshot_id"), call.arguments.text("ref")) {
        (Some(id), None) => AsOf::Snapshot(id),
        (None, Some(name)) => AsOf::Reference(name),
        _ => return plan_err!("set_current_snapshot takes either snapshot_id or ref"),
    };
    moved(call, Alteration::SetCurrent(version)).await.map(one_row)
}

async fn fast_forward(call: &Invocation<'_>) -> Result<Rows> {
    let (branch, to) =
        (call.arguments.required("branch", Arguments::text)?, call.arguments.required("to", Arguments::text)?);
    let [before, after] = moved(call, Alteration::FastForward { branch: branch.clone(), to }).await?;
    Ok(one_row([ScalarValue::from(branch), before.into(), after.into()]))
}

async fn pick(call: &Invocation<'_>) -> Result<Rows> {
    let id = call.arguments.required("snapshot_id", Arguments::number)?;
    Ok(one_row([id, cherry_pick(&call.target().await?, id, &call.state.task_ctx()).await?]))
}

async fn expire(call: &Invocation<'_>) -> Result<Rows> {
    call.arguments.refuse(&["clean_expired_metadata"])?;
    let expiry = Expiry {
        retain_ms: age_ms(call),
        retain_last: call.arguments.number("retain_last"),
        snapshot_ids: call.arguments.numbers("snapshot_ids"),
    };
    if let Some(count @ ..=0) = expiry.retain_last {
        return plan_err!("retain_last must be at least 1, not {count}");
    }
    let deleted = vacuum(call, Vacuum { expiry: Some(expiry), orphan_age_ms: None, ..Vacuum::default() }).await?;
    let contents = [Content::Data, Content::PositionDeletes, Content::EqualityDeletes].map(FileKind::Listed);
    let kinds = contents.into_iter().chain([FileKind::Manifest, FileKind::ManifestList, FileKind::Statistics]);
    Ok(one_row(kinds.map(|kind| deleted.iter().filter(|(_, own)| *own == kind).count() as u64)))
}

async fn remove_orphans(call: &Invocation<'_>) -> Result<Rows> {
    call.arguments.refuse(&["file_list_view", "equal_schemes", "equal_authorities"])?;
    // A file whose name the table has under another prefix is always kept.
    if let Some(mode) = call.arguments.text("prefix_mismatch_mode").filter(|mode| !mode.eq_ignore_ascii_case("ignore"))
    {
        return plan_err!("Serac's remove_orphan_files takes only 'IGNORE' as prefix_mismatch_mode, not '{mode}'");
    }
    let options = Vacuum {
        expiry: None,
        orphan_age_ms: age_ms(call).or(Some(DEFAULT_ORPHAN_AGE_MS)),
        insists_on_orphans: true,
        folder: call.arguments.text("location"),
        is_dry_run: call.arguments.flag("dry_run"),
    };
    Ok(vacuum(call, options)
        .await?
        .into_iter()
        .map(|(location, _)| location)
        .sorted()
        .map(|location| vec![location.into()])
        .collect())
}

fn age_ms(call: &Invocation) -> Option<i64> {
    call.arguments.number("older_than").map(|time| now_ms().saturating_sub(time))
}

async fn vacuum(call: &Invocation<'_>, options: Vacuum) -> Result<Vec<(String, FileKind)>> {
    let plan = OperationNode::new(options, call.table_name()?, &call.table().await?, None)?;
    report_of(call.state.clone(), plan.into()).await.map(|Swept(files)| files)
}
