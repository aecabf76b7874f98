"""Variants and shapes, as DuckDB writes them, go through Serac's rewrites unchanged."""

import json
import re
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from engines import COW, MOR, properties

# DuckDB shreds the first file's variants, which mostly have one form, and not those of the second.
VARIANTS = [
    """CASE WHEN id % 7 = 0 THEN NULL WHEN id % 7 = 1 THEN 'text'::VARIANT
        WHEN id % 7 = 2 THEN {'a': 'x', 'c': 1.5}::VARIANT
        ELSE {'a': id, 'b': [id, NULL], 'day': DATE '2026-01-31'}::VARIANT END""",
    "CASE WHEN id % 3 = 0 THEN NULL ELSE [id::VARIANT, 'x'::VARIANT]::VARIANT END",
]
SHAPE = "CASE WHEN id % 5 > 0 THEN ('POINT(' || id || ' 2)')::GEOMETRY END"
TEXT = "id, v::JSON::VARCHAR, g::VARCHAR"


def edit_metadata(lake, edit):
    file = lake.metadata_file()
    metadata = json.loads(file.read_text())
    edit(metadata)
    file.write_text(json.dumps(metadata))


def add_unseen(lake, path):
    """Adds a file of the same size that has only the table's columns, and then puts the real one in its place."""
    content, rows = path.read_bytes(), pq.read_table(path, columns=["id", "n"])
    length = 200
    for _ in range(3):
        with pq.ParquetWriter(path, rows.schema, store_schema=False) as writer:
            writer.write_table(rows)
            writer.add_key_value_metadata({"padding": "x" * length})
        length += len(content) - path.stat().st_size
    assert path.stat().st_size == len(content)
    lake.run(f"CALL system.add_files('t', '{path}')")
    path.write_bytes(content)


def create(lake, mode, shape="geometry"):
    """Serac creates no such column, so the files come first, and then the columns that they have."""
    lake.run(f"CREATE TABLE t (id BIGINT, n BIGINT) {properties(3, mode)}")
    for part, variant in enumerate(VARIANTS):
        rows = (
            f"SELECT id, 0::BIGINT AS n, {variant} AS v, {SHAPE} AS g FROM range({50 * part}, {50 * part + 50}) r(id)"
        )
        options = "FIELD_IDS {id: 1, n: 2, v: 3, g: 4}, GEOPARQUET_VERSION 'none', COMPRESSION zstd"
        lake.duck.execute(f"COPY ({rows}) TO '{lake.folder}/{part}.parquet' ({options})")
        add_unseen(lake, lake.folder / f"{part}.parquet")
    assert "typed_value" in str(pq.ParquetFile(lake.folder / "0.parquet").schema)

    def add_columns(metadata):
        columns = [(3, "v", "variant"), (4, "g", shape)]
        metadata["schemas"][0]["fields"] += [
            {"id": n, "name": name, "type": of, "required": False} for n, name, of in columns
        ]
        metadata["last-column-id"] = 4
        metadata["properties"].pop("schema.name-mapping.default", None)

    edit_metadata(lake, add_columns)
    return values_in(lake, f"read_parquet('{lake.folder}/[01].parquet')")


def values_in(lake, source):
    rows = lake.duck.sql(f"SELECT {TEXT} FROM {source}").fetchall()
    return {key: (variant and json.loads(variant), shape) for key, variant, shape in rows}


def live_files(lake):
    return [row["file_path"] for row in lake.run('SELECT file_path FROM "t$files" WHERE content = 0')]


@pytest.mark.parametrize("mode", [COW, MOR])
def test_other_columns_can_be_changed(lake, mode):
    values = create(lake, mode)
    # DuckDB writes NULL as a variant that holds a null.
    counts = "SELECT count(*) AS n, count(v) AS v, count(g) AS g FROM t"
    assert lake.run(counts) == [{"n": 100, "v": 100, "g": 80}]
    lake.run(
        "DELETE FROM t WHERE id % 10 = 3",
        "UPDATE t SET n = 1 WHERE id % 4 = 0",
        "MERGE INTO t USING (VALUES (1), (200)) s(id) ON t.id = s.id "
        "WHEN MATCHED THEN UPDATE SET n = 2 WHEN NOT MATCHED THEN INSERT (id) VALUES (s.id)",
        "INSERT INTO t SELECT 300, n, v, g FROM t WHERE id = 4",
    )
    expected = {key: value for key, value in values.items() if key % 10 != 3} | {200: (None, None), 300: values[4]}
    for statement in ("OPTIMIZE t", "UPDATE t SET n = 3", "ALTER TABLE t CLUSTER BY (n, id); OPTIMIZE t FULL"):
        lake.run(statement)
        assert values_in(lake, f"read_parquet({live_files(lake)})") == expected, statement
    assert lake.run(counts) == [{"n": 92, "v": 91, "g": 71}]
    assert values_in(lake, f"iceberg_scan('{lake.location}')") == expected


