"""Upserts. Where PyIceberg can do the same, it does, and both must give the same rows and counts."""

from datetime import date, datetime
from uuid import UUID

import pyarrow as pa
import pytest
from helpers import STOCK, counts, frame_of, rows_of
from pyiceberg.transforms import DayTransform

import datafusion_serac as serac

BIRDS = pa.schema([pa.field("bird", pa.string(), False), pa.field("seen", pa.int32(), False)])
SPOT = pa.struct([pa.field("lake", pa.large_string(), False), pa.field("shore", pa.large_string(), False)])
NESTS = pa.schema([pa.field("id", pa.int32(), False), ("spot", SPOT)])


def birds(**seen):
    return frame_of(*seen.items(), schema=BIRDS)


def nests(**shores):
    return frame_of(*[(int(id[1:]), {"lake": "Ohrid", "shore": at}) for id, at in shores.items()], schema=NESTS)


def rings(ids, colour):
    columns = {"id": list(ids), "leg": [id % 7 for id in ids], "day": [date(2023, 5, 9)] * len(ids)}
    return pa.table(columns | {"colour": [colour] * len(ids)})


def contents(table, **options):
    return sorted(table.refresh().scan(**options).to_arrow().to_pylist(), key=repr)


class Twins:
    """Two equal tables. PyIceberg changes one and Serac the other, and PyIceberg reads both."""

    def __init__(self, catalog, rows, identifier=None):
        self.theirs, self.ours = self.both = [catalog.create_table(f"shop.{name}", rows.schema) for name in "ab"]
        for table in self.both:
            if identifier:
                with table.update_schema() as update:
                    update.set_identifier_fields(identifier)
            if rows.num_rows:
                table.append(rows)

    def upsert(self, frame, on=None, **options):
        theirs, ours = self.theirs.upsert(frame, on, **options), serac.table(self.ours).upsert(frame, on, **options)
        assert (ours.rows_updated, ours.rows_inserted) == (theirs.rows_updated, theirs.rows_inserted)
        assert contents(self.ours) == contents(self.theirs)
        return ours.rows_updated, ours.rows_inserted

    def refuse(self, frame, on, message):
        before = contents(self.ours)
        with pytest.raises((ValueError, KeyError)):
            self.theirs.upsert(frame, on)
        with pytest.raises(serac.InvalidError, match=message):
            serac.table(self.ours).upsert(frame, on)
        assert contents(self.ours) == contents(self.theirs) == before


@pytest.mark.parametrize(
    ("stored", "given", "on", "options", "expected"),
    [
        (range(7, 9), range(8, 10), ["id"], {}, (1, 1)),
        (range(9000), range(8500, 10_000), ["id"], {}, (500, 1000)),
        (range(60), range(40, 90), ["id"], {"when_not_matched_insert_all": False}, (20, 0)),
        (range(60), range(40, 90), ["id"], {"when_matched_update_all": False}, (0, 30)),
        (range(60), range(40, 90), ["id", "leg"], {}, (20, 30)),
        (range(3), range(2, 3), ["id", "leg"], {}, (1, 0)),
    ],
    ids=["one of each", "several batches", "updates only", "inserts only", "two keys", "two keys in one row"],
)
def test_overlapping_keys(catalog, stored, given, on, options, expected):
    assert Twins(catalog, rings(stored, "red")).upsert(rings(given, "blue"), on, **options) == expected


@pytest.mark.parametrize("keys", [[5, 6, 7], [date(2023, 5, day) for day in (5, 6, 7)], ["elm", "fir", "oak"]])
def test_a_row_that_would_not_change_is_not_counted(catalog, keys):
    twins = Twins(catalog, pa.table({"key": keys[:2], "state": ["old", "old"]}))
    assert twins.upsert(pa.table({"key": keys, "state": ["old", "new", "new"]}), ["key"]) == (1, 1)


def test_identifier_fields_are_the_keys(catalog):
    twins, frame = Twins(catalog, birds(wren=4, kite=1, tern=9), "bird"), birds(kite=2, tern=9, rook=30)
    assert twins.upsert(frame) == (1, 1)
    assert twins.upsert(frame) == (0, 0)
    assert len(twins.ours.snapshots()) == 2


def test_an_empty_table(catalog):
    assert Twins(catalog, birds(), "bird").upsert(birds(wren=4, kite=1)) == (0, 2)


def test_no_keys(catalog):
    Twins(catalog, birds()).refuse(birds(wren=4), None, "needs key columns")


def test_a_key_twice_in_the_frame(catalog):
    Twins(catalog, rings([1, 2], "red")).refuse(rings([2, 3, 3], "blue"), ["id"], "frame has duplicate .* id = 3")


def test_a_key_twice_in_the_table(catalog):
    twins = Twins(catalog, pa.concat_tables([birds(wren=4)] * 2), "bird")
    twins.refuse(birds(wren=5), None, "table has duplicate .* bird = wren")


