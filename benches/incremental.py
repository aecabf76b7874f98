"""Appends 1% of random rows to a clustered table and runs OPTIMIZE, 50 times over.

Reports how much is rewritten, and the layout's score (see score.py) against that of a table clustered
afresh from the same rows, which is what OPTIMIZE FULL gives.
"""

import statistics

import common
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from common import create_table, report, verdict
from score import Scorer

FIRST_ROUND_GOAL = 5
ALL_ROUNDS_GOAL = 10
SCORE_GOAL = 2
ROUNDS_PER_FULL_RUN = 5


def report_ratio(what: str, ratio: float, goal: int) -> None:
    report(f"{what}: {ratio:.2f} {verdict(ratio <= goal, str(goal))}")


def main() -> None:
    parser = common.argument_parser(__doc__, scale=0.1)
    parser.add_argument("--data", choices=["lineitem", "flights"], default="lineitem")
    parser.add_argument("--files", type=int, default=100, help="the file count to aim at before the appends")
    parser.add_argument("--rounds", type=int, default=50)
    arguments = parser.parse_args()
    is_flights = arguments.data == "flights"
    keys = common.FLIGHTS_KEYS if is_flights else common.LINEITEM_KEYS

    rows = pq.read_table(common.flights() if is_flights else common.lineitem(arguments.scale))
    # pyarrow cannot reorder string views.
    rows = rows.cast(pa.schema((f.name, pa.string() if f.type == pa.string_view() else f.type) for f in rows.schema))
    rows = rows.take(np.random.default_rng(0).permutation(len(rows)))
    batch = len(rows) // (100 + arguments.rounds)
    loaded = 100 * batch

    with common.temporary_warehouse() as warehouse:
        source = warehouse.scratch("rows")
        query = f"SELECT * FROM '{source}'"
        pq.write_table(rows.slice(0, loaded), source / "data.parquet")
        target = warehouse.file_size(source, loaded // arguments.files)
        warehouse.run(create_table("t", query, keys, target))
        report(f"{loaded:,} rows in {len(warehouse.data_files('t'))} files; each round appends {batch:,}")
        first, second = (warehouse.run("OPTIMIZE t").number("rows_rewritten") for _ in range(2))
        report(f"rows rewritten by a first OPTIMIZE: {first}; by a second: {second} {verdict(second == 0, '0')}")

        rewritten, scores, full_scores = [], [], []
        for index in range(arguments.rounds):
            pq.write_table(rows.slice(loaded, batch), source / "data.parquet")
            loaded += batch
            warehouse.run(f"INSERT INTO t {query}")
            rewritten.append(warehouse.run("OPTIMIZE t").number("rows_rewritten") / batch)
            scorer, files = Scorer(rows.select(list(keys)).slice(0, loaded)), warehouse.data_files("t")
            scores.append(scorer.score(scorer.read_layout(files)).mean)
            line = f"round {index + 1:2}: rewrote {rewritten[-1]:6.1f}x, {len(files)} files, score {scores[-1]:.4f}"
            # The fresh score changes slowly, so the middle round of each few stands for them all.
            if index % ROUNDS_PER_FULL_RUN == min(ROUNDS_PER_FULL_RUN, arguments.rounds) // 2:
                warehouse.run(create_table("fresh", "SELECT * FROM t", keys, target))
                full_scores.append(scorer.score(scorer.read_layout(warehouse.data_files("fresh"))).mean)
                warehouse.drop("fresh")
                line += f", afresh {full_scores[-1]:.4f}"
            report(line)
        again = warehouse.run("OPTIMIZE t").number("rows_rewritten")

    report(f"rows rewritten by one more OPTIMIZE: {again} {verdict(again == 0, '0')}")
    report_ratio("rewritten over appended, first round", rewritten[0], FIRST_ROUND_GOAL)
    report_ratio("rewritten over appended, all rounds", statistics.mean(rewritten), ALL_ROUNDS_GOAL)
    report_ratio("mean score over that of FULL", statistics.mean(scores) / statistics.mean(full_scores), SCORE_GOAL)


if __name__ == "__main__":
    main()
