"""Runs the same workloads on Serac, delta-rs, DuckDB and plain DataFusion, and compares them.

Every workload starts from the data set loaded as 12 files, with zstd at level 3. A row-level time is the
median of three statements in a row, each on another 1% of the rows, spread over every file. The short workloads,
merge-on-read and scans, go several rounds in which the engines take turns, and the median round counts. After each
round the table's column sums are checked against those worked out from the source.

Serac and DataFusion are timed as whole processes of the shell. delta-rs and DuckDB are timed inside a Python
process that has already started, and their peak memory includes it.
"""

import json
import os
import platform
import statistics
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import chart
import column_sums
import common
import tpch
from column_sums import Sums
from common import MIB, Run, Warehouse, in_new_process, report, verdict
from jobs import JOBS, REPEATS, Job
from peer_engines import ENGINES, Engine

COW, MOR = common.FIXED_MODES
SCANS = 7
SIZE_GOAL = 1.05
# Against Serac's own scan without deletes.
DELETED_SCAN_GOAL = 1.25


@dataclass(frozen=True)
class Workload:
    title: str
    action: str
    # The kind of statement whose effect the table ends with.
    change: str
    mode: str
    peer: str
    goal: float
    others: Sequence[str] = ()

    def engines(self, chosen: Sequence[str]) -> list[str]:
        return [name for name in ("serac", self.peer, *self.others) if name in chosen]


WORKLOADS = {
    "cluster": Workload("cluster", "cluster", "none", COW, "delta-rs", 0.55),
    "delete-cow": Workload("delete, copy-on-write", "delete", "delete", COW, "delta-rs", 0.85),
    "update-cow": Workload("update, copy-on-write", "update", "update", COW, "delta-rs", 0.2),
    "merge-cow": Workload("merge, copy-on-write", "merge", "merge", COW, "delta-rs", 0.25),
    "delete-mor": Workload("delete, merge-on-read", "delete", "delete", MOR, "duckdb", 0.7),
    "update-mor": Workload("update, merge-on-read", "update", "update", MOR, "duckdb", 0.9),
    "merge-mor": Workload("merge, merge-on-read", "merge", "merge", MOR, "duckdb", 0.8),
    "scan-deleted": Workload("scan, 3% deleted", "scan", "delete", MOR, "duckdb", 0.7),
    "scan": Workload("scan, no deletes", "scan", "none", MOR, "datafusion", 1.1, ("delta-rs", "duckdb")),
    "tpch": Workload("TPC-H, 22 queries", "tpch", "none", MOR, "datafusion", 1.1),
}


@dataclass(frozen=True)
class Measurement:
    seconds: float
    each_seconds: list[float]
    peak_bytes: int
    # The data files that the table ends with.
    files: int = 0
    size_bytes: int = 0
    errors: list[str] = field(default_factory=list)


Measurements = dict[str, dict[str, Measurement]]


def write_merge_sources(job: Job, folder: Path) -> list[Path]:
    files, source = [folder / f"{k}.parquet" for k in range(REPEATS)], f"'{job.source}/*.parquet'"
    for k, file in enumerate(files):
        common.connect_duckdb().execute(f"COPY ({job.merge_rows(source, k)}) TO '{file}'")
    return files


def load(engine: Engine) -> None:
    with engine.started():
        engine.load()


def timed_runs(engine: Engine, workload: Workload, merge_sources: Sequence[Path]) -> list[Run]:
    match workload.action:
        case "cluster":
            return [engine.cluster()]
        case "delete":
            return [engine.delete(k) for k in range(REPEATS)]
        case "update":
            return [engine.update(k) for k in range(REPEATS)]
        case "merge":
            return [engine.merge(source) for source in merge_sources]
    for k in range(REPEATS if workload.change == "delete" else 0):
        engine.delete(k)
    return [engine.scan() for _ in range(SCANS)]


def measure(engine: Engine, workload: Workload, merge_sources: Sequence[Path], sums: Sums) -> Measurement:
    with common.restored(engine.folder), engine.started():
        runs = timed_runs(engine, workload, merge_sources)
        errors, files = sums.differences(workload.change, engine.row(sums.query)), engine.data_files()
        times, peak = [run.seconds for run in runs], max(run.peak_bytes for run in runs)
        return Measurement(statistics.median(times), times, peak, len(files), common.total_size(files), errors)


