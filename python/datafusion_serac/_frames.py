"""Frames as the sources of statements."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol
from uuid import uuid4

from . import _native
from ._sql import quoted


class Frame(Protocol):
    """Anything that gives Arrow's C stream: a table or reader of pyarrow, pandas, Polars, DuckDB or Serac."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


def register(
    session: _native.Session,
    name: str,
    frame: Frame,
    is_read_again: bool,
    columns: _native.Schema | None = None,
    evolves: bool = False,
) -> _native.Schema:
    """With `columns`, those of a table, a value that they would not keep is an error."""
    packages = {kind.__module__.partition(".")[0] for kind in type(frame).__mro__}
    if not hasattr(type(frame), "__arrow_c_stream__") and not hasattr(frame, "__arrow_c_stream__"):
        remedy = "call collect_batches() on it" if "polars" in packages else "pyarrow.table() makes one of a dict"
        raise TypeError(f"expected a frame, with __arrow_c_stream__, not {type(frame).__name__}; {remedy}")
    own: Any = frame
    # Such an index only numbers the rows, and would become a column.
    if "pandas" in packages and not any(own.index.names):
        own = own.reset_index(drop=True)
    is_resident = bool(packages & {"pandas", "polars", "pyarrow"}) and hasattr(type(frame), "shape")
    stream = own.__arrow_c_stream__()
    return session.register(
        name, stream, is_resident=is_resident, is_read_again=is_read_again, columns=columns, evolves=evolves
    )


@contextmanager
def source(
    session: _native.Session,
    frame: Frame,
    is_read_again: bool,
    columns: _native.Schema | None = None,
    evolves: bool = False,
) -> Iterator[tuple[str, dict[str, str]]]:
    """Gives the frame's name in SQL, and its columns' types."""
    name = f"frame {uuid4().hex[:12]}"
    try:
        schema = register(session, name, frame, is_read_again, columns, evolves)
        yield quoted(name), {column: kind for column, kind, _ in schema.columns()}
    finally:
        session.unregister(name)
