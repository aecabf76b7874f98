"""Each operation on a table."""

from datetime import datetime, timedelta, timezone

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import STOCK, STOCK_SCHEMA, counts, folder_of, frame_of, rows_of
from pyiceberg.table import StaticTable

import datafusion_serac as serac

DISC = (4, "disc", 40)
MODES = ["copy-on-write", "merge-on-read"]


def newest_metadata(table):
    return max(folder_of(table).glob("metadata/*.metadata.json"), key=lambda file: file.stat().st_mtime_ns)


def read_by_pyiceberg(table):
    theirs = StaticTable.from_metadata(str(newest_metadata(table)))
    return sorted(tuple(row.values()) for row in theirs.scan().to_arrow().to_pylist())


def test_create_with_a_layout(lake):
    frame = pa.table({"id": [1, 2], "at": [datetime(2024, 1, 1), datetime(2024, 1, 2)]})
    table = lake.create_table("t", frame, partition_by=["day(at)", "bucket(4, id)"], properties={"mine": True})
    theirs = StaticTable.from_metadata(str(newest_metadata(table)))
    assert [str(field.transform) for field in theirs.spec().fields] == ["day", "bucket[4]"]
    assert (theirs.properties["mine"], len(theirs.snapshots())) == ("true", 1)
    assert theirs.scan().to_arrow().sort_by("id").to_pylist() == frame.to_pylist()


def test_create_from_a_schema(lake):
    table = lake.create_table("t", pa.schema([pa.field("id", pa.int32(), False), ("tags", pa.list_(pa.string()))]))
    assert list(table.schema) == [("id", "INT", False), ("tags", "ARRAY<STRING>", True)]
    assert (rows_of(table), table.current_snapshot(), table.format_version) == ([], None, 2)


def test_create_from_a_schema_and_a_frame_with_some_of_its_columns(lake):
    table = lake.create_table("t", pa.table({"N": [10], "id": [1]}), schema=STOCK_SCHEMA)
    assert read_by_pyiceberg(table) == [(1, None, 10)]


def test_create_where_the_name_is_taken(lake, stock):
    assert rows_of(lake.create_table("stock", frame_of(DISC), if_not_exists=True)) == STOCK
    assert rows_of(lake.create_table("stock", frame_of(DISC), replace=True)) == [DISC]


def test_append_goes_by_name(stock):
    report = stock.append(pa.table({"N": [40], "id": [4]}))
    assert (counts(report), report.snapshot_id) == ((1, 0, 0), stock.current_snapshot().id)
    assert read_by_pyiceberg(stock) == [*STOCK, (4, None, 40)]


def test_append_adds_a_column_only_when_asked(stock):
    frame = pa.table({"id": [4], "colour": ["red"]})
    with pytest.raises(serac.InvalidError, match="colour"):
        stock.append(frame)
    stock.append(frame, schema_evolution=True)
    assert rows_of(stock, columns=["id", "colour"]) == [(1, None), (2, None), (3, None), (4, "red")]


def test_append_of_no_rows(stock):
    assert counts(stock.append(frame_of())) == (0, 0, 0)
    assert rows_of(stock) == STOCK


def test_overwrite(stock):
    stock.overwrite(frame_of(DISC), "id > $1", 1)
    assert rows_of(stock) == [STOCK[0], DISC]
    with pytest.raises(serac.InvalidError):
        stock.overwrite(frame_of(DISC), "id = 1")
    stock.overwrite(frame_of(STOCK[2]))
    assert read_by_pyiceberg(stock) == [STOCK[2]]


def test_dynamic_overwrite(lake):
    table = lake.create_table("t", frame_of(*STOCK), partition_by="item")
    table.overwrite(frame_of((9, "cog", 0)), dynamic=True)
    assert rows_of(table) == [*STOCK[:2], (9, "cog", 0)]


@pytest.mark.parametrize("mode", MODES)
def test_delete_and_update(stock, mode):
    deleted, updated = stock.delete("id = 1", mode=mode), stock.update({"n": "n * $1"}, "id = 2", 3, mode=mode)
    assert [(counts(report), report.mode) for report in (deleted, updated)] == [((0, 0, 1), mode), ((0, 1, 0), mode)]
    assert rows_of(stock) == read_by_pyiceberg(stock) == [(2, "bolt", 60), STOCK[2]]
    assert stock.delete("id = 99").snapshot_id is None
    assert stock.delete().rows_deleted == 2


