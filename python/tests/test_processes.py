"""Threads, forks, and the end of the interpreter."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import frame_of, rows_of

import datafusion_serac as serac


@pytest.mark.parametrize("call", ["sql(query).fetchall()", "sql(query).to_arrow()", "sql(f'INSERT INTO t {query}')"])
def test_the_gil_is_released(run_python, call):
    # The query is endless, and no Python runs for it. So a call that held the GIL would stop the main thread for good.
    lines = run_python(f"""
        import sys, threading, time
        import datafusion_serac as serac

        sys.setswitchinterval(1000)
        lake, query = serac.connect("lake", progress=False), "SELECT max(value) FROM range({2**62})"
        lake.sql("CREATE TABLE t (id BIGINT); SET datafusion.execution.target_partitions = 1")
        thread = threading.Thread(target=lambda: lake.{call}, daemon=True)
        thread.start()
        time.sleep(0.7)
        print(thread.is_alive())
    """)
    assert lines == ["True"]


def test_threads_share_a_table(lake, stock):
    stock.set_properties({"commit.retry.num-retries": 100, "commit.retry.min-wait-ms": 1})

    def work(id):
        stock.upsert(frame_of((id, "new", 0)), on="id")
        stock.update({"n": "n + 1"}, "id = 1")
        return lake.sql("SELECT id FROM stock WHERE id = ?", id).fetchall()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(10, 16))) == [[(id,)] for id in range(10, 16)]
    assert (rows_of(stock)[0], len(rows_of(stock))) == ((1, "axe", 16), 9)


def test_each_thread_has_its_own_transaction(lake, stock):
    both_have_written = threading.Barrier(2, timeout=60)

    def work(id):
        with lake.transaction() as transaction:
            transaction.table("stock").append(frame_of((id, "new", 0)))
            both_have_written.wait()
            seen = transaction.sql("SELECT id FROM stock WHERE id > 3").fetchall()
            if id == 5:
                transaction.rollback()
        return seen

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, [4, 5])) == [[(4,)], [(5,)]]
    assert rows_of(stock)[3:] == [(4, "new", 0)]


def test_a_result_is_read_on_by_another_thread(lake):
    rows = iter(lake.sql("SELECT value FROM range(20000)"))
    assert next(rows) == (0,)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(list, rows).result() == [(value,) for value in range(1, 20_000)]


def test_a_fork_fails_clearly_and_leaves_its_parent_alone(run_python):
    lines = run_python("""
        import os, sys
        import datafusion_serac as serac

        lake = serac.connect("lake")
        lake.sql("CREATE TABLE t (id INT); BEGIN; INSERT INTO t VALUES (1)")
        table, rows, begun = lake.table("t"), lake.sql("SELECT 1"), iter(lake.sql("SELECT * FROM range(100000)"))
        next(begun)
        if os.fork() == 0:
            for call in (lambda: serac.connect("lake"), table.delete, rows.fetchall, lambda: list(begun)):
                try:
                    call()
                except serac.UnsupportedError as error:
                    print("spawn" in str(error))
            sys.exit()
        print(os.wait()[1])
        lake.commit()
        print(table.scan().fetchall())
    """)
    assert lines == ["True"] * 4 + ["0", "[(1,)]"]


def test_a_fork_before_the_first_connection_works(run_python):
    lines = run_python("""
        import os, sys
        import datafusion_serac as serac

        if os.fork() == 0:
            serac.connect("lake").sql("CREATE TABLE t AS SELECT 7 AS id")
            sys.exit()
        os.wait()
        print(serac.connect("lake").table("t").scan().fetchall())
    """)
    assert lines == ["[(7,)]"]


def test_the_interpreter_ends_with_work_left_open(run_python):
    run_python(f"""
        import datafusion_serac as serac

        lake = serac.connect("lake")
        lake.sql("CREATE TABLE t (id INT); BEGIN; INSERT INTO t VALUES (1)")
        reader = lake.sql("SELECT * FROM range({2**62})").to_reader()
        reader.read_next_batch()
    """)
    assert rows_of(serac.connect("lake").table("t")) == []
