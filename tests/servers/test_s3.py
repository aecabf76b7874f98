"""Paths, uploads and files on S3."""

import io
import json

import pyarrow.parquet as pq
import pytest
from lake import COLUMNS, arrow, numbered, output, select_numbered, shell, tuples


def key_of(location):
    return location.split("://data/")[1]


@pytest.mark.parametrize("kind", ["sqlite"])
def test_a_table_that_records_s3a_paths(lake):
    folder = f"data/hadoop/{lake.schema}"
    table = lake.pyiceberg.create_table((lake.schema, "t"), COLUMNS, location=f"s3a://{folder}")
    table.append(arrow(numbered(range(4))))
    table.append(arrow(numbered(range(4, 8))))
    lake.run(
        "SET serac.row_level_mode = 'merge-on-read'",
        "DELETE FROM t WHERE id = 1",
        "SET serac.row_level_mode = 'copy-on-write'",
        "DELETE FROM t WHERE id = 5",
        "VACUUM t RETAIN 0 HOURS ORPHANS OLDER THAN 0 HOURS",
    )
    lake.expect(numbered([0, 2, 3, 4, 6, 7]))
    # Two data files and a delete file.
    assert len(lake.objects(f"s3://{folder}/data")) == 3


@pytest.mark.parametrize("kind", ["directory"])
def test_the_shells_warehouse_by_the_environment(lake):
    warehouse = lake.properties["warehouse"]
    output(shell(lake.folder, [f"CREATE TABLE {lake.schema}.t AS {select_numbered(0, 3)}"], warehouse))
    output(shell(lake.folder, [f"DELETE FROM {lake.schema}.t WHERE id = 1"], warehouse.replace("s3:", "s3a:")))
    lake.expect(numbered([0, 2]))


@pytest.mark.parametrize("kind", ["directory"])
def test_a_large_file_is_uploaded_in_parts(lake):
    rows, width = 4500, 4096
    lake.run(
        f"""CREATE TABLE t TBLPROPERTIES ('write.parquet.compression-codec' = 'uncompressed')
            AS SELECT value AS id, repeat(md5(CAST(value AS TEXT)), {width // 32}) AS text FROM range({rows})"""
    )
    [task] = lake.table().scan().plan_files()
    head = lake.s3.head_object(Bucket="data", Key=key_of(task.file.file_path))
    assert head["ContentLength"] == task.file.file_size_in_bytes > 16 << 20
    # Such a file's ETag ends in its number of parts.
    assert head["ETag"].endswith('-2"')
    assert lake.run("SELECT sum(octet_length(text)) AS size FROM t") == [{"size": rows * width}]
    assert lake.table().scan().to_arrow().num_rows == rows
    assert not lake.s3.list_multipart_uploads(Bucket="data").get("Uploads")


# The bucket of SeaweedFS's REST catalog refuses Puffin files.
@pytest.mark.parametrize("kind", ["directory", "sqlite", "postgres"])
def test_deletion_vectors(lake):
    lake.run(
        f"CREATE TABLE t TBLPROPERTIES ('format-version' = '3') AS {select_numbered(0, 10)}",
        "DELETE FROM t WHERE id = 1",
        "DELETE FROM t WHERE id = 8",
    )
    lake.expect(numbered([0, 2, 3, 4, 5, 6, 7, 9]))
    [task] = lake.table().scan().plan_files()
    assert [(file.file_format.value, file.record_count) for file in task.delete_files] == [("PUFFIN", 2)]


@pytest.mark.parametrize("kind", ["directory"])
def test_files_by_their_url(lake):
    folder = f"s3://data/files/{lake.schema}"
    parquet = io.BytesIO()
    pq.write_table(arrow(numbered([1, 2])), parquet)
    contents = {
        "parts/a.parquet": parquet.getvalue(),
        "rows.csv": "id,name\n4,n4\n",
        "rows.json": json.dumps({"id": 5, "name": "n5"}),
    }
    for name, content in contents.items():
        lake.s3.put_object(Bucket="data", Key=key_of(f"{folder}/{name}"), Body=content)
    output(shell(lake.folder, [f"COPY ({select_numbered(3, 4)}) TO '{folder}/parts/b.parquet'"]))
    ids_at = {
        f"{folder}/parts/a.parquet": [1, 2],
        f"{folder.replace('s3:', 's3a:')}/parts/b.parquet": [3],
        f"{folder}/parts": [1, 2, 3],
        f"{folder}/parts/*.parquet": [1, 2, 3],
        f"{folder}/rows.csv": [4],
        f"{folder}/rows.json": [5],
    }
    for path, ids in ids_at.items():
        assert tuples(output(shell(lake.folder, [f"SELECT id, name FROM '{path}'"]))) == numbered(ids), path
    footer = f"SELECT min, max FROM column_statistics('{folder}/parts/a.parquet') WHERE path = 'id'"
    assert output(shell(lake.folder, [footer])) == [{"min": "1", "max": "2"}]


@pytest.mark.parametrize("kind", ["sqlite"])
def test_another_catalogs_table_is_read_only_by_its_path(lake):
    table = lake.pyiceberg.create_table((lake.schema, "t"), COLUMNS)
    table.append(arrow(numbered(range(3))))
    for path in (table.location(), table.metadata_location):
        assert tuples(output(shell(lake.folder, [f"SELECT * FROM '{path}'"]))) == numbered(range(3))
        attach = f"CREATE EXTERNAL TABLE e STORED AS ICEBERG LOCATION '{path}'"
        assert "read-only" in shell(lake.folder, [attach, "DELETE FROM e"]).stderr
    lake.expect(numbered(range(3)))
