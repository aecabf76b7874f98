"""The table `t` in Serac, in delta-rs and in DuckDB, each with zstd at level 3.

Libraries are imported where they are used, so that a process holds only the engine that it measures.
"""

import os
import re
import resource
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import common
from common import Run, ShellError, Warehouse, create_table, set_mode
from jobs import Job, commit_count

LEVEL = 3


def timed(action: Callable[[], object]) -> Run:
    """The peak is that of this process so far."""
    started = time.perf_counter()
    action()
    return Run("", time.perf_counter() - started, common.peak_bytes(resource.getrusage(resource.RUSAGE_SELF)))


class Engine(ABC):
    def __init__(self, job: Job, warehouse: Warehouse, mode: str) -> None:
        self.job, self.warehouse, self.mode = job, warehouse, mode
        self.folder = warehouse.folder("t")
        self.address = common.address(self.folder)

    @contextmanager
    def started(self) -> Iterator[None]:
        yield

    @abstractmethod
    def load(self) -> None:
        """Makes the table, with a write for each of the source's files."""

    @abstractmethod
    def execute(self, statement: str) -> Run: ...

    @abstractmethod
    def row(self, query: str) -> Sequence[object]: ...

    def data_files(self) -> list[Path]:
        """Empty if sizes are not compared."""
        return []

    def scan(self) -> Run:
        return self.execute(self.job.scan)

    def delete(self, k: int) -> Run:
        return self.execute(self.job.delete(k))

    def update(self, k: int) -> Run:
        return self.execute(self.job.update(k))

    def merge(self, source: Path) -> Run:
        return self.execute(self.job.merge(source))

    def upsert(self, source: Path) -> Run:
        return self.execute(self.job.upsert(source))

    @abstractmethod
    def load_at_once(self) -> Run:
        """Makes the table with one statement."""

    def cluster(self) -> Run:
        raise NotImplementedError

    def compact(self) -> Run:
        raise NotImplementedError

    def commits(self) -> Run:
        """Appends one row again and again, in one process."""
        raise NotImplementedError


class Serac(Engine):
    def load(self) -> None:
        self.warehouse.load_parts("t", self.job.source)

    def execute(self, statement: str) -> Run:
        return self.warehouse.run(set_mode(self.mode), statement)

    def row(self, query: str) -> Sequence[object]:
        return self.execute(query).rows[0]

    def data_files(self) -> list[Path]:
        return self.warehouse.data_files("t")

    def cluster(self) -> Run:
        self.warehouse.run(*self.job.start_clustering())
        return self.execute("OPTIMIZE t FULL")

    def load_at_once(self) -> Run:
        return self.execute(create_table("t", f"SELECT * FROM '{self.job.source}'"))

    def compact(self) -> Run:
        return self.execute("OPTIMIZE t")

    def commits(self) -> Run:
        values = ", ".join(f"'{value}'" for value in self.warehouse.run(self.job.one_row).rows[0])
        return self.warehouse.run(*[f"INSERT INTO t VALUES ({values})"] * commit_count())


class RunningSerac(Serac):
    """One shell that stays, as the peers' processes do. It reads each statement from a named pipe, as a script."""

    MOST_STATEMENTS = 100

    @contextmanager
    def started(self) -> Iterator[None]:
        self.pipe = self.warehouse.scratch("pipe") / "statements.sql"
        os.mkfifo(self.pipe)
        command = [
            common.SERAC,
            "-w",
            common.address(self.warehouse.path),
            *["-f", str(self.pipe)] * self.MOST_STATEMENTS,
        ]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as self.shell:
            try:
                self.execute(set_mode(self.mode))
                yield
            finally:
                self.shell.kill()
                self.pipe.unlink()

    def execute(self, statement: str) -> Run:
        assert self.shell.stderr is not None
        started = time.perf_counter()
        self.pipe.write_text(statement)
        summary, seconds = self.shell.stderr.readline(), time.perf_counter() - started
        if not summary.endswith(" s)\n"):
            raise ShellError(f"{summary}{statement}")
        peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.shell.pid}/status").read_text())
        return Run("", seconds, 1024 * int(peak[0]))

    def row(self, query: str) -> Sequence[object]:
        return self.warehouse.run(query).rows[0]


class DataFusion(Serac):
    """DataFusion's own Parquet table, over the data files of a table that Serac has just loaded."""

    def execute(self, statement: str) -> Run:
        return run_on_plain_files(self.warehouse, ["t"], statement)

    def data_files(self) -> list[Path]:
        return []


class RunningDataFusion(RunningSerac, DataFusion):
    @contextmanager
    def started(self) -> Iterator[None]:
        with super().started():
            super().execute(f"CREATE EXTERNAL TABLE plain STORED AS PARQUET LOCATION '{self.folder}/data/'")
            yield

    def scan(self) -> Run:
        return self.execute(self.job.scan.replace("FROM t", "FROM plain"))


def run_on_plain_files(warehouse: Warehouse, tables: Sequence[str], query: str) -> Run:
    create = "CREATE EXTERNAL TABLE {} STORED AS PARQUET LOCATION '{}/data/'"
    empty = Warehouse(warehouse.scratch("empty"))
    return empty.run(*(create.format(table, warehouse.folder(table)) for table in tables), query)


