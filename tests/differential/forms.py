"""Operators and functions, as templates. None of those in `FORMS` can fail, so the order of evaluation is free."""

from typing import NamedTuple

from schema import quoted
from syntax import escaped


class Form(NamedTuple):
    """`parts` has a kind for each place. After `@` it must be a column, and after `#` it is a literal with no type."""

    construct: str
    serac: str
    parts: str
    duck: str | None = None


COMPARISONS = ["=", "<>", "<", "<=", ">", ">="]
COIN = "CAST(floor(random() * 2) AS INT)"

REGULAR_EXPRESSIONS = [".*", "^.*$", "", "^$", "a", "^a", "^a$", "b$", "^(a|ab)$", "a|7", "a.c", "a%", "^a.+", "[0-9]"]
# Each with the regular expression that must match the whole text.
SIMILAR_PATTERNS = {
    "a": "a",
    "ab": "ab",
    "%": ".*",
    "a%": "a.*",
    "_": ".",
    "a_b": "a.b",
    "a.c": r"a\.c",
    "a|b": "a|b",
    "%(b|c)": ".*(b|c)",
    "[a-c]+": "[a-c]+",
    "ab?c*": "ab?c*",
    "[a-c]{2}": "[a-c]{2}",
}


def matches() -> list[Form]:
    forms = []
    for pattern in map(quoted, REGULAR_EXPRESSIONS):
        for operator, flags in [("~", ""), ("~*", ", 'i'"), ("!~", ""), ("!~*", ", 'i'")]:
            duck = f"({'NOT ' * ('!' in operator)}regexp_matches({{}}, {pattern}{flags}))"
            forms.append(Form("regular expression", f"({{}} {operator} {pattern})", "text", duck))
        duck = f"regexp_matches({{}}, {pattern})"
        forms.append(Form("regular expression", f"regexp_like({{}}, {pattern})", "text", duck))
    for negation in ("", "NOT "):
        for pattern, meaning in SIMILAR_PATTERNS.items():
            duck = f"({negation}regexp_full_match({{}}, '(?s){escaped(meaning)}'))"
            forms.append(Form("SIMILAR TO", f"({{}} {negation}SIMILAR TO '{escaped(pattern)}')", "text", duck))
        for pattern in ("%", "%%", "a%", "%b", "a_c", "a", ""):
            forms.append(Form("LIKE", f"({{}} {negation}LIKE '{pattern}')", "text"))
    return forms


def comparisons(construct: str, sides: list[tuple[str, str, str]]) -> list[Form]:
    """Each comparison of each pair of sides. They come as Serac's template, the parts, and DuckDB's if it differs."""
    return [
        Form(construct, f"({serac.replace('?', operator)})", parts, f"({(duck or serac).replace('?', operator)})")
        for serac, parts, duck in sides
        for operator in COMPARISONS
    ]


def precedence(text: str, parts: str, meaning: str) -> Form:
    return Form("precedence", f"({text})", parts, f"({meaning})")


