"""The requests of a whole process, and their longest chain, on a table of 200 small files."""

import pytest
from lake import finish, numbers, rows_of
from proxy import Request
from rest_front import RestFront
from rounds import Rounds

FILES, ROWS = 200, 2000
TWO_CORES = {"DATAFUSION_EXECUTION_TARGET_PARTITIONS": "2"}
SCAN = "SELECT sum(id) AS ids, count(*) FILTER (WHERE name = 'x') AS changed FROM t"
AS_S3 = {"authorization": "AWS4-HMAC-SHA256 Credential=a/20260101/us-east-1/s3/aws4_request"}
MERGE = """MERGE INTO t USING (SELECT value * 10 + 3 AS id FROM range(200)) s ON t.id = s.id
    WHEN MATCHED THEN UPDATE SET name = 'x'"""


@pytest.fixture
def check(aws):
    def check(lake, statement, most_requests, longest_chain):
        """Gives the statement's rows."""
        rounds = Rounds(aws.answer)
        aws.answer, lake.variables = rounds.answer, TWO_CORES
        aws.requests.clear()
        process = lake.start(statement)
        rounds.follow(process)
        aws.answer, rows = rounds.inner, rows_of(finish(process))
        print(f"{statement}: {len(aws.requests)} requests, {rounds.rounds} in a chain")
        seen = [f"{request.method} {request.action or request.target}" for request in aws.requests[:20]]
        assert len(aws.requests) <= most_requests and rounds.rounds <= longest_chain, "\n".join(seen)
        return rows

    return check


def create_plain(lake):
    """With a file for each row group, of ten rows."""
    sizes = "'write.target-file-size-bytes' = '1', 'write.parquet.row-group-size-bytes' = '1'"
    sizes += ", 'write.parquet.row-group-check-min-record-count' = '10'"
    lake.run(f"CREATE TABLE t TBLPROPERTIES ({sizes}) AS {numbers(0, ROWS)}")
    lake.run("ALTER TABLE t UNSET TBLPROPERTIES ('write.target-file-size-bytes', 'write.parquet.row-group-size-bytes')")
    assert lake.run('SELECT count(*) AS n FROM "t$files"') == [{"n": FILES}]


@pytest.mark.parametrize("mode", ["copy-on-write", "merge-on-read"])
def test_statements(directory, check, mode):
    lake, setting = directory, f"SET serac.row_level_mode = '{mode}'"
    create_plain(lake)
    assert check(lake, SCAN, 220, 16) == [{"ids": sum(range(ROWS)), "changed": 0}]
    assert check(lake, f"{setting}; DELETE FROM t WHERE id = 77", 14, 10) == [{"count": 1}]
    assert check(lake, f"{setting}; {MERGE}", 650, 45) == [{"count": FILES}]
    assert check(lake, "OPTIMIZE t", 650, 45)[0]["files_removed"] >= FILES
    assert lake.run(SCAN) == [{"ids": sum(range(ROWS)) - 77, "changed": FILES}]


def test_many_partitions_are_written_side_by_side(directory, check):
    check(directory, f"CREATE TABLE t PARTITIONED BY (truncate(10, id)) AS {numbers(0, ROWS)}", 220, 20)
    assert check(directory, "OPTIMIZE t FULL", 650, 45)[0]["files_added"] == FILES


@pytest.mark.parametrize("kind", ["glue", "rest"])
def test_a_small_delete_through_a_catalog(aws, glue, check, kind):
    if kind == "rest":
        glue.properties |= {"type": "rest", "uri": aws.url}
        front = RestFront(f"s3://{aws.bucket}/lake")
        aws.answer = lambda request: (front.answer if request.path.startswith("/v1/") else aws.serve)(request)
    glue.run(f"CREATE TABLE t AS {numbers(0, 10)}")
    assert check(glue, "DELETE FROM t WHERE id = 7", 14, 10) == [{"count": 1}]


def test_small_appends(directory, check):
    directory.run(f"CREATE TABLE t AS {numbers(0, 1)}")
    check(directory, "; ".join(f"INSERT INTO t VALUES ({number}, 'x')" for number in range(1, 11)), 95, 64)
    assert directory.ids() == list(range(11))


def test_a_limit_reads_few_files(directory, check):
    create_plain(directory)
    assert len(check(directory, "SELECT * FROM t LIMIT 1", 60, 6)) == 1


def test_vacuum_deletes_a_thousand_keys_with_a_request(aws, directory):
    directory.run(f"CREATE TABLE t AS {numbers(0, 10)}")
    for number in range(1100):
        Request("PUT", f"/{aws.bucket}/lake/public/t/data/{number}.parquet", AS_S3, b"x").send_to(aws.moto)
    aws.requests.clear()
    assert directory.run("VACUUM t ORPHANS OLDER THAN 0 HOURS")[0]["files_deleted"] == 1100
    assert sorted(request.body.count(b"<Key>") for request in aws.requests if request.method == "POST") == [100, 1000]
    assert len(aws.requests) <= 14 and len(aws.objects("lake/public/t/data/")) == 1
