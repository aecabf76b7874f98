"""The cursor of DB-API 2.0."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from . import _native, _parameters
from .errors import InterfaceError, InvalidError

Row = tuple[Any, ...]
Parameters = Sequence[Any] | Mapping[str, Any]
INSERT_OF_ONE_ROW = re.compile(r"(\s*INSERT\s+INTO\b[^?$;]*\bVALUES\s*)(\(\s*\?(?:\s*,\s*\?)*\s*\))[\s;]*", re.I)
VALUES_PER_STATEMENT = 10_000


class Cursor:
    """Runs statements, and hands out their rows. `Connection.cursor` gives one."""

    def __init__(self, connection: Any, session: _native.Session, autocommit: bool) -> None:
        self.connection = connection
        self.arraysize = 1
        self._session: _native.Session | None = session
        self._autocommit = autocommit
        self._forget()

    def _forget(self) -> None:
        self.description: list[tuple[str, str, None, None, None, None, bool]] | None = None
        self.rowcount = -1
        self._reader: _native.RowReader | None = None
        self._waiting: deque[Row] = deque()

    def _open(self) -> _native.Session:
        if self._session is None:
            raise InterfaceError("the cursor is closed")
        return self._session

    def execute(self, operation: str, parameters: Parameters | None = None) -> "Cursor":
        """Runs a statement. Parameters are a sequence for `?` or `$1`, or a mapping for `$name`."""
        return self._execute(operation, parameters, self._autocommit)

    def _execute(self, operation: str, parameters: Parameters | None, autocommit: bool) -> "Cursor":
        self._forget()
        if isinstance(parameters, str | bytes):
            raise InvalidError("parameters are a sequence or a mapping; write (value,) for one")
        by_place = () if parameters is None or isinstance(parameters, Mapping) else tuple(parameters)
        values = _parameters.encode(by_place, parameters if isinstance(parameters, Mapping) else {})
        rows = self._open().sql(operation, values, autocommit)
        columns, reader = rows.schema().columns(), rows.reader()
        first = reader.read() or []
        if rows.has_written and [name for name, _, _ in columns] == ["count"]:
            self.rowcount = first[0][0]
        elif columns:
            self.description = [(name, kind, None, None, None, None, nullable) for name, kind, nullable in columns]
            self._reader, self._waiting = reader, deque(first)
        return self

    def executemany(self, operation: str, parameters: Iterable[Parameters]) -> "Cursor":
        """Runs a write once for each set of parameters, all in one commit."""
        is_alone, total = self._autocommit and not self._open().is_in_transaction(), 0
        try:
            for text, values in _batched(operation, iter(parameters)):
                total += max(self._execute(text, values, False).rowcount, 0)
            if is_alone:
                self.connection.commit()
        finally:
            if is_alone:
                self.connection.rollback()
        self._forget()
        self.rowcount = total
        return self

    def fetchone(self) -> Row | None:
        """The next row, or `None` after the last."""
        self._open()
        if self._reader is None:
            raise InterfaceError("there are no rows to fetch: the last statement was not a query")
        while not self._waiting:
            if (rows := self._reader.read()) is None:
                return None
            self._waiting.extend(rows)
        return self._waiting.popleft()

    def fetchmany(self, size: int | None = None) -> list[Row]:
        """The next `size` rows, by default `arraysize`."""
        return list(islice(self, self.arraysize if size is None else size))

    def fetchall(self) -> list[Row]:
        """The remaining rows."""
        return list(self)

    def __iter__(self) -> "Cursor":
        return self

    def __next__(self) -> Row:
        if (row := self.fetchone()) is None:
            raise StopIteration
        return row

    def setinputsizes(self, sizes: object) -> None:
        """DB-API asks for this hint, which Serac does not need."""

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        """DB-API asks for this hint, which Serac does not need."""

    def close(self) -> None:
        """Stops the query, if it is still running."""
        self._forget()
        self._session = None

    def __enter__(self) -> "Cursor":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _batched(operation: str, parameters: Iterator[Parameters]) -> Iterator[tuple[str, Parameters]]:
    """Each statement writes a file, so the rows of a plain INSERT go in few."""
    if not (insert := INSERT_OF_ONE_ROW.fullmatch(operation)):
        yield from ((operation, values) for values in parameters)
        return
    width = insert[2].count("?")
    while rows := list(islice(parameters, max(VALUES_PER_STATEMENT // width, 1))):
        if any(isinstance(row, Mapping | str | bytes) or len(row) != width for row in rows):
            raise InvalidError(f"each set of parameters must be a sequence of {width} values")
        yield insert[1] + ", ".join([insert[2]] * len(rows)), [value for row in rows for value in row]
