"""The table `t` in Serac, in delta-rs and in DuckDB, each with zstd at level 3.

Libraries are imported where they are used, so that a process holds only the engine that it measures.
"""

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
from common import Run, Warehouse, set_mode
from jobs import Job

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

    def cluster(self) -> Run:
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


class DataFusion(Serac):
    """DataFusion's own Parquet table, over the data files of a table that Serac has just loaded."""

    def execute(self, statement: str) -> Run:
        return run_on_plain_files(self.warehouse, ["t"], statement)

    def data_files(self) -> list[Path]:
        return []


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
        return self.delta.DeltaTable(self.folder)

    def load(self) -> None:
        for part in common.parts_in(self.job.source):
            rows = self.parquet.read_table(part)
            self.delta.write_deltalake(self.folder, rows, mode="append", target_file_size=1 << 40, **self.writing)

    def execute(self, statement: str) -> Run:
        return timed(lambda: self.row(statement))

    def row(self, query: str) -> Sequence[object]:
        result = self.delta.QueryBuilder().register("t", self.table()).execute(query).read_all()
        return [column[0].as_py() for column in result.columns]

    def data_files(self) -> list[Path]:
        return [Path(uri) for uri in self.table().file_uris()]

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
                self.connection.execute(
                    f"""ATTACH 'w' (TYPE iceberg, ENDPOINT '{server.stdout.readline().strip()}',
                        AUTHORIZATION_TYPE 'none', ACCESS_DELEGATION_MODE 'none'); USE w.public"""
                )
                yield
            finally:
                server.terminate()

    def load(self) -> None:
        import rest_catalog

        parts = common.parts_in(self.job.source)
        properties = {"write.parquet.compression-codec": "zstd", "write.parquet.compression-level": str(LEVEL)}
        properties |= {f"write.{statement}.mode": "merge-on-read" for statement in ("delete", "update", "merge")}
        rest_catalog.Table(self.folder).create(parts[0], properties)
        for part in parts:
            self.execute(f"INSERT INTO t FROM '{part}'")

    def execute(self, statement: str) -> Run:
        return timed(lambda: self.row(statement))

    def row(self, query: str) -> Sequence[object]:
        return list(self.connection.execute(query).fetchall()[0])


ENGINES: dict[str, type[Engine]] = {"serac": Serac, "delta-rs": DeltaRs, "duckdb": DuckDb, "datafusion": DataFusion}
