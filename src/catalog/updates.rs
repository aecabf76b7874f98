//! The difference between two versions of a table's metadata, as a REST commit.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};

use crate::iceberg::{BRANCH, MAIN_BRANCH, STATISTICS_KEYS, TableMetadata};

/// The server numbers what is added, and this id means the last such.
const LAST_ADDED: i32 = -1;

/// Without `base`, it creates the table.
pub(super) fn commit_request(base: Option<&TableMetadata>, next: &TableMetadata) -> Value {
    let nothing =
        TableMetadata { current_schema_id: -1, default_spec_id: -1, default_sort_order_id: -1, ..Default::default() };
    let old = base.unwrap_or(&nothing);
    json!({
        "requirements": base.map_or(vec![json!({"type": "assert-create"})], |base| requirements(base, next)),
        "updates": ([definition_updates(old, next), history_updates(old, next)].concat()),
    })
}

fn requirements(old: &TableMetadata, next: &TableMetadata) -> Vec<Value> {
    let mut all = Vec::from_iter(old.table_uuid.iter().map(|uuid| json!({"type": "assert-table-uuid", "uuid": uuid})));
    let mut assert = |is_needed: bool, name: &str, key: &str, value: i32| {
        all.extend(is_needed.then(|| json!({"type": format!("assert-{name}"), key: value})));
    };
    assert(true, "current-schema-id", "current-schema-id", old.current_schema_id);
    assert(old.schemas != next.schemas, "last-assigned-field-id", "last-assigned-field-id", old.last_column_id);
    let partition_id = "last-assigned-partition-id";
    assert(old.partition_specs != next.partition_specs, partition_id, partition_id, old.last_partition_id);
    // Which columns may be dropped depends on the spec and the order.
    let is_redefined = |of: fn(&TableMetadata) -> i32| of(old) != of(next) || old.schema() != next.schema();
    assert(is_redefined(|table| table.default_spec_id), "default-spec-id", "default-spec-id", old.default_spec_id);
    let order_id = "default-sort-order-id";
    assert(is_redefined(|table| table.default_sort_order_id), order_id, order_id, old.default_sort_order_id);

    let expires = !snapshot_ids(old).is_subset(&snapshot_ids(next));
    let moves_main = old.current_snapshot_id != next.current_snapshot_id;
    // A commit to any branch would take the new snapshot's sequence number.
    let is_rival = |name: &str| {
        old.last_sequence_number != next.last_sequence_number
            && old.refs.get(name).is_some_and(|own| own.kind == BRANCH)
    };
    for name in old.refs.keys().chain(next.refs.keys()).map(String::as_str).collect::<BTreeSet<_>>() {
        if expires || is_rival(name) || old.refs.get(name) != next.refs.get(name) || (moves_main && name == MAIN_BRANCH)
        {
            let id = old.refs.get(name).map(|named| named.snapshot_id);
            all.push(json!({"type": "assert-ref-snapshot-id", "ref": name, "snapshot-id": id}));
        }
    }
    all
}

fn definition_updates(old: &TableMetadata, next: &TableMetadata) -> Vec<Value> {
    let mut all = Vec::new();
    let mut update = |is_needed: bool, action: &str, key: &str, value: Value| {
        all.extend(is_needed.then(|| json!({"action": action, key: value})));
    };
    update(old.table_uuid != next.table_uuid, "assign-uuid", "uuid", json!(next.table_uuid));
    update(
        old.format_version != next.format_version,
        "upgrade-format-version",
        "format-version",
        json!(next.format_version),
    );
    let mut choose = |[add, item, set, id]: [&str; 4], added: Vec<(i32, Value)>, old_id: i32, next_id: i32| {
        let is_last_added = added.last().is_some_and(|(id, _)| *id == next_id);
        added.into_iter().for_each(|(_, value)| update(true, add, item, value));
        update(old_id != next_id, set, id, json!(if is_last_added { LAST_ADDED } else { next_id }));
    };
    choose(
        ["add-schema", "schema", "set-current-schema", "schema-id"],
        added(&old.schemas, &next.schemas, |schema| schema.schema_id),
        old.current_schema_id,
        next.current_schema_id,
    );
    choose(
        ["add-spec", "spec", "set-default-spec", "spec-id"],
        added(&old.partition_specs, &next.partition_specs, |spec| spec.spec_id),
        old.default_spec_id,
        next.default_spec_id,
    );
    choose(
        ["add-sort-order", "sort-order", "set-default-sort-order", "sort-order-id"],
        added(&old.sort_orders, &next.sort_orders, |order| order.order_id),
        old.default_sort_order_id,
        next.default_sort_order_id,
    );
    update(old.location != next.location, "set-location", "location", json!(next.location));
    let set: BTreeMap<_, _> =
        next.properties.iter().filter(|(key, value)| old.properties.get(*key) != Some(value)).collect();
    update(!set.is_empty(), "set-properties", "updates", json!(set));
    let unset = old.properties.keys().filter(|key| !next.properties.contains_key(*key)).collect_vec();
    update(!unset.is_empty(), "remove-properties", "removals", json!(unset));
    // Older servers require it.
    all.iter_mut().filter(|update| update["action"] == "add-schema").for_each(|update| {
        update["last-column-id"] = next.last_column_id.into();
    });
    all
}

fn history_updates(old: &TableMetadata, next: &TableMetadata) -> Vec<Value> {
    let (old_ids, next_ids) = (snapshot_ids(old), snapshot_ids(next));
    let new_snapshots = next.snapshots.iter().filter(|snapshot| !old_ids.contains(&snapshot.snapshot_id));
    let mut all = new_snapshots.map(|snapshot| json!({"action": "add-snapshot", "snapshot": snapshot})).collect_vec();
    for (name, named) in next.refs.iter().filter(|(name, named)| old.refs.get(*name) != Some(named)) {
        let mut update = json!(named);
        (update["action"], update["ref-name"]) = ("set-snapshot-ref".into(), name.as_str().into());
        all.push(update);
    }
    let dropped = old.refs.keys().filter(|name| !next.refs.contains_key(*name));
    all.extend(dropped.map(|name| json!({"action": "remove-snapshot-ref", "ref-name": name})));
    for key in STATISTICS_KEYS {
        let gone = old.statistics(key).iter().filter(|entry| !next.statistics(key).contains(entry));
        all.extend(gone.map(|entry| json!({"action": format!("remove-{key}"), "snapshot-id": entry["snapshot-id"]})));
    }
    // One each, since Java's older servers take no more.
    let expired = old_ids.difference(&next_ids).sorted();
    all.extend(expired.map(|id| json!({"action": "remove-snapshots", "snapshot-ids": [id]})));
    all
}

fn added<T: Serialize>(old: &[T], next: &[T], id: fn(&T) -> i32) -> Vec<(i32, Value)> {
    next.iter().filter(|item| old.iter().all(|old| id(old) != id(item))).map(|item| (id(item), json!(item))).collect()
}

fn snapshot_ids(metadata: &TableMetadata) -> HashSet<i64> {
    metadata.snapshots.iter().map(|snapshot| snapshot.snapshot_id).collect()
}
