"""Schemas, and renaming and dropping tables."""

import pytest
from lake import numbered, select_numbered

CREATE = f"CREATE TABLE t AS {select_numbered(0, 3)}"
# SeaweedFS's REST catalog cannot rename, deletes the files of any table that is dropped, and puts
# a control character in the location of a nested schema's table.
SQL_KINDS = ["sqlite", "postgres"]


def test_schemas(lake, kind):
    listing = f"SELECT schema_name FROM information_schema.schemata WHERE schema_name = '{lake.schema}'"
    assert lake.run(listing) == [{"schema_name": lake.schema}]
    assert "already exists" in lake.refusal(f"CREATE SCHEMA {lake.schema}")
    lake.run("CREATE TABLE t (id INT)")
    assert lake.schema in lake.refusal(f"DROP SCHEMA {lake.schema}")
    assert lake.table_names() == ["t"]
    left = lake.run("DROP TABLE t PURGE", f"DROP SCHEMA {lake.schema}", listing)
    if kind == "directory":
        # Unlike S3, SeaweedFS goes on listing a folder that has been emptied.
        assert "Contents" not in lake.s3.list_objects_v2(Bucket="data", Prefix=f"directory/{lake.schema}/")
    else:
        assert left == []


@pytest.mark.parametrize("kind", SQL_KINDS)
def test_nested_schemas(lake):
    lake.run(f"CREATE SCHEMA lake.{lake.schema}.deep", f"CREATE TABLE lake.{lake.schema}.deep.t AS SELECT 1 AS id")
    assert lake.pyiceberg.load_table((lake.schema, "deep", "t")).scan().to_arrow().to_pylist() == [{"id": 1}]
    assert lake.run(f'SELECT * FROM lake."{lake.schema}.deep".t') == [{"id": 1}]


@pytest.mark.parametrize("kind", SQL_KINDS)
def test_rename(lake):
    lake.run(CREATE, "ALTER TABLE t RENAME TO u", "DELETE FROM u WHERE id = 0")
    assert lake.table_names() == ["u"]
    # The old name is free, and its new table leaves the renamed one's files alone.
    lake.run(CREATE, "VACUUM t RETAIN 0 HOURS ORPHANS OLDER THAN 0 HOURS")
    assert "already exists" in lake.refusal("ALTER TABLE t RENAME TO u")
    lake.run("DROP TABLE t PURGE")
    lake.expect(numbered([1, 2]), "u")


@pytest.mark.parametrize("kind", ["rest"])
def test_a_rename_that_the_server_refuses(lake):
    lake.run(CREATE)
    assert "tables/rename failed: 404" in lake.refusal("ALTER TABLE t RENAME TO u")
    assert lake.table_names() == ["t"]


@pytest.mark.parametrize("kind", ["directory"])
def test_a_directory_table_is_its_folder(lake):
    lake.run(CREATE)
    assert "cannot be renamed" in lake.refusal("ALTER TABLE t RENAME TO u")
    assert "PURGE" in lake.refusal("DROP TABLE t")
    lake.expect(numbered(range(3)))


@pytest.mark.parametrize("kind", SQL_KINDS)
def test_drop_keeps_the_files(lake):
    lake.run(CREATE)
    location = lake.table().location()
    files = lake.objects(location)
    lake.run("DROP TABLE t")
    assert lake.table_names() == []
    assert files and lake.objects(location) == files


def test_purge_deletes_only_the_tables_files(lake):
    lake.run(CREATE, "DELETE FROM t WHERE id = 1", f"CREATE TABLE t2 AS {select_numbered(0, 3)}")
    location = lake.table().location()
    assert lake.objects(location)
    lake.run("DROP TABLE t PURGE")
    assert lake.table_names() == ["t2"]
    assert lake.objects(location) == set()
    lake.expect(numbered(range(3)), "t2")
