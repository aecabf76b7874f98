"""We read and change tables that PyIceberg wrote, and files that we would never write ourselves."""

import json
import shutil
import struct
from datetime import date
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from engines import COW, DELETE_KINDS, MOR, bag, properties
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestWriterV2,
    write_manifest_list,
)
from pyiceberg.typedef import Record
from pyiceberg.types import LongType

NAN = float("nan")
ROWS = pa.table(
    {
        "id": pa.array([1, 2, 3, 4], pa.int32()),
        "region": ["eu", "eu", "a/b c", None],
        "day": [date(1969, 12, 31), date(2024, 3, 1), None, date(2024, 3, 2)],
        "tags": [["a"], [], ["b", None], ["c"]],
    }
)


def create_with_pyiceberg(lake, schema, version=2):
    catalog = SqlCatalog("other", uri=f"sqlite:///{lake.folder}/catalog.db", warehouse=f"file://{lake.warehouse}")
    catalog.create_namespace("public")
    return catalog.create_table("public.t", schema, f"file://{lake.location}", properties={"format-version": version})


def take_over(lake, table):
    """Moves a table from PyIceberg's catalog to the directory catalog."""
    metadata = lake.location / "metadata"
    shutil.copy(table.metadata_location.removeprefix("file://"), metadata / "v1.metadata.json")
    (metadata / "version-hint.text").write_text("1")
    for file in metadata.glob("0*.metadata.json"):
        file.unlink()


def test_table_of_another_catalog_is_read_only(lake):
    create_with_pyiceberg(lake, ROWS.schema).append(ROWS)
    attach = f"CREATE EXTERNAL TABLE e STORED AS ICEBERG LOCATION '{lake.location}'"
    assert lake.run(attach, "SELECT sum(id) AS total FROM e") == [{"total": 10}]
    for statement in (
        "INSERT INTO e SELECT * FROM e",
        "DELETE FROM e WHERE id = 1",
        "UPDATE e SET id = 0",
        "MERGE INTO e USING (SELECT 1 AS id) AS s ON e.id = s.id WHEN MATCHED THEN DELETE",
        "ALTER TABLE e ADD COLUMN c INT",
        "OPTIMIZE e FULL",
    ):
        assert "another catalog owns it" in lake.refusal(attach, statement)


@pytest.mark.parametrize("is_partitioned", [False, True])
@pytest.mark.parametrize(("version", "mode"), [(1, COW), (2, COW), (2, MOR), (2, "auto")])
def test_table_with_a_history(lake, version, mode, is_partitioned):
    table = create_with_pyiceberg(lake, ROWS.schema, version)
    table.append(ROWS.slice(0, 2))
    if is_partitioned:
        table.update_spec().add_identity("region").commit()
    table.append(ROWS.slice(2))
    table.delete("id = 2")
    table.update_schema().rename_column("day", "since").update_column("id", LongType()).commit()
    take_over(lake, table)
    lake.expect(ROWS.take([0, 2, 3]))

    lake.run(
        f"SET serac.row_level_mode = '{mode}'",
        "UPDATE t SET id = 5000000000 WHERE since < '1970-01-01'",
        "DELETE FROM t WHERE region = 'a/b c'",
        "INSERT INTO t VALUES (6, 'us', NULL, ['d'])",
    )
    rows = [(5000000000, "eu", date(1969, 12, 31), ["a"]), (4, None, date(2024, 3, 2), ["c"]), (6, "us", None, ["d"])]
    lake.expect(rows)
    lake.run("OPTIMIZE t FULL")
    lake.expect(rows)


def test_imported_file_without_field_ids(lake):
    table = create_with_pyiceberg(lake, ROWS.schema)
    pq.write_table(ROWS.select(["tags", "day", "region", "id"]), lake.folder / "imported.parquet")
    table.add_files([str(lake.folder / "imported.parquet")])
    take_over(lake, table)
    lake.run("ALTER TABLE t RENAME COLUMN id TO key")
    lake.expect(ROWS)
    assert lake.count("DELETE FROM t WHERE key = 4") == 1
    lake.expect(ROWS.slice(0, 3))


class DeleteManifestWriter(ManifestWriterV2):
    def content(self):
        return ManifestContent.DELETES

    @property
    def _meta(self):
        return {**super()._meta, "content": "deletes"}


def foreign_file(lake, columns, row_group_size=None, write_statistics=True, **claims):
    """A Parquet file, and a manifest's description of it that has only the metrics given."""
    schema = lake.table().schema().select(*columns).as_arrow()
    path = lake.location / f"{uuid4()}.parquet"
    rows = pa.table(columns, schema)
    pq.write_table(rows, path, row_group_size=row_group_size, write_statistics=write_statistics)
    description = {"content": DataFileContent.DATA, "file_format": FileFormat.PARQUET, "partition": Record()} | claims
    return DataFile.from_args(
        file_path=str(path), record_count=len(rows), file_size_in_bytes=path.stat().st_size, **description
    )