def test_update_of_a_field(lake):
    table = lake.create_table("t", pa.table({"at": [{"x": 1, "y": 2}]}))
    table.update({("at", "y"): "7"})
    assert table.scan().fetchall() == [({"x": 1, "y": 7},)]
    with pytest.raises(TypeError, match="SQL as text"):
        table.update({("at", "y"): 7})


@pytest.mark.parametrize("mode", MODES)
def test_merge(stock, mode):
    feed = frame_of((1, "gone", 0), (2, "bolt", 5), DISC, (5, "nut", 0))
    merge = (
        stock.merge(feed, "target.id = source.id", mode=mode, word="gone")
        .when_matched_delete("source.item = $word")
        .when_matched_update({"n": "target.n + source.n"})
        .when_not_matched_insert_all("source.n > 0")
        .when_not_matched_insert({"id": "source.id"})
        .when_not_matched_by_source_update({"n": "-1"})
    )
    assert rows_of(stock) == STOCK
    assert counts(merge.execute()) == (2, 2, 1)
    assert read_by_pyiceberg(stock) == [(2, "bolt", 25), (3, "cog", -1), DISC, (5, None, None)]


@pytest.mark.parametrize(("column", "value"), [("more", "source.MORE"), ("More", 'source."More"')])
def test_merge_reads_the_frames_names_as_sql_does(stock, column, value):
    merge = stock.merge(pa.table({"id": [1], column: [5]}), "id")
    merge.when_matched_update({"n": value}, f'source."{column}" > 0').execute()
    assert rows_of(stock)[0] == (1, "axe", 5)


def test_merge_warns_of_a_column_that_it_leaves(stock):
    merge = stock.merge(frame_of((1, "adze", 1)).append_column("extra", [[0]]), "id")
    with pytest.warns(serac.SeracWarning, match="extra") as caught:
        report = merge.when_matched_update_all().when_not_matched_by_source_delete().execute()
    assert (report.unused_columns, caught[0].filename) == (["extra"], __file__)
    assert rows_of(stock) == [(1, "adze", 1)]


def test_a_writers_version_is_written_once(stock):
    assert not stock.as_writer("feed", 7).append(frame_of(DISC)).is_replay
    with pytest.raises(serac.InvalidError, match="just written"):
        stock.as_writer("feed", 7).append(frame_of(DISC))
    with pytest.warns(serac.SeracWarning, match="already committed"):
        assert serac.connect("lake").table("stock").as_writer("feed", 7).append(frame_of(DISC)).is_replay
    assert (rows_of(stock), stock.writer_versions()) == ([*STOCK, DISC], {"feed": 7})


def test_optimize_and_vacuum(stock):
    stock.append(frame_of(DISC))
    old = set(folder_of(stock).rglob("*.parquet"))
    assert len(stock.optimize(full=True, dry_run=True)) == 2
    report = stock.optimize(full=True, cluster_by=["id", "n"])
    assert (report.files_removed, report.files_added, report.rows_rewritten) == (2, 1, 4)
    assert stock.vacuum().snapshots_expired == 0
    listed = {file.location.rpartition("/")[2] for file in stock.vacuum(timedelta(0), dry_run=True)}
    assert all(file.name in listed and file.exists() for file in old)
    assert stock.vacuum(timedelta(0)).snapshots_expired == 2
    assert not any(file.exists() for file in old)
    assert read_by_pyiceberg(stock) == [*STOCK, DISC]


def test_rewrites_of_deletes_and_manifests(stock):
    stock.append(frame_of(DISC))
    stock.delete("id = 1", mode="merge-on-read")
    stock.delete("id = 2", mode="merge-on-read")
    deletes, manifests = stock.rewrite_position_deletes(), stock.rewrite_manifests()
    assert deletes.files_added <= deletes.files_removed
    assert manifests.manifests_added < manifests.manifests_removed
    assert read_by_pyiceberg(stock) == [STOCK[2], DISC]


def test_erase(stock):
    assert stock.erase("item = $1", "axe").rows_erased == 1
    items = [item for file in folder_of(stock).rglob("*.parquet") for item in pq.read_table(file)["item"].to_pylist()]
    assert sorted(items) == ["bolt", "cog"]


def test_cluster_for_queries(stock):
    with pytest.warns(serac.SeracWarning, match="1 of 2"):
        report = stock.cluster_for_queries(pa.table({"text": ["SELECT * FROM stock WHERE n = 20", "SELECT 1"]}))
    assert (report.texts_used, report.texts_unused, report.columns) == (1, 1, ["n"])


