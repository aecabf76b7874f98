"""A view that one engine stored gives the other the same rows, or else an error that says why not."""

import pytest
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from rest_server import JavaCatalog, serving
from shared_table import Refusal, SharedTable, comparable

ROWS = "(1, 3, 'a,1', '2024-01-31', 1.25), (2, -7, 'd', '2024-02-29', 1.01), (3, NULL, NULL, NULL, 3.50)"

# The last four mean something else in the other engine as they stand, and are translated.
READABLE = [
    "SELECT * FROM $t WHERE n > 0",
    "SELECT s, count(*) AS c, sum(m) AS total, max_by(id, n) AS top FROM public.$t GROUP BY s",
    "SELECT year(d) AS y, date_add(d, 1) AS e, date_format(d, 'dd/MM') AS f, if(n > 0, 'a', 'b') AS g FROM $t",
    "WITH w AS (SELECT * FROM $t) SELECT count(*), max(b.n) + 1 FROM w a JOIN w b ON a.id = b.id",
    "SELECT id FROM $t ORDER BY n LIMIT 1",
    "SELECT id, rank() OVER (ORDER BY n DESC) AS place FROM $t",
    'SELECT "s" AS v FROM $t',
    r"SELECT 'c\\d' AS v",
]
DOUBTFUL = [
    "n / 2",
    "concat(s, 'x')",
    r"'a\tb'",
    "'it''s'",
    "array(id, n)[1]",
    r"regexp_extract(s, '(\\d)', 1)",
    r"regexp_extract('\\d 1', '(\\\\d)', 1)",
    "substr(s, -1)",
    "left(s, -1)",
    "n * 0.1 = 0.3",
    "array_contains(array(1, n), 7)",
    "size(split(s, ','))",
    "CAST(array(n, 1) AS STRING)",
]


class Engines:
    """Both are in the schema `public` of the catalog `shared`."""

    def __init__(self, table, url):
        self.table, self.url = table, url

    def run(self, engine, sql):
        if engine == "spark":
            return self.table.spark(sql)
        return self.table.serac(f"{self.attach()} {sql}")

    def attach(self):
        return f"CREATE CATALOG shared WITH ('type' = 'rest', 'uri' = '{self.url}'); USE shared.public;"

    def rows(self, engine, view):
        query = f"SELECT * FROM {view}"
        found = self.table.spark(query) if engine == "spark" else self.table.serac_values(query, self.attach())
        return sorted(comparable(found), key=str)


@pytest.fixture(scope="module")
def engines(spark, warehouse, tmp_path_factory):
    table = SharedTable("viewed", spark, warehouse, tmp_path_factory.mktemp("views"))
    table.serac(f"CREATE TABLE $t (id INT, n INT, s STRING, d DATE, m DECIMAL(5, 2)); INSERT INTO $t VALUES {ROWS}")
    catalog = JavaCatalog(spark, "shared")
    catalog.add_table(table.folder)
    with serving(catalog) as url:
        spark.sql("USE shared.public")
        yield Engines(table, url)
        spark.sql("USE lake.public")


both_ways = pytest.mark.parametrize(("writer", "reader"), [("serac", "spark"), ("spark", "serac")])


@both_ways
@pytest.mark.parametrize("query", READABLE)
def test_the_other_engine_reads_a_view(engines, writer, reader, query):
    engines.run(writer, f"CREATE OR REPLACE VIEW by_{writer} AS {query}")
    expected = engines.rows(writer, f"by_{writer}")
    assert expected
    assert engines.rows(reader, f"by_{writer}") == expected


@both_ways
@pytest.mark.parametrize("value", DOUBTFUL)
def test_a_view_never_gives_other_rows(engines, writer, reader, value):
    engines.run(writer, f"CREATE OR REPLACE VIEW by_{writer} AS SELECT id, {value} AS v FROM $t")
    expected = engines.rows(writer, f"by_{writer}")
    try:
        assert engines.rows(reader, f"by_{writer}") == expected
    except (Refusal, PySparkException, Py4JJavaError) as error:
        assert f"is written for {writer.title()}, where" in str(error)


@both_ways
def test_the_other_engine_builds_on_a_view_and_drops_it(engines, writer, reader):
    engines.run(writer, "CREATE VIEW below (key, amount) AS SELECT id, n FROM $t")
    engines.run(reader, "CREATE VIEW above AS SELECT key FROM below WHERE amount < 0")
    assert engines.rows(writer, "above") == engines.rows(reader, "above") == [{"key": 2}]
    engines.run(writer, "DROP VIEW above")
    engines.run(reader, "DROP VIEW below")
    assert not {"above", "below"} & {row["viewName"] for row in engines.run("spark", "SHOW VIEWS")}
