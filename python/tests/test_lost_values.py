"""A value that would be lost is an error that names its column, and the table stays as it was."""

from datetime import datetime, timedelta
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import rows_of

import datafusion_serac as serac

LOST = [
    ("INT", 1.5, None),
    ("INT", 2**31, None),
    ("INT", float("nan"), None),
    ("INT", Decimal("1.5"), None),
    ("INT", "many", None),
    ("BIGINT", 2**63, pa.uint64()),
    ("BOOLEAN", 2, None),
    ("DOUBLE", 2**53 + 1, None),
    ("FLOAT", 0.123456789012, None),
    ("FLOAT", 1e300, None),
    ("FLOAT", "0.123456789012", None),
    ("DECIMAL(5, 2)", Decimal("1.234"), None),
    ("DECIMAL(5, 2)", 1000, None),
    ("DECIMAL(5, 2)", "1.234", None),
    ("DATE", datetime(2024, 3, 1, 5), None),
    ("DATE", "2024-03-01 05:00:00", None),
    ("TIME", 1001, pa.time64("ns")),
    ("TIME", "12:00:00.000000001", None),
    ("TIMESTAMP", 1001, pa.timestamp("ns")),
    ("TIMESTAMP", 2**60, pa.timestamp("s")),
    ("TIMESTAMP", "2024-03-01 12:00:00.000000001", None),
    ("TIMESTAMPTZ", 1001, pa.timestamp("ns", "Asia/Tokyo")),
    ("STRING", b"\xff", None),
    ("ARRAY<INT>", [1.5], pa.large_list(pa.float64())),
    ("STRUCT<a INT>", {"a": 1.5}, None),
    ("MAP<STRING, INT>", {"k": 1.5}, pa.map_(pa.string(), pa.float64())),
    ("INT NOT NULL", None, pa.int32()),
]


@pytest.mark.parametrize(("column", "value", "of"), LOST, ids=[f"{value!r} as {column}" for column, value, _ in LOST])
def test_each_way_in_refuses_it(lake, column, value, of):
    lake.sql(f"CREATE TABLE t (id BIGINT, amount {column})")
    table, frame = lake.table("t"), pa.table({"id": [1], "amount": pa.array([value], of)})
    lake.register("frame", frame)
    merge = table.merge(frame, ["id"])
    for write in [
        lambda: table.append(frame),
        lambda: table.overwrite(frame),
        lambda: table.upsert(frame, on="id"),
        merge.when_not_matched_insert_all().execute,
        merge.when_not_matched_insert({"amount": "source.amount"}).execute,
        lambda: lake.create_table("t", frame, schema=table.schema, replace=True),
        lambda: lake.sql("INSERT INTO t SELECT * FROM frame"),
    ]:
        with pytest.raises(serac.InvalidError, match='"amount'):
            write()
    assert table.snapshots() == []


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO stock (id) SELECT x FROM frame AS f WHERE x > 0 ORDER BY x LIMIT 5",
        "INSERT OVERWRITE stock BY NAME SELECT x AS id FROM frame JOIN stock ON x > n - 10",
        "INSERT INTO stock REPLACE WHERE id = 1 SELECT x, 'adze', 0 FROM frame",
    ],
)
def test_sql_follows_a_frames_column(lake, stock, statement):
    lake.register("frame", pa.table({"x": [1.5]}))
    with pytest.raises(serac.InvalidError, match='"id" has the value 1.5'):
        lake.sql(statement)
    assert len(stock.snapshots()) == 1


def test_sql_may_round_it(lake, stock):
    lake.register("frame", pa.table({"x": [1.25]}))
    lake.sql("INSERT OVERWRITE stock (id, n) SELECT CAST(x AS INT), round(x * 2.9) FROM frame")
    assert rows_of(stock) == [(1, None, 4)]


def test_a_field_that_the_table_lacks(lake):
    table, frame = lake.create_table("t", pa.table({"at": [{"x": 1}]})), pa.table({"at": [{"x": 2, "y": 3}]})
    with pytest.raises(serac.InvalidError, match='"at.y"'):
        table.overwrite(frame)
    table.overwrite(frame, schema_evolution=True)
    assert table.scan().to_pylist() == frame.to_pylist()


def test_schema_evolution_widens_instead(lake):
    table = lake.create_table("t", pa.table({"n": pa.array([1], pa.int32())}))
    table.append(pa.table({"n": [2**40]}), schema_evolution=True)
    assert rows_of(table) == [(1,), (2**40,)]


def test_values_that_fit_are_taken(lake):
    lake.sql("CREATE TABLE t (a INT, b FLOAT, c DECIMAL(5, 2), d TIMESTAMP, e DATE, f BOOLEAN, g DECIMAL(5, 2))")
    given = [2.0, 0.1, 1.23, "2500-03-01 12:00:00.5", datetime(2024, 3, 1), "true", "1.20"]
    lake.table("t").append(pa.table([[value] for value in given], list("abcdefg")))
    kept = 2, pytest.approx(0.1), Decimal("1.23"), datetime.fromisoformat(given[3] + "00"), given[4].date(), True
    assert rows_of(lake.table("t")) == [(*kept, Decimal("1.2"))]


@pytest.mark.parametrize(
    "frame",
    [
        pa.table({"amount": pa.array([1001], pa.timestamp("ns"))}),
        pa.table({"amount": pa.array([[1001]], pa.list_(pa.time64("ns")))}),
        pa.table({"amount": [timedelta(1)]}),
        pa.table([[1], [2]], ["amount", "amount"]),
        pd.DataFrame({"amount": [1, "two"]}),
        pd.DataFrame({"amount": [2**70]}),
        pd.DataFrame({"amount": [1j]}),
        pd.DataFrame({"amount": pd.period_range("2024", periods=1, freq="D")}),
        pl.DataFrame({"amount": pl.Series([object()], dtype=pl.Object)}),
        pl.DataFrame({"amount": pl.Series([1], dtype=pl.Int128)}),
    ],
)
def test_no_table_is_created(lake, frame):
    with pytest.raises(serac.InvalidError, match="amount"):
        lake.create_table("t", frame)
    with pytest.raises(serac.NotFoundError):
        lake.table("t")
