"""Random values and conditions."""

from abc import ABC, abstractmethod
from collections import defaultdict
from random import Random

from forms import COMPARISONS, FORMS, Form
from schema import TYPES, VALUES, quoted
from syntax import Node, Scope, listed, node

COMMON_KINDS = ["int"] * 7 + ["text", "double", "decimal"] + list(TYPES)
LITERAL_TAGS = {"-0.0": "negative zero", "NaN": "NaN", "9999": "year 9999"}
DEEPEST_SUBQUERY = 2


def by_construct(forms: list[Form]) -> list[list[Form]]:
    groups = defaultdict(list)
    for form in forms:
        groups[form.construct].append(form)
    return list(groups.values())


FORM_GROUPS = {kind: by_construct(forms) for kind, forms in FORMS.items()}


def row_comparison(operator: str, left: tuple[str, str], right: tuple[str, str]) -> str:
    """What the standard means by comparing two pairs. DuckDB's own comparison takes NULL for a value."""
    (a, b), (x, y) = left, right
    if operator in ("=", "<>"):
        return f"({a} {operator} {x} {'AND' if operator == '=' else 'OR'} {b} {operator} {y})"
    return f"({a} {operator[0]} {x} OR ({a} = {x} AND {b} {operator} {y}))"


class Expressions(ABC):
    def __init__(self, random: Random) -> None:
        self.random = random
        self.subqueries_left = 0

    @abstractmethod
    def scalar_subquery(self, kind: str, scope: Scope) -> Node: ...

    @abstractmethod
    def subquery_condition(self, scope: Scope) -> Node: ...

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def kind(self) -> str:
        return self.random.choice(COMMON_KINDS)

    def negation(self) -> str:
        return self.random.choice(["", "NOT "])

    def takes_subquery(self, scope: Scope, probability: float) -> bool:
        if self.subqueries_left <= 0 or scope.level >= DEEPEST_SUBQUERY or not self.chance(probability):
            return False
        self.subqueries_left -= 1
        return True

    def literal(self, kind: str, is_bare: bool = False) -> Node:
        """A bare literal leaves its type to the operand that it meets."""
        if self.chance(0.08):
            return node(kind, f"CAST(NULL AS {TYPES[kind]})")
        text = self.random.choice(VALUES[kind])
        tag, cast = LITERAL_TAGS.get(text[:4], ""), f"CAST({quoted(text)} AS {TYPES[kind]})"
        number = f"({text})" if text.startswith("-") else text
        if kind in ("int", "bool") or (kind == "decimal" and is_bare):
            return node(kind, number, tag="decimal literal" * (kind == "decimal"))
        if kind == "double" and text != "NaN":
            return node(kind, number, duck=cast, tag=tag)
        if kind == "text":
            return node(kind, quoted(text))
        return node(kind, cast if kind in ("decimal", "double") else f"{TYPES[kind]} {quoted(text)}", tag=tag)

    def column(self, kind: str, scope: Scope) -> Node:
        """Mostly one of the innermost query. A literal if there is none."""
        nearest = scope.local().of_kind(kind) if self.chance(0.65) else []
        if not (references := nearest or scope.of_kind(kind)):
            return self.literal(kind)
        reference = self.random.choice(references)
        tag = ["", "outer reference", "reference two levels out"][min(scope.level - reference.level, 2)]
        return node(kind, reference.text, tag=tag)

    def value(self, kind: str, scope: Scope, depth: int) -> Node:
        if depth > 0 and self.takes_subquery(scope, 0.25):
            return self.scalar_subquery(kind, scope)
        if depth <= 0 or self.chance(0.35):
            return self.column(kind, scope) if self.chance(0.85) else self.literal(kind)
        if self.chance(0.35):
            return self.choice_of_values(kind, scope, depth - 1)
        return self.condition(scope, depth - 1) if kind == "bool" else self.form(kind, scope, depth - 1)

    def form(self, kind: str, scope: Scope, depth: int) -> Node:
        form = self.random.choice(self.random.choice(FORM_GROUPS[kind]))
        wanted = form.parts.split()
        if not all(scope.of_kind(part[1:].replace("_", " ")) for part in wanted if part[0] == "@"):
            return self.column(kind, scope)
        parts = [self.part(part, scope, depth) for part in wanted]
        return node(kind, form.serac, *parts, duck=form.duck, tag=form.construct)

    def part(self, wanted: str, scope: Scope, depth: int) -> Node:
        if wanted[0] == "@":
            return self.column(wanted[1:].replace("_", " "), scope)
        if wanted[0] == "#":
            return self.literal(wanted[1:], is_bare=True)
        return self.value(wanted, scope, depth)

    def choice_of_values(self, kind: str, scope: Scope, depth: int) -> Node:
        key = self.kind()
        tag, template, kinds = self.random.choice(
            [
                ("COALESCE", "COALESCE({}, {})", [kind, kind]),
                ("COALESCE", "COALESCE({}, NULL, {}, {})", [kind, kind, kind]),
                ("NULLIF", "NULLIF({}, {})", [kind, kind]),
                ("CASE", "CASE WHEN {} THEN {} END", ["bool", kind]),
                ("CASE", "CASE WHEN {} THEN {} ELSE {} END", ["bool", kind, kind]),
                ("CASE", "CASE WHEN {} THEN NULL WHEN {} THEN {} ELSE {} END", ["bool", "bool", kind, kind]),
                ("CASE", "CASE {} WHEN {} THEN {} END", [key, key, kind]),
                ("CASE", "CASE {} WHEN {} THEN {} WHEN {} THEN {} ELSE {} END", [key, key, kind, key, kind, kind]),
            ]
        )
        parts = [self.condition(scope, depth) if own == "bool" else self.operand(own, scope, depth) for own in kinds]
        return node(kind, template, *parts, tag=tag)

    def operand(self, kind: str, scope: Scope, depth: int) -> Node:
        return self.literal(kind) if self.chance(0.4) else self.value(kind, scope, depth)

    def condition(self, scope: Scope, depth: int) -> Node:
        if depth > 0 and self.chance(0.4):
            return self.connective(scope, depth - 1)
        if self.takes_subquery(scope, 0.5):
            return self.subquery_condition(scope)
        if depth > 0 and self.chance(0.1):
            return self.choice_of_values("bool", scope, depth - 1)
        if self.chance(0.35):
            return self.form("bool", scope, depth)
        return self.row_condition(scope) if self.chance(0.1) else self.comparison(scope, depth)

    def connective(self, scope: Scope, depth: int) -> Node:
        test = f"({{}} IS {self.negation()}{self.random.choice(['TRUE', 'FALSE', 'NULL', 'UNKNOWN'])})"
        template = self.random.choice(["({} AND {})", "({} OR {})", "({} OR {})", "(NOT {})", test])
        return node("bool", template, *(self.condition(scope, depth) for _ in range(template.count("{}"))))

    def comparison(self, scope: Scope, depth: int) -> Node:
        kind, negation = self.kind(), self.negation()
        left = self.value(kind, scope, depth)

        def other() -> Node:
            return self.literal(kind, is_bare=True) if self.chance(0.5) else self.value(kind, scope, depth - 1)

        match self.random.choice(["operator"] * 4 + ["list", "list", "between", "null"]):
            case "list":
                items = [other() for _ in range(self.random.choice([1, 2, 3, 5]))]
                items += [node("null", "NULL", tag="NULL in an IN list")] * self.chance(0.2)
                self.random.shuffle(items)
                return node("bool", f"({{}} {negation}IN ({{}}))", left, listed(items), tag="IN list")
            case "between":
                duck = f"({negation}({{0}} >= {{1}} AND {{0}} <= {{2}}))"
                template = f"({{}} {negation}BETWEEN {{}} AND {{}})"
                return node("bool", template, left, other(), other(), duck=duck, tag="BETWEEN")
            case "null":
                return node("bool", f"({{}} IS {negation}NULL)", left)
        operator = self.random.choice([*COMPARISONS, "=", f"IS {negation}DISTINCT FROM"])
        return node("bool", f"({{}} {operator} {{}})", left, other())

    def row_condition(self, scope: Scope) -> Node:
        kinds, operator = [self.kind(), self.kind()], self.random.choice([*COMPARISONS, "IN", "IN", "NOT IN", "NOT IN"])
        parts = [self.column(kind, scope) for kind in kinds] + [self.operand(kind, scope, 0) for kind in kinds]
        if operator in COMPARISONS:
            duck = row_comparison(operator, ("{0}", "{1}"), ("{2}", "{3}"))
            return node("bool", f"(({{}}, {{}}) {operator} ({{}}, {{}}))", *parts, duck=duck, tag="row comparison")
        parts += [self.literal(kind) for kind in kinds]
        tests = [row_comparison("=", ("{0}", "{1}"), item) for item in [("{2}", "{3}"), ("{4}", "{5}")]]
        duck = f"({operator.removesuffix('IN')}({' OR '.join(tests)}))"
        template = f"(({{}}, {{}}) {operator} (({{}}, {{}}), ({{}}, {{}})))"
        return node("bool", template, *parts, duck=duck, tag="row IN list")
