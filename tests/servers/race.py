#!/usr/bin/env python3
"""Races shell processes on one table, kills some, and checks that no change is lost or doubled.

An increment adds its own number to two rows, and each insert or delete has a row to itself, so the
final table shows how often each statement took effect. The seed fixes the statements, not their timing.
Any catalog but `local` needs with_servers.py.
"""

import argparse
import json
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from catalogs import KINDS, SERAC, catalog_properties, connect

WEIGHTS = {"increment": 45, "delete": 20, "insert": 10, "optimize": 10, "vacuum": 15}
MODES = ["auto", "copy-on-write", "merge-on-read"]
COUNTERS = range(-8, 0)
HUNG_SECONDS = 600
# How often a statement may have taken effect, by what its process said.
ALLOWED = {"acknowledged": {1}, "killed": {0, 1}, "unknown": {0, 1}, "conflict": {0}, "failed": {0}}

Row = dict[str, Any]


@dataclass
class Statement:
    number: int
    kind: str
    mode: str
    counters: list[int]
    # When to kill it, as a share of the time that statements take.
    kill_at: float | None
    outcome: str = ""
    message: str = ""

    def sql(self) -> str:
        ids = ", ".join(map(str, self.counters))
        return {
            "increment": f"UPDATE t SET total = total + 1, marks = marks || ' {self.number}' WHERE id IN ({ids})",
            "delete": f"DELETE FROM t WHERE id = {self.number}",
            "insert": f"INSERT INTO t VALUES ({self.number}, 0, '')",
            "optimize": "OPTIMIZE t FULL" if self.number % 2 else "OPTIMIZE t",
            "vacuum": "VACUUM t RETAIN 0 HOURS",
        }[self.kind]


def draw(number: int, rng: random.Random, kill_share: float) -> Statement:
    [kind] = rng.choices(list(WEIGHTS), list(WEIGHTS.values()))
    # Late rather than early, since the commit comes last.
    kill_at = rng.triangular(0, 1.2, 0.9) if rng.random() < kill_share else None
    return Statement(number, kind, rng.choice(MODES), rng.sample(COUNTERS, 2), kill_at)


