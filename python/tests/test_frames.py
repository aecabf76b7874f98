"""Frames in and out, with the types that their packages really produce."""

from datetime import date, datetime, time, timezone
from decimal import Decimal
from math import isnan

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from helpers import STOCK, counts, rows_of

import datafusion_serac as serac

MOMENT = datetime(2024, 3, 1, 12, 0, 0, 7)
INSTANT = MOMENT.replace(tzinfo=timezone.utc)
NOON = time(12, 0, 0, 7)
CATEGORY = pa.dictionary(pa.int8(), pa.string())

# For each column: its type in the package, a value, and its type in the table.
ARROW = {
    "ns": (pa.timestamp("ns"), MOMENT, "TIMESTAMP"),
    "zoned": (pa.timestamp("ns", "Asia/Tokyo"), INSTANT, "TIMESTAMPTZ"),
    "seconds": (pa.timestamp("s"), datetime(2024, 3, 1), "TIMESTAMP"),
    "time64": (pa.time64("ns"), NOON, "TIME"),
    "time32": (pa.time32("s"), time(12), "TIME"),
    "date64": (pa.date64(), date(2024, 3, 1), "DATE"),
    "category": (CATEGORY, "red", "STRING"),
    "u8": (pa.uint8(), 255, "INT"),
    "u32": (pa.uint32(), 2**32 - 1, "BIGINT"),
    "u64": (pa.uint64(), 2**64 - 1, "DECIMAL(20, 0)"),
    "half": (pa.float16(), 1.5, "FLOAT"),
    "decimal": (pa.decimal64(12, 2), Decimal("1.25"), "DECIMAL(12, 2)"),
    "large": (pa.large_string(), "雪", "STRING"),
    "view": (pa.string_view(), "longer than twelve bytes", "STRING"),
    "bytes": (pa.binary_view(), b"\xff", "BINARY"),
    "list": (pa.large_list(pa.timestamp("ns")), [MOMENT, None], "ARRAY<TIMESTAMP>"),
    "pair": (pa.list_(pa.uint8(), 2), [1, 2], "ARRAY<INT>"),
    "struct": (pa.struct({"a": pa.uint16(), "b": CATEGORY}), {"a": 1, "b": "x"}, "STRUCT<a INT, b STRING>"),
    "map": (pa.map_(pa.string(), pa.list_(pa.int8())), {"k": [1]}, "MAP<STRING, ARRAY<INT>>"),
    "categories": (pa.map_(pa.string(), CATEGORY), {"k": "v"}, "MAP<STRING, STRING>"),
}
PANDAS = {
    "ns": ("datetime64[ns]", MOMENT, "TIMESTAMP"),
    "zoned": ("datetime64[ns, Asia/Tokyo]", INSTANT, "TIMESTAMPTZ"),
    "time": (object, NOON, "TIME"),
    "category": ("category", "red", "STRING"),
    "u64": ("UInt64", 2**64 - 1, "DECIMAL(20, 0)"),
    "float": ("float64", 0.1, "DOUBLE"),
    "text": ("string", "雪", "STRING"),
    "flag": ("boolean", True, "BOOLEAN"),
    "list": (object, [1, 2], "ARRAY<BIGINT>"),
    "struct": (object, {"a": "x"}, "STRUCT<a STRING>"),
}
POLARS = {
    "ns": (pl.Datetime("ns"), MOMENT, "TIMESTAMP"),
    "zoned": (pl.Datetime("us", "Asia/Tokyo"), INSTANT, "TIMESTAMPTZ"),
    "time": (pl.Time, NOON, "TIME"),
    "category": (pl.Categorical, "red", "STRING"),
    "enum": (pl.Enum(["red", "green"]), "green", "STRING"),
    "u32": (pl.UInt32, 2**32 - 1, "BIGINT"),
    "text": (pl.String, "longer than twelve bytes", "STRING"),
    "list": (pl.List(pl.Categorical), ["a", None], "ARRAY<STRING>"),
    "times": (pl.List(pl.Time), [NOON], "ARRAY<TIME>"),
    "pair": (pl.Array(pl.Int8, 2), [1, 2], "ARRAY<INT>"),
    "struct": (pl.Struct({"a": pl.List(pl.String)}), {"a": ["x"]}, "STRUCT<a ARRAY<STRING>>"),
}
DUCKDB = {
    "ns": (f"TIMESTAMP_NS '{MOMENT}'", MOMENT, "TIMESTAMP"),
    "zoned": (f"TIMESTAMPTZ '{INSTANT}'", INSTANT, "TIMESTAMPTZ"),
    "time": (f"TIME '{NOON}'", NOON, "TIME"),
    "enum": ("'green'::ENUM('red', 'green')", "green", "STRING"),
    "u16": ("65535::USMALLINT", 65535, "INT"),
    "huge": (f"{10**30}::HUGEINT", 10**30, "DECIMAL(38, 0)"),
    "struct": ("{'a': [1]}", {"a": [1]}, "STRUCT<a ARRAY<INT>>"),
    "map": ("MAP {'k': 1}", {"k": 1}, "MAP<STRING, INT>"),
}


