"""Catalogs of PyIceberg's configuration, and PyIceberg's own objects."""

import pytest
from helpers import STOCK, STOCK_SCHEMA, frame_of, rows_of
from pyiceberg.exceptions import CommitStateUnknownException, ForbiddenError
from pyiceberg.table import StaticTable

import datafusion_serac as serac

DISC = (4, "disc", 40)


@pytest.fixture
def theirs(catalog):
    table = catalog.create_table("shop.stock", STOCK_SCHEMA)
    table.append(frame_of(*STOCK))
    return table


def seen_by(table):
    return sorted(tuple(row.values()) for row in table.scan().to_arrow().to_pylist())


def configure(file, catalog, more=""):
    properties = "".join(f"    {key}: {catalog.properties[key]}\n" for key in ("uri", "warehouse"))
    file.write_text(f"{more}catalog:\n  theirs:\n{properties}")


@pytest.mark.parametrize("file", [".pyiceberg.yaml", "catalogs.yaml"])
def test_a_catalog_in_a_file(home, catalog, theirs, file):
    configure(home / file, catalog)
    serac.connect("theirs").table("shop.stock").append(frame_of(DISC))
    assert seen_by(theirs.refresh()) == [*STOCK, DISC]


def test_a_catalog_in_the_environment(monkeypatch, catalog, theirs):
    for key in ("uri", "warehouse"):
        monkeypatch.setenv(f"PYICEBERG_CATALOG__THEIRS__{key.upper()}", catalog.properties[key])
    assert serac.connect(name="theirs").sql("SELECT count(*) FROM theirs.shop.stock").fetchone() == (3,)


def test_the_default_catalog(home, catalog, theirs):
    configure(home / ".pyiceberg.yaml", catalog, "default-catalog: theirs\n")
    assert rows_of(serac.connect(schema="shop").table("stock")) == STOCK


def test_a_catalog_by_its_properties(catalog, theirs):
    assert rows_of(serac.connect(name="theirs", **catalog.properties).table("shop.stock")) == STOCK


def test_a_catalog_that_only_pyiceberg_can_reach(home, catalog, theirs, run_python):
    configure(home / ".pyiceberg.yaml", catalog)
    with (home / ".pyiceberg.yaml").open("a") as file:
        file.write("    py-catalog-impl: pyiceberg.catalog.sql.SqlCatalog\n")
    # PyIceberg reads its configuration when it is imported.
    program = "import datafusion_serac as s; print(s.connect('theirs').table('shop.stock').delete().rows_deleted)"
    assert run_python(program) == ["3"]
    assert seen_by(theirs.refresh()) == []


def test_with_no_configuration_it_is_a_folder(tmp_path):
    serac.connect().create_table("t", frame_of(DISC))
    assert rows_of(serac.connect(f"file://{tmp_path}/warehouse").table("t")) == [DISC]


def test_a_name_that_is_also_a_folder(home, catalog):
    configure(home / ".pyiceberg.yaml", catalog)
    (home.parent / "theirs").mkdir()
    with pytest.raises(serac.InvalidError, match="a folder and a configured catalog"):
        serac.connect("theirs")


def test_mistakes_in_connecting():
    with pytest.raises(serac.NotFoundError, match="nowhere"):
        serac.connect(name="nowhere")
    with pytest.raises(TypeError, match="memory"):
        serac.connect("lake", memory="1G")
    with pytest.raises(serac.InvalidError, match="memory_limit"):
        serac.connect("lake", memory_limit="plenty")
    with pytest.raises(TypeError, match="PyIceberg table"):
        serac.table("stock")


def test_a_table_object_sees_our_commits_and_we_see_its(theirs):
    ours = serac.table(theirs)
    ours.upsert(frame_of(DISC), on="id")
    assert seen_by(theirs) == [*STOCK, DISC]
    theirs.delete("id = 1")
    ours.add_column("colour", "STRING")
    ours.create_tag("now")
    ours.optimize(full=True)
    assert rows_of(ours) == seen_by(theirs) == [(*row, None) for row in [*STOCK[1:], DISC]]


def test_a_static_table_is_only_read(theirs):
    ours = serac.table(StaticTable.from_metadata(theirs.metadata_location))
    assert rows_of(ours) == STOCK
    with pytest.raises(serac.DeniedError):
        ours.delete()


def test_a_catalog_object(catalog):
    lake = serac.connect(catalog)
    lake.sql("CREATE SCHEMA yard")
    table = lake.create_table("yard.stock", frame_of(*STOCK), partition_by="bucket(2, id)", cluster_by="n")
    moved = table.rename("shop.tools")
    assert seen_by(catalog.load_table("shop.tools")) == STOCK
    lake.register_table("yard.copy", catalog.load_table("shop.tools").metadata_location).drop()
    moved.drop()
    lake.sql("DROP SCHEMA yard")
    assert (catalog.list_namespaces(), catalog.list_tables("shop")) == ([("shop",)], [])


def test_a_commit_of_theirs_in_between(monkeypatch, catalog, theirs):
    commit = catalog.commit_table

    def come_first(*arguments):
        monkeypatch.setattr(catalog, "commit_table", commit)
        catalog.load_table("shop.stock").append(frame_of(DISC))
        return commit(*arguments)

    monkeypatch.setattr(catalog, "commit_table", come_first)
    serac.table(theirs).upsert(frame_of((4, "disc", 0)), on="id")
    assert seen_by(theirs) == [*STOCK, (4, "disc", 0)]


def test_a_commit_whose_reply_is_lost_counts_once(monkeypatch, catalog, theirs):
    commit = catalog.commit_table

    def lose_reply(*arguments):
        commit(*arguments)
        raise CommitStateUnknownException("no reply")

    monkeypatch.setattr(catalog, "commit_table", lose_reply)
    assert serac.table(theirs).append(frame_of(DISC)).rows_inserted == 1
    assert seen_by(theirs) == [*STOCK, DISC]


def test_a_refused_commit(monkeypatch, catalog, theirs):
    def refuse(*_):
        raise ForbiddenError("not for you")

    monkeypatch.setattr(catalog, "commit_table", refuse)
    with pytest.raises(serac.DeniedError, match="not for you"):
        serac.table(theirs).delete()
    assert seen_by(theirs.refresh()) == STOCK