def test_a_frame_without_the_key(catalog):
    frame = rings([1], "blue").rename_columns({"id": "number"})
    Twins(catalog, rings([1], "red")).refuse(frame, ["id"], 'lacks the key column "id"')


def test_a_struct_among_the_values(catalog):
    twins, frame = Twins(catalog, nests(n1="east"), "id"), nests(n1="west", n2="east")
    assert twins.upsert(frame, ["id"]) == (1, 1)
    assert twins.upsert(frame, ["id"]) == (0, 0)


def test_a_struct_as_the_key_which_pyiceberg_refuses(catalog):
    twins, frame = Twins(catalog, nests(n1="east")), nests(n2="east", n3="west")
    with pytest.raises(pa.ArrowNotImplementedError):
        twins.theirs.upsert(frame, ["spot"])
    assert counts(serac.table(twins.ours).upsert(frame, ["spot"])) == (1, 1, 0)
    assert contents(twins.ours) == frame.to_pylist()


def test_null_among_the_values(catalog):
    twins = Twins(catalog, frame_of((1, None, None), (2, "bolt", 2), (3, None, 3), (4, None, None)))
    assert twins.upsert(frame_of((1, None, 1), (2, None, 2), (3, None, 3)), ["id"]) == (2, 0)


def test_a_table_partitioned_by_day(catalog):
    def sightings(**seen):
        return birds(**seen).append_column("at", [[datetime(2023, 5, 9, 6)] * len(seen)])

    twins = Twins(catalog, sightings(wren=0).slice(0, 0))
    # PyIceberg needs a further package to write such partitions, so its twin has none.
    with twins.ours.update_spec() as update:
        update.add_field("at", DayTransform())
    assert twins.upsert(sightings(wren=4, kite=1), ["bird"]) == (0, 2)
    assert twins.upsert(sightings(kite=2), ["bird"]) == (1, 0)


def test_a_failure_undoes_its_transaction(catalog):
    twins, frame = Twins(catalog, rings([1, 2], "red")), rings([3, 3], "blue")
    with pytest.raises(ValueError, match="Duplicate"), twins.theirs.transaction() as transaction:
        transaction.delete("id > 0")
        transaction.upsert(frame, ["id"])
    with pytest.raises(ValueError, match="duplicate"), serac.connect(catalog).transaction() as transaction:
        transaction.table("shop.b").delete()
        transaction.table("shop.b").upsert(frame, ["id"])
    assert contents(twins.ours) == contents(twins.theirs) == rings([1, 2], "red").to_pylist()


def test_it_sees_the_changes_of_its_transaction(catalog):
    twins, results = Twins(catalog, birds(wren=4), "bird"), []
    with twins.theirs.transaction() as theirs, serac.connect(catalog).transaction() as ours:
        for table in (theirs, ours.table("shop.b")):
            table.delete("bird = 'wren'")
            table.append(birds(wren=5, kite=1))
            report = table.upsert(birds(wren=5, kite=2))
            results.append((report.rows_updated, report.rows_inserted))
    assert results == [(1, 0), (1, 0)]
    assert contents(twins.ours) == contents(twins.theirs)


def test_rows_that_are_staged_stay_off_main(catalog):
    """PyIceberg stages a snapshot that has no name, and Serac one on a branch."""
    twins, frame = Twins(catalog, birds(wren=4), "bird"), birds(wren=4, kite=1, tern=9)
    theirs, table = twins.theirs.upsert(frame, branch=None), serac.table(twins.ours)
    table.create_branch("staged")
    ours = table.on_branch("staged").upsert(frame)
    assert (ours.rows_updated, ours.rows_inserted) == (theirs.rows_updated, theirs.rows_inserted) == (0, 2)
    staged = contents(twins.theirs, snapshot_id=twins.theirs.snapshots()[-1].snapshot_id)
    assert contents(twins.ours, snapshot_id=ours.snapshot_id) == staged
    assert twins.upsert(birds(rook=30)) == (0, 1)
    assert len(contents(twins.ours)) == 2


def test_a_commit_that_is_marked(catalog):
    """PyIceberg marks it with any properties, and Serac with a writer's version."""
    twins, frame = Twins(catalog, birds(wren=4), "bird"), birds(wren=5, kite=1)
    theirs = twins.theirs.upsert(frame, snapshot_properties={"survey": "12"})
    ours = serac.table(twins.ours).as_writer("survey", 12).upsert(frame)
    assert (ours.rows_updated, ours.rows_inserted) == (theirs.rows_updated, theirs.rows_inserted) == (1, 1)
    assert contents(twins.ours) == contents(twins.theirs)
    assert serac.table(twins.ours).writer_versions() == {"survey": 12}


MAP = pa.map_(pa.string(), pa.int64())


