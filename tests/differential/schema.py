"""The columns that both tables have, their values, and how to read a value that either engine prints.

Ordinary expressions use the kinds in `TYPES`, whose values are too small to overflow. The kinds that start with `wide`
have values at the limits of their types.
"""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import lru_cache

Row = tuple[object, ...]

TYPES = {
    "int": "INT",
    "text": "VARCHAR",
    "decimal": "DECIMAL(9,2)",
    "double": "DOUBLE",
    "bool": "BOOLEAN",
    "date": "DATE",
    "timestamp": "TIMESTAMP",
    "instant": "TIMESTAMPTZ",
}
ALL_TYPES = TYPES | {
    "wide int": "INT",
    "wide long": "BIGINT",
    "wide decimal": "DECIMAL(38,2)",
    "struct": "STRUCT<x INT, y INT>",
}
DUCK_TYPES = ALL_TYPES | {"struct": "STRUCT(x INT, y INT)"}

# `id` is unique.
COLUMNS = {
    "id": "int",
    "k": "int",
    "i": "int",
    "j": "int",
    "s": "text",
    "d": "decimal",
    "f": "double",
    "b": "bool",
    "dt": "date",
    "ts": "timestamp",
    "tz": "instant",
    "w": "wide int",
    "n": "wide long",
    "m": "wide decimal",
    "p": "struct",
}
REQUIRED = ("id", "k")

# No day is near a change of the clocks in these zones, not even a month earlier or later.
ZONES = ["UTC", "Asia/Tokyo", "America/New_York", "+09:00"]
DAYS = ["1969-12-31", "2024-01-31", "2024-05-31", "2024-06-01", "2024-06-02", "2262-12-15", "9999-12-15"]
TIMES = [
    "1969-12-31 23:59:59.999999",
    "2024-01-31 12:00:00",
    "2024-05-31 15:00:00",
    "2024-05-31 20:00:00",
    "2024-06-01 00:00:00",
    "2024-06-01 04:00:00",
    "2024-06-01 09:00:00",
    "2262-12-15 00:00:00.000001",
    "9999-12-30 23:59:59",
]
# In order. The doubles have exact sums.
VALUES = {
    "int": ["-3", "-1", "0", "0", "1", "1", "2", "2", "3", "5"],
    "text": ["", "-3", "7", "A", "a", "a\nb", "a%", "a.c", "ab", "abc", "b", "cab", "it's", "é"],
    "decimal": ["-7.75", "-0.50", "0.00", "0.10", "0.30", "1.00", "1.15", "2.00", "2.50", "7.25"],
    "double": ["-2.5", "-0.0", "-0.0", "0.0", "0.0", "0.5", "1.0", "2.0", "2.75", "NaN"],
    "bool": ["false", "true"],
    "date": DAYS,
    "timestamp": TIMES,
    "instant": [f"{time}+00:00" for time in TIMES],
    "wide int": [str(value) for value in (-(2**31), -50000, -1, 1, 2, 40000, 60000, 2**31 - 1)],
    "wide long": [str(value) for value in (-(2**63), -(2**31) - 1, 1, 5, 6 * 10**9, 2**53 + 1, 2**62, 2**63 - 1)],
    "wide decimal": ["-" + "9" * 36 + ".99", "0.10", "2.50", "1234567890123456789.12", "6" + "0" * 35 + ".00"],
}


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def microseconds(text: str) -> int:
    """The time since 1970. Python's calendar ends in 9999, but it repeats every 400 years."""
    year, rest = text.split("-", 1)
    cycles, year_of_cycle = divmod(int(year) - 2000, 400)
    time = datetime.fromisoformat(f"{2000 + year_of_cycle}-{rest}")
    elapsed = time.replace(tzinfo=time.tzinfo or UTC) - datetime(1970, 1, 1, tzinfo=UTC)
    return (elapsed + timedelta(days=cycles * 146097)) // timedelta(microseconds=1)


@lru_cache(maxsize=100_000)
def read_value(kind: str, text: str | None) -> object:
    """Equal for equal values, whatever their type's width. Either zero may stand for both, as in `min`."""
    if text is None or kind in ("text", "bool"):
        return text
    if kind == "struct":
        return tuple(re.findall(r"-?\d+|NULL", text))
    try:
        if kind in ("date", "timestamp", "instant"):
            return microseconds(text)
        return f"{float(text) + 0.0:.12g}" if kind == "double" else Decimal(text)
    except (ArithmeticError, ValueError):
        return text
