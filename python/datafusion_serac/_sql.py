"""Writing SQL, in which the user's text stays text."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta, timezone

from . import _native
from .errors import InvalidError

ColumnPath = str | tuple[str, ...]
"""A column's exact name, or the names that lead to a field of a struct."""
Columns = str | Sequence[ColumnPath]
Version = int | str | datetime
"""A snapshot's id, a branch or tag, or a time."""

NAME_PART = re.compile(r'\s*(?:"((?:[^"]|"")+)"|`([^`]+)`|([^."`]+?))\s*(?:\.(?=.)|$)', re.DOTALL)
TERM = re.compile(r"(year|month|day|hour)s?\((.+)\)|(bucket|truncate)\(\s*(\d{1,9})\s*,(.+)\)", re.IGNORECASE)


def quoted(*names: str) -> str:
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def path_of(column: ColumnPath) -> list[str]:
    return [column] if isinstance(column, str) else list(column)


def paths_of(columns: Columns) -> list[list[str]]:
    return [[columns]] if isinstance(columns, str) else [path_of(column) for column in columns]


def column_list(columns: Columns) -> str:
    return ", ".join(quoted(*path) for path in paths_of(columns))


def fragment(sql: str) -> str:
    if not isinstance(sql, str):
        raise TypeError(f"expected SQL as text, such as 'price * 2', not {type(sql).__name__}; or use a parameter")
    _native.check_fragment(sql)
    # It may end in a comment.
    return sql + "\n"


def expression(sql: str) -> str:
    return sql if isinstance(sql, str) and sql.strip().upper() == "DEFAULT" else f"({fragment(sql)})"


def clause(keyword: str, condition: str | None) -> str:
    return "" if condition is None else f" {keyword} {expression(condition)}"


def assignments(values: Iterable[tuple[ColumnPath, str]]) -> str:
    if written := ", ".join(f"{quoted(*path_of(column))} = {expression(value)}" for column, value in values):
        return written
    raise InvalidError("an update needs a value for at least one column")


def name_parts(name: str, folds: bool = True) -> list[str]:
    """Divides a name at its dots. As in SQL, a part without quotes is in lower case."""
    parts: list[str] = []
    at = 0
    while at < len(name) or not parts:
        if not (match := NAME_PART.match(name, at)):
            raise InvalidError(f"{name!r} is not a table's name")
        double, back, bare = match.groups()
        folded = bare and folds and re.sub("[A-Z]", lambda letter: letter[0].lower(), bare)
        parts.append(double.replace('""', '"') if double else back or folded or bare)
        at = match.end()
    return parts


def term_of(term: ColumnPath) -> tuple[str, int, list[str]]:
    """The transform, the number and the column of a text such as `bucket(16, id)`."""
    if not (match := isinstance(term, str) and TERM.fullmatch(term)):
        return "identity", 0, path_of(term)
    return (match[1] or match[3]).lower(), int(match[4] or 0), name_parts(match[2] or match[5], folds=False)


def term(written: ColumnPath) -> str:
    transform, number, path = term_of(written)
    return f"{transform}({f'{number}, ' if transform in ('bucket', 'truncate') else ''}{quoted(*path)})"


def plain_version(version: Version) -> int | str | tuple[int]:
    """A time becomes milliseconds since 1970, in a tuple. One without a zone is local, as elsewhere in Python."""
    if isinstance(version, datetime):
        since = version.astimezone(timezone.utc) - datetime(1970, 1, 1, tzinfo=timezone.utc)
        return (since // timedelta(milliseconds=1),)
    if isinstance(version, bool) or not isinstance(version, int | str):
        raise TypeError(f"a version is a snapshot's id, a branch or tag, or a datetime, not {type(version).__name__}")
    return version


def as_of(version: Version) -> str:
    if isinstance(version, datetime):
        return f" TIMESTAMP AS OF {text(version.astimezone(timezone.utc).isoformat())}"
    return f" VERSION AS OF {text(version) if isinstance(version, str) else plain_version(version)}"
