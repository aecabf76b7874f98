"""Measures how far the largest of 32 range partitions is over the mean, on uniform and on Zipf keys."""

import sys

import common
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from common import create_table, report, verdict

RANGES = 32
GOALS = {"map": 0.003, "sketch": 0.003}
# Key i has a weight of i ** -exponent. The heaviest Zipf key fills several ranges.
EXPONENTS = {"uniform": 0.0, "zipf": 1.1}


def random_keys(rows: int, distinct: int, exponent: float) -> pa.Table:
    random = np.random.default_rng(0)
    weights = np.arange(1, distinct + 1) ** -exponent
    # Shuffled, so that heavy keys fall anywhere in the order.
    return pa.table({"k": random.choice(random.permutation(distinct), rows, p=weights / weights.sum())})


def main() -> None:
    parser = common.argument_parser(__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--distinct", nargs="+", type=int, default=[1000, 2_000_000], help="numbers of possible keys")
    parser.add_argument("--keys", nargs="+", choices=list(EXPONENTS), default=list(EXPONENTS))
    parser.add_argument("--statistics", nargs="+", choices=list(GOALS), default=list(GOALS))
    arguments = parser.parse_args()

    query = f"SELECT count(*) FROM repartition_by_range('t', {RANGES}, 'k') GROUP BY _partition"
    for name in arguments.keys:
        for distinct in arguments.distinct:
            with common.temporary_warehouse() as warehouse:
                source = warehouse.scratch("keys")
                pq.write_table(random_keys(arguments.rows, distinct, EXPONENTS[name]), source / "data.parquet")
                warehouse.run(create_table("t", f"SELECT * FROM '{source}'"))
                for kind in arguments.statistics:
                    run = warehouse.run(f"SET serac.statistics_type = '{kind}'", query)
                    sizes = [int(row[0]) for row in run.rows]
                    if sum(sizes) != arguments.rows:
                        sys.exit(f"{arguments.rows} rows went in, and {sum(sizes)} came out")
                    excess = max(sizes) * RANGES / arguments.rows - 1
                    goal = verdict(excess <= GOALS[kind], f"{GOALS[kind]:.1%}")
                    report(f"{name:8} {distinct:9,} keys  {kind:7} {run.seconds:5.2f} s  {excess:.3%} over {goal}")


if __name__ == "__main__":
    main()