def measure_table(job: Job, names: Sequence[str], engines: Sequence[str], rounds: int, results: Measurements) -> None:
    sums = in_new_process(column_sums.work_out, job, list({WORKLOADS[name].change for name in names}))
    with common.temporary_warehouse() as root:
        has_merge = any(WORKLOADS[name].action == "merge" for name in names)
        merge_sources = in_new_process(write_merge_sources, job, root.scratch("merge")) if has_merge else []
        for name in names:
            workload = WORKLOADS[name]
            by_engine: dict[str, list[Measurement]] = {}
            for engine_name in workload.engines(engines) * (rounds if workload.mode == MOR else 1):
                warehouse = Warehouse(root.path / ("serac" if engine_name == "datafusion" else engine_name))
                engine = ENGINES[engine_name](job, warehouse, workload.mode)
                try:
                    if not engine.folder.exists():
                        in_new_process(load, engine)
                        # Otherwise a peer's unsynced files would be written out during Serac's syncs.
                        os.sync()
                    result = in_new_process(measure, engine, workload, merge_sources, sums)
                except Exception as error:
                    result = Measurement(0, [], 0, errors=[str(error)])
                by_engine.setdefault(engine_name, []).append(result)
            for engine_name, its in by_engine.items():
                median = sorted(its, key=lambda result: result.seconds)[len(its) // 2]
                record(results, name, engine_name, next((result for result in its if result.errors), median))


def measure_tpch(scale: float, engines: Sequence[str], results: Measurements) -> None:
    runs: dict[str, list[Run]] = {engine: [] for engine in engines}
    errors = []
    with common.temporary_warehouse() as warehouse:
        try:
            for query, by_engine in tpch.run_queries(warehouse, scale, engines):
                report(f"  {query} " + "".join(f"  {name} {run.seconds:6.2f} s" for name, run in by_engine.items()))
                if len({str(sorted(run.rows)) for run in by_engine.values()}) > 1:
                    errors.append(f"the answers to {query} differ")
                for engine, run in by_engine.items():
                    runs[engine].append(run)
        except common.ShellError as error:
            errors.append(str(error))
    for engine, its_runs in runs.items():
        times, peak = [run.seconds for run in its_runs], max((run.peak_bytes for run in its_runs), default=0)
        record(results, "tpch", engine, Measurement(sum(times), times, peak, errors=errors))


def record(results: Measurements, name: str, engine: str, result: Measurement) -> None:
    results.setdefault(name, {})[engine] = result
    line = f"{WORKLOADS[name].title:22} {engine:10} {result.seconds:7.3f} s  peak {result.peak_bytes / MIB:5.0f} MiB"
    size = f"  {result.size_bytes / MIB:.1f} MiB in {result.files} files" if result.files else ""
    report(line + size + "".join(f"\n  FAILED: {error}" for error in result.errors))


@dataclass(frozen=True)
class Ratio:
    workload: str
    peer: str
    seconds: float
    peer_seconds: float
    ratio: float
    goal: float
    size_ratio: float | None

    def __str__(self) -> str:
        peer = "own clean scan" if self.peer == "serac" else self.peer
        line = f"{self.workload:22} {self.ratio:5.2f} x {peer:14} {verdict(self.ratio <= self.goal, str(self.goal)):20}"
        if self.size_ratio:
            line += f" size {self.size_ratio:.3f} x {verdict(self.size_ratio <= SIZE_GOAL, str(SIZE_GOAL))}"
        return line.rstrip()


def ratios_of(results: Measurements) -> list[Ratio]:
    pairs = [(name, name, workload.peer, workload.goal) for name, workload in WORKLOADS.items()]
    ratios = []
    for name, peer_name, peer, goal in [*pairs, ("scan-deleted", "scan", "serac", DELETED_SCAN_GOAL)]:
        ours, theirs = results.get(name, {}).get("serac"), results.get(peer_name, {}).get(peer)
        if ours and theirs and not ours.errors and not theirs.errors:
            size = ours.size_bytes / theirs.size_bytes if peer == "delta-rs" else None
            times = ours.seconds, theirs.seconds, ours.seconds / theirs.seconds
            ratios.append(Ratio(WORKLOADS[name].title, peer, *times, goal, size))
    return ratios


def main() -> None:
    parser = common.argument_parser(__doc__, scale=1)
    parser.add_argument("--data", choices=list(JOBS), default="lineitem")
    parser.add_argument("--workloads", nargs="+", choices=list(WORKLOADS), help="default: all; tpch only on lineitem")
    parser.add_argument("--engines", nargs="+", choices=list(ENGINES), default=list(ENGINES))
    parser.add_argument("--rounds", type=int, default=5, help="of the short workloads (default: %(default)s)")
    parser.add_argument("--json", type=Path, default=common.DATA / "peers.json", help="default: %(default)s")
    parser.add_argument("--chart", type=Path, default=common.DATA / "peers.svg", help="default: %(default)s")
    arguments = parser.parse_args()
    is_lineitem = arguments.data == "lineitem"
    names = arguments.workloads or [name for name in WORKLOADS if is_lineitem or name != "tpch"]

    results: Measurements = {}
    if on_table := [name for name in names if name != "tpch"]:
        measure_table(JOBS[arguments.data](arguments.scale), on_table, arguments.engines, arguments.rounds, results)
    if "tpch" in names and (engines := WORKLOADS["tpch"].engines(arguments.engines)):
        measure_tpch(arguments.scale, engines, results)

    ratios = ratios_of(results)
    report("\n".join(["", *map(str, ratios)]))
    summary = {
        "data": f"TPC-H lineitem at scale {arguments.scale:g}" if is_lineitem else "nycflights13",
        "platform": platform.platform(),
        "cores": os.cpu_count(),
        "measurements": {name: {engine: asdict(one) for engine, one in row.items()} for name, row in results.items()},
        "ratios": [asdict(ratio) for ratio in ratios],
    }
    arguments.json.write_text(json.dumps(summary, indent=2) + "\n")
    arguments.chart.write_text(chart.draw(summary))
    report(f"wrote {arguments.json} and {arguments.chart}")
    if any(result.errors for row in results.values() for result in row.values()):
        sys.exit("a workload failed, or ended with the wrong rows")


if __name__ == "__main__":
    main()
