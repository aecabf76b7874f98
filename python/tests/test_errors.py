"""An exception class for each `ErrorKind`."""

import pickle
import re
from pathlib import Path

import pytest
from helpers import STOCK_SCHEMA, folder_of, frame_of, rows_of

import datafusion_serac as serac


def test_each_kind_of_the_engine_has_a_class():
    source = (Path(__file__).parents[2] / "src/runtime/error.rs").read_text()
    kinds = re.findall(r"^    (\w+),$", source.partition("pub enum ErrorKind {")[2].partition("\n}")[0], re.MULTILINE)
    assert "Conflict" in kinds
    for kind in kinds:
        error = pickle.loads(pickle.dumps(getattr(serac, f"{kind}Error")("why")))
        assert (error.kind, str(error), isinstance(error, serac.dbapi.DatabaseError)) == (kind, "why", True)


@pytest.mark.parametrize(
    ("statement", "kind", "word"),
    [
        ("SELEC 1", serac.InvalidError, "SELEC"),
        ("SELECT colour FROM stock", serac.InvalidError, "colour"),
        ("SELECT * FROM nothing", serac.NotFoundError, "nothing"),
        ("SELECT * FROM stock VERSION AS OF 'never'", serac.NotFoundError, "never"),
        ("CREATE TABLE stock (id INT)", serac.AlreadyExistsError, "stock"),
        ("GRANT SELECT ON stock TO someone", serac.UnsupportedError, "GRANT"),
    ],
)
def test_statements(lake, stock, statement, kind, word):
    with pytest.raises(kind, match=word):
        lake.sql(statement).fetchall()


def test_conflict(lake, stock):
    with pytest.raises(serac.ConflictError), lake.transaction() as transaction:
        transaction.table("stock").update({"n": "1"}, "id = 1")
        stock.update({"n": "2"}, "id = 1")
    assert rows_of(stock)[0] == (1, "axe", 2)


def test_corrupt(stock):
    (file,) = folder_of(stock).rglob("*.parquet")
    file.unlink()
    with pytest.raises(serac.CorruptError, match=file.name):
        stock.scan().to_arrow()


def test_too_little_memory():
    lake = serac.connect("lake", memory_limit="1M")
    with pytest.raises(serac.OtherError, match="memory_limit"):
        lake.sql("SELECT array_agg(value) FROM range(10000000)").fetchall()


def test_a_catalog_that_goes_down_in_a_commit(monkeypatch, catalog):
    table = serac.table(catalog.create_table("shop.stock", STOCK_SCHEMA))
    table.set_properties({"commit.status-check.num-retries": 0, "commit.retry.num-retries": 0})

    def be_down(*_):
        monkeypatch.setattr(catalog, "load_table", be_down)
        raise ConnectionError("it is down")

    monkeypatch.setattr(catalog, "commit_table", be_down)
    with pytest.raises(serac.OutcomeUnknownError):
        table.append(frame_of((1, "axe", 10)))
    with pytest.raises(serac.UnavailableError, match="it is down"):
        table.scan()
