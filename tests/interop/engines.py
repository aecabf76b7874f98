"""One table, `t`, as Serac, PyIceberg and DuckDB see it."""

import json
import math
import os
import re
import subprocess
from collections import Counter
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from uuid import UUID

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.table import StaticTable

ROOT = Path(__file__).resolve().parents[2]
SERAC = os.environ.get("SERAC", ROOT / "target/debug/serac")

COW, MOR = "copy-on-write", "merge-on-read"
VERSIONS_AND_MODES = [(1, COW), (2, COW), (2, MOR), (2, "auto"), (3, COW), (3, MOR), (3, "auto")]
# Rewritten files, position delete files and deletion vectors.
DELETE_KINDS = [(2, COW), (2, MOR), (3, MOR)]
READERS = ("serac", "pyiceberg", "duckdb")


def connect_duckdb(extensions=("httpfs", "avro", "iceberg")):
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    for name in extensions:
        path = files(f"duckdb_extension_{name}") / f"extensions/v{duckdb.__version__}/{name}.duckdb_extension"
        connection.execute(f"LOAD '{path}'")
    connection.execute("SET TimeZone = 'UTC'")
    return connection


def properties(version, mode):
    return f"TBLPROPERTIES ('format-version' = '{version}', 'serac.row-level.mode' = '{mode}')"


def comparable(value):
    """A hashable form that is the same whichever engine gave the value."""
    match value:
        case float() if math.isnan(value):
            return "NaN"
        case UUID():
            return value.bytes
        # DuckDB gives a UUID as text.
        case str() if re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", value):
            return UUID(value).bytes
        case datetime() if value.tzinfo:
            return value.astimezone(UTC)
        case dict():
            return comparable(list(value.values()))
        case list() | tuple():
            return tuple(map(comparable, value))
    return value


def bag(rows):
    """The rows of an Arrow table or a list, without their order."""
    if isinstance(rows, pa.Table):
        # A datetime cannot hold nanoseconds.
        columns = (c.cast(pa.int64()) if getattr(c.type, "unit", None) == "ns" else c for c in rows.columns)
        rows = zip(*(column.to_pylist() for column in columns), strict=True)
    return Counter(map(comparable, rows))


class Lake:
    def __init__(self, folder, duck):
        self.folder = folder
        self.duck = duck
        self.warehouse = folder / "warehouse"
        self.location = self.warehouse / "public/t"

    def shell(self, *statements):
        command = [SERAC, "-w", self.warehouse, "-q", "--format", "nd-json"]
        result = subprocess.run(command, input=";\n".join(statements), capture_output=True, text=True, timeout=120)
        assert result.returncode in (0, 1) and "panicked" not in result.stderr, result.stderr
        return result

    def run(self, *statements):
        result = self.shell(*statements)
        assert result.returncode == 0, result.stderr
        return [json.loads(line) for line in result.stdout.split("\n") if line]

    def count(self, *statements):
        return self.run(*statements)[-1]["count"]

    def refusal(self, *statements):
        """The error of statements that must fail and leave every file as it was."""
        before = self.contents()
        result = self.shell(*statements)
        assert result.returncode == 1, result.stdout
        assert self.contents() == before
        return result.stderr

    def contents(self):
        return {path: path.read_bytes() for path in self.warehouse.rglob("*") if path.is_file()}

    def stage(self, name, rows):
        """The statement that offers an Arrow table to Serac under a name."""
        path = self.folder / f"{name}.parquet"
        pq.write_table(rows, path)
        return f"CREATE EXTERNAL TABLE {name} STORED AS PARQUET LOCATION '{path}'"

    def metadata_file(self):
        return max(self.location.glob("metadata/v*.metadata.json"), key=lambda path: int(path.name[1:].split(".")[0]))

    def table(self):
        return StaticTable.from_metadata(str(self.metadata_file()))

    def entries(self):
        table = self.table()
        manifests = table.current_snapshot().manifests(table.io)
        return [entry for manifest in manifests for entry in manifest.fetch_manifest_entry(table.io)]

    def files(self, content=0):
        return [entry.data_file for entry in self.entries() if entry.data_file.content == content]

    def read(self, reader, where="true", columns="*"):
        if reader == "pyiceberg":
            return self.table().scan(where, tuple(columns.split(", "))).to_arrow()
        if reader == "duckdb":
            return self.duck.sql(
                f"SELECT {columns} FROM iceberg_scan('{self.location}') WHERE {where}"
            ).to_arrow_table()
        # JSON would lose types, and NaN.
        path = self.folder / "result.parquet"
        count = self.count(f"COPY (SELECT {columns} FROM t WHERE {where}) TO '{path}'")
        return pq.ParquetFile(path).read() if count else []

    def expect(self, rows, where="true", columns="*", readers=READERS):
        for reader in readers:
            assert bag(self.read(reader, where, columns)) == bag(rows), f"{reader}, where {where}"
