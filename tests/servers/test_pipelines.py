"""Transactions, branches, writer versions, ERASE and the procedures, through each catalog."""

import io

import pyarrow.parquet as pq
import pytest
from lake import arrow, numbered, select_numbered, tuples


@pytest.fixture(params=[(2, "copy-on-write"), (2, "merge-on-read")], ids=lambda pair: pair[1])
def lake(lake, request):
    version, mode = request.param
    properties = f"'format-version' = '{version}', 'serac.row-level.mode' = '{mode}'"
    lake.run(f"CREATE TABLE t TBLPROPERTIES ({properties}) AS {select_numbered(0, 4)}")
    return lake


def test_a_batch_goes_through_a_branch_once(lake):
    batch = [
        *("SET serac.writer_id = 'feed'", "SET serac.writer_version = 1", "SET serac.branch = 'audit'", "BEGIN"),
        *("DELETE FROM t WHERE id = 0", f"INSERT INTO t {select_numbered(4, 6)}", "COMMIT"),
    ]
    lake.run(*batch)
    lake.run(*batch)
    lake.expect(numbered(range(4)))
    table = lake.table()
    staged = table.scan(snapshot_id=table.refs()["audit"].snapshot_id)
    assert tuples(staged.to_arrow().to_pylist()) == numbered(range(1, 6))
    changes = lake.run("SELECT id, _change_type FROM table_changes('t', 'main', 'audit')")
    assert tuples(changes) == [(0, "delete"), (4, "insert"), (5, "insert")]

    lake.run("CALL system.fast_forward('t', 'main', 'audit')", "ALTER TABLE t DROP BRANCH audit")
    lake.expect(numbered(range(1, 6)))
    assert tuples(lake.run("VACUUM t RETAIN 0 HOURS", 'SELECT * FROM "t$writers"')[-1:]) == [("feed", 1)]

    lake.run("INSERT WITH SCHEMA EVOLUTION INTO t BY NAME REPLACE WHERE id > 1 SELECT 'x' AS note, 9 AS id")
    assert tuples(lake.table().scan().to_arrow().to_pylist()) == [(1, "n1", None), (9, None, "x")]


def test_two_tables_change_together_or_not_at_all(lake):
    lake.run(f"CREATE TABLE u AS {select_numbered(0, 1)}")
    move = ["BEGIN", "INSERT INTO u SELECT * FROM t WHERE id = 3", "DELETE FROM t WHERE id = 3", "COMMIT"]
    is_committed = lake.shell(*move).returncode == 0
    # Not every REST server has the endpoint.
    assert is_committed == (lake.kind != "directory") or lake.kind == "rest"
    lake.expect(numbered(range(3 if is_committed else 4)))
    lake.expect(numbered([0, 3] if is_committed else [0]), "u")


def test_erase_leaves_the_row_in_no_object(lake):
    lake.run("UPDATE t SET name = name WHERE id = 2", "DELETE FROM t WHERE id = 0")
    assert lake.run("ERASE FROM t WHERE id = 2") == [{"count": 1}]
    lake.expect(numbered([1, 3]))
    stored = []
    for location in lake.objects(lake.table().location()):
        if location.endswith(".parquet"):
            bucket, key = location.removeprefix("s3://").split("/", 1)
            stored += pq.read_table(io.BytesIO(lake.s3.get_object(Bucket=bucket, Key=key)["Body"].read())).to_pylist()
    assert tuples(stored) == numbered([1, 3])


def test_files_and_tables_that_exist_are_taken_in(lake):
    file = io.BytesIO()
    pq.write_table(arrow(numbered([4, 5])), file)
    lake.s3.put_object(Bucket="data", Key=f"export/{lake.schema}/rows.parquet", Body=file.getvalue())
    lake.run(
        f"CALL lake.system.add_files('t', 's3://data/export/{lake.schema}/')", "CALL system.rewrite_manifests('t')"
    )
    lake.expect(numbered(range(6)))
    # SeaweedFS cannot register a table. The mock in tests/integration does.
    if lake.kind != "rest":
        registered = lake.run(f"CALL system.register_table('again', '{lake.table().metadata_location}')")
        assert registered[0]["total_records_count"] == 6
        lake.expect(numbered(range(6)), "again")
