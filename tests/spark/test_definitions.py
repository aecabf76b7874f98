"""Changes of a table's definition after which Java might fail to load it, or misread it."""

import re

import pytest
from shared_table import Refusal

SETTINGS = "TBLPROPERTIES ('format-version' = '{}', 'write.delete.mode' = '{}')"


def table(columns, terms, *values, version=2):
    settings = SETTINGS.format(version, "merge-on-read" if version > 1 else "copy-on-write")
    rows = ", ".join(f"({id}, {value})" for id, value in enumerate(values))
    return f"CREATE TABLE $t (id INT, {columns}) {terms and f'PARTITIONED BY ({terms})'} {settings}", (
        f"INSERT INTO $t VALUES {rows}"
    )


def zones(version=2):
    return table("zone STRING", "zone", "'north'", "'north'", "'south'", version=version)


def days(terms="day(ts)", version=2):
    return table("ts TIMESTAMP", terms, "'2030-01-01'", "'2030-01-01'", "'2030-02-03'", version=version)


def points(terms=""):
    return table("p STRUCT<x INT>", terms, "{x: 1}", "{x: 1}", "{x: 2}")


def alter(*actions):
    return [f"ALTER TABLE $t {action}" for action in actions]


def replace(definition):
    return [definition[0].replace("CREATE", "CREATE OR REPLACE"), definition[1]]


def case(name, start, statements, refusal=None, slow=True):
    """With `refusal`, Serac may refuse a statement in words that match it."""
    return pytest.param(start, statements, refusal, id=name, marks=pytest.mark.slow if slow else [])


LISTS = table("l ARRAY<STRUCT<x INT>>", "", "[{x: 1}]", "[{x: 2}]", "NULL")
DATES = table("d DATE", "", "'2030-01-01'", "'2030-01-02'", "'2030-01-03'", version=3)
ONE_MORE = ["INSERT INTO $t (id) VALUES (7)"]
PARTITION, NAME = "(?i)partition", "(?i)name"

CASES = [
    case("date_to_timestamp", DATES, alter("ALTER COLUMN d TYPE TIMESTAMP"), "(?i)date.*timestamp", slow=False),
    # A column and a partition field of one name.
    case("replace_with_new_type", zones(), replace(table("zone INT", "zone", 1, 1, 2)), PARTITION, slow=False),
    case("replace_unpartitioned", zones(), replace(table("zone INT", "", 1, 1, 2)), PARTITION),
    case("replace_with_field_name", days(), replace(table("ts_day INT", "", 1, 1, 2)), PARTITION),
    case("replace_away_and_back", zones(), replace(table("v INT", "", 1, 2)) + replace(zones()), PARTITION),
    case(
        "drop_and_add",
        zones(),
        alter("DROP PARTITION FIELD zone", "DROP COLUMN zone", "ADD COLUMN zone STRING"),
        PARTITION,
        slow=False,
    ),
    case("rename_and_add", zones(), alter("RENAME COLUMN zone TO area", "ADD zone STRING"), PARTITION, slow=False),
    case(
        "rename_to_past_field",
        days(),
        alter("ADD v INT", "DROP PARTITION FIELD day(ts)", "RENAME COLUMN v TO ts_day"),
        PARTITION,
    ),
    case("add_past_field", days(), alter("DROP PARTITION FIELD day(ts)", "ADD ts_day DATE"), PARTITION, slow=False),
    case("add_past_field_v1", days(version=1), alter("DROP PARTITION FIELD day(ts)", "ADD ts_day DATE"), PARTITION),
    case("nested_rename_and_add", points("p.x"), alter("RENAME COLUMN p.x TO y", "ADD p.x INT"), PARTITION),
    case("field_named_as_nested", points(), alter('ADD PARTITION FIELD bucket(2, id) AS "p.x"'), PARTITION),
    case("field_named_as_element", LISTS, alter('ADD PARTITION FIELD bucket(2, id) AS "l.x"'), PARTITION),
    case("field_without_name", zones(), alter('ADD PARTITION FIELD bucket(2, id) AS ""'), NAME),
    case(
        "restore_a_field_name",
        days(""),
        alter("ADD v INT")
        + ONE_MORE
        + alter("CREATE TAG early", "DROP COLUMN v", "ADD PARTITION FIELD day(ts) AS v")
        + ["RESTORE $t TO VERSION AS OF 'early'"],
        PARTITION,
    ),
    # Two partition fields of one name.
    case(
        "field_name_again",
        days(),
        alter("DROP PARTITION FIELD day(ts)", "ADD PARTITION FIELD month(ts) AS ts_day") + ONE_MORE,
        PARTITION,
        slow=False,
    ),
    case("replace_alike_v1", zones(version=1), replace(zones(version=1))),
    case("field_again_v1", zones(1), alter("DROP PARTITION FIELD zone", "ADD PARTITION FIELD zone") + ONE_MORE),
    # Two columns of one name.
    case("dotted_name", points(), alter('ADD "p.x" INT'), NAME, slow=False),
    case("dotted_rename", points(), alter('ADD "p.y" INT', "RENAME COLUMN p.x TO y"), NAME),
    case("dotted_element", LISTS, alter('ADD "l.element" INT'), NAME),
    case("unknown_key", DATES, alter("ADD m MAP<UNKNOWN, INT>"), "(?i)unknown|null"),
    # What must go on working.
    case("replace_alike", zones(), replace(zones())),
    case("replace_alike_nested", points("p.x"), replace(points("p.x")), slow=False),
    case("replace_wider", table("k INT", "k", 1, 2), replace(table("k BIGINT", "k", 1, 1, 2))),
    case("replace_transform", days(), replace(days("month(ts)"))),
    case("replace_without_source", zones(), replace(table("v INT", "", 1, 2))),
    case("drop_source", zones(), alter("DROP PARTITION FIELD zone", "DROP COLUMN zone")),
    case("drop_source_v1", zones(version=1), alter("DROP PARTITION FIELD zone", "DROP COLUMN zone"), PARTITION),
    case("drop_transformed_source", days(), alter("DROP PARTITION FIELD day(ts)", "DROP COLUMN ts")),
    case("rename_source", zones(), alter("RENAME COLUMN zone TO area") + ONE_MORE),
    case("field_again", zones(), alter("DROP PARTITION FIELD zone", "ADD PARTITION FIELD zone") + ONE_MORE),
    case("rename_field", days(), alter("REPLACE PARTITION FIELD day(ts) WITH day(ts) AS d") + ONE_MORE),
    case(
        "drop_sort_key", days(""), alter("WRITE ORDERED BY ts") + ONE_MORE + alter("WRITE UNORDERED", "DROP COLUMN ts")
    ),
    case("short_name", LISTS, alter('ADD "l.x" INT'), NAME),
    case(
        "rename_struct_with_metrics",
        points(),
        alter("SET TBLPROPERTIES ('write.metadata.metrics.column.p.x' = 'full')", "RENAME COLUMN p TO q"),
    ),
]


