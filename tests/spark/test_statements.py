"""Every type through every statement, and the two engines in turns."""

import os
import time
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from samples import FLAT, NESTED, Column
from shared_table import AUTO, COW, MOR, SMALL_PAGES, assert_same_rows

VACUUM = "VACUUM $t RETAIN 0 HOURS ORPHANS OLDER THAN 0 HOURS"


def formats(*quick, versions=(2, 3)):
    """Each format version in each mode. All but `quick` are slow."""
    pairs = [(version, mode) for version in versions for mode in (COW, MOR, AUTO) if version > 1 or mode == COW]
    cases = [pytest.param(*pair, marks=[] if pair in quick else pytest.mark.slow) for pair in pairs]
    return pytest.mark.parametrize(("version", "mode"), cases)


@formats((3, MOR), versions=(1, 2, 3))
def test_every_type(t, version, mode):
    t.create(FLAT | NESTED, version, mode, "CLUSTER BY (i32, txt)" if mode == AUTO else "", SMALL_PAGES)
    t.check()
    t.insert(t.serac, range(400))
    t.insert(t.serac, range(400, 800))
    t.update(t.serac, every=700)
    t.check()
    t.delete(t.serac, every=7)
    t.merge(t.serac, range(650, 900), shift=11)
    t.check()
    t.check_filters([*FLAT, "point.x", "point.tag.word"])
    t.merge(t.spark, range(750, 950), shift=23)
    t.check()
    t.update(t.serac, every=5)
    t.serac("OPTIMIZE $t FULL ZORDER BY (dt, dec9)")
    t.check()
    t.insert(t.serac, range(12), overwrite=True)
    t.check()
    t.serac("TRUNCATE $t")
    t.model.clear()
    t.check()


@formats((2, AUTO), versions=(1, 2, 3))
def test_evolution_and_history(t, version, mode):
    names = ["i32", "i64", "f32", "dec9", "kind", "point"]
    t.create({name: (FLAT | NESTED)[name] for name in names}, version, mode, properties=SMALL_PAGES)
    t.insert(t.serac, range(300))
    t.delete(t.serac, every=9)
    tagged = dict(t.model)
    for alteration in (
        "CREATE TAG early",
        "ALTER COLUMN i32 TYPE BIGINT",
        "ALTER COLUMN f32 TYPE DOUBLE",
        "ALTER COLUMN dec9 TYPE DECIMAL(25, 2)",
        "ALTER COLUMN point.x TYPE BIGINT",
        "RENAME COLUMN kind TO grain",
        "DROP COLUMN i64",
        "ADD COLUMN i64 STRING FIRST, point.tag.since DATE",
        "ADD PARTITION FIELD grain",
    ):
        t.serac(f"ALTER TABLE $t {alteration}")
    t.serac("UPDATE $t SET i64 = 'again', i32 = id * 10000000000 WHERE id >= 280")
    for id, row in tagged.items():
        changed = {"i64": "again", "i32": id * 10**10} if id >= 280 else {"i64": None}
        t.model[id] = row | {"kind": None, "grain": row["kind"]} | changed
    t.check()
    t.check_filters(["i32", "i64", "f32", "dec9", "grain", "point.x"])
    t.update(t.spark, every=6)
    t.serac("OPTIMIZE $t FULL")
    t.check()
    t.check_metadata_tables()
    assert_same_rows(t.spark_values("SELECT * FROM $t VERSION AS OF 'early'"), tagged.values(), "the tag")

    t.serac("ALTER TABLE $t DROP PARTITION FIELD grain; RESTORE $t TO VERSION AS OF 'early'")
    t.model = tagged
    t.check()
    t.delete(t.serac, every=4)
    t.serac(f"ALTER TABLE $t DROP TAG early; {VACUUM}")
    t.check_metadata_tables()
    t.delete(t.spark, every=5)
    t.check()


def assert_no_orphans(t):
    # Java leaves the files of the last three days alone.
    long_ago = time.time() - 7 * 24 * 3600
    for path in t.folder.rglob("*"):
        os.utime(path, (long_ago, long_ago))
    assert t.call("remove_orphan_files", "dry_run => true") == []


