import itertools
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest
from pyspark.sql import SparkSession

pytest.register_assert_rewrite("shared_table")

from shared_table import SharedTable  # noqa: E402

TABLE_NUMBERS = itertools.count()
CATALOG = {
    "": "org.apache.iceberg.spark.SparkCatalog",
    ".type": "hadoop",
    ".default-namespace": "public",
    # Serac commits behind Spark's back.
    ".cache-enabled": "false",
}
# For small tables on one core, starting up and compiling cost more than running.
QUICK = {
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=256m"
    " -Duser.timezone=UTC",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.shuffle.partitions": "1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}
EXACT_TIMES = {
    "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.session.timeZone": "UTC",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--all", action="store_true", help="also run the cases marked slow")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "slow: runs only with --all")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not config.getoption("--all"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


@pytest.fixture(scope="session")
def warehouse(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("warehouse")


@pytest.fixture(scope="session")
def spark(warehouse: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[SparkSession]:
    home = Path(sys.prefix)
    if (home / "java").exists():
        os.environ["JAVA_HOME"] = str(home / "java")
    os.environ.pop("SPARK_HOME", None)
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="localhost", PYSPARK_PYTHON=sys.executable)
    catalog = CATALOG | {".warehouse": str(warehouse)}
    settings = {
        **QUICK,
        **EXACT_TIMES,
        **{f"spark.sql.catalog.lake{key}": value for key, value in catalog.items()},
        "spark.driver.extraClassPath": str(home / "jars/*"),
        "spark.driver.memory": "2g",
        "spark.master": "local[1]",
        "spark.sql.defaultCatalog": "lake",
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.iceberg.executor-cache.enabled": "false",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("unused")),
    }
    session = SparkSession.builder.config(map=settings).getOrCreate()
    session.sparkContext.setLogLevel("OFF")
    yield session
    session.stop()


@pytest.fixture
def t(spark: SparkSession, warehouse: Path, tmp_path: Path) -> SharedTable:
    """A table that is yet to be created."""
    return SharedTable(f"t{next(TABLE_NUMBERS)}", spark, warehouse, tmp_path)
