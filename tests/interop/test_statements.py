"""Other engines read our tables after each kind of statement."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest
from engines import DELETE_KINDS, MOR, READERS, VERSIONS_AND_MODES, bag, properties

COLUMNS = "(id BIGINT NOT NULL, x INT, s VARCHAR)"
SERIES = "SELECT n, nullif(n * 7 % 50, 0), 's' || (n % 13) FROM generate_series({}, {}) AS g(n)"
STEPS = [
    [f"INSERT INTO t {SERIES.format(1, 200)}", f"INSERT INTO t {SERIES.format(201, 400)}"],
    ["DELETE FROM t WHERE x < 5", "DELETE FROM t WHERE id > 250 AND s <> 's1'"],
    ["UPDATE t SET x = x + 100, s = NULL WHERE id % 9 = 0"],
    [
        """MERGE INTO t USING (SELECT n * 5 AS id FROM generate_series(20, 90) AS g(n)) AS u ON t.id = u.id
           WHEN MATCHED AND t.x > 30 THEN DELETE
           WHEN MATCHED THEN UPDATE SET s = 'merged'
           WHEN NOT MATCHED THEN INSERT (id, x, s) VALUES (u.id, -1, 'new')
           WHEN NOT MATCHED BY SOURCE AND t.id < 20 THEN UPDATE SET x = 0"""
    ],
    [
        "ALTER TABLE t ADD COLUMN c DOUBLE",
        "ALTER TABLE t RENAME COLUMN s TO label",
        "ALTER TABLE t ALTER COLUMN x TYPE BIGINT",
        "UPDATE t SET c = 0.5, x = 5000000000 WHERE id = 101",
    ],
    ["ALTER TABLE t DROP COLUMN label", "ALTER TABLE t ADD COLUMN label VARCHAR"],
    ["OPTIMIZE t FULL"],
    ["DELETE FROM t WHERE id % 2 = 0"],
    ["TRUNCATE TABLE t"],
]


@pytest.mark.parametrize("layout", ["", "CLUSTER BY (id, x)", "PARTITIONED BY (truncate(150, id))"])
@pytest.mark.parametrize(("version", "mode"), VERSIONS_AND_MODES)
def test_rows_are_those_of_a_native_duckdb_table(lake, duck, version, mode, layout):
    lake.run(f"CREATE TABLE t {COLUMNS} {layout} {properties(version, mode)}")
    duck.execute(f"CREATE OR REPLACE TABLE t {COLUMNS}")
    lake.expect([])
    for step in STEPS:
        lake.run(*step)
        for statement in step:
            if not statement.startswith("OPTIMIZE"):
                duck.execute(statement)
        lake.expect(duck.sql("FROM t").fetchall())


PRIMITIVES = {
    "BOOLEAN": (pa.bool_(), [False, True]),
    "INT": (pa.int32(), [-(2**31), 2**31 - 1]),
    "BIGINT": (pa.int64(), [-(2**63), 2**63 - 1]),
    "FLOAT": (pa.float32(), [-1.5, float("nan")]),
    "DOUBLE": (pa.float64(), [float("-inf"), 1e308]),
    "DECIMAL(9, 2)": (pa.decimal128(9, 2), [Decimal("-327.68"), Decimal("9999999.99")]),
    "DECIMAL(18, 0)": (pa.decimal128(18, 0), [Decimal(-1), Decimal(10**18 - 1)]),
    "DECIMAL(38, 10)": (pa.decimal128(38, 10), [Decimal("-" + "9" * 28 + ".0000000001"), Decimal("1.28")]),
    "DATE": (pa.date32(), [date(1, 1, 1), date(9999, 12, 31)]),
    "TIME": (pa.time64("us"), [time(0), time(23, 59, 59, 999999)]),
    "TIMESTAMP": (pa.timestamp("us"), [datetime(1969, 12, 31, 23, 59, 59, 999999), datetime(9999, 1, 1)]),
    "TIMESTAMPTZ": (pa.timestamp("us", "UTC"), [datetime(1900, 1, 1, tzinfo=UTC), datetime(2024, 3, 1, tzinfo=UTC)]),
    "STRING": (pa.string(), ["", "é雪🧊" * 30]),
    "UUID": (pa.binary(16), [UUID(int=1).bytes, UUID(int=2**128 - 2).bytes]),
    "FIXED(3)": (pa.binary(3), [b"\0\0\0", b"\xff\0\x01"]),
    "BINARY": (pa.binary(), [b"", b"\xff" * 40]),
}
POINT = pa.struct([("x", pa.int32()), ("tags", pa.list_(pa.string()))])
NESTED = {
    "ARRAY<INT>": (pa.list_(pa.int32()), [[], [1, None]]),
    "MAP<STRING, DOUBLE>": (pa.map_(pa.string(), pa.float64()), [[], [("a", 1.0), ("b", None)]]),
    "STRUCT<x INT, tags ARRAY<STRING>>": (POINT, [{"x": None, "tags": []}, {"x": 1, "tags": ["a"]}]),
    "MAP<INT, ARRAY<DATE>>": (pa.map_(pa.int32(), pa.list_(pa.date32())), [[(1, [])], [(2, [date(1960, 1, 1)])]]),
}
NANOSECONDS = {"TIMESTAMP_NS": (pa.timestamp("ns"), [-1, 1_700_000_000_123_456_789])}


def change_every_way(lake, types, clauses, readers=READERS):
    """Sends each type's two values and NULL through INSERT, DELETE, UPDATE, MERGE and OPTIMIZE."""
    arrays = {f"c{n}": pa.array([*values, None] * 3, of) for n, (of, values) in enumerate(types.values())}
    source = pa.table({"id": range(9), **arrays})
    columns = ", ".join(f"c{n} {name}" for n, name in enumerate(types))
    stage = lake.stage("source", source)
    lake.run(stage, f"CREATE TABLE t (id BIGINT, {columns}) {clauses}", "INSERT INTO t SELECT * FROM source")
    lake.expect(source, readers=readers)

    lake.run(
        stage,
        "DELETE FROM t WHERE id < 3",
        "UPDATE t SET id = id - 3 WHERE id < 6",
        """MERGE INTO t USING source AS s ON t.id = s.id
           WHEN MATCHED AND s.id > 5 THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *""",
    )
    lake.expect(source, readers=readers)

    assert lake.run("OPTIMIZE t FULL", "SELECT * FROM verify_statistics('t')")[1:] == []
    lake.expect(source, readers=readers)


