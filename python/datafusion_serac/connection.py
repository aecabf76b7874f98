"""A connection to catalogs, and its transactions."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from types import TracebackType
from typing import Any

from . import _frames, _native, _parameters, _sql
from ._definition import property_text
from ._frames import Frame
from ._sql import Columns
from ._target import Target
from .cursor import Cursor
from .errors import Error, InvalidError, NotFoundError
from .rows import Rows
from .tables import Table

TableName = str | Sequence[str]
"""A name as in SQL, such as `"sales.orders"`, or its exact parts, such as `("Sales", "Orders")`."""


class _Scope:
    """What a connection and a transaction share."""

    def __init__(self, session: _native.Session) -> None:
        self._session = session

    def sql(self, text: str, /, *parameters: Any, **named: Any) -> Rows:
        """Runs a statement, or a script, and gives the last result.

        Parameters are `$1`, `?` or `$name`. A query runs when its rows are read, and anything else at once.
        """
        return Rows(self._session.sql(text, _parameters.encode(parameters, named), True))

    def _target(self, name: TableName, folds: bool = True) -> Target:
        *namespace, last = _sql.name_parts(name, folds) if isinstance(name, str) else name
        catalog, schema, catalogs = self._session.names()
        if len(namespace) > 1 and namespace[0] in catalogs:
            catalog = namespace.pop(0)
        return Target(self._session, (catalog, ".".join(namespace) or schema, last))

    def table(self, name: TableName) -> Table:
        """Opens a stored table."""
        target, as_typed = self._target(name), self._target(name, folds=False)
        try:
            target.native.schema()
        except NotFoundError:
            if as_typed == target:
                raise
            target = as_typed
            target.native.schema()
        return Table(target)


class Transaction(_Scope):
    """Changes that take effect together, or not at all. See `Connection.transaction`."""

    def __init__(self, session: _native.Session) -> None:
        super().__init__(session)
        self._has_ended = False
        self.sql("BEGIN")

    def commit(self) -> None:
        """Makes the changes visible. After a `ConflictError`, run the whole transaction again."""
        try:
            self.sql("COMMIT")
        finally:
            self.rollback()

    def rollback(self) -> None:
        """Discards the changes, and deletes their files."""
        self._has_ended = True
        self._session.close()

    def __enter__(self) -> "Transaction":
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, trace: TracebackType | None) -> None:
        if kind is None and not self._has_ended:
            self.commit()
        else:
            self.rollback()


class Connection(_Scope):
    """Catalogs, settings and a memory limit. `connect` gives one, and threads may share it."""

    def __init__(self, session: _native.Session, autocommit: bool) -> None:
        super().__init__(session)
        self._autocommit = autocommit

    def create_table(
        self,
        name: TableName,
        frame: Frame | None = None,
        *,
        schema: Any = None,
        partition_by: Columns = (),
        cluster_by: Columns = (),
        properties: Mapping[str, Any] | None = None,
        replace: bool = False,
        if_not_exists: bool = False,
    ) -> Table:
        """Creates a table with a frame's rows, in one commit.

        The columns are the frame's, or those of `schema`, such as a `pyarrow.Schema`. `partition_by` takes columns and
        terms such as `"day(ts)"` or `"bucket(16, id)"`.
        """
        if schema is None and hasattr(frame, "__arrow_c_schema__") and not hasattr(frame, "__arrow_c_stream__"):
            frame, schema = None, frame
        if frame is None and schema is None:
            raise InvalidError("a table needs a frame, or a schema")
        if schema is not None and not hasattr(schema, "__arrow_c_schema__"):
            raise TypeError(f"expected a schema, with __arrow_c_schema__, not {type(schema).__name__}")
        target, columns = self._target(name), None if schema is None else _native.Schema(schema.__arrow_c_schema__())
        terms = [partition_by] if isinstance(partition_by, str) else partition_by
        definition: dict[str, Any] = {
            "schema": columns,
            "query": None,
            "partition_by": [_sql.term_of(term) for term in terms],
            "cluster_by": _sql.paths_of(cluster_by),
            "properties": {key: property_text(value) for key, value in (properties or {}).items()},
            "replace": replace,
            "if_not_exists": if_not_exists,
        }
        with ExitStack() as sources:
            if frame is not None:
                rows, given = sources.enter_context(_frames.source(self._session, frame, False, columns))
                lacking = [own for own, _, _ in columns.columns() if own not in given] if columns else []
                nulls = "".join(f", NULL AS {_sql.quoted(own)}" for own in lacking)
                definition["query"] = f"SELECT *{nulls} FROM {rows}"
            target.native.create(definition)
        return Table(target)

    def register_table(self, name: TableName, metadata_file: str | os.PathLike[str]) -> Table:
        """Adds a table that exists already to the catalog, by its metadata file."""
        target = self._target(name)
        target.native.register(os.fspath(metadata_file))
        return Table(target)

    def register(self, name: str, frame: Frame) -> None:
        """Makes a frame a temporary view, for use in SQL. It hides a stored table of that name."""
        _frames.register(self._session, _view_name(name), frame, True)

    def unregister(self, name: str) -> None:
        """Forgets such a frame."""
        if not self._session.unregister(_view_name(name)):
            raise NotFoundError(f"there is no temporary view {name}")

    def transaction(self) -> Transaction:
        """Starts a transaction. In a `with`, it commits at the end, or rolls back after an exception.

        Only its own `sql` and `table` take part in it. The connection stays free for other work.
        """
        return Transaction(self._session.copy())

    @property
    def in_transaction(self) -> bool:
        """Whether `BEGIN`, or a cursor without autocommit, has opened a transaction for the whole connection."""
        return self._session.is_in_transaction()

    def cursor(self) -> Cursor:
        """A cursor of DB-API 2.0."""
        self._session.names()
        return Cursor(self, self._session, self._autocommit)

    def commit(self) -> None:
        """Commits the connection's own transaction, if one is open."""
        if self.in_transaction:
            self.sql("COMMIT")

    def rollback(self) -> None:
        """Rolls back the connection's own transaction, if one is open."""
        if self.in_transaction:
            self.sql("ROLLBACK")

    def close(self) -> None:
        """Rolls back an open transaction, and lets go of the catalogs and the frames."""
        self._session.close()

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, trace: TracebackType | None) -> None:
        is_open = False
        with suppress(Error):
            is_open = self.in_transaction
        try:
            if kind is None and is_open:
                self.commit()
        finally:
            self.close()


def _view_name(name: str) -> str:
    *schema, last = _sql.name_parts(name)
    if schema:
        raise InvalidError(f"a temporary view has no schema, so {name!r} cannot name one")
    return last
