"""The footer functions, against DuckDB's and pyarrow's reading of the same files."""

import os
import struct
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from engines import ROOT, bag

OURS = ROOT / "tests/fixtures/parquet"
# Files of apache/parquet-testing, which are not part of this repository.
THEIRS = Path(os.environ.get("PARQUET_TESTING", ROOT.parent / "shared/fixtures/parquet-testing"))
ABSENT = pytest.param(THEIRS, marks=pytest.mark.skip(reason="set PARQUET_TESTING to a folder of its files"))
FILES = [OURS / "false-bounds.parquet", *(sorted(THEIRS.glob("*.parquet")) or [ABSENT])]
each_file = pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)


def parse(text, physical_type, like):
    match physical_type:
        case "BOOLEAN":
            return {"true": True, "false": False}[text]
        case "INT32" | "INT64":
            return int(text)
        case "FLOAT":
            return struct.unpack("f", struct.pack("f", float(text)))[0]
        case "DOUBLE":
            return float(text)
    return text.encode() if text.encode() == like else bytes.fromhex(text.removeprefix("0x"))


def shown(bound):
    """Whether DuckDB would show the bound: it hides NaN."""
    return f"{bound} IS NOT NULL AND ({bound}_logical IS DISTINCT FROM 'NaN')"


@each_file
def test_counts_agree_with_duckdb(lake, duck, path):
    ours = lake.run(
        f"""SELECT row_group, "column", path, physical_type, num_values, null_count, distinct_count,
                   {shown("min")} AS has_min, {shown("max")} AS has_max
            FROM column_statistics('{path}')"""
    )
    theirs = duck.sql(
        f"""SELECT row_group_id + 1, column_id + 1, replace(path_in_schema, ', ', '.'), type, num_values,
                   stats_null_count, stats_distinct_count,
                   coalesce(stats_min_value, stats_min) IS NOT NULL, coalesce(stats_max_value, stats_max) IS NOT NULL
            FROM parquet_metadata('{path}') ORDER BY ALL"""
    )
    assert [tuple(row.values()) for row in ours] == theirs.fetchall()


@each_file
def test_bounds_agree_with_pyarrow(lake, path):
    footer = pq.read_metadata(path)
    for row in lake.run(f"SELECT * FROM column_statistics('{path}')"):
        theirs = footer.row_group(row["row_group"] - 1).column(row["column"] - 1).statistics
        # pyarrow hides the bounds of writers and sort orders that it distrusts.
        if theirs is not None and theirs.has_min_max:
            raw = [theirs.min_raw, theirs.max_raw]
            ours = [
                parse(row[side], row["physical_type"], like) for side, like in zip(("min", "max"), raw, strict=True)
            ]
            assert bag([ours]) == bag([raw]), row


@each_file
def test_row_groups_and_chunks_agree_with_pyarrow(lake, path):
    footer = pq.read_metadata(path)
    counts = lake.run(*(f"SELECT count(*) AS n FROM {name}('{path}')" for name in ("row_groups", "column_chunks")))
    assert counts == [{"n": footer.num_row_groups}, {"n": footer.num_row_groups * footer.num_columns}]


@pytest.mark.parametrize("path", [*FILES, OURS / "wrong-width.parquet"], ids=lambda path: path.stem)
def test_verify_statistics_never_panics(lake, path):
    result = lake.shell(f"SELECT * FROM verify_statistics('{path}')")
    assert result.returncode == 0 or path.name in result.stderr


def test_bound_of_the_wrong_width_is_null(lake):
    rows = lake.run(f"SELECT min, max FROM column_statistics('{OURS}/wrong-width.parquet') WHERE path = 'n'")
    assert [tuple(row.values()) for row in rows] == [("1", "25"), (None, "50"), ("51", None), ("76", "100")]


def test_false_bound_is_found(lake):
    rows = lake.run(
        f"SELECT row_group, statistic, claimed, actual FROM verify_statistics('{OURS}/false-bounds.parquet')"
    )
    assert rows == [{"row_group": 2, "statistic": "max", "claimed": "40", "actual": "50"}]
