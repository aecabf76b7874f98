"""A Serac session in the program `examples/sql_pipe.rs`, on a warehouse of its own."""

import json
import os
import select
import shutil
import subprocess
import tempfile
from typing import NamedTuple

MEMORY_FOLDER = "/dev/shm"
TIMEOUT_SECONDS = 120


class Answer(NamedTuple):
    rows: list[list[str | None]] | None = None
    error: str | None = None
    panic: str | None = None


class Session:
    """Starts with `start`, which also replaces the process and the tables of an earlier start."""

    def __init__(self, program: str) -> None:
        self.program = program
        self.process: subprocess.Popen[bytes] | None = None
        self.warehouse = ""

    def start(self) -> None:
        self.close()
        parent = MEMORY_FOLDER if os.access(MEMORY_FOLDER, os.W_OK) else None
        self.warehouse = tempfile.mkdtemp(prefix="serac-differential-", dir=parent)
        self.process = subprocess.Popen([self.program, self.warehouse], stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def close(self) -> None:
        if self.process:
            self.process.kill()
            self.process.communicate()
            self.process = None
            shutil.rmtree(self.warehouse)

    def metadata_files(self, table: str) -> set[str]:
        """They change with each commit, and cost less to list than the rows do to read."""
        return {name for name in os.listdir(f"{self.warehouse}/public/{table}/metadata") if ".metadata.json" in name}

    def ask(self, sql: str, door: str = "serac_sql") -> Answer:
        """A crash or a hang is reported as a panic. After any panic, the session must be started again."""
        assert self.process and self.process.stdin and self.process.stdout
        self.process.stdin.write(json.dumps({"door": door, "sql": sql}).encode() + b"\n")
        self.process.stdin.flush()
        if not select.select([self.process.stdout], [], [], TIMEOUT_SECONDS)[0]:
            return Answer(panic=f"No answer in {TIMEOUT_SECONDS} seconds")
        if line := self.process.stdout.readline():
            return Answer(**json.loads(line))
        return Answer(panic=f"The process ended with status {self.process.wait()}")
