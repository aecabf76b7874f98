"""DB-API 2.0. SQLite's module is the reference."""

import sqlite3
from contextlib import closing

import pandas as pd
import polars as pl
import pytest
from helpers import STOCK, rows_of

from datafusion_serac import dbapi


@pytest.fixture
def connection(stock):
    with closing(dbapi.connect("lake")) as own:
        yield own


def test_a_cursor_answers_as_sqlites(connection):
    def answers(connection):
        cursor = connection.cursor()
        yield cursor.description, cursor.rowcount, cursor.arraysize
        cursor.execute("CREATE TABLE t (id BIGINT, word TEXT)")
        cursor.executemany("INSERT INTO t VALUES (?, ?)", ((id, f"it's {id}" if id % 2 else None) for id in range(9)))
        yield cursor.rowcount, cursor.description
        yield cursor.execute("UPDATE t SET word = $word WHERE id < 2", {"word": "?"}).rowcount
        yield cursor.executemany("DELETE FROM t WHERE id = ?", [(7,), (8,), (99,)]).rowcount
        yield cursor.executemany("INSERT INTO t VALUES (?, ?)", []).rowcount
        connection.commit()
        cursor.execute("DELETE FROM t")
        connection.rollback()
        cursor.execute("SELECT id, word FROM t WHERE id >= ? ORDER BY id", [0])
        yield [(column[0], len(column)) for column in cursor.description], cursor.rowcount
        yield cursor.fetchone(), cursor.fetchmany(), cursor.fetchmany(2), next(cursor), cursor.fetchall()
        yield cursor.fetchone(), cursor.fetchmany(2), cursor.fetchall()
        yield cursor.execute("SELECT count(*) AS count FROM t").fetchall()

    with closing(sqlite3.connect(":memory:")) as reference:
        assert list(answers(connection)) == list(answers(reference))


def test_writes_wait_for_commit(connection, stock):
    connection.cursor().execute("DELETE FROM stock WHERE id = ?", (1,))
    assert rows_of(stock) == STOCK
    connection.commit()
    connection.cursor().execute("DELETE FROM stock")
    connection.close()
    assert rows_of(stock) == STOCK[1:]


def test_with_commits_at_its_end(stock):
    with dbapi.connect("lake") as connection:
        connection.cursor().execute("DELETE FROM stock WHERE id = 1")
    assert rows_of(stock) == STOCK[1:]


def test_executemany_with_autocommit_is_all_or_nothing(lake, stock):
    with pytest.raises(dbapi.DataError):
        lake.cursor().executemany("UPDATE stock SET n = n / ?", [(2,), (0,)])
    assert (rows_of(stock), lake.in_transaction) == (STOCK, False)
    lake.cursor().executemany("INSERT INTO stock (id) VALUES (?)", [(id,) for id in range(4, 200)])
    assert (len(rows_of(stock)), len(stock.snapshots())) == (199, 2)


def test_types_of_the_description(connection):
    cursor = connection.cursor().execute("SELECT item, n, 1.5, X'00', DATE '2024-03-01', now() FROM stock")
    groups = [dbapi.STRING, dbapi.NUMBER, dbapi.BINARY, dbapi.DATETIME, dbapi.ROWID]
    found = [[place for place, group in enumerate(groups) if column[1] == group] for column in cursor.description]
    assert found == [[0], [1], [1], [2], [3], [3]]


def test_misuse(connection):
    cursor = connection.cursor()
    with pytest.raises(dbapi.InterfaceError):
        cursor.fetchall()
    with pytest.raises(dbapi.ProgrammingError):
        cursor.execute("SELECT ?", "a")
    with pytest.raises(dbapi.ProgrammingError):
        cursor.executemany("INSERT INTO stock VALUES (?, ?, ?)", [(1, "a"), (2, 3, "b", 4)])
    cursor.close()
    with pytest.raises(dbapi.InterfaceError):
        cursor.execute("SELECT 1")
    connection.close()
    with pytest.raises(dbapi.Error):
        connection.cursor()


@pytest.mark.filterwarnings("ignore:pandas only supports SQLAlchemy")
def test_pandas_and_polars_read_through_it(connection):
    query, expected = "SELECT * FROM stock WHERE n > ? ORDER BY id", pd.DataFrame(STOCK, columns=["id", "item", "n"])
    pd.testing.assert_frame_equal(pd.read_sql(query, connection, params=[0]), expected)
    assert [len(part) for part in pd.read_sql(query, connection, params=[0], chunksize=2)] == [2, 1]
    assert pl.read_database(query, connection, execute_options={"parameters": [0]}).rows() == STOCK
