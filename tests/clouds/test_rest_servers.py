"""REST catalogs with the habits that hosted ones document."""

import time
from itertools import count

import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from keys import new_key
from lake import REGION, Lake, numbers
from proxy import Reply, as_json
from pyiceberg.io import load_file_io
from pyiceberg.table import StaticTable
from rest_front import RestFront, S3Tables, error

CREATE = f"CREATE TABLE t AS {numbers(0, 3)}"
FAILING = "CREATE TABLE t AS SELECT 1 / (value - 2) AS id FROM range(3)"


@pytest.fixture
def front(aws):
    return RestFront(f"s3://{aws.bucket}/lake")


@pytest.fixture
def connect(aws, serve, tmp_path):
    def connect(answer):
        server = serve(answer)
        lake = Lake(tmp_path, {"type": "rest", "uri": server.url} | aws.s3_properties())
        lake.requests = server.requests
        return lake

    return connect


def ids_in(aws, front):
    io = load_file_io(aws.s3_properties() | {"s3.endpoint": aws.moto})
    table = StaticTable(("t",), front.tables["t"], "", io, None)
    return sorted(table.scan().to_arrow()["id"].to_pylist())


def test_s3_tables(aws, connect):
    front = S3Tables(aws)
    lake = connect(lambda request: aws.ring.refusal(request) or front.answer(request))
    signing = {"rest.sigv4-enabled": "true", "rest.signing-name": "s3tables", "rest.signing-region": REGION}
    lake.properties |= signing | {"warehouse": front.arn}
    assert "Divide by zero" in lake.refusal(FAILING)
    assert front.service.list_tables(tableBucketARN=front.arn)["tables"] == []
    lake.run(f"CREATE TABLE t CLUSTER BY (name) AS {numbers(0, 3)}", f"INSERT INTO t {numbers(3, 5)}")
    lake.run("DELETE FROM t WHERE id = 1", "OPTIMIZE t FULL")
    assert lake.ids() == ids_in(aws, front) == [0, 2, 3, 4]
    assert front.tables["t"].properties["serac.cluster.field-ids"] == "2"
    for statement in ("VACUUM t ORPHANS OLDER THAN 1 DAYS", "ERASE FROM t WHERE id = 2"):
        assert "does not list" in lake.refusal(statement)
    assert len(front.tables["t"].snapshots) == 4
    lake.run("DROP TABLE t PURGE")


def test_vacuum_without_a_listing_deletes_what_has_expired(aws, front, connect):
    lake = connect(front.answer)
    lake.run(CREATE, "DELETE FROM t WHERE id = 1", "OPTIMIZE t FULL")
    listed = lake.run("VACUUM t RETAIN 0 HOURS DRY RUN")
    before = set(aws.objects())
    aws.answer = lambda request: Reply(405) if "list-type" in request.query else aws.serve(request)
    assert lake.run("VACUUM t RETAIN 0 HOURS DRY RUN") == listed != []
    assert "orphan files cannot be found" in lake.shell("VACUUM t RETAIN 0 HOURS").stderr
    assert {f"s3://{aws.bucket}/{key}" for key in before - set(aws.objects())} == {row["file"] for row in listed}
    assert ids_in(aws, front) == [0, 2]


def test_a_server_that_wants_a_location_and_stages_nothing(aws, connect):
    front = RestFront(root=None, stages=False)
    lake = connect(front.answer)
    assert "'default-base-location'" in lake.refusal(CREATE)
    lake.properties["default-base-location"] = f"s3://{aws.bucket}/base"
    lake.run("CREATE TABLE plain (id INT)", f"CREATE TABLE empty AS {numbers(0, 0)}")
    front.schema_properties["location"] = f"s3://{aws.bucket}/own/"
    lake.refusal(FAILING)
    lake.run(f"EXPLAIN {CREATE}", CREATE)
    places = {name: table.location.split(aws.bucket)[1].rpartition("-")[0] for name, table in front.tables.items()}
    assert places == {"plain": "/base/public/plain", "empty": "/base/public/empty", "t": "/own/t"}
    assert ids_in(aws, front) == [0, 1, 2]


