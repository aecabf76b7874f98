"""Java prunes by Serac's partition values, and computes the same ones."""

import re

import pytest
from samples import FLAT, NESTED
from shared_table import AUTO, COW, MOR, assert_same_rows, comparable

PARTITIONS = "SELECT DISTINCT partition.* FROM public.$t.data_files"


def spec(terms, version, mode, slow=True):
    return pytest.param(terms, version, mode, id=terms.replace(" ", ""), marks=pytest.mark.slow if slow else [])


def partitions(t):
    return sorted(map(str, comparable(t.spark_values(PARTITIONS))))


@pytest.mark.parametrize(
    ("terms", "version", "mode"),
    [
        spec("flag, i32, i64, dec9, dec38", 2, COW),
        spec("f32, f64", 2, MOR),
        spec("dt, ts, tz", 2, AUTO),
        spec("kind, fix, dec20", 2, MOR, slow=False),
        spec("fix", 1, COW),
        spec("fix", 3, MOR),
        spec("uid", 3, MOR),
        spec("bucket(5, i32), bucket(5, i64), bucket(5, dec9), bucket(5, dec18), bucket(5, dec38)", 3, AUTO),
        spec("bucket(999, dt), bucket(999, ts), bucket(999, tz), bucket(999, txt)", 2, COW),
        spec("bucket(999, bin), bucket(999, fix), bucket(999, uid)", 3, COW),
        spec("truncate(10, i32), truncate(10, i64), truncate(4, dec9), truncate(7, dec38)", 2, MOR),
        spec("truncate(2, txt), truncate(3, bin)", 2, AUTO),
        spec("bucket(3, point.x), truncate(1, point.tag.word)", 2, MOR),
        spec("hour(ts), bucket(9, dec18), truncate(2, txt)", 3, COW, slow=False),
        spec("year(dt), month(ts), day(tz)", 3, COW),
        spec("month(dt), day(ts), hour(tz)", 3, MOR),
        spec("day(dt), year(ts), month(tz)", 3, AUTO),
        spec("year(tz)", 1, COW),
    ],
)
def test_transforms(t, terms, version, mode):
    paths = re.findall(r"([a-z][\w.]*)(?:[,)]|$)", terms)
    names = [path.split(".")[0] for path in paths]
    t.create({name: (FLAT | NESTED)[name] for name in names}, version, mode, f"PARTITIONED BY ({terms})")
    t.insert(t.serac, range(20))
    t.check()
    t.delete(t.serac, every=11)
    t.merge(t.serac, range(14, 24), shift=3)
    t.check()
    t.check_filters(paths)

    t.serac("OPTIMIZE $t FULL")
    # Spark cannot show a partition value that is a UUID, not even in its own tables.
    if terms != "uid":
        ours = partitions(t)
        t.spark("INSERT OVERWRITE $t SELECT * FROM $t")
        assert partitions(t) == ours
    t.update(t.spark, every=3)
    t.check()
    t.delete(t.serac, every=4)
    t.check()


def test_fixed_partition_that_spark_wrote_first(t):
    """Java puts a length before each such value, though the manifest's schema has none."""
    t.create({"fix": FLAT["fix"]}, 2, MOR, "PARTITIONED BY (fix)")
    t.insert(t.spark, [0])
    t.insert(t.spark, range(1, 8))
    t.check()
    assert_same_rows(t.serac_values("SELECT * FROM $t WHERE fix = X'060606'"), [t.model[0]], "Serac")
    t.delete(t.serac, every=3)
    t.check()


@pytest.mark.slow
def test_partition_columns_widen(t):
    names = ["i32", "f32", "dec9", "dec18"]
    t.create({name: FLAT[name] for name in names}, 2, MOR, "PARTITIONED BY (i32, f32, dec9, bucket(4, dec18))")
    t.insert(t.serac, range(12))
    for name, wider in zip(names, ("BIGINT", "DOUBLE", "DECIMAL(30, 2)", "DECIMAL(38, 6)"), strict=True):
        t.serac(f"ALTER TABLE $t ALTER COLUMN {name} TYPE {wider}")
    t.check_filters(names)
    t.update(t.serac, every=3)
    t.delete(t.spark, every=4)
    t.check()
    t.check_filters(names)
