"""Changes that take effect together, or not at all."""

import pytest
from helpers import STOCK, folder_of, frame_of, rows_of

import datafusion_serac as serac


def test_it_is_seen_only_after_its_end(lake, stock):
    with lake.transaction() as transaction:
        transaction.sql("DELETE FROM stock WHERE id = $1", 1)
        transaction.table("stock").upsert(frame_of((1, "adze", 1), (2, "bolt", 2)), on="id")
        inside = rows_of(transaction.table("stock"))
        assert (rows_of(stock), lake.in_transaction) == (STOCK, False)
    assert rows_of(stock) == inside == [(1, "adze", 1), (2, "bolt", 2), STOCK[2]]


def test_an_exception_leaves_no_rows_and_no_files(lake, stock):
    files = set(folder_of(stock).rglob("*.parquet"))
    with pytest.raises(ZeroDivisionError), lake.transaction() as transaction:
        transaction.table("stock").append(frame_of((4, "disc", 40)))
        raise ZeroDivisionError
    assert (rows_of(stock), set(folder_of(stock).rglob("*.parquet"))) == (STOCK, files)


def test_its_tables_end_with_it(lake, stock):
    with lake.transaction() as transaction:
        inside = transaction.table("stock")
        inside.delete()
        transaction.rollback()
    with pytest.raises(serac.InvalidError, match="has ended"):
        inside.delete()
    with pytest.raises(serac.InvalidError, match="has ended"):
        inside.append(frame_of((4, "disc", 40)))
    assert rows_of(stock) == STOCK


def test_it_sees_registered_frames(lake, stock):
    lake.register("feed", frame_of((4, "disc", 40)))
    with lake.transaction() as transaction:
        transaction.sql("INSERT INTO stock SELECT * FROM feed")
    assert rows_of(stock) == [*STOCK, (4, "disc", 40)]


def test_begin_in_sql_takes_in_the_tables_methods(lake, stock):
    lake.sql("BEGIN")
    stock.delete("id = 1")
    stock.append(frame_of((4, "disc", 40)))
    assert (lake.in_transaction, len(rows_of(stock))) == (True, 3)
    lake.rollback()
    assert (lake.in_transaction, rows_of(stock)) == (False, STOCK)


def test_closing_rolls_back(lake, stock, tmp_path):
    lake.sql("BEGIN; DELETE FROM stock")
    lake.close()
    with pytest.raises(serac.InvalidError, match="closed"):
        lake.sql("SELECT 1")
    assert rows_of(serac.connect(tmp_path / "lake").table("stock")) == STOCK
