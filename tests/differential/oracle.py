"""What DuckDB says that a statement must give."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import duckdb
from schema import COLUMNS, REQUIRED, Row, read_value
from statements import Statement

KINDS = list(COLUMNS.values())
DATA_ERRORS = ("Out of Range", "Conversion Error", "Overflow", "Division by zero", "More than one row")


class Expected(NamedTuple):
    """One of: a query's rows or a changed table's, why the statement must fail, and why there is no answer."""

    rows: Counter[Row] | None = None
    failure: str = ""
    unknown: str = ""


def read_rows(kinds: Sequence[str], rows: Iterable[Sequence[str | None]]) -> list[Row]:
    return [tuple(map(read_value, kinds, row)) for row in rows]


class Oracle:
    def __init__(self) -> None:
        self.setup: list[str] = []
        self.table: list[Row] = []
        self.connect()

    def connect(self) -> None:
        self.duck = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
        # The optimizer has faults of its own. It too unwraps TRY_CAST in a comparison.
        self.duck.execute("PRAGMA disable_optimizer")

    def load(self, setup: list[str]) -> None:
        self.setup = setup
        self.duck.execute("; ".join(setup))
        self.table = self.ask(KINDS, "SELECT * FROM t")

    def ask(self, kinds: Sequence[str], query: str) -> list[Row]:
        names = [f"r{at}" for at in range(len(kinds))]
        texts = ", ".join(f"CAST({name} AS VARCHAR)" for name in names)
        return read_rows(kinds, self.duck.execute(f"SELECT {texts} FROM ({query}) AS r({', '.join(names)})").fetchall())

    def expect(self, statement: Statement) -> Expected:
        try:
            rows = self.ask(statement.kinds or ["int", "bool", *KINDS], statement.tree.duck())
        except duckdb.Error as error:
            if isinstance(error, duckdb.InternalException | duckdb.FatalException):
                self.connect()
                self.load(self.setup)
            message = str(error).splitlines()[0]
            return (
                Expected(failure=message) if any(own in message for own in DATA_ERRORS) else Expected(unknown=message)
            )
        return Expected(Counter(rows)) if statement.kinds else self.apply(rows)

    def apply(self, changes: list[Row]) -> Expected:
        gone = [change[0] for change in changes if change[0] is not None]
        written = [change[2:] for change in changes if change[1] == "true"]
        if len(set(gone)) < len(gone):
            return Expected(failure="Two source rows change one target row")
        if any(None in row[: len(REQUIRED)] for row in written):
            return Expected(failure="NULL for a NOT NULL column")
        return Expected(Counter([row for row in self.table if row[0] not in gone] + written))
