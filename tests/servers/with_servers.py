#!/usr/bin/env python3
"""Runs SeaweedFS and PostgreSQL on free loopback ports for the length of one command.

    tests/servers/with_servers.py pytest tests/servers

The command gets the AWS_* variables for S3, which has the plain buckets `data` and `fixtures` and the catalog's
bucket `warehouse`, and also TEST_REST_URI and TEST_POSTGRES_URI.

If `weed` is not on PATH, micromamba installs it from conda-forge under Cargo's target folder.
If PostgreSQL is absent, apt-get installs it, which needs root.
"""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

HOST = "127.0.0.1"
SEAWEEDFS = "seaweedfs=4.18"
# SeaweedFS serves gRPC this far above each of its ports.
GRPC_OFFSET = 10_000
START_SECONDS = 120
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parents[2] / "target")).resolve()


def find_weed() -> str:
    prefix = TARGET / "seaweedfs"
    if found := shutil.which("weed") or shutil.which(prefix / "bin/weed"):
        return str(found)
    if not shutil.which("micromamba"):
        sys.exit("Put SeaweedFS's `weed` on PATH, or install micromamba, which then fetches it.")
    create = ["micromamba", "create", "-qy", "-p", str(prefix), "--override-channels", "-c", "conda-forge", SEAWEEDFS]
    subprocess.run(create, check=True)
    return str(prefix / "bin/weed")


def find_postgres() -> Path:
    def installed() -> str | Path | None:
        return shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)

    if not installed() and os.geteuid() == 0 and shutil.which("apt-get"):
        subprocess.run(["apt-get", "update", "-qq"], check=True)
        unattended = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        subprocess.run(["apt-get", "install", "-qqy", "postgresql"], check=True, env=unattended)
    return Path(installed() or sys.exit("Install PostgreSQL, and put its `initdb` on PATH.")).resolve().parent


def free_ports() -> Iterator[int]:
    """They lie below the range of outgoing connections, and two runs start at different ones."""
    for port in range(10_000 + secrets.randbelow(9_000), 20_000):
        try:
            with socket.create_server((HOST, port)), socket.create_server((HOST, port + GRPC_OFFSET)):
                pass
        except OSError:
            continue
        yield port


@contextmanager
def running(command: list[Any], log: Path, stop: signal.Signals, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output, **options) as server:
        try:
            yield server
        finally:
            server.send_signal(stop)


def wait_for(server: subprocess.Popen[bytes], text: str, log: Path) -> None:
    deadline = time.monotonic() + START_SECONDS
    while text not in log.read_text(errors="replace"):
        if server.poll() is not None or time.monotonic() > deadline:
            sys.exit(f"{log.read_text(errors='replace')[-4000:]}\n{log.stem} did not start.")
        time.sleep(0.2)


def start_seaweedfs(stack: ExitStack, ports: Iterator[int], environment: dict[str, str]) -> dict[str, str]:
    weed, folder = find_weed(), Path(stack.enter_context(tempfile.TemporaryDirectory()))
    port = {name: next(ports) for name in ("master.port", "volume.port", "filer.port", "s3.port", "s3.port.iceberg")}
    keys = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16)}
    # Without the two addresses, it listens on the machine's outward one.
    command = [weed, "server", "-s3", f"-dir={folder}", f"-ip={HOST}", f"-ip.bind={HOST}", "-master.telemetry=false"]
    command += ["-master.volumeSizeLimitMB=1024", "-volume.max=64"]
    command += [f"-{name}.localSocket={folder}/{name}.sock" for name in ("filer", "s3")]
    command += [f"-{name}={number}" for name, number in port.items()]
    log = folder / "seaweedfs.log"
    server = stack.enter_context(running(command, log, signal.SIGKILL, cwd=folder, env=environment | keys))
    wait_for(server, "Start Iceberg REST Catalog", log)
    buckets = b"s3.bucket.create -name data\ns3.bucket.create -name fixtures\n"
    buckets += b"s3tables.bucket -create -name warehouse -account admin\n"
    shell = [weed, "shell", f"-master={HOST}:{port['master.port']}", f"-filer={HOST}:{port['filer.port']}"]
    made = subprocess.run(shell, input=buckets, capture_output=True, cwd=folder, timeout=START_SECONDS)
    if made.returncode:
        sys.exit(made.stderr.decode())
    return keys | {
        "AWS_ENDPOINT_URL": f"http://{HOST}:{port['s3.port']}",
        "AWS_REGION": "us-east-1",
        "AWS_ALLOW_HTTP": "true",
        "AWS_EC2_METADATA_DISABLED": "true",
        "TEST_REST_URI": f"http://{HOST}:{port['s3.port.iceberg']}",
    }


def start_postgres(stack: ExitStack, port: int) -> dict[str, str]:
    programs, folder = find_postgres(), Path(stack.enter_context(tempfile.TemporaryDirectory()))
    options: dict[str, Any] = {"cwd": folder}
    # It refuses to run as root.
    if os.geteuid() == 0:
        shutil.chown(folder, "nobody")
        options["user"] = "nobody"
    password = secrets.token_hex(16)
    (folder / "password").write_text(password)
    create = [f"{programs}/initdb", "-D", "data", "-U", "test", "--pwfile=password", "--auth=scram-sha-256"]
    create += ["--no-sync", "--no-locale", "--encoding=UTF8"]
    subprocess.run(create, stdout=subprocess.DEVNULL, check=True, **options)
    command = [programs / "postgres", "-D", "data", "-h", HOST, "-p", str(port), "-k", "", "-F"]
    log = folder / "postgresql.log"
    wait_for(stack.enter_context(running(command, log, signal.SIGQUIT, **options)), "ready to accept connections", log)
    return {"TEST_POSTGRES_URI": f"postgresql://test:{password}@{HOST}:{port}/postgres"}


def main(command: list[str]) -> int:
    # Leaves through the `with`, which stops the servers.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # No test may see the user's own account.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "PG"))}
    environment |= dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"], os.devnull)
    with ExitStack() as stack:
        ports = free_ports()
        environment |= start_postgres(stack, next(ports))
        environment |= start_seaweedfs(stack, ports, environment)
        return subprocess.run(command, env=environment | {"NO_PROXY": HOST, "no_proxy": HOST}).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
