import os

import boto3
import pytest
from catalogs import KINDS, require_servers

pytest.register_assert_rewrite("lake")

from lake import Lake  # noqa: E402


@pytest.fixture(scope="session")
def s3():
    require_servers()
    return boto3.client(
        "s3",
        endpoint_url=os.environ["AWS_ENDPOINT_URL"],
        aws_access_key_id=os.environ["AWS_ACCESS_KEY_ID"],
        aws_secret_access_key=os.environ["AWS_SECRET_ACCESS_KEY"],
    )


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def lake(kind, tmp_path, s3):
    lake = Lake(kind, tmp_path, s3)
    lake.run(f"CREATE SCHEMA {lake.schema}")
    return lake
