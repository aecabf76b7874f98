"""A change feed whose loader is killed, the changes of PyIceberg's commits, and files that PyArrow wrote."""

import subprocess
import time
from datetime import date
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from engines import COW, MOR, SERAC, bag, properties
from test_foreign_tables import create_with_pyiceberg, take_over

EVENTS, BATCHES, KEYS, NEW_COLUMN_FROM = 100_000, 8, 15_000, 4
# An event wins by its `seq`, whenever it arrives. So a deleted key stays as a row with `gone`.
LOAD = """
SET serac.writer_id = 'feed'; SET serac.writer_version = {number};
BEGIN;
MERGE WITH SCHEMA EVOLUTION INTO t USING (
  SELECT * FROM '{file}' QUALIFY row_number() OVER (PARTITION BY id ORDER BY seq DESC) = 1
) s ON t.id = s.id WHEN MATCHED AND s.seq > t.seq THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *;
MERGE INTO t USING (SELECT -1 AS id) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET amount = t.amount + 1;
COMMIT;
"""
# Its version is the sequence number of the snapshot that it has reached.
FOLLOW = """
SET serac.writer_id = 'mirror'; SET serac.writer_version = {sequence};
MERGE WITH SCHEMA EVOLUTION INTO mirror USING (
  SELECT * FROM table_changes('t', {start}, {end})
  QUALIFY row_number() OVER (
    PARTITION BY id ORDER BY _change_ordinal DESC, _change_type IN ('insert', 'update_postimage') DESC) = 1
) s ON mirror.id = s.id
WHEN MATCHED AND s._change_type = 'delete' THEN DELETE
WHEN MATCHED THEN UPDATE SET {assignments}
WHEN NOT MATCHED AND s._change_type <> 'delete' THEN INSERT ({columns}) VALUES ({values});
"""


def write_batches(folder, random):
    """A tenth of the events come twice, and a fifth come late."""
    events = [
        {"id": random.randrange(KEYS), "seq": seq, "amount": random.randrange(1000), "gone": random.random() < 0.1}
        for seq in range(EVENTS)
    ]
    batches = [[] for _ in range(BATCHES)]
    for event in events:
        due = event["seq"] * BATCHES // EVENTS
        event["note"] = f"n{event['seq']}" if due >= NEW_COLUMN_FROM else None
        batches[random.randrange(due, BATCHES) if random.random() < 0.2 else due].append(event)
        if random.random() < 0.1:
            batches[random.randrange(due, BATCHES)].append(event)
    for number, batch in enumerate(batches):
        rows = pa.Table.from_pylist(batch)
        pq.write_table(rows if number >= NEW_COLUMN_FROM else rows.drop_columns("note"), folder / f"{number}.parquet")
    return batches


def truth(batches):
    """The row with id -1 counts the batches, which shows one that is applied twice."""
    latest = {event["id"]: event for event in sorted(sum(batches, []), key=lambda event: event["seq"])}
    return [(-1, 0, len(batches), False, None), *(tuple(event.values()) for event in latest.values())]


class Killer:
    def __init__(self, lake, random):
        self.lake, self.random, self.seconds, self.kills = lake, random, 1.0, 0

    def run(self, script):
        """Kills the script once or twice at a random time, and then runs it to its end."""
        for _ in range(self.random.randint(1, 2)):
            command = [SERAC, "-w", self.lake.warehouse, "-q", "-c", script]
            with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
                try:
                    assert process.wait(self.random.uniform(0.2, 1.1) * self.seconds) == 0
                except subprocess.TimeoutExpired:
                    process.kill()
                    self.kills += 1
        started = time.monotonic()
        # A replay returns at once, and says nothing of how long a load takes.
        if any(row.get("count") for row in self.lake.run(script)):
            self.seconds = time.monotonic() - started


