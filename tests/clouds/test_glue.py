"""The Glue catalog, shared with PyIceberg."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pyarrow as pa
import pytest
from lake import numbers
from proxy import Reply, as_json
from pyiceberg.catalog import load_catalog
from pyiceberg.exceptions import CommitFailedException

COLUMNS = pa.schema([("id", pa.int64()), ("name", pa.string())])
CREATE = f"CREATE TABLE t AS {numbers(0, 3)}"


def rows(*ids):
    return pa.table([ids, [f"n{n}" for n in ids]], COLUMNS)


@pytest.fixture
def pyiceberg(glue, aws):
    # Its uploads have signatures that the proxy does not check.
    return load_catalog("lake", **glue.properties | {"s3.endpoint": aws.moto})


def ids_in(table):
    return sorted(table.refresh().scan().to_arrow()["id"].to_pylist())


def entry(aws, glue, name="t"):
    return aws.client("glue").get_table(DatabaseName=glue.schema, Name=name)["Table"]


def test_each_changes_the_table_that_the_other_made(glue, pyiceberg):
    theirs = pyiceberg.create_table((glue.schema, "theirs"), COLUMNS)
    theirs.append(rows(0, 1, 2))
    glue.run(CREATE)
    for name in ("theirs", "t"):
        glue.run(f"MERGE INTO {name} t USING ({numbers(2, 5)}) s ON t.id = s.id WHEN NOT MATCHED THEN INSERT *")
        glue.run(f"DELETE FROM {name} WHERE id = 0")
        table = pyiceberg.load_table((glue.schema, name))
        table.delete("id = 3")
        table.append(rows(9))
        glue.run(f"OPTIMIZE {name}", f"VACUUM {name} RETAIN 0 HOURS")
        assert glue.ids(name) == ids_in(table) == [1, 2, 4, 9]


def test_the_entry_has_the_columns_that_pyiceberg_would_give_it(aws, glue, pyiceberg):
    columns = "id BIGINT NOT NULL COMMENT 'The key', d DECIMAL(9, 2), at TIMESTAMPTZ, u UUID, old INT"
    glue.run(
        f"CREATE TABLE t ({columns}, s STRUCT<a ARRAY<INT>, m MAP<STRING, DATE>>)", "ALTER TABLE t DROP COLUMN old"
    )
    ours = entry(aws, glue)
    pyiceberg.load_table((glue.schema, "t")).transaction().set_properties(a="b").commit_transaction()
    assert ours["StorageDescriptor"] == entry(aws, glue)["StorageDescriptor"]
    assert ours["Parameters"]["metadata_location"] == entry(aws, glue)["Parameters"]["previous_metadata_location"]


def test_a_commit_keeps_what_people_have_written_in_glue(aws, glue):
    glue.run(CREATE)
    table = {key: entry(aws, glue)[key] for key in ("Name", "Parameters", "StorageDescriptor", "TableType")}
    table["Parameters"]["team"], table["StorageDescriptor"]["Columns"][0]["Comment"] = "sales", "The key"
    aws.client("glue").update_table(DatabaseName=glue.schema, TableInput=table | {"Description": "Orders"})
    glue.run("DELETE FROM t WHERE id = 1")
    after = entry(aws, glue)
    assert (after["Description"], after["Parameters"]["team"]) == ("Orders", "sales")
    assert after["StorageDescriptor"]["Columns"][0]["Comment"] == "The key"


def test_racing_writers_lose_nothing(aws, glue, pyiceberg):
    patient = "TBLPROPERTIES ('commit.retry.num-retries' = '50', 'commit.retry.max-wait-ms' = '300')"
    glue.run(f"CREATE TABLE t {patient} AS SELECT -1::BIGINT AS id, '' AS name")

    def serac(first):
        steps = [[f"INSERT INTO t VALUES ({n}, '')", "UPDATE t SET name = name || '.' WHERE id = -1"] for n in first]
        glue.run("SET serac.conflict_reruns = 50", *[statement for step in steps for statement in step])

    def other(ids):
        for n in ids:
            for _ in range(100):
                try:
                    pyiceberg.load_table((glue.schema, "t")).append(rows(n))
                    break
                except CommitFailedException:
                    pass

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(work, range(n, 16, 4)) for n, work in enumerate([serac, serac, serac, other])]
        for writer in writers:
            writer.result()
    assert glue.ids() == ids_in(pyiceberg.load_table((glue.schema, "t"))) == list(range(-1, 16))
    assert glue.run("SELECT name FROM t WHERE id = -1") == [{"name": "." * 12}]


def before_first(aws, action, interlude):
    seen = count()

    def answer(request):
        if request.action == action and next(seen) == 0:
            interlude()
        return aws.serve(request)

    aws.answer = answer


def test_a_commit_between_the_look_and_the_update_is_kept(aws, glue):
    glue.run(CREATE)
    before_first(aws, "UpdateTable", lambda: glue.run("INSERT INTO t VALUES (7, '')"))
    glue.run("INSERT INTO t VALUES (8, '')")
    assert (aws.stale_commits, glue.ids()) == (1, [0, 1, 2, 7, 8])


@pytest.mark.parametrize("reply", [None, Reply(500)])
def test_a_commit_whose_reply_is_lost_counts_once(aws, glue, reply):
    glue.run(CREATE)
    seen = count()

    def answer(request):
        served = aws.serve(request)
        return reply if request.action == "UpdateTable" and next(seen) == 0 else served

    aws.answer = answer
    assert glue.run("INSERT INTO t VALUES (7, '')") == [{"count": 1}]
    assert glue.ids() == [0, 1, 2, 7]


def test_throttled_requests_are_sent_again(aws, glue):
    seen, throttled = defaultdict(count), as_json(400, {"__type": "ThrottlingException"})

    def answer(request):
        return throttled if request.action and next(seen[request.action]) % 2 == 0 else aws.serve(request)

    aws.answer = answer
    glue.run(CREATE, "DELETE FROM t WHERE id = 1")
    assert glue.ids() == [0, 2]


def test_a_denied_commit_leaves_no_file(aws, glue):
    glue.run(CREATE)
    before, denied = aws.objects(), as_json(400, {"__type": "AccessDeniedException", "Message": "Not for you."})
    aws.answer = lambda request: denied if request.action == "UpdateTable" else aws.serve(request)
    error = glue.refusal("DELETE FROM t WHERE id = 1")
    assert "Not for you" in error and f'"{aws.key.id[-4:]}", from the catalog\'s properties' in error
    assert aws.objects() == before


def test_renaming_registering_and_dropping(aws, glue, pyiceberg):
    glue.run(CREATE, "ALTER TABLE t RENAME TO u", f"CREATE TABLE t AS {numbers(5, 6)}")
    assert (glue.ids("u"), glue.ids("t")) == ([0, 1, 2], [5])
    file = entry(aws, glue, "u")["Parameters"]["metadata_location"]
    glue.run("DROP TABLE u", f"CALL lake.system.register_table('{glue.schema}.v', '{file}')")
    assert ids_in(pyiceberg.load_table((glue.schema, "v"))) == [0, 1, 2]
    glue.run("DROP TABLE t PURGE", "DROP TABLE v PURGE", f"DROP SCHEMA {glue.schema}")
    assert aws.objects() == [] and (glue.schema,) not in pyiceberg.list_namespaces()


def test_a_rename_gives_way_to_a_commit(aws, glue, pyiceberg):
    glue.run(CREATE)
    before_first(aws, "CreateTable", lambda: glue.run("INSERT INTO t VALUES (7, '')"))
    assert "conflict" in glue.refusal("ALTER TABLE t RENAME TO u")
    assert (pyiceberg.list_tables(glue.schema), glue.ids()) == ([(glue.schema, "t")], [0, 1, 2, 7])


def test_other_kinds_of_table_are_left_alone(aws, glue):
    aws.client("glue").create_table(DatabaseName=glue.schema, TableInput={"Name": "hive", "Parameters": {"a": "b"}})
    for statement in ("SELECT * FROM hive", "DROP TABLE hive", "CREATE OR REPLACE TABLE hive (id INT)"):
        assert "not an Iceberg table" in glue.refusal(statement)
    assert '"hive"' in glue.refusal(f"DROP SCHEMA {glue.schema}")
    assert glue.run(f"SELECT * FROM information_schema.tables WHERE table_schema = '{glue.schema}'") == []
    assert entry(aws, glue, "hive")["Parameters"] == {"a": "b"}


def test_names_and_places(aws, glue):
    assert "lower case" in glue.refusal('CREATE TABLE "Orders" (id INT)')
    assert "lower case" in glue.refusal('CREATE SCHEMA "Sales"')
    own = {"Name": f"{glue.schema}_own", "LocationUri": f"s3://{aws.bucket}/own/"}
    aws.client("glue").create_database(DatabaseInput=own)
    glue.properties["glue.id"] = "123456789012"
    aws.requests.clear()
    glue.run(CREATE, f"CREATE TABLE {own['Name']}.t (id INT)")
    assert {key.split("/t/")[0] for key in aws.objects()} == {"own", f"lake/{glue.schema}.db"}
    assert {request.json()["CatalogId"] for request in aws.requests if request.action} == {"123456789012"}
    del glue.properties["warehouse"]
    assert "'warehouse'" in glue.refusal("CREATE TABLE u (id INT)")


def test_a_repeated_update_spares_a_new_table_of_that_name(aws, glue):
    glue.run(CREATE)
    seen = count()

    def answer(request):
        if request.action != "UpdateTable" or next(seen) > 0:
            return aws.serve(request)
        glue.run("DROP TABLE t PURGE", f"CREATE TABLE t AS {numbers(5, 7)}")
        return as_json(400, {"__type": "ThrottlingException"})

    aws.answer = answer
    glue.run("INSERT INTO t VALUES (9, '')")
    assert glue.ids() == [5, 6, 9]


def test_a_rename_whose_reply_is_lost_is_finished(aws, glue, pyiceberg):
    glue.run(CREATE)

    def answer(request):
        served = aws.serve(request)
        return None if request.action == "UpdateTable" else served

    aws.answer = answer
    glue.run("ALTER TABLE t RENAME TO u", f"CREATE TABLE t AS {numbers(5, 6)}")
    assert (glue.ids("u"), glue.ids("t")) == ([0, 1, 2], [5])
