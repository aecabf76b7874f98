"""Random statements on the table `t`.

DuckDB is never asked to change a table. It gets a query for the changes: the `id` of the row that goes (NULL if none
does), whether a row is written, and that row. So it needs no MERGE, and the tables that it has stay as they are.
"""

from collections.abc import Sequence
from typing import NamedTuple

from forms import COMPARISONS, HAZARDS
from queries import Queries
from schema import COLUMNS, DUCK_TYPES, REQUIRED, TYPES
from syntax import Node, Scope, node, placed

T = Scope().plus(COLUMNS, "t")
U = Scope().plus(COLUMNS, "u")
T_AND_U = T.plus(COLUMNS, "u")
T_ALONE = T.plus(COLUMNS)
SETTABLE = [name for name, kind in COLUMNS.items() if kind in TYPES and name not in REQUIRED]
# The kinds that an assignment converts to each kind.
CONVERSIONS = {
    "decimal": ["int"],
    "double": ["int"],
    "timestamp": ["date", "instant"],
    "instant": ["date", "timestamp"],
}
DELETION = "t.id, FALSE" + ", NULL" * len(COLUMNS)


class Statement(NamedTuple):
    """`kinds` has those of a query's columns, and is empty for a change."""

    tree: Node
    kinds: Sequence[str] = ()


def written(values: dict[str, str], gone: str) -> str:
    """DuckDB's select list for writing a row. An update keeps the columns that get no value."""
    row = {name: "NULL" if gone == "NULL" else f"t.{name}" for name in COLUMNS} | values
    return f"{gone}, TRUE, " + ", ".join(f"CAST({row[name]} AS {DUCK_TYPES[kind]})" for name, kind in COLUMNS.items())


def assignments(values: dict[str, Node]) -> Node:
    """A SET list. The field `p.x` may be among the names."""
    places = {name: f"{{{at}}}" for at, name in enumerate(values)}
    template = ", ".join(f"{name} = {place}" for name, place in places.items())
    if "p.x" in places:
        places["p"] = f"struct_pack(x := {places.pop('p.x')}, y := t.p.y)"
    return node("set", template, *(placed("SET", value) for value in values.values()), duck=written(places, "t.id"))