def equality_deletes(lake, columns, **claims):
    ids = [lake.table().schema().find_field(name).field_id for name in columns]
    return foreign_file(lake, columns, content=DataFileContent.EQUALITY_DELETES, equality_ids=ids, **claims)


def commit(lake, *files):
    """Adds files to a v2 table in one snapshot. PyIceberg's own commits cannot add delete files."""
    table = lake.table()
    parent, sequence = table.current_snapshot(), table.metadata.last_sequence_number + 1
    snapshot_id, manifests = sequence, parent.manifests(table.io) if parent else []

    def output():
        return table.io.new_output(f"{lake.location}/metadata/{uuid4()}.avro")

    for file in files:
        kind = ManifestWriterV2 if file.content == DataFileContent.DATA else DeleteManifestWriter
        with kind(table.spec(), table.schema(), output(), snapshot_id, "deflate") as writer:
            writer.add(ManifestEntry.from_args(data_file=file))
        manifests.append(writer.to_manifest_file())
    manifest_list = output()
    with write_manifest_list(
        2, manifest_list, snapshot_id, parent and parent.snapshot_id, sequence, "deflate"
    ) as writer:
        writer.add_manifests(manifests)

    metadata = json.loads(lake.metadata_file().read_text())
    snapshot = {
        "snapshot-id": snapshot_id,
        "sequence-number": sequence,
        "timestamp-ms": metadata["last-updated-ms"],
        "manifest-list": manifest_list.location,
        "summary": {"operation": "overwrite"},
    }
    metadata.setdefault("snapshots", []).append(
        snapshot | ({"parent-snapshot-id": parent.snapshot_id} if parent else {})
    )
    metadata |= {
        "current-snapshot-id": snapshot_id,
        "last-sequence-number": sequence,
        "refs": {"main": {"snapshot-id": snapshot_id, "type": "branch"}},
    }
    hint = lake.location / "metadata/version-hint.text"
    version = int(hint.read_text()) + 1
    hint.with_name(f"v{version}.metadata.json").write_text(json.dumps(metadata))
    hint.write_text(str(version))


def expect(lake, *rows):
    """Peers are not asked: they trust some of these files' faults, and PyIceberg refuses equality deletes."""
    lake.expect(rows, readers=["serac"])
    assert lake.count("SELECT count(*) AS count FROM t") == len(rows)


def claimed(code, lower, upper, **counts):
    lower, upper = (struct.pack(code, bound) if code else bound for bound in (lower, upper))
    return {"lower_bounds": {1: lower}, "upper_bounds": {1: upper}} | {key: {1: n} for key, n in counts.items()}


SPLIT = ("x" + "é" * 20).encode()[:16]
WEAK_STATISTICS = {
    "no-null-count": ("INT", [3, 4, None], claimed("<i", 3, 4), "x >= 3", [None]),
    "no-null-count-is-null": ("INT", [3, 4, None], claimed("<i", 3, 4, value_counts=3), "x IS NULL", [3, 4]),
    "no-nan-count": ("DOUBLE", [4.0, NAN], claimed("<d", 4, 4, null_value_counts=0), "x > 50", [4.0]),
    "no-nan-count-equal": ("DOUBLE", [4.0, NAN], claimed("<d", 4, 4, null_value_counts=0), "x = 4.0", [NAN]),
    "nan-upper-bound": ("DOUBLE", [6.0, NAN], claimed("<d", 6, NAN, null_value_counts=0), "x NOT IN (6.0, 7.0)", [6.0]),
    "nan-lower-bound": ("DOUBLE", [NAN, 6.0], claimed("<d", NAN, 6, null_value_counts=0), "x = 6.0", [NAN]),
    "signed-nan": ("DOUBLE", [4.0, -NAN], claimed("<d", 4, 4, null_value_counts=0, nan_value_counts=1), "x = 4", [NAN]),
    "signed-nan-isnan": ("DOUBLE", [4.0, -NAN], claimed("<d", 4, 4, nan_value_counts=1), "isnan(x)", [4.0]),
    "split-character": ("STRING", ["x" + "é" * 20, "xê"], claimed(None, SPLIT, b"x\xc4"), f"x = 'x{'é' * 20}'", ["xê"]),
    "wrong-width": ("BIGINT", [1, 2], claimed(None, b"\7\0\0", b"\0"), "x = 2", [1]),
    "no-statistics": ("STRING", ["c", "y"], {"write_statistics": False}, "x > 'x'", ["c"]),
    # pyarrow leaves out a bound of more than 4 KiB.
    "one-row-group-without": ("STRING", ["c", "d", "y" * 5000], {"row_group_size": 2}, "x > 'x'", ["c", "d"]),
}


