"""What a table must hold after a workload, worked out by DuckDB from the source's files."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

import common
from jobs import REPEATS, UPSERTS, Job, commit_count


@dataclass(frozen=True)
class Sums:
    """Aggregates that every engine can run, and their right values after each kind of statement."""

    terms: Sequence[str]
    expected: dict[str, Sequence[Decimal]]

    @property
    def query(self) -> str:
        return f"SELECT {', '.join(f'{term} AS c{at}' for at, term in enumerate(self.terms))} FROM t"

    def differences(self, change: str, row: Sequence[object]) -> list[str]:
        triples = zip(self.terms, row, self.expected[change], strict=True)
        return [f"{term} is {actual}, not {right}" for term, actual, right in triples if Decimal(str(actual)) != right]


def term_for(column: str, of: str) -> str:
    if of == "VARCHAR":
        return f"sum(length({column}) * ascii({column}))"
    if of == "DATE":
        return f"sum(date_part('year', {column}) * 366 + date_part('doy', {column}))"
    return f"sum({column})"


def work_out(job: Job, changes: Sequence[str]) -> Sums:
    """`changes` are among none, delete, update, merge, commits and the sizes of upsert."""
    duckdb, source = common.connect_duckdb(), f"'{job.source}/*.parquet'"
    terms = ["count(*)", *(term_for(name, of) for name, of, *_ in duckdb.execute(f"DESCRIBE FROM {source}").fetchall())]
    # Ties the changed values to their rows.
    terms.append(f"sum({job.changed} * ({job.row_key[0]} % 101))")
    is_hit, changed = job.hundredth(0, REPEATS), job.changed
    raised = f"SELECT * REPLACE ({changed} + CASE WHEN {is_hit} THEN {{}} ELSE 0 END AS {changed}) FROM {source}"
    rows = {
        "none": f"FROM {source}",
        "delete": f"FROM {source} WHERE NOT ({is_hit})",
        "update": raised.format(1),
        "merge": raised.format(2),
    }
    rows["commits"] = f"FROM {source} UNION ALL SELECT r.* FROM ({job.one_row}) AS r, range({commit_count()})"
    upserted = f"FROM {source}"
    for size, count in UPSERTS.items():
        for k in range(count):
            new = job.upsert_rows(source, size, k)
            upserted = (
                f"SELECT t.* FROM ({upserted}) AS t ANTI JOIN ({new}) AS s ON {job.merge_condition} UNION ALL {new}"
            )
        rows[size] = upserted
    sums = Sums(terms, {})
    for change in changes:
        [row] = duckdb.execute(f"WITH t AS ({rows[change]}) {sums.query}").fetchall()
        sums.expected[change] = [Decimal(value) for value in row]
    return sums
