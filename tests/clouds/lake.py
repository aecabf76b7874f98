"""A catalog as the shell reaches it."""

import json
import os
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from emulators import TARGET

SERAC = os.environ.get("SERAC", str(TARGET / "debug/serac"))
REGION = "us-east-1"


def numbers(start: int, stop: int) -> str:
    return f"SELECT value AS id, 'n' || value AS name FROM range({start}, {stop})"


@dataclass
class Lake:
    folder: Path
    properties: dict[str, str]
    variables: dict[str, str] = field(default_factory=dict)
    schema: str = "public"

    def start(self, *statements: str) -> subprocess.Popen[str]:
        pairs = ", ".join(f"'{key}' = '{value}'" for key, value in self.properties.items())
        script = [f"CREATE CATALOG lake WITH ({pairs})", "SET datafusion.catalog.default_catalog = 'lake'"]
        script += [f"SET datafusion.catalog.default_schema = '{self.schema}'", *statements]
        command = [SERAC, "--format", "nd-json", "-c", ";\n".join(script)]
        variables, pipe = os.environ | {"HOME": str(self.folder)} | self.variables, subprocess.PIPE
        return subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, cwd=self.folder, env=variables)

    def shell(self, *statements: str) -> subprocess.CompletedProcess[str]:
        return finish(self.start(*statements))

    def run(self, *statements: str) -> list[dict[str, Any]]:
        return rows_of(self.shell(*statements))

    def refusal(self, *statements: str) -> str:
        result = self.shell(*statements)
        assert result.returncode == 1, result.stdout
        return result.stderr

    def ids(self, table: str = "t") -> list[int]:
        return [row["id"] for row in self.run(f"SELECT id FROM {table} ORDER BY id")]


def finish(process: subprocess.Popen[str]) -> subprocess.CompletedProcess[str]:
    try:
        out, error = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode in (0, 1) and "panicked" not in error, error
    return subprocess.CompletedProcess(process.args, process.returncode, out, error)


def rows_of(result: subprocess.CompletedProcess[str]) -> list[dict[str, Any]]:
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]
