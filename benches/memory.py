"""Runs OPTIMIZE FULL, a MERGE of lineitem into itself, and writes of many partitions or columns, under a memory limit.

`--scale 1 10 --cases optimize` also compares the times at the two scales.

A child's peak resident memory starts at its parent's, so this script imports no large library.
"""

import re
import sys
from itertools import pairwise
from pathlib import Path

import common
from common import MIB, Run, ShellError, Warehouse, create_table, report, total_size, verdict

FILE_SIZE = 12 * MIB
SPILL_GOAL = 3
# Ten times the data may take 13 times as long.
GROWTH_GOAL = 1.3
# A MERGE under the limit, over the same with none.
MERGE_GOAL = 2.5
WIDE_COLUMNS, WIDE_ROWS = 1000, 200_000
TINY_LIMIT = "64K"
CASES = ["optimize", "too-small", "partitions", "merge", "wide"]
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


def load(warehouse: Warehouse, source: Path) -> None:
    warehouse.run(
        create_table("t", f"SELECT * FROM '{source}'", file_size=FILE_SIZE),
        f"ALTER TABLE t CLUSTER BY ({', '.join(common.LINEITEM_KEYS)})",
    )


def optimize_with_too_little(warehouse: Warehouse) -> None:
    files = {file for file in warehouse.folder("t").rglob("*") if file.is_file()}
    try:
        warehouse.run("OPTIMIZE t FULL", limit=TINY_LIMIT)
    except ShellError as error:
        is_unchanged = files == {file for file in warehouse.folder("t").rglob("*") if file.is_file()}
        report(f"OPTIMIZE FULL under {TINY_LIMIT} fails {verdict(is_unchanged, 'an unchanged table')}: {error}")
    else:
        report(f"OPTIMIZE FULL under {TINY_LIMIT} succeeds {verdict(False, 'an error')}")


def optimize(warehouse: Warehouse, limit: str) -> float:
    """Returns the seconds."""
    size = total_size(warehouse.data_files("t"))
    report(f"loaded {size / MIB:.0f} MiB")
    run = warehouse.run("EXPLAIN ANALYZE OPTIMIZE t FULL", limit=limit)
    report_run("OPTIMIZE FULL", run, limit)
    spilled = spilled_bytes(run.output)
    goal = verdict(spilled <= SPILL_GOAL * size, str(SPILL_GOAL))
    report(f"spilled {spilled / MIB:.0f} MiB, {spilled / size:.2f} times the table's size {goal}")
    return run.seconds


def write_partitions(warehouse: Warehouse, source: Path, limit: str, partitions: int) -> None:
    # Every input batch holds rows of thousands of partitions.
    query = f"SELECT *, (l_orderkey + l_partkey) % {partitions} AS part FROM '{source}'"
    run = warehouse.run(f"CREATE TABLE t PARTITIONED BY (part) AS {query}", limit=limit)
    report_run(f"write into {partitions:,} partitions", run, limit)
    report(f"wrote {len(warehouse.data_files('t')):,} files")


def merge_into_itself(warehouse: Warehouse, source: Path, limit: str, is_compared: bool) -> None:
    warehouse.load_parts("t", source)
    merge = f"""MERGE INTO t USING '{source}' AS s ON t.l_orderkey = s.l_orderkey AND t.l_linenumber = s.l_linenumber
        WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"""
    for mode in common.FIXED_MODES:
        with common.restored(warehouse.folder("t")):
            run = warehouse.run(common.set_mode(mode), merge, limit=limit)
            require_same_rows(warehouse, source)
        report_run(f"MERGE into itself, {mode},", run, limit)
        if is_compared:
            with common.restored(warehouse.folder("t")):
                ratio = run.seconds / warehouse.run(common.set_mode(mode), merge).seconds
            report(f"{ratio:.2f} times as long as with no limit {verdict(ratio <= MERGE_GOAL, str(MERGE_GOAL))}")


def write_wide(warehouse: Warehouse, limit: str) -> None:
    columns = ", ".join(f"value * {7919 + at} % {1000 + 97 * at} AS c{at}" for at in range(WIDE_COLUMNS))
    computed = warehouse.run(create_table("t", f"SELECT {columns} FROM range({WIDE_ROWS})"), limit=limit)
    report_run(f"write of {WIDE_COLUMNS:,} computed columns", computed, limit)
    report_run("copy of that table", warehouse.run(create_table("u", "SELECT * FROM t"), limit=limit), limit)


def main() -> None:
    parser = common.argument_parser(__doc__)
    parser.add_argument("--scale", nargs="+", type=float, default=[1], help="TPC-H scale factors (default: 1)")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--limit", help="the shell's -m (default: 256M, or 1G from scale 10)")
    parser.add_argument("--partitions", type=int, default=10_000)
    arguments = parser.parse_args()
    seconds = {}
    for scale in arguments.scale:
        report(f"lineitem at scale {scale:g}")
        source, limit = common.lineitem(scale), arguments.limit or ("1G" if scale >= 10 else "256M")
        if {"optimize", "too-small"} & set(arguments.cases):
            with common.temporary_warehouse() as warehouse:
                load(warehouse, source)
                if "too-small" in arguments.cases:
                    optimize_with_too_little(warehouse)
                if "optimize" in arguments.cases:
                    seconds[scale] = optimize(warehouse, limit)
                require_same_rows(warehouse, source)
        if "partitions" in arguments.cases:
            with common.temporary_warehouse() as warehouse:
                write_partitions(warehouse, source, limit, arguments.partitions)
                require_same_rows(warehouse, source)
        if "merge" in arguments.cases:
            with common.temporary_warehouse() as warehouse:
                merge_into_itself(warehouse, source, limit, is_compared=scale < 10)
    if "wide" in arguments.cases:
        with common.temporary_warehouse() as warehouse:
            write_wide(warehouse, arguments.limit or "256M")
    for small, large in pairwise(sorted(seconds)):
        growth, goal = seconds[large] / seconds[small], GROWTH_GOAL * large / small
        report(f"scale {large:g} takes {growth:.1f} times as long as {small:g} {verdict(growth <= goal, f'{goal:g}')}")


if __name__ == "__main__":
    main()
