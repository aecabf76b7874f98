"""Queries of fixed shapes, with constants drawn at random: the text that Serac learns from, and the filter to score."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from functools import cache
from random import Random
from typing import Any, TypeAlias

import common
import pyarrow as pa
from tpch import write_queries

SHIP_MODES = ("REG AIR", "AIR", "RAIL", "SHIP", "TRUCK", "MAIL", "FOB")


@dataclass(frozen=True)
class Filter:
    """The column lies in one of the ranges. Both ends are included, and `None` is open."""

    column: str
    ranges: Sequence[tuple[Any, Any]]

    @property
    def sql(self) -> str:
        name = f'"{self.column}"'
        if all(low == high for low, high in self.ranges):
            return f"{name} IN ({', '.join(literal(value) for value, _ in self.ranges)})"
        ranges = (
            " AND ".join(
                f"{name} {sign} {literal(end)}" for sign, end in ((">=", low), ("<=", high)) if end is not None
            )
            for low, high in self.ranges
        )
        return f"({' OR '.join(ranges)})"


@dataclass(frozen=True)
class Query:
    filters: Sequence[Filter]
    # A whole statement with those filters, if it is not just a scan.
    statement: str | None = None

    @property
    def where(self) -> str:
        return " AND ".join(own.sql for own in self.filters)

    def text(self, table: str) -> str:
        return self.statement or f"SELECT count(*) FROM {table} WHERE {self.where}"


# It gives one query of each shape.
Shapes: TypeAlias = Callable[[pa.Table, Random], list[Query]]


def literal(value: object) -> str:
    if isinstance(value, date):
        return f"DATE '{value}'"
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else str(value)


def between(column: str, low: object, high: object) -> Filter:
    return Filter(column, [(low, high)])


def among(column: str, *values: object) -> Filter:
    return Filter(column, [(value, value) for value in values])


@cache
def tpch_text(number: int) -> str:
    folder = common.cached("tpch-queries", lambda folder: common.in_new_process(write_queries, folder))
    return (folder / f"q{number:02}.sql").read_text()


def tpch(_: pa.Table, random: Random) -> list[Query]:
    """The ten queries whose filters on `lineitem` have constants, with parameters as in clause 2.4 of TPC-H."""

    def query(number: int, constants: dict[str, object], *filters: Filter) -> Query:
        old = "|".join(map(re.escape, constants))
        return Query(filters, re.sub(old, lambda found: str(constants[found[0]]), tpch_text(number)))

    def period(starts: int, step: int, months: int, after: int = 0) -> tuple[date, date]:
        """It starts `after` months into 1993, or up to `starts - 1` times `step` months later."""
        start = after + random.randrange(starts) * step
        first, end = (date(1993 + month // 12, month % 12 + 1, 1) for month in (start, start + months))
        return first, end

    def within(column: str, dates: tuple[date, date]) -> Filter:
        return between(column, dates[0], dates[1] - timedelta(1))

    def year(dates: tuple[date, date]) -> dict[str, object]:
        return {"1994-01-01": dates[0], "1995-01-01": dates[1]}

    last, day = date(1998, 12, 1) - timedelta(random.randint(60, 120)), date(1995, 3, random.randint(1, 31))
    q6, q12, q20 = (period(5, 12, 12) for _ in range(3))
    q10, q14, q15 = period(24, 1, 3, after=1), period(60, 1, 1), period(58, 1, 3)
    discount, quantity = Decimal(random.randint(2, 9)) / 100, random.randint(24, 25)
    low, high, modes = discount - Decimal("0.01"), discount + Decimal("0.01"), random.sample(SHIP_MODES, 2)
    least = [random.randint(1, 10), random.randint(10, 20), random.randint(20, 30)]
    q19: dict[str, object] = {}
    for old, new in zip((1, 10, 20), least, strict=True):
        q19 |= {f">= {old}\n": f">= {new}\n", f"<= {old} + 10": f"<= {new} + 10"}
    return [
        query(1, {"1998-09-02": last}, between("l_shipdate", None, last)),
        query(3, {"1995-03-15": day}, between("l_shipdate", day + timedelta(1), None)),
        query(
            6,
            year(q6) | {"0.05": low, "0.07": high, "< 24": f"< {quantity}"},
            within("l_shipdate", q6),
            between("l_discount", low, high),
            between("l_quantity", None, quantity - Decimal("0.01")),
        ),
        query(
            7,
            {"FRANCE": f"NATION {random.randrange(25)}"},
            between("l_shipdate", date(1995, 1, 1), date(1996, 12, 31)),
        ),
        query(10, {"1993-10-01": q10[0], "1994-01-01": q10[1]}, among("l_returnflag", "R")),
        query(
            12,
            year(q12) | {"'MAIL', 'SHIP'": ", ".join(map(literal, modes))},
            within("l_receiptdate", q12),
            among("l_shipmode", *modes),
        ),
        query(14, {"1995-09-01": q14[0], "1995-10-01": q14[1]}, within("l_shipdate", q14)),
        query(15, {"1996-01-01": q15[0], "1996-04-01": q15[1]}, within("l_shipdate", q15)),
        query(
            19,
            q19,
            Filter("l_quantity", [(own, own + 10) for own in least]),
            among("l_shipmode", "AIR", "AIR REG"),
            among("l_shipinstruct", "DELIVER IN PERSON"),
        ),
        query(20, year(q20), within("l_shipdate", q20)),
    ]


def value_in(rows: pa.Table, column: str, random: Random) -> Any:
    """That of a random row, so that common values are asked for more often."""
    while (value := rows[column][random.randrange(len(rows))].as_py()) is None:
        pass
    return value


def flights(rows: pa.Table, random: Random) -> list[Query]:
    """An airport's dashboards."""

    def one(column: str) -> Filter:
        return among(column, value_in(rows, column, random))

    hour, distance = random.randint(5, 21), value_in(rows, "distance", random)
    shapes = [
        [one("month"), one("day")],
        [one("origin"), one("dest")],
        [one("carrier"), one("month")],
        [between("dep_delay", random.randint(60, 240), None)],
        [one("carrier"), between("arr_delay", random.randint(30, 120), None)],
        [one("origin"), one("month"), between("hour", hour, hour + 1)],
        [between("distance", distance - 50, distance + 50), one("month")],
    ]
    return [Query(filters) for filters in shapes]


def ratings(rows: pa.Table, random: Random) -> list[Query]:
    """A film site's pages and reports."""

    def one(column: str) -> Filter:
        return among(column, value_in(rows, column, random))

    start, year = value_in(rows, "timestamp", random), value_in(rows, "year", random)
    shapes = [
        [one("userid")],
        [one("userid"), between("rating", 4.0, None)],
        [one("movieid")],
        [between("timestamp", start, start + 30 * 86400)],
        [between("year", year, year + 1), between("rating", 4.5, None)],
        [between("rating", None, 1.0), between("timestamp", start, start + 365 * 86400)],
    ]
    return [Query(filters) for filters in shapes]
