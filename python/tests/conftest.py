"""Each test has its own home, configuration and warehouse."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pyarrow as pa
import pytest

import datafusion_serac as serac


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    folder = tmp_path / "home"
    folder.mkdir()
    (folder / "catalogs.yaml").write_text("")
    for name in list(os.environ):
        if name.upper().startswith(("PYICEBERG_", "SERAC_", "AWS_", "XDG_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("PYICEBERG_HOME", str(folder))
    monkeypatch.setenv("SERAC_CONFIG", str(folder / "catalogs.yaml"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    # Other processes must find the same package, from another folder.
    monkeypatch.setenv("PYTHONPATH", str(Path(serac.__file__).parents[1]))
    monkeypatch.chdir(tmp_path)
    return folder


@pytest.fixture
def lake(tmp_path):
    with serac.connect(tmp_path / "lake") as connection:
        yield connection


@pytest.fixture
def stock(lake):
    return lake.create_table("stock", pa.table({"id": [1, 2, 3], "item": ["axe", "bolt", "cog"], "n": [10, 20, 30]}))


@pytest.fixture
def catalog(tmp_path):
    """One of PyIceberg's, with the namespace `shop`."""
    from pyiceberg.catalog.sql import SqlCatalog

    theirs = SqlCatalog("theirs", uri=f"sqlite:///{tmp_path}/theirs.db", warehouse=f"file://{tmp_path}/files")
    theirs.create_namespace("shop")
    yield theirs
    theirs.engine.dispose()


@pytest.fixture
def run_python():
    """Runs a program in a new process, and gives the lines that it has printed."""

    def run(program):
        done = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(program)], capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    return run
