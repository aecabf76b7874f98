"""Runs the same workloads on Serac, delta-rs, DuckDB and plain DataFusion, and compares them.

Every workload starts from the data set loaded as 12 files, with zstd at level 3. A row-level time is the
median of three statements in a row, each on another 1% of the rows, spread over every file. The short workloads,
merge-on-read and scans, go several rounds in which the engines take turns, and the median round counts. After each
round the table's column sums are checked against those worked out from the source.

An upsert is a MERGE of whole rows, with UPDATE SET * and INSERT *. In its matched rows two values differ, and it has a
quarter as many new rows again. Three of about 90 rows, three of 1% and one of half the rows run in turn on one table.

Serac and DataFusion are timed as whole processes of the shell. delta-rs and DuckDB are timed inside a Python
process that has already started, and their peak memory includes it. With --running all are timed that way.

With --latency the tables are on a loopback S3, where each request to the store or to DuckDB's catalog waits so long.
The sources stay on local disk. There are then 50 commits, and no TPC-H.
"""

import argparse
import json
import os
import platform
import statistics
import sys
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path

import chart
import column_sums
import common
import tpch
from column_sums import Sums
from common import MIB, Run, Warehouse, in_new_process, report, verdict
from jobs import JOBS, REPEATS, UPSERTS, Job
from peer_engines import ENGINES, RUNNING_ENGINES, Engine

COW, MOR = common.FIXED_MODES
SCANS = 7
SIZE_GOAL = 1.05
SMALL_TABLE_GOAL = 1.0
LATENCY_GOAL = 0.7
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
    "load": Workload("load", "load", "none", COW, "delta-rs", 0.5, ("duckdb",)),
    "tiny-upsert-cow": Workload("tiny upsert, copy-on-write", "upsert", "tiny", COW, "delta-rs", 0.2),
    "upsert-cow": Workload("upsert, copy-on-write", "upsert", "hundredth", COW, "delta-rs", 0.2),
    "half-upsert-cow": Workload("half upsert, copy-on-write", "upsert", "half", COW, "delta-rs", 0.4),
    "tiny-upsert-mor": Workload("tiny upsert, merge-on-read", "upsert", "tiny", MOR, "duckdb", 0.7),
    "upsert-mor": Workload("upsert, merge-on-read", "upsert", "hundredth", MOR, "duckdb", 0.7),
    "half-upsert-mor": Workload("half upsert, merge-on-read", "upsert", "half", MOR, "duckdb", 0.45),
    "compact": Workload("compact", "compact", "none", COW, "delta-rs", 0.15),
    "commits": Workload("commits of one row", "commits", "commits", COW, "delta-rs", 0.25),
    "cluster": Workload("cluster", "cluster", "none", COW, "delta-rs", 0.45),
    "delete-cow": Workload("delete, copy-on-write", "delete", "delete", COW, "delta-rs", 0.5),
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


Sources = dict[str, list[Path]]


def write_sources(job: Job, workloads: Sequence[Workload], folder: Path) -> Sources:
    """The files that the merges and each size of upsert read."""
    table, actions, queries = f"'{job.source}/*.parquet'", {workload.action for workload in workloads}, {}
    if "merge" in actions:
        queries["merge"] = [job.merge_rows(table, k) for k in range(REPEATS)]
    if "upsert" in actions:
        queries |= {size: [job.upsert_rows(table, size, k) for k in range(count)] for size, count in UPSERTS.items()}
    sources = {name: [folder / f"{name}-{k}.parquet" for k in range(len(its))] for name, its in queries.items()}
    for name, files in sources.items():
        for query, file in zip(queries[name], files, strict=True):
            common.connect_duckdb().execute(f"COPY ({query}) TO '{file}'")
    return sources


def load(engine: Engine) -> None:
    with engine.started():
        engine.load()


def timed_runs(engine: Engine, workload: Workload, sources: Sources) -> list[Run]:
    match workload.action:
        case "load":
            return [engine.load_at_once()]
        case "cluster":
            return [engine.cluster()]
        case "compact":
            return [engine.compact()]
        case "commits":
            return [engine.commits()]
        case "delete":
            return [engine.delete(k) for k in range(REPEATS)]
        case "update":
            return [engine.update(k) for k in range(REPEATS)]
        case "merge":
            return [engine.merge(source) for source in sources["merge"]]
        case "upsert":
            return [engine.upsert(source) for source in sources[workload.change]]
    for k in range(REPEATS if workload.change == "delete" else 0):
        engine.delete(k)
    return [engine.scan() for _ in range(SCANS)]


def measure(engine: Engine, workloads: Sequence[Workload], sources: Sources, sums: Sums) -> list[Measurement]:
    """Runs the workloads in turn on one table."""
    results = []
    with common.restored(engine.folder), engine.started():
        for workload in workloads:
            runs = timed_runs(engine, workload, sources)
            errors, files = sums.differences(workload.change, engine.row(sums.query)), engine.data_files()
            times, peak, size = (
                [run.seconds for run in runs],
                max(run.peak_bytes for run in runs),
                common.total_size(files),
            )
            results.append(Measurement(statistics.median(times), times, peak, len(files), size, errors))
    return results


def series_of(name: str, chosen: Sequence[str]) -> tuple[str, ...]:
    """An upsert runs with those of its mode that come before it."""
    own = WORKLOADS[name]
    series = [other for other, its in WORKLOADS.items() if (its.action, its.mode) == ("upsert", own.mode)]
    return tuple(series[: 1 + max(series.index(one) for one in chosen if one in series)]) if name in series else (name,)


