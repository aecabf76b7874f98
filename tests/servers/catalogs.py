"""The catalogs on the servers of with_servers.py, and how the shell reaches them."""

import os
import sys
from pathlib import Path

SERAC = os.environ.get("SERAC", str(Path(__file__).resolve().parents[2] / "target/debug/serac"))
SHARED_KINDS = ["rest", "sqlite", "postgres"]
KINDS = ["directory", *SHARED_KINDS]


def require_servers() -> None:
    # Without this, the clients would take the user's own AWS account.
    if "TEST_REST_URI" not in os.environ:
        sys.exit("Run this under tests/servers/with_servers.py.")


def s3_properties() -> dict[str, str]:
    require_servers()
    return {
        "s3.endpoint": os.environ["AWS_ENDPOINT_URL"],
        "s3.region": os.environ["AWS_REGION"],
        "s3.access-key-id": os.environ["AWS_ACCESS_KEY_ID"],
        "s3.secret-access-key": os.environ["AWS_SECRET_ACCESS_KEY"],
    }


def catalog_properties(kind: str, folder: Path) -> dict[str, str]:
    """PyIceberg takes the same ones."""
    on_s3 = s3_properties() | {"warehouse": f"s3://data/{kind}"}
    own = {
        "directory": {"type": "directory"},
        "rest": {"type": "rest", "uri": os.environ["TEST_REST_URI"], "warehouse": "s3://warehouse/"},
        "sqlite": {"type": "sql", "uri": f"sqlite:///{folder}/catalog.db"},
        "postgres": {"type": "sql", "uri": os.environ["TEST_POSTGRES_URI"]},
    }
    return on_s3 | own[kind]


def connect(properties: dict[str, str], schema: str) -> list[str]:
    """The statements that attach the catalog as `lake`, and make its schema the default."""
    pairs = ", ".join(f"'{key}' = '{value}'" for key, value in properties.items())
    return [
        f"CREATE CATALOG lake WITH ({pairs})",
        "SET datafusion.catalog.default_catalog = 'lake'",
        f"SET datafusion.catalog.default_schema = '{schema}'",
    ]
