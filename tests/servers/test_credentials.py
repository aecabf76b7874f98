"""Signed requests, and errors that keep their secrets."""

import os
from urllib.parse import urlsplit

import psycopg
import pytest
from lake import numbered, select_numbered, shell
from signature_gate import REGION, SERVICE, signature_gate

CREATE = f"CREATE TABLE t AS {select_numbered(0, 3)}"
WRONG = "wrong-4f1c9a7e"


@pytest.fixture
def signed_lake(lake):
    with signature_gate() as uri:
        lake.properties |= {
            "uri": uri,
            "rest.sigv4-enabled": "true",
            "rest.signing-name": SERVICE,
            "rest.signing-region": REGION,
        }
        yield lake


@pytest.mark.parametrize("kind", ["rest"])
def test_sigv4(signed_lake):
    signed_lake.run(CREATE, "DELETE FROM t WHERE id = 1")
    signed_lake.expect(numbered([0, 2]))
    # An escape in the path is escaped again for the signature.
    assert "signature" not in signed_lake.refusal('SELECT * FROM "no such table"')
    signed_lake.run("DROP TABLE t PURGE")
    assert signed_lake.table_names() == []


@pytest.mark.parametrize("kind", ["rest"])
def test_sigv4_with_a_wrong_key(signed_lake):
    signed_lake.properties |= {"rest.access-key-id": "test", "rest.secret-access-key": WRONG}
    error = signed_lake.refusal(RUST_LOG="debug")
    assert "403" in error and WRONG not in error


def test_a_wrong_storage_key(lake):
    lake.run(CREATE)
    lake.properties["s3.secret-access-key"] = WRONG
    for statement in ("SELECT * FROM t", "INSERT INTO t VALUES (9, 'n9')"):
        error = lake.refusal(statement, RUST_LOG="debug")
        assert "403" in error and WRONG not in error
    assert lake.table().scan().to_arrow().num_rows == 3


@pytest.mark.usefixtures("s3")
def test_a_wrong_key_in_the_environment(tmp_path):
    result = shell(tmp_path, ["SELECT * FROM 's3://data/a.parquet'"], AWS_SECRET_ACCESS_KEY=WRONG, RUST_LOG="debug")
    assert result.returncode == 1 and "403" in result.stderr and WRONG not in result.stderr


@pytest.mark.parametrize("kind", ["postgres"])
def test_each_spelling_of_a_password(lake):
    lake.run(CREATE)
    url, original = urlsplit(lake.properties["uri"]), lake.properties
    place = f"{url.hostname}:{url.port}{url.path}"

    def spellings(password):
        yield {"uri": f"postgresql+psycopg2://{url.username}:{password}@{place}"}
        yield {"uri": f"jdbc:postgresql://{place}?user={url.username}&password={password}"}
        yield {"uri": f"jdbc:postgresql://{place}", "jdbc.user": url.username, "jdbc.password": password}

    for right, wrong in zip(spellings(url.password), spellings(WRONG), strict=True):
        lake.properties = original | right
        assert lake.run("SELECT count(*) AS n FROM t") == [{"n": 3}]
        lake.properties = original | wrong
        error = lake.refusal(RUST_LOG="debug")
        assert "password authentication failed" in error and WRONG not in error


def test_plans_and_logs_show_no_secret(lake):
    result = lake.shell(
        CREATE,
        "SHOW CREATE TABLE t",
        "EXPLAIN VERBOSE SELECT * FROM t",
        "EXPLAIN ANALYZE DELETE FROM t WHERE id = 1",
        "EXPLAIN VACUUM t",
        "SHOW ALL",
        RUST_LOG="debug",
    )
    assert result.returncode == 0, result.stderr
    for secret in (os.environ["AWS_SECRET_ACCESS_KEY"], urlsplit(os.environ["TEST_POSTGRES_URI"]).password):
        assert secret not in result.stdout + result.stderr


@pytest.mark.parametrize("kind", ["postgres"])
def test_jdbc_options(lake):
    url, own = urlsplit(lake.properties["uri"]), f"{lake.schema}_catalog"
    lake.run(CREATE)
    with psycopg.connect(lake.properties["uri"], autocommit=True) as database:
        database.execute(f"CREATE SCHEMA {own}")
        start = f"jdbc:postgresql://{url.hostname}:{url.port}{url.path}?user={url.username}&password={url.password}"
        lake.properties["uri"] = f"{start}&currentSchema={own}&ApplicationName=a&ssl=false&tcpKeepAlive=true"
        lake.run(f"CREATE SCHEMA {lake.schema}", f"CREATE TABLE u AS {select_numbered(0, 1)}")
        assert "not found" in lake.refusal("SELECT * FROM t")
        assert database.execute(f"SELECT table_name FROM {own}.iceberg_tables").fetchall() == [("u",)]
    lake.properties |= {"uri": start, "jdbc.currentSchema": own}
    assert lake.run("SELECT count(*) AS n FROM u") == [{"n": 1}]
    # The server has no TLS, and a connection without it must not do.
    for option, cause in [("ssl=true", "TLS"), ("sslmode=require", "TLS"), ("gssEncMode=require", "'gssEncMode'")]:
        lake.properties["uri"] = f"{start}&{option}"
        error = lake.refusal()
        assert cause in error and url.password not in error
