"""Each file of apache/parquet-testing loads into a table and reads back as pyarrow reads it."""

from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from engines import bag
from test_footers import ABSENT, THEIRS

# The last time in int96_from_spark is 290000-12-30T23:00Z, which pyarrow misreads. 400 years have 146,097 days.
FAR_SECONDS = int(datetime(2000, 12, 30, 23, tzinfo=UTC).timestamp()) + 720 * 146_097 * 86_400


def without_timestamps(kind):
    """The type with microseconds in place of timestamps, since a datetime ends with the year 9999."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(without_timestamps(field.type)) for field in kind])
    return pa.int64() if kind == pa.timestamp("us", getattr(kind, "tz", None)) else kind


def rows(table):
    columns = [column.cast(without_timestamps(column.type)) for column in table.columns]
    return table.column_names, bag(pa.table(columns, names=table.column_names))


@pytest.mark.parametrize("path", sorted(THEIRS.glob("*.parquet")) or [ABSENT], ids=lambda path: path.stem)
def test_file_reads_back_equal(lake, path):
    lake.run(f"CREATE TABLE t AS SELECT * FROM '{path}'")
    expected = pq.ParquetFile(path, coerce_int96_timestamp_unit="us").read()
    if path.stem == "int96_from_spark":
        expected = pa.table({"a": [*expected["a"].cast(pa.int64()).to_pylist()[:-1], FAR_SECONDS * 10**6]})
    for reader in ("serac", "duckdb"):
        assert rows(lake.read(reader)) == rows(expected), reader
