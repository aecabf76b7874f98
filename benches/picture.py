"""Draws the flights' files before and after clustering, as two panels of `serac plot`."""

import subprocess
from pathlib import Path

import common

COLUMNS = "distance,dep_time"
FILES = 24
PANEL_WIDTH, PANEL_HEIGHT = 640, 580


def panel(warehouse: common.Warehouse, table: str, left: int) -> str:
    file = warehouse.scratch("panels") / f"{table}.svg"
    subprocess.run([common.SERAC, "plot", "-w", warehouse.path, table, "--columns", COLUMNS, "-o", file], check=True)
    return f'<g transform="translate({left})">\n{file.read_text()}</g>\n'


def main() -> None:
    parser = common.argument_parser(__doc__)
    parser.add_argument("svg", type=Path)
    output = parser.parse_args().svg
    with common.temporary_warehouse() as warehouse:
        warehouse.load_parts("before", common.flights())
        size = common.total_size(warehouse.data_files("before")) // FILES
        warehouse.run(common.create_table("after", "SELECT * FROM before", COLUMNS.split(","), size))
        panels = panel(warehouse, "before", 0) + panel(warehouse, "after", PANEL_WIDTH)
    box = f'viewBox="0 0 {2 * PANEL_WIDTH} {PANEL_HEIGHT}"'
    output.write_text(f'<svg xmlns="http://www.w3.org/2000/svg" {box}>\n{panels}</svg>\n')


if __name__ == "__main__":
    main()