def from_arrow():
    return pa.table({"id": [1, 2]} | {name: pa.array([value, None], of) for name, (of, value, _) in ARROW.items()})


def from_pandas():
    columns = {name: pd.Series([value, None], dtype=of) for name, (of, value, _) in PANDAS.items()}
    return pd.DataFrame({"id": [1, 2]} | columns)


def from_polars():
    columns = {name: pl.Series([value, None], dtype=of) for name, (of, value, _) in POLARS.items()}
    return pl.DataFrame({"id": [1, 2]} | columns)


def from_duckdb():
    columns = ", ".join(f'if(id = 1, {sql}, NULL) AS "{name}"' for name, (sql, _, _) in DUCKDB.items())
    return duckdb.sql(f"SELECT id, {columns} FROM range(1, 3) AS numbers(id)")


@pytest.mark.parametrize(
    ("make", "columns"),
    [(from_arrow, ARROW), (from_pandas, PANDAS), (from_polars, POLARS), (from_duckdb, DUCKDB)],
    ids=["pyarrow", "pandas", "polars", "duckdb"],
)
def test_types_go_in_every_way(lake, make, columns):
    expected = [(1, *(value for _, value, _ in columns.values())), (2, *[None] * len(columns))]
    table = lake.create_table("t", make())
    assert [(name, of) for name, of, _ in table.schema[1:]] == [(name, of) for name, (_, _, of) in columns.items()]
    assert rows_of(table) == expected
    table.overwrite(make())
    assert counts(table.upsert(make(), on="id")) == (0, 0, 0)
    table.update({"id": "3 - id"})
    assert counts(table.upsert(make(), on="id")) == (0, 2, 0)
    assert rows_of(table) == expected
    lake.register("frame", make())
    lake.sql("INSERT OVERWRITE t SELECT * FROM frame")
    assert rows_of(table) == expected


def test_types_come_out_every_way(lake):
    rows = lake.create_table("t", from_arrow()).scan("id = 1")
    expected = {"id": 1} | {name: value for name, (_, value, _) in ARROW.items()}
    assert rows.to_pylist() == [expected]
    assert rows.to_arrow().to_pylist(maps_as_pydicts="strict") == [expected]
    assert rows.to_reader().read_all().to_pylist(maps_as_pydicts="strict") == [expected]
    plain = [name for name in expected if name not in ("map", "categories")]
    assert rows.to_polars().select(plain).to_dicts() == [{name: expected[name] for name in plain}]
    assert rows.to_pandas().loc[0, ["ns", "zoned", "u64", "view"]].tolist() == [
        MOMENT,
        INSTANT,
        2**64 - 1,
        ARROW["view"][1],
    ]
    assert duckdb.sql("SELECT ns, u64, struct, map FROM rows").fetchall() == [
        (MOMENT, 2**64 - 1, ARROW["struct"][1], {"k": [1]})
    ]


def test_a_table_is_a_frame(lake, stock):
    assert pa.table(stock).num_rows == len(pl.DataFrame(stock)) == len(pd.DataFrame.from_arrow(stock)) == 3
    assert duckdb.sql("SELECT sum(n) FROM stock").fetchall() == [(60,)]
    assert rows_of(lake.create_table("copy", stock)) == STOCK
    stock.append(stock)
    assert rows_of(stock) == sorted(STOCK * 2)


def test_duckdb_and_pyarrow_can_filter_text(lake, stock):
    rows = lake.sql("SELECT id, item, named_struct('a', item) AS s, [item] AS l, map([item], [item]) AS m FROM stock")
    expected = [(2, "bolt", {"a": "bolt"}, ["bolt"], {"bolt": "bolt"})]
    assert duckdb.sql("SELECT * FROM rows WHERE id = 2 AND item = 'bolt'").fetchall() == expected
    assert pa.table(rows).filter(pc.field("item") == "bolt")["id"].to_pylist() == [2]


def test_an_empty_result_has_its_columns(stock):
    rows = stock.scan("id = 0")
    assert rows.to_arrow().column_names == list(rows.to_pandas()) == rows.to_polars().columns == ["id", "item", "n"]
    assert rows.fetchone() is None


def test_pandas_gets_whole_numbers_with_null_unrounded(lake):
    frame = lake.sql("SELECT * FROM (VALUES ($1), (NULL)) AS t(n)", 2**53 + 1).to_pandas()
    pd.testing.assert_series_equal(frame["n"], pd.Series([2**53 + 1, None], dtype="Int64", name="n"))