def run_until_refused(t, statements, refusal):
    for sql in statements:
        files = set(t.folder.rglob("*"))
        try:
            t.serac(sql)
        except Refusal as error:
            # The lines after the first quote the statement.
            assert refusal and re.search(refusal, str(error).splitlines()[0]), error
            assert set(t.folder.rglob("*")) == files, "a refused statement changed the table"
            return


def has_every_source(t):
    table = t.java_table()
    fields = (field for spec in table.specs().values() for field in spec.fields())
    return all(table.schema().findField(field.sourceId()) is not None for field in fields)


def check_against_serac(t):
    t.model = {row["id"]: row for row in t.serac_values("SELECT * FROM $t")}
    t.check()
    t.check_filters(name for name, of in t.session.table(t.name).dtypes[1:] if "<" not in of and "." not in name)


@pytest.mark.parametrize(("start", "statements", "refusal"), CASES)
def test_java_goes_on_or_serac_refuses(t, start, statements, refusal):
    t.serac(";".join(start))
    run_until_refused(t, statements, refusal)
    check_against_serac(t)
    if has_every_source(t):
        t.spark("SELECT * FROM public.$t.partitions")
    else:
        # Java 1.10 then has neither that table nor merge-on-read, also when it dropped the column itself.
        t.serac("ALTER TABLE $t UNSET TBLPROPERTIES ('write.delete.mode')")
    t.spark("ALTER TABLE $t SET TBLPROPERTIES ('seen-by' = 'spark')")
    t.delete(t.spark, every=100)
    t.check()


@pytest.mark.slow
def test_names_that_differ_in_case(t):
    """Java allows them, and so does Spark once it is told to mind the case."""
    t.serac(";".join(table('v INT, "V" INT', "", "1, 2", "3, 4")))
    t.session.conf.set("spark.sql.caseSensitive", "true")
    try:
        t.spark("DELETE FROM $t WHERE V = 2")
        assert t.spark("SELECT * FROM $t") == t.serac("SELECT * FROM $t") == [{"id": 1, "v": 3, "V": 4}]
    finally:
        t.session.conf.unset("spark.sql.caseSensitive")


@pytest.mark.slow
def test_defaults_of_rarer_types_load(t):
    defaults = {
        "TIME": "'01:02:03.000004'",
        "TIMESTAMP_NS": "'2030-01-02 03:04:05.000000006'",
        "TIMESTAMPTZ_NS": "'2030-01-02 03:04:05.000000006+01:00'",
        "UUID": "'00112233-4455-6677-8899-aabbccddeeff'",
        "FIXED(2)": "X'00ff'",
    }
    columns = ", ".join(f"c{index} {of} DEFAULT {value}" for index, (of, value) in enumerate(defaults.items()))
    t.serac(f"CREATE TABLE $t ({columns}) TBLPROPERTIES ('format-version' = '3')")
    assert all(column.writeDefault() is not None for column in t.java_table().schema().columns())
