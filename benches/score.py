"""The score of a layout: the share of rows in files that min/max bounds cannot rule out.

It is averaged over two sets of queries centred on random rows. One takes a 1% rank window of one
clustering column, the other a box of 0.1% of the rank space over all of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

Integers: TypeAlias = NDArray[np.int64]

QUERIES = 2000
WINDOW_SHARE = 0.01
BOX_SHARE = 0.001
# Values are replaced by codes: their position among the column's distinct values.
NULL = -1
ABOVE_ALL = np.iinfo(np.int64).max


class Column:
    def __init__(self, values: pa.ChunkedArray) -> None:
        distinct = pc.unique(values).drop_null().sort()
        self.distinct = distinct.to_numpy(zero_copy_only=False)
        self.values = distinct.to_pylist()
        self.codes: Integers = pc.index_in(values, distinct).fill_null(NULL).to_numpy().astype(np.int64)
        self.counts = np.bincount(self.codes[self.codes != NULL])
        self.rows_up_to = np.cumsum(self.counts)

    def code_of(self, value: Any) -> int:
        return int(np.searchsorted(self.distinct, np.array(value, dtype=self.distinct.dtype)))

    def windows(self, rows: Integers, share: float, random: np.random.Generator) -> tuple[Integers, Integers]:
        """The lowest and highest code within `share` of the ranks around each row. Ties rank at random."""
        codes, total = self.codes[rows], self.rows_up_to[-1]
        ranks = self.rows_up_to[codes] - random.random(len(rows)) * self.counts[codes]
        low, high = (np.clip(ranks + side * share * total / 2, 0, total - 1) for side in (-1, 1))
        return np.searchsorted(self.rows_up_to, low, "right"), np.searchsorted(self.rows_up_to, high, "right")


@dataclass(frozen=True)
class Layout:
    """Each file's row count, and its bounds as codes, indexed by column and then file."""

    rows: Integers
    low: Integers
    high: Integers


@dataclass(frozen=True)
class Score:
    windows: float
    boxes: float

    @property
    def mean(self) -> float:
        return (self.windows + self.boxes) / 2


class Scorer:
    """Seeded queries over the clustering columns of some rows."""

    def __init__(self, keys: pa.Table) -> None:
        self.names: list[str] = keys.column_names
        self.columns = [Column(values) for values in keys.columns]
        random = np.random.default_rng(0)
        complete_rows = np.flatnonzero(np.all([column.codes != NULL for column in self.columns], axis=0))
        centres = random.choice(complete_rows, QUERIES)
        side = BOX_SHARE ** (1 / len(self.columns))
        self.windows = [column.windows(centres, WINDOW_SHARE, random) for column in self.columns]
        self.box_sides = [column.windows(centres, side, random) for column in self.columns]

    def score(self, layout: Layout) -> Score:
        def overlaps(ranges: Sequence[tuple[Integers, Integers]]) -> NDArray[np.bool_]:
            """Indexed by column, query and file."""
            return np.array(
                [
                    (low[:, None] <= file_high) & (high[:, None] >= file_low)
                    for (low, high), file_low, file_high in zip(ranges, layout.low, layout.high, strict=True)
                ]
            )

        shares = layout.rows / layout.rows.sum()
        windows = overlaps(self.windows).mean(axis=(0, 1))
        boxes = np.mean(overlaps(self.box_sides).all(axis=0), axis=0)
        return Score(float(windows @ shares), float(boxes @ shares))

    def read_layout(self, files: Sequence[Path]) -> Layout:
        """Takes the bounds from the footers, with a reader that is not Serac's."""
        rows = np.zeros(len(files), np.int64)
        low = np.full((len(self.columns), len(files)), ABOVE_ALL)
        high = np.full_like(low, NULL)
        for file, path in enumerate(files):
            footer = pq.read_metadata(path)
            rows[file] = footer.num_rows
            for axis, (name, column) in enumerate(zip(self.names, self.columns, strict=True)):
                for group in map(footer.row_group, range(footer.num_row_groups)):
                    bounds = group.column(footer.schema.names.index(name)).statistics
                    if bounds.null_count < group.num_rows:
                        low[axis, file] = min(low[axis, file], column.code_of(bounds.min))
                        high[axis, file] = max(high[axis, file], column.code_of(bounds.max))
        if rows.sum() != len(self.columns[0].codes):
            raise ValueError(f"the files hold {rows.sum()} rows, and should hold {len(self.columns[0].codes)}")
        return Layout(rows, low, high)

    def cut_evenly(self, order: Integers, files: int) -> Layout:
        """The layout of the rows in that order, in files of equal row count."""
        edges = np.arange(files + 1) * len(order) // files
        ordered = [column.codes[order] for column in self.columns]
        low = [np.minimum.reduceat(np.where(codes == NULL, ABOVE_ALL, codes), edges[:-1]) for codes in ordered]
        high = [np.maximum.reduceat(codes, edges[:-1]) for codes in ordered]
        return Layout(np.diff(edges), np.array(low), np.array(high))