def measure_table(job: Job, names: Sequence[str], arguments: argparse.Namespace, results: Measurements) -> None:
    all_series = list(dict.fromkeys(series_of(name, names) for name in names))
    all_workloads = [WORKLOADS[name] for series in all_series for name in series]
    sums = in_new_process(column_sums.work_out, job, list({workload.change for workload in all_workloads}))
    with common.temporary_warehouse() as root:
        sources = in_new_process(write_sources, job, all_workloads, root.scratch("sources"))
        for series in all_series:
            workloads = [WORKLOADS[name] for name in series]
            first, by_engine = workloads[0], defaultdict(list)
            for engine_name in first.engines(arguments.engines) * (arguments.rounds if first.mode == MOR else 1):
                folder = "serac" if engine_name == "datafusion" else engine_name
                warehouse = Warehouse(root.path / (f"new-{folder}" if first.action == "load" else folder))
                engine = (RUNNING_ENGINES if arguments.running else ENGINES)[engine_name](job, warehouse, first.mode)
                try:
                    if first.action != "load" and not engine.folder.exists():
                        in_new_process(load, ENGINES[folder](job, warehouse, first.mode))
                    # Otherwise a peer's unsynced files would be written out during Serac's syncs.
                    os.sync()
                    by_engine[engine_name].append(in_new_process(measure, engine, workloads, sources, sums))
                except Exception as error:
                    by_engine[engine_name].append([Measurement(0, [], 0, errors=[str(error)])] * len(series))
            for at, name in enumerate(series):
                for engine_name, rounds in by_engine.items():
                    its = sorted((one[at] for one in rounds), key=lambda result: result.seconds)
                    record(
                        results,
                        name,
                        engine_name,
                        next((result for result in its if result.errors), its[len(its) // 2]),
                    )


def measure_tpch(scale: float, engines: Sequence[str], results: Measurements) -> None:
    runs: dict[str, list[Run]] = {engine: [] for engine in engines}
    errors = []
    with common.temporary_warehouse() as warehouse:
        try:
            for query, by_engine in tpch.run_queries(warehouse, scale, engines):
                report(f"  {query} " + "".join(f"  {name} {run.seconds:6.2f} s" for name, run in by_engine.items()))
                if not tpch.agree(list(by_engine.values())):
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
    line = f"{WORKLOADS[name].title:26} {engine:10} {result.seconds:7.3f} s  peak {result.peak_bytes / MIB:5.0f} MiB"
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
        line = f"{self.workload:26} {self.ratio:5.2f} x {peer:14} {verdict(self.ratio <= self.goal, str(self.goal)):20}"
        if self.size_ratio:
            line += f" size {self.size_ratio:.3f} x {verdict(self.size_ratio <= SIZE_GOAL, str(SIZE_GOAL))}"
        return line.rstrip()


def peer_of(name: str, results: Measurements) -> str:
    peers = {engine: result.seconds for engine, result in results.get(name, {}).items() if engine != "serac"}
    takes_faster = name == "load" or common.latency()
    return min(peers, key=lambda engine: peers[engine]) if takes_faster and peers else WORKLOADS[name].peer


def ratios_of(results: Measurements, least_goal: float) -> list[Ratio]:
    goals = {name: LATENCY_GOAL if common.latency() else max(own.goal, least_goal) for name, own in WORKLOADS.items()}
    pairs, ratios = [(name, name, peer_of(name, results), goal) for name, goal in goals.items()], []
    pairs += [] if common.latency() else [("scan-deleted", "scan", "serac", DELETED_SCAN_GOAL)]
    for name, peer_name, peer, goal in pairs:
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
    parser.add_argument("--running", action="store_true", help="time Serac in a process that has started (Linux)")
    parser.add_argument("--json", type=Path, default=common.DATA / "peers.json", help="default: %(default)s")
    parser.add_argument("--chart", type=Path, default=common.DATA / "peers.svg", help="default: %(default)s")
    parser.add_argument("--latency", type=float, metavar="MS", help="keep the tables on S3, this far away")
    arguments = parser.parse_args()
    with common.slow_store(arguments.latency / 1000) if arguments.latency else nullcontext():
        compare(arguments)


def compare(arguments: argparse.Namespace) -> None:
    is_lineitem = arguments.data == "lineitem"
    has_tpch = is_lineitem and not arguments.latency
    names = arguments.workloads or [name for name in WORKLOADS if has_tpch or name != "tpch"]
    arguments.engines = [name for name in arguments.engines if not (arguments.latency and name == "datafusion")]

    results: Measurements = {}
    if on_table := [name for name in names if name != "tpch"]:
        measure_table(JOBS[arguments.data](arguments.scale), on_table, arguments, results)
    if "tpch" in names and (engines := WORKLOADS["tpch"].engines(arguments.engines)):
        measure_tpch(arguments.scale, engines, results)

    ratios = ratios_of(results, 0 if is_lineitem else SMALL_TABLE_GOAL)
    report("\n".join(["", *map(str, ratios)]))
    summary = {
        "data": f"TPC-H lineitem at scale {arguments.scale:g}" if is_lineitem else "nycflights13",
        "platform": platform.platform(),
        "cores": os.cpu_count(),
        "latency_seconds": common.latency(),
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
