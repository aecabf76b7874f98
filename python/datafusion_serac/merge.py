"""MERGE, clause by clause."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from . import _frames, _sql
from ._frames import Frame
from ._sql import ColumnPath
from ._target import Target, evolution
from .errors import InvalidError
from .reports import Mode, WriteReport

Values = Mapping[ColumnPath, str]
SOURCE_COLUMN = re.compile(r'\s*source\.(\w+|"(?:[^"]|"")+")\s*', re.IGNORECASE)


@dataclass(frozen=True, repr=False)
class Merge:
    """A merge that is being built. See `Table.merge`.

    In its SQL the table is `target` and the frame is `source`. A row gets the first clause whose `where` it passes.
    """

    _target: Target
    _frame: Frame
    _on: str
    _parameters: dict[str, Any]
    _mode: Mode | None
    _evolves: bool
    _clauses: tuple[str, ...] = ()
    # Pairs of a column of the frame and the one of the table that takes its values as they are, or None for all.
    _copied: tuple[tuple[str, str], ...] | None = ()

    def _with(self, when: str, where: str | None, action: str, values: Values | None = None) -> "Merge":
        copied = None if action.endswith("*") else self._copied
        for column, value in (values or {}).items():
            if copied is not None and isinstance(column, str) and (match := SOURCE_COLUMN.fullmatch(value)):
                copied += ((_sql.name_parts(match[1])[0], column),)
        clause = f"WHEN {when}{_sql.clause('AND', where)} THEN {action}"
        return replace(self, _clauses=(*self._clauses, clause), _copied=copied)

    def when_matched_update(self, values: Values, where: str | None = None) -> "Merge":
        """Sets columns of the rows that have a partner in the frame, as in `{"price": "source.price"}`."""
        return self._with("MATCHED", where, f"UPDATE SET {_sql.assignments(values.items())}", values)

    def when_matched_update_all(self, where: str | None = None) -> "Merge":
        """Sets each column of those rows to the frame's column of its name."""
        return self._with("MATCHED", where, "UPDATE SET *")

    def when_matched_delete(self, where: str | None = None) -> "Merge":
        """Deletes the rows that have a partner in the frame."""
        return self._with("MATCHED", where, "DELETE")

    def when_not_matched_insert(self, values: Values, where: str | None = None) -> "Merge":
        """Adds a row for each of the frame's that has no partner. Other columns get their defaults."""
        columns, expressions = _sql.column_list(list(values)), ", ".join(map(_sql.expression, values.values()))
        return self._with("NOT MATCHED", where, f"INSERT ({columns}) VALUES ({expressions})", values)

    def when_not_matched_insert_all(self, where: str | None = None) -> "Merge":
        """Adds the frame's rows that have no partner."""
        return self._with("NOT MATCHED", where, "INSERT *")

    def when_not_matched_by_source_update(self, values: Values, where: str | None = None) -> "Merge":
        """Sets columns of the table's rows that have no partner in the frame."""
        return self._with("NOT MATCHED BY SOURCE", where, f"UPDATE SET {_sql.assignments(values.items())}")

    def when_not_matched_by_source_delete(self, where: str | None = None) -> "Merge":
        """Deletes the table's rows that have no partner in the frame."""
        return self._with("NOT MATCHED BY SOURCE", where, "DELETE")

    def execute(self) -> WriteReport:
        """Runs the merge, as one commit."""
        if not self._clauses:
            raise InvalidError("a merge needs at least one clause, such as when_matched_update_all()")
        target, columns = self._target, self._target.native.schema()
        stored = columns if self._copied is None else columns.taken_from(self._copied)
        with _frames.source(target.session, self._frame, True, stored, self._evolves) as (rows, _):
            head = f"MERGE{evolution(self._evolves)} INTO {target.sql} AS target USING {rows} AS source"
            return target.write(f"{head} ON {self._on} {' '.join(self._clauses)}", self._parameters, self._mode)

    def __repr__(self) -> str:
        return f"<Merge into {self._target.sql}, which does nothing until execute()>"
