"""Times statements on lineitem in one process, and on a scheduler and two one-core executors on loopback.

The shell needs the Cargo feature `ballista`. A time is the median of three whole processes of the shell, each on
the same table. Also prints the sizes of what OPTIMIZE sends and receives, with large files and with small ones.
"""

import os
import socket
import statistics
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import common
from common import MIB, Warehouse, report, set_mode
from jobs import REPEATS, Job, lineitem_job

HOST = "127.0.0.1"
PARTITIONS = "SET datafusion.execution.target_partitions = 2"
SUMS = "SELECT count(*), sum(l_orderkey), sum(l_suppkey) FROM t"
SMALL_FILE_SIZE = MIB // 4


def free_port() -> int:
    with socket.create_server((HOST, 0)) as server:
        return int(server.getsockname()[1])


@contextmanager
def cluster(shuffle_folder: Path) -> Iterator[str]:
    with ExitStack() as stack:

        def start(*arguments: object) -> None:
            command = [common.SERAC, *map(str, arguments)]
            stack.callback(stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL)).kill)

        port = free_port()
        start("scheduler", "--port", port)
        url = f"df://{HOST}:{port}"
        for name in ("first", "second"):
            folder = shuffle_folder / name
            start("executor", "--scheduler", url, "--port", free_port(), "--cores", 1, "--work-dir", folder)
        yield url


def timed(warehouse: Warehouse, statements: list[str]) -> tuple[float, object]:
    """The seconds, and the outcome that both ways must agree on."""
    runs = []
    for _ in range(REPEATS):
        with common.restored(warehouse.folder("t")):
            runs.append(warehouse.run(PARTITIONS, *statements))
            sums = warehouse.run(SUMS).rows
    return statistics.median(run.seconds for run in runs), sums


def workloads(job: Job, source: Path) -> dict[str, list[str]]:
    changes = {"DELETE": job.delete(0), "UPDATE": job.update(0), "MERGE": job.merge(source)}
    return {
        "A query for no row": ["SELECT max(l_suppkey) FROM t WHERE l_orderkey = 8"],
        "Scan": [job.scan],
        "Cluster": [*job.start_clustering(), "OPTIMIZE t FULL"],
    } | {f"{name}, {mode}": [set_mode(mode), sql] for mode in common.FIXED_MODES for name, sql in changes.items()}


def disk_bytes(folder: Path) -> int:
    """Files go while they are counted, which `du` survives."""
    return 1024 * int(subprocess.run(["du", "-sk", folder], capture_output=True, check=False).stdout.split()[0])


def report_sizes(remote: Warehouse, job: Job, shuffle_folder: Path) -> None:
    with common.restored(remote.folder("t")), ThreadPoolExecutor(1) as pool:
        before, most, size = disk_bytes(shuffle_folder), 0, common.total_size(remote.data_files("t"))
        run = pool.submit(remote.run, PARTITIONS, *job.start_clustering(), "OPTIMIZE t FULL")
        while wait([run], timeout=0.1).not_done:
            most = max(most, disk_bytes(shuffle_folder) - before)
        report(f"\nOPTIMIZE of {size / MIB:.0f} MiB into {len(remote.data_files('t'))} files")
        report(f"The executors' disks hold up to {most / size:.2f} times the table\n{run.result().log}")


def main() -> None:
    job = lineitem_job(common.argument_parser(__doc__, scale=1).parse_args().scale)
    with common.temporary_warehouse() as local, cluster(local.scratch("shuffle")) as url:
        local.load_parts("t", job.source)
        source = local.scratch("merge") / "source.parquet"
        local.run(f"COPY ({job.merge_rows('t', 0)}) TO '{source}'")
        remote = replace(local, options=["--ballista", url])
        for name, statements in workloads(job, source).items():
            (here, expected), (there, found) = timed(local, statements), timed(remote, statements)
            if found != expected:
                sys.exit(f"{name}: the cluster ends with {found}, and one process with {expected}")
            report(f"{name:24} one process {here:6.2f} s  cluster {there:6.2f} s  {there / here:5.1f} x")
        os.environ["RUST_LOG"] = "datafusion_serac::exec::remote=debug"
        for file_size in (job.file_size, SMALL_FILE_SIZE):
            report_sizes(remote, replace(job, file_size=file_size), local.scratch("shuffle"))


if __name__ == "__main__":
    main()