@pytest.mark.parametrize("make", [pa.table, pd.DataFrame, pl.DataFrame], ids=["pyarrow", "pandas", "polars"])
def test_columns_of_only_null(lake, make):
    lake.sql(
        "CREATE TABLE t (id INT, a DATE, b ARRAY<INT>, c STRUCT<x INT>, d MAP<STRING, INT>, e TIME, f STRUCT<x INT>)"
    )
    table, nulls = lake.table("t"), dict.fromkeys("abcdef", [None])
    table.append(make({"id": [1]} | nulls | {"b": [[None]], "c": [{"x": None}]}))
    assert rows_of(table) == [(1, None, [None], {"x": None}, None, None, None)]
    assert counts(table.upsert(make({"id": [1]} | nulls), on="id")) == (0, 1, 0)
    assert rows_of(table) == [(1, *[None] * 6)]
    untyped = lake.create_table("untyped", make({"id": [1], "a": [None]}))
    assert (untyped.schema[1].type, rows_of(untyped)) == ("STRING", [(1, None)])


def test_nan_is_null_only_in_pandas(lake):
    table = lake.create_table("t", pd.DataFrame({"id": [1], "x": [float("nan")]}))
    table.append(pl.DataFrame({"id": [2], "x": [float("nan")]}))
    (_, first), (_, second) = rows_of(table)
    assert first is None and isnan(second)
    assert counts(table.upsert(pa.table({"id": [2], "x": [float("nan")]}), on="id")) == (0, 0, 0)


def test_pandas_floats_fill_a_column_of_whole_numbers(stock):
    stock.append(pd.DataFrame({"id": [4, 5], "n": [40, None]}))
    assert rows_of(stock)[3:] == [(4, None, 40), (5, None, None)]


@pytest.mark.parametrize(
    "arrange",
    [
        lambda frame: frame.set_index("id"),
        lambda frame: frame.set_index("id", drop=False),
        lambda frame: frame.set_index(["id", "item"]),
        lambda frame: frame.set_index("item", append=True),
        lambda frame: frame.drop(columns="id").set_axis(pd.RangeIndex(1, 4, name="id")),
        lambda frame: frame.iloc[[2, 0, 1]],
    ],
    ids=["named", "also a column", "two levels", "one level unnamed", "named range", "mere numbers"],
)
def test_a_named_pandas_index_is_a_column(lake, arrange):
    table = lake.create_table("t", arrange(pd.DataFrame(STOCK, columns=["id", "item", "n"])))
    assert sorted(table.schema.names) == ["id", "item", "n"]
    assert rows_of(table, columns=["id", "item", "n"]) == STOCK


@pytest.mark.parametrize(
    ("index", "message"),
    [(["a"], "no name"), (pd.date_range("2024", periods=1), "no name"), (pd.Index([5], name="id"), '"id" twice')],
)
def test_a_pandas_index_is_not_lost(stock, index, message):
    with pytest.raises(serac.InvalidError, match=message):
        stock.append(pd.DataFrame({"id": [4]}, index=index))


def test_slices(lake):
    columns = {"id": [0, 1, 2], "list": [[0.5], [1.0], [2.0]], "struct": [{"a": 0.5}, None, {"a": 2.0}]}
    lake.sql("CREATE TABLE t (id INT, list ARRAY<INT>, struct STRUCT<a INT>)")
    for make in (pa.table, pl.DataFrame):
        lake.table("t").overwrite(make(columns).slice(1))
        assert rows_of(lake.table("t")) == [(1, [1], None), (2, [2], {"a": 2})]


def test_version_3_keeps_nanoseconds(lake):
    frame = pa.table({"at": pa.array([1001], pa.timestamp("ns"))})
    rows = lake.create_table("t", frame, properties={"format-version": 3}).scan()
    assert rows.to_arrow().equals(frame)
    with pytest.raises(serac.InvalidError, match='"at".*nanoseconds'):
        rows.fetchall()


@pytest.mark.parametrize(
    "thing", [{"id": [1]}, [(1,)], pd.Series([1]), pl.LazyFrame({"id": [1]})], ids=lambda thing: type(thing).__name__
)
def test_what_is_no_frame(stock, thing):
    with pytest.raises(TypeError, match="expected a frame"):
        stock.append(thing)


def test_a_single_column_is_no_frame(stock):
    with pytest.raises(serac.InvalidError, match="single column"):
        stock.append(pa.chunked_array([[1]]))


def test_no_other_package_is_needed(run_python):
    lines = run_python("""
        import sys
        sys.modules.update(dict.fromkeys(["pyarrow", "pandas", "polars", "duckdb", "pyiceberg", "numpy", "IPython"]))
        import datafusion_serac as serac

        lake = serac.connect("warehouse")
        table = lake.create_table("t", lake.sql("SELECT 1 AS id, DATE '2024-03-01' AS day"))
        print(table.upsert(lake.sql("SELECT 2 AS id"), on="id").rows_inserted)
        print(lake.cursor().execute("SELECT * FROM t ORDER BY id").fetchall())
        print("2024-03-01" in repr(table.scan()))
        try:
            table.scan().to_pandas()
        except ImportError as error:
            print(error.name)
    """)
    assert lines == ["1", "[(1, datetime.date(2024, 3, 1)), (2, None)]", "True", "pyarrow"]