class Lineage:
    """A row keeps its id for life, and its sequence number until it changes. Both engines must say so."""

    QUERY = "SELECT id, _row_id, _last_updated_sequence_number AS updated FROM $t ORDER BY id"

    def __init__(self, t):
        self.t, self.known, self.rows = t, {}, {}

    def check(self):
        found = self.t.serac(self.QUERY)
        assert self.t.spark(self.QUERY) == found
        assert len({row["_row_id"] for row in found} - {None}) == len(found)
        for row in found:
            if old := self.known.get(row["id"]):
                assert row["_row_id"] == old["_row_id"]
                assert (row["updated"] > old["updated"]) == (self.t.model[row["id"]] is not self.rows[row["id"]])
        self.known, self.rows = {row["id"]: row for row in found}, dict(self.t.model)


@formats((3, MOR))
def test_turns(t, version, mode):
    everything = "options => map('rewrite-all', 'true')"
    upkeep = [
        lambda: assert_no_orphans(t),
        lambda: t.call("rewrite_position_delete_files", everything),
        lambda: t.serac("OPTIMIZE $t FULL WHERE kind = 'ice'"),
        lambda: t.call("rewrite_data_files", everything),
        lambda: t.call("expire_snapshots", "older_than => TIMESTAMP '2200-01-01'", "retain_last => 2"),
        lambda: (t.call("compute_table_stats"), t.call("compute_partition_stats")),
        lambda: (t.serac(VACUUM), assert_no_orphans(t)),
    ]
    if version < 3:
        # In v3, Java 1.10 gives the rows new ids when it does this, also in its own tables.
        upkeep.insert(2, lambda: t.call("rewrite_manifests"))
    t.create({"kind": FLAT["kind"]}, version, mode, "PARTITIONED BY (kind)")
    t.insert(t.serac, range(200))
    lineage = Lineage(t)
    for turn, work in enumerate(upkeep):
        for step, engine in enumerate((t.serac, t.spark), start=2 * turn):
            match step % 3:
                case 0:
                    t.delete(engine, every=11 + step)
                case 1:
                    t.update(engine, every=5 + step)
                case 2:
                    t.merge(engine, range(step, 260, 7), shift=step)
            if version == 3:
                lineage.check()
        work()
        t.check()
    if version == 3:
        lineage.check()
    t.check_metadata_tables()


def test_upgrade_keeps_the_files_of_each_version(t):
    t.create({"kind": FLAT["kind"]}, 1, AUTO, "PARTITIONED BY (kind, bucket(2, id))")
    t.insert(t.serac, range(150))
    t.serac("ALTER TABLE $t DROP PARTITION FIELD kind")
    for version in (1, 2, 3):
        t.serac(f"ALTER TABLE $t SET TBLPROPERTIES ('format-version' = '{version}')")
        t.delete(t.serac, every=10 + version)
        t.update(t.serac, every=20 + version)
        t.check()
        t.delete(t.spark, every=40 + version)
        t.check()
    t.check_metadata_tables()


