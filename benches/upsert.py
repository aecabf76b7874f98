"""The Python package: an upsert beside PyIceberg's and delta-rs's, and a stream that is larger than the memory limit.

Install the package first, with `pip install ./python`.
"""

import resource
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import common
import datafusion_serac
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from common import MIB, report, verdict

KEYS = ["l_orderkey", "l_linenumber"]
REPEATS = 3
# An engine makes a table of the files in a folder. It gives an upsert, which returns the rows updated and inserted.
Upsert = Callable[[pa.Table], tuple[int, int]]


def schema_of(part: Path) -> pa.Schema:
    """Without string views, which many of pyarrow's kernels refuse."""
    fields = pq.read_schema(part)
    return pa.schema(field.with_type(pa.string()) if field.type == pa.string_view() else field for field in fields)


def read(part: Path) -> pa.Table:
    return pq.read_table(part).cast(schema_of(part))


def serac(folder: Path, parts: list[Path]) -> Upsert:
    table = datafusion_serac.connect(folder, progress=False).create_table("t", schema=schema_of(parts[0]))
    for part in parts:
        table.append(read(part))

    def upsert(batch: pa.Table) -> tuple[int, int]:
        done = table.upsert(batch, on=KEYS)
        return done.rows_updated, done.rows_inserted

    return upsert


def delta_rs(folder: Path, parts: list[Path]) -> Upsert:
    import deltalake

    for part in parts:
        deltalake.write_deltalake(folder, read(part), mode="append")

    def upsert(batch: pa.Table) -> tuple[int, int]:
        merger = deltalake.DeltaTable(folder).merge(batch, " AND ".join(f"t.{key} = s.{key}" for key in KEYS), "s", "t")
        done = merger.when_matched_update_all().when_not_matched_insert_all().execute()
        return done["num_target_rows_updated"], done["num_target_rows_inserted"]

    return upsert


def pyiceberg(folder: Path, parts: list[Path]) -> Upsert:
    from pyiceberg.catalog.sql import SqlCatalog

    catalog = SqlCatalog("bench", uri=f"sqlite:///{folder}/catalog.db", warehouse=folder.as_uri())
    catalog.create_namespace("s")
    table = catalog.create_table("s.t", schema_of(parts[0]))
    for part in parts:
        table.append(read(part))

    def upsert(batch: pa.Table) -> tuple[int, int]:
        done = table.upsert(batch, join_cols=KEYS)
        return done.rows_updated, done.rows_inserted

    return upsert


def batch_of(parts: list[Path], rows: int) -> pa.Table:
    """Rows from all over the table, each with another comment. Every second one has a new key."""
    whole = pa.concat_tables(read(part) for part in parts)
    batch = whole.take(pa.array(range(0, len(whole), len(whole) // rows)[:rows]))
    is_new = pa.array([row % 2 == 1 for row in range(rows)])
    changes = {
        "l_orderkey": pc.if_else(is_new, pc.add(batch["l_orderkey"], 1 << 40), batch["l_orderkey"]),
        "l_comment": pa.repeat("changed", rows),
    }
    return pa.table([changes.get(name, batch[name]) for name in batch.column_names], schema=batch.schema)


def seconds_of(engine: Callable[[Path, list[Path]], Upsert], parts: list[Path], batch: pa.Table, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        with common.temporary_warehouse() as warehouse:
            upsert = engine(warehouse.path, parts)
            started = time.perf_counter()
            counts = upsert(batch)
            times.append(time.perf_counter() - started)
        if counts != ((len(batch) + 1) // 2, len(batch) // 2):
            raise SystemExit(f"{engine.__name__} updated and inserted {counts} of {len(batch)} rows")
    return statistics.median(times)


def stream(part: Path, gigabytes: float, limit: int) -> tuple[int, float, int]:
    """The bytes that went in, the seconds, and the peak of this process."""
    first = next(pq.ParquetFile(part).iter_batches(65_536)).cast(schema_of(part))
    count = round(gigabytes * 1e9 / first.nbytes) + 1

    def batches() -> Iterator[Any]:
        # Copies, so that holding them would show.
        return (first.take(pa.arange(0, len(first))) for _ in range(count))

    with common.temporary_warehouse() as warehouse:
        lake = datafusion_serac.connect(warehouse.path, memory_limit=limit, progress=False)
        table, started = lake.create_table("t", schema=first.schema), time.perf_counter()
        done = table.append(pa.RecordBatchReader.from_batches(first.schema, batches()))
        seconds = time.perf_counter() - started
    if done.rows_inserted != count * len(first):
        raise SystemExit(f"{done.rows_inserted} of {count * len(first)} rows arrived")
    return count * first.nbytes, seconds, common.peak_bytes(resource.getrusage(resource.RUSAGE_SELF))


def main() -> None:
    parser = common.argument_parser(__doc__, scale=1)
    parser.add_argument("--pyiceberg-rows", type=int, default=5000, help="its batch; 0 for none (default: %(default)s)")
    parser.add_argument("--gigabytes", type=float, default=10, help="of the stream; 0 for none (default: %(default)s)")
    arguments = parser.parse_args()
    parts = common.parts_in(common.lineitem(arguments.scale))
    if arguments.gigabytes:
        limit = 1024 * MIB
        size, seconds, peak = common.in_new_process(stream, parts[0], arguments.gigabytes, limit)
        goal = verdict(peak <= limit, f"{limit // MIB} MiB")
        report(f"stream of {size / 1e9:.1f} GB: {seconds:.1f} s, peak {peak // MIB} MiB {goal}")
    one_percent = sum(pq.read_metadata(part).num_rows for part in parts) // 100
    peers = [(delta_rs, one_percent, REPEATS, 0.5), (pyiceberg, arguments.pyiceberg_rows, 1, 0.02)]
    for peer, rows, repeats, most in peers:
        if rows:
            batch = batch_of(parts, rows)
            own, other = seconds_of(serac, parts, batch, REPEATS), seconds_of(peer, parts, batch, repeats)
            goal = verdict(own <= most * other, f"{most}")
            report(f"{rows} rows: Serac {own:.2f} s, {peer.__name__} {other:.2f} s, ratio {own / other:.3f} {goal}")


if __name__ == "__main__":
    main()
