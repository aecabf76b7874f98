"""Runs OPTIMIZE FULL on lineitem, or a write into many partitions, under a memory limit.

A child's peak resident memory starts at its parent's, so this script imports no large library.
"""

import re
import sys
from pathlib import Path

import common
from common import MIB, Run, Warehouse, create_table, report, total_size, verdict

FILE_SIZE = 12 * MIB
SPILL_GOAL = 3
# The goal for peak resident memory, in MiB, under each limit that has one.
PEAK_GOALS = {"256M": 512, "1G": 1536}
# DataFusion rounds large counts and sizes.
UNITS = {"": 1, "K": 10**3, "M": 10**6, "B": 10**9, "T": 10**12, "KB": 2**10, "MB": 2**20, "GB": 2**30, "TB": 2**40}


def spilled_bytes(plan: str) -> float:
    match = re.search(r"bytes_spilled=([\d.]+) ?([A-Z]*)", plan)
    if match is None:
        sys.exit(f"the plan has no bytes_spilled:\n{plan}")
    return float(match[1]) * UNITS[match[2]]


def report_run(what: str, run: Run, limit: str) -> None:
    peak, goal = run.peak_bytes / MIB, PEAK_GOALS.get(limit)
    judged = f" {verdict(peak < goal, f'{goal} MiB')}" if goal else ""
    report(f"{what} under {limit}: {run.seconds:.1f} s, peak {peak:.0f} MiB resident{judged}")


def require_same_rows(warehouse: Warehouse, source: Path) -> None:
    ours, theirs = (
        warehouse.run(f"SELECT count(*), sum(l_orderkey), sum(l_extendedprice) FROM {table}").rows
        for table in ("t", f"'{source}'")
    )
    if ours != theirs:
        sys.exit(f"the table gives {ours}, and its source {theirs}")


def optimize(warehouse: Warehouse, source: Path, limit: str) -> None:
    warehouse.run(
        create_table("t", f"SELECT * FROM '{source}'", file_size=FILE_SIZE),
        f"ALTER TABLE t CLUSTER BY ({', '.join(common.LINEITEM_KEYS)})",
    )
    size = total_size(warehouse.data_files("t"))
    report(f"loaded {size / MIB:.0f} MiB")
    run = warehouse.run("EXPLAIN ANALYZE OPTIMIZE t FULL", limit=limit)
    report_run("OPTIMIZE FULL", run, limit)
    spilled = spilled_bytes(run.output)
    goal = verdict(spilled <= SPILL_GOAL * size, str(SPILL_GOAL))
    report(f"spilled {spilled / MIB:.0f} MiB, {spilled / size:.2f} times the table's size {goal}")


def write_partitions(warehouse: Warehouse, source: Path, limit: str, partitions: int) -> None:
    # Every input batch holds rows of thousands of partitions.
    query = f"SELECT *, (l_orderkey + l_partkey) % {partitions} AS part FROM '{source}'"
    run = warehouse.run(f"CREATE TABLE t PARTITIONED BY (part) AS {query}", limit=limit)
    report_run(f"write into {partitions:,} partitions", run, limit)
    report(f"wrote {len(warehouse.data_files('t')):,} files")


def main() -> None:
    parser = common.argument_parser(__doc__, scale=1)
    parser.add_argument("--limit", help="the shell's -m (default: 256M, or 1G from scale 10)")
    parser.add_argument(
        "--partitions", type=int, nargs="?", const=10_000, help="write into this many partitions (10,000) instead"
    )
    arguments = parser.parse_args()
    limit = arguments.limit or ("1G" if arguments.scale >= 10 else "256M")
    source = common.lineitem(arguments.scale)
    with common.temporary_warehouse() as warehouse:
        if arguments.partitions:
            write_partitions(warehouse, source, limit, arguments.partitions)
        else:
            optimize(warehouse, source, limit)
        require_same_rows(warehouse, source)


if __name__ == "__main__":
    main()