CONDITIONS = [
    *matches(),
    *comparisons(
        "cast in a comparison",
        [
            ("CAST({} AS INT) ? {}", "@decimal #int", "CAST(trunc({}) AS INT) ? {}"),
            ("CAST({} AS DECIMAL(9,1)) ? {}", "@decimal #decimal", ""),
            ("CAST({} AS DOUBLE) ? {}", "@int #double", ""),
            ("CAST({} AS DOUBLE) ? 9007199254740992", "@wide_long", ""),
            ("CAST({} AS VARCHAR) ? '02'", "@int", ""),
            ("CAST({} AS VARCHAR) ? '2'", "@int", ""),
            ("CAST({} AS BIGINT) ? 3000000000", "@wide_int", ""),
            ("CAST({} AS DATE) ? {}", "@timestamp #date", ""),
            ("CAST({} AS DATE) ? {}", "@instant #date", ""),
            ("CAST({} AS TIMESTAMP) ? {}", "@date #timestamp", ""),
        ],
    ),
    *comparisons(
        "TRY_CAST",
        [
            ("TRY_CAST({} AS INT) ? {}", "@wide_long #int", ""),
            ("TRY_CAST({} AS SMALLINT) ? {}", "@wide_int #int", ""),
            ("TRY_CAST({} AS INT) ? 7", "@text", ""),
            ("TRY_CAST({} AS DECIMAL(9,2)) ? {}", "@wide_decimal #decimal", ""),
        ],
    ),
    *comparisons(
        "decimal literal",
        [
            ("{} ? 1.151", "@decimal", ""),
            ("{} + 0.2 ? 0.3", "@decimal", ""),
            ("{} * 1.1 ? 1.265", "@decimal", ""),
            ("{} ? 1234567890123456789.13", "@wide_decimal", ""),
            ("{} ? 1234567890123456789.12", "@wide_decimal", ""),
        ],
    ),
    *comparisons("mixed numbers", [("{} ? {}", "int decimal", ""), ("{} ? {}", "int double", "")]),
    *comparisons("mixed numbers", [("{} ? {}", "@wide_int @wide_long", ""), ("{} ? 1.5", "int", "")]),
    *comparisons("mixed times", [("{} ? {}", "date timestamp", "")]),
    *comparisons(
        "session zone",
        [
            ("{} ? {}", "timestamp instant", "CAST({} AS TIMESTAMPTZ) ? {}"),
            ("{} ? {}", "instant date", "{} ? CAST({} AS TIMESTAMPTZ)"),
            ("{} ? TIMESTAMPTZ '2024-06-01 00:00:00'", "instant", ""),
            ("{} ? '2024-06-01 00:00:00'", "@instant", ""),
        ],
    ),
    *comparisons("current_timestamp", [("{} ? current_timestamp", "@instant", "")]),
    *comparisons(
        "guarded division",
        [
            ("{0} <> 0 AND 10 / {0} ? {1}", "@int int", "{0} <> 0 AND 10 // NULLIF({0}, 0) ? {1}"),
            ("{0} = 0 OR 10 % {0} ? {1}", "@int int", "{0} = 0 OR 10 % NULLIF({0}, 0) ? {1}"),
        ],
    ),
    precedence("{} IS DISTINCT FROM {} AND {}", "bool bool bool", "({} IS DISTINCT FROM {}) AND {}"),
    precedence("{} IS NOT DISTINCT FROM {} OR {}", "bool bool bool", "({} IS NOT DISTINCT FROM {}) OR {}"),
    precedence(
        "{} IS DISTINCT FROM {} OR {} IS DISTINCT FROM {}",
        "int int text text",
        "({} IS DISTINCT FROM {}) OR ({} IS DISTINCT FROM {})",
    ),
    precedence("{} AND {} IS DISTINCT FROM {} + 1", "bool int int", "{} AND ({} IS DISTINCT FROM ({} + 1))"),
    precedence("NOT {} IS DISTINCT FROM {} AND {}", "bool bool bool", "(NOT ({} IS DISTINCT FROM {})) AND {}"),
    precedence("NOT {} = {} OR {}", "int int bool", "(NOT ({} = {})) OR {}"),
    precedence("NOT {} IS NULL", "bool", "NOT ({} IS NULL)"),
    precedence("{} OR {} AND NOT {}", "bool bool bool", "{} OR ({} AND (NOT {}))"),
    precedence("{} = {} IS NOT TRUE", "int int", "({} = {}) IS NOT TRUE"),
    precedence("{} BETWEEN {} AND {} AND {}", "int int int bool", "({} BETWEEN {} AND {}) AND {}"),
    precedence("{} || 'b' = {} || {}", "text text text", "({} || 'b') = ({} || {})"),
    precedence("{} || 'b' LIKE 'a' || '%'", "text", "({} || 'b') LIKE 'a%'"),
    precedence("{} || 'b' IS DISTINCT FROM {} || 'b'", "text text", "({} || 'b') IS DISTINCT FROM ({} || 'b')"),
    Form("struct field", "({} IS NULL)", "@struct"),
    Form("volatile call", f"({COIN} IN (0, 1) AND {{}})", "bool", "{}"),
    Form("volatile call", f"({COIN} * 2 NOT BETWEEN 1 AND 1 AND {{}})", "bool", "{}"),
    Form("volatile call", f"({COIN} BETWEEN 1 AND 0 OR {{}})", "bool", "{}"),
    Form("volatile call", "(random() = random() OR {})", "bool", "{}"),
]

