"""Azure's stores, on Azurite, which checks keys and SAS tokens itself."""

import time
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import emulators
import pytest
from azure.storage.blob import ContainerClient, generate_account_sas
from lake import Lake, numbers
from rest_front import RestFront

ACCOUNT, KEY, WRONG = "lakeaccount", b64encode(b"the right key").decode(), b64encode(b"a wrong key").decode()
CREATE = f"CREATE TABLE t AS {numbers(0, 3)}"
CHANGES = ["DELETE FROM t WHERE id = 1", "OPTIMIZE t FULL", "VACUUM t RETAIN 0 HOURS"]


@pytest.fixture(scope="module")
def endpoint(azurite_program, tmp_path_factory):
    command, accounts = emulators.azurite_command(azurite_program), f"{ACCOUNT}:{KEY}"
    with emulators.serving(command, tmp_path_factory.mktemp("azurite"), AZURITE_ACCOUNTS=accounts) as url:
        yield f"{url}/{ACCOUNT}"


@pytest.fixture
def container(endpoint):
    client = ContainerClient(endpoint, f"c{uuid4().hex}", {"account_name": ACCOUNT, "account_key": KEY})
    client.create_container()
    return client


@pytest.fixture
def lake(container, tmp_path):
    warehouse = f"abfss://{container.container_name}@{ACCOUNT}.dfs.core.windows.net/lake"
    return Lake(tmp_path, {"type": "directory", "warehouse": warehouse})


def sas(seconds):
    return generate_account_sas(ACCOUNT, KEY, "sco", "rwdlc", datetime.now(UTC) + timedelta(seconds=seconds))


def data_files(container):
    return sum(name.endswith(".parquet") for name in container.list_blob_names())


@pytest.mark.parametrize("form", ["connection string", "PyIceberg's key", "Java's token", "variables"])
def test_a_directory_catalog(endpoint, container, lake, form):
    authority = {"adls.blob-storage-authority": endpoint.split("/")[2], "adls.blob-storage-scheme": "http"}
    host = f"{ACCOUNT}.dfs.core.windows.net"
    lake.properties |= {
        "connection string": {
            "adls.connection-string": f"AccountName={ACCOUNT};AccountKey={KEY};BlobEndpoint={endpoint};"
        },
        "PyIceberg's key": authority | {"adls.account-name": ACCOUNT, "adls.account-key": KEY},
        "Java's token": {f"adls.connection-string.{host}": endpoint, f"adls.sas-token.{host}": sas(600)},
        "variables": {},
    }[form]
    # The catalog's credential wins, of whatever kind it is.
    lake.variables = {
        "AZURE_STORAGE_ENDPOINT": endpoint,
        "AZURE_STORAGE_ACCOUNT_KEY": KEY if form == "variables" else WRONG,
    }
    lake.run(CREATE, *CHANGES)
    assert lake.ids() == [0, 2] and data_files(container) == 1


def test_vended_tokens_that_expire_outlast_a_statement(endpoint, container, lake, serve):
    def slowly(request):
        reply = request.send_to(endpoint)
        time.sleep(3 if request.path.endswith(".parquet") else 0)
        return reply

    store, front = serve(slowly), RestFront(lake.properties["warehouse"])
    front.delegation = lambda: {"config": {f"adls.sas-token.{ACCOUNT}.dfs.core.windows.net": sas(3)}}
    lake.properties = {"type": "rest", "uri": serve(front.answer).url}
    lake.variables = {"AZURE_STORAGE_ENDPOINT": f"{store.url}/{ACCOUNT}", "AZURE_STORAGE_ACCOUNT_KEY": WRONG}
    lake.run(CREATE)
    assert len({request.query["sig"] for request in store.requests}) >= 2 and data_files(container) == 1
    assert lake.ids() == [0, 1, 2]


def test_a_refusal_says_which_credential_it_was(endpoint, lake):
    lake.variables = {"AZURE_STORAGE_ENDPOINT": endpoint, "AZURE_STORAGE_ACCOUNT_KEY": WRONG, "RUST_LOG": "trace"}
    error = lake.refusal("SELECT * FROM t")
    assert "403" in error and "the variables AZURE_*" in error and WRONG not in error
    lake.properties["adls.sas-token"] = token = sas(-60)
    error = lake.refusal("SELECT * FROM t")
    assert "the SAS token from the catalog's properties" in error and token.split("sig=")[1][:12] not in error
