"""Tables that a streaming job changes by equality deletes."""

import json
import random
import subprocess
import time
from dataclasses import dataclass

import pytest
from engines import SERAC
from pyiceberg.catalog import load_catalog
from stream_writer import StreamWriter


@dataclass
class Shared:
    properties: dict
    duck: object

    def start(self, *statements, options=()):
        pairs = ", ".join(f"'{key}' = '{value}'" for key, value in self.properties.items())
        script = [f"CREATE CATALOG lake WITH ({pairs})", "SET datafusion.catalog.default_catalog = 'lake'", *statements]
        command = [SERAC, "-q", "--format", "nd-json", *options, "-c", ";".join(script)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def run(self, *statements, options=()):
        return finished(self.start(*statements, options=options))

    def create(self, *selects):
        inserts = [f"INSERT INTO t {select}" for select in selects]
        self.run("CREATE SCHEMA public", "CREATE TABLE t (id BIGINT, n BIGINT)", *inserts)
        return StreamWriter(load_catalog("lake", **self.properties).load_table("public.t"))

    def expect(self, writer, model, options=(), asks_duckdb=True):
        digest = "SELECT count(*) AS rows, sum(id) AS ids, sum(n) AS ns, sum(id * n) AS products FROM "
        products = sum(key * n for key, n in model.items() if key is not None)
        expected = (len(model), sum(filter(None, model)), sum(model.values()), products)
        assert tuple(self.run(f"{digest} t", options=options)[0].values()) == expected, "Serac"
        file = writer.table.refresh().metadata_location
        if asks_duckdb:
            assert self.duck.sql(f"{digest} iceberg_scan('{file}')").fetchone() == expected, "DuckDB"


def finished(process):
    out, error = process.communicate(timeout=300)
    assert process.returncode == 0, error
    return [json.loads(line) for line in out.splitlines()]


@pytest.fixture
def shared(lake):
    return Shared({"type": "sql", "uri": f"sqlite:///{lake.folder}/c.db", "warehouse": str(lake.warehouse)}, lake.duck)


def zeros(start, stop):
    return f"SELECT value, 0 FROM range({start}, {stop})"


def test_optimize_finishes_beside_a_stream_of_upserts(shared):
    rows, rng = 900_000, random.Random(1)
    writer, model = (
        shared.create(*(zeros(n, n + rows // 3) for n in range(0, rows, rows // 3))),
        dict.fromkeys(range(rows), 0),
    )
    shared.run(
        "ALTER TABLE t CLUSTER BY (id, n)", "ALTER TABLE t SET TBLPROPERTIES ('commit.retry.num-retries' = '20')"
    )
    process, value = shared.start("SET serac.conflict_reruns = 0", "OPTIMIZE t FULL"), 0
    while process.poll() is None:
        ids, value = rng.sample(range(rows), 20), value + 1
        writer.upsert(ids, value)
        model |= dict.fromkeys(ids, value)
        time.sleep(0.3)
    assert finished(process)[0]["files_removed"] >= 3
    table = writer.table.refresh()
    # Another may merge the manifests that the stream has left.
    [compaction] = [own for own in table.snapshots() if "deleted-data-files" in own.summary.additional_properties]
    entries = [
        entry for manifest in compaction.manifests(table.io) for entry in manifest.fetch_manifest_entry(table.io)
    ]
    added = [entry for entry in entries if entry.snapshot_id == compaction.snapshot_id]
    assert added and all(entry.sequence_number < entry.file_sequence_number - 1 for entry in added)
    shared.expect(writer, model)
    shared.run("OPTIMIZE t")
    shared.expect(writer, model)
    assert shared.run('SELECT DISTINCT content FROM "t$files"') == [{"content": 0}]


def test_equality_deletes_are_pruned_by_their_bounds(shared):
    writer = shared.create(zeros(0, 10), zeros(10, 20), "VALUES (NULL, 0), (20, 0)")
    writer.commit([], [writer.keys([9]), writer.keys([50, 60]), writer.keys([None, 70])])
    shared.expect(writer, dict.fromkeys([*range(9), *range(10, 21)], 0))
    for condition, count in [("id < 10", 1), ("id BETWEEN 10 AND 19", 0), ("id = 20", 1)]:
        assert f"delete_files={count}" in str(shared.run(f"EXPLAIN SELECT * FROM t WHERE {condition}")), condition


def test_more_deleted_keys_than_fit_in_memory(shared):
    rows, small = 600_000, ("-m", "32M")
    writer = shared.create(zeros(0, rows // 2), zeros(rows // 2, rows), "VALUES (NULL, 0)")
    writer.commit([], [writer.keys([None, *(key for key in range(rows) if key % 6)])])
    again = list(range(1, rows, 1000))
    writer.upsert(again, 5)
    model = dict.fromkeys(range(0, rows, 6), 0) | dict.fromkeys(again, 5)
    # It does not get through so many keys.
    shared.expect(writer, model, small, asks_duckdb=False)
    assert shared.run("UPDATE t SET n = 7 WHERE id IN (5, 6, 1001)", options=small) == [{"count": 2}]
    shared.expect(writer, model | {6: 7, 1001: 7}, asks_duckdb=False)
