"""Scores CLUSTER BY AUTO against Delta Lake's recipe on its best choice of up to four columns.

Serac learns from one set of queries, and both layouts are scored on another: the share of the rows in files that
min/max bounds cannot rule out. The recipe is that of layout.py. It gets as many files, and its columns are chosen on
the very queries that score it.
"""

import re
import statistics
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import combinations
from pathlib import Path
from random import Random
from typing import Any

import common
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import query_logs
from common import Warehouse, create_table, report, verdict
from query_logs import Query, Shapes
from score import Integers, Layout, Scorer

from layout import range_ids, recipe_order

DATA_SETS: dict[str, tuple[Callable[[float], Path], Shapes]] = {
    "lineitem": (common.lineitem, query_logs.tpch),
    "flights": (lambda _: common.flights(), query_logs.flights),
    "movielens": (lambda _: common.r_data_set("dslabs", "movielens"), query_logs.ratings),
}
# Queries of each shape.
LEARNED, SCORED, COUNTED_BY_DUCKDB = 50, 100, 20
MOST_COLUMNS = 4
# Every choice of columns is tried on so many rows, and the best few on all.
SEARCH_ROWS, FINALISTS = 100_000, 3
TIMED_QUERIES, TIMED_ROUNDS = 10_000, 3
RATIO_GOAL, ADVICE_GOAL, TIME_GOAL = 0.5, 0.2, 0.25


def draw(shapes: Shapes, rows: pa.Table, rounds: int, seed: int) -> list[Query]:
    random = Random(seed)
    return [query for _ in range(rounds) for query in shapes(rows, random)]


def filtered_columns(rows: pa.Table, shapes: Shapes) -> pa.Table:
    names = sorted({own.column for query in draw(shapes, rows, 1, 0) for own in query.filters})
    # pyarrow cannot sort string views.
    plain = [rows[name].cast(pa.string()) if rows[name].type == pa.string_view() else rows[name] for name in names]
    return pa.table(plain, names)


def write_log(warehouse: Warehouse, table: str, queries: Sequence[Query]) -> Path:
    file = warehouse.scratch("logs") / f"{len(queries)}.parquet"
    pq.write_table(pa.table({"query_text": [query.text(table) for query in queries]}), file)
    return file


def read_share(scorer: Scorer, layout: Layout, queries: Sequence[Query]) -> float:
    def may_match(column: str, low: Any, high: Any) -> Integers:
        axis = scorer.names.index(column)
        distinct = scorer.columns[axis].values
        first = 0 if low is None else bisect_left(distinct, low)
        last = len(distinct) - 1 if high is None else bisect_right(distinct, high) - 1
        return np.asarray((layout.high[axis] >= first) & (layout.low[axis] <= last))

    def is_read(query: Query) -> Integers:
        filters = [np.any([may_match(own.column, *ends) for ends in own.ranges], axis=0) for own in query.filters]
        return np.asarray(np.all(filters, axis=0))

    return float(np.mean([is_read(query) @ layout.rows for query in queries]) / layout.rows.sum())


def order_by(scorer: Scorer, names: Sequence[str]) -> Integers:
    columns = [scorer.columns[scorer.names.index(name)] for name in names]
    return recipe_order(columns) if len(columns) > 1 else np.argsort(range_ids(columns[0]), kind="stable")


