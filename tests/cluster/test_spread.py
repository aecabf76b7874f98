"""Tables with several partitions' worth of rows, on the cluster and in one process."""

import socket
from dataclasses import replace

import pytest
from conftest import ROWS, SMALL_FILES, SUMS
from processes import Cluster, Shell

SCORE = "SELECT avg(expected_scan_fraction) FROM clustering_report('{}')"
SNAPSHOTS = 'SELECT count(*) FROM "{}$snapshots"'
CHANGES = [
    "DELETE FROM {} WHERE a % 10 = 3",
    "UPDATE {} SET hits = hits + 1, a = a + id % 2 WHERE b % 7 = 0",
    """MERGE INTO {} t USING (SELECT * REPLACE (2 * id AS id) FROM source WHERE b % 5 = 0) s ON t.id = s.id
       WHEN MATCHED AND s.a < 100 THEN DELETE WHEN MATCHED THEN UPDATE SET hits = s.a WHEN NOT MATCHED THEN INSERT *""",
]
QUERIES = [
    "SELECT count(*), sum(s.a) FROM source s LEFT JOIN source t ON s.id = 2 * t.id WHERE t.id IS NULL",
    "SELECT count(*), count(s.id), count(t.id) FROM source s FULL JOIN source t ON s.id = t.id + 1000",
    "SELECT count(*) FROM source WHERE a NOT IN (SELECT b FROM source WHERE id < 500)",
    """SELECT count(*), count(t.id) FROM (SELECT id FROM source WHERE id < 5) s
       LEFT JOIN source t ON t.id BETWEEN 100000 * s.id AND 100000 * s.id + 2""",
    "SELECT sum(id) FROM (SELECT id FROM source ORDER BY b DESC, id LIMIT 100 OFFSET 7)",
    "SELECT count(*) FROM (SELECT id FROM source LIMIT 70000) s JOIN source USING (id)",
    "SELECT sum(id * place) FROM (SELECT id, row_number() OVER (PARTITION BY a ORDER BY b, id) AS place FROM source)",
    "SELECT count(*), sum(a) FROM (SELECT a FROM source WHERE b = 1 UNION ALL SELECT max(b) FROM source GROUP BY a)",
    "SELECT count(*) FROM source WHERE a > (SELECT avg(a) FROM source)",
    "SELECT sum(id * part) FROM (SELECT id, range_partition_id(a, 7) AS part FROM source)",
    "SELECT sum(key) FROM (SELECT hilbert_cluster_key(64, a, b) AS key FROM source)",
    "SELECT range_bounds(key_statistics('map', b), 5)[2] FROM source",
    "SELECT count(DISTINCT _partition), sum(id) FROM repartition_by_range('source', 5, 'a')",
]


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    shell = Shell(tmp_path_factory.mktemp("warehouse"))
    shell.run(f"CREATE TABLE source {SMALL_FILES} AS {ROWS}")
    return shell


@pytest.fixture
def remote(local, cluster):
    return replace(local, cluster=cluster)


@pytest.mark.parametrize("query", QUERIES)
def test_query(local, remote, cluster, query):
    with cluster.all_working("scan"):
        assert remote.run(query) == local.run(query)


def test_clustering_is_as_good_as_in_one_process(local, remote, cluster):
    local.run(f"CREATE TABLE here CLUSTER BY (a, b) {SMALL_FILES} AS SELECT * FROM source")
    with cluster.all_working("scan", "sample", "route", "write ranges"):
        remote.run(f"CREATE TABLE created CLUSTER BY (a, b) {SMALL_FILES} AS SELECT * FROM source")
    with cluster.all_working("write rows"):
        remote.run(f"CREATE TABLE optimized {SMALL_FILES} AS SELECT * FROM source")
    with cluster.all_working("scan", "sample", "route", "write ranges"):
        remote.run("ALTER TABLE optimized CLUSTER BY (a, b)", "OPTIMIZE optimized FULL")
    for table, snapshots in [("created", "1"), ("optimized", "2")]:
        assert local.run(SUMS.format(table)) == local.run(SUMS.format("source"))
        assert local.run(SNAPSHOTS.format(table)) == snapshots
        score, local_score = (float(local.run(SCORE.format(name))) for name in (table, "here"))
        print(f"{table}: {score:.4f}, in one process: {local_score:.4f}")
        assert score == pytest.approx(local_score, rel=0.05)
    assert not list(local.warehouse.rglob("staging-*"))


def test_rows_that_cannot_be_read_twice_are_written_once(local, remote):
    remote.run(f"CREATE TABLE dealt CLUSTER BY (luck) {SMALL_FILES} AS SELECT *, random() AS luck FROM source")
    assert local.run(SUMS.format("dealt")) == local.run(SUMS.format("source"))


@pytest.mark.parametrize(("mode", "version"), [("copy-on-write", 2), ("merge-on-read", 2), ("auto", 3)])
def test_changes(local, remote, cluster, mode, version):
    here, there = (f"{place}_{mode.replace('-', '_')}" for place in ("here", "there"))
    for table in (here, there):
        properties = f"'serac.row-level.mode' = '{mode}', 'format-version' = '{version}'"
        local.run(
            f"CREATE TABLE {table} {SMALL_FILES} AS SELECT * FROM source",
            f"ALTER TABLE {table} SET TBLPROPERTIES ({properties})",
        )
    for change in CHANGES:
        with cluster.all_working("scan", "edit files"):
            assert remote.run(change.format(there)) == local.run(change.format(here))
    assert remote.run(SUMS.format(there)) == local.run(SUMS.format(here))
    assert local.run(SNAPSHOTS.format(there)) == str(1 + len(CHANGES))


def test_an_executors_error_reaches_the_client_as_a_sentence(local, remote):
    before = local.run(SUMS.format("source"))
    with pytest.raises(RuntimeError, match="^Error: .*Divide by zero error\n"):
        remote.run("UPDATE source SET hits = 1 / (id - 200000)")
    assert local.run(SUMS.format("source")) == before


def test_files_that_the_client_cannot_see_are_not_committed(local, remote):
    # To each process, this path is its own folder.
    private = "TBLPROPERTIES ('write.data.path' = '/proc/self/cwd/private')"
    local.run(f"CREATE TABLE astray (id BIGINT) {private}")
    with pytest.raises(RuntimeError, match="all must share the table's storage"):
        remote.run("INSERT INTO astray SELECT max(id) FROM source")
    assert local.run(SNAPSHOTS.format("astray")) == "0"


def test_a_plan_shows_where_its_parts_run(remote):
    merge = "MERGE INTO source USING (VALUES (1), (2)) AS s (id) ON source.id = s.id WHEN MATCHED THEN DELETE"
    with remote.start(f"EXPLAIN FORMAT indent {merge}") as shell:
        plan = shell.communicate()[0]
    assert plan.index("MergeExec") < plan.index("BallistaExec") < plan.index("ClientInputExec")


@pytest.mark.parametrize(
    ("url", "message"),
    [("localhost:50050", "is written df://HOST:PORT"), ("df://127.0.0.1:{closed}", "cannot reach the scheduler at")],
)
def test_a_wrong_address_is_named(local, url, message):
    with socket.socket() as unused:
        # Bound but not listening, so that it refuses.
        unused.bind(("127.0.0.1", 0))
        astray = Cluster(url.format(closed=unused.getsockname()[1]), [])
        with pytest.raises(RuntimeError, match=message):
            replace(local, cluster=astray).run("SELECT sum(a) FROM source")
