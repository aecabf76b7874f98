"""Where AWS's credentials come from, how they are renewed, and what an error says of them."""

import json
import re
import time
from hashlib import sha1
from urllib.parse import parse_qs

import pytest
from keys import new_key, region_of
from lake import REGION, Lake, numbers
from proxy import Reply, as_json, s3_error

CREATE = f"CREATE TABLE t AS {numbers(0, 3)}"
ROLE = "arn:aws:iam::123456789012:role/lake"


class Account:
    """Has the shell find everything as `aws` would. It stands in front of moto's STS, to learn and date its keys."""

    def __init__(self, aws, folder):
        self.aws, self.folder, self.seconds, self.asked = aws, folder, 3600, []
        own = {"type": "directory", "warehouse": f"s3://{aws.bucket}/lake"}
        self.lake = Lake(folder, own, {"AWS_ENDPOINT_URL": aws.url})
        aws.answer = self.answer

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return str(path)

    def answer(self, request):
        if request.path == "/federation/credentials":
            self.asked.append(request.headers["x-amz-sso_bearer_token"])
            key = self.aws.ring.issue(self.seconds)
            parts = {"accessKeyId": key.id, "secretAccessKey": key.secret, "sessionToken": key.token}
            return as_json(200, {"roleCredentials": parts | {"expiration": int(1000 * key.expires)}})
        if request.path == "/container":
            return as_json(200, as_process_gives(self.aws.ring.issue(self.seconds), "Token"))
        if not request.body.startswith(b"Action=AssumeRole"):
            return self.aws.serve(request)
        form = {name: values[0] for name, values in parse_qs(request.body.decode()).items()}
        if "WebIdentityToken" not in form and self.aws.ring.fault(request):
            return Reply(403, b"<ErrorResponse>%s</ErrorResponse>" % s3_error(403, "AccessDenied").body)
        self.asked.append(form)
        request.headers.setdefault("authorization", f"AWS4-HMAC-SHA256 Credential=a/20260101/{REGION}/sts/aws4_request")
        reply, key = request.send_to(self.aws.moto), self.aws.ring.issue(self.seconds)
        for tag, value in as_process_gives(key).items():
            reply.body = re.sub(f"<{tag}>[^<]*<".encode(), f"<{tag}>{value}<".encode(), reply.body)
        return reply

    def works(self):
        """Gives the keys that were used."""
        self.aws.ring.used.clear()
        assert self.lake.run(CREATE.replace("CREATE", "CREATE OR REPLACE"), "SELECT max(id) AS id FROM t") == [
            {"id": 2}
        ]
        return self.aws.ring.used


def as_process_gives(key, token="SessionToken"):
    return {"AccessKeyId": key.id, "SecretAccessKey": key.secret, token: key.token, "Expiration": key.expiration}


@pytest.fixture
def account(aws, tmp_path):
    return Account(aws, tmp_path)


def test_the_order_of_sources(aws, account):
    usual, chosen, in_variables, named, given = (aws.ring.issue() for _ in range(5))
    profiles = {"default": usual, "chosen": chosen, "named": named}
    account.write(".aws/credentials", "".join(f"[{name}]\n{key.profile()}" for name, key in profiles.items()))
    assert account.works() == {usual}
    account.lake.variables["AWS_PROFILE"] = "chosen"
    assert account.works() == {chosen}
    account.lake.variables |= in_variables.variables()
    assert account.works() == {in_variables}
    account.lake.properties["client.profile-name"] = "named"
    assert account.works() == {named}
    account.lake.variables["AWS_SESSION_TOKEN"] = "of-another-key"
    account.lake.properties |= given.properties()
    assert account.works() == {given}


def test_a_profile_gives_the_region_and_the_endpoint(aws, account):
    account.write(".aws/config", f"[default]\nregion = eu-north-1\nendpoint_url = {aws.url}\n{aws.key.profile()}")
    # Were the profile passed over, the request would come here all the same, and fail.
    account.lake.variables = {"HTTPS_PROXY": aws.url}
    account.works()
    assert {region_of(request) for request in aws.requests} == {"eu-north-1"}


def test_glue_has_a_profile_of_its_own(aws, glue):
    own = aws.ring.issue()
    Account(aws, glue.folder).write(".aws/config", f"[profile catalog]\n{own.profile()}")
    glue.properties["glue.profile-name"] = "catalog"
    aws.requests.clear()
    glue.run(CREATE)
    for request in aws.requests:
        assert (own if request.action else aws.key).id in request.headers["authorization"]


def test_a_role_in_a_profile(aws, account):
    account.write(
        ".aws/config", f"[default]\nrole_arn = {ROLE}\nsource_profile = me\n[profile me]\n{aws.key.profile()}"
    )
    assert len(account.works() - {aws.key}) == 1
    assert [form["RoleArn"] for form in account.asked] == [ROLE]


