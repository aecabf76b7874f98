"""Serac's pages, page indexes, bloom filters and bounds, under each of Spark's Parquet readers."""

import math
import re

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from samples import FLAT, Column, sample_rows
from shared_table import COW, SMALL_PAGES, assert_same_rows

PLAIN = {name: column for name, column in FLAT.items() if name not in ("fix", "uid")}
PATTERNS = {
    "constant": Column("INT", pa.int32(), lambda _: 42),
    "absent": Column("STRING", pa.string(), lambda _: None),
    "rare": Column("BIGINT", pa.int64(), lambda r: -1 if r.random() < 0.98 else r.randrange(5)),
    "many": Column("INT", pa.int32(), lambda r: r.randrange(5000)),
    # Its dictionary fills up part of the way through.
    "growing": Column("STRING", pa.string(), lambda r: r.randbytes(20).hex(), ("first", "second") * 300),
    "nan_pages": Column("DOUBLE", pa.float64(), lambda r: r.random(), (1.5,) * 90 + (math.nan,) * 130),
}
BLOOM_FILTERS = {f"write.parquet.bloom-filter-enabled.column.{name}": "true" for name in PLAIN}
SMALL_DICTIONARIES = {"write.parquet.row-group-size-bytes": 120_000, "write.parquet.dict-size-bytes": 1500}
FEW, EVERY = ["i32", "txt", "growing", "nan_pages"], [*PLAIN, *PATTERNS]


@pytest.mark.parametrize(
    ("properties", "rows", "filtered"),
    [
        pytest.param(SMALL_PAGES | SMALL_DICTIONARIES | BLOOM_FILTERS, 1500, FEW, id="mixed"),
        pytest.param({}, 42_000, EVERY, id="default", marks=pytest.mark.slow),
        pytest.param(SMALL_PAGES | SMALL_DICTIONARIES, 4000, EVERY, id="small", marks=pytest.mark.slow),
        pytest.param(SMALL_PAGES | BLOOM_FILTERS, 1200, EVERY, id="bloom", marks=pytest.mark.slow),
        *(
            pytest.param({"write.parquet.compression-codec": codec}, 800, FEW[:1], id=codec, marks=pytest.mark.slow)
            for codec in ("gzip", "lz4", "snappy", "uncompressed")
        ),
    ],
)
def test_layouts(t, properties, rows, filtered):
    t.create(PLAIN | PATTERNS, 2, COW, properties=properties)
    t.insert(t.serac, range(rows))
    # The new file has copies of the other columns' chunks.
    t.update(t.serac, every=rows)
    t.check()
    by_row = t.session.read.option("vectorization-enabled", "false").table(t.name)
    assert_same_rows(t.spark_values(by_row), t.model.values(), "Java's row reader")
    t.check_filters(filtered)

    # Only Spark's own reader uses the page indexes, and checks the pages' checksums.
    files = [row["file_path"] for row in t.serac('SELECT file_path FROM "$t$files"')]
    t.session.read.option("parquet.page.verify-checksum.enabled", "true").parquet(*files).createOrReplaceTempView(
        "files"
    )
    for in_batches in ("false", "true"):
        t.session.conf.set("spark.sql.parquet.enableVectorizedReader", in_batches)
        assert_same_rows(t.spark_values("SELECT * FROM files"), t.model.values(), f"files, batches {in_batches}")
    t.check_filters(filtered, source="files")


def test_bounds_are_exact(t):
    names = ["flag", "i32", "i64", "dec9", "dec18", "dec20", "dec38", "dt", "ts", "tz", "txt"]
    t.create({name: FLAT[name] for name in names}, 2, COW, properties=SMALL_PAGES)
    t.insert(t.serac, range(300))
    t.insert(t.serac, range(300, 400))
    t.update(t.serac, every=50)
    t.delete(t.serac, every=1000)
    t.check_aggregates(names)


def test_full_bounds_of_long_text(t):
    long_text = Column("STRING", pa.string(), lambda r: "x" * 6000 + r.randbytes(4).hex())
    t.create({"txt": long_text}, 2, COW, properties={"write.metadata.metrics.default": "full"})
    t.insert(t.serac, range(15))
    t.check_aggregates(["txt"])
    t.check_filters(["txt"])


@pytest.mark.parametrize("version", [2, 3])
def test_copies_of_whole_row_updates_and_packed_files(t, version):
    t.create(PLAIN, version, COW, properties=SMALL_PAGES)
    t.insert(t.serac, range(600))
    t.insert(t.serac, range(600, 1200))
    rows = sample_rows(t.columns, range(1200)).filter(pc.field("id").isin([3, 590, 777]))
    rows = rows.set_column(1, "n", pa.array([-1] * 3, pa.int32()))
    upsert = f"MERGE INTO $t AS t USING {t.source(t.serac, rows)} AS s ON t.id = s.id WHEN MATCHED THEN UPDATE SET *"
    assert re.search(r"chunks_found_unchanged=[1-9]", str(t.serac(f"EXPLAIN ANALYZE {upsert}")))
    t.model |= {row["id"]: row for row in rows.to_pylist()}
    t.check()
    assert re.search(r"column_chunks_copied=[1-9]", str(t.serac("EXPLAIN ANALYZE OPTIMIZE $t")))
    t.check()
    t.check_filters(["n", "i32", "txt"])
