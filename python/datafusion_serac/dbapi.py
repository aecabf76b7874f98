"""The module of DB-API 2.0 (PEP 249). As that asks, a cursor's writes wait for `commit()`."""

import datetime
from typing import Any

from . import connecting
from .connection import Connection
from .errors import (
    DatabaseError,
    DataError,
    Error,
    IntegrityError,
    InterfaceError,
    InternalError,
    NotSupportedError,
    OperationalError,
    ProgrammingError,
)
from .errors import SeracWarning as Warning

__all__ = [
    "DataError",
    "DatabaseError",
    "Error",
    "IntegrityError",
    "InterfaceError",
    "InternalError",
    "NotSupportedError",
    "OperationalError",
    "ProgrammingError",
    "Warning",
    "connect",
]

apilevel = "2.0"
threadsafety = 2
paramstyle = "qmark"


def connect(catalog: Any = None, /, *, autocommit: bool = False, **options: Any) -> Connection:
    """Like `datafusion_serac.connect`, but without autocommit."""
    return connecting.connect(catalog, autocommit=autocommit, **options)


class _TypeGroup:
    """Equal to the types of a cursor's `description` that belong to it."""

    def __init__(self, *starts: str) -> None:
        self._starts = starts

    def __eq__(self, other: object) -> bool:
        return other is self or (isinstance(other, str) and other.startswith(self._starts) and other != "INTERVAL")

    def __hash__(self) -> int:
        return hash(self._starts)


STRING = _TypeGroup("STRING")
BINARY = _TypeGroup("BINARY", "FIXED")
NUMBER = _TypeGroup("TINYINT", "SMALLINT", "INT", "BIGINT", "FLOAT", "DOUBLE", "DECIMAL")
DATETIME = _TypeGroup("DATE", "TIME")
ROWID = _TypeGroup()

Date = datetime.date
Time = datetime.time
Timestamp = datetime.datetime
Binary = bytes
DateFromTicks = datetime.date.fromtimestamp
TimestampFromTicks = datetime.datetime.fromtimestamp


def TimeFromTicks(ticks: float) -> datetime.time:
    """The local time of day, so many seconds after 1970."""
    return TimestampFromTicks(ticks).time()
