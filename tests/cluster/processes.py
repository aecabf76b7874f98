"""A scheduler and two executors on loopback, and a shell that uses them."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from with_servers import HOST, free_ports, running, wait_for

SERAC = os.environ["SERAC"]
PATIENCE_SECONDS = 120


@dataclass
class Executor:
    process: subprocess.Popen[bytes]
    log: Path

    def tasks(self, kind: str = "") -> int:
        """How many partitions of that kind of work it has begun."""
        return self.log.read_text(errors="replace").count(f"{kind}: partition ")


@dataclass
class Cluster:
    url: str
    executors: list[Executor]
    log: Path = Path()

    @contextmanager
    def all_working(self, *kinds: str) -> Iterator[None]:
        """Fails unless every executor does each kind of work meanwhile."""
        before = {(executor.log, kind): executor.tasks(kind) for executor in self.executors for kind in kinds}
        yield
        for executor in self.executors:
            for kind in kinds:
                assert executor.tasks(kind) > before[executor.log, kind], f"{executor.log.stem} had no task '{kind}'"


@contextmanager
def started(folder: Path, timeout_seconds: int = 60, options: Sequence[str] = ()) -> Iterator[Cluster]:
    """Each executor has one core and a folder of its own, and also gets `options`."""
    logging = "warn,datafusion_serac=info,ballista_executor::execution_loop=info"
    ports, environment = free_ports(), os.environ | {"RUST_LOG": logging}
    with ExitStack() as stack:

        def start(name: str, *arguments: object) -> Executor:
            home, log = folder / name, folder / f"{name}.log"
            home.mkdir()
            command = [SERAC, *map(str, arguments)]
            return Executor(stack.enter_context(running(command, log, signal.SIGKILL, cwd=home, env=environment)), log)

        port = next(ports)
        log = start("scheduler", "scheduler", "--port", port, "--executor-timeout", timeout_seconds).log
        cluster = Cluster(f"df://{HOST}:{port}", [], log)
        for name in ("first", "second"):
            own = ["--port", next(ports), "--cores", 1, "--work-dir", folder / name]
            cluster.executors.append(start(name, "executor", "--scheduler", cluster.url, *own, *options))
        for executor in cluster.executors:
            wait_for(executor.process, "Starting poll work loop", executor.log)
        yield cluster


@dataclass(frozen=True)
class Shell:
    warehouse: Path | str
    cluster: Cluster | None = None

    def start(self, *statements: str) -> subprocess.Popen[str]:
        command = [SERAC, "--quiet", "--format", "csv", "--warehouse", str(self.warehouse)]
        command += ["--ballista", self.cluster.url] if self.cluster else []
        for statement in ("SET datafusion.execution.target_partitions = 4", *statements):
            command += ["--command", statement]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def run(self, *statements: str) -> str:
        """The last line of the results. A failure raises RuntimeError."""
        with self.start(*statements) as shell:
            try:
                output, errors = shell.communicate(timeout=PATIENCE_SECONDS)
            finally:
                shell.kill()
        if shell.returncode:
            raise RuntimeError(errors)
        return output.strip().rpartition("\n")[2]


def wait_until(is_so: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not is_so():
        if time.monotonic() > deadline:
            raise TimeoutError(what)
        time.sleep(0.005)