FORMS = {
    "bool": CONDITIONS,
    "int": [
        Form("arithmetic", "({} + {})", "int int"),
        Form("arithmetic", "({} - {})", "int int"),
        Form("arithmetic", "({} * {})", "@int @int"),
        Form("arithmetic", "({} * 0)", "int"),
        Form("arithmetic", "({} % 3)", "int"),
        Form("arithmetic", "({} / 2)", "int", "({} // 2)"),
        Form("arithmetic", "(- {})", "int"),
        Form("arithmetic", "abs({})", "int"),
        precedence("{} - {} - {} * 2", "int int int", "({} - {}) - ({} * 2)"),
        Form("guarded division", "({} / NULLIF({}, 0))", "int int", "({} // NULLIF({}, 0))"),
        Form("guarded division", "CASE WHEN {1} <> 0 THEN {0} / {1} END", "int @int", "({0} // NULLIF({1}, 0))"),
        Form(
            "guarded division",
            "CASE WHEN {0} = 0 THEN 0 ELSE 10 / {0} + 10 / {0} END",
            "@int",
            "CASE WHEN {0} = 0 THEN 0 ELSE 10 // {0} * 2 END",
        ),
        Form("cast", "CAST({} AS BIGINT)", "int"),
        Form("cast", "CAST({} AS INT)", "bool"),
        Form("cast", "CAST({} AS INT)", "decimal", "CAST(trunc({}) AS INT)"),
        Form("TRY_CAST", "TRY_CAST({} AS INT)", "@double", "TRY_CAST(trunc({}) AS INT)"),
        Form("TRY_CAST", "TRY_CAST({} AS INT)", "@text"),
        Form("TRY_CAST", "CAST(TRY_CAST({} AS TINYINT) AS INT)", "@wide_long"),
        Form("function", "length({})", "text"),
        Form("function", "extract(year FROM {})", "timestamp"),
        Form("session zone", "extract(hour FROM {})", "instant"),
        Form("struct field", "{}['x']", "@struct"),
        Form("struct field", "{}.y", "@struct"),
        Form("struct field", "COALESCE({}, {})['x']", "@struct @struct", "(COALESCE({}, {}))['x']"),
        Form("struct field", "(CASE WHEN {} THEN {} END)['y']", "bool @struct"),
        Form(
            "struct field",
            "NULLIF({0}, {1})['x']",
            "@struct @struct",
            "CASE WHEN {0} IS DISTINCT FROM {1} THEN {0}['x'] END",
        ),
        Form("volatile call", f"CASE {COIN} WHEN 0 THEN {{0}} WHEN 1 THEN {{0}} END", "int", "{0}"),
        Form("volatile call", f"(COALESCE(NULLIF({COIN}, 0), 1) * {{}})", "int", "{}"),
    ],
    "text": [
        Form("function", "({} || {})", "text text"),
        Form("function", "substr({}, 1, 2)", "text"),
        Form("function", "upper({})", "text"),
        Form("cast", "CAST({} AS VARCHAR)", "int"),
        Form("regular expression", "regexp_replace({}, '^a(.)', 'x')", "text"),
        precedence("'a' || {} * 2", "int", "'a' || CAST({} * 2 AS VARCHAR)"),
        precedence("{} + 1 || 'a'", "int", "CAST({} + 1 AS VARCHAR) || 'a'"),
    ],
    "decimal": [
        Form("arithmetic", "({} + {})", "decimal decimal"),
        Form("arithmetic", "({} - {})", "decimal @int"),
        Form("arithmetic", "(- {})", "decimal"),
        Form("decimal literal", "({} + {})", "decimal #decimal"),
        Form("decimal literal", "CAST({} * 1.1 AS DECIMAL(12,2))", "decimal"),
        Form("decimal literal", "COALESCE({}, {})", "decimal #decimal"),
        Form("cast", "CAST({} AS DECIMAL(12,2))", "int"),
    ],
    "double": [
        Form("arithmetic", "({} + {})", "double double"),
        Form("arithmetic", "({} * 0)", "double"),
        Form("arithmetic", "({0} - {0})", "@double"),
        Form("arithmetic", "({} * 0.5)", "int", "({} * CAST(0.5 AS DOUBLE))"),
        Form("arithmetic", "(- {})", "double"),
        Form("arithmetic", "abs({})", "double"),
        Form("cast", "CAST({} AS DOUBLE)", "int"),
    ],
    "date": [
        Form("cast", "CAST({} AS DATE)", "timestamp"),
        Form("session zone", "CAST({} AS DATE)", "instant"),
        Form("date + interval", "({} + INTERVAL '1 day')", "date", "CAST({} + INTERVAL '1 day' AS DATE)"),
        Form("date + interval", "({} - INTERVAL '1 month')", "@date", "CAST({} - INTERVAL '1 month' AS DATE)"),
    ],
    "timestamp": [
        Form("cast", "CAST({} AS TIMESTAMP)", "date"),
        Form("session zone", "CAST({} AS TIMESTAMP)", "instant"),
        Form("date + interval", "({} + INTERVAL '17 hours')", "date"),
        Form("date + interval", "({} - INTERVAL '90 minutes')", "date"),
        Form("timestamp + interval", "({} + INTERVAL '1 day')", "timestamp"),
        Form("timestamp + interval", "({} - INTERVAL '1 month')", "@timestamp"),
        Form("function", "date_trunc('day', {})", "timestamp"),
        Form("year 9999", "COALESCE({}, TIMESTAMP '9999-12-31 23:59:59')", "timestamp"),
    ],
    "instant": [
        Form("session zone", "CAST({} AS TIMESTAMPTZ)", "timestamp"),
        Form("session zone", "CAST({} AS TIMESTAMPTZ)", "date"),
        Form("session zone", "date_trunc('day', {})", "instant"),
        Form("timestamp + interval", "({} + INTERVAL '3 hours')", "instant"),
    ],
}

