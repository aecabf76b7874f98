"""Deletes a share of lineitem and scans the rest ten times, in mode auto and in both fixed modes.

With `--patterns scattered` and other `--shares`, the fixed modes' totals show where they break even.
"""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import common
from common import FIXED_MODES, HINT, Warehouse, report, restored, set_mode, verdict

SCANS = 10
GOAL = 1.15
# The files are in order of l_orderkey, and l_partkey is random.
PATTERN_COLUMNS = {"scattered": "l_partkey", "contiguous": "l_orderkey"}


@dataclass(frozen=True)
class Outcome:
    delete_seconds: float
    scan_seconds: float
    deleted_rows: int
    answer: str
    file_changes: str

    @property
    def seconds(self) -> float:
        return self.delete_seconds + self.scan_seconds


def last_file_changes(table: Path) -> str:
    version = (table / HINT).read_text().strip()
    summary = json.loads((table / f"metadata/v{version}.metadata.json").read_text())["snapshots"][-1]["summary"]
    counts = (summary.get(key, 0) for key in ("deleted-data-files", "added-data-files", "added-delete-files"))
    return "-{} +{} data, +{} delete".format(*counts)


def measure(warehouse: Warehouse, mode: str, predicate: str) -> Outcome:
    with restored(warehouse.folder("t")):
        delete = warehouse.run(set_mode(mode), f"DELETE FROM t WHERE {predicate}")
        scans = warehouse.run(*[common.LINEITEM_SCAN] * SCANS)
        changes = last_file_changes(warehouse.folder("t"))
    return Outcome(delete.seconds, scans.seconds, delete.number("count"), scans.output, changes)


def compare_modes(warehouse: Warehouse, label: str, predicate: str, repeats: int) -> float:
    """Returns the time of auto over that of the better fixed mode."""
    outcomes = {}
    for mode in ("auto", *FIXED_MODES):
        best = min((measure(warehouse, mode, predicate) for _ in range(repeats)), key=lambda outcome: outcome.seconds)
        outcomes[mode] = best
        report(
            f"{label:18} {mode:14} delete {best.delete_seconds:5.2f} s  scans {best.scan_seconds:5.2f} s  "
            f"total {best.seconds:5.2f} s  {best.deleted_rows:,} rows; files {best.file_changes}"
        )
    if len({(outcome.deleted_rows, outcome.answer) for outcome in outcomes.values()}) > 1:
        sys.exit(f"the modes give different answers after deleting {predicate}")
    ratio = outcomes["auto"].seconds / min(outcomes[mode].seconds for mode in FIXED_MODES)
    report(f"{label:18} auto over the better fixed mode: {ratio:.2f}")
    return ratio


def main() -> None:
    parser = common.argument_parser(__doc__, scale=1)
    parser.add_argument("--shares", nargs="+", type=float, default=[0.01, 1, 30, 90], help="in percent")
    parser.add_argument("--patterns", nargs="+", choices=list(PATTERN_COLUMNS), default=list(PATTERN_COLUMNS))
    parser.add_argument("--repeats", type=int, default=1, help="keep the fastest of this many runs")
    arguments = parser.parse_args()

    ratios = []
    with common.temporary_warehouse() as warehouse:
        warehouse.load_parts("t", common.lineitem(arguments.scale))
        report(f"lineitem at scale {arguments.scale:g}, {len(warehouse.data_files('t'))} files")
        for pattern in arguments.patterns:
            column = PATTERN_COLUMNS[pattern]
            largest = warehouse.run(f"SELECT max({column}) AS largest FROM t").number("largest")
            for share in arguments.shares:
                width = max(1, round(largest * share / 100))
                # Starts inside a file, as a range that a user picks would.
                start = (largest - width) * 3 // 10
                predicate = f"{column} > {start} AND {column} <= {start + width}"
                ratios.append(compare_modes(warehouse, f"{pattern} {share:g}%", predicate, arguments.repeats))
    report(f"worst case: {max(ratios):.2f} {verdict(max(ratios) <= GOAL, str(GOAL))}")


if __name__ == "__main__":
    main()
