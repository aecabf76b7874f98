"""Writes the metadata of a large, unpartitioned v2 table directly: one append, and one manifest, a snapshot.

File n claims the ids from `n * ROWS_PER_FILE`. Only one data file exists.
"""

import io
import json
import struct
import uuid
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
from common import HINT
from pyiceberg.manifest import MANIFEST_ENTRY_SCHEMAS, MANIFEST_LIST_FILE_SCHEMAS
from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import new_table_metadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.types import LongType, NestedField
from pyiceberg.utils.schema_conversion import AvroSchemaConversion

ROWS_PER_FILE = 1000
COLUMNS = ("id", "a", "b", "c", "d")
SCHEMA = Schema(*(NestedField(at, name, LongType()) for at, name in enumerate(COLUMNS, 1)))
FIRST_COMMIT_MS = 1_700_000_000_000


class AvroFormat:
    """Takes records that are already encoded, since each manifest list repeats those of the one before."""

    def __init__(self, schema: Schema, name: str) -> None:
        self.schema: Any = AvroSchemaConversion().iceberg_to_avro(schema, name)
        self.parsed = fastavro.parse_schema(self.schema)

    def encode(self, record: dict[str, Any]) -> bytes:
        buffer = io.BytesIO()
        fastavro.schemaless_writer(buffer, self.parsed, record)
        return buffer.getvalue()

    def write(self, path: Path, records: Sequence[bytes], metadata: dict[str, str]) -> None:
        marker, block = uuid.uuid4().bytes, zlib.compress(b"".join(records), wbits=-15)
        with path.open("wb") as file:
            fastavro.writer(file, self.schema, [], "deflate", metadata=metadata, sync_marker=marker)
            fastavro.schemaless_writer(file, "long", len(records))
            fastavro.schemaless_writer(file, "bytes", block)
            file.write(marker)


def data_file(location: Path, number: int, size: int) -> dict[str, Any]:
    def each_column(value: object) -> list[dict[str, object]]:
        return [{"key": field.field_id, "value": value} for field in SCHEMA.fields]

    return {
        "content": 0,
        "file_path": f"{location}/data/{number:06}.parquet",
        "file_format": "PARQUET",
        "partition": {},
        "record_count": ROWS_PER_FILE,
        "file_size_in_bytes": size,
        "column_sizes": each_column(size // len(COLUMNS)),
        "value_counts": each_column(ROWS_PER_FILE),
        "null_value_counts": each_column(0),
        "lower_bounds": each_column(struct.pack("<q", number * ROWS_PER_FILE)),
        "upper_bounds": each_column(struct.pack("<q", (number + 1) * ROWS_PER_FILE - 1)),
        "split_offsets": [4],
    }


def write(folder: Path, location: Path, files: int, snapshots: int, present_id: int) -> None:
    """Fills `folder`, which will be moved to `location`. The file that exists is that of `present_id`."""
    for name in ("data", "metadata"):
        (folder / name).mkdir(parents=True)
    number = present_id // ROWS_PER_FILE
    present, ids = folder / f"data/{number:06}.parquet", range(number * ROWS_PER_FILE, (number + 1) * ROWS_PER_FILE)
    pq.write_table(pa.table(dict.fromkeys(COLUMNS, ids), SCHEMA.as_arrow()), present)
    size = present.stat().st_size

    entry_format = AvroFormat(MANIFEST_ENTRY_SCHEMAS[2], "manifest_entry")
    list_format = AvroFormat(MANIFEST_LIST_FILE_SCHEMAS[2], "manifest_file")
    header = {"schema": SCHEMA.model_dump_json(), "partition-spec": "[]", "partition-spec-id": "0", "content": "data"}
    manifests: list[bytes] = []
    history: list[dict[str, Any]] = []
    for commit in range(1, snapshots + 1):
        numbers = range(files * (commit - 1) // snapshots, files * commit // snapshots)
        entries = [{"status": 1, "snapshot_id": commit, "data_file": data_file(location, n, size)} for n in numbers]
        manifest, manifest_list = f"metadata/{commit}-m0.avro", f"metadata/snap-{commit}.avro"
        entry_format.write(folder / manifest, [*map(entry_format.encode, entries)], header | {"format-version": "2"})
        counts = {f"{kind}_{unit}_count": 0 for kind in ("existing", "deleted") for unit in ("files", "rows")}
        description = {
            "manifest_path": f"{location}/{manifest}",
            "manifest_length": (folder / manifest).stat().st_size,
            "partition_spec_id": 0,
            "content": 0,
            "sequence_number": commit,
            "min_sequence_number": commit,
            "added_snapshot_id": commit,
            "added_files_count": len(numbers),
            "added_rows_count": len(numbers) * ROWS_PER_FILE,
            "partitions": [],
        }
        manifests.insert(0, list_format.encode(description | counts))
        list_format.write(folder / manifest_list, manifests, {"format-version": "2"})
        totals = {
            "data-files": numbers.stop,
            "records": numbers.stop * ROWS_PER_FILE,
            "files-size": numbers.stop * size,
        }
        totals |= {"delete-files": 0, "position-deletes": 0, "equality-deletes": 0}
        snapshot = {
            "snapshot-id": commit,
            "sequence-number": commit,
            "timestamp-ms": FIRST_COMMIT_MS + commit,
            "manifest-list": f"{location}/{manifest_list}",
            "schema-id": 0,
            "summary": {"operation": "append"} | {f"total-{key}": str(total) for key, total in totals.items()},
        }
        history.append(snapshot | ({"parent-snapshot-id": commit - 1} if history else {}))

    empty = new_table_metadata(SCHEMA, UNPARTITIONED_PARTITION_SPEC, UNSORTED_SORT_ORDER, str(location))
    metadata = json.loads(empty.model_dump_json()) | {
        "current-snapshot-id": snapshots,
        "last-sequence-number": snapshots,
        "refs": {"main": {"snapshot-id": snapshots, "type": "branch"}},
        "snapshots": history,
        "snapshot-log": [{key: snapshot[key] for key in ("snapshot-id", "timestamp-ms")} for snapshot in history],
    }
    (folder / "metadata/v1.metadata.json").write_text(json.dumps(metadata))
    (folder / HINT).write_text("1")