@pytest.mark.parametrize("name", ["s3.role-arn", "client.assume-role.arn"])
def test_a_role_in_the_properties(aws, account, name):
    account.lake.variables |= aws.key.variables()
    account.lake.properties |= {name: ROLE, "client.assume-role.external-id": "ours", "s3.role-session-name": "nightly"}
    assert len(account.works() - {aws.key}) == 1
    assert [(form["RoleArn"], form["ExternalId"], form["RoleSessionName"]) for form in account.asked] == [
        (ROLE, "ours", "nightly")
    ]


def test_web_identity(account):
    account.lake.variables |= {"AWS_ROLE_ARN": ROLE, "AWS_WEB_IDENTITY_TOKEN_FILE": account.write("token", "a.b.c")}
    account.works()
    assert [form["WebIdentityToken"] for form in account.asked] == ["a.b.c"]


def sign_on(account, expires):
    settings = f"sso_account_id = 1\nsso_role_name = r\n[sso-session s]\nsso_region = {REGION}\nsso_start_url = u\n"
    account.write(".aws/config", f"[default]\nsso_session = s\n{settings}")
    token = json.dumps({"accessToken": "signed-on", "expiresAt": expires})
    account.write(f".aws/sso/cache/{sha1(b's').hexdigest()}.json", token)


def test_single_sign_on(account):
    sign_on(account, "2999-01-01T00:00:00Z")
    account.works()
    assert account.asked == ["signed-on"]
    sign_on(account, "2001-01-01T00:00:00Z")
    error = account.lake.refusal("SELECT * FROM t")
    assert "the profile 'default'" in error and "expired" in error and "signed-on" not in error


def test_a_process_and_a_container(aws, account):
    account.lake.variables["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = f"{aws.url}/container"
    assert len(account.works()) == 1
    key = aws.ring.issue(3600)
    file = account.write("keys.json", json.dumps({"Version": 1} | as_process_gives(key)))
    account.write(".aws/config", f"[default]\ncredential_process = cat {file}\n")
    assert account.works() == {key}


def test_a_role_that_expires_every_two_seconds_outlasts_a_statement(aws, account):
    account.lake.variables |= aws.key.variables()
    account.lake.run(CREATE)
    account.lake.properties["s3.role-arn"], account.seconds = ROLE, 2

    def slowly(request):
        reply = account.answer(request)
        time.sleep(0 if request.body.startswith(b"Action=") else 0.6)
        return reply

    aws.answer = slowly
    assert account.lake.run("DELETE FROM t WHERE id = 1") == [{"count": 1}]
    assert len(aws.ring.used - {aws.key}) >= 3


def test_keys_that_another_tool_has_replaced_are_read_again(aws, account):
    account.write(".aws/credentials", f"[default]\n{aws.key.profile()}")
    account.lake.run(CREATE)

    def replace_once(request):
        if request.method == "PUT" and aws.ring.keys.pop(aws.key.id, None):
            account.write(".aws/credentials", f"[default]\n{aws.ring.issue().profile()}")
        return aws.serve(request)

    aws.answer = replace_once
    account.lake.run("DELETE FROM t WHERE id = 1")
    assert aws.ring.refusals > 0 and account.lake.ids() == [0, 2]


@pytest.mark.parametrize("source", ["variables", "profile", "properties"])
@pytest.mark.parametrize("fault", ["InvalidAccessKeyId", "ExpiredToken"])
def test_a_refusal_says_which_credential_it_was(aws, account, source, fault):
    key = aws.ring.issue(-1) if fault == "ExpiredToken" else new_key(3600)
    account.write(".aws/credentials", f"[work]\n{key.profile()}")
    variables, properties, origin = {
        "variables": (key.variables(), {}, "the environment variable AWS_ACCESS_KEY_ID"),
        "profile": ({"AWS_PROFILE": "work"}, {}, "the profile 'work'"),
        "properties": ({}, key.properties(), "the catalog's properties"),
    }[source]
    account.lake.variables |= variables | {"RUST_LOG": "trace"}
    account.lake.properties |= properties
    error = account.lake.refusal("SELECT * FROM t")
    assert fault in error and f'ends in "{key.id[-4:]}", from {origin}' in error
    assert key.secret not in error and key.token not in error


def test_a_missing_credential(aws, account):
    error = account.lake.refusal("SELECT * FROM t")
    assert "no AWS credentials" in error and "AWS_ACCESS_KEY_ID" in error and "the profile 'default'" in error
    # Another identity must not stand in for a profile whose name is mistyped.
    account.write(".aws/credentials", f"[default]\n{aws.key.profile()}")
    account.lake.variables |= {"AWS_PROFILE": "wrok", "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{aws.url}/container"}
    assert "the profile 'wrok'" in account.lake.refusal("SELECT * FROM t")
    assert aws.requests == []


def test_a_role_that_is_denied(account):
    key = new_key(3600)
    account.lake.variables |= key.variables() | {"RUST_LOG": "trace"}
    account.lake.properties["s3.role-arn"] = ROLE
    error = account.lake.refusal("SELECT * FROM t")
    assert f"cannot assume the role {ROLE} with the keys from the environment" in error and "AccessDenied" in error
    assert key.secret not in error and key.token not in error
