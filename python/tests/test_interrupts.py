"""Ctrl-C. The work is endless, and the signal comes from its first report of progress, or from its frame."""

import os
import signal
import threading
from itertools import count

import pyarrow as pa
import pytest
from helpers import STOCK, STOCK_SCHEMA, batch_of, frame_of, rows_of, stream_of

import datafusion_serac as serac

ENDLESS = f"SELECT max(value) AS id FROM range({2**62})"


def press_ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)


@pytest.fixture(autouse=True)
def handler():
    """A process that was started in the background has inherited none."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture
def interrupted(stock, tmp_path):
    """Another connection, whose first long call gets a Ctrl-C from another thread."""
    timer = threading.Timer(0.05, press_ctrl_c)
    yield serac.connect(tmp_path / "lake", progress=lambda _: timer.ident or timer.start())
    timer.cancel()


CALLS = {
    "fetchall": lambda lake: lake.sql(ENDLESS).fetchall(),
    "to_arrow": lambda lake: lake.sql(ENDLESS).to_arrow(),
    "insert": lambda lake: lake.sql(f"INSERT INTO stock (id) {ENDLESS}"),
    "delete": lambda lake: lake.table("stock").delete(f"id < ({ENDLESS})"),
    "upsert of a query": lambda lake: lake.table("stock").upsert(lake.sql(ENDLESS), on="id"),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_an_endless_query(interrupted, stock, call):
    with pytest.raises(KeyboardInterrupt):
        call(interrupted)
    assert (rows_of(interrupted.table("stock")), len(stock.snapshots())) == (STOCK, 1)


@pytest.mark.parametrize("method", ["append", "overwrite", "upsert"])
@pytest.mark.parametrize("after", [1, 8])
def test_an_endless_stream(stock, tmp_path, method, after):
    def batches():
        for place in count():
            if place == after:
                press_ctrl_c()
            yield batch_of(1000 * place, 1000, 1000)

    table = serac.connect(tmp_path / "lake", memory_limit="32M").table("stock")
    with pytest.raises(KeyboardInterrupt):
        getattr(table, method)(stream_of(batches()), *(["id"] if method == "upsert" else []))
    assert (rows_of(table), len(table.snapshots())) == (STOCK, 1)


def test_a_reader_of_another_package_stops(interrupted):
    # The C stream carries only the text of an error.
    with pytest.raises((KeyboardInterrupt, pa.ArrowException)) as caught:
        pa.table(interrupted.sql(ENDLESS))
    assert "KeyboardInterrupt" in repr(caught.value)


def test_a_transaction_is_rolled_back(interrupted, stock):
    with pytest.raises(KeyboardInterrupt), interrupted.transaction() as transaction:
        transaction.table("stock").delete()
        transaction.sql(ENDLESS).fetchall()
    assert rows_of(stock) == STOCK


def test_a_commit_that_has_begun_ends_and_says_so(monkeypatch, catalog):
    commit, is_reported = catalog.commit_table, threading.Event()
    table = serac.table(catalog.create_table("shop.stock", STOCK_SCHEMA), progress=lambda _: is_reported.set())

    def commit_slowly(*arguments):
        press_ctrl_c()
        # The caller looks for signals before each report.
        for _ in range(2):
            is_reported.clear()
            is_reported.wait(60)
        return commit(*arguments)

    monkeypatch.setattr(catalog, "commit_table", commit_slowly)
    with pytest.raises(KeyboardInterrupt, match="has taken effect"):
        table.append(frame_of(*STOCK))
    assert rows_of(table) == STOCK
