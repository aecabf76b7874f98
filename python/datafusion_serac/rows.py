"""The result of a statement."""

from collections.abc import Iterator, Sequence
from html import escape
from importlib import import_module
from textwrap import indent
from typing import TYPE_CHECKING, Any, NamedTuple, overload

from . import _native
from .errors import InvalidError

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

SHOWN_ROWS = 20
SHOWN_LETTERS = 60
MOST_PLANS = 200


class Column(NamedTuple):
    """A column, with its type as SQL writes it."""

    name: str
    type: str
    is_nullable: bool


class Schema(Sequence[Column]):
    """The columns of a table or a result. `pyarrow.schema(schema)` gives Arrow's."""

    def __init__(self, native: _native.Schema) -> None:
        self._native = native
        self._columns = [Column(*column) for column in native.columns()]

    @property
    def names(self) -> list[str]:
        """The columns' names."""
        return [column.name for column in self._columns]

    @overload
    def __getitem__(self, index: int) -> Column: ...
    @overload
    def __getitem__(self, index: slice) -> list[Column]: ...
    def __getitem__(self, index: int | slice) -> Column | list[Column]:
        return self._columns[index]

    def __len__(self) -> int:
        return len(self._columns)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schema) and self._columns == other._columns

    def __arrow_c_schema__(self) -> object:
        return self._native.capsule()

    def __repr__(self) -> str:
        columns = (f"{name} {kind}{'' if is_nullable else ' NOT NULL'}" for name, kind, is_nullable in self)
        return f"Schema({', '.join(columns)})"


class Rows:
    """A result, which is also a frame.

    A query runs each time that its rows are read, on the tables as they then are. `collect()` keeps them.
    """

    def __init__(self, native: _native.Rows) -> None:
        self._native = native

    @property
    def schema(self) -> Schema:
        """The columns. It does not run the query."""
        return Schema(self._native.schema())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        # The protocol leaves it to the reader to cast.
        return self._native.capsule()

    def collect(self) -> "Rows":
        """Runs the query now, and keeps its rows in memory."""
        return Rows(self._native.collect(False))

    def to_arrow(self) -> "pyarrow.Table":
        """All rows as a table of pyarrow's, with text as plain strings."""
        return import_module("pyarrow").table(Rows(self._native.collect(True)))

    def to_reader(self) -> "pyarrow.RecordBatchReader":
        """The rows as a stream of pyarrow's batches, which holds only a few of them at a time."""
        return import_module("pyarrow").RecordBatchReader.from_stream(self)

    def to_pandas(self, **options: Any) -> "pandas.DataFrame":
        """All rows as a frame of pandas'. The options are those of `pyarrow.Table.to_pandas`.

        A column of whole numbers that has NULL becomes `Int64`, since a float would round them.
        """
        table, pandas = self.to_arrow(), import_module("pandas")
        frame = table.to_pandas(**options)
        if not options:
            for place, column in enumerate(table.columns):
                if column.null_count and import_module("pyarrow").types.is_integer(column.type):
                    exact = pandas.api.types.pandas_dtype(str(column.type).title().replace("Uint", "UInt"))
                    frame.isetitem(place, exact.__from_arrow__(column))
        return frame

    def to_polars(self) -> "polars.DataFrame":
        """All rows as a frame of Polars'."""
        frame: polars.DataFrame = import_module("polars").DataFrame(_WithViews(self._native.collect(False)))
        return frame

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        reader = self._native.reader()
        while (rows := reader.read()) is not None:
            yield from rows

    def fetchall(self) -> list[tuple[Any, ...]]:
        """All rows as tuples of Python's values."""
        return list(self)

    def fetchone(self) -> tuple[Any, ...] | None:
        """The first row, if there is one."""
        return next(iter(self), None)

    def to_pylist(self) -> list[dict[str, Any]]:
        """All rows as dictionaries."""
        names = self.schema.names
        if twice := [name for name in names if names.count(name) > 1]:
            raise InvalidError(f'the result has the column "{twice[0]}" twice; rename one with AS, or use fetchall()')
        return [dict(zip(names, row, strict=True)) for row in self]

    def _first_rows(self) -> tuple[list[list[str | None]], str]:
        rows = self._native.cells(SHOWN_ROWS + 1)
        count = f"{len(rows)} row{'' if len(rows) == 1 else 's'}"
        shown = [[_shortened(cell) for cell in row] for row in rows[:SHOWN_ROWS]]
        return shown, f"the first {SHOWN_ROWS} rows" if len(rows) > SHOWN_ROWS else count

    def _plans(self) -> str | None:
        """EXPLAIN's cells are of use only whole, and in their lines."""
        if self.schema.names != ["plan_type", "plan"]:
            return None
        plans = (f"{kind}\n{indent(str(plan), '  ')}" for kind, plan in self._native.cells(MOST_PLANS))
        return "\n".join(map(_printable, "\n".join(plans).splitlines()))

    def __repr__(self) -> str:
        if not (schema := self.schema):
            return "Done"
        if plans := self._plans():
            return plans
        rows, count = self._first_rows()
        lines = [schema.names, [column.type for column in schema]]
        lines += [["NULL" if cell is None else cell for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(2, ["-" * width for width in widths])
        return "\n".join([*("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines), f"({count})"])

    def _repr_html_(self) -> str:
        if not (schema := self.schema):
            return "<p>Done</p>"
        if plans := self._plans():
            return f"<pre>{escape(plans)}</pre>"
        rows, count = self._first_rows()
        head = "".join(f"<th>{escape(name)}<br><small>{escape(kind)}</small></th>" for name, kind, _ in schema)
        cells = (["<i>NULL</i>" if cell is None else escape(cell) for cell in row] for row in rows)
        body = "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in cells)
        # Without these classes, a notebook takes the text between two dollar signs for a formula.
        table = '<table class="tex2jax_ignore mathjax_ignore">'
        return f"{table}<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table><small>{count}</small>"


class _WithViews:
    """Polars keeps text as string views, so it takes the engine's without a copy."""

    def __init__(self, native: _native.Rows) -> None:
        self._native = native

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._native.capsule(False)


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def _shortened(cell: str | None) -> str | None:
    if cell is None:
        return None
    shown = _printable(cell[: SHOWN_LETTERS + 1])
    return shown if len(shown) <= SHOWN_LETTERS else shown[: SHOWN_LETTERS - 1] + "…"
