"""Draws the flights' files as two panels of `serac plot`: before and after clustering, or with --auto before
and after CLUSTER BY AUTO."""

import subprocess
from pathlib import Path
from random import Random

import common
import pyarrow as pa
import pyarrow.parquet as pq

COLUMNS = "distance,dep_time"
AUTO_COLUMNS = "dep_time,dep_delay"
FILES = 24
PANEL_WIDTH, PANEL_HEIGHT = 640, 580


def panel(warehouse: common.Warehouse, table: str, left: int, *options: str | Path) -> str:
    file = warehouse.scratch("panels") / f"{table}.svg"
    subprocess.run([common.SERAC, "plot", "-w", warehouse.path, table, *options, "-o", file], check=True)
    return f'<g transform="translate({left})">\n{file.read_text()}</g>\n'


def by_curve(warehouse: common.Warehouse) -> str:
    warehouse.load_parts("before", common.flights())
    size = common.total_size(warehouse.data_files("before")) // FILES
    warehouse.run(common.create_table("after", "SELECT * FROM before", COLUMNS.split(","), size))
    options = "--columns", COLUMNS
    return panel(warehouse, "before", 0, *options) + panel(warehouse, "after", PANEL_WIDTH, *options)


def by_queries(warehouse: common.Warehouse) -> str:
    """The queries look for long delays on any day, and for the flights of a few minutes that left on time."""
    random, log = Random(0), warehouse.scratch("logs") / "log.parquet"
    starts = [random.randrange(6, 22) * 100 for _ in range(12)]
    texts = [f"dep_delay > {random.randint(90, 150)}" for _ in starts]
    texts += [f"dep_time BETWEEN {start + 10} AND {start + 25} AND dep_delay <= 0" for start in set(starts)]
    pq.write_table(pa.table({"query_text": texts}), log)
    rows, size = f"SELECT * FROM '{common.flights()}'", warehouse.file_size(common.flights(), 336_776 // FILES)
    warehouse.run(*(common.create_table(name, rows, AUTO_COLUMNS.split(","), size) for name in ("curve", "auto")))
    warehouse.run(f"ALTER TABLE auto CLUSTER BY AUTO FROM '{log}'", "OPTIMIZE auto FULL")
    options = "--columns", AUTO_COLUMNS, "--queries", log
    return panel(warehouse, "curve", 0, *options) + panel(warehouse, "auto", PANEL_WIDTH, *options)


def main() -> None:
    parser = common.argument_parser(__doc__)
    parser.add_argument("svg", type=Path)
    parser.add_argument("--auto", action="store_true")
    arguments = parser.parse_args()
    with common.temporary_warehouse() as warehouse:
        panels = by_queries(warehouse) if arguments.auto else by_curve(warehouse)
    box = f'viewBox="0 0 {2 * PANEL_WIDTH} {PANEL_HEIGHT}"'
    arguments.svg.write_text(f'<svg xmlns="http://www.w3.org/2000/svg" {box}>\n{panels}</svg>\n')


if __name__ == "__main__":
    main()
