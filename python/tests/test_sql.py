"""Statements, their parameters, and names that need quotes."""

from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import STOCK, counts, rows_of

import datafusion_serac as serac

TEXTS = ["O'Brien", "'; DROP TABLE stock; --", "back\\", "\\'", "$1 ? $name", '"`', "a\nb\0c", "", "雪 🧊", "/*"]
NAMES = ["Mixed Case", "select", 'say "hi"', "it's", "a.b", "雪", "$1", "what?", "back\\", "a;b --", "`", "a\\'b"]
VALUES = [
    *(None, True, -(2**63), 2**70, 0.1, float("-inf"), Decimal("-1.50"), b"\0\xff", [1, None], [["a"]], []),
    *(date(9999, 12, 31), time(1, 2, 3, 4), datetime(1, 1, 1, 0, 0, 0, 1)),
    datetime(2024, 3, 1, tzinfo=timezone(timedelta(hours=5, minutes=30))),
]


def test_parameters_come_back_as_they_were(lake):
    for value in [*VALUES, *TEXTS]:
        (back,) = lake.sql("SELECT $1", value).fetchone()
        assert back == value
        assert isinstance(back, Decimal if value == 2**70 else type(value))


def test_values_of_other_packages_are_parameters(lake):
    given = np.int32(7), np.datetime64("2024-03-01T00:00:01", "ns"), pd.NA, pd.NaT, pa.scalar("a"), UUID(int=1)
    expected = 7, datetime(2024, 3, 1, 0, 0, 1), None, None, "a", UUID(int=1).bytes
    assert lake.sql("SELECT ?, ?, ?, ?, ?, ?", *given).fetchall() == [expected]


@pytest.mark.parametrize("span", [timedelta(days=-1, seconds=5), pd.Timedelta(hours=2), np.timedelta64(3000, "ns")])
def test_a_span_of_time_is_an_interval(lake, span):
    start = datetime(2024, 3, 1)
    assert lake.sql("SELECT $1 + $2", start, span).fetchone() == (pd.Timestamp(start) + span,)


def test_each_style_of_placeholder(lake, stock):
    assert lake.sql("SELECT item FROM stock WHERE id = $2 AND n = $1", 20, 2).fetchall() == [("bolt",)]
    assert lake.sql("SELECT '雪?', item /* ? */ FROM stock\nWHERE id = ? LIMIT ?", 3, 1).fetchall() == [("雪?", "cog")]
    assert lake.sql("SELECT item FROM stock WHERE id = $text", text=1).fetchall() == [("axe",)]
    assert lake.sql("SELECT sum(n) FROM stock WHERE id = ANY($1)", [1, 3]).fetchall() == [(40,)]


@pytest.mark.parametrize(
    ("text", "values", "message"),
    [
        ("SELECT $1, $2", (1,), r"\$2 has no value"),
        ("SELECT ?", (1, 2), "does not have"),
        ("SELECT ?, $1", (1,), "not both"),
        ("SELECT 1; SELECT $1", (1,), "one statement"),
        ("SELECT $1", (object(),), "no type for"),
        ("SELECT $1", ("\ud800",), "surrogate"),
        ("SELECT $1", (10**40,), "38 digits"),
        ("CREATE TABLE t AS SELECT $1 AS a", (1,), "takes no parameters"),
        (" -- nothing", (), "no statement"),
    ],
)
def test_wrong_parameters(lake, text, values, message):
    with pytest.raises(serac.InvalidError, match=message):
        lake.sql(text, *values)


def test_text_stays_text(lake, stock):
    marks = ", ".join(f"({100 + place}, ?, 0)" for place in range(len(TEXTS)))
    lake.sql(f"INSERT INTO stock VALUES {marks}", *TEXTS)
    assert [item for _, item, _ in rows_of(stock)[3:]] == TEXTS
    assert stock.update({"item": "$new"}, "item = $old", old=TEXTS[1], new=TEXTS[2]).rows_updated == 1
    assert stock.delete("item = ?", TEXTS[2]).rows_deleted == 2
    stock.set_properties({f"key {text}": text for text in TEXTS})
    assert [stock.properties[f"key {text}"] for text in TEXTS] == TEXTS


