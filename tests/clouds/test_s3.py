"""S3's throttling, its addresses, and its keys."""

import time
from base64 import b64encode
from collections import Counter
from email.utils import formatdate
from hashlib import md5

import pytest
from keys import region_of
from lake import numbers
from proxy import Reply, s3_error
from rest_front import RestFront

CREATE = f"CREATE TABLE t AS {numbers(0, 3)}"


def failing_first(aws, times, fault):
    """`fault` may spoil the first tries of a request, which moto then does not see unless `fault` sends it."""
    tries = Counter()

    def answer(request):
        key = request.method, request.target, request.headers.get("range")
        tries[key] += 1
        return fault(request) if tries[key] <= times else aws.serve(request)

    aws.answer = answer


def test_eight_seconds_of_throttling(aws, directory):
    directory.run(CREATE)
    aws.requests.clear()
    first = []

    def answer(request):
        first.append(time.monotonic())
        return s3_error(503, "SlowDown") if first[-1] - first[0] < 8 else aws.serve(request)

    aws.answer = answer
    assert directory.ids() == [0, 1, 2]


@pytest.mark.parametrize("is_date", [False, True])
def test_no_request_comes_before_retry_after(aws, directory, is_date):
    times = []

    def answer(request):
        times.append(time.time())
        wait = formatdate(times[0] + 3, usegmt=True) if is_date else "2"
        return Reply(429, headers={"retry-after": wait}) if len(times) == 1 else aws.serve(request)

    aws.answer = answer
    directory.run("DROP TABLE IF EXISTS t")
    assert times[1] - times[0] >= 2


def test_giving_up(aws, directory):
    aws.answer = lambda _: Reply(503, headers={"retry-after": "3600"})
    assert "asks to wait 3600 seconds" in directory.refusal("SELECT * FROM t")
    aws.answer, directory.properties["s3.retry.num-retries"] = lambda _: s3_error(503, "SlowDown"), "2"
    error = directory.refusal("SELECT * FROM t")
    assert "SlowDown" in error and "tried 3 times" in error


@pytest.mark.parametrize("fault", ["cut", "unanswered"])
def test_every_first_reply_is_spoilt(aws, directory, fault):
    def spoil(request):
        reply = aws.serve(request)
        reply.cut_at = len(reply.body) // 2
        return reply if fault == "cut" else None

    failing_first(aws, 1, spoil)
    directory.run(CREATE, "DELETE FROM t WHERE id = 1", "INSERT INTO t VALUES (7, '')", "VACUUM t RETAIN 0 HOURS")
    assert directory.ids() == [0, 2, 7]


def test_a_conflict_of_conditional_writes_means_try_again(aws, directory):
    conflict = s3_error(409, "ConditionalRequestConflict")
    failing_first(aws, 2, lambda request: conflict if "if-none-match" in request.headers else aws.serve(request))
    directory.run(CREATE, "DELETE FROM t WHERE id = 1")
    assert directory.ids() == [0, 2]


def test_a_store_that_ignores_the_condition_is_refused(aws, directory):
    directory.run(CREATE)
    before = aws.objects()

    def answer(request):
        request.headers.pop("if-none-match", None)
        return aws.pass_on(request)

    aws.answer = answer
    assert "no put-if-absent" in directory.refusal("OPTIMIZE t FULL")
    assert aws.objects() == before and directory.ids() == [0, 1, 2]


def test_large_files_go_in_parts(aws, directory):
    rows = "SELECT value AS id, repeat(CAST(value AS VARCHAR), 1000) AS name FROM range(10000, 18000)"
    directory.run(f"CREATE TABLE t TBLPROPERTIES ('write.parquet.compression-codec' = 'uncompressed') AS {rows}")
    assert any("partNumber" in request.query for request in aws.requests)
    check = "SELECT count(*) AS n FROM {} WHERE name = repeat(CAST(id AS VARCHAR), 1000)"
    assert directory.run(check.format("t")) == [{"n": 8000}]
    # Without a range, as a text file is read.
    lines = "".join(f'{{"id": {n}, "name": "{str(n) * 1000}"}}\n' for n in range(10000, 14000))
    aws.client("s3").put_object(Bucket=aws.bucket, Key="rows.json", Body=lines)
    directory.variables = aws.key.variables() | {"AWS_ENDPOINT_URL": aws.url}
    assert directory.run(check.format(f"'s3://{aws.bucket}/rows.json'")) == [{"n": 4000}]
    assert any(request.path.endswith(".json") and "if-match" in request.headers for request in aws.requests)


def test_the_region_of_the_bucket_is_found(aws, directory):
    del directory.properties["s3.region"]
    moved = Reply(301, headers={"x-amz-bucket-region": "eu-south-2"})
    aws.answer = lambda request: aws.serve(request) if region_of(request) == "eu-south-2" else moved
    directory.run(CREATE)
    # The name is first looked up as a table's and as a view's, side by side.
    assert Counter(map(region_of, aws.requests))["us-east-1"] in (1, 2)


