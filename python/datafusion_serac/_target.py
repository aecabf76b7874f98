"""A table as the statements of its methods name it."""

import json
from dataclasses import dataclass
from typing import Any

from . import _native
from ._sql import quoted
from .reports import Mode, WriteReport


@dataclass(frozen=True)
class Target:
    session: _native.Session
    name: tuple[str, str, str]
    branch: str | None = None
    writer: tuple[str, int] | None = None

    @property
    def native(self) -> _native.Table:
        return _native.Table(self.session, self.name, self.branch, self.writer)

    @property
    def sql(self) -> str:
        return quoted(*self.name, *([] if self.branch is None else [f"branch_{self.branch}"]))

    def describe(self, part: str) -> Any:
        return json.loads(self.native.describe(part))

    def report(self, kind: str, sql: str, parameters: dict[str, Any], **settings: str | None) -> Any:
        if self.writer:
            settings |= {"writer_id": self.writer[0], "writer_version": str(self.writer[1])}
        own = [(f"serac.{key}", value) for key, value in settings.items() if value is not None]
        return json.loads(self.session.report(kind, sql, parameters, own))

    def write(self, sql: str, parameters: dict[str, Any], mode: Mode | None = None, **settings: str) -> WriteReport:
        return WriteReport(**self.report("WriteReport", sql, parameters, row_level_mode=mode, **settings))


def evolution(is_wanted: bool) -> str:
    return " WITH SCHEMA EVOLUTION" if is_wanted else ""
