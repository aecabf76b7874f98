#!/usr/bin/env python3
"""Runs random statements on Serac and on DuckDB, and compares the rows.

    cargo build --release --example sql_pipe
    SQL_PIPE=target/release/examples/sql_pipe tests/differential/run.py --statements 100000 --jobs 2

Each statement goes through `serac_sql`, and through plain `ctx.sql` or `PREPARE`. The run fails on a wrong row or a
panic through any door, or if `serac_sql` refuses more than 1% of what DuckDB runs. Each seed stands for 25 statements
and their tables, whatever the number of jobs. `--seed N --statements 25` repeats one, and `--show` prints its script.
"""

import argparse
import math
import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from multiprocessing import get_context

from judge import FAULTS, Judge, Outcome, Verdict
from oracle import Oracle
from pipe import Session
from report import Report
from rounds import STATEMENTS_PER_ROUND, Round
from statements import Statement

PLAIN_DOORS = ("sql", "prepare")


def is_worth_showing(door: str, verdict: Verdict) -> bool:
    if verdict.outcome in (Outcome.REFUSED, Outcome.NO_ANSWER):
        return door == "serac_sql" or "Internal error" in verdict.details
    return verdict.outcome in FAULTS


def show(place: str, door: str, statement: Statement, verdict: Verdict) -> None:
    lines = [f"{place}, {door}: {verdict.outcome}", statement.tree.serac(), verdict.details]
    print("\n    ".join(line.replace("\n", r"\n") for line in lines), flush=True)


def run_seeds(program: str, examples: int, seeds: range) -> Report:
    """Shrinks and prints up to `examples` statements for each door and kind of fault, and one for other causes."""
    report, oracle = Report(), Oracle()
    shown: Counter[tuple[str, Outcome, str]] = Counter()
    with closing(Session(program)) as session:
        for seed in seeds:
            round_ = Round(seed)
            judge = Judge(session, oracle, round_)
            for number, statement in enumerate(round_.statements()):
                if not (expected := oracle.expect(statement)).unknown:
                    report.constructs.update(statement.tree.constructs() | round_.constructs())
                outcomes = set()
                for door in ("serac_sql", PLAIN_DOORS[(seed + number) % 2]):
                    verdict = judge.verdict(statement, door, expected)
                    key = door, verdict.outcome, verdict.cause
                    report.verdicts[key] += 1
                    most = min(examples, 1) if verdict.cause else examples
                    if is_worth_showing(door, verdict) and verdict.outcome not in outcomes and shown[key] < most:
                        shown[key] += 1
                        show(f"seed {seed}, statement {number}", door, *judge.shrink(statement, door, verdict))
                    outcomes.add(verdict.outcome)
    return report


def seeds_for(first_seed: int, statements: int) -> range:
    return range(first_seed, first_seed + math.ceil(statements / STATEMENTS_PER_ROUND))


def run(program: str, seeds: range, jobs: int, examples: int) -> Report:
    report = Report()
    with ProcessPoolExecutor(jobs, get_context("spawn")) as pool:
        for part in pool.map(partial(run_seeds, program, examples), [seeds[job::jobs] for job in range(jobs)]):
            report.add(part)
    return report


def print_script(round_: Round) -> None:
    print(*round_.serac_setup, sep=";\n", end=";\n")
    for number, statement in enumerate(round_.statements()):
        print(f"\n-- statement {number}\n{statement.tree.serac()};\n/* DuckDB: {statement.tree.duck()} */")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--statements", type=int, default=1000, help="how many to run")
    parser.add_argument("--jobs", type=int, default=1, help="processes that share the seeds")
    parser.add_argument("--examples", type=int, default=10, help="wrong results that each job shrinks, for each door")
    parser.add_argument("--show", action="store_true", help="print the first seed's script, and run nothing")
    options = parser.parse_args()
    if options.show:
        print_script(Round(options.seed))
        return 0
    if "SQL_PIPE" not in os.environ:
        parser.error("set SQL_PIPE to the path of the example sql_pipe")
    report = run(os.environ["SQL_PIPE"], seeds_for(options.seed, options.statements), options.jobs, options.examples)
    print(report.summary())
    return 1 if report.problems() else 0


if __name__ == "__main__":
    sys.exit(main())
