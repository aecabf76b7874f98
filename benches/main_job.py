"""Loads, scans, deletes, updates, merges and clusters two tables in both row-level modes.

Times are those of whole processes; a row-level figure is the median of three statements, each on another
1% of the rows. A plain DuckDB table gets the same statements, and any difference ends the run.
"""

import statistics
import sys
from collections.abc import Sequence

import common
from common import FIXED_MODES, Warehouse, create_table, report, set_mode
from jobs import JOBS, REPEATS, Job


def require_equal(what: str, actual: object, expected: object) -> None:
    if actual != expected:
        sys.exit(f"{what}\n  Serac:  {actual}\n  DuckDB: {expected}")


class Comparison:
    """The table `t`, in Serac and in DuckDB."""

    def __init__(self, job: Job, warehouse: Warehouse, label: str) -> None:
        self.job, self.warehouse, self.label = job, warehouse, label
        self.duckdb = common.connect_duckdb()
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
        """Also writes the source."""
        source = self.warehouse.scratch("sources") / f"{k}.parquet"
        self.duckdb.execute(f"COPY ({self.job.merge_rows('t', k)}) TO '{source}'")
        return self.job.merge(source)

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
    table.change("delete", mode, [job.delete(k) for k in deleted])
    table.scan("scan, 3% deleted")
    table.change("update", mode, [job.update(k) for k in updated])
    table.change("merge", mode, [table.merge_statement(k) for k in merged])
    table.check_rows()

    if not is_clustered:
        warehouse.run(*job.start_clustering())
    run = warehouse.run("OPTIMIZE t FULL")
    table.show("cluster", run.seconds, f"{run.number('files_added')} files")
    table.check_rows()


def main() -> None:
    parser = common.argument_parser(__doc__, scale=1)
    parser.add_argument("--data", nargs="+", choices=list(JOBS), default=list(JOBS))
    parser.add_argument("--modes", nargs="+", choices=[*FIXED_MODES, "auto"], default=FIXED_MODES)
    parser.add_argument(
        "--unclustered",
        action="store_true",
        help="load the source's files as they are, so that each statement touches every file; cluster only at the end",
    )
    arguments = parser.parse_args()
    for name in arguments.data:
        job = JOBS[name](arguments.scale)
        for mode in arguments.modes:
            with common.temporary_warehouse() as warehouse:
                run_job(job, warehouse, name, mode, not arguments.unclustered)


if __name__ == "__main__":
    main()