@pytest.mark.parametrize(
    ("setting", "is_virtual"),
    [
        ({}, False),
        ({"s3.path-style-access": "true"}, False),
        ({"s3.path-style-access": "false"}, True),
        ({"s3.force-virtual-addressing": "True"}, True),
    ],
)
def test_virtual_hosts(aws, directory, setting, is_virtual):
    # As an HTTP proxy, the server gets the requests for a name that nothing has to resolve.
    directory.properties |= setting | {"s3.endpoint": "http://store.localhost"}
    directory.variables["HTTP_PROXY"] = aws.url

    def answer(request):
        refusal = aws.ring.refusal(request)
        request.target = f"/{aws.bucket}" * is_virtual + request.target
        return refusal or aws.pass_on(request)

    aws.answer = answer
    directory.run(CREATE, "DELETE FROM t WHERE id = 1", "OPTIMIZE t FULL", "VACUUM t RETAIN 0 HOURS")
    assert directory.ids() == [0, 2]
    assert {request.headers["host"] for request in aws.requests} == {f"{aws.bucket}." * is_virtual + "store.localhost"}


def test_two_slashes_are_part_of_a_key(aws, directory, serve):
    front = RestFront(f"s3://{aws.bucket}/a//b/")
    lake = directory
    lake.properties |= {"type": "rest", "uri": serve(front.answer).url}
    lake.run(CREATE, "DELETE FROM t WHERE id = 1", "OPTIMIZE t FULL")
    assert {key.split("/t/")[0] for key in aws.objects()} == {"a//b/"}
    [live] = lake.run("SELECT DISTINCT _file FROM t")
    live = live["_file"].removeprefix(f"s3://{aws.bucket}/")
    lookalike, orphan = live.replace("//", "/"), "a//b//t/data///orphan.parquet"
    for key in (lookalike, orphan):
        aws.client("s3").put_object(Bucket=aws.bucket, Key=key, Body=b"other")
    vacuum = "VACUUM t RETAIN 0 HOURS ORPHANS OLDER THAN 0 HOURS"
    assert f"s3://{aws.bucket}/{orphan}" in [row["file"] for row in lake.run(f"{vacuum} DRY RUN")]
    lake.run(vacuum)
    assert {key for key in aws.objects() if key.endswith(".parquet")} == {live, lookalike}
    assert lake.ids() == [0, 2]
    for request in aws.requests:
        assert (
            request.method != "POST" or request.headers["content-md5"] == b64encode(md5(request.body).digest()).decode()
        )


@pytest.mark.parametrize("is_done", [False, True])
def test_a_drop_is_repeated_only_on_its_own_table(aws, directory, is_done):
    directory.run(CREATE)
    seen = []

    def answer(request):
        if b"v1.metadata" not in request.body or "delete" not in request.query or seen:
            return aws.serve(request)
        seen.append(request)
        if is_done:
            aws.serve(request)
            directory.run(f"CREATE TABLE t AS {numbers(5, 7)}")
        return s3_error(503, "SlowDown")

    aws.answer = answer
    directory.run("DROP TABLE t PURGE")
    assert seen and (directory.ids() == [5, 6] if is_done else aws.objects() == [])


@pytest.mark.parametrize("held", [".parquet", ".avro", ".metadata.json"])
@pytest.mark.parametrize(
    ("rivals", "ids"),
    [
        (["INSERT INTO t VALUES (8, 'x')"], [0, 1, 2, 8, 9]),
        (["DELETE FROM t WHERE id > 0", "ALTER TABLE t ADD PARTITION FIELD name"], [0, 9]),
        (["DROP TABLE t PURGE", "CREATE TABLE t AS SELECT 'other' AS id"], ["other"]),
    ],
)
def test_an_append_is_overtaken_at_each_of_its_writes(aws, directory, held, rivals, ids):
    directory.run(CREATE)

    def answer(request):
        if request.method == "PUT" and request.path.endswith(held) and aws.answer == answer:
            aws.answer = aws.serve
            directory.run(*rivals)
        return aws.serve(request)

    aws.answer = answer
    result = directory.shell("INSERT INTO t VALUES (9, 'x')")
    assert (result.returncode == 0) == (9 in ids), result.stderr
    assert directory.ids() == ids


def test_new_files_get_what_the_properties_say(aws, directory):
    directory.properties |= {"s3.write.storage-class": "STANDARD_IA", "s3.write.tags.team": "a b"}
    directory.properties |= {"s3.acl": "bucket-owner-full-control", "s3.requester-pays": "true"}
    aws.requests.clear()
    directory.run(CREATE)
    assert {request.headers["x-amz-request-payer"] for request in aws.requests} == {"requester"}
    assert {put.headers["x-amz-acl"] for put in aws.requests if put.method == "PUT"} == {"bucket-owner-full-control"}
    file = {"Bucket": aws.bucket, "Key": next(key for key in aws.objects() if key.endswith(".parquet"))}
    assert aws.client("s3").head_object(**file)["StorageClass"] == "STANDARD_IA"
    assert aws.client("s3").get_object_tagging(**file)["TagSet"] == [{"Key": "team", "Value": "a b"}]


def test_no_file_is_deleted_where_that_is_turned_off(aws, directory):
    directory.run(CREATE, "DELETE FROM t")
    directory.properties["s3.delete-enabled"] = "false"
    before = set(aws.objects())
    assert "'s3.delete-enabled'" in directory.refusal("VACUUM t RETAIN 0 HOURS")
    assert before <= set(aws.objects())
