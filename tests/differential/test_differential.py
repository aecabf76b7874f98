"""A short run of `run.py`. SQL_PIPE is the path of the example `sql_pipe`."""

import os
from collections import Counter

import pytest
from forms import COMPARISONS
from judge import FAULTS, Judge, Outcome
from oracle import Expected, Oracle
from pipe import Session
from queries import SET_OPERATIONS
from report import Report
from rounds import MODES, Round
from run import run, seeds_for
from statements import Statement
from syntax import node

SEEDS = seeds_for(0, int(os.environ.get("DIFFERENTIAL_STATEMENTS", 600)))
PLACES = ["WHERE", "SET", "MERGE ON", "a MERGE clause", "a select list", "HAVING", "a join condition"]
CONSTRUCTS = {
    *("SELECT", "DELETE", "DELETE USING", "UPDATE", "UPDATE FROM", "MERGE", "INSERT INTO", "INSERT OVERWRITE"),
    *(f"v{version} {mode}" for version, mode in MODES),
    *("several row groups", "partitioned table"),
    *(f"subquery in {place}" for place in PLACES),
    *("correlated subquery", "uncorrelated subquery", "nested subquery", "LATERAL", "derived table"),
    *("outer reference", "reference two levels out", "correlated inequality", "target named twice"),
    *("EXISTS", "NOT EXISTS", "IN subquery", "NOT IN subquery", "scalar subquery"),
    *(f"{operator} {quantifier} subquery" for operator in COMPARISONS for quantifier in ("ANY", "ALL")),
    *("scalar subquery of a NOT NULL column", "scalar subquery of several rows", "NULL for a NOT NULL column"),
    *("aggregate without groups", "aggregate with FILTER", "GROUP BY", "HAVING", "ROLLUP", "DISTINCT"),
    *("LIMIT", "OFFSET", "window", "INNER JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"),
    *SET_OPERATIONS,
    *("row comparison", "row IN list", "row IN subquery"),
    *("cast", "cast in a comparison", "TRY_CAST", "mixed numbers", "mixed times", "arithmetic", "function"),
    *("regular expression", "SIMILAR TO", "LIKE", "precedence", "volatile call"),
    *("CASE", "COALESCE", "NULLIF", "BETWEEN", "IN list", "NULL in an IN list"),
    *("guarded division", "division by zero", "decimal literal", "negative zero", "NaN"),
    *("integer overflow", "decimal overflow", "overflow in sum", "overflow in negation"),
    *("year 9999", "session zone", "current_timestamp", "date + interval", "timestamp + interval"),
    *("struct field", "SET of a struct field"),
}


@pytest.fixture(scope="module")
def report():
    return run(os.environ["SQL_PIPE"], SEEDS, jobs=2, examples=2)


@pytest.fixture
def judge():
    session = Session(os.environ["SQL_PIPE"])
    yield Judge(session, Oracle(), Round(0))
    session.close()


def test_serac_agrees_with_duckdb(report):
    print(report.summary())
    assert report.problems() == []


def test_duckdb_answered_a_statement_with_each_construct(report):
    assert set(report.constructs) == CONSTRUCTS


def test_a_seed_gives_the_same_statements_each_time():
    first, second = Round(7), Round(7)
    assert (first.serac_setup, first.statements()) == (second.serac_setup, second.statements())


@pytest.mark.parametrize("door", ["serac_sql", "sql", "prepare"])
def test_a_wrong_result_is_noticed_and_shrunk(judge, door):
    lie = node("bool", "(id < 2)", duck="(id < 3)")
    tree = node("statement", "SELECT id FROM t WHERE {}", node("bool", "({} AND {})", node("bool", "(id > -9)"), lie))
    statement = Statement(tree, ["int"])
    verdict = judge.verdict(statement, door, judge.oracle.expect(statement))
    assert verdict.outcome == Outcome.WRONG_ROWS
    assert judge.shrink(statement, door, verdict)[0].tree.serac() == "SELECT id FROM t WHERE (id < 2)"


def test_a_change_that_must_fail_is_noticed_and_undone(judge):
    statement = Statement(node("statement", "DELETE FROM t WHERE id > 0"))
    assert judge.verdict(statement, "serac_sql", Expected(failure="overflow")).outcome == Outcome.MUST_FAIL
    assert judge.table() == judge.first_rows


def test_only_faults_and_many_refusals_by_serac_sql_fail_a_run():
    def problems(door, outcome, count):
        return Report(Counter({("serac_sql", Outcome.SAME, ""): 99, (door, outcome, ""): count})).problems()

    assert not problems("serac_sql", Outcome.REFUSED, 1)
    assert problems("serac_sql", Outcome.REFUSED, 2)
    assert not problems("prepare", Outcome.REFUSED, 99)
    assert all(problems("prepare", fault, 1) for fault in FAULTS)