def test_add_files(stock, tmp_path):
    (folder := tmp_path / "more").mkdir()
    pq.write_table(frame_of(DISC), folder / "one.parquet")
    report = stock.add_files(folder)
    assert (report.files_added, report.rows_added, rows_of(stock)) == (1, 1, [*STOCK, DISC])


def test_register_table(stock, tmp_path):
    other = serac.connect(type="sql", uri=f"sqlite:///{tmp_path}/other.db", warehouse=tmp_path / "other")
    other.sql("CREATE SCHEMA IF NOT EXISTS public")
    assert rows_of(other.register_table("copy", newest_metadata(stock))) == STOCK
    assert rows_of(other.table("copy").rename("moved")) == STOCK
    with pytest.raises(serac.NotFoundError):
        other.table("copy")


def test_changes_of_the_definition(stock):
    stock.add_column("price", "DECIMAL(5, 2)")
    stock.set_type("price", "DECIMAL(9, 2)")
    stock.rename_column("n", "Count")
    stock.drop_column("item")
    stock.add_partition_field("bucket(2, id)")
    stock.add_partition_field("Count")
    stock.drop_partition_field("bucket(2, id)")
    stock.cluster_by("id")
    stock.cluster_by([])
    stock.set_properties({"one": 1, "two": 2})
    stock.unset_properties("one")
    theirs = StaticTable.from_metadata(str(newest_metadata(stock)))
    fields = [(field.name, str(field.field_type)) for field in theirs.schema().fields]
    assert fields == [("id", "long"), ("Count", "long"), ("price", "decimal(9, 2)")]
    assert [field.name for field in theirs.spec().fields] == ["Count"]
    assert (theirs.properties.get("one"), theirs.properties["two"]) == (None, "2")


def test_tags_and_past_versions(stock):
    first = stock.current_snapshot()
    stock.create_tag("Year's end")
    last = stock.delete("id < 3").snapshot_id
    then = datetime(1970, 1, 1, tzinfo=timezone.utc) + timedelta(milliseconds=first.timestamp_ms)
    for version in (first.id, "Year's end", then):
        assert rows_of(stock, as_of=version) == STOCK
    assert serac.Reference("Year's end", True, first.id) in stock.references()
    stock.roll_back(first.id)
    assert stock.current_snapshot() == first
    stock.set_current(last)
    assert rows_of(stock) == STOCK[2:]
    stock.restore("Year's end")
    assert (rows_of(stock), stock.current_snapshot()) == (STOCK, first)
    stock.drop_tag("Year's end")
    assert [reference.name for reference in stock.references()] == ["main"]


def test_branches(stock):
    stock.create_branch("Audit 1")
    branch = stock.on_branch("Audit 1")
    branch.append(frame_of(DISC))
    branch.upsert(frame_of((4, "disc", 0)), on="id")
    branch.delete("id = 1")
    assert (rows_of(stock), rows_of(branch)) == (STOCK, [*STOCK[1:], (4, "disc", 0)])
    assert rows_of(branch, as_of=stock.current_snapshot().id) == STOCK
    stock.fast_forward("main", "Audit 1")
    assert rows_of(stock) == rows_of(branch)
    stock.drop_branch("Audit 1")
    with pytest.raises(serac.NotFoundError):
        branch.append(frame_of(DISC))


def test_cherry_pick(stock):
    stock.create_branch("side")
    picked = stock.on_branch("side").append(frame_of(DISC)).snapshot_id
    stock.delete("id = 1")
    assert stock.cherry_pick(picked) == stock.current_snapshot().id
    assert rows_of(stock) == [*STOCK[1:], DISC]


def test_changes(lake):
    table = lake.create_table("t", frame_of(*STOCK), schema=STOCK_SCHEMA.set(0, pa.field("id", pa.int64(), False)))
    table.identify_by("id")
    start = table.current_snapshot().id
    middle = table.upsert(frame_of((2, "bolt", 0), DISC)).snapshot_id
    table.delete("id = 1")

    def changes(*versions):
        return sorted(
            (row["id"], row["n"], row["_change_type"].lower()) for row in table.changes(*versions).to_pylist()
        )

    assert changes(start, middle) == [(2, 0, "update_postimage"), (2, 20, "update_preimage"), (4, 40, "insert")]
    assert changes(middle) == [(1, 10, "delete")]


def test_drop_with_purge(stock):
    folder = folder_of(stock)
    stock.drop(purge=True)
    assert not list(folder.rglob("*.parquet"))