def test_a_table_made_early_stays_if_another_writer_has_used_it(aws, front, connect):
    front.stages, seen = False, count()
    lake = connect(front.answer)

    def answer(request):
        if request.method == "PUT" and next(seen) == 0:
            lake.run("INSERT INTO t VALUES (7, '')")
            return Reply(403)
        return aws.serve(request)

    aws.answer = answer
    lake.refusal(CREATE)
    assert lake.ids() == [7]


def test_a_server_that_refuses_to_vend(aws, front, connect):
    front.refuses_offers = True
    lake = connect(front.answer)
    lake.run(CREATE)
    lake.requests.clear()
    lake.run("DELETE FROM t WHERE id = 1", "SELECT * FROM t")
    assert sum("x-iceberg-access-delegation" in request.headers for request in lake.requests) == 2
    assert ids_in(aws, front) == [0, 2]


def vending(aws, seconds, says_when=True):
    def delegation():
        key = aws.ring.issue(seconds)
        expiry = {"s3.session-token-expires-at-ms": str(int(1000 * key.expires))} if says_when else {}
        return {"storage-credentials": [{"prefix": f"s3://{aws.bucket}/lake", "config": key.properties() | expiry}]}

    return delegation


def test_what_is_vended_wins(aws, front, connect):
    key, lake = aws.ring.issue(), connect(front.answer)
    front.delegation = lambda: {"config": key.properties("client")}
    lake.properties |= new_key(3600).properties() | {"s3.role-arn": "arn:aws:iam::1:role/r"}
    lake.variables = new_key(3600).variables() | {"AWS_SKIP_SIGNATURE": "true", "AWS_ENDPOINT_URL": aws.url}
    lake.run(CREATE)
    assert (aws.ring.used, aws.ring.refusals) == ({key}, 0)


@pytest.mark.parametrize(("says_when", "has_endpoint"), [(True, True), (False, False)])
def test_vended_keys_that_expire_every_two_seconds_outlast_a_statement(aws, front, connect, says_when, has_endpoint):
    front.delegation, front.has_renewal_endpoint = vending(aws, 2, says_when), has_endpoint
    lake = connect(front.answer)

    def slowly(request):
        reply = aws.serve(request)
        time.sleep(2.1 if request.path.endswith(".parquet") and reply.status < 300 else 0)
        return reply

    aws.answer = slowly
    # The first has no table to load yet.
    lake.run(CREATE, "DELETE FROM t WHERE id = 1")
    assert ids_in(aws, front) == [0, 2] and len(aws.ring.used) >= 5 and aws.key not in aws.ring.used
    assert any(request.path.endswith("/credentials") for request in lake.requests) == has_endpoint
    assert says_when or aws.ring.refusals > 0


def test_vended_keys_that_are_refused(aws, front, connect):
    lake, key = connect(front.answer), aws.ring.issue(-1)
    lake.run(CREATE)
    front.delegation, lake.variables["RUST_LOG"] = lambda: {"config": key.properties()}, "trace"
    message = lake.refusal("SELECT * FROM t")
    assert (
        "ExpiredToken" in message and f'"{key.id[-4:]}", vended by the catalog for {lake.properties["uri"]}' in message
    )
    assert key.secret not in message and key.token not in message


