"""Runs a round's statements on both engines, says how they differ, and shrinks those that do."""

import re
from collections import Counter
from enum import StrEnum
from typing import NamedTuple

from oracle import KINDS, Expected, Oracle, read_rows
from pipe import Session
from rounds import Round
from schema import Row
from statements import Statement

MOST_SHRINKING_TRIES = 150


class Outcome(StrEnum):
    SAME = "same"
    BOTH_FAIL = "both fail"
    REFUSED = "refused"
    NO_ANSWER = "DuckDB has no answer"
    WRONG_ROWS = "wrong rows"
    MUST_FAIL = "ran what must fail"
    HALF_DONE = "failed and changed the table"
    PANIC = "panic"


FAULTS = (Outcome.WRONG_ROWS, Outcome.MUST_FAIL, Outcome.HALF_DONE, Outcome.PANIC)


class Verdict(NamedTuple):
    outcome: Outcome
    cause: str = ""
    details: str = ""


def cause_of(message: str) -> str:
    """An error's message without the names, numbers and plans that differ between statements."""
    line = message.split("\ncaused by\n")[-1].strip().split("\n")[0]
    line = re.sub(r"'[^']*'|\"[^\"]*\"|\b\w+\.\w+\b|-?\b\w*\d\w*", "_", line)
    return re.split(r"[({\[]|Valid fields|Did you mean", line)[0][:130].strip()


def difference(expected: Counter[Row], got: Counter[Row]) -> str:
    def shown(rows: Counter[Row]) -> str:
        return f"{rows.total()}" + "".join(f" ({', '.join(map(str, row))})" for row in list(rows)[:2])

    return f"missing {shown(expected - got)}; extra {shown(got - expected)}"


class Judge:
    def __init__(self, session: Session, oracle: Oracle, round_: Round) -> None:
        self.session, self.oracle, self.round = session, oracle, round_
        oracle.load(round_.duck_setup())
        self.first_rows = Counter(oracle.table)
        self.load()

    def load(self) -> None:
        self.session.start()
        for sql in [*self.round.serac_setup, "ALTER TABLE t CREATE TAG first"]:
            self.run(sql)
        if (rows := self.table()) != self.first_rows:
            raise RuntimeError(f"Seed {self.round.seed} loads other rows: {difference(self.first_rows, rows)}")

    def run(self, sql: str) -> list[list[str | None]]:
        """Runs a statement that the test relies on."""
        answer = self.session.ask(sql)
        if answer.rows is None:
            raise RuntimeError(f"Seed {self.round.seed}: {answer.error or answer.panic}\n  in {sql}")
        return answer.rows

    def table(self) -> Counter[Row]:
        return Counter(read_rows(KINDS, self.run("SELECT * FROM t")))

    def verdict(self, statement: Statement, door: str, expected: Expected) -> Verdict:
        """Leaves the table with the rows that it had."""
        files = self.session.metadata_files("t")
        answer = self.session.ask(statement.tree.serac(), door)
        if answer.panic is not None:
            self.load()
            return Verdict(Outcome.PANIC, cause_of(answer.panic.split("\n", 1)[-1]), answer.panic)
        if statement.kinds:
            got = Counter(read_rows(statement.kinds, answer.rows or []))
        elif self.session.metadata_files("t") == files:
            got = self.first_rows
        elif (got := self.table()) != self.first_rows:
            self.run("RESTORE t TO VERSION AS OF 'first'")
            if answer.error is not None:
                return Verdict(Outcome.HALF_DONE, cause_of(answer.error), difference(self.first_rows, got))
        if expected.unknown:
            return Verdict(Outcome.NO_ANSWER, cause_of(expected.unknown), expected.unknown)
        if answer.error is not None:
            if expected.failure:
                return Verdict(Outcome.BOTH_FAIL)
            return Verdict(Outcome.REFUSED, cause_of(answer.error), " ".join(answer.error.split())[:300])
        if expected.rows is None:
            return Verdict(Outcome.MUST_FAIL, cause_of(expected.failure), expected.failure)
        if got == expected.rows:
            return Verdict(Outcome.SAME)
        return Verdict(Outcome.WRONG_ROWS, details=difference(expected.rows, got))

    def shrink(self, statement: Statement, door: str, verdict: Verdict) -> tuple[Statement, Verdict]:
        """A smaller statement with the same outcome and cause."""
        tried = {statement.tree.serac()}
        candidates = statement.tree.smaller()
        while len(tried) < MOST_SHRINKING_TRIES and (tree := next(candidates, None)):
            if (text := tree.serac()) in tried:
                continue
            tried.add(text)
            smaller = statement._replace(tree=tree)
            if (expected := self.oracle.expect(smaller)).unknown and verdict.outcome != Outcome.NO_ANSWER:
                continue
            if (new := self.verdict(smaller, door, expected))[:2] == verdict[:2]:
                statement, verdict, candidates = smaller, new, tree.smaller()
        return statement, verdict
