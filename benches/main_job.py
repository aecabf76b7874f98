"""Loads, scans, deletes, updates, merges and clusters two tables in both row-level modes.

Times are those of whole processes; a row-level figure is the median of three statements, each on another
1% of the rows. A plain DuckDB table gets the same statements, and any difference ends the run.
"""

import statistics
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import common
import duckdb
from common import FIXED_MODES, MIB, Warehouse, create_table, report, set_mode

REPEATS = 3


@dataclass(frozen=True)
class Job:
    source: Path
    keys: Sequence[str]
    file_size: int
    scan: str
    # The predicate for the k-th hundredth of the rows.
    hundredth: Callable[[int], str]
    row_key: Sequence[str]
    changed: str


def flights_job() -> Job:
    return Job(
        source=common.flights(),
        keys=common.FLIGHTS_KEYS,
        file_size=MIB // 2,
        scan="SELECT sum(distance * air_time), max(tailnum), sum(dep_delay) FROM t",
        hundredth=lambda k: f"id % 100 = {k}",
        row_key=["id"],
        changed="dep_delay",
    )


def lineitem_job(scale: float) -> Job:
    width = max(1, round(2000 * scale))
    return Job(
        source=common.lineitem(scale),
        keys=common.LINEITEM_KEYS,
        file_size=12 * MIB,
        scan=common.LINEITEM_SCAN,
        hundredth=lambda k: f"l_partkey > {width * k} AND l_partkey <= {width * (k + 1)}",
        row_key=["l_orderkey", "l_linenumber"],
        changed="l_suppkey",
    )


def require_equal(what: str, actual: object, expected: object) -> None:
    if actual != expected:
        sys.exit(f"{what}\n  Serac:  {actual}\n  DuckDB: {expected}")


class Comparison:
    """The table `t`, in Serac and in DuckDB."""

    def __init__(self, job: Job, warehouse: Warehouse, label: str) -> None:
        self.job, self.warehouse, self.label = job, warehouse, label
        self.duckdb = duckdb.connect()
        self.duckdb.execute("SET enable_progress_bar = false")
        self.duckdb.execute(f"CREATE TABLE t AS FROM '{job.source}/*.parquet'")

    def show(self, step: str, seconds: float, note: str = "") -> None:
        report(f"{self.label:24} {step:18} {seconds:7.2f} s  {note}".rstrip())

    def scan(self, step: str) -> None:
        runs = [self.warehouse.run(self.job.scan) for _ in range(REPEATS)]
        expected = [[str(value) for value in row] for row in self.duckdb.execute(self.job.scan).fetchall()]
        require_equal(self.job.scan, runs[0].rows, expected)
        self.show(step, statistics.median(run.seconds for run in runs))

    def change(self, step: str, mode: str, statements: Sequence[str]) -> None:
        times = []
        for statement in statements:
            run = self.warehouse.run(set_mode(mode), statement)
            require_equal(statement, run.number("count"), self.duckdb.execute(statement).fetchall()[0][0])
            times.append(run.seconds)
        self.show(step, statistics.median(times), " ".join(f"{seconds:.2f}" for seconds in times))

    def merge_statement(self, k: int) -> str:
        """Also writes the source, with changed values so that a merge that does nothing is caught."""
        job, source = self.job, self.warehouse.scratch(f"source-{k}")
        rows = f"SELECT * REPLACE ({job.changed} + 2 AS {job.changed}) FROM t WHERE {job.hundredth(k)}"
        self.duckdb.execute(f"COPY ({rows}) TO '{source}/data.parquet'")
        on = " AND ".join(f"t.{column} = s.{column}" for column in job.row_key)
        return f"MERGE INTO t USING '{source}/*.parquet' AS s ON {on} WHEN MATCHED THEN UPDATE SET {job.changed} = s.{job.changed}"

    def check_rows(self) -> None:
        """Compares the count, a checksum of each column, and one of whole rows."""
        export = self.warehouse.path / "export.parquet"
        self.warehouse.run(f"COPY (SELECT * FROM t) TO '{export}'")
        columns = [row[0] for row in self.duckdb.execute("DESCRIBE t").fetchall()]
        sums = ["count(*)", *(f"sum(hash({column}))" for column in columns), f"sum(hash({', '.join(columns)}))"]
        actual, expected = (
            self.duckdb.execute(f"SELECT {', '.join(sums)} FROM {table}").fetchall()[0]
            for table in (f"'{export}'", "t")
        )
        for name, ours, theirs in zip(sums, actual, expected, strict=True):
            require_equal(name, ours, theirs)
        report(f"{self.label:24} all {actual[0]:,} rows agree with DuckDB")


def run_job(job: Job, warehouse: Warehouse, name: str, mode: str, is_clustered: bool) -> None:
    table = Comparison(job, warehouse, f"{name} {mode}")
    if is_clustered:
        seconds = warehouse.run(create_table("t", f"SELECT * FROM '{job.source}'", job.keys, job.file_size)).seconds
    else:
        seconds = warehouse.load_parts("t", job.source)
    table.show("load", seconds, f"{len(warehouse.data_files('t'))} files")
    table.scan("scan")

    deleted, updated, merged = (range(REPEATS * step, REPEATS * (step + 1)) for step in range(3))
    table.change("delete", mode, [f"DELETE FROM t WHERE {job.hundredth(k)}" for k in deleted])
    table.scan("scan, 3% deleted")
    update = f"UPDATE t SET {job.changed} = {job.changed} + 1"
    table.change("update", mode, [f"{update} WHERE {job.hundredth(k)}" for k in updated])
    table.change("merge", mode, [table.merge_statement(k) for k in merged])
    table.check_rows()

    if not is_clustered:
        warehouse.run(
            f"ALTER TABLE t CLUSTER BY ({', '.join(job.keys)})",
            f"ALTER TABLE t SET TBLPROPERTIES ('write.target-file-size-bytes' = '{job.file_size}')",
        )
    run = warehouse.run("OPTIMIZE t FULL")
    table.show("cluster", run.seconds, f"{run.number('files_added')} files")
    table.check_rows()


def main() -> None:
    parser = common.argument_parser(__doc__, scale=1)
    parser.add_argument("--data", nargs="+", choices=["flights", "lineitem"], default=["flights", "lineitem"])
    parser.add_argument("--modes", nargs="+", choices=[*FIXED_MODES, "auto"], default=FIXED_MODES)
    parser.add_argument(
        "--unclustered",
        action="store_true",
        help="load the source's files as they are, so that each statement touches every file; cluster only at the end",
    )
    arguments = parser.parse_args()
    for name in arguments.data:
        job = flights_job() if name == "flights" else lineitem_job(arguments.scale)
        for mode in arguments.modes:
            with common.temporary_warehouse() as warehouse:
                run_job(job, warehouse, name, mode, not arguments.unclustered)


if __name__ == "__main__":
    main()
