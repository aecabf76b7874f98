"""Emulators of the three clouds on free loopback ports: moto, Azurite and gcp-storage-emulator.

npm installs Azurite under Cargo's target folder. The others are in requirements.txt.
"""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

HOST = "127.0.0.1"
AZURITE = "azurite@3.35.0"
START_SECONDS = 120
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parents[2] / "target")).resolve()
CLOUD_VARIABLES = ("AWS_", "AZURE_", "AZURITE_", "GOOGLE_", "GCE_", "PYICEBERG_")


def isolate(home: Path) -> None:
    """Hides the user's own accounts from this process and its children."""
    for name in list(os.environ):
        if name.startswith(CLOUD_VARIABLES) or name.lower().endswith("_proxy"):
            del os.environ[name]
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", HOME=str(home))


def install_azurite() -> Path:
    program = TARGET / "azurite/node_modules/.bin/azurite-blob"
    if not program.exists():
        options = ["--prefix", str(TARGET / "azurite"), "--no-audit", "--no-fund", "--loglevel=error"]
        subprocess.run(["npm", "install", *options, AZURITE], check=True, stdout=subprocess.DEVNULL)
    return program


@contextmanager
def serving(command: Sequence[str], folder: Path, **variables: str) -> Iterator[str]:
    """Gives the server's URL. `{port}` in the command stands for a free one."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    log, words = folder / "log", [word.replace("{port}", str(port)) for word in command]
    with (
        log.open("wb") as output,
        subprocess.Popen(words, stdout=output, stderr=output, cwd=folder, env=os.environ | variables) as server,
    ):
        try:
            deadline = time.monotonic() + START_SECONDS
            while not is_listening(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{words} did not start:\n{log.read_text()[-4000:]}")
                time.sleep(0.1)
            yield f"http://{HOST}:{port}"
        finally:
            server.kill()


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex((HOST, port)) == 0


def moto_command() -> list[str]:
    return [sys.executable, "-m", "moto.server", "-H", HOST, "-p", "{port}"]


def azurite_command(program: Path) -> list[str]:
    options = ["--silent", "--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck"]
    return [str(program), "--blobHost", HOST, "--blobPort", "{port}", *options]


def gcs_command(bucket: str) -> list[str]:
    options = ["--host", HOST, "--port", "{port}", "--in-memory", "--default-bucket", bucket]
    return [sys.executable, "-m", "gcp_storage_emulator", "start", *options]