def follow(lake, killer):
    snapshots = {row["sequence_number"]: row["snapshot_id"] for row in sequence_numbers(lake)}
    reached = [row["version"] for row in lake.run('SELECT * FROM "mirror$writers"')]
    names = lake.table().schema().column_names
    killer.run(
        FOLLOW.format(
            sequence=max(snapshots),
            start=snapshots[reached[0]] if reached else "NULL",
            end=snapshots[max(snapshots)],
            assignments=", ".join(f"{name} = s.{name}" for name in names),
            columns=", ".join(names),
            values=", ".join(f"s.{name}" for name in names),
        )
    )


def sequence_numbers(lake):
    return [
        {"sequence_number": own.sequence_number, "snapshot_id": own.snapshot_id} for own in lake.table().snapshots()
    ]


@pytest.mark.parametrize(("version", "mode"), [(2, COW), (3, MOR)])
def test_a_feed_that_is_killed_and_replayed(lake, version, mode):
    random = Random(version)
    batches, loader, follower = write_batches(lake.folder, random), Killer(lake, random), Killer(lake, random)
    columns = "(id BIGINT, seq BIGINT, amount BIGINT, gone BOOLEAN)"
    lake.run(
        *(f"CREATE TABLE {name} {columns} {properties(version, mode)}" for name in ("t", "mirror")),
        "INSERT INTO t VALUES (-1, 0, 0, false)",
    )

    def load(number):
        return LOAD.format(number=number, file=lake.folder / f"{number}.parquet")

    for number in range(BATCHES):
        if number == BATCHES - 1:
            lake.run("OPTIMIZE t FULL", "ALTER TABLE t CREATE TAG before_last")
        loader.run(load(number))
        lake.run(load(random.randint(0, number)))
        if number % 2:
            follow(lake, follower)
    assert loader.kills > 0 and follower.kills > 0
    lake.expect(truth(batches))
    assert bag(tuple(map(row.get, lake.table().schema().column_names)) for row in lake.run("FROM mirror")) == bag(
        truth(batches)
    )

    lake.run("RESTORE TABLE t TO VERSION AS OF 'before_last'")
    lake.expect(truth(batches[:-1]), readers=["duckdb"])
    lake.run(load(BATCHES - 1))
    lake.expect(truth(batches), readers=["duckdb"])


def test_changes_of_pyicebergs_commits(lake):
    def rows(*pairs):
        return pa.table({"id": [id for id, _ in pairs], "name": [name for _, name in pairs]})

    table = create_with_pyiceberg(lake, rows((0, "")).schema)
    table.append(rows((1, "a"), (2, "b"), (3, "c")))
    first = table.current_snapshot().snapshot_id
    table.delete("id = 1")
    table.upsert(rows((2, "B"), (4, "d")), join_cols=["id"])
    table.overwrite(rows((5, "e")), "id = 4")
    take_over(lake, table)
    changes = lake.run(f"SELECT id, name, _change_type FROM table_changes('t', {first}) ORDER BY _change_ordinal")
    assert [" ".join(map(str, row.values())) for row in changes] == [
        *("1 a delete", "2 b delete", "2 B insert", "4 d insert", "4 d delete", "5 e insert")
    ]


@pytest.mark.parametrize("version", [2, 3])
def test_others_read_added_files(lake, version):
    rows = pa.table(
        {
            "id": range(6),
            "tags": [[str(id)] * (id % 3) for id in range(6)],
            "place": [{"city": f"c{id}", "zip": id} for id in range(6)],
            "day": [date(2026, 1, 1 + id % 2) for id in range(6)],
            "shop": ["a/b=c", "é ü", None] * 2,
        }
    )
    export = lake.folder / "export"
    pq.write_to_dataset(rows, export, partition_cols=["day", "shop"])
    create = f"CREATE TABLE t PARTITIONED BY (day, shop) {properties(version, MOR)} AS SELECT * FROM '{export}' LIMIT 0"
    assert lake.run(create, f"CALL system.add_files('t', '{export}')")[-1]["added_files_count"] == 6
    lake.expect(rows)
    lake.run("DELETE FROM t WHERE id = 4")
    lake.expect(rows.take([0, 2]), "day = '2026-01-01'")
    assert "already" in lake.refusal(f"CALL system.add_files('t', '{export}')")