def best_recipe(rows: pa.Table, scorer: Scorer, files: int, queries: Sequence[Query]) -> tuple[float, Sequence[str]]:
    def share(of: Scorer, names: Sequence[str]) -> float:
        return read_share(of, of.cut_evenly(order_by(of, names), files), queries)

    few = Scorer(rows.take(np.arange(0, len(rows), max(len(rows) // SEARCH_ROWS, 1))))
    choices = [names for count in range(1, MOST_COLUMNS + 1) for names in combinations(scorer.names, count)]
    finalists = sorted(choices, key=lambda names: share(few, names))[:FINALISTS]
    return min((share(scorer, names), names) for names in finalists)


def add_recipe_table(warehouse: Warehouse, rows: pa.Table, files: int) -> None:
    folder = warehouse.scratch("recipe")
    for file in range(files):
        start, end = (edge * len(rows) // files for edge in (file, file + 1))
        pq.write_table(rows.slice(start, end - start), folder / f"{file}.parquet")
    whole_bounds = "ALTER TABLE recipe SET TBLPROPERTIES ('write.metadata.metrics.default' = 'full')"
    create = create_table("recipe", f"SELECT * FROM '{folder}' LIMIT 0")
    warehouse.run(create, whole_bounds, f"CALL system.add_files('recipe', '{folder}')")


def files_opened_by_duckdb(table: Path, queries: Sequence[Query]) -> int:
    duckdb = common.connect_duckdb("avro", "iceberg")
    scans = (f"EXPLAIN ANALYZE SELECT count(*) FROM iceberg_scan('{table}') WHERE {query.where}" for query in queries)
    plans = (duckdb.execute(scan).fetchall()[0][1] for scan in scans)
    return sum(int(count) for plan in plans for count in re.findall(r"Total Files Read: (\d+)", plan))


def compare(name: str, source: Path, shapes: Shapes, count: int) -> tuple[float, float, float]:
    """The ratios of the rows read and of the files that DuckDB opens, and the error of the advice."""
    rows = filtered_columns(pq.read_table(source), shapes)
    scorer, queries = Scorer(rows), draw(shapes, rows, SCORED, seed=2)
    with common.temporary_warehouse() as warehouse:
        log = write_log(warehouse, name, draw(shapes, rows, LEARNED, seed=1))
        size = warehouse.file_size(source, len(rows) // count)
        warehouse.run(create_table(name, f"SELECT * FROM '{source}'", file_size=size))
        advice = warehouse.run(f"SELECT expected_scan_fraction FROM clustering_advice('{name}', '{log}')").rows
        warehouse.run(f"ALTER TABLE {name} CLUSTER BY AUTO FROM '{log}'", f"OPTIMIZE {name}")
        files = warehouse.data_files(name)
        ours = read_share(scorer, scorer.read_layout(files), queries)
        recipe, chosen = best_recipe(rows, scorer, len(files), queries)
        add_recipe_table(warehouse, rows.take(order_by(scorer, chosen)), len(files))
        counted = queries[: len(queries) * COUNTED_BY_DUCKDB // SCORED]
        opened = [files_opened_by_duckdb(warehouse.folder(table), counted) for table in (name, "recipe")]
    advised = float(advice[-1][0])
    report(
        f"{name:10} {len(files):5} {ours:7.4f} {recipe:7.4f} {ours / recipe:6.2f} {opened[0] / opened[1]:7.2f} "
        f"{advised:7.4f}  {', '.join(chosen)}"
    )
    return ours / recipe, opened[0] / opened[1], abs(advised / ours - 1)


def time_learning(scale: float, count: int) -> None:
    with common.temporary_warehouse() as warehouse:
        warehouse.load_parts("lineitem", common.lineitem(scale))
        size = common.total_size(warehouse.data_files("lineitem")) // count
        warehouse.run(f"ALTER TABLE lineitem SET TBLPROPERTIES ('write.target-file-size-bytes' = '{size}')")
        log = write_log(warehouse, "lineitem", draw(query_logs.tpch, pa.table({}), TIMED_QUERIES // 10, seed=3))
        clauses = [f"({', '.join(common.LINEITEM_KEYS)})", f"AUTO FROM '{log}'"]
        seconds: list[list[float]] = [[], [], [], []]
        for _ in range(TIMED_ROUNDS):
            for at, clause in enumerate(clauses):
                with common.restored(warehouse.folder("lineitem")):
                    seconds[2 * at].append(warehouse.run(f"ALTER TABLE lineitem CLUSTER BY {clause}").seconds)
                    seconds[2 * at + 1].append(warehouse.run("OPTIMIZE lineitem").seconds)
    _, plain, learning, auto = map(statistics.median, seconds)
    added = learning / min(auto, plain)
    report(f"learning from {TIMED_QUERIES} queries {learning:.2f} s, OPTIMIZE {auto:.2f} s, by 3 columns {plain:.2f} s")
    report(f"learning adds {added:.2f} {verdict(added <= TIME_GOAL, str(TIME_GOAL))}")
    report(f"learning and its OPTIMIZE take {(learning + auto) / plain:.2f} times as long as that by 3 columns")


def main() -> None:
    parser = common.argument_parser(__doc__, scale=1)
    parser.add_argument("--data", nargs="*", choices=list(DATA_SETS), default=list(DATA_SETS))
    parser.add_argument("--files", type=int, default=256, help="the file count to aim at (default: %(default)s)")
    parser.add_argument("--untimed", action="store_true", help="leave out the time that learning takes")
    arguments = parser.parse_args()
    if not arguments.untimed:
        time_learning(arguments.scale, arguments.files)
    report("data       files    auto  recipe  ratio  DuckDB  advice  the recipe's columns")
    results = [
        common.in_new_process(compare, name, locate(arguments.scale), shapes, arguments.files)
        for name, (locate, shapes) in DATA_SETS.items()
        if name in arguments.data
    ]
    if results:
        ratios, opened, errors = zip(*results, strict=True)
        for what, own in (("rows read", ratios), ("files that DuckDB opens", opened)):
            mean = statistics.geometric_mean(own)
            report(f"{what}, geometric mean: {mean:.3f} {verdict(mean <= RATIO_GOAL, str(RATIO_GOAL))}")
        report(
            f"largest error of the advice: {max(errors):.3f} {verdict(max(errors) <= ADVICE_GOAL, str(ADVICE_GOAL))}"
        )


if __name__ == "__main__":
    main()
