"""Google Cloud Storage, on an emulator whose XML API only reads and writes."""

import json
import time
from dataclasses import replace
from urllib.parse import quote, unquote, urlencode
from uuid import uuid4
from xml.sax.saxutils import escape

import emulators
import pytest
from lake import Lake, numbers
from proxy import Reply, Request, s3_error
from rest_front import RestFront

BUCKET = "lake"
OBJECTS = f"/storage/v1/b/{BUCKET}/o"
CREATE = f"CREATE TABLE t AS {numbers(0, 3)}"


@pytest.fixture(scope="module")
def emulator(tmp_path_factory):
    with emulators.serving(emulators.gcs_command(BUCKET), tmp_path_factory.mktemp("gcs")) as url:
        yield url


class Gcs:
    """Checks tokens, and translates what the emulator lacks."""

    def __init__(self, emulator):
        self.emulator, self.tokens, self.used, self.prefix = emulator, {}, set(), uuid4().hex

    def issue(self, seconds):
        token = uuid4().hex
        self.tokens[token] = time.time() + seconds
        return token

    def objects(self, prefix):
        reply = Request("GET", f"{OBJECTS}?{urlencode({'prefix': prefix})}", {}, b"").send_to(self.emulator)
        return json.loads(reply.body).get("items", [])

    def answer(self, request):
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self.tokens.get(token, 0) < time.time():
            return s3_error(401, "AuthenticationRequired")
        self.used.add(token)
        name = unquote(request.path).removeprefix(f"/{BUCKET}/")
        if "list-type" in request.query:
            entry = "<Contents><Key>{}</Key><Size>{}</Size><LastModified>{}</LastModified></Contents>"
            entries = (
                entry.format(escape(o["name"]), o["size"], o["updated"]) for o in self.objects(request.query["prefix"])
            )
            return Reply(200, f"<ListBucketResult>{''.join(entries)}</ListBucketResult>".encode())
        target = f"{OBJECTS}/{quote(name, '')}" if request.method == "DELETE" else f"/{BUCKET}/{name}"
        reply = replace(request, target=target).send_to(self.emulator)
        reply.headers = {"etag": '"any"', "last-modified": "Thu, 01 Jan 2026 00:00:00 GMT"} | reply.headers
        return reply


@pytest.fixture
def gcs(emulator):
    return Gcs(emulator)


@pytest.fixture
def lake(gcs, serve, tmp_path):
    own = {"type": "sql", "uri": "sqlite:///catalog.db", "warehouse": f"gs://{BUCKET}/{gcs.prefix}"}
    lake = Lake(tmp_path, own | {"gcs.service.host": serve(gcs.answer).url})
    lake.run("CREATE SCHEMA public")
    return lake


@pytest.mark.parametrize("source", ["token", "service account"])
def test_a_sql_catalog(gcs, lake, source):
    if source == "token":
        lake.properties["gcs.oauth2.token"] = gcs.issue(600)
    else:
        account = dict.fromkeys(["private_key", "private_key_id", "client_email"], "") | {"disable_oauth": True}
        lake.variables["GOOGLE_SERVICE_ACCOUNT_KEY"] = json.dumps(account)
        gcs.tokens[""] = time.time() + 600
    lake.run(CREATE, "DELETE FROM t WHERE id = 1", "OPTIMIZE t FULL", "VACUUM t RETAIN 0 HOURS")
    assert lake.ids() == [0, 2]
    assert sum(entry["name"].endswith(".parquet") for entry in gcs.objects(gcs.prefix)) == 1


def test_vended_tokens_that_expire_outlast_a_statement(gcs, lake, serve):
    def slowly(request):
        reply = gcs.answer(request)
        time.sleep(2.1 if request.path.endswith("parquet") and reply.status < 300 else 0)
        return reply

    front = RestFront(lake.properties["warehouse"], delegation=lambda: {"config": {"gcs.oauth2.token": gcs.issue(2)}})
    lake.properties = {"type": "rest", "uri": serve(front.answer).url, "gcs.service.host": serve(slowly).url}
    lake.run(CREATE)
    assert len(gcs.used) >= 2 and lake.ids() == [0, 1, 2]


def test_a_refusal_says_which_credential_it_was(gcs, lake):
    lake.properties["gcs.oauth2.token"], lake.variables["RUST_LOG"] = gcs.issue(-1), "trace"
    error = lake.refusal(CREATE)
    assert "401" in error and "the token from the catalog's properties" in error
    assert lake.properties["gcs.oauth2.token"] not in error
