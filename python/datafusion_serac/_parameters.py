"""Python's values as the parameters of a statement."""

import re
from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any
from uuid import UUID

from .errors import InvalidError

MOST_DIGITS = 38
SURROGATE = re.compile(r"[\ud800-\udfff]")


def encode(by_place: Sequence[Any], by_name: Mapping[str, Any]) -> dict[str, Any]:
    if by_place and by_name:
        raise InvalidError("parameters are given either by place or by name, not both")
    named = by_name or {str(place): value for place, value in enumerate(by_place, 1)}
    return {name: _encoded(name, value) for name, value in named.items()}


def _encoded(name: str, value: Any) -> Any:
    """None, bytes, a list, or the name of an Arrow type with a value as text."""
    package, kind = type(value).__module__.partition(".")[0], type(value).__name__
    if package == "numpy" and kind == "timedelta64" and isinstance(value.item(), int):
        # A bare count, of a unit that Python's own type lacks.
        return "Interval(MonthDayNano)", f"{value.astype('timedelta64[ns]').item()} nanoseconds"
    if package == "numpy":
        is_time = kind == "datetime64" and not isinstance(value.item(), date | None)
        return ("Timestamp(ns)", str(value)) if is_time else _encoded(name, value.tolist())
    if package == "pyarrow" and hasattr(value, "as_py"):
        return _encoded(name, value.as_py())
    match value:
        case _ if value is None or (package == "pandas" and kind in ("NAType", "NaTType")):
            return None
        case bool():
            return "Boolean", str(value)
        case int():
            return ("Int64", str(int(value))) if -(2**63) <= value < 2**63 else _decimal(name, Decimal(value))
        case float():
            return "Float64", repr(float(value))
        case Decimal():
            return _decimal(name, value)
        case str():
            if SURROGATE.search(value):
                raise InvalidError(f"the parameter ${name} has a lone surrogate, which UTF-8 cannot hold")
            return "Utf8", str.__str__(value)
        case bytes() | bytearray() | memoryview():
            return bytes(value)
        case UUID():
            return value.bytes
        case datetime():
            unit = "ns" if getattr(value, "nanosecond", 0) else "µs"
            if value.utcoffset() is None:
                return f"Timestamp({unit})", value.isoformat()
            return f'Timestamp({unit}, "UTC")', value.astimezone(timezone.utc).isoformat()
        case date():
            return "Date32", value.isoformat()
        case time() if value.tzinfo is None:
            return "Time64(µs)", value.isoformat()
        case timedelta():
            nanoseconds = value.microseconds * 1000 + getattr(value, "nanoseconds", 0)
            return "Interval(MonthDayNano)", f"{value.days} days {value.seconds} seconds {nanoseconds} nanoseconds"
        case list() | tuple() | set() | frozenset() | range():
            return [_encoded(name, item) for item in value]
    raise InvalidError(f"the parameter ${name} is a {kind}, which SQL has no type for")


def _decimal(name: str, value: Decimal) -> tuple[str, str]:
    whole, _, fraction = format(value.copy_abs(), "f").partition(".")
    digits = max(len(whole.lstrip("0")) + len(fraction), 1)
    if not value.is_finite() or digits > MOST_DIGITS:
        raise InvalidError(f"the parameter ${name} is {value}, and a decimal has at most {MOST_DIGITS} digits")
    return f"Decimal128({digits}, {len(fraction)})", format(value, "f")