@pytest.mark.parametrize("version", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_changelog(t, version):
    """Java derives no changes from delete files."""
    t.create({}, version, COW)
    t.insert(t.serac, range(3))
    t.update(t.serac, every=10)
    t.insert(t.serac, [3])
    t.serac("OPTIMIZE $t FULL")
    t.delete(t.serac, every=10)
    t.call("create_changelog_view", "changelog_view => 'changes'", "identifier_columns => array('id')")
    changes = t.spark("SELECT _change_type, id, n FROM changes ORDER BY _change_ordinal, id, n")
    assert [tuple(change.values()) for change in changes] == [
        *(("INSERT", id, 0) for id in range(3)),
        ("UPDATE_BEFORE", 2, 0),
        ("UPDATE_AFTER", 2, 1),
        ("INSERT", 3, 0),
        ("DELETE", 1, 0),
    ]


def test_defaults(t):
    defaults = {
        "BOOLEAN DEFAULT false": False,
        "INT NOT NULL DEFAULT -7": -7,
        "BIGINT DEFAULT 9007199254740993": 2**53 + 1,
        "FLOAT DEFAULT 2": 2.0,
        "DOUBLE DEFAULT 1e-300": 1e-300,
        "DECIMAL(9, 3) DEFAULT -0.5": Decimal("-0.5"),
        "DECIMAL(38, 12) DEFAULT 0": Decimal(0),
        "DATE DEFAULT '1900-02-28'": date(1900, 2, 28),
        "TIMESTAMP DEFAULT '2031-05-06 07:08:00'": datetime(2031, 5, 6, 7, 8),
        "TIMESTAMPTZ DEFAULT '2031-05-06 07:08:09.000001-03:00'": datetime(2031, 5, 6, 10, 8, 9, 1, UTC),
        "STRING DEFAULT 'névé'": "névé",
        "BINARY DEFAULT X'80ab'": b"\x80\xab",
    }
    # Java 1.10 cannot fill a batch with a decimal's default, whoever wrote the table.
    t.create({}, 3, MOR, properties={"read.parquet.vectorization.enabled": "false"})
    t.insert(t.serac, range(10))
    t.serac(f"ALTER TABLE $t ADD COLUMNS {', '.join(f'c{i} {column}' for i, column in enumerate(defaults))}")
    t.serac("INSERT INTO $t (id, n) VALUES (10, 0)")
    t.model = {id: {"id": id, "n": 0} | {f"c{i}": v for i, v in enumerate(defaults.values())} for id in range(11)}
    t.check()
    t.update(t.spark, every=3)
    t.serac("OPTIMIZE $t FULL")
    t.check()


def test_odd_names(t):
    text = Column("STRING", FLAT["txt"].arrow, lambda r: r.choice(["", "up/down", "two words", "%2F=ü"]))
    names = ["two words", "9lives", "größe", "a-b", "CamelCase", "dotted.name"]
    t.create(
        dict.fromkeys(names, text), 2, MOR, 'PARTITIONED BY ("two words", bucket(2, "9lives"), truncate(2, "größe"))'
    )
    t.insert(t.serac, range(24))
    t.merge(t.serac, range(18, 30), shift=5)
    t.check()
    t.check_filters(names[:-1])
    t.delete(t.spark, every=3)
    t.check()


def test_types_that_spark_lacks(t):
    """Through Java's own reader."""
    t.serac(
        "CREATE TABLE $t (id INT, clock TIME, ns TIMESTAMP_NS, nz TIMESTAMPTZ_NS, nothing UNKNOWN, later UNKNOWN)"
        " TBLPROPERTIES ('format-version' = '3', 'write.delete.mode' = 'merge-on-read')"
    )
    stamps = ["1969-12-31T23:59:59.999999999", "1970-01-01T00:00:00.000000001", "2200-06-07T08:09:10.123456789"] * 2
    rows = [[id, stamp[11:26], stamp, f"{stamp}Z"] for id, stamp in enumerate(stamps)]
    inserts = [f"INSERT INTO $t (id, clock, ns, nz) VALUES {tuple(row)}" for row in rows]
    fields = [f"ALTER TABLE $t ADD PARTITION FIELD {term}" for term in ("clock", "hour(ns)", "bucket(5, nz)")]
    t.serac(";".join([*inserts[:3], *fields, "ALTER TABLE $t ALTER COLUMN later TYPE STRING", *inserts[3:]]))
    t.serac("DELETE FROM $t WHERE id = 0; UPDATE $t SET later = 'set' WHERE id = 4")
    rows = rows[1:]
    table = t.java_table()
    records = t.iceberg.data.IcebergGenerics.read(table).build().iterator()
    found = [[r.get(0), *(r.get(i).toString() for i in (1, 2, 3)), r.get(4), r.get(5)] for r in records]
    # Java's text for a time has no fraction if that is 0.
    expected = [[id, clock.removesuffix(":00.000000"), *rest] for id, clock, *rest in rows]
    assert sorted(found) == [[*row, None, "set" if row[0] == 4 else None] for row in expected]

    # Only the planning is filtered, since Java 1.10's row filter mistakes nanoseconds for microseconds.
    for (_, *values), place in zip(rows, t.serac("SELECT _file FROM $t ORDER BY id"), strict=True):
        for name, value in zip(("clock", "ns", "nz"), values, strict=True):
            scan = table.newScan().filter(t.iceberg.expressions.Expressions.equal(name, value))
            assert place["_file"] in [task.file().location() for task in scan.planFiles().iterator()], name