@pytest.mark.parametrize(("version", "mode"), [*DELETE_KINDS, (2, "auto")])
@pytest.mark.parametrize("case", WEAK_STATISTICS)
def test_weak_statistics_prove_nothing(lake, case, version, mode):
    name, values, claims, where, left = WEAK_STATISTICS[case]
    lake.run(f"CREATE TABLE t (x {name})")
    commit(lake, foreign_file(lake, {"x": values}, **claims))
    results = lake.run(
        f"ALTER TABLE t SET {properties(version, mode)}",
        f"SELECT count(*) AS count FROM t WHERE {where}",
        f"DELETE FROM t WHERE {where}",
    )
    assert results == [{"count": len(values) - len(left)}] * 2
    lake.expect([(value,) for value in left], readers=["serac"])


def test_signed_nan_is_compared_as_it_is_outside_a_table(lake):
    values = {"x": [4.0, -NAN]}
    lake.run("CREATE TABLE t (x DOUBLE)")
    commit(lake, foreign_file(lake, values, **claimed("<d", 4, 4, null_value_counts=0, nan_value_counts=1)))
    for where in ("x < 0", "x > 50", "x <= 4", "x >= 4"):
        [truth] = lake.run(f"SELECT count(*) FILTER (WHERE {where}) AS count FROM t")
        assert lake.count(f"SELECT count(*) AS count FROM t WHERE {where}") == truth["count"], where


def test_verify_statistics_finds_a_false_manifest_bound(lake):
    lake.run("CREATE TABLE t (x INT)")
    commit(lake, foreign_file(lake, {"x": [1, 9, None]}, **claimed("<i", 1, 5, null_value_counts=0)))
    findings = lake.run("SELECT statistic, claimed, actual FROM verify_statistics('t')")
    assert bag(findings) == bag([("upper_bound", "5", "9"), ("null_value_count", "0", "1")])


@pytest.mark.parametrize(("key", "left"), [("a", ["b", None]), (None, ["a", "b"])])
def test_equality_deletes_and_null(lake, key, left):
    lake.run("CREATE TABLE t (k STRING)", "INSERT INTO t VALUES ('a'), ('b'), (NULL)")
    commit(lake, equality_deletes(lake, {"k": [key]}))
    expect(lake, *[(value,) for value in left])


def test_equality_deletes_on_a_dropped_column(lake):
    lake.run("CREATE TABLE t (id INT, tag STRING)", "INSERT INTO t VALUES (1, 'x'), (2, 'y')")
    commit(lake, equality_deletes(lake, {"tag": ["x"]}))
    lake.run("ALTER TABLE t DROP COLUMN tag")
    expect(lake, (2,))
    lake.run("OPTIMIZE t FULL")
    expect(lake, (2,))


def test_equality_deletes_spare_rows_of_their_own_commit(lake):
    lake.run("CREATE TABLE t (id INT, v STRING)", "INSERT INTO t VALUES (1, 'old')")
    commit(lake, equality_deletes(lake, {"id": [1]}), foreign_file(lake, {"id": [1], "v": ["new"]}))
    expect(lake, (1, "new"))
    lake.run("OPTIMIZE t FULL")
    expect(lake, (1, "new"))


def test_equality_deletes_stay_in_their_partition(lake):
    lake.run("CREATE TABLE t (id INT, p STRING) PARTITIONED BY (p)", "INSERT INTO t VALUES (1, 'a'), (1, 'b')")
    commit(lake, equality_deletes(lake, {"id": [1]}, partition=Record("a")))
    expect(lake, (1, "b"))


@pytest.mark.parametrize(("version", "mode"), DELETE_KINDS)
def test_changes_over_equality_deletes(lake, version, mode):
    lake.run("CREATE TABLE t AS SELECT value AS id FROM range(1, 5)")
    commit(lake, equality_deletes(lake, {"id": [4]}))
    assert lake.run("SELECT max(id) AS id FROM t") == [{"id": 3}]
    assert lake.count(f"ALTER TABLE t SET {properties(version, mode)}", "UPDATE t SET id = id + 1 WHERE id >= 3") == 1
    expect(lake, (1,), (2,), (4,))
    assert lake.count("DELETE FROM t") == 3


def test_fifty_thousand_equality_deletes(lake):
    lake.run("CREATE TABLE t AS SELECT value AS id FROM range(50001)")
    commit(lake, equality_deletes(lake, {"id": range(50_000)}))
    expect(lake, (50_000,))


@pytest.mark.parametrize("file_format", [FileFormat.ORC, FileFormat.AVRO])
def test_other_file_formats_are_refused_by_name(lake, file_format):
    lake.run("CREATE TABLE t (id INT)", "INSERT INTO t VALUES (1), (2)")
    commit(lake, foreign_file(lake, {"id": [1, 3]}, file_format=file_format))
    for statement in ("SELECT * FROM t", "DELETE FROM t WHERE id = 1", "UPDATE t SET id = 0", "OPTIMIZE t FULL"):
        assert file_format.value in lake.refusal(statement).upper()