@pytest.mark.parametrize("types", [PRIMITIVES, NESTED], ids=["primitive", "nested"])
@pytest.mark.parametrize(("version", "mode"), VERSIONS_AND_MODES)
def test_every_type(lake, version, mode, types):
    change_every_way(lake, types, properties(version, mode))


def test_nanosecond_timestamps(lake):
    change_every_way(lake, NANOSECONDS, properties(3, MOR))


def test_list_of_structs(lake):
    types = {"ARRAY<STRUCT<x INT, tags ARRAY<STRING>>>": (pa.list_(POINT), [[], [{"x": 1, "tags": ["a"]}, None]])}
    # PyIceberg reads a NULL list of structs as an empty one.
    change_every_way(lake, types, properties(2, MOR), readers=("serac", "duckdb"))


@pytest.mark.parametrize("name", PRIMITIVES)
def test_clustering_by_every_type(lake, name):
    change_every_way(lake, {name: PRIMITIVES[name]}, "CLUSTER BY (c0, id)")


@pytest.mark.parametrize("curve", ["balanced-hilbert", "hilbert", "zorder", "sort"])
def test_clustering_lets_other_engines_skip_files(lake, curve):
    lake.run(
        f"""CREATE TABLE t CLUSTER BY (a, b)
            TBLPROPERTIES ('serac.cluster.curve' = '{curve}', 'write.target-file-size-bytes' = '16384')
            AS SELECT n % 100 AS a, n / 100 AS b, md5(CAST(n AS VARCHAR)) AS pad FROM range(10000) AS g(n)"""
    )
    lake.expect([(7, 93)], "a = 7 AND b = 93", "a, b")
    assert len(lake.table().scan("a = 7 AND b = 93").plan_files()) * 3 <= len(lake.files())


