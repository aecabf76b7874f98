from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("lake")

import emulators  # noqa: E402
from aws import Aws  # noqa: E402
from lake import REGION, Lake  # noqa: E402
from proxy import proxy  # noqa: E402


@pytest.fixture(scope="session")
def azurite_program():
    return emulators.install_azurite()


# After the installation, which needs the user's own settings for npm.
@pytest.fixture(scope="session", autouse=True)
def isolation(azurite_program, tmp_path_factory):
    emulators.isolate(tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def moto(tmp_path_factory):
    with emulators.serving(emulators.moto_command(), tmp_path_factory.mktemp("moto")) as url:
        yield url


@pytest.fixture
def serve():
    """Starts a server that answers with a function, for the length of the test."""
    with ExitStack() as stack:
        yield lambda answer: stack.enter_context(proxy(answer))


@pytest.fixture
def aws(moto, serve):
    aws = Aws(moto)
    server = serve(lambda request: aws.answer(request))
    aws.url, aws.requests = server.url, server.requests
    return aws


@pytest.fixture
def directory(aws, tmp_path):
    return Lake(tmp_path, {"type": "directory", "warehouse": f"s3://{aws.bucket}/lake"} | aws.s3_properties())


@pytest.fixture
def glue(aws, tmp_path):
    """PyIceberg takes the same properties."""
    own = {"type": "glue", "warehouse": f"s3://{aws.bucket}/lake", "glue.endpoint": aws.url, "s3.endpoint": aws.url}
    lake = Lake(tmp_path, own | {"client.region": REGION} | aws.key.properties("client"), schema=aws.bucket)
    lake.run(f"CREATE SCHEMA {lake.schema}")
    return lake
