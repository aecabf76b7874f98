"""Scores Serac's default layout against Delta Lake's recipe at the same file count.

The recipe is simulated here, with no code of Serac's: the Hilbert index of 1,000 range ids a column,
cut into equal files. score.py defines the score; a ratio below 1 means that Serac reads fewer rows.
"""

import statistics
from collections.abc import Callable, Sequence
from pathlib import Path

import common
import numpy as np
import pyarrow.parquet as pq
from common import create_table, report, verdict
from score import NULL, Column, Integers, Scorer

RANGES = 1000
# With fewer rows, a file is mostly its footer.
FEWEST_ROWS_PER_FILE = 300
SCORE_GOAL = 0.75
SIZE_TOLERANCE = 0.25
SIZE_GOAL = 0.9

# Each data set's folder, given the TPC-H scale, and its clustering columns.
DATA_SETS: dict[str, tuple[Callable[[float], Path], Sequence[str]]] = {
    "flights": (lambda _: common.flights(), common.FLIGHTS_KEYS),
    "diamonds": (lambda _: common.r_data_set("ggplot2", "diamonds"), ("carat", "color", "depth", "price")),
    "movielens": (lambda _: common.r_data_set("dslabs", "movielens"), ("userid", "movieid")),
    "police-stops": (lambda _: common.r_data_set("carData", "MplsStops"), ("lat", "long", "date")),
    "lineitem": (common.lineitem, common.LINEITEM_KEYS),
}


def range_ids(column: Column) -> Integers:
    """Upper-inclusive ranges of about equal row count. NULL is not counted and gets 0."""
    steps = np.arange(1, RANGES)
    quantiles = np.searchsorted(column.rows_up_to, steps * column.rows_up_to[-1] / RANGES)
    # As in Spark, a bound that would repeat the one before moves on to the next value.
    bounds = np.maximum.accumulate(quantiles - steps) + steps
    ids = np.searchsorted(bounds, np.arange(len(column.counts)))
    return np.where(column.codes == NULL, 0, ids[column.codes])


def hilbert_index(bits: int, coordinates: Sequence[Integers]) -> Integers:
    """Butz's curve in the entry-and-direction form of Hamilton's "Compact Hilbert Indices", for up to 8 columns."""
    n = len(coordinates)
    mask = (1 << n) - 1

    def gray(word: int) -> int:
        return word ^ (word >> 1)

    def trailing_ones(word: int) -> int:
        return (word ^ (word + 1)).bit_length() - 1

    digits = range(1, 1 << n)
    digit_of_gray = np.argsort([gray(digit) for digit in range(1 << n)])
    entries = np.array([0, *(gray((digit - 1) & ~1) for digit in digits)], np.uint16)
    turns = np.array([0, *(trailing_ones(digit if digit % 2 else digit - 1) for digit in digits)], np.uint16)

    index = np.zeros(len(coordinates[0]), np.int64)
    entry, rotation = np.zeros((2, len(index)), np.uint16)
    for bit in reversed(range(bits)):
        word = np.zeros_like(entry)
        for coordinate in coordinates:
            word = word << 1 | (coordinate >> bit & 1).astype(np.uint16)
        word ^= entry
        digit = digit_of_gray[(word >> rotation | word << (n - rotation)) & mask]
        entry ^= (entries[digit] << rotation | entries[digit] >> (n - rotation)) & mask
        rotation = (rotation + turns[digit] + 1) % n
        index = index << n | digit
    return index


def recipe_order(columns: Sequence[Column]) -> Integers:
    return np.argsort(hilbert_index(RANGES.bit_length(), [range_ids(column) for column in columns]), kind="stable")


def main() -> None:
    parser = common.argument_parser(__doc__, scale=1)
    parser.add_argument("--data", nargs="+", choices=list(DATA_SETS), default=list(DATA_SETS))
    parser.add_argument("--files", nargs="+", type=int, default=[10, 100, 1000], help="file counts to aim at")
    arguments = parser.parse_args()

    ratios: list[float] = []
    well_sized: list[bool] = []
    report(f"{'data':13} columns  files   serac  recipe  ratio  (windows  boxes)  well sized")
    for name in arguments.data:
        locate, keys = DATA_SETS[name]
        source = locate(arguments.scale)
        scorer = Scorer(pq.read_table(source, columns=list(keys)))
        order = recipe_order(scorer.columns)
        for count in arguments.files:
            if len(order) // count < FEWEST_ROWS_PER_FILE:
                report(f"{name:13} too few rows for {count} files")
                continue
            with common.temporary_warehouse() as warehouse:
                target = warehouse.file_size(source, len(order) // count)
                warehouse.run(create_table("t", f"SELECT * FROM '{source}'", keys, target))
                files = warehouse.data_files("t")
                ours = scorer.score(scorer.read_layout(files))
                fits = [abs(file.stat().st_size / target - 1) <= SIZE_TOLERANCE for file in files]
            recipe = scorer.score(scorer.cut_evenly(order, len(files)))
            ratios.append(ours.mean / recipe.mean)
            well_sized += fits
            report(
                f"{name:13} {len(keys):7} {len(files):6} {ours.mean:7.4f} {recipe.mean:7.4f} {ratios[-1]:6.2f} "
                f"{ours.windows / recipe.windows:9.2f} {ours.boxes / recipe.boxes:6.2f} {statistics.mean(fits):12.0%}"
            )
    if ratios:
        mean, share = statistics.geometric_mean(ratios), statistics.mean(well_sized)
        report(f"geometric mean of {len(ratios)} ratios: {mean:.3f} {verdict(mean <= SCORE_GOAL, str(SCORE_GOAL))}")
        goal = verdict(share >= SIZE_GOAL, str(SIZE_GOAL))
        report(f"files within {SIZE_TOLERANCE:.0%} of the target size: {share:.3f} {goal}")


if __name__ == "__main__":
    main()
