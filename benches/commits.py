"""Makes many one-row commits in one process, and compares the last hundred with the first."""

import re
import statistics
import subprocess

import common
from common import MIB, report, verdict

GROWTH_GOAL = 2
STATEMENTS = {"insert": "INSERT INTO t VALUES ({k}, 'new')", "delete": "DELETE FROM t WHERE id = {k}"}


def main() -> None:
    parser = common.argument_parser(__doc__)
    parser.add_argument("--commits", type=int, default=2000)
    parser.add_argument("--statements", nargs="+", choices=list(STATEMENTS), default=list(STATEMENTS))
    arguments = parser.parse_args()
    for name in arguments.statements:
        with common.temporary_warehouse() as warehouse:
            warehouse.run("CREATE TABLE t AS SELECT value AS id, 'row ' || value AS name FROM range(100000)")
            script = ";\n".join(STATEMENTS[name].format(k=k) for k in range(arguments.commits))
            shell = [common.SERAC, "-w", str(warehouse.path)]
            log = subprocess.run(shell, input=script, capture_output=True, text=True, check=True).stderr
            times = [1000 * float(seconds) for seconds in re.findall(r"1 row changed.*\(([\d.]+) s\)", log)]
            assert len(times) == arguments.commits, log
            first, last = statistics.mean(times[:100]), statistics.mean(times[-100:])
            size = common.total_size(list((warehouse.folder("t") / "metadata").iterdir())) / MIB
            growth = f"{last / first:.2f} times {verdict(last <= GROWTH_GOAL * first, str(GROWTH_GOAL))}"
            report(f"{name}: {first:.1f} ms each at first, {last:.1f} at last, {growth}; {size:.0f} MiB of metadata")


if __name__ == "__main__":
    main()
