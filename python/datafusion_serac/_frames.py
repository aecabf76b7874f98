"""Frames as the sources of statements."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol
from uuid import uuid4

from . import _native
from ._sql import quoted
from .errors import InvalidError

CONVERSION_ERRORS = (ValueError, TypeError, OverflowError, NotImplementedError)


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
    if "polars" in packages:
        _refuse_objects(frame)
    is_resident = bool(packages & {"pandas", "polars", "pyarrow"}) and hasattr(type(frame), "shape")
    stream = _pandas_stream(frame) if "pandas" in packages else frame.__arrow_c_stream__()
    return session.register(
        name, stream, is_resident=is_resident, is_read_again=is_read_again, columns=columns, evolves=evolves
    )


def _refuse_objects(frame: Any) -> None:
    """Polars would hand over their addresses."""
    for name, kind in getattr(frame, "schema", {}).items():
        if kind.is_object():
            raise InvalidError(f'column "{name}" holds Python objects; convert it first')


def _pandas_stream(frame: Any) -> Any:
    if frame.ndim != 2:
        raise TypeError(f"expected a frame, not {type(frame).__name__}; call to_frame() on it")
    frame = _with_index_as_columns(frame)
    try:
        return frame.__arrow_c_stream__()
    except CONVERSION_ERRORS as error:
        # pyarrow does not always say which column it was.
        for name, column in frame.items():
            try:
                column.to_frame().__arrow_c_stream__()
            except CONVERSION_ERRORS as cause:
                raise InvalidError(f'column "{name}" has values that Arrow cannot hold: {cause.args[0]}') from cause
        raise InvalidError(f"cannot read the frame: {error}") from error


def _with_index_as_columns(frame: Any) -> Any:
    """pyarrow would leave out a named index whose numbers are evenly spaced, and keep a mere numbering that is not."""
    kept = []
    for level, name in enumerate(frame.index.names):
        labels = frame.index.get_level_values(level)
        if name is None:
            if len(labels) and labels.dtype.kind not in "iu":
                raise InvalidError("the frame's index has no name; use rename_axis(name), or reset_index(drop=True)")
        elif name not in frame.columns:
            kept.append(level)
        elif not labels.to_series().reset_index(drop=True).equals(frame[name].reset_index(drop=True)):
            raise InvalidError(f'the frame has the column "{name}" twice, once as its index')
    return (frame.reset_index(kept) if kept else frame).reset_index(drop=True)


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