class Statements(Queries):
    def statement(self) -> Statement:
        self.subqueries_left = self.random.choice([0, 0, 1, 1, 1, 2, 2, 3])
        if self.chance(0.08):
            return self.hazard()
        if self.chance(0.5):
            return self.select()
        changes = [self.delete, self.update, self.merge, self.insert]
        return Statement(self.random.choices(changes, [30, 30, 22, 18])[0]())

    def where(self, scope: Scope) -> Node:
        return placed("WHERE", self.condition(scope, self.random.choice([0, 1, 1, 2, 3])))

    def select(self) -> Statement:
        kinds = [self.kind() for _ in range(self.random.choice([1, 2, 3]))]
        if self.chance(0.2):
            # This shows every row of a correlated query, where a condition would hide most mistakes.
            template = "SELECT t.id, q.* FROM t CROSS JOIN LATERAL ({}) AS q"
            return Statement(node("statement", template, self.query(kinds, T.inside()), tag="LATERAL"), ["int", *kinds])
        if self.chance(0.45):
            return Statement(node("statement", "{}", self.query(kinds, Scope()), tag="SELECT"), kinds)
        if self.chance(0.5):
            shown = placed("a select list", self.condition(T_ALONE, 2))
            return Statement(node("statement", "SELECT id, {} AS c FROM t", shown, tag="SELECT"), ["int", "bool"])
        return Statement(node("statement", "SELECT id FROM t WHERE {}", self.where(T_ALONE), tag="SELECT"), ["int"])

    def delete(self) -> Node:
        if self.chance(0.1):
            parts = self.link(T, U), self.where(T_AND_U)
            duck = f"SELECT DISTINCT {DELETION} FROM t, u WHERE {{}} AND {{}}"
            return node("statement", "DELETE FROM t USING u WHERE {} AND {}", *parts, duck=duck, tag="DELETE USING")
        duck = f"SELECT {DELETION} FROM t WHERE {{}}"
        return node("statement", "DELETE FROM t WHERE {}", self.where(T_ALONE), duck=duck, tag="DELETE")

    def assigned(self, kind: str, scope: Scope) -> Node:
        if kind == "decimal" and self.chance(0.15):
            return node(kind, self.random.choice(["1.005", "2.675", "0.1"]), tag="decimal literal")
        if kind in CONVERSIONS and self.chance(0.2):
            return node("conversion", "{}", self.value(self.random.choice(CONVERSIONS[kind]), scope, 1))
        return self.value(kind, scope, 2)

    def set_list(self, scope: Scope) -> Node:
        names = self.random.sample(SETTABLE, self.random.choice([1, 1, 2]))
        values = {name: self.assigned(COLUMNS[name], scope) for name in names}
        if self.chance(0.08):
            values["p.x"] = node("field", "{}", self.value("int", scope, 1), tag="SET of a struct field")
        return assignments(values)

    def update(self) -> Node:
        if self.chance(0.1):
            template = "UPDATE t SET {} FROM u WHERE t.id = u.id AND {}"
            duck = "SELECT {} FROM t, u WHERE t.id = u.id AND {}"
            return node(
                "statement", template, self.set_list(T_AND_U), self.where(T_AND_U), duck=duck, tag="UPDATE FROM"
            )
        return self.plain_update(
            self.set_list(T_ALONE), self.where(T_ALONE) if self.chance(0.7) else node("bool", "TRUE")
        )

    def plain_update(self, set_list: Node, where: Node) -> Node:
        duck = "SELECT {} FROM t WHERE {}"
        return node("statement", "UPDATE t SET {} WHERE {}", set_list, where, duck=duck, tag="UPDATE")

    def insert(self) -> Node:
        names, alias = self.random.sample(SETTABLE, self.random.choice([1, 2])), self.alias()
        query = self.query([COLUMNS[name] for name in names], Scope())
        values = {"id": "99", "k": "0"} | {name: f"{alias}.c{at}" for at, name in enumerate(names)}
        verb = self.random.choice(["INTO", "OVERWRITE"])
        template = f"INSERT {verb} t ({', '.join(values)}) SELECT {', '.join(values.values())} FROM ({{}}) AS {alias}"
        duck = f"SELECT {written(values, 'NULL')} FROM ({{}}) AS {alias}"
        duck += f" UNION ALL SELECT {DELETION} FROM t" * (verb == "OVERWRITE")
        return node("statement", template, query, duck=duck, tag=f"INSERT {verb}")

    def merge(self) -> Node:
        """Place 0 has the join's condition, and each clause has one for its condition and one for its action."""
        on = node("bool", self.random.choice(["t.id = u.id"] * 6 + ["t.k = u.id"] * 3 + ["t.id = u.j"]))
        if self.chance(0.4):
            on = node("on", "{} AND {}", on, placed("MERGE ON", self.condition(T_AND_U, 1)))
        groups = [
            ("MATCHED", T_AND_U, "t, u WHERE {0}"),
            ("NOT MATCHED", U, "u WHERE u.id NOT IN (SELECT u.id FROM t, u WHERE {0})"),
            ("NOT MATCHED BY SOURCE", T, "t WHERE t.id NOT IN (SELECT t.id FROM t, u WHERE {0})"),
        ]
        sizes = self.random.choice([(1, 0, 0), (1, 1, 0), (2, 1, 0), (0, 1, 0), (0, 0, 1), (1, 1, 1), (1, 0, 2)])
        parts, template, branches = [on], "MERGE INTO t USING u ON {0}", []
        for (when, scope, rows), size in zip(groups, sizes, strict=True):
            for number in range(size):
                guard, action = f"{{{len(parts)}}}", f"{{{len(parts) + 1}}}"
                is_guarded = number + 1 < size or self.chance(0.6)
                condition = self.condition(scope, 1) if is_guarded else node("bool", "TRUE")
                parts += [placed("a MERGE clause", condition), placed("a MERGE clause", self.action(when, scope))]
                template += f" WHEN {when}{f' AND {guard}' * is_guarded} THEN {action}"
                branches.append(f"SELECT {action} FROM {rows} AND {guard}")
                rows += f" AND ({guard} IS NOT TRUE)"
        return node("statement", template, *parts, duck=" UNION ALL ".join(branches), tag="MERGE")

    def action(self, when: str, scope: Scope) -> Node:
        if when == "NOT MATCHED":
            name = self.random.choice(SETTABLE)
            duck = written({"id": "u.id", "k": "u.k", name: "{}"}, "NULL")
            value = self.assigned(COLUMNS[name], scope)
            return node("action", f"INSERT (id, k, {name}) VALUES (u.id, u.k, {{}})", value, duck=duck)
        if self.chance(0.35):
            return node("action", "DELETE", duck=DELETION)
        return node("action", "UPDATE SET {}", self.set_list(scope), duck="{}")

    def hazard(self) -> Statement:
        """A statement that must fail if, and only if, a row that it selects has a bad value."""
        where = node("rows", self.random.choice([f"t.id % 7 = {self.random.randrange(7)}", "t.k > 1", "t.id < 3"]))
        if self.chance(0.15):
            return self.overflowing_sum(where)
        if self.chance(0.1):
            self.subqueries_left = 0
            value = node("hazard", "{}", self.scalar_subquery("int", T), tag="NULL for a NOT NULL column")
            return Statement(self.plain_update(assignments({"k": value}), where))
        if self.chance(0.2):
            key, operator = self.random.choice("ijks"), self.random.choice(["=", "=", *COMPARISONS])
            rows = node("query", f"SELECT u.i FROM u WHERE u.{key} {operator} t.{key}")
            duck = "CASE WHEN (SELECT count(*) FROM ({0}) AS x) > 1 THEN error('More than one row') "
            duck += "ELSE (SELECT min(i) FROM ({0}) AS x) END"
            name, value = "i", node("hazard", "({0})", rows, duck=duck, tag="scalar subquery of several rows")
        else:
            name, form = self.random.choice(HAZARDS)
            value = node("hazard", form.serac, duck=form.duck, tag=form.construct)
        if self.chance(0.3):
            return Statement(node("statement", "SELECT {} FROM t WHERE {}", value, where), [COLUMNS[name]])
        return Statement(self.plain_update(assignments({name: value}), where))

    def overflowing_sum(self, where: Node) -> Statement:
        """The terms have one sign, so their order does not matter. DuckDB's sums are wider than Serac's."""
        name, sign = self.random.choice("nnm"), self.random.choice("<>")
        over, grouping = self.random.choice([("", ""), ("", " GROUP BY t.b"), (" OVER (PARTITION BY t.b)", "")])
        total = f"sum({'DISTINCT ' * (not over and self.chance(0.2))}t.{name}){over}"
        exact = f"CAST(CAST({total} AS VARCHAR) AS {DUCK_TYPES[COLUMNS[name]]})"
        item = node("hazard", total, duck=exact, tag="overflow in sum")
        template = f"SELECT {{}} FROM t WHERE t.{name} {sign} 0 AND {{}}{grouping}"
        return Statement(node("statement", template, item, where), [COLUMNS[name]])
