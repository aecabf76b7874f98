"""The methods of a table that read and change its definition and its history."""

from collections.abc import Mapping
from typing import Any

from . import _sql
from ._sql import ColumnPath, Columns, Version, column_list, path_of, plain_version, quoted
from ._target import Target
from .reports import Reference, Snapshot
from .rows import Rows, Schema


def property_text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


class TableDefinition:
    """Each change is one commit. In a transaction, several are one."""

    _target: Target

    @property
    def name(self) -> tuple[str, str, str]:
        """The names of its catalog, its schema and itself."""
        return self._target.name

    @property
    def schema(self) -> Schema:
        """The columns."""
        return Schema(self._target.native.schema())

    @property
    def properties(self) -> dict[str, str]:
        """A copy of the table properties."""
        return dict(self._target.describe("properties"))

    @property
    def location(self) -> str:
        """The folder or URL that holds the table's files."""
        return str(self._target.describe("location"))

    @property
    def format_version(self) -> int:
        """Iceberg's format version: 1, 2 or 3."""
        return int(self._target.describe("format_version"))

    @property
    def identifier_fields(self) -> list[str]:
        """The columns that tell rows apart, if the table names any."""
        return [".".join(path) for path in self._target.describe("identifier_fields")]

    def snapshots(self) -> list[Snapshot]:
        """The snapshots that have not expired, oldest first."""
        return [Snapshot(**own) for own in self._target.describe("snapshots")]

    def current_snapshot(self) -> Snapshot | None:
        """The snapshot that a scan reads, if the table has ever had rows."""
        own = self._target.describe("current_snapshot")
        return Snapshot(**own) if own else None

    def references(self) -> list[Reference]:
        """The branches and tags."""
        return [Reference(**own) for own in self._target.describe("references")]

    def writer_versions(self) -> dict[str, int]:
        """The last version of each writer. See `as_writer`."""
        return dict(self._target.describe("writer_versions"))

    def changes(self, after: Version | None = None, up_to: Version | None = None) -> Rows:
        """The rows that commits have inserted, deleted or updated, each with its `_change_type`."""
        first, last = (None if own is None else plain_version(own) for own in (after, up_to))
        return Rows(self._target.native.changes(first, last))

    def alter(self, action: str) -> None:
        """Runs any action of `ALTER TABLE`, such as `"WRITE ORDERED BY day DESC"`."""
        self._target.session.own_sql(f"ALTER TABLE {quoted(*self.name)} {_sql.fragment(action)}", {})

    def add_column(self, column: ColumnPath, type: str) -> None:
        """Adds a column or a field of a struct. The type is SQL's, such as `"DECIMAL(12, 2)"`."""
        self.alter(f"ADD COLUMN {quoted(*path_of(column))} {_sql.fragment(type)}")

    def drop_column(self, column: ColumnPath) -> None:
        """Removes a column. Its values stay in the files until they are rewritten."""
        self.alter(f"DROP COLUMN {quoted(*path_of(column))}")

    def rename_column(self, column: ColumnPath, name: str) -> None:
        """Gives a column another name."""
        self.alter(f"RENAME COLUMN {quoted(*path_of(column))} TO {quoted(name)}")

    def set_type(self, column: ColumnPath, type: str) -> None:
        """Widens a column, as from `INT` to `BIGINT`."""
        self.alter(f"ALTER COLUMN {quoted(*path_of(column))} TYPE {_sql.fragment(type)}")

    def set_properties(self, properties: Mapping[str, Any]) -> None:
        """Sets table properties, and leaves the others."""
        pairs = (f"{_sql.text(key)} = {_sql.text(property_text(value))}" for key, value in properties.items())
        self.alter(f"SET TBLPROPERTIES ({', '.join(pairs)})")

    def unset_properties(self, *keys: str) -> None:
        """Removes table properties."""
        self.alter(f"UNSET TBLPROPERTIES ({', '.join(map(_sql.text, keys))})")

    def identify_by(self, columns: Columns) -> None:
        """Names the NOT NULL columns that tell rows apart. `upsert` and `changes` use them."""
        self.alter(f"SET IDENTIFIER FIELDS {column_list(columns)}")

    def cluster_by(self, columns: Columns) -> None:
        """Clusters later writes, and `optimize`, by these columns, or by none."""
        self.alter(f"CLUSTER BY ({column_list(columns)})" if columns else "CLUSTER BY NONE")

    def add_partition_field(self, term: ColumnPath) -> None:
        """Partitions later writes also by a column, or by a term such as `"day(ts)"`."""
        self.alter(f"ADD PARTITION FIELD {_sql.term(term)}")

    def drop_partition_field(self, term: ColumnPath) -> None:
        """No longer partitions later writes by this."""
        self.alter(f"DROP PARTITION FIELD {_sql.term(term)}")

    def create_tag(self, name: str, version: Version | None = None) -> None:
        """Names a snapshot, by default the current one, and keeps it from `vacuum`."""
        self._target.native.create_reference(name, None if version is None else plain_version(version), True)

    def drop_tag(self, name: str) -> None:
        """Removes a tag."""
        self.alter(f"DROP TAG {quoted(name)}")

    def create_branch(self, name: str, version: Version | None = None) -> None:
        """Starts a branch at a snapshot, by default the current one. See `on_branch`."""
        self._target.native.create_reference(name, None if version is None else plain_version(version), False)

    def drop_branch(self, name: str) -> None:
        """Removes a branch."""
        self.alter(f"DROP BRANCH {quoted(name)}")

    def fast_forward(self, branch: str, to: str) -> None:
        """Moves `branch` on to the head of `to`, as in `fast_forward("main", "audit")`."""
        self._target.native.fast_forward(branch, to)

    def cherry_pick(self, snapshot_id: int) -> int:
        """Applies a snapshot's changes to this branch, and gives the id of the snapshot that then is current."""
        return self._target.native.cherry_pick(snapshot_id)

    def restore(self, version: Version) -> None:
        """Makes a past version the current one, with the columns that it had. Later snapshots stay."""
        self._target.native.restore(plain_version(version))

    def roll_back(self, version: Version) -> None:
        """Moves this branch back to one of its earlier snapshots."""
        self._target.native.roll_back(plain_version(version))

    def set_current(self, version: Version) -> None:
        """Moves this branch to any snapshot."""
        self._target.native.set_current(plain_version(version))
