"""Progress, and tables in a terminal and a notebook."""

import sys
import time
import types
import xml.etree.ElementTree as xml

import pyarrow as pa
import pytest
from helpers import batch_of, stream_of
from IPython.core.formatters import DisplayFormatter

import datafusion_serac as serac

MARKUP = '<script>alert("&\'")</script>'


def append_until(table, is_done):
    """One call, which lasts as long as the test needs."""

    def batches():
        deadline = time.monotonic() + 60
        while not is_done() and time.monotonic() < deadline:
            time.sleep(0.02)
            yield batch_of(0, 1000, 200)

    return table.append(stream_of(batches()))


def open_stock(progress):
    return serac.connect("lake", progress=progress, memory_limit="32M").table("stock")


def test_a_function_gets_the_progress(stock):
    reports = []
    written = append_until(open_stock(reports.append), lambda: any(report.rows_written for report in reports))
    counts = [report.rows_written for report in reports]
    assert counts == sorted(counts) and 0 < counts[-1] <= written.rows_inserted


def test_an_exception_of_that_function_cancels(stock):
    with pytest.raises(ZeroDivisionError):
        append_until(open_stock(lambda _: 1 / 0), lambda: False)
    assert len(stock.snapshots()) == 1


@pytest.mark.parametrize(("progress", "is_terminal"), [(True, False), (None, True)])
def test_a_bar_is_drawn_and_wiped(stock, monkeypatch, progress, is_terminal):
    drawn = []
    monkeypatch.setattr(
        sys, "stderr", types.SimpleNamespace(write=drawn.append, flush=list, isatty=lambda: is_terminal)
    )
    append_until(open_stock(progress), lambda: "rows" in "".join(drawn))
    *lines, wiped, rest = "".join(drawn).split("\r")
    assert any("writing" in line or "reading" in line for line in lines)
    assert (wiped, rest) == (" " * max(map(len, lines)), "")


def test_no_bar_goes_to_a_file(stock, capfd):
    end = time.monotonic() + 0.8
    append_until(open_stock(None), lambda: time.monotonic() > end)
    assert capfd.readouterr() == ("", "")


def test_a_bar_in_a_notebook(stock, monkeypatch):
    shown = []
    handle = types.SimpleNamespace(update=lambda data, raw: shown.append(data))
    monkeypatch.setitem(sys.modules, "ipykernel", types.ModuleType("ipykernel"))
    monkeypatch.setattr("IPython.display.display", lambda *_, **__: handle)
    append_until(open_stock(None), lambda: shown)
    assert shown[0]["text/html"].startswith("<progress")
    assert shown[-1] == {"text/plain": ""}


def test_a_notebook_shows_markup_as_text(lake):
    table = lake.create_table(("<b>&",), pa.table({MARKUP: [MARKUP, None], "list": [[1], []]}))
    html = DisplayFormatter().format(table)[0]["text/html"]
    page = xml.fromstring(f"<div>{html.replace('<br>', '<br/>')}</div>")
    assert page.find("p/b").text == "Table datafusion.public.<b>&"
    assert [list(cell.itertext()) for cell in page.iter("th")] == [[MARKUP, "STRING"], ["list", "ARRAY<BIGINT>"]]
    assert ["".join(cell.itertext()) for cell in page.iter("td")] == [MARKUP, "[1]", "NULL", "[]"]


def test_only_the_first_rows_are_read(lake):
    rows = lake.sql(f"SELECT value FROM range({2**62})")
    assert rows._repr_html_().count("<td>") == 20
    assert repr(rows).endswith("\n19\n(the first 20 rows)")


def test_a_plan_is_shown_whole(lake, stock):
    rows = lake.sql("EXPLAIN SELECT item, sum(n) FROM stock WHERE id < 3 GROUP BY item")
    lines = [line for _, plan in rows for line in plan.splitlines()]
    assert max(map(len, lines)) > 60
    assert all(f"\n  {line}" in repr(rows) for line in lines)
    assert xml.fromstring(rows._repr_html_()).text == repr(rows)


def test_rows_in_a_terminal(lake):
    assert repr(lake.sql("SELECT 7 AS n, $1 AS text", "\x1b[2J\n")).splitlines() == [
        "n       text",
        "BIGINT  STRING",
        "------  ---------",
        r"7       \x1b[2J\n",
        "(1 row)",
    ]
    assert repr(lake.sql("CREATE TABLE t (id INT)")) == "Done"
