"""Trees of SQL that have a text for Serac and one for DuckDB, and that can be made smaller."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from schema import TYPES


@dataclass(frozen=True)
class Node:
    """A piece of SQL. Its templates are for `str.format`, and one of the same kind can take its place."""

    kind: str
    serac_template: str
    duck_template: str
    parts: tuple[Node, ...] = ()
    construct: str = ""

    def serac(self) -> str:
        return self.serac_template.format(*(part.serac() for part in self.parts))

    def duck(self) -> str:
        return self.duck_template.format(*(part.duck() for part in self.parts))

    def walk(self) -> Iterator[Node]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def constructs(self) -> set[str]:
        return {own.construct for own in self.walk() if own.construct}

    def fixed(self) -> Node:
        """The same text as a leaf, which shrinking leaves whole."""
        return Node(self.kind, escaped(self.serac()), escaped(self.duck()), construct=self.construct)

    def smaller(self) -> Iterator[Node]:
        """This tree with one piece replaced by a simpler one, the boldest changes first."""
        if self.kind in TYPES and self.parts:
            yield from (node(self.kind, text) for text in constants(self.kind))
            yield from (own for own in self.walk() if own.kind == self.kind and own is not self)
        if self.kind == "list" and len(self.parts) > 1:
            yield from (listed(self.parts[:at] + self.parts[at + 1 :]) for at in range(len(self.parts)))
        yield from (new for at in range(len(self.parts)) for new in self._with_smaller_part(at))

    def _with_smaller_part(self, at: int) -> Iterator[Node]:
        for part in self.parts[at].smaller():
            yield replace(self, parts=(*self.parts[:at], part, *self.parts[at + 1 :]))


def constants(kind: str) -> list[str]:
    return {"bool": ["TRUE", "FALSE"], "int": ["1"]}.get(kind, [f"CAST(NULL AS {TYPES[kind]})"])


def node(kind: str, template: str, *parts: Node, duck: str | None = None, tag: str = "") -> Node:
    return Node(kind, template, template if duck is None else duck, parts, tag)


def escaped(text: str) -> str:
    """A template that gives this text."""
    return text.replace("{", "{{").replace("}", "}}")


def joined(parts: Sequence[Node], separator: str = ", ") -> Node:
    return node("sequence", separator.join(["{}"] * len(parts)), *parts)


def listed(parts: Sequence[Node]) -> Node:
    """A list from which any item may be left out."""
    return replace(joined(parts), kind="list")


def named(values: Iterable[Node]) -> Node:
    """A select list with the names c0, c1 and so on."""
    return joined([node("item", f"{{}} AS c{at}", value) for at, value in enumerate(values)])


def placed(place: str, part: Node) -> Node:
    """Notes the place of an expression, if it has a subquery."""
    has_subquery = any(own.kind == "query" for own in part.walk())
    return node("place", "{}", part, tag=f"subquery in {place}") if has_subquery else part


@dataclass(frozen=True)
class Reference:
    text: str
    kind: str
    level: int


@dataclass(frozen=True)
class Scope:
    """The columns that an expression can name, and how many subqueries enclose it."""

    references: tuple[Reference, ...] = ()
    level: int = 0

    def inside(self) -> Scope:
        """The scope of a subquery. Names without a table stay outside, since its own columns would hide them."""
        return Scope(tuple(own for own in self.references if "." in own.text), self.level + 1)

    def local(self) -> Scope:
        return Scope(tuple(own for own in self.references if own.level == self.level), self.level)

    def outer(self) -> Scope:
        return Scope(tuple(own for own in self.references if own.level < self.level), self.level)

    def plus(self, columns: dict[str, str], alias: str = "") -> Scope:
        prefix = f"{alias}." if alias else ""
        kept = [own for own in self.references if not (alias and own.text.startswith(prefix))]
        added = [Reference(prefix + name, kind, self.level) for name, kind in columns.items()]
        return Scope((*kept, *added), self.level)

    def of_kind(self, kind: str) -> list[Reference]:
        return [own for own in self.references if own.kind == kind]
