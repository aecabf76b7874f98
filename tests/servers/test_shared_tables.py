"""Serac and PyIceberg take turns on one table."""

import pytest
from catalogs import SHARED_KINDS
from lake import COLUMNS, arrow, numbered, select_numbered, tuples

MODES = ["copy-on-write", "merge-on-read"]
CHANGES = [
    "DELETE FROM t WHERE id IN (1, 6)",
    "UPDATE t SET name = 'updated' WHERE id = 2",
    """MERGE INTO t USING (VALUES (7, 'merged'), (10, 'new')) AS s (id, name) ON t.id = s.id
        WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *""",
]
CHANGED = [*numbered([0, 3, 4, 5, 8, 9]), (2, "updated"), (7, "merged"), (10, "new")]


def change_and_optimize(lake, mode):
    """The table starts with the ids 0 to 9."""
    assert lake.run(f"SET serac.row_level_mode = '{mode}'", *CHANGES) == [{"count": 2}, {"count": 1}, {"count": 2}]
    lake.expect(CHANGED)
    assert any(task.delete_files for task in lake.table().scan().plan_files()) == (mode == "merge-on-read")
    [optimized] = lake.run("OPTIMIZE t FULL")
    assert (optimized["files_added"], optimized["rows_rewritten"]) == (1, len(CHANGED))
    assert [len(task.delete_files) for task in lake.table().scan().plan_files()] == [0]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("kind", SHARED_KINDS)
def test_changing_pyicebergs_table(lake, mode):
    table = lake.pyiceberg.create_table((lake.schema, "t"), COLUMNS)
    table.append(arrow(numbered(range(5))))
    table.append(arrow(numbered(range(5, 10))))
    change_and_optimize(lake, mode)
    lake.table().append(arrow(numbered([11])))
    lake.expect(CHANGED + numbered([11]))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("kind", ["directory"])
def test_changing_a_directory_table(lake, mode):
    lake.run(f"CREATE TABLE t AS {select_numbered(0, 5)}", f"INSERT INTO t {select_numbered(5, 10)}")
    change_and_optimize(lake, mode)
    lake.expect(CHANGED)


def test_an_empty_table(lake):
    lake.run("CREATE TABLE t (id BIGINT NOT NULL, name STRING) TBLPROPERTIES ('team' = 'data')")
    table = lake.table()
    assert [(f.name, str(f.field_type), f.required) for f in table.schema().fields] == [
        ("id", "long", True),
        ("name", "string", False),
    ]
    assert (table.format_version, table.properties["team"]) == (2, "data")
    lake.expect([])
    assert "already exists" in lake.refusal("CREATE TABLE t (id INT)")
    lake.run(f"INSERT INTO t {select_numbered(0, 3)}")
    lake.expect(numbered(range(3)))


def test_a_table_and_its_first_rows_are_one_commit(lake):
    lake.run(f"CREATE TABLE t AS {select_numbered(0, 3)}")
    lake.expect(numbered(range(3)))
    assert len(lake.table().snapshots()) == 1
    assert "Divide by zero" in lake.refusal("CREATE TABLE u AS SELECT 1 / value AS id FROM range(3)")
    assert lake.table_names() == ["t"]
    lake.run("CREATE OR REPLACE TABLE t AS SELECT 'replaced' AS word")
    lake.expect([("replaced",)])


@pytest.mark.parametrize("is_filled_at_once", [False, True])
def test_a_partitioned_table(lake, is_filled_at_once):
    columns, fill = ("", "AS") if is_filled_at_once else ("(id BIGINT, name STRING)", "; INSERT INTO t")
    lake.run(f"CREATE TABLE t {columns} PARTITIONED BY (truncate(10, id)) {fill} {select_numbered(0, 30)}")
    lake.expect(numbered(range(30)))
    [task] = lake.table().scan("id = 15").plan_files()
    assert (task.file.partition[0], task.file.record_count) == (10, 10)


def test_a_clustered_table(lake):
    lake.run(
        "CREATE TABLE t (id BIGINT, name STRING) CLUSTER BY (id, name)",
        f"INSERT INTO t {select_numbered(0, 50)}",
        f"INSERT INTO t {select_numbered(50, 100)}",
        "OPTIMIZE t FULL",
    )
    lake.expect(numbered(range(100)))
    assert lake.table().properties["serac.cluster.field-ids"] == "1,2"


def test_nested_columns_keep_their_ids(lake):
    # A REST catalog numbers a new table's fields itself.
    lake.run("CREATE TABLE t (place STRUCT<x INT, y INT>, tags ARRAY<STRING>, id INT) CLUSTER BY (id)")
    lake.run("INSERT INTO t VALUES ({x: 1, y: 2}, ['a'], 3)")
    lake.expect([({"x": 1, "y": 2}, ["a"], 3)])
    table = lake.table()
    assert table.properties["serac.cluster.field-ids"] == str(table.schema().find_field("id").field_id)


def test_altering_a_table(lake):
    lake.run(
        "CREATE TABLE t (id INT, name STRING, spare INT) TBLPROPERTIES ('old' = '1')",
        "INSERT INTO t VALUES (1, 'a', 0)",
        "ALTER TABLE t ADD COLUMN size INT",
        "ALTER TABLE t DROP COLUMN spare",
        "ALTER TABLE t RENAME COLUMN name TO label",
        "ALTER TABLE t ALTER COLUMN id TYPE BIGINT",
        "ALTER TABLE t ADD PARTITION FIELD bucket(4, id) AS shard",
        "ALTER TABLE t WRITE ORDERED BY label DESC",
        "ALTER TABLE t SET TBLPROPERTIES ('new' = '2')",
        "ALTER TABLE t UNSET TBLPROPERTIES ('old')",
        "INSERT INTO t VALUES (5000000000, 'b', 7)",
    )
    table = lake.table()
    assert table.schema().column_names == ["id", "label", "size"]
    assert [(field.name, str(field.transform)) for field in table.spec().fields] == [("shard", "bucket[4]")]
    assert [(field.source_id, field.direction.value) for field in table.sort_order().fields] == [(2, "desc")]
    assert (table.properties.get("old"), table.properties["new"]) == (None, "2")
    assert tuples(table.scan().to_arrow().to_pylist()) == [(1, "a", None), (5000000000, "b", 7)]
    lake.run("ALTER TABLE t DROP PARTITION FIELD shard")
    assert lake.table().spec().is_unpartitioned()


@pytest.mark.parametrize("kind", SHARED_KINDS)
def test_pyiceberg_alters_and_deletes(lake):
    lake.run(f"CREATE TABLE t AS {select_numbered(0, 3)}")
    with lake.table().update_schema() as update:
        update.rename_column("name", "label")
    lake.table().delete("id = 1")
    assert lake.run("SELECT label FROM t ORDER BY id") == [{"label": "n0"}, {"label": "n2"}]
