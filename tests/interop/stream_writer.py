"""Commits as Flink's upsert jobs do: new rows, with equality deletes of their keys. PyIceberg writes the manifests."""

from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestWriterV2,
    write_manifest_list,
)
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.table.update import AddSnapshotUpdate, AssertRefSnapshotId, SetSnapshotRefUpdate
from pyiceberg.typedef import Record

POSITIONS = pa.schema(
    pa.field(name, of, False, {"PARQUET:field_id": number})
    for name, of, number in [("file_path", pa.string(), "2147483546"), ("pos", pa.int64(), "2147483545")]
)


class DeleteManifestWriter(ManifestWriterV2):
    def content(self):
        return ManifestContent.DELETES

    @property
    def _meta(self):
        return super()._meta | {"content": "deletes"}


class StreamWriter:
    """For an unpartitioned table of format v2 whose first column, a BIGINT, is its key."""

    def __init__(self, table):
        self.table, self.columns = table, schema_to_pyarrow(table.schema())

    def file(self, content, rows, **more):
        path = f"{self.table.location()}/data/{uuid4()}.parquet"
        output = self.table.io.new_output(path)
        with output.create() as stream:
            pq.write_table(rows, stream)
        sizes = {"record_count": len(rows), "file_size_in_bytes": len(output)}
        file = DataFile.from_args(
            content=content, file_path=path, file_format=FileFormat.PARQUET, partition=Record(), **sizes, **more
        )
        file.spec_id = 0
        return file

    def keys(self, ids):
        known = [key for key in ids if key is not None]
        bounds = {"lower_bounds": min, "upper_bounds": max}
        bounds = {name: {1: pick(known).to_bytes(8, "little", signed=True)} for name, pick in bounds.items()}
        counts = {"value_counts": {1: len(ids)}, "null_value_counts": {1: len(ids) - len(known)}}
        rows = pa.table([ids], pa.schema([self.columns.field(0)]))
        return self.file(DataFileContent.EQUALITY_DELETES, rows, equality_ids=[1], **bounds, **counts)

    def positions(self, path, position):
        """Without bounds, so that only its content says which file it is for."""
        return self.file(DataFileContent.POSITION_DELETES, pa.table([[path], [position]], POSITIONS))

    def upsert(self, ids, value):
        """The first row is written twice, and its first version is deleted by position."""
        data = self.file(DataFileContent.DATA, pa.table([ids[:1] + ids, [-1] + [value] * len(ids)], self.columns))
        self.commit([data], [self.keys(ids), self.positions(data.file_path, 0)])

    def commit(self, data, deletes):
        table, snapshot_id, manifests = self.table, uuid4().int >> 65, []
        for kind, files in [(ManifestWriterV2, data), (DeleteManifestWriter, deletes)]:
            if files:
                with kind(table.spec(), table.schema(), self.new_avro(), snapshot_id, "deflate") as writer:
                    for file in files:
                        status = ManifestEntryStatus.ADDED
                        writer.add(ManifestEntry.from_args(status=status, snapshot_id=snapshot_id, data_file=file))
                manifests.append(writer.to_manifest_file())
        while True:
            try:
                return self.add_snapshot(snapshot_id, manifests)
            except CommitFailedException:
                table.refresh()

    def add_snapshot(self, snapshot_id, manifests):
        table, output = self.table, self.new_avro()
        parent, number = table.current_snapshot(), table.metadata.last_sequence_number + 1
        with write_manifest_list(2, output, snapshot_id, parent.snapshot_id, number, "deflate") as writer:
            writer.add_manifests(manifests + parent.manifests(table.io))
        ids = {"snapshot_id": snapshot_id, "parent_snapshot_id": parent.snapshot_id, "sequence_number": number}
        snapshot = Snapshot(**ids, manifest_list=output.location, summary=Summary(Operation.OVERWRITE), schema_id=0)
        head = SetSnapshotRefUpdate(ref_name="main", type="branch", snapshot_id=snapshot_id)
        requirement = AssertRefSnapshotId(ref="main", snapshot_id=parent.snapshot_id)
        table._do_commit((AddSnapshotUpdate(snapshot=snapshot), head), (requirement,))

    def new_avro(self):
        return self.table.io.new_output(f"{self.table.location()}/metadata/{uuid4()}.avro")
