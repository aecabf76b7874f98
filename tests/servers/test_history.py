"""Tags, RESTORE, VACUUM and the `$` tables, through each catalog."""

from datetime import datetime

import pyarrow.parquet as pq
import pytest
from lake import numbered, select_numbered, tuples

BEFORE, AFTER = numbered(range(6)), numbered([0, 2, 3, 4, 5, 6])


@pytest.fixture
def lake(lake):
    """Three snapshots, of which the first has the tag `first`."""
    lake.run(
        "CREATE TABLE t (id BIGINT, name STRING) PARTITIONED BY (truncate(4, id))",
        f"INSERT INTO t {select_numbered(0, 6)}",
        "ALTER TABLE t CREATE TAG first RETAIN 7 DAYS",
        "SET serac.row_level_mode = 'merge-on-read'",
        "DELETE FROM t WHERE id = 1",
        f"INSERT INTO t {select_numbered(6, 7)}",
    )
    return lake


def test_tags_and_restore(lake):
    table = lake.table()
    tag = table.refs()["first"]
    assert tag.max_ref_age_ms == 7 * 24 * 3600 * 1000
    assert tuples(table.scan(snapshot_id=tag.snapshot_id).to_arrow().to_pylist()) == BEFORE
    assert tuples(lake.run("SELECT * FROM t VERSION AS OF 'first'")) == BEFORE
    time = f"to_timestamp_millis({table.history()[0].timestamp_ms})"
    assert tuples(lake.run(f"SELECT * FROM t TIMESTAMP AS OF {time}")) == BEFORE

    lake.run("ALTER TABLE t DROP COLUMN name", "RESTORE TABLE t TO VERSION AS OF 'first'")
    lake.expect(BEFORE)
    lake.run(f"RESTORE TABLE t TO VERSION AS OF {table.metadata.current_snapshot_id}", "ALTER TABLE t DROP TAG first")
    lake.expect(AFTER)
    assert list(lake.table().refs()) == ["main"]


def test_vacuum(lake):
    location = lake.table().location()
    orphan = f"{location}/data/orphan.parquet"
    bucket, key = orphan.removeprefix("s3://").split("/", 1)
    lake.s3.put_object(Bucket=bucket, Key=key, Body=b"PAR1")
    lake.run("OPTIMIZE t FULL")

    before = lake.objects(location)
    doomed = {row["file"] for row in lake.run("VACUUM t RETAIN 0 HOURS DRY RUN")}
    assert lake.objects(location) == before
    [result] = lake.run("VACUUM t RETAIN 0 HOURS")
    assert (result["snapshots_expired"], result["files_deleted"]) == (2, len(doomed))
    assert before - lake.objects(location) == doomed and orphan not in doomed
    assert tuples(lake.run("SELECT * FROM t VERSION AS OF 'first'")) == BEFORE

    lake.run("ALTER TABLE t DROP TAG first", "VACUUM t RETAIN 0 HOURS ORPHANS OLDER THAN 0 HOURS")
    table = lake.table()
    assert len(table.snapshots()) == 1
    assert lake.objects(f"{location}/data") == {task.file.file_path for task in table.scan().plan_files()}
    lake.expect(AFTER)


def plain(value):
    """Without the differences of spelling: a time's zone, and NULL for an empty map or list."""
    match value:
        case datetime():
            return value.replace(tzinfo=None)
        case dict():
            return {key: plain(own) for key, own in value.items() if own not in (None, {}, [])}
    return value


def test_metadata_tables_agree_with_pyiceberg(lake):
    keys = {"snapshots": "snapshot_id", "history": "snapshot_id", "refs": "name", "manifests": "path"}
    keys |= {"files": "file_path"}
    lake.run(*(f"COPY (SELECT * FROM \"t${name}\") TO '{name}.parquet'" for name in keys))
    inspect = lake.table().inspect
    for name, key in keys.items():
        theirs, ours = getattr(inspect, name)(), pq.read_table(lake.folder / f"{name}.parquet")
        columns = [column for column in theirs.column_names if column != "readable_metrics"]
        expected, actual = (own.select(columns).to_pylist(maps_as_pydicts="strict") for own in (theirs, ours))
        assert len(actual) == len(expected) >= 2
        assert {row[key]: plain(row) for row in actual} == {row[key]: plain(row) for row in expected}, name
