"""Other engines compute the same partitions, and find rows by them."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest
from engines import DELETE_KINDS, MOR, READERS, bag, comparable, properties
from pyiceberg.expressions import EqualTo, IsNull
from pyiceberg.expressions.literals import literal

MOMENTS = [datetime(1969, 12, 31, 18), datetime(1969, 12, 31, 23, 59, 59, 999999), datetime(2024, 3, 1, 20)]
TIMES = ["year(c)", "month(c)", "day(c)"]
BUCKET = "bucket(8, c)"
TYPES = {
    "BOOLEAN": (pa.bool_(), [False, True], []),
    "INT": (pa.int32(), [-11, 0, 34], [BUCKET, "truncate(10, c)"]),
    "BIGINT": (pa.int64(), [-(2**40) - 1, -1, 2**62], [BUCKET, "truncate(10, c)"]),
    "DOUBLE": (pa.float64(), [-1.5, 2.25], []),
    "DECIMAL(9, 2)": (pa.decimal128(9, 2), [*map(Decimal, ["-327.68", "-0.01", "1.28"])], [BUCKET, "truncate(50, c)"]),
    "DECIMAL(30, 2)": (pa.decimal128(30, 2), [*map(Decimal, ["-327.68", "0.00", "9" * 22 + ".99"])], [BUCKET]),
    "DATE": (pa.date32(), [date(1968, 2, 29), date(1969, 12, 31), date(2024, 3, 1)], [BUCKET, *TIMES]),
    "TIME": (pa.time64("us"), [time(0), time(22, 31, 8, 1)], [BUCKET]),
    "TIMESTAMP": (pa.timestamp("us"), MOMENTS, [BUCKET, *TIMES, "hour(c)"]),
    "TIMESTAMPTZ": (pa.timestamp("us", "UTC"), [m.replace(tzinfo=UTC) for m in MOMENTS], [BUCKET, *TIMES, "hour(c)"]),
    "STRING": (pa.string(), ["a", "iceberg", "é雪🧊x"], [BUCKET, "truncate(3, c)"]),
    "UUID": (pa.binary(16), [UUID(int=1).bytes, UUID("f79c3e09-677c-4bbd-a479-3f349cb785e7").bytes], [BUCKET]),
    "FIXED(2)": (pa.binary(2), [b"\0\1", b"\xff/"], [BUCKET]),
    "BINARY": (pa.binary(), [b"\0", b"\xff\xfe\xfd"], [BUCKET, "truncate(2, c)"]),
}
CASES = [(name, transform) for name, (*_, transforms) in TYPES.items() for transform in ["c", *transforms]]


def filter_for(reader, name, value):
    if reader == "pyiceberg":
        return IsNull("c") if value is None else EqualTo("c", value)
    if value is None:
        return "c IS NULL"
    if not isinstance(value, bytes):
        return f"c = CAST('{value}' AS {name})"
    if reader == "serac":
        return f"c = X'{value.hex()}'"
    return f"c = '{UUID(bytes=value)}'" if name == "UUID" else f"c = from_hex('{value.hex()}')"


def can_filter(reader, name, transform, value):
    """False where a peer has a fault of its own. The partitions themselves are checked in any case."""
    match reader, name, transform:
        case _ if value is None:
            return True
        # It compares the partition's UUID object with the filter's bytes.
        case "pyiceberg", "UUID", "c":
            return False
        # It finds another bucket than PyIceberg does.
        case "duckdb", "UUID", _:
            return transform == "c"
        # It gets these transforms of negative values wrong.
        case "duckdb", "TIMESTAMP" | "TIMESTAMPTZ", "month(c)" | "day(c)":
            return value.year >= 1970
        case "duckdb", "DECIMAL(9, 2)", "truncate(50, c)":
            return value >= 0
    return True


@pytest.mark.parametrize(("name", "transform"), CASES)
def test_transform(lake, name, transform):
    of, values, _ = TYPES[name]
    values = [*values, None]
    lake.run(
        lake.stage("source", pa.table({"id": range(2 * len(values)), "c": pa.array(values * 2, of)})),
        # Partitions are in UTC, whatever the session's zone.
        "SET datafusion.execution.time_zone = '+09:00'",
        f"CREATE TABLE t (id BIGINT, c {name}) PARTITIONED BY ({transform}) {properties(2, MOR)}",
        "INSERT INTO t SELECT * FROM source",
        f"DELETE FROM t WHERE id >= {len(values)}",
    )
    table = lake.table()
    apply = table.spec().fields[0].transform.transform(table.schema().find_type("c"))
    expected = {None if value is None else apply(literal(value).value) for value in values}
    assert {comparable(file.partition[0]) for file in lake.files()} == expected

    lake.expect(list(enumerate(values)))
    for reader in READERS:
        for row, value in enumerate(values):
            if can_filter(reader, name, transform, value):
                lake.expect([(row,)], filter_for(reader, name, value), "id", [reader])


@pytest.mark.parametrize(("version", "mode"), [(1, "auto"), *DELETE_KINDS])
def test_values_that_are_awkward_in_a_path(lake, version, mode):
    values = ["x/y", "x#y", "x%2Fy", "x y", "x+y", "x?y=z", "..", "null", "雪", "x" * 300, "", None]
    lake.run(
        lake.stage("source", pa.table({"c": values * 2, "v": [0] * len(values) + [1] * len(values)})),
        f"CREATE TABLE t PARTITIONED BY (c) {properties(version, mode)} AS SELECT * FROM source",
    )
    for statement in ("UPDATE t SET v = 2 WHERE v = 1", "OPTIMIZE t FULL"):
        lake.run(statement)
        lake.expect([(value, v) for value in values for v in (0, 2)])
    assert bag([file.partition[0]] for file in lake.files()) == bag([value] for value in values)
    for value in values:
        lake.expect([(value, 0), (value, 2)], "c IS NULL" if value is None else f"c = '{value}'")


@pytest.mark.parametrize("transform", ["{}", "bucket(4, {})"])
@pytest.mark.parametrize("name", ["my col", "a.b", "1a", "größe", "a-b"])
def test_column_names_that_avro_forbids(lake, name, transform):
    column = f'"{name}"'
    lake.run(
        f"CREATE TABLE t (id INT, {column} INT) PARTITIONED BY ({transform.format(column)}) {properties(2, MOR)}",
        "INSERT INTO t VALUES (1, 10), (2, 20), (3, 20), (4, NULL)",
        "DELETE FROM t WHERE id = 3",
    )
    lake.expect([(1, 10), (2, 20), (4, None)])
    lake.expect([(2, 20)], f"{column} = 20", readers=("serac", "duckdb"))
    assert len(lake.table().scan(EqualTo(name, 20)).plan_files()) == 1
    # pyarrow takes a dot in a filter for a struct's.
    if "." not in name:
        lake.expect([(2, 20)], EqualTo(name, 20), readers=["pyiceberg"])


@pytest.mark.parametrize(("version", "mode"), [(1, "auto"), *DELETE_KINDS])
def test_spec_evolution(lake, version, mode):
    lake.run(
        f"CREATE TABLE t (id INT, region STRING, v STRING) PARTITIONED BY (region) {properties(version, mode)}",
        "INSERT INTO t VALUES (1, 'eu', 'a'), (2, 'eu', 'a'), (3, 'us', 'a')",
        "ALTER TABLE t DROP PARTITION FIELD region",
        "ALTER TABLE t ADD PARTITION FIELD bucket(4, id)",
        "INSERT INTO t VALUES (4, 'eu', 'a')",
    )
    rows = [(1, "eu", "b"), (2, "eu", "a"), (3, "us", "a"), (4, "eu", "a")]
    for statement in ("UPDATE t SET v = 'b' WHERE id = 1", "OPTIMIZE t FULL"):
        lake.run(statement)
        lake.expect(rows)
        lake.expect(rows[:1], "id = 1")
        lake.expect(rows[2:3], "region = 'us'")
    assert {file.spec_id for file in lake.files()} == {lake.table().spec().spec_id}


@pytest.mark.parametrize(("version", "mode"), DELETE_KINDS)
def test_update_moves_a_row_to_another_partition(lake, version, mode):
    lake.run(
        f"CREATE TABLE t (id INT, p STRING) PARTITIONED BY (p, bucket(1, id)) {properties(version, mode)}",
        "INSERT INTO t VALUES (1, 'a'), (2, 'a'), (3, 'a')",
        "UPDATE t SET p = CASE id WHEN 1 THEN 'b' END WHERE id < 3",
    )
    lake.expect([(1, "b")], "p = 'b'")
    lake.expect([(2, None)], "p IS NULL")
    lake.expect([(3, "a")], "p = 'a'")
