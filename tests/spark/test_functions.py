"""Spark gives the values that `sql-tests/spark_functions.slt` expects of Serac, and so does Serac for constants."""

import re
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import pytest
from shared_table import SharedTable

SCRIPT = (Path(__file__).parents[2] / "sql-tests/spark_functions.slt").read_text()
TEXT = r"'(?:[^']|'')*'"
STATEMENTS = re.findall(r"^statement ok\n(.*?)\n\n", SCRIPT, re.M | re.S)


def queries():
    """Each with the session's time zone."""
    zone = "UTC"
    for found in re.finditer(r"^SET TIME ZONE '(.*?)'|^query [A-Z?]+\n(.*?)\n----", SCRIPT, re.M | re.S):
        zone = found[1] or zone
        if found[2]:
            yield pytest.param(zone, found[2], id=" ".join(found[2].split())[7:47])


def constant_rows(table):
    """For each row of a table, its columns as constants. Those that need no cast have none, as in a script."""
    columns = re.search(rf"CREATE TABLE {table} \((.*)\)", SCRIPT)[1]
    types = dict(column.split(" ", 1) for column in columns.split(", "))
    for row in re.search(rf"INSERT INTO {table} VALUES\n(.*?)\n\n", SCRIPT, re.S)[1].splitlines():
        values = re.findall(rf"{TEXT}|\[.*?\]|[^\s,()]+", row)
        yield {
            name: value if of in ("INT", "STRING") and value != "NULL" else f"CAST({value} AS {of})"
            for (name, of), value in zip(types.items(), values, strict=True)
        }


def on_constants(values, row):
    """A list of values with that row's constants for its columns. Each gets a name, since two may now be alike."""
    depth, parts = 0, []
    for at, token in enumerate(re.findall(rf"{TEXT}|\.?\w+\(?|.", values, re.S)):
        depth += token.endswith("(") - (token == ")")
        parts.append(f" AS c{at}," if token == "," and depth == 0 else row.get(token, token))
    return "".join(parts) + " AS final"


def alike(value):
    """The engines differ in the types of numbers, in the last digit of a double, and in which times have a zone."""
    match value:
        case dict():
            return {name: alike(field) for name, field in value.items()}
        case list() | tuple():
            return [alike(item) for item in value]
        case float() | Decimal():
            return float(f"{value:.13g}")
        case datetime():
            return value.replace(tzinfo=None)
    return value


def by_column(rows):
    return [alike(column) for column in zip(*(row.values() for row in rows), strict=True)]


@pytest.fixture(scope="module")
def lake(spark, warehouse, tmp_path_factory):
    lake = SharedTable("unused", spark, warehouse, tmp_path_factory.mktemp("functions"))
    lake.serac(";".join(statement for statement in STATEMENTS if not statement.startswith("SET")))
    # As in ANSI mode, and in Spark 4.
    spark.conf.set("spark.sql.legacy.sizeOfNull", "false")
    yield lake
    spark.conf.unset("spark.sql.legacy.sizeOfNull")
    spark.sql("SET TIME ZONE 'UTC'")


@pytest.mark.parametrize(("zone", "query"), list(queries()))
def test_both_engines_give_the_same_values(lake, zone, query):
    set_up = f"SET TIME ZONE '{zone}';"
    lake.spark(set_up)
    # Spark 3 takes two quotes for the end of one text and the start of the next.
    for_spark = re.sub(TEXT, lambda text: "'" + text[0][1:-1].replace("''", r"\'") + "'", query)
    frame = lake.session.sql(for_spark)
    expected = by_column(lake.spark_values(frame.toDF(*(f"c{at}" for at in range(len(frame.columns))))))
    assert by_column(lake.serac_values(query, set_up)) == expected
    # The constants are those of the rows only in the zone in which they were inserted.
    if zone == "UTC" and (plain := re.fullmatch(r"SELECT (.*)\sFROM (\w+) ORDER BY id", query, re.S)):
        rows = (f"SELECT {row['id']} AS id, {on_constants(plain[1], row)}" for row in constant_rows(plain[2]))
        constants = lake.serac_values(f"{' UNION ALL '.join(rows)} ORDER BY id", set_up)
        assert by_column(constants)[1:] == expected
