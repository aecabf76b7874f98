"""An upsert: a MERGE by keys that are unique, which leaves the rows that would not change."""

import re

from . import _frames
from ._frames import Frame
from ._sql import quoted
from ._target import Target, evolution
from .errors import InvalidError
from .reports import Mode, WriteReport

# A CAST to these would go by position, or would refuse a UUID's text.
UNCAST_TYPES = ("STRUCT", "ARRAY", "MAP", "FIXED", "UNKNOWN")
FIELD_NAME = re.compile(r'(?:STRUCT<|, )("(?:[^"]|"")*"|[^<>(),]+?) ')


def upsert(
    target: Target, frame: Frame, on: list[str], updates: bool, inserts: bool, mode: Mode | None, evolves: bool
) -> WriteReport:
    schema = target.native.schema()
    stored = {name: kind for name, kind, _ in schema.columns()}
    keys = [_column_named(key, stored) for key in on]
    with _frames.source(target.session, frame, True, schema, evolves) as (rows, given):
        if missing := [key for key in keys if key not in given]:
            raise InvalidError(f'the frame lacks the key column "{missing[0]}"')
        if not evolves and (extra := [name for name in given if name not in stored]):
            raise InvalidError(f'the table has no column "{extra[0]}"; schema_evolution=True adds it')

        def new(name: str) -> str:
            """As it would be stored, so that it is compared in that form."""
            kind, column = stored.get(name, given[name]), quoted("source", name)
            if kind == "TIME":
                # Times of different units have this one name, and cannot be compared.
                return f"arrow_cast({column}, 'Time64(µs)')"
            if (kind, given[name]) == ("FIXED(16)", "STRING"):
                return f"arrow_cast(decode(replace({column}, '-', ''), 'hex'), 'FixedSizeBinary(16)')"
            is_widened = evolves and kind.startswith(("INT", "FLOAT", "DECIMAL"))
            stays = kind == given[name] or is_widened or kind.startswith(UNCAST_TYPES)
            return column if stays else f"CAST({column} AS {kind})"

        def has_other_fields(name: str) -> bool:
            kinds = stored.get(name, ""), given[name]
            return all("STRUCT" in kind for kind in kinds) and _fields(kinds[0]) != _fields(kinds[1])

        def changes(name: str) -> str:
            if name not in stored:
                return f"{new(name)} IS NOT NULL"
            # Structs with different fields cannot be compared.
            if has_other_fields(name):
                return "true"
            return f"({quoted('target', name)} IS DISTINCT FROM {new(name)})"

        # A plain `=` lets the keys rule out files, so it is kept where no key is NULL.
        equals = "IS NOT DISTINCT FROM" if _check_frame(target, rows, [new(key) for key in keys], keys) else "="
        matches = " AND ".join(f"({quoted('target', key)} {equals} {new(key)})" for key in keys)
        others, clauses = [name for name in given if name not in keys], []
        if updates:
            _check_table(target, rows, matches, keys)
            values = ", ".join(f"{quoted(name)} = {quoted('source', name)}" for name in others or keys)
            if evolves and any(map(has_other_fields, others)):
                # Only this form keeps the fields that the frame lacks.
                values = "*"
            clauses.append(
                f"WHEN MATCHED AND ({' OR '.join(map(changes, others)) or 'false'}) THEN UPDATE SET {values}"
            )
        if inserts:
            columns, values = (", ".join(quoted(*table, name) for name in given) for table in ([], ["source"]))
            clauses.append(f"WHEN NOT MATCHED THEN INSERT ({columns}) VALUES ({values})")
        head = f"MERGE{evolution(evolves)} INTO {target.sql} AS target USING {rows} AS source"
        return target.write(f"{head} ON {matches} {' '.join(clauses)}", {}, mode)


def _fields(kind: str) -> list[str]:
    """The names of all fields of the structs in a type."""
    return sorted(FIELD_NAME.findall(kind))


def _column_named(name: str, columns: dict[str, str]) -> str:
    similar = [name] if name in columns else [own for own in columns if own.lower() == name.lower()]
    if len(similar) != 1:
        raise InvalidError(f'the table has no key column "{name}"; it has {", ".join(map(quoted, columns))}')
    return similar[0]


def _first_row(target: Target, query: str) -> list[str | None] | None:
    return next(iter(target.session.own_sql(query, {}).cells(1)), None)


def _shown(keys: list[str], values: list[str | None]) -> str:
    return ", ".join(f"{key} = {'NULL' if value is None else value}" for key, value in zip(keys, values, strict=True))


def _check_frame(target: Target, rows: str, values: list[str], keys: list[str]) -> bool:
    """Refuses a key that stands twice, and says whether one is NULL."""
    names = [f"k{place}" for place in range(len(keys))]
    named = ", ".join(f"{value} AS {name}" for value, name in zip(values, names, strict=True))
    is_null, listed = " OR ".join(f"{name} IS NULL" for name in names), ", ".join(names)
    odd = _first_row(
        target,
        f"SELECT count(*) AS n, {listed} FROM (SELECT {named} FROM {rows} AS source) "
        f"GROUP BY {listed} HAVING count(*) > 1 OR {is_null} ORDER BY n DESC LIMIT 1",
    )
    if odd and odd[0] != "1":
        raise InvalidError(f"the frame has duplicate rows for the key {_shown(keys, odd[1:])}")
    return odd is not None


def _check_table(target: Target, rows: str, matches: str, keys: list[str]) -> None:
    listed = ", ".join(quoted("target", key) for key in keys)
    matched = f"{target.sql} AS target JOIN {rows} AS source ON {matches}"
    if twice := _first_row(target, f"SELECT {listed} FROM {matched} GROUP BY {listed} HAVING count(*) > 1 LIMIT 1"):
        raise InvalidError(f"the table has duplicate rows for the key {_shown(keys, twice)}; merge() updates them all")
