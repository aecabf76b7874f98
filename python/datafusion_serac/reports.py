"""What operations have done, and the parts of a table's history."""

from dataclasses import dataclass
from typing import Literal

Mode = Literal["auto", "copy-on-write", "merge-on-read"]


@dataclass(frozen=True)
class WriteReport:
    """What an append, overwrite, delete, update, merge or upsert has done.

    `mode` is the one that ran. `snapshot_id` is `None` if nothing changed. `reruns` counts the conflicts that it
    overcame. `is_replay` says that the table already had the writer's version. `unused_columns` are those of a
    merge's source that the table lacks.
    """

    rows_inserted: int
    rows_updated: int
    rows_deleted: int
    mode: Mode | None
    files_added: int
    files_dropped: int
    files_rewritten: int
    files_given_deletes: int
    snapshot_id: int | None
    reruns: int
    is_replay: bool
    unused_columns: list[str]


@dataclass(frozen=True)
class OptimizeReport:
    """The files that `optimize` has replaced, and in how many commits."""

    files_removed: int
    files_added: int
    rows_rewritten: int
    bytes_rewritten: int
    commits: int


@dataclass(frozen=True)
class PickedFile:
    """A file that `optimize` would rewrite, and why."""

    location: str
    bytes: int
    reason: str


@dataclass(frozen=True)
class VacuumReport:
    """What `vacuum` has removed."""

    snapshots_expired: int
    files_deleted: int
    bytes_deleted: int


@dataclass(frozen=True)
class UnusedFile:
    """A file that `vacuum` would delete. An orphan is one that no snapshot has named."""

    location: str
    bytes: int
    is_orphan: bool


@dataclass(frozen=True)
class EraseReport:
    """What `erase` has done. `files_left` held such rows, and are not the table's to delete."""

    rows_erased: int
    files_rewritten: int
    snapshots_expired: int
    files_deleted: int
    files_left: list[str]


@dataclass(frozen=True)
class AddFilesReport:
    """What `add_files` has added."""

    files_added: int
    rows_added: int
    partitions_changed: int
    is_replay: bool


@dataclass(frozen=True)
class LearningReport:
    """How many of a log's queries `cluster_for_queries` could use, and the columns that they filter."""

    texts_used: int
    texts_unused: int
    columns: list[str]


@dataclass(frozen=True)
class RewriteManifestsReport:
    """What `rewrite_manifests` has replaced."""

    manifests_removed: int
    manifests_added: int


@dataclass(frozen=True)
class RewriteDeletesReport:
    """What `rewrite_position_deletes` has replaced."""

    files_removed: int
    files_added: int
    bytes_removed: int
    bytes_added: int


@dataclass(frozen=True)
class Snapshot:
    """One committed state of a table's rows. `timestamp_ms` counts from 1970."""

    id: int
    parent_id: int | None
    timestamp_ms: int
    operation: str | None
    summary: dict[str, str]


@dataclass(frozen=True)
class Reference:
    """A branch or a tag: a name for a snapshot."""

    name: str
    is_tag: bool
    snapshot_id: int


@dataclass(frozen=True)
class ProgressReport:
    """How far a call has come. A total is what is known so far, and may grow."""

    seconds: float
    rows_read: int
    rows_to_read: int
    rows_written: int
    rows_to_write: int
    is_committing: bool