@pytest.mark.parametrize("codec", ["zstd", "gzip", "snappy", "lz4", "brotli", "uncompressed"])
def test_codecs(lake, codec):
    lake.run(f"CREATE TABLE t TBLPROPERTIES ('write.parquet.compression-codec' = '{codec}') AS SELECT 1 AS id")
    lake.expect([(1,)])


def test_overwrite_and_replace(lake):
    lake.run(
        "CREATE TABLE t (p INT, v INT) PARTITIONED BY (p)",
        "INSERT INTO t VALUES (1, 1), (2, 2)",
        "SET serac.overwrite_mode = 'dynamic'",
        "INSERT OVERWRITE t VALUES (2, 3)",
    )
    lake.expect([(1, 1), (2, 3)])
    lake.run("INSERT OVERWRITE t VALUES (4, 4)")
    lake.expect([(4, 4)])
    lake.run("CREATE OR REPLACE TABLE t AS SELECT 'new' AS s")
    lake.expect([("new",)])


@pytest.mark.parametrize(("version", "mode"), DELETE_KINDS)
def test_nested_columns_evolve(lake, version, mode):
    lake.run(
        f"CREATE TABLE t (id INT, s STRUCT<a INT, b STRING>) {properties(version, mode)}",
        "INSERT INTO t VALUES (1, {a: 1, b: 'x'}), (2, {a: 2, b: 'y'})",
        "ALTER TABLE t DROP COLUMN s.b",
        "ALTER TABLE t RENAME COLUMN s.a TO b",
        "ALTER TABLE t ADD COLUMN s.a STRING",
        "UPDATE t SET id = 3 WHERE id = 2",
    )
    lake.expect([(1, (1, None)), (3, (2, None))])


def test_upgrades_keep_rows_and_deletes(lake):
    lake.run(f"CREATE TABLE t {properties(1, 'auto')} AS SELECT * FROM range(9)", "DELETE FROM t WHERE value = 0")
    for version in (2, 3):
        lake.run(f"ALTER TABLE t SET {properties(version, MOR)}")
        # DuckDB cannot read a v1 manifest list in a newer table, and the next commit replaces that list.
        readers = ("serac", "pyiceberg") if version == 2 else READERS
        lake.expect([(n,) for n in range(version - 1, 9)], readers=readers)
        lake.run(f"DELETE FROM t WHERE value = {version - 1}")
        lake.expect([(n,) for n in range(version, 9)])
    assert [(file.file_format, file.record_count) for file in lake.files(1)] == [("PUFFIN", 2)]


def test_default_values(lake):
    lake.run(
        f"CREATE TABLE t {properties(3, MOR)} AS SELECT 1 AS id",
        "ALTER TABLE t ADD COLUMN c INT DEFAULT 7",
        "INSERT INTO t (id) VALUES (2)",
        "INSERT INTO t VALUES (3, NULL)",
    )
    lake.expect([(1, 7), (2, 7), (3, None)])


@pytest.mark.parametrize("mode", ["copy-on-write", MOR])
def test_row_lineage_survives_rewrites(lake, mode):
    lake.run(
        f"CREATE TABLE t (id INT, v INT) {properties(3, mode)}",
        "INSERT INTO t VALUES (0, 0), (1, 0)",
        "INSERT INTO t VALUES (2, 0)",
    )
    row_ids = dict(bag(lake.read("serac", columns="id, _row_id")).keys())
    assert len(set(row_ids.values())) == 3
    for statement in ("UPDATE t SET v = 1 WHERE id = 0", "OPTIMIZE t FULL"):
        lake.run(statement)
        # PyIceberg has no lineage columns.
        lake.expect(
            [(0, row_ids[0], 3), (1, row_ids[1], 1), (2, row_ids[2], 2)],
            columns="id, _row_id, _last_updated_sequence_number",
            readers=("serac", "duckdb"),
        )