@pytest.mark.parametrize(
    ("of", "values"),
    [
        (pa.list_(pa.int64()), [None, [], [None], [1, 2], [2, 1]]),
        (MAP, [None, {}, {"a": None}, {"a": 1}, {"b": 1}]),
        (pa.struct({"x": pa.float64()}), [None, {"x": None}, {"x": 0.5}, {"x": float("inf")}]),
        (pa.struct({"m": MAP}), [None, {"m": None}, {"m": {}}, {"m": {"a": 1}}]),
        (pa.list_(pa.struct({"s": pa.string()})), [[None], [{"s": None}], [{"s": ""}]]),
        (pa.map_(pa.int32(), pa.list_(pa.string())), [{1: None}, {1: []}, {1: ["a"]}]),
    ],
    ids=["list", "map", "struct", "map in struct", "struct in list", "list in map"],
)
def test_each_nested_value_over_each_other(lake, of, values):
    pairs = [(old, new) for old in values for new in values]
    old, new = (pa.table({"id": range(len(pairs)), "v": pa.array(side, of)}) for side in zip(*pairs, strict=True))
    table = lake.create_table("t", old)
    assert counts(table.upsert(new, on="id")) == (0, len(pairs) - len(values), 0)
    assert rows_of(table) == [(id, new) for id, (_, new) in enumerate(pairs)]


def test_a_structs_fields_go_by_name(lake):
    table = lake.create_table("t", pa.table({"id": [1], "at": [{"x": 1, "y": 2}]}))
    assert table.upsert(pa.table({"id": [1], "at": [{"y": 2, "x": 1}]}), on="id").rows_updated == 0
    assert table.upsert(pa.table({"id": [1], "at": [{"y": 1, "x": 2}]}), on="id").rows_updated == 1
    assert rows_of(table) == [(1, {"x": 2, "y": 1})]
    with pytest.raises(serac.InvalidError, match='lacks the field "x"'):
        table.upsert(pa.table({"id": [1], "at": [{"y": 1}]}), on="id")
    table.upsert(pa.table({"id": [1], "at": [{"x": 1, "y": 2, "z z": 3}]}), on="id", schema_evolution=True)
    assert rows_of(table) == [(1, {"x": 1, "y": 2, "z z": 3})]


def test_evolution_keeps_the_fields_and_columns_that_a_frame_lacks(lake):
    table = lake.create_table("t", pa.table({"id": [1], "at": [{"x": 1, "y": 2}], "note": ["kept"]}))
    table.upsert(pa.table({"id": [1, 2], "at": [{"y": 8}, {"y": 9}]}), on="id", schema_evolution=True)
    assert rows_of(table) == [(1, {"x": 1, "y": 8}, "kept"), (2, {"x": None, "y": 9}, None)]


@pytest.mark.parametrize("moment", [pa.array([1000], pa.timestamp("ns")), ["1970-01-01 00:00:00.000001"]])
def test_a_stored_time_that_nanoseconds_cannot_reach(lake, moment):
    table = lake.create_table("t", pa.table({"id": [1], "until": [datetime.max]}))
    assert counts(table.upsert(pa.table({"id": [1], "until": moment}), on="id")) == (0, 1, 0)
    assert counts(table.upsert(pa.table({"id": [1], "until": ["9999-12-31"]}), on="id")) == (0, 1, 0)
    assert rows_of(table) == [(1, datetime(9999, 12, 31))]


def test_null_matches_null(stock):
    assert counts(stock.upsert(frame_of((None, "nut", 1)), on="id")) == (1, 0, 0)
    assert counts(stock.upsert(frame_of((None, "nut", 2), STOCK[0]), on="id")) == (0, 1, 0)
    assert rows_of(stock) == [*STOCK, (None, "nut", 2)]


def test_columns_that_the_frame_lacks_stay(stock):
    assert counts(stock.upsert(pa.table({"ID": ["1", "4"], "n": [0.0, 0.0]}), on="Id")) == (1, 1, 0)
    assert counts(stock.upsert(pa.table({"id": [2, 5]}), on="id")) == (1, 0, 0)
    assert counts(stock.upsert(frame_of(), on="id")) == (0, 0, 0)
    assert rows_of(stock) == [(1, "axe", 0), *STOCK[1:], (4, None, 0), (5, None, None)]


def test_a_new_column(stock):
    frame = pa.table({"id": [1, 2], "colour": ["red", None]})
    with pytest.raises(serac.InvalidError, match='no column "colour"'):
        stock.upsert(frame, on="id")
    assert counts(stock.upsert(frame, on="id", schema_evolution=True)) == (0, 1, 0)
    assert rows_of(stock)[:2] == [(*STOCK[0], "red"), (*STOCK[1], None)]


def test_a_uuid_as_text_or_as_bytes(lake):
    lake.sql("CREATE TABLE t (id UUID, n INT)")
    table, key = lake.table("t"), UUID(int=2**100)
    for n, ids in enumerate([[str(key)], pa.array([key.bytes], pa.uuid()), [key.bytes], [str(key).upper()]]):
        table.upsert(pa.table({"id": ids, "n": [n]}), on="id")
        assert rows_of(table) == [(key.bytes, n)]
