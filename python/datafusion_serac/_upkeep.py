"""The methods of a table that look after its files."""

import json
import os
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, Literal, overload

from . import _frames, _parameters, _sql
from ._frames import Frame
from ._sql import Columns
from ._target import Target
from .reports import (
    AddFilesReport,
    EraseReport,
    LearningReport,
    OptimizeReport,
    PickedFile,
    RewriteDeletesReport,
    RewriteManifestsReport,
    UnusedFile,
    VacuumReport,
)


class TableUpkeep:
    _target: Target

    @overload
    def optimize(
        self, where: str | None = ..., *, full: bool = ..., cluster_by: Columns = ..., dry_run: Literal[False] = ...
    ) -> OptimizeReport: ...
    @overload
    def optimize(
        self, where: str | None = ..., *, full: bool = ..., cluster_by: Columns = ..., dry_run: Literal[True]
    ) -> list[PickedFile]: ...
    def optimize(
        self, where: str | None = None, *, full: bool = False, cluster_by: Columns = (), dry_run: bool = False
    ) -> OptimizeReport | list[PickedFile]:
        """Packs small files, applies deletes and clusters the rows.

        `where` keeps it to the files that may have such rows. `full` rewrites the good files too. `cluster_by` gives
        the table other clustering columns. With `dry_run` it only lists the files.
        """
        sql = f"OPTIMIZE TABLE {self._target.sql}{' FULL' if full else ''}{_sql.clause('WHERE', where)}"
        sql += f" ZORDER BY ({_sql.column_list(cluster_by)})" if cluster_by else ""
        if dry_run:
            return [PickedFile(**file) for file in self._target.report("PickedFile", f"{sql} DRY RUN", {})]
        return OptimizeReport(**self._target.report("OptimizeReport", sql, {}))

    @overload
    def vacuum(
        self,
        retain: timedelta | None = ...,
        *,
        retain_last: int | None = ...,
        orphans_older_than: timedelta | None = ...,
        dry_run: Literal[False] = ...,
    ) -> VacuumReport: ...
    @overload
    def vacuum(
        self,
        retain: timedelta | None = ...,
        *,
        retain_last: int | None = ...,
        orphans_older_than: timedelta | None = ...,
        dry_run: Literal[True],
    ) -> list[UnusedFile]: ...
    def vacuum(
        self,
        retain: timedelta | None = None,
        *,
        retain_last: int | None = None,
        orphans_older_than: timedelta | None = None,
        dry_run: bool = False,
    ) -> VacuumReport | list[UnusedFile]:
        """Expires the snapshots that are older than `retain`, by default 5 days, and deletes their files.

        The newest `retain_last` snapshots stay in any case. With `dry_run` it only lists the files.
        """
        report = json.loads(self._target.native.vacuum(retain, retain_last, orphans_older_than, dry_run))
        return [UnusedFile(**file) for file in report] if dry_run else VacuumReport(**report)

    def erase(self, where: str, /, *parameters: Any, **named: Any) -> EraseReport:
        """Deletes rows so that no file has them any more. It expires the snapshots that did."""
        sql = f"ERASE FROM {self._target.sql} WHERE {_sql.expression(where)}"
        return EraseReport(**self._target.report("EraseReport", sql, _parameters.encode(parameters, named)))

    def cluster_for_queries(self, log: Frame) -> LearningReport:
        """Learns a layout from a frame with the texts of queries. `optimize` then moves the rows into it."""
        with _frames.source(self._target.session, log, True) as (rows, _):
            return LearningReport(**json.loads(self._target.native.cluster_for_queries(f"SELECT * FROM {rows}")))

    def add_files(
        self, path: str | os.PathLike[str], *, partition: Mapping[str, str] | None = None, verify_values: bool = False
    ) -> AddFilesReport:
        """Adds the Parquet files of a folder or glob where they are. `partition` picks some `key=value` folders."""
        report = self._target.native.add_files(os.fspath(path), dict(partition or {}), verify_values)
        return AddFilesReport(**json.loads(report))

    def rewrite_manifests(self) -> RewriteManifestsReport:
        """Merges the files that list the data files."""
        return RewriteManifestsReport(**json.loads(self._target.native.rewrite_manifests()))

    def rewrite_position_deletes(self) -> RewriteDeletesReport:
        """Merges delete files, and drops those that no longer apply."""
        return RewriteDeletesReport(**json.loads(self._target.native.rewrite_position_deletes()))
