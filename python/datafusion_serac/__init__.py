"""Delete, update, merge and cluster rows of Apache Iceberg tables.

>>> import datafusion_serac as serac
>>> lake = serac.connect("warehouse")
>>> report = lake.table("orders").upsert(frame, on=["id"])
"""

from . import dbapi
from ._native import VERSION as __version__
from .connecting import connect, table
from .connection import Connection, Transaction
from .cursor import Cursor
from .errors import (
    AlreadyExistsError,
    ConflictError,
    CorruptError,
    DeniedError,
    Error,
    InvalidError,
    NotFoundError,
    OtherError,
    OutcomeUnknownError,
    SeracWarning,
    UnavailableError,
    UnsupportedError,
)
from .merge import Merge
from .reports import (
    AddFilesReport,
    EraseReport,
    LearningReport,
    OptimizeReport,
    PickedFile,
    ProgressReport,
    Reference,
    RewriteDeletesReport,
    RewriteManifestsReport,
    Snapshot,
    UnusedFile,
    VacuumReport,
    WriteReport,
)
from .rows import Column, Rows, Schema
from .tables import Table

__all__ = [
    "AddFilesReport",
    "AlreadyExistsError",
    "Column",
    "ConflictError",
    "Connection",
    "CorruptError",
    "Cursor",
    "DeniedError",
    "EraseReport",
    "Error",
    "InvalidError",
    "LearningReport",
    "Merge",
    "NotFoundError",
    "OptimizeReport",
    "OtherError",
    "OutcomeUnknownError",
    "PickedFile",
    "ProgressReport",
    "Reference",
    "RewriteDeletesReport",
    "RewriteManifestsReport",
    "Rows",
    "Schema",
    "SeracWarning",
    "Snapshot",
    "Table",
    "Transaction",
    "UnavailableError",
    "UnsupportedError",
    "UnusedFile",
    "VacuumReport",
    "WriteReport",
    "__version__",
    "connect",
    "dbapi",
    "table",
]
