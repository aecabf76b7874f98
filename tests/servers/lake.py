"""One new schema of a catalog on S3, as Serac and PyIceberg see it."""

import json
import os
import subprocess
from uuid import uuid4

import pyarrow as pa
from catalogs import SERAC, catalog_properties, connect, s3_properties
from pyiceberg.catalog import load_catalog
from pyiceberg.table import StaticTable

COLUMNS = pa.schema([("id", pa.int64()), ("name", pa.string())])


def numbered(ids):
    return [(n, f"n{n}") for n in ids]


def select_numbered(start, stop):
    return f"SELECT value AS id, 'n' || value AS name FROM range({start}, {stop})"


def arrow(rows):
    return pa.Table.from_pylist([dict(zip(COLUMNS.names, row, strict=True)) for row in rows], COLUMNS)


def tuples(rows):
    return sorted(tuple(row.values()) for row in rows)


def shell(folder, statements, warehouse="warehouse", **variables):
    command = [SERAC, "-w", warehouse, "-q", "--format", "nd-json"]
    options = {"capture_output": True, "text": True, "timeout": 300, "cwd": folder, "env": os.environ | variables}
    result = subprocess.run(command, input=";\n".join(statements), **options)
    assert result.returncode in (0, 1) and "panicked" not in result.stderr, result.stderr
    return result


def output(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


class Lake:
    def __init__(self, kind, folder, s3):
        self.kind, self.folder, self.s3 = kind, folder, s3
        self.schema = f"s{uuid4().hex[:12]}"
        self.properties = catalog_properties(kind, folder)
        self.pyiceberg = None if kind == "directory" else load_catalog("lake", **self.properties)

    def shell(self, *statements, **variables):
        # The environment's key is wrong, so that only the catalog's can work.
        variables = {"AWS_SECRET_ACCESS_KEY": "not-the-key"} | variables
        return shell(self.folder, [*connect(self.properties, self.schema), *statements], **variables)

    def run(self, *statements):
        return output(self.shell(*statements))

    def refusal(self, *statements, **variables):
        result = self.shell(*statements, **variables)
        assert result.returncode == 1, result.stdout
        return result.stderr

    def table(self, name="t"):
        if self.pyiceberg:
            return self.pyiceberg.load_table((self.schema, name))
        # PyIceberg has no directory catalog, but it follows a folder's version hint.
        return StaticTable.from_metadata(f"{self.properties['warehouse']}/{self.schema}/{name}", s3_properties())

    def table_names(self):
        query = "SELECT table_name FROM information_schema.tables WHERE table_catalog = 'lake' AND table_schema = "
        names = sorted(row["table_name"] for row in self.run(f"{query}'{self.schema}'"))
        if self.pyiceberg:
            assert names == sorted(name for _, name in self.pyiceberg.list_tables(self.schema))
        return names

    def objects(self, folder):
        """The locations of the files below a folder."""
        bucket, prefix = folder.split("://")[1].split("/", 1)
        listing = self.s3.list_objects_v2(Bucket=bucket, Prefix=f"{prefix}/").get("Contents", [])
        return {f"s3://{bucket}/{entry['Key']}" for entry in listing if not entry["Key"].endswith("/")}

    def expect(self, rows, name="t"):
        assert tuples(self.run(f"SELECT * FROM {name}")) == sorted(rows), "Serac"
        assert tuples(self.table(name).scan().to_arrow().to_pylist()) == sorted(rows), "PyIceberg"
