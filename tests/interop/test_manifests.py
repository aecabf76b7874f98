"""What our manifests and snapshots say, as PyIceberg reads them."""

import json
import struct
import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from engines import COW, MOR, VERSIONS_AND_MODES, properties
from pyiceberg.conversions import from_bytes
from pyiceberg.manifest import ManifestEntryStatus
from pyroaring import BitMap


def only_file(lake, name, values, clauses=""):
    lake.run(
        lake.stage("source", pa.table({"c": values})),
        f"CREATE TABLE t (c {name}) {clauses}",
        "INSERT INTO t SELECT * FROM source",
    )
    [file] = lake.files()
    return file


def bounds(lake, file):
    of = lake.table().schema().find_type(1)
    return tuple(
        from_bytes(of, side[1]) if 1 in (side or {}) else None for side in (file.lower_bounds, file.upper_bounds)
    )


@pytest.mark.parametrize("name", ["FLOAT", "DOUBLE"])
def test_nan_is_counted_and_is_no_bound(lake, name):
    file = only_file(lake, name, [float("nan"), 4.0, None, -float("nan"), -2.5])
    assert (file.value_counts[1], file.null_value_counts[1], file.nan_value_counts[1]) == (5, 1, 2)
    assert bounds(lake, file) == (-2.5, 4.0)
    assert (file.record_count, file.file_size_in_bytes) == (5, Path(file.file_path).stat().st_size)


def test_column_of_nan_and_null_has_no_bounds(lake):
    assert bounds(lake, only_file(lake, "DOUBLE", [float("nan"), None])) == (None, None)


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("STRING", "a" * 16, ("a" * 16, "a" * 16)),
        ("STRING", "a" * 200, ("a" * 16, "a" * 15 + "b")),
        ("STRING", "x" + "é" * 20, ("x" + "é" * 15, "x" + "é" * 14 + "ê")),
        ("STRING", "🧊" * 40, ("🧊" * 16, "🧊" * 15 + "🧋")),
        ("STRING", "\ud7ff" * 20, ("\ud7ff" * 16, "\ud7ff" * 15 + "\ue000")),
        ("STRING", "\U0010ffff" * 20, ("\U0010ffff" * 16, None)),
        ("BINARY", b"\1" + b"\xff" * 20, (b"\1" + b"\xff" * 15, b"\2")),
        ("BINARY", b"\xff" * 20, (b"\xff" * 16, None)),
    ],
    ids=["fits", "ascii", "two-byte", "four-byte", "before-surrogates", "last-character", "carry", "no-successor"],
)
def test_truncated_bounds_enclose_the_value(lake, name, value, expected):
    assert bounds(lake, only_file(lake, name, [value])) == expected


def test_clustering_columns_have_whole_bounds(lake):
    values = ["p" * 100 + "1", "p" * 100 + "2"]
    assert bounds(lake, only_file(lake, "STRING", values, "CLUSTER BY (c)")) == tuple(values)


@pytest.mark.parametrize(
    ("mode", "has_counts", "expected"),
    [("none", False, (None, None)), ("counts", True, (None, None)), ("truncate(2)", True, ("ab", "ac"))],
)
def test_metrics_modes(lake, mode, has_counts, expected):
    file = only_file(lake, "STRING", ["abc"], f"TBLPROPERTIES ('write.metadata.metrics.default' = '{mode}')")
    assert (1 in (file.value_counts or {}), bounds(lake, file)) == (has_counts, expected)


def test_bounds_cover_every_row_group(lake):
    file = only_file(lake, "BIGINT", range(50_000), "TBLPROPERTIES ('write.parquet.row-group-size-bytes' = '20000')")
    assert len(file.split_offsets) == pq.read_metadata(file.file_path).num_row_groups > 1
    assert bounds(lake, file) == (0, 49_999)


def delete_three_times(lake, version):
    lake.run(
        f"CREATE TABLE t {properties(version, MOR)} AS SELECT value AS id FROM range(7)",
        *(f"DELETE FROM t WHERE id = {n}" for n in (4, 2, 6)),
    )
    lake.expect([(0,), (1,), (3,), (5,)])
    [data], [deletes] = lake.files(), lake.files(1)
    assert deletes.record_count == 3
    return data, deletes


