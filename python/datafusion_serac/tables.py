"""A table, and the changes to its rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from html import escape
from typing import Any

from . import _frames, _parameters, _sql, _upsert
from ._definition import TableDefinition
from ._frames import Frame
from ._sql import ColumnPath, Columns, Version, quoted
from ._target import Target, evolution
from ._upkeep import TableUpkeep
from .errors import InvalidError
from .merge import Merge
from .reports import Mode, WriteReport
from .rows import Rows


class Table(TableDefinition, TableUpkeep):
    """An Iceberg table, always as it now is. `Connection.table` gives one.

    Conditions and new values are SQL. Pass Python's values as parameters: `delete("name = $1", name)`, or
    `delete("name = $name", name=name)`. A frame's columns are matched by name. Each change is one commit.
    """

    def __init__(self, target: Target) -> None:
        self._target = target

    def scan(
        self,
        where: str | None = None,
        *parameters: Any,
        columns: Columns = (),
        as_of: Version | None = None,
        limit: int | None = None,
        **named: Any,
    ) -> Rows:
        """The rows, now or `as_of` a snapshot's id, a branch or tag, or a time."""
        sql = f"SELECT {_sql.column_list(columns) or '*'} FROM {self._target.sql}"
        sql += ("" if as_of is None else _sql.as_of(as_of)) + _sql.clause("WHERE", where)
        sql += "" if limit is None else f" LIMIT {limit:d}"
        return Rows(self._target.session.own_sql(sql, _parameters.encode(parameters, named)))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.scan().__arrow_c_stream__(requested_schema)

    def append(self, frame: Frame, *, schema_evolution: bool = False) -> WriteReport:
        """Adds a frame's rows. A column that it lacks gets its default or NULL.

        With `schema_evolution`, the table gets the frame's new columns and wider types in the same commit.
        """
        return self._insert(frame, "INTO", "", {}, schema_evolution)

    def overwrite(
        self,
        frame: Frame,
        where: str | None = None,
        *parameters: Any,
        dynamic: bool = False,
        schema_evolution: bool = False,
        **named: Any,
    ) -> WriteReport:
        """Replaces all rows by a frame's, or those of a condition, which each new row must meet too.

        With `dynamic` it replaces the partitions that get new rows.
        """
        if dynamic and where is not None:
            raise InvalidError("an overwrite is either dynamic or has a condition, not both")
        values, verb = _parameters.encode(parameters, named), "OVERWRITE" if where is None else "INTO"
        return self._insert(frame, verb, _sql.clause("REPLACE WHERE", where), values, schema_evolution, dynamic)

    def _insert(
        self, frame: Frame, verb: str, clause: str, values: dict[str, Any], evolves: bool, dynamic: bool = False
    ) -> WriteReport:
        target = self._target
        with _frames.source(target.session, frame, False, target.native.schema(), evolves) as (rows, _):
            sql = f"INSERT{evolution(evolves)} {verb} {target.sql} BY NAME{clause} SELECT * FROM {rows}"
            return target.write(sql, values, overwrite_mode="dynamic" if dynamic else "static")

    def delete(self, where: str | None = None, *parameters: Any, mode: Mode | None = None, **named: Any) -> WriteReport:
        """Deletes the rows of a condition, or all. `mode` wins over the table's."""
        sql = f"DELETE FROM {self._target.sql}{_sql.clause('WHERE', where)}"
        return self._target.write(sql, _parameters.encode(parameters, named), mode)

    def update(
        self,
        values: Mapping[ColumnPath, str] | Mapping[str, str],
        where: str | None = None,
        *parameters: Any,
        mode: Mode | None = None,
        **named: Any,
    ) -> WriteReport:
        """Sets columns in the rows of a condition, or in all: `update({"price": "price * 2"}, "id = 9")`."""
        sql = f"UPDATE {self._target.sql} SET {_sql.assignments(values.items())}{_sql.clause('WHERE', where)}"
        return self._target.write(sql, _parameters.encode(parameters, named), mode)

    def upsert(
        self,
        frame: Frame,
        on: str | Sequence[str] | None = None,
        *,
        when_matched_update_all: bool = True,
        when_not_matched_insert_all: bool = True,
        mode: Mode | None = None,
        schema_evolution: bool = False,
    ) -> WriteReport:
        """Updates the rows whose keys a frame has, and adds its other rows.

        `on` are the key columns, by default the table's identifier fields. A key that stands twice is an error, and
        NULL matches NULL. A row that would not change is left, and not counted. Columns that the frame lacks stay.
        """
        keys = self.identifier_fields if on is None else [on] if isinstance(on, str) else list(on)
        if not keys:
            raise InvalidError("an upsert needs key columns: pass on=[...], or give the table identifier fields")
        updates, inserts = when_matched_update_all, when_not_matched_insert_all
        if not (updates or inserts):
            raise InvalidError("an upsert that neither updates nor inserts has nothing to do")
        return _upsert.upsert(self._target, frame, keys, updates, inserts, mode, schema_evolution)

    def merge(
        self,
        frame: Frame,
        on: str | Sequence[str],
        *parameters: Any,
        mode: Mode | None = None,
        schema_evolution: bool = False,
        **named: Any,
    ) -> Merge:
        """Starts a MERGE. `on` is a condition on `target` and `source`, or the key columns.

        >>> orders.merge(feed, ["id"]).when_matched_delete("source.gone").when_not_matched_insert_all().execute()
        """
        if isinstance(on, str) and on.isidentifier() and on.lower() not in ("true", "false"):
            on = [on]
        if not isinstance(on, str):
            on = " AND ".join(f"{quoted('target', key)} = {quoted('source', key)}" for key in on)
        values = _parameters.encode(parameters, named)
        return Merge(self._target, frame, _sql.expression(on), values, mode, schema_evolution)

    def on_branch(self, name: str) -> "Table":
        """The same table on a branch, which must exist."""
        return Table(replace(self._target, branch=name))

    def as_writer(self, writer_id: str, version: int) -> "Table":
        """The same table, whose writes do nothing if it already has this writer's version, or a later one.

        A second write under the version that this connection has just committed is an error, since its rows would be
        lost. Put the writes of one version in a transaction.
        """
        if not writer_id:
            raise InvalidError("a writer needs an id")
        return Table(replace(self._target, writer=(writer_id, version)))

    def rename(self, name: str | Sequence[str]) -> "Table":
        """Gives the table another name in its catalog, and returns it under that name."""
        *namespace, last = _sql.name_parts(name) if isinstance(name, str) else name
        catalog, schema, _ = self.name
        levels = namespace[1:] if len(namespace) > 1 and namespace[0] == catalog else namespace
        renamed = (catalog, ".".join(levels) or schema, last)
        self._target.native.rename(renamed)
        return Table(replace(self._target, name=renamed))

    def drop(self, *, purge: bool = False) -> None:
        """Removes the table from its catalog. With `purge`, its files are deleted too.

        In a plain folder the files are the table, so there one that has rows needs `purge`.
        """
        if self._target.branch is not None:
            raise InvalidError("drop() removes the whole table, so call it without a branch; or call drop_branch()")
        self._target.session.own_sql(f"DROP TABLE {quoted(*self.name)}{' PURGE' if purge else ''}", {})

    def __repr__(self) -> str:
        branch = "" if self._target.branch is None else f" on branch {self._target.branch}"
        return f"<Table {'.'.join(self.name)}{branch}>"

    def _repr_html_(self) -> str:
        return f"<p><b>{escape(repr(self)[1:-1])}</b></p>{self.scan()._repr_html_()}"
