"""Frames that are read piece by piece, and larger than the memory limit."""

import sqlite3
import time
from itertools import count

import duckdb
import polars as pl
import pyarrow as pa
import pytest
from helpers import STOCK, STOCK_SCHEMA, batch_of, counts, folder_of, rows_of, stream_of

import datafusion_serac as serac


@pytest.fixture
def lake(tmp_path):
    """With so little memory, a stream of a few megabytes is not held."""
    with serac.connect(tmp_path / "lake", memory_limit="32M") as connection:
        yield connection


@pytest.fixture
def spool(tmp_path, monkeypatch):
    (folder := tmp_path / "spool").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def wide_batches(number):
    """A megabyte each."""
    return (batch_of(100 + 1000 * place, 1000, 1000) for place in range(number))


WRITES = {
    "create": lambda lake, frame: lake.create_table("stock", frame, replace=True),
    "append": lambda lake, frame: lake.table("stock").append(frame),
    "overwrite": lambda lake, frame: lake.table("stock").overwrite(frame),
    "upsert": lambda lake, frame: lake.table("stock").upsert(frame, on="id"),
    "register": lambda lake, frame: (lake.register("f", frame), lake.sql("INSERT INTO stock SELECT * FROM f")),
}
each_write = pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)


@each_write
def test_a_stream_is_not_held_whole(lake, stock, write):
    before, held = pa.total_allocated_bytes(), []

    def batches():
        for batch in wide_batches(64):
            held.append(pa.total_allocated_bytes() - before)
            yield batch

    write(lake, stream_of(batches()))
    assert lake.sql("SELECT count(*), sum(n) FROM stock WHERE id >= 100").fetchone() == (
        64_000,
        sum(range(100, 64_100)),
    )
    assert 1_000_000 < max(held) < 32 << 20


@each_write
@pytest.mark.parametrize(("rows", "width"), [(200_000, 200), (4000, 10_000)], ids=["many rows", "wide rows"])
def test_one_batch_that_is_larger_than_the_limit(lake, stock, write, rows, width):
    write(lake, pa.table(batch_of(100, rows, width)))
    assert lake.sql("SELECT count(*) FROM stock WHERE id >= 100").fetchone() == (rows,)


@each_write
@pytest.mark.parametrize("good", [0, 8])
def test_a_stream_that_fails(lake, stock, spool, write, good):
    def batches():
        yield from wide_batches(good)
        raise OSError("the feed broke")

    with pytest.raises(serac.Error, match="the feed broke"):
        write(lake, stream_of(batches()))
    assert (rows_of(stock), len(stock.snapshots())) == (STOCK, 1)
    assert not list(spool.glob("serac-*.arrow"))


def test_the_files_of_a_failed_stream_are_deleted(stock):
    stock.set_properties({"write.target-file-size-bytes": 1000})
    before, deadline = set(folder_of(stock).rglob("*.parquet")), time.monotonic() + 60

    def has_new_files():
        return set(folder_of(stock).rglob("*.parquet")) != before

    def batches():
        while not has_new_files():
            assert time.monotonic() < deadline
            yield from wide_batches(1)
        raise OSError("the feed broke")

    with pytest.raises(serac.Error, match="OSError: the feed broke"):
        stock.append(stream_of(batches()))
    # The engine deletes them in the background.
    while has_new_files() and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not has_new_files()


def test_a_lost_value_late_in_a_stream(lake):
    table = lake.create_table("t", STOCK_SCHEMA.set(2, pa.field("n", pa.int32())))
    with pytest.raises(serac.InvalidError, match='column "n"'):
        table.append(stream_of([*wide_batches(8), batch_of(2**31, 1)]))
    assert table.snapshots() == []


def test_a_registered_stream_can_be_read_again(lake, spool):
    lake.register("feed", stream_of(wide_batches(8)))
    for _ in range(2):
        assert lake.sql("SELECT count(DISTINCT id) FROM feed").fetchone() == (8000,)
    assert len(list(spool.glob("serac-*.arrow"))) == 1
    lake.unregister("feed")
    assert not list(spool.glob("serac-*.arrow"))


def test_a_stream_is_read_on_the_calling_thread(stock):
    # SQLite refuses any other.
    source = sqlite3.connect(":memory:")
    batches = (batch for batch in wide_batches(8) if source.execute("SELECT 1").fetchone())
    assert counts(stock.append(stream_of(batches))) == (8000, 0, 0)
    source.close()


def test_streams_of_other_engines(lake, stock):
    query = "SELECT id, repeat('x', 500) AS item FROM range(20000) AS numbers(id)"
    ours = lake.sql("SELECT value AS id, repeat('x', 500) AS item FROM range(20000)")
    for frame in (duckdb.sql(query), pl.DataFrame(duckdb.sql(query)).lazy().collect_batches(chunk_size=2000), ours):
        assert stock.overwrite(frame).rows_inserted == 20_000
    assert stock.append(stock.scan().to_reader()).rows_inserted == 20_000


def test_an_endless_result_is_streamed(lake):
    rows = lake.sql(f"SELECT value FROM range({2**62})")
    assert rows.to_reader().read_next_batch()["value"][:3].to_pylist() == [0, 1, 2]
    assert [row for row, _ in zip(rows, range(3), strict=False)] == [(0,), (1,), (2,)]


def test_a_result_that_fails_half_way(lake):
    rows = lake.sql("SELECT 1 / (50000 - value) FROM range(60000)")
    with pytest.raises(serac.InvalidError, match="(?i)by zero"):
        rows.fetchall()
    with pytest.raises(pa.ArrowException, match="(?i)by zero"):
        pa.table(rows)


def test_a_stream_is_left_when_the_table_exists(lake, stock):
    endless = (batch_of(place, 1000, 1000) for place in count())
    assert rows_of(lake.create_table("stock", stream_of(endless), if_not_exists=True)) == STOCK
