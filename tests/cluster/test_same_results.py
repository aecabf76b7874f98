"""The Rust tests again, with every session on the cluster."""

import os
import re
import subprocess

import pytest

FIXTURES_WITH_DELETES = ["v2_equality_deletes", "v2_position_deletes", "v3_deletion_vectors", "v3_upgraded_from_v2"]


def run_rust_tests(cluster, *arguments):
    environment = os.environ | {"SERAC_TEST_SCHEDULER": cluster.url}
    result = subprocess.run([os.environ["SERAC_TESTS"], *arguments], env=environment, capture_output=True, text=True)
    assert re.search(r"test result: ok\. [1-9]\d* passed", result.stdout), result.stdout + result.stderr


def test_sql_files(cluster):
    with cluster.all_working("scan", "edit files", "write ranges"):
        # They mostly wait for the executors' next poll.
        run_rust_tests(cluster, "sql_tests::", "--test-threads=5")


@pytest.mark.parametrize(
    "tests", [*(f"every_table::{name}" for name in FIXTURES_WITH_DELETES), "fixtures::equality_deletes::", "combined::"]
)
def test_tables_that_spark_wrote(cluster, tests):
    # They all use one bucket.
    with cluster.all_working(""):
        run_rust_tests(cluster, tests, "--test-threads=1")


def test_random_statements(cluster):
    with cluster.all_working("edit files"):
        run_rust_tests(cluster, "model::")


def test_range_ids_and_merged_statistics(cluster):
    with cluster.all_working("scan"):
        run_rust_tests(cluster, "range_model::")