class Race:
    def __init__(self, catalog: str, folder: Path) -> None:
        local = {"type": "directory", "warehouse": str(folder)}
        self.folder, self.schema = folder, f"race{uuid4().hex[:12]}"
        self.prelude = connect(local if catalog == "local" else catalog_properties(catalog, folder), self.schema)
        self.recent_seconds: dict[str, float] = {}

    def shell(self, *statements: str, kill_after: float | None = None) -> subprocess.CompletedProcess[str]:
        command, pipe = [SERAC, "-q", "--format", "nd-json"], subprocess.PIPE
        with subprocess.Popen(command, cwd=self.folder, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as process:
            try:
                out, error = process.communicate(";".join([*self.prelude, *statements]), kill_after or HUNG_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                out, error = process.communicate()
        return subprocess.CompletedProcess(command, process.returncode, out, error)

    def query(self, *statements: str) -> list[Row]:
        result = self.shell(*statements)
        if result.returncode:
            sys.exit(f"{statements[-1]}: {result.stderr}")
        return [json.loads(line) for line in result.stdout.splitlines()]

    def create(self, ids: list[int], format_version: int) -> None:
        # With few metadata files kept, slow writers also meet their clean-up.
        self.query(
            f"CREATE SCHEMA {self.schema}",
            f"""CREATE TABLE t (id BIGINT, total BIGINT, marks STRING) PARTITIONED BY (bucket(3, id))
                TBLPROPERTIES ('format-version' = '{format_version}', 'write.metadata.previous-versions-max' = '10',
                    'write.metadata.delete-after-commit.enabled' = 'true')""",
            f"INSERT INTO t SELECT unnest({ids}), 0, ''",
        )

    def run(self, statement: Statement) -> None:
        started = time.monotonic()
        kill_after = statement.kill_at and statement.kill_at * self.recent_seconds.get(statement.kind, 0.2)
        result = self.shell(f"SET serac.row_level_mode = '{statement.mode}'", statement.sql(), kill_after=kill_after)
        statement.message = result.stderr.strip() or f"exit status {result.returncode}"
        if result.stdout.endswith("\n"):
            statement.outcome, statement.message = "acknowledged", result.stdout
            self.recent_seconds[statement.kind] = time.monotonic() - started
        elif kill_after and result.returncode == -signal.SIGKILL:
            statement.outcome = "killed"
        elif "commit conflict" in result.stderr:
            statement.outcome = "conflict"
        else:
            statement.outcome = "unknown" if "outcome of the commit is unknown" in result.stderr else "failed"


def audit(statements: list[Statement], rows: list[Row]) -> tuple[list[str], int]:
    """Returns the faults, and how many unacknowledged changes took effect."""
    copies = Counter(row["id"] for row in rows)
    marks = Counter((row["id"], int(mark)) for row in rows for mark in row["marks"].split())
    faults = [f"a total differs from its marks: {row}" for row in rows if row["total"] != len(row["marks"].split())]
    faults += [f"counter {key} has {count} rows" for key in COUNTERS if (count := copies.pop(key, 0)) != 1]
    landed = 0
    for statement in statements:
        said = f"{statement.sql()} ({statement.mode}, {statement.outcome})"
        if statement.outcome == "failed":
            faults.append(f"{said}: {statement.message}")
        if statement.kind == "increment":
            effects = [marks.pop((key, statement.number), 0) for key in statement.counters]
        elif statement.kind == "insert":
            effects = [copies.pop(statement.number, 0)]
        elif statement.kind == "delete":
            effects = [1 - copies.pop(statement.number, 0)]
        else:
            continue
        if len(set(effects)) > 1 or effects[0] not in ALLOWED[statement.outcome]:
            faults.append(f"{said} took effect {effects} times")
        if statement.outcome != "acknowledged":
            landed += effects[0] == 1
        elif json.loads(statement.message) != {"count": len(effects)}:
            faults.append(f"{said} returned {statement.message}")
    faults += [f"no statement accounts for {stray}" for stray in [*copies, *marks]]
    return faults, landed


def print_counts(statements: list[Statement]) -> None:
    counts = Counter((statement.kind, statement.outcome) for statement in statements)
    print(" " * 10 + "".join(f"{outcome:>14}" for outcome in ALLOWED))
    for kind in WEIGHTS:
        print(f"{kind:10}" + "".join(f"{counts[kind, outcome]:14}" for outcome in ALLOWED))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--statements", type=int, default=2000)
    parser.add_argument("--catalog", choices=["local", *KINDS], default="local", help="all but local are on S3")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--processes", type=int, default=4)
    parser.add_argument("--kill-share", type=float, default=0.2, help="the share of statements to send SIGKILL")
    parser.add_argument("--format-version", type=int, choices=[2, 3], default=2)
    options = parser.parse_args()

    rng = random.Random(options.seed)
    statements = [draw(number, rng, options.kill_share) for number in range(options.statements)]
    with tempfile.TemporaryDirectory() as folder:
        race = Race(options.catalog, Path(folder))
        race.create([*COUNTERS, *(own.number for own in statements if own.kind == "delete")], options.format_version)
        with ThreadPoolExecutor(options.processes) as pool:
            list(pool.map(race.run, statements))
        print_counts(statements)
        rows = race.query("SELECT * FROM t ORDER BY id")
        faults, landed = audit(statements, rows)
        [swept, *rows_after] = race.query(
            "VACUUM t RETAIN 0 HOURS ORPHANS OLDER THAN 0 HOURS", "SELECT * FROM t ORDER BY id"
        )
    if rows_after != rows:
        faults.append("the last VACUUM changed the rows")
    print(f"{landed} unacknowledged changes took effect; the last VACUUM deleted {swept['files_deleted']} files")
    print(*faults, f"{len(faults)} faults in {len(statements)} statements", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
