"""Branches, evolved tables and added files as Spark reads them, and its changelog beside `table_changes`."""

from collections import Counter

import pyarrow.parquet as pq
import pytest
from samples import FLAT, NESTED, sample_rows
from shared_table import COW, MOR, assert_same_rows

COLUMNS = {name: FLAT[name] for name in ("i64", "txt", "kind")}
FORMATS = [(3, MOR), *(pytest.param(*pair, marks=pytest.mark.slow) for pair in [(2, COW), (2, MOR), (3, COW)])]


def head(t, branch="main"):
    return t.spark(f"SELECT snapshot_id FROM public.$t.refs WHERE name = '{branch}'")[0]["snapshot_id"]


@pytest.mark.parametrize(("version", "mode"), FORMATS)
def test_a_branch_with_a_transaction_and_new_columns(t, version, mode):
    t.create(COLUMNS, version, mode)
    t.insert(t.serac, range(50))
    published = dict(t.model)
    new = sample_rows(COLUMNS | {"point": NESTED["point"]}, range(40, 60), 3)
    t.serac(
        "SET serac.branch = 'audit'; BEGIN; DELETE FROM $t WHERE id < 5;"
        f"MERGE WITH SCHEMA EVOLUTION INTO $t AS t USING {t.source(t.serac, new)} AS s ON t.id = s.id"
        " WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *; COMMIT"
    )
    t.model = {id: row for id, row in published.items() if id >= 5} | {row["id"]: row for row in new.to_pylist()}
    assert_same_rows(t.spark_values("SELECT * FROM $t"), published.values(), "Spark's main")
    assert_same_rows(t.spark_values("SELECT * FROM public.$t.branch_audit"), t.model.values(), "Spark's branch")

    t.spark("DELETE FROM public.$t.branch_audit WHERE id = 7")
    del t.model[7]
    t.serac("CALL system.fast_forward('$t', 'main', 'audit'); CALL system.rewrite_position_delete_files('$t')")
    t.check()
    t.serac("ALTER TABLE $t DROP BRANCH audit; ERASE FROM $t WHERE id = 45; CALL system.rewrite_manifests('$t')")
    del t.model[45]
    t.check()
    t.check_metadata_tables()


@pytest.mark.parametrize("version", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_added_files(t, version, tmp_path):
    columns = COLUMNS | {"point": NESTED["point"], "dec9": FLAT["dec9"], "dt": FLAT["dt"]}
    t.create(columns, version, MOR, "PARTITIONED BY (kind)")
    rows = sample_rows(columns, range(60))
    pq.write_to_dataset(rows, tmp_path / "export", partition_cols=["kind"])
    t.serac(f"CALL system.add_files('$t', '{tmp_path}/export')")
    t.model = {row["id"]: row for row in rows.to_pylist()}
    t.check()
    t.check_filters(["i64", "txt", "dec9", "dt"])
    t.delete(t.spark, every=7)
    t.update(t.serac, every=5)
    t.check()


def test_sparks_changelog_agrees(t):
    """Spark has none for a table with delete files."""
    t.create(COLUMNS, 2, COW)
    t.serac("ALTER TABLE $t SET IDENTIFIER FIELDS id")
    t.insert(t.serac, range(60))
    for engine, every in (t.spark, 7), (t.serac, 5):
        t.delete(engine, every)
        t.update(engine, every)
        t.merge(engine, range(50, 70 + every), shift=every)
    t.serac("OPTIMIZE $t FULL")
    t.insert(t.spark, range(100, 110))
    t.call("create_changelog_view", "changelog_view => 'changelog'", "compute_updates => true")
    names = {"UPDATE_BEFORE": "update_preimage", "UPDATE_AFTER": "update_postimage"}
    listed = "id, n, i64, txt, _commit_snapshot_id, _change_ordinal, _change_type"
    theirs = [tuple(row.values()) for row in t.spark_values(f"SELECT {listed} FROM changelog")]
    ours = [tuple(row.values()) for row in t.serac_values(f"SELECT {listed} FROM table_changes('$t', NULL)")]
    assert Counter(ours) == Counter((*row[:-1], names.get(row[-1], row[-1].lower())) for row in theirs)
    assert {row[-1] for row in ours} == {"insert", "delete", *names.values()}


@pytest.mark.parametrize(("version", "mode"), FORMATS)
def test_changes_of_sparks_commits(t, version, mode):
    t.create(COLUMNS, version, mode)
    t.insert(t.spark, range(60))
    rows, start = dict(t.model), head(t)
    t.delete(t.spark, every=7)
    t.update(t.spark, every=5)
    t.call("rewrite_data_files", "options => map('rewrite-all', 'true')")
    t.merge(t.spark, range(50, 80), shift=3)
    order = "_change_ordinal, _change_type IN ('insert', 'update_postimage')"
    changes = t.serac_values(f"SELECT * FROM table_changes('$t', {start}) ORDER BY {order}")
    for change in changes:
        row = {name: value for name, value in change.items() if not name.startswith("_")}
        if change["_change_type"] in ("delete", "update_preimage"):
            assert_same_rows([row], [rows.pop(row["id"])], "a removed row")
        else:
            assert rows.setdefault(row["id"], row) is row
    assert_same_rows(rows.values(), t.model.values(), "the changes")
    assert any(change["_change_type"] == "update_postimage" for change in changes) == (version == 3)