class DeltaRs(Engine):
    @contextmanager
    def started(self) -> Iterator[None]:
        import deltalake
        import pyarrow.parquet

        self.delta, self.parquet = deltalake, pyarrow.parquet
        self.writing: Any = {
            "writer_properties": deltalake.WriterProperties(compression="ZSTD", compression_level=LEVEL)
        }
        yield

    def table(self) -> Any:
        return self.delta.DeltaTable(self.address)

    def load(self) -> None:
        for part in common.parts_in(self.job.source):
            rows = self.parquet.read_table(part)
            self.delta.write_deltalake(self.address, rows, mode="append", target_file_size=1 << 40, **self.writing)

    def execute(self, statement: str) -> Run:
        return timed(lambda: self.row(statement))

    def row(self, query: str) -> Sequence[object]:
        result = self.delta.QueryBuilder().register("t", self.table()).execute(query).read_all()
        return [column[0].as_py() for column in result.columns]

    def data_files(self) -> list[Path]:
        return [common.path_of(uri) for uri in self.table().file_uris()]

    def delete(self, k: int) -> Run:
        return timed(lambda: self.table().delete(self.job.hundredth(k), **self.writing))

    def update(self, k: int) -> Run:
        values = {self.job.changed: f"{self.job.changed} + 1"}
        return timed(lambda: self.table().update(values, predicate=self.job.hundredth(k), **self.writing))

    def merge(self, source: Path) -> Run:
        def merge() -> None:
            rows, changed = self.parquet.ParquetFile(source).read(), self.job.changed
            merger = self.table().merge(rows, self.job.merge_condition, "s", "t", **self.writing)
            merger.when_matched_update({changed: f"s.{changed}"}).execute()

        return timed(merge)

    def upsert(self, source: Path) -> Run:
        def upsert() -> None:
            rows = self.parquet.ParquetFile(source).read()
            merger = self.table().merge(rows, self.job.merge_condition, "s", "t", **self.writing)
            merger.when_matched_update_all().when_not_matched_insert_all().execute()

        return timed(upsert)

    def load_at_once(self) -> Run:
        return timed(
            lambda: self.delta.write_deltalake(self.address, self.parquet.read_table(self.job.source), **self.writing)
        )

    def compact(self) -> Run:
        return timed(lambda: self.table().optimize.compact(target_size=512 * common.MIB, **self.writing))

    def commits(self) -> Run:
        first = self.parquet.read_table(common.parts_in(self.job.source)[0]).slice(0, 1)
        table = self.table()
        return timed(
            lambda: [
                self.delta.write_deltalake(table, first, mode="append", **self.writing) for _ in range(commit_count())
            ]
        )

    def cluster(self) -> Run:
        return timed(
            lambda: self.table().optimize.z_order(self.job.keys, target_size=self.job.file_size, **self.writing)
        )


class DuckDb(Engine):
    @contextmanager
    def started(self) -> Iterator[None]:
        command = [sys.executable, str(Path(__file__).with_name("rest_catalog.py")), str(self.folder)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout is not None
                self.connection = common.connect_duckdb("httpfs", "avro", "iceberg")
                if common.latency():
                    # With its cache, only the first statement would fetch anything.
                    self.connection.execute("SET enable_external_file_cache = false")
                    host = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://")
                    store = f"ENDPOINT '{host}', URL_STYLE 'path', USE_SSL false"
                    self.connection.execute(f"CREATE SECRET (TYPE s3, KEY_ID 'test', SECRET 'test', {store})")
                self.connection.execute(
                    f"""ATTACH 'w' (TYPE iceberg, ENDPOINT '{server.stdout.readline().strip()}',
                        AUTHORIZATION_TYPE 'none', ACCESS_DELEGATION_MODE 'none'); USE w.public"""
                )
                yield
            finally:
                server.terminate()

    def create(self) -> None:
        import rest_catalog

        properties = {"write.parquet.compression-codec": "zstd", "write.parquet.compression-level": str(LEVEL)}
        properties |= {f"write.{statement}.mode": "merge-on-read" for statement in ("delete", "update", "merge")}
        rest_catalog.Table(self.folder).create(common.parts_in(self.job.source)[0], properties)

    def load(self) -> None:
        self.create()
        for part in common.parts_in(self.job.source):
            self.execute(f"INSERT INTO t FROM '{part}'")

    def load_at_once(self) -> Run:
        self.create()
        return self.execute(f"INSERT INTO t FROM '{self.job.source}/*.parquet'")

    def execute(self, statement: str) -> Run:
        return timed(lambda: self.row(statement))

    def row(self, query: str) -> Sequence[object]:
        return list(self.connection.execute(query).fetchall()[0])


ENGINES: dict[str, type[Engine]] = {"serac": Serac, "delta-rs": DeltaRs, "duckdb": DuckDb, "datafusion": DataFusion}
RUNNING_ENGINES = ENGINES | {"serac": RunningSerac, "datafusion": RunningDataFusion}
