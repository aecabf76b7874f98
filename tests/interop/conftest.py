import pytest

pytest.register_assert_rewrite("engines")

from engines import Lake, connect_duckdb  # noqa: E402


@pytest.fixture(scope="session")
def duck():
    return connect_duckdb()


@pytest.fixture
def lake(tmp_path, duck):
    return Lake(tmp_path, duck)
