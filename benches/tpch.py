"""TPC-H's 22 queries on Serac's tables, and on the same Parquet files as plain DataFusion tables."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import common
from common import Run, Warehouse
from jobs import REPEATS
from peer_engines import run_on_plain_files

SMALL_TABLES = ("region", "nation", "supplier", "customer", "part", "partsupp", "orders")


def write_queries(folder: Path) -> None:
    for number, query in common.connect_duckdb("tpch").execute("FROM tpch_queries()").fetchall():
        (folder / f"q{number:02}.sql").write_text(query)


def agree(runs: Sequence[Run]) -> bool:
    """Where a literal with a point meets a decimal, Serac gives a rounded decimal, and DataFusion a double."""

    def are_equal(one: str, other: str) -> bool:
        are_fractions = all(re.fullmatch(r"\d+\.\d+", text) for text in (one, other))
        return one == other or (are_fractions and math.isclose(float(one), float(other), rel_tol=0, abs_tol=1e-6))

    first, *others = ([value for row in sorted(run.rows) for value in row] for run in runs)
    return all(len(first) == len(other) and all(map(are_equal, first, other)) for other in others)


def run_queries(warehouse: Warehouse, scale: float, engines: Sequence[str]) -> Iterator[tuple[str, dict[str, Run]]]:
    """Gives each query's name, and its median run on `serac`, `datafusion` or both."""
    sources = {table: common.tpch(table, scale) for table in SMALL_TABLES} | {"lineitem": common.lineitem(scale)}
    for table, source in sources.items():
        warehouse.load_parts(table, source)
    queries = common.cached("tpch-queries", lambda folder: common.in_new_process(write_queries, folder))
    for file in sorted(queries.iterdir()):
        query = file.read_text()
        # Declaring a table reads its footers, so DataFusion gets only those that it needs.
        tables = [table for table in sources if re.search(rf"\b{table}\b", query)]
        runs: dict[str, list[Run]] = {engine: [] for engine in engines}
        # In turns, since whichever comes first finds colder caches.
        for engine in [*engines] * REPEATS:
            is_serac = engine == "serac"
            runs[engine].append(warehouse.run(query) if is_serac else run_on_plain_files(warehouse, tables, query))
        yield (
            file.stem,
            {engine: sorted(its, key=lambda run: run.seconds)[REPEATS // 2] for engine, its in runs.items()},
        )