# These fail on some rows, so they go only where SQL says for which rows they are computed. Each has the column that
# takes its result. An integer literal is a BIGINT in Serac, and DuckDB divides by zero without an error.
ZERO_CHECK = "CASE WHEN t.j = 0 AND t.i IS NOT NULL THEN error('Division by zero') ELSE {} END"
HAZARDS = [
    ("n", Form("integer overflow", "t.w * t.w", "")),
    ("n", Form("integer overflow", "t.w + t.i", "")),
    ("n", Form("integer overflow", "t.w - t.k", "")),
    ("n", Form("integer overflow", "t.w * 2", "", "CAST(t.w AS BIGINT) * 2")),
    ("n", Form("integer overflow", "t.n + t.w", "")),
    ("n", Form("integer overflow", "t.n * 2", "")),
    ("n", Form("integer overflow", "t.n - 1", "")),
    ("n", Form("integer overflow", "abs(t.n)", "")),
    ("w", Form("integer overflow", "CAST(t.n AS INT)", "")),
    ("w", Form("integer overflow", "t.w + 1", "", "CAST(t.w AS BIGINT) + 1")),
    ("n", Form("overflow in negation", "- t.n", "")),
    ("w", Form("overflow in negation", "- t.w", "")),
    ("m", Form("decimal overflow", "t.m + t.m", "")),
    ("m", Form("decimal overflow", "t.m * 2", "")),
    ("m", Form("decimal overflow", "t.m - 0.01", "")),
    ("d", Form("decimal overflow", "CAST(t.m AS DECIMAL(9,2))", "")),
    ("d", Form("decimal overflow", "t.d * 2000000", "", "CAST(t.d AS DECIMAL(18,2)) * 2000000")),
    ("i", Form("division by zero", "t.i / t.j", "", ZERO_CHECK.format("t.i // t.j"))),
    ("i", Form("division by zero", "t.i % t.j", "", ZERO_CHECK.format("t.i % t.j"))),
]
