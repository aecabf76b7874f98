"""Times a point query's planning, and a one-row DELETE, on tables of many files and snapshots.

The tables are unpartitioned, so every manifest must be read. Serac is timed as a whole process, and
PyIceberg from opening the table to the end of `plan_files`. Each time is the median of a few runs.
"""

import statistics
import sys
import time
from itertools import pairwise
from pathlib import Path

import common
from common import Warehouse, in_new_process, report, verdict

# Ten times the files may take 12 times as long.
GROWTH_GOAL = 1.2
POINT = 4321
CONDITION = f"id = {POINT}"
STATEMENTS = {
    "EXPLAIN": f"EXPLAIN SELECT * FROM t WHERE {CONDITION}",
    "SELECT": f"SELECT count(*) AS count FROM t WHERE {CONDITION}",
    "DELETE": f"DELETE FROM t WHERE {CONDITION}",
}


def write_table(folder: Path, location: Path, files: int, snapshots: int) -> None:
    import synthetic_table

    synthetic_table.write(folder, location, files, snapshots, POINT)


def warehouse_of(files: int, snapshots: int) -> Warehouse:
    name = f"metadata-{files}-{snapshots}"
    warehouse = Warehouse(common.DATA / name)
    location = warehouse.folder("t")
    common.cached(
        name, lambda draft: in_new_process(write_table, Warehouse(draft).folder("t"), location, files, snapshots)
    )
    return warehouse


def time_pyiceberg(table: Path) -> float:
    # PyIceberg would import its file system inside the timed part.
    import pyiceberg.io.pyarrow
    import pyiceberg.table

    started = time.perf_counter()
    opened = pyiceberg.table.StaticTable.from_metadata(f"{table}/metadata/v1.metadata.json")
    tasks = list(opened.scan(CONDITION).plan_files())
    seconds = time.perf_counter() - started
    if len(tasks) != 1:
        sys.exit(f"PyIceberg plans {len(tasks)} files, not 1")
    return seconds


def time_serac(warehouse: Warehouse, name: str, mode: str) -> float:
    with common.restored(warehouse.folder("t")):
        run = warehouse.run(common.set_mode(mode), STATEMENTS[name])
        if name != "EXPLAIN" and run.number("count") != 1:
            sys.exit(f"{name} counts {run.number('count')} rows, not 1")
        if name == "DELETE" and warehouse.run(STATEMENTS["SELECT"]).number("count") != 0:
            sys.exit("the deleted row is still there")
    return run.seconds


def main() -> None:
    parser = common.argument_parser(__doc__)
    parser.add_argument("--files", nargs="+", type=int, default=[10_000, 100_000])
    parser.add_argument("--snapshots", type=int, default=1000)
    parser.add_argument("--mode", choices=["auto", *common.FIXED_MODES], default="auto", help="that of the DELETE")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    repeats = range(arguments.repeats)

    seconds = {}
    for files in arguments.files:
        warehouse = warehouse_of(files, arguments.snapshots)
        theirs = statistics.median(in_new_process(time_pyiceberg, warehouse.folder("t")) for _ in repeats)
        report(f"{files:,} files, {arguments.snapshots:,} snapshots: PyIceberg plans in {theirs:.3f} s")
        for name in STATEMENTS:
            ours = seconds[files, name] = statistics.median(
                time_serac(warehouse, name, arguments.mode) for _ in repeats
            )
            report(f"  {name:8} {ours:7.3f} s  {ours / theirs:5.2f} x PyIceberg {verdict(ours <= theirs, '1')}")
    for few, many in pairwise(sorted(arguments.files)):
        for name in STATEMENTS:
            growth, goal = seconds[many, name] / seconds[few, name], GROWTH_GOAL * many / few
            report(f"{name:8} {many:,} files over {few:,}: {growth:.1f} {verdict(growth <= goal, f'{goal:g}')}")


if __name__ == "__main__":
    main()