def test_position_deletes_are_merged_and_sorted(lake):
    data, deletes = delete_three_times(lake, 2)
    rows = pq.read_table(deletes.file_path)
    assert rows.to_pydict() == {"file_path": [data.file_path] * 3, "pos": [2, 4, 6]}
    assert [int(field.metadata[b"PARQUET:field_id"]) for field in rows.schema] == [2147483546, 2147483545]
    assert deletes.lower_bounds[2147483546] == deletes.upper_bounds[2147483546] == data.file_path.encode()


def test_a_file_has_one_deletion_vector_laid_out_as_puffin_asks(lake):
    data, deletes = delete_three_times(lake, 3)
    puffin = Path(deletes.file_path).read_bytes()
    footer_size, flags, magic = struct.unpack("<ii4s", puffin[-12:])
    assert (puffin[:4], magic, flags, len(puffin)) == (b"PFA1", b"PFA1", 0, deletes.file_size_in_bytes)
    [blob] = json.loads(puffin[-12 - footer_size : -12])["blobs"]
    assert (blob["type"], blob["snapshot-id"], blob["sequence-number"]) == ("deletion-vector-v1", -1, -1)
    assert blob["properties"] == {"referenced-data-file": data.file_path, "cardinality": "3"}

    framed = puffin[blob["offset"] :][: blob["length"]]
    vector = framed[4:-4]
    assert struct.unpack(">II", framed[:4] + framed[-4:]) == (len(vector), zlib.crc32(vector))
    assert struct.unpack("<4sqi", vector[:16]) == (b"\xd1\xd3\x39\x64", 1, 0)
    assert list(BitMap.deserialize(vector[16:])) == [2, 4, 6]


@pytest.mark.parametrize(("version", "mode"), VERSIONS_AND_MODES)
def test_summary_agrees_with_the_manifests(lake, version, mode):
    lake.run(f"CREATE TABLE t (id BIGINT) {properties(version, mode)}")
    deletion = "overwrite" if mode == COW else "delete"
    for statement, operation in [
        ("INSERT INTO t SELECT * FROM range(10)", "append"),
        ("INSERT INTO t SELECT * FROM range(10, 20)", "append"),
        ("DELETE FROM t WHERE id IN (1, 11)", deletion),
        ("UPDATE t SET id = -id WHERE id = 2", "overwrite"),
        ("DELETE FROM t WHERE id >= 10", "delete"),
        ("OPTIMIZE t FULL", "replace"),
    ]:
        lake.run(statement)
        summary, data, deletes = lake.table().current_snapshot().summary, lake.files(), lake.files(1)
        assert summary.operation.value == operation, statement
        totals = {
            "total-data-files": len(data),
            "total-delete-files": len(deletes),
            "total-records": sum(file.record_count for file in data),
            "total-position-deletes": sum(file.record_count for file in deletes),
        }
        assert {key: int(summary[key]) for key in totals} == totals, statement
    assert (len(data), deletes) == (1, [])
    assert int(summary["total-files-size"]) == data[0].file_size_in_bytes


def test_rewritten_manifests_keep_sequence_numbers(lake):
    lake.run(
        "CREATE TABLE t PARTITIONED BY (id) AS SELECT value AS id FROM range(1, 4)",
        "DELETE FROM t WHERE id = 1",
        "DELETE FROM t WHERE id = 2",
    )
    table = lake.table()
    first, _, last = sorted(table.snapshots(), key=lambda snapshot: snapshot.sequence_number)
    entries = [e for m in last.manifests(table.io) for e in m.fetch_manifest_entry(table.io, discard_deleted=False)]
    assert {e.data_file.partition[0]: (e.status, e.snapshot_id, e.sequence_number) for e in entries} == {
        2: (ManifestEntryStatus.DELETED, last.snapshot_id, 1),
        3: (ManifestEntryStatus.EXISTING, first.snapshot_id, 1),
    }