@pytest.mark.parametrize("condition", ["id = 1) OR (true", "id = 1; DROP TABLE stock", "", "(id = 1", "-- id = 1"])
def test_a_condition_is_one_expression(stock, condition):
    with pytest.raises(serac.InvalidError):
        stock.delete(condition)
    assert rows_of(stock) == STOCK


def test_a_condition_may_end_in_a_comment(stock):
    assert stock.scan("id = 2 -- the bolt", columns="item", limit=5).fetchall() == [("bolt",)]


def test_odd_column_names(lake):
    def frame(*values):
        return pa.table({name: values for name in NAMES})

    table = lake.create_table("odd", frame(1), cluster_by=NAMES[:2], partition_by=NAMES[4])
    table.append(frame(2))
    assert counts(table.upsert(frame(2, 3), on=NAMES[2:])) == (1, 0, 0)
    assert counts(table.merge(frame(3), NAMES).when_matched_delete().execute()) == (0, 0, 1)
    table.update({name: "? * 2" if name == "what?" else "8" for name in NAMES}, '"select" = ?', 4, 2)
    assert rows_of(table, columns=NAMES) == [(1,) * len(NAMES), (8,) * len(NAMES)]
    table.rename_column(NAMES[-1], NAMES[-1] * 2)
    assert table.schema.names == [*NAMES[:-1], NAMES[-1] * 2]


@pytest.mark.parametrize("name", ["Mixed Case", 'it\'s "$1"?', "select", "雪", "a;b --"])
def test_odd_table_names(lake, name):
    lake.create_table((name,), pa.table({"id": [1]}))
    table = lake.table('"' + name.replace('"', '""') + '"')
    table.upsert(pa.table({"id": [2]}), on="id")
    assert (table.name[2], rows_of(table)) == (name, [(1,), (2,)])
    table.drop(purge=True)
    with pytest.raises(serac.NotFoundError):
        lake.table((name,))


def test_names_are_read_as_in_sql(lake):
    lake.sql("CREATE SCHEMA sales; CREATE TABLE sales.orders (id INT)")
    for name in ["Sales.ORDERS", "datafusion.sales.`orders`", ("sales", "orders")]:
        assert lake.table(name).name == ("datafusion", "sales", "orders")
    lake.sql("USE datafusion.sales")
    assert lake.table("orders").name == ("datafusion", "sales", "orders")


@pytest.mark.parametrize("dialect", ["mysql", "databricks"])
def test_methods_work_in_a_dialect_where_double_quotes_make_text(lake, stock, dialect):
    lake.sql(f"SET datafusion.sql_parser.dialect = '{dialect}'")
    copy = lake.create_table("copy", stock)
    copy.upsert(pa.table({"id": [1], "item": ["adze"]}), on="id")
    copy.set_properties({"path": "back\\"})
    assert (rows_of(copy, columns="item"), copy.properties["path"]) == ([("adze",), ("bolt",), ("cog",)], "back\\")


def test_a_dictionary_loses_no_column(lake, stock):
    with pytest.raises(serac.InvalidError, match='"id" twice'):
        lake.sql("SELECT a.id, b.id FROM stock a, stock b").to_pylist()


def test_a_write_runs_at_once_and_only_once(lake, stock):
    result = lake.sql("UPDATE stock SET n = n + 1 WHERE id = 1")
    assert rows_of(stock)[0] == (1, "axe", 11)
    assert result.fetchall() == result.fetchall() == [(1,)]
    assert rows_of(stock)[0] == (1, "axe", 11)


def test_a_query_runs_when_it_is_read(lake, stock):
    query = lake.sql("SELECT count(*) AS n FROM stock")
    kept = query.collect()
    stock.delete("id = 1")
    assert (query.to_pylist(), kept.to_pylist()) == ([{"n": 2}], [{"n": 3}])


def test_a_registered_frame_hides_a_table_and_leaves_it(lake, stock):
    lake.register("stock", pa.table({"id": [9]}))
    assert lake.sql("SELECT a.id FROM stock a JOIN stock b USING (id)").fetchall() == [(9,)]
    assert rows_of(stock) == STOCK
    lake.unregister("stock")
    assert lake.sql("SELECT count(*) FROM stock").fetchone() == (3,)
    with pytest.raises(serac.NotFoundError):
        lake.unregister("stock")