@pytest.mark.parametrize(
    ("delegation", "path"),
    [
        (
            {"remote-signing-config": {"properties": {"a": "b"}, "headers": {"c": ["d"]}}},
            "/v1/p/namespaces/public/tables/t/sign",
        ),
        ({"config": {"s3.signer.endpoint": "v1/nessie/sign"}}, "/v1/nessie/sign"),
    ],
)
def test_remote_signing(aws, front, connect, delegation, path):
    key = aws.ring.issue(3600)
    config = delegation.get("config", {}) | {"s3.remote-signing-enabled": "true"}
    front.delegation = lambda: delegation | {"config": config}

    def answer(request):
        if request.path != path:
            return front.answer(request)
        question = request.json()
        is_as_told = (question.get("properties"), request.headers.get("c")) == ({"a": "b"}, "d")
        if request.headers["authorization"] != "Bearer ours" or is_as_told == ("config" in delegation):
            return error(403, "not signed")
        if question["uri"].endswith("?delete") != ("<Key>" in question.get("body", "")):
            return error(403, "the keys are not shown")
        headers = {name: ", ".join(values) for name, values in question["headers"].items()}
        signed = AWSRequest(question["method"], question["uri"], headers)
        signer = S3SigV4Auth(Credentials(key.id, key.secret, key.token), "s3", question["region"])
        signer.payload = lambda _: "UNSIGNED-PAYLOAD"
        signer.add_auth(signed)
        return as_json(200, {"uri": signed.url, "headers": {name: [value] for name, value in signed.headers.items()}})

    lake = connect(answer)
    lake.properties["token"] = "ours"
    lake.run(CREATE, "DELETE FROM t WHERE id = 1", "OPTIMIZE t FULL")
    assert lake.run("VACUUM t RETAIN 0 HOURS")[0]["files_deleted"] > 2
    assert aws.ring.used == {key} and ids_in(aws, front) == [0, 2]
    lake.properties["token"] = "hush-other"
    message = lake.refusal("SELECT * FROM t")
    assert "not signed; the request had the catalog's property 'token'" in message and "hush" not in message


@pytest.mark.parametrize("has_landed", [False, True])
def test_a_commit_is_sent_again_when_a_503_says_when(aws, front, connect, has_landed):
    seen = count()

    def answer(request):
        if request.method != "POST" or not request.path.endswith("/t") or next(seen) != 1:
            return front.answer(request)
        if has_landed:
            front.answer(request)
        return Reply(503, headers={"retry-after": "0"})

    connect(answer).run(CREATE, "INSERT INTO t VALUES (7, '')")
    assert ids_in(aws, front) == [0, 1, 2, 7]


def test_a_refusal_after_a_commit_in_doubt_deletes_nothing(aws, front, connect):
    replies = [None, Reply(503, headers={"retry-after": "0"}), error(400, "the snapshot exists")]

    def answer(request):
        reply = front.answer(request)
        return (replies.pop(0) or reply) if request.method == "POST" and request.path.endswith("/t") else reply

    connect(answer).run(CREATE, "INSERT INTO t VALUES (7, '')")
    assert ids_in(aws, front) == [0, 1, 2, 7]


def test_views(front, connect):
    lake = connect(front.answer)
    assert "holds no views" in lake.refusal("CREATE VIEW v AS SELECT 1 AS id")
    front.has_views = True
    lake.run(CREATE, "CREATE VIEW v COMMENT 'Some' AS SELECT id FROM t WHERE id > 0")
    assert lake.run("SELECT id FROM v ORDER BY id") == [{"id": 1}, {"id": 2}]
    assert front.views["v"].properties["comment"] == "Some"
    assert "already exists" in lake.refusal("CREATE VIEW v AS SELECT 1 AS id")
    lake.run("CREATE OR REPLACE VIEW v AS SELECT max(id) AS most FROM t")
    assert lake.run("SELECT * FROM v") == [{"most": 2}]
    assert front.views["v"].schemas[0].column_names == ["most"]
    assert [row["table_name"] for row in lake.run("SHOW VIEWS")] == ["v"]
    lake.run("DROP VIEW v")
    assert front.views == {}


def test_a_500_for_an_odd_name_is_not_retried(front, connect):
    plain = connect(front.answer)
    plain.run(CREATE)
    odd = connect(lambda request: error(500, "bad name") if request.path.endswith("files") else front.answer(request))
    counts = []
    for lake in (plain, odd):
        assert lake.run('SELECT sum(record_count) AS n FROM "t$files"') == [{"n": 3}]
        counts.append(sum(request.path.endswith("files") for request in lake.requests))
    assert 0 < counts[1] <= counts[0]
