"""Random queries, at the top of a statement or inside an expression. Each has one right result."""

from collections.abc import Sequence
from itertools import count
from random import Random
from typing import NamedTuple

from expressions import Expressions, row_comparison
from forms import COMPARISONS
from schema import COLUMNS
from syntax import Node, Scope, named, node, placed

SET_OPERATIONS = ["UNION", "UNION ALL", "EXCEPT", "EXCEPT ALL", "INTERSECT", "INTERSECT ALL"]
ORDERS = ["ASC NULLS FIRST", "ASC NULLS LAST", "DESC NULLS FIRST", "DESC NULLS LAST"]


class Source(NamedTuple):
    """The text from `FROM` to the end of `WHERE`, the scope that it opens, and columns that tell its rows apart."""

    text: Node
    scope: Scope
    keys: Sequence[str] = ()


def result_columns(kinds: Sequence[str]) -> dict[str, str]:
    return {f"c{at}": kind for at, kind in enumerate(kinds)}


class Queries(Expressions):
    def __init__(self, random: Random) -> None:
        super().__init__(random)
        self.aliases = count()

    def alias(self) -> str:
        return f"q{next(self.aliases)}"

    def inside(self, scope: Scope) -> Scope:
        """The scope of a subquery, which is correlated more often than not."""
        return scope.inside() if self.chance(0.75) else Scope((), scope.level + 1)

    def as_subquery(self, query: Node, scope: Scope) -> Node:
        tag = "correlated subquery" if scope.references else "uncorrelated subquery"
        return node("query", "{}", node("query", "{}", query, tag="nested subquery" * (scope.level > 1)), tag=tag)

    def scalar_subquery(self, kind: str, scope: Scope) -> Node:
        inner = self.inside(scope)
        return node(kind, "({})", self.as_subquery(self.single_row(kind, inner), inner), tag="scalar subquery")

    def subquery_condition(self, scope: Scope) -> Node:
        shape = self.random.choice(["exists", "exists", "in", "in", "quantified", "quantified", "row", "scalar"])
        kinds, negation = [self.kind() for _ in range(1 + (shape == "row"))], self.negation()
        operator, inner = self.random.choice(COMPARISONS), self.inside(scope)
        left = [self.value(kind, scope, 0) for kind in kinds]
        if shape == "scalar":
            return node("bool", f"({{}} {operator} {{}})", *left, self.scalar_subquery(kinds[0], scope))
        query = self.as_subquery(self.query(kinds, inner), inner)
        if shape == "exists":
            return node("bool", f"({negation}EXISTS ({{}}))", query, tag=f"{negation}EXISTS")
        if shape == "row":
            duck = self.any_row(negation, row_comparison("=", ("{0}", "{1}"), ("?.c0", "?.c1")), "{2}")
            return node("bool", f"(({{}}, {{}}) {negation}IN ({{}}))", *left, query, duck=duck, tag="row IN subquery")
        test = f"{negation}IN" if shape == "in" else f"{operator} {self.random.choice(['ANY', 'ALL'])}"
        return node("bool", f"({{}} {test} ({{}}))", *left, query, tag=f"{test} subquery")

    def any_row(self, negation: str, test: str, query: str) -> str:
        """For DuckDB, whether a row of the query passes a test, in three-valued logic. `?` names the row."""
        alias = self.alias()
        rank = f"CASE {test.replace('?', alias)} WHEN TRUE THEN 2 WHEN FALSE THEN 0 ELSE 1 END"
        return f"({negation}(NULLIF(COALESCE((SELECT max({rank}) FROM ({query}) AS {alias}), 0), 1) = 2))"

    def source(self, scope: Scope, may_nest: bool = True) -> Source:
        shape = self.random.choices(["table", "target", "join", "derived", "lateral"], [55, 12, 18, 8, 7])[0]
        if shape == "target":
            is_repeated = any(own.text == "t.id" for own in scope.references)
            table = node("from", "t", tag="target named twice" * is_repeated)
            rows = Source(table, scope.plus(COLUMNS, "t").plus(COLUMNS), ["t.id"])
        elif shape == "join":
            rows = self.join(scope)
        elif shape == "derived" and may_nest:
            rows = self.derived(["int", self.kind()], scope, may_nest=False)
        elif shape == "lateral" and scope.level < 2 and may_nest:
            rows = self.lateral(scope)
        else:
            rows = self.table(scope)
        return rows._replace(text=node("source", "FROM {} WHERE {}", rows.text, self.filter(rows.scope)))

    def table(self, scope: Scope) -> Source:
        alias = self.alias()
        table = node("from", f"{self.random.choice('uut')} AS {alias}")
        return Source(table, scope.plus(COLUMNS, alias), [f"{alias}.id"])

    def derived(self, kinds: Sequence[str], scope: Scope, may_nest: bool) -> Source:
        alias = self.alias()
        table = node("from", f"({{}}) AS {alias}", self.query(kinds, scope, may_nest), tag="derived table")
        return Source(table, scope.plus(result_columns(kinds), alias))

    def link(self, one: Scope, other: Scope) -> Node:
        kind = self.random.choice(["int", "int", self.kind()])
        operator = self.random.choice(["="] * 7 + COMPARISONS + ["IS NOT DISTINCT FROM"])
        tag = "correlated inequality" if operator[0] in "<>" and not other.local().references else ""
        return node("bool", f"({{}} {operator} {{}})", self.column(kind, one), self.column(kind, other), tag=tag)

    def filter(self, scope: Scope) -> Node:
        is_linked = bool(scope.outer().references) and self.chance(0.85)
        parts = [self.link(scope.local(), scope.outer())] if is_linked else []
        if self.chance(0.5 if is_linked else 0.85):
            parts.append(self.condition(scope, self.random.choice([0, 0, 1]) + (scope.level == 0)))
        if len(parts) == 2:
            return placed("WHERE", node("bool", f"({{}} {'AND' if self.chance(0.8) else 'OR'} {{}})", *parts))
        return placed("WHERE", parts[0]) if parts else node("bool", "TRUE")

    def join(self, scope: Scope) -> Source:
        left, right = self.table(scope), self.table(scope)
        both = Scope(left.scope.references + right.scope.local().references, scope.level)
        side = self.random.choice(["INNER", "LEFT", "LEFT", "RIGHT", "FULL"])
        on = self.link(left.scope.local(), right.scope.local())
        if self.chance(0.6):
            on = node("bool", "({} AND {})", on, self.condition(both, 0))
        # DuckDB has no outer join whose condition has a subquery or an outer reference, so it finds the pairs first.
        (a, b), pairs = (left.keys[0], right.keys[0]), self.alias()
        found = [f"SELECT {a} AS a, {b} AS b FROM {{0}}, {{1}} WHERE {{2}}"]
        for table, row, own_side in [("{0}", f"{a}, NULL", "LEFT"), ("{1}", f"NULL, {b}", "RIGHT")]:
            if side in (own_side, "FULL"):
                found.append(f"SELECT {row} FROM {table} EXCEPT SELECT {row} FROM {{0}}, {{1}} WHERE {{2}}")
        duck = f"(({') UNION ALL ('.join(found)})) AS {pairs}"
        duck += f" LEFT JOIN {{0}} ON {a} = {pairs}.a LEFT JOIN {{1}} ON {b} = {pairs}.b"
        parts = left.text, right.text, placed("a join condition", on)
        text = node("from", f"{{}} {side} JOIN {{}} ON {{}}", *parts, duck=duck, tag=f"{side} JOIN")
        return Source(text, both, [a, b])

    def lateral(self, scope: Scope) -> Source:
        left, alias, kinds = self.table(scope), self.alias(), ["int", self.kind()]
        query = self.query(kinds, left.scope.inside(), may_nest=False)
        template = self.random.choice(["{} CROSS JOIN LATERAL ({}) AS ?", "{} LEFT JOIN LATERAL ({}) AS ? ON TRUE"])
        text = node("from", template.replace("?", alias), left.text, query, tag="LATERAL")
        return Source(text, left.scope.plus(result_columns(kinds), alias))

    def aggregate(self, kind: str, scope: Scope, is_window: bool = False) -> Node:
        """Its argument always has a column of this query: with outer ones alone it would belong to the outer query."""
        local = scope.local()
        functions = {
            "int": ["count(*)", "count(*)", "count({})", "sum({})", "sum({})", "min({})", "max({})"],
            "decimal": ["sum({})", "min({})", "max({})"],
            "double": ["sum({})", "min({})", "max({})"],
            "bool": ["bool_and({})", "bool_or({})"],
        }.get(kind, ["min({})", "max({})"])
        if kind == "int" and not is_window:
            functions += ["count(DISTINCT {})", "sum(DISTINCT {})"]
        template, argument = self.random.choice(functions), self.column(kind, local)
        if not local.of_kind(kind):
            argument = node(kind, "CASE WHEN {} > 0 THEN {} END", self.column("int", local), argument)
        elif kind == "int" and not is_window and self.chance(0.2):
            argument = node(kind, "({} + {})", argument, self.column(kind, scope))
        return node("aggregate", template, argument).fixed()

    def summary(self, kind: str, scope: Scope) -> Node:
        """An aggregate, perhaps in an expression that is not NULL for no rows."""
        aggregate = self.aggregate(kind, scope)
        if self.chance(0.12):
            test = f"{self.column('int', scope.local()).serac()} {self.random.choice(COMPARISONS)} 1"
            aggregate = node("aggregate", f"{{}} FILTER (WHERE {test})", aggregate, tag="aggregate with FILTER")
        if self.chance(0.25):
            return node("aggregate", "COALESCE({}, {})", aggregate, self.value(kind, scope.outer(), 0))
        return aggregate

    def having(self, scope: Scope, grouped: Scope) -> Node:
        """DuckDB loses the row of a correlated aggregate over no rows, unless the query has a `count(*)`."""
        if self.chance(0.6):
            return node("having", "", duck=" HAVING count(*) >= 0")
        kind = self.random.choice(["int", "int", self.kind()])
        other = self.scalar_subquery(kind, grouped) if self.takes_subquery(grouped, 0.5) else None
        template = f"({{}} {self.random.choice(COMPARISONS)} {{}})"
        test = node("bool", template, self.aggregate(kind, scope), other or self.operand(kind, grouped, 0))
        if self.chance(0.3):
            test = node("bool", f"({{}} {self.random.choice(['AND', 'OR'])} {{}})", test, self.condition(grouped, 0))
        duck = " HAVING count(*) >= 0 AND {}"
        return node("having", " HAVING {}", placed("HAVING", test), duck=duck, tag="HAVING")

    def query(self, kinds: Sequence[str], scope: Scope, may_nest: bool = True) -> Node:
        """A query with columns of these kinds, named c0, c1 and so on."""
        if may_nest and self.chance(0.16):
            operation = self.random.choice(SET_OPERATIONS)
            sides = [self.query(kinds, scope, may_nest=False) for _ in range(2)]
            left, right = ("({})" if side.construct in ("LIMIT", "OFFSET") else "{}" for side in sides)
            return node(
                "query", f"{left} {operation} {right}", *sides, duck=f"({{}}) {operation} ({{}})", tag=operation
            )
        shapes = [self.projection, self.total, self.groups, self.rollup, self.windows]
        query = self.random.choices(shapes, [50, 15, 15, 6, 10])[0](kinds, self.source(scope, may_nest))
        if self.chance(0.18):
            limit = self.random.choice(["LIMIT 1", "LIMIT 3", "LIMIT 0", "LIMIT 2 OFFSET 1", "OFFSET 1", "OFFSET 2"])
            return self.limited(query, len(kinds), limit)
        return query

    def limited(self, query: Node, width: int, limit: str) -> Node:
        order = ", ".join(f"c{at} {self.random.choice(ORDERS)}" for at in range(width))
        return node("query", f"{{}} ORDER BY {order} {limit}", query, tag="OFFSET" if "OFFSET" in limit else "LIMIT")

    def select_list(self, kinds: Sequence[str], scope: Scope) -> list[Node]:
        depth = 2 if scope.level == 0 else self.random.choice([0, 0, 1])
        return [placed("a select list", self.value(kind, scope, depth)) for kind in kinds]

    def projection(self, kinds: Sequence[str], source: Source) -> Node:
        distinct = "DISTINCT " * self.chance(0.15)
        items = named(self.select_list(kinds, source.scope))
        return node("query", f"SELECT {distinct}{{}} {{}}", items, source.text, tag=distinct.strip())

    def total(self, kinds: Sequence[str], source: Source) -> Node:
        items = named(self.summary(kind, source.scope) for kind in kinds)
        having = self.having(source.scope, source.scope.outer())
        return node("query", "SELECT {} {}{}", items, source.text, having, tag="aggregate without groups")

    def group_key(self, kind: str, source: Source) -> tuple[str, Scope]:
        """A column to group by, of this kind if there is one, and the scope after grouping."""
        local = source.scope.local()
        key = self.random.choice([own for own in local.of_kind(kind) or local.of_kind("int") if "." in own.text])
        return key.text, Scope((*source.scope.outer().references, key), source.scope.level)

    def groups(self, kinds: Sequence[str], source: Source) -> Node:
        key, grouped = self.group_key(kinds[0], source)
        items = [
            self.summary(kind, source.scope) if self.chance(0.65) else self.select_list([kind], grouped)[0]
            for kind in kinds
        ]
        parts = named(items), source.text, self.having(source.scope, grouped)
        return node("query", f"SELECT {{}} {{}} GROUP BY {key}{{}}", *parts, tag="GROUP BY")

    def rollup(self, kinds: Sequence[str], source: Source) -> Node:
        """DuckDB loses the grand total of a correlated ROLLUP over no rows, so it gets a union."""
        key, grouped = self.group_key(kinds[0], source)
        items = [self.summary(kind, source.scope) for kind in kinds]
        totals = list(items)
        if grouped.local().of_kind(kinds[0]) and self.chance(0.5):
            items[0], totals[0] = node("key", key), node("key", "NULL")
        duck = f"SELECT * FROM (SELECT {{0}} {{1}} GROUP BY {key} UNION ALL SELECT {{2}} {{1}} HAVING count(*) >= 0)"
        duck += f" AS {self.alias()}"
        parts = named(items).fixed(), source.text, named(totals).fixed()
        return node("query", f"SELECT {{0}} {{1}} GROUP BY ROLLUP ({key})", *parts, duck=duck, tag="ROLLUP")

    def windows(self, kinds: Sequence[str], source: Source) -> Node:
        items = [self.window(kinds[0], source), *self.select_list(kinds[1:], source.scope)]
        return node("query", "SELECT {} {}", named(items), source.text, tag="window")

    def window(self, kind: str, source: Source) -> Node:
        """Functions that tell peers apart get an order in which there are none."""
        local = source.scope.local()
        columns = [own.text for own in local.references if own.kind in ("int", "text", "double", "timestamp")]
        partition = f"PARTITION BY {self.random.choice(columns)} " * self.chance(0.5)
        order = f"ORDER BY {self.random.choice(columns)} {self.random.choice(ORDERS)}"
        unique = order + "".join(f", {key} ASC NULLS LAST" for key in source.keys)
        aggregate, value = self.aggregate(kind, source.scope, is_window=True), self.column(kind, local)
        choices = [(aggregate, ""), (aggregate, order)]
        if kind == "int":
            choices += [(node("call", "rank()"), order), (node("call", "dense_rank()"), order)]
        if source.keys:
            choices += [(node("call", f"{name}({{}})", value), unique) for name in ("lag", "first_value")]
            choices += [(aggregate, f"{unique} ROWS BETWEEN 1 PRECEDING AND CURRENT ROW")]
            choices += [(node("call", "row_number()"), unique)] * 2 * (kind == "int")
        call, frame = self.random.choice(choices)
        return node("window", f"{{}} OVER ({(partition + frame).strip()})", call)

    def single_row(self, kind: str, scope: Scope) -> Node:
        """A query of one column and at most one row."""
        shape = self.random.choices(["total", "digest", "first", "lookup", "group"], [30, 25, 20, 17, 8])[0]
        if shape == "digest":
            rows = self.derived([kind, "int"], scope, may_nest=True)
            return self.total([kind], rows._replace(text=node("source", "FROM {}", rows.text)))
        if shape == "total":
            return self.total([kind], self.source(scope))
        if shape == "first":
            select = self.random.choice([self.projection, self.projection, self.groups, self.windows])
            return self.limited(
                select([kind], self.source(scope)), 1, self.random.choice(["LIMIT 1", "LIMIT 1 OFFSET 1"])
            )
        table, wanted = self.table(scope), self.value("int", scope, 0)
        key = table.keys[0]
        if shape == "group":
            key = key.replace(".id", ".j")
            template = f"SELECT {{}} FROM {{}} WHERE {key} = {{}} GROUP BY {key}"
            return node("query", template, self.summary(kind, table.scope), table.text, wanted, tag="GROUP BY")
        is_required = kind == "int" and self.chance(0.6)
        item = node("key", key.replace(".id", ".k")) if is_required else self.column(kind, table.scope)
        tag = "scalar subquery of a NOT NULL column" * is_required
        return node("query", f"SELECT {{}} FROM {{}} WHERE {key} = {{}}", item, table.text, wanted, tag=tag)
