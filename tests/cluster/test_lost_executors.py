"""An executor dies, or falls silent and comes back, in the middle of a statement."""

import signal

import pytest
from conftest import ROWS, SMALL_FILES, SUMS
from processes import PATIENCE_SECONDS, Shell, started, wait_until

TIMEOUT_SECONDS = 4
STATEMENTS = {
    "optimize": "OPTIMIZE {} FULL",
    "merge": """MERGE INTO {} t USING (SELECT * REPLACE (2 * id AS id) FROM source) s ON t.id = s.id
                WHEN MATCHED THEN UPDATE SET hits = t.hits + 1 WHEN NOT MATCHED THEN INSERT *""",
}


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    shell = Shell(tmp_path_factory.mktemp("warehouse"))
    shell.run(f"CREATE TABLE source {SMALL_FILES} AS {ROWS}")
    return shell


def copy_source(local, table):
    local.run(f"CREATE TABLE {table} {SMALL_FILES} AS SELECT * FROM source", f"ALTER TABLE {table} CLUSTER BY (a, b)")


def state(local, table):
    return local.run(SUMS.format(table)), local.run(f'SELECT count(*) FROM "{table}$snapshots"')


@pytest.fixture(scope="module")
def new_states(local):
    for name, statement in STATEMENTS.items():
        copy_source(local, f"after_{name}")
        local.run(statement.format(f"after_{name}"))
    return {name: state(local, f"after_{name}") for name in STATEMENTS}


@pytest.mark.parametrize(
    ("name", "work", "fate"),
    [
        ("optimize", "route", "killed"),
        ("optimize", "write ranges", "killed"),
        ("optimize", "write ranges", "paused"),
        ("merge", "scan", "killed"),
        ("merge", "edit files", "killed"),
        ("merge", "edit files", "paused"),
    ],
)
def test_the_table_is_wholly_new_or_wholly_old(local, new_states, tmp_path, name, work, fate):
    table = f"{name}_{work.replace(' ', '_')}_{fate}"
    copy_source(local, table)
    old = state(local, table)
    with started(tmp_path, TIMEOUT_SECONDS) as cluster:
        victim, other = cluster.executors
        with Shell(local.warehouse, cluster).start(STATEMENTS[name].format(table)) as shell:
            try:
                wait_until(lambda: victim.tasks(work), f"no task '{work}' began")
                victim.process.send_signal(signal.SIGKILL if fate == "killed" else signal.SIGSTOP)
                assert shell.poll() is None, "the statement ended before the executor was lost"
                if fate == "paused":
                    # Its task finishes after all, beside the one that took its place.
                    wait_until(lambda: other.tasks(work) >= 4 or shell.poll() is not None, "the task was not run again")
                    victim.process.send_signal(signal.SIGCONT)
                errors = shell.communicate(timeout=PATIENCE_SECONDS)[1]
            finally:
                shell.kill()
    print("completed" if shell.returncode == 0 else f"failed: {errors}")
    assert state(local, table) == (new_states[name] if shell.returncode == 0 else old), errors