def test_the_files_say_what_they_hold(lake):
    create(lake, COW, "geography(srid:4269, karney)")
    lake.run("OPTIMIZE t FULL")
    [file] = live_files(lake)
    schema = str(pq.ParquetFile(file).schema)
    assert "v (Variant(1))" in schema and "g (Geography(crs=srid:4269, algorithm=karney))" in schema
    assert '"geography(srid:4269, karney)"' in lake.metadata_file().read_text()
    assert lake.run("SELECT id FROM t WHERE g = (SELECT g FROM t WHERE id = 52)") == [{"id": 52}]


def test_what_cannot_be_done_with_them_is_refused(lake):
    create(lake, COW)
    for statement, cause in [
        ("UPDATE t SET g = 'POINT(1 2)'", "well-known binary"),
        ("UPDATE t SET v = named_struct('metadata', X'00', 'value', X'00')", "variant"),
        ("UPDATE t SET v = named_struct('a', 1)", "v"),
        ("UPDATE t SET v = 'text'", "v"),
        ("ALTER TABLE t CLUSTER BY (g)", "no order"),
        ("ALTER TABLE t ADD PARTITION FIELD v", "no order"),
        ("ALTER TABLE t ALTER COLUMN g TYPE BINARY", "geometry"),
    ]:
        assert cause in lake.refusal(statement), statement


def test_one_column_in_source_ids(lake):
    lake.run(
        f"CREATE TABLE t PARTITIONED BY (truncate(10, id)) {properties(3, COW)} AS SELECT value AS id FROM range(30)"
    )
    lake.run("ALTER TABLE t WRITE ORDERED BY id DESC")

    def as_lists(metadata):
        for field in metadata["partition-specs"][0]["fields"] + metadata["sort-orders"][-1]["fields"]:
            field["source-ids"] = [field.pop("source-id")]

    edit_metadata(lake, as_lists)
    assert "files=1," in str(lake.run("EXPLAIN SELECT * FROM t WHERE id = 15"))
    lake.run("INSERT INTO t VALUES (5), (35)")
    lake.expect([(n,) for n in [*range(30), 5, 35]], readers=("serac", "duckdb"))
    assert len(live_files(lake)) == 5


@pytest.mark.parametrize("statement", ["UPDATE t SET n = 1", "OPTIMIZE t"])
def test_the_parts_of_a_variant_are_known_by_their_names(lake, statement):
    lake.run(f"CREATE TABLE t (id BIGINT, n BIGINT) {properties(3, COW)}")

    def add_column(metadata):
        metadata["schemas"][0]["fields"].append({"id": 3, "name": "v", "type": "variant", "required": False})
        metadata["last-column-id"] = 3

    edit_metadata(lake, add_column)
    # The parts are written swapped, and then so are their names. So many rows make a chunk that may be copied.
    swapped = "named_struct('metadata', X'1161626364', 'value', X'010000')"
    lake.run(f"INSERT INTO t SELECT value, 0, {swapped} FROM range(140000)")
    [path] = map(Path, live_files(lake))
    content = path.read_bytes()
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    names = {b"\x08metadata": b"\x05value", b"\x05value": b"\x08metadata"}
    path.write_bytes(content[:start] + re.sub(b"|".join(names), lambda name: names[name[0]], content[start:]))
    lake.run("INSERT INTO t (id, n) VALUES (-1, 0)", statement)
    assert path not in map(Path, live_files(lake))
    assert lake.run("SELECT DISTINCT encode(v.value, 'hex') AS v FROM t WHERE id >= 0") == [{"v": "1161626364"}]
