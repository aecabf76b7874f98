"""Times `table_changes` against the MERGE whose changes it reads, and `add_files` against PyIceberg's.

The MERGE sets one column in 1% of lineitem, by merge-on-read. Every column of the changes is read.
The added files have 100 rows and 4 columns each, in a table without partitions.
Serac is timed as a whole process, and PyIceberg inside one that has started.
"""

import statistics
import time
from pathlib import Path

import common
from common import Warehouse, report, verdict
from jobs import REPEATS, Job, lineitem_job

CHANGES_GOAL, ADD_FILES_GOAL = 2, 0.25
ROWS_IN_A_FILE = 100


def time_changes(warehouse: Warehouse, job: Job, version: int) -> None:
    warehouse.load_parts("t", job.source)
    warehouse.run(f"ALTER TABLE t SET TBLPROPERTIES ('format-version' = '{version}')")
    columns = [row[0] for row in warehouse.run("DESCRIBE t").rows]
    read = (
        f"SELECT count(*) AS changes, {', '.join(f'max({name})' for name in columns)} FROM table_changes('t', 'seen')"
    )
    merges, reads = [], []
    for k in range(REPEATS):
        source = warehouse.scratch("sources") / f"{version}-{k}.parquet"
        warehouse.run(f"COPY ({job.merge_rows('t', k)}) TO '{source}'", "ALTER TABLE t CREATE OR REPLACE TAG seen")
        merge = warehouse.run(common.set_mode("merge-on-read"), job.merge(source))
        changes = warehouse.run(read)
        assert changes.number("changes") == 2 * merge.number("count"), changes.output
        merges.append(merge.seconds)
        reads.append(changes.seconds)
    warehouse.drop("t")
    ours, merged = statistics.median(reads), statistics.median(merges)
    ratio = f"{ours / merged:.2f} {verdict(ours <= CHANGES_GOAL * merged, str(CHANGES_GOAL))}"
    report(f"table_changes, v{version}: {ours:.2f} s, the MERGE {merged:.2f} s, ratio {ratio}")


def write_files(folder: Path, count: int) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    for number in range(count):
        ids = range(number * ROWS_IN_A_FILE, (number + 1) * ROWS_IN_A_FILE)
        columns = {"id": ids, "shop": [id % 7 for id in ids], "price": [id / 4 for id in ids], "name": map(str, ids)}
        pq.write_table(pa.table({name: list(values) for name, values in columns.items()}), folder / f"{number}.parquet")


def add_with_pyiceberg(files: Path, home: Path) -> float:
    import pyarrow.parquet as pq
    from pyiceberg.catalog.sql import SqlCatalog

    catalog = SqlCatalog("bench", uri=f"sqlite:///{home}/catalog.db", warehouse=f"file://{home}")
    catalog.create_namespace("public")
    paths = [str(path) for path in common.parts_in(files)]
    table = catalog.create_table("public.t", pq.read_schema(paths[0]))
    started = time.perf_counter()
    table.add_files(paths)
    return time.perf_counter() - started


def time_add_files(warehouse: Warehouse, count: int) -> None:
    files = common.cached(f"small-files-{count}", lambda folder: common.in_new_process(write_files, folder, count))
    theirs = common.in_new_process(add_with_pyiceberg, files, warehouse.scratch("pyiceberg"))
    warehouse.run(common.create_table("t", f"SELECT * FROM '{files}/0.parquet' LIMIT 0"))
    ours = warehouse.run(f"CALL system.add_files('t', '{files}')").seconds
    assert warehouse.run("SELECT count(DISTINCT id) AS ids FROM t").number("ids") == count * ROWS_IN_A_FILE
    ratio = f"{ours / theirs:.2f} {verdict(ours <= ADD_FILES_GOAL * theirs, str(ADD_FILES_GOAL))}"
    report(f"add_files of {count:,} files: {ours:.2f} s, PyIceberg {theirs:.2f} s, ratio {ratio}")


def main() -> None:
    parser = common.argument_parser(__doc__, scale=1)
    parser.add_argument("--files", type=int, default=10_000)
    arguments = parser.parse_args()
    with common.temporary_warehouse() as warehouse:
        for version in (2, 3):
            time_changes(warehouse, lineitem_job(arguments.scale), version)
        time_add_files(warehouse, arguments.files)


if __name__ == "__main__":
    main()
