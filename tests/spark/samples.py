"""Columns of every type that Spark has, and seeded rows for them."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from random import Random
from typing import Any
from uuid import UUID

import pyarrow as pa

Row = dict[str, Any]


@dataclass(frozen=True)
class Column:
    sql: str
    arrow: pa.DataType
    draw: Callable[[Random], Any]
    edges: tuple[Any, ...] = ()

    def value(self, name: str, seed: int) -> Any:
        """The first seeds give the edges. NULLs come alone, and in runs that fill pages."""
        chance = Random(f"{name} {seed}")
        if seed < len(self.edges):
            return self.edges[seed]
        is_null = chance.random() < 0.1 or seed // 110 % 9 == 1 + len(name)
        return None if is_null else self.draw(chance)


def integers(sql: str, arrow: pa.DataType) -> Column:
    top = 2 ** (arrow.bit_width - 1)
    # truncate() of the very least integers wraps around.
    return Column(sql, arrow, lambda r: r.randrange(-top, top) >> r.randrange(arrow.bit_width), (top - 1, 20 - top, -1))


def floats(sql: str, arrow: pa.DataType, *limits: float) -> Column:
    return Column(sql, arrow, lambda r: r.uniform(-1e3, 1e3), (math.nan, math.inf, -math.inf, -0.0, 0.0, *limits))


def decimals(precision: int, scale: int) -> Column:
    def scaled(digits: int) -> Decimal:
        return Decimal(f"{digits}e-{scale}")

    top = 10**precision - 1
    return Column(
        f"DECIMAL({precision}, {scale})",
        pa.decimal128(precision, scale),
        lambda r: scaled(r.randrange(-top, top) >> r.randrange(3 * precision)),
        # Two's complement grows by a byte after 127 and before -128.
        tuple(map(scaled, (top, 20 - top, 127, 128, -128, -129))),
    )


def times(sql: str, epoch: datetime) -> Column:
    before = (epoch - timedelta(microseconds=1), epoch - timedelta(hours=1))
    return Column(
        sql,
        pa.timestamp("us", "UTC" if epoch.tzinfo else None),
        lambda r: epoch + timedelta(microseconds=r.randrange(-(10**14), 10**14)),
        (epoch, *before, epoch.replace(year=1, day=2), epoch.replace(9999, 12, 31, 23, 59, 59, 999999)),
    )


def some(chance: Random, draw: Callable[[], Any]) -> list[Any]:
    return [chance.choice([None, draw(), draw()]) for _ in range(chance.randrange(4))]


# A bound is cut after 16 characters, and an upper one is then raised: past the surrogates, or not at all.
TEXT_EDGES = ("", "\U0010ffff" * 17, "\ud7ff" * 17, "🧊" * 17, "\ufffd", "é" * 400, "k=v/w x%2F?#+")
FLAT = {
    "flag": Column("BOOLEAN", pa.bool_(), lambda r: r.random() < 0.5),
    "i32": integers("INT", pa.int32()),
    "i64": integers("BIGINT", pa.int64()),
    "f32": floats("FLOAT", pa.float32(), 3e38, 2e-45),
    "f64": floats("DOUBLE", pa.float64(), 1e308, 5e-324),
    "dec9": decimals(9, 2),
    "dec18": decimals(18, 6),
    "dec20": decimals(20, 0),
    "dec38": decimals(38, 12),
    "dt": Column(
        "DATE",
        pa.date32(),
        lambda r: date(1970, 1, 1) + timedelta(r.randrange(-2000, 2000)),
        (date(1970, 1, 1), date(1969, 12, 31), date.min, date.max),
    ),
    "ts": times("TIMESTAMP", datetime(1970, 1, 1)),
    "tz": times("TIMESTAMPTZ", datetime(1970, 1, 1, tzinfo=UTC)),
    "txt": Column("STRING", pa.string(), lambda r: "".join(r.choices("abé€🧊 ", k=r.randrange(24))), TEXT_EDGES),
    "kind": Column("STRING", pa.string(), lambda r: r.choice(["firn", "ice", "snow"])),
    "bin": Column("BINARY", pa.binary(), lambda r: r.randbytes(r.randrange(24)), (b"", b"\xff" * 17, b"\x80" * 80)),
    # In Avro, 6 is also the byte for a length of 3.
    "fix": Column("FIXED(3)", pa.binary(3), lambda r: r.randbytes(3), (b"\x06\x06\x06", b"\0\0\0", b"\xff\xff\xff")),
    # Both engines take a UUID as text.
    "uid": Column("UUID", pa.string(), lambda r: str(UUID(bytes=r.randbytes(16)))),
}
NESTED = {
    "point": Column(
        "STRUCT<x INT, tag STRUCT<word STRING, price DECIMAL(20, 0)>>",
        pa.struct({"x": pa.int32(), "tag": pa.struct({"word": pa.string(), "price": pa.decimal128(20, 0)})}),
        lambda r: {
            "x": r.choice([None, *range(9)]),
            "tag": r.choice([None, {"word": r.choice("uvw"), "price": Decimal(r.randrange(10**20))}]),
        },
    ),
    "counts": Column("ARRAY<BIGINT>", pa.list_(pa.int64()), lambda r: some(r, lambda: r.randrange(99))),
    "parts": Column(
        "ARRAY<STRUCT<size INT, words ARRAY<STRING>>>",
        pa.list_(pa.struct({"size": pa.int32(), "words": pa.list_(pa.string())})),
        lambda r: some(r, lambda: {"size": r.randrange(9), "words": some(r, lambda: r.choice("xyz"))}),
    ),
    "scores": Column(
        "MAP<STRING, DOUBLE>",
        pa.map_(pa.string(), pa.float64()),
        lambda r: list(zip("abc", some(r, r.random), strict=False)),
    ),
}


def sample_rows(columns: dict[str, Column], ids: Iterable[int], shift: int = 0) -> pa.Table:
    """Each row has its `id`, a counter `n`, and values that depend on `id + shift`."""
    ids = list(ids)
    arrays = {"id": pa.array(ids, pa.int64()), "n": pa.array([shift] * len(ids), pa.int32())}
    for name, column in columns.items():
        arrays[name] = pa.array([column.value(name, id + shift) for id in ids], column.arrow)
    return pa.table(arrays)
