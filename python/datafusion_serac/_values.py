"""Python's dates, times and decimals, from the plain values that Arrow stores. The native module calls these."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

from .errors import InvalidError

T = TypeVar("T")
EPOCH = datetime(1970, 1, 1)
MICROSECONDS = 1_000_000


def _each(name: str, values: list[Any], convert: Callable[[Any], T]) -> list[T | None]:
    try:
        return [None if value is None else convert(value) for value in values]
    except OverflowError as error:
        raise InvalidError(f'column "{name}" has a value that Python cannot hold ({error}); use to_arrow()') from None


def _span(ticks: int, per_second: int) -> timedelta:
    microseconds, rest = divmod(ticks * MICROSECONDS, per_second)
    if rest:
        raise OverflowError("it has nanoseconds")
    return timedelta(microseconds=microseconds)


def _zone(name: str) -> tzinfo:
    if name[0] in "+-":
        return datetime.strptime(name.replace(":", "").ljust(5, "0"), "%z").tzinfo or timezone.utc
    return timezone.utc if name == "UTC" else ZoneInfo(name)


def decimals(name: str, texts: list[str | None], *_: None) -> list[Decimal | None]:
    return _each(name, texts, Decimal)


def dates(name: str, days: list[int | None], *_: None) -> list[date | None]:
    return _each(name, days, lambda count: EPOCH.date() + timedelta(count))


def times(name: str, ticks: list[int | None], per_second: int, _: None) -> list[time | None]:
    return _each(name, ticks, lambda count: (EPOCH + _span(count, per_second)).time())


def durations(name: str, ticks: list[int | None], per_second: int, _: None) -> list[timedelta | None]:
    return _each(name, ticks, lambda count: _span(count, per_second))


def timestamps(name: str, ticks: list[int | None], per_second: int, zone: str | None) -> list[datetime | None]:
    if zone is None:
        return _each(name, ticks, lambda count: EPOCH + _span(count, per_second))
    start, own = EPOCH.replace(tzinfo=timezone.utc), _zone(zone)
    return _each(name, ticks, lambda count: (start + _span(count, per_second)).astimezone(own))
