"""What the tests share, beside fixtures."""

from pathlib import Path

import pyarrow as pa

STOCK = [(1, "axe", 10), (2, "bolt", 20), (3, "cog", 30)]
STOCK_SCHEMA = pa.schema([("id", pa.int64()), ("item", pa.string()), ("n", pa.int64())])


def frame_of(*rows, schema=STOCK_SCHEMA):
    return pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema)


def rows_of(table, **options):
    """In the order of the first column, with NULL last."""
    return sorted(table.scan(**options), key=lambda row: (row[0] is None, row[0]))


def counts(report):
    return report.rows_inserted, report.rows_updated, report.rows_deleted


def folder_of(table):
    return Path(table.location.removeprefix("file://"))


def stream_of(batches, schema=STOCK_SCHEMA):
    return pa.RecordBatchReader.from_batches(schema, batches)


def batch_of(first, count, width=100):
    """Rows for `stock`, with the ids from `first` on."""
    ids = pa.array(range(first, first + count), pa.int64())
    return pa.record_batch([ids, pa.repeat("x" * width, count), ids], schema=STOCK_SCHEMA)
