import pytest
from processes import started

# About 5 MB, so that a scan has four partitions.
ROWS = """
    SELECT value AS id, (value * 7919) % 1009 AS a, (value * value) % 9973 AS b, md5(value::TEXT) AS note, 0 AS hits
    FROM range(250000)
"""
SMALL_FILES = "TBLPROPERTIES ('write.target-file-size-bytes' = '300000')"
SUMS = "SELECT count(*), count(DISTINCT id), sum(id * (a + 3 * b + 5 * hits + ascii(note))) FROM {}"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with started(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster
