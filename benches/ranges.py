"""Times exact range ids against DuckDB's ntile, and grouped key_statistics against array_agg(DISTINCT)."""

import statistics
import sys
import time
from pathlib import Path

import common
from common import MIB, Warehouse, create_table, report, verdict

RANGES = 1000
LIMIT = "256M"
MOST_PEAK_MIB = 512
MOST_OF_NTILE = 0.5
MOST_OF_ARRAY_AGG = 2.0
KEYS = {
    "uniform": "CAST(hash(range) >> 1 AS BIGINT)",
    "sorted": "range",
    "skewed": "CAST(exp((hash(range) >> 11) / 2 ** 53 * 40) AS BIGINT)",
    "text": "substr(md5(CAST(range AS TEXT)), 1, 12)",
}
# The number of groups, and of distinct keys in each.
GROUPINGS = [(10, 1000), (20_000, 10), (20_000, 200), (1_000_000, 4)]


def write_keys(folder: Path, key: str, rows: int) -> None:
    query = f"SELECT {key} AS k FROM range({rows})"
    common.connect_duckdb().execute(f"COPY ({query}) TO ? (COMPRESSION zstd)", [str(folder / "keys.parquet")])


def time_ntile(source: Path) -> float:
    connection, started = common.connect_duckdb(), time.perf_counter()
    ids = f"SELECT ntile({RANGES}) OVER (ORDER BY k) AS r FROM read_parquet(?)"
    connection.execute(f"SELECT r, count(*) FROM ({ids}) GROUP BY r", [str(source / "keys.parquet")]).fetchall()
    return time.perf_counter() - started


def compare_ids(warehouse: Warehouse, name: str, rows: int, rounds: int) -> None:
    source = warehouse.scratch(name)
    common.in_new_process(write_keys, source, KEYS[name], rows)
    warehouse.run(create_table(name, f"SELECT * FROM '{source}'"))
    query = f"SELECT count(*) FROM {name} GROUP BY range_partition_id(k, {RANGES})"
    runs = [(warehouse.run(query, limit=LIMIT), common.in_new_process(time_ntile, source)) for _ in range(rounds)]
    sizes = [int(row[0]) for row in runs[0][0].rows]
    if sum(sizes) != rows or (name != "skewed" and (len(sizes) != RANGES or max(sizes) - min(sizes) > 2)):
        sys.exit(f"{name}: {len(sizes)} ranges of {min(sizes)} to {max(sizes)} rows, {sum(sizes)} in all")
    own, peer = statistics.median(run.seconds for run, _ in runs), statistics.median(peer for _, peer in runs)
    peak = max(run.peak_bytes for run, _ in runs) // MIB
    report(
        f"ids, {name:8} {own:5.2f} s, ntile {peer:5.2f} s: {own / peer:.2f} "
        f"{verdict(own / peer <= MOST_OF_NTILE, str(MOST_OF_NTILE))}, "
        f"{peak} MiB {verdict(peak < MOST_PEAK_MIB, str(MOST_PEAK_MIB))}"
    )


def compare_groups(warehouse: Warehouse, groups: int, keys: int, rows: int, rounds: int) -> None:
    columns = f"value % {groups} AS g, value / {groups} * 7919 % {keys} AS k"
    warehouse.run(create_table("grouped", f"SELECT {columns} FROM range({rows})"))
    count = "SELECT sum(cardinality(entries)) FROM (SELECT {} AS entries FROM grouped GROUP BY g)"
    own_query = count.format("key_statistics('auto', k)['entries']")
    peer_query = count.format("array_agg(DISTINCT k)")
    runs = [(warehouse.run(own_query), warehouse.run(peer_query)) for _ in range(rounds)]
    limited = warehouse.run(own_query, limit=LIMIT)
    if not runs[0][0].rows == runs[0][1].rows == limited.rows:
        sys.exit(f"{runs[0][0].rows} and {limited.rows} entries, for {runs[0][1].rows} distinct keys")
    own, peer = (statistics.median(pair[side].seconds for pair in runs) for side in (0, 1))
    peak = limited.peak_bytes // MIB
    report(
        f"{groups:9,} groups of {keys:4} keys {own:5.2f} s, array_agg {peer:5.2f} s: {own / peer:.2f} "
        f"{verdict(own / peer <= MOST_OF_ARRAY_AGG, str(MOST_OF_ARRAY_AGG))}; "
        f"under {LIMIT} {limited.seconds:5.2f} s, {peak} MiB {verdict(peak < MOST_PEAK_MIB, str(MOST_PEAK_MIB))}"
    )
    warehouse.drop("grouped")


def main() -> None:
    parser = common.argument_parser(__doc__)
    parser.add_argument("--rows", type=int, default=60_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cases", nargs="+", choices=[*KEYS, "groups"], default=[*KEYS, "groups"])
    arguments = parser.parse_args()
    with common.temporary_warehouse() as warehouse:
        for name in arguments.cases:
            if name in KEYS:
                compare_ids(warehouse, name, arguments.rows, arguments.rounds)
        for groups, keys in GROUPINGS if "groups" in arguments.cases else []:
            compare_groups(warehouse, groups, keys, arguments.rows, arguments.rounds)


if __name__ == "__main__":
    main()
