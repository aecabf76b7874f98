"""An executor dies, or falls silent and comes back, in the middle of a statement."""

import signal

import pytest
from conftest import ROWS, SMALL_FILES, SUMS
from processes import PATIENCE_SECONDS, Shell, started, wait_until

TIMEOUT_SECONDS = 7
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


def run_with_loss(local, folder, statement, work, fate, earlier_tasks=0):
    """The output. The first executor meets its fate in the task of that work which follows `earlier_tasks`."""
    with started(folder, TIMEOUT_SECONDS) as cluster:
        victim = cluster.executors[0]
        with Shell(local.warehouse, cluster).start(statement) as shell:
            try:
                wait_until(lambda: victim.tasks(work) > earlier_tasks, f"no task '{work}' began")
                victim.process.send_signal(signal.SIGKILL if fate == "killed" else signal.SIGSTOP)
                assert shell.poll() is None, "the statement ended before the executor was lost"
                if fate == "paused":
                    wait_until(lambda: "timed out" in cluster.log.read_text(), "the executor was not given up")
                    # Its task finishes after all, beside the one that takes its place.
                    victim.process.send_signal(signal.SIGCONT)
                output, errors = shell.communicate(timeout=PATIENCE_SECONDS)
            finally:
                shell.kill()
    assert shell.returncode == 0, errors
    return output


@pytest.mark.parametrize(
    ("name", "work", "fate"),
    [
        ("optimize", "write ranges", "killed"),
        ("merge", "edit files", "killed"),
        ("merge", "edit files", "paused"),
    ],
)
def test_a_write_completes_once(local, new_states, tmp_path, name, work, fate):
    table = f"{name}_{work.replace(' ', '_')}_{fate}"
    copy_source(local, table)
    run_with_loss(local, tmp_path, STATEMENTS[name].format(table), work, fate)
    assert state(local, table) == new_states[name]


def test_finished_partitions_of_a_query_come_once(local, tmp_path):
    """The executor has finished a task of the last stage, whose rows it still serves when it is back."""
    query = " UNION ALL ".join(f"SELECT id FROM source WHERE note LIKE '%{digit}00%'" for digit in range(6))
    with local.start(query) as shell:
        expected = shell.communicate()[0]
    assert sorted(run_with_loss(local, tmp_path, query, "scan", "paused", 1).split()) == sorted(expected.split())
    assert "Job failed" in (tmp_path / "scheduler.log").read_text(), "the job did not have to start again"


def test_a_write_that_loses_every_executor_leaves_the_old_table(local, tmp_path):
    copy_source(local, "deserted")
    old = state(local, "deserted")
    statement = "OPTIMIZE deserted FULL"
    with started(tmp_path, TIMEOUT_SECONDS) as cluster, Shell(local.warehouse, cluster).start(statement) as shell:
        try:
            wait_until(lambda: any(each.tasks("write ranges") for each in cluster.executors), "no write began")
            for executor in cluster.executors:
                executor.process.kill()
            errors = shell.communicate(timeout=PATIENCE_SECONDS)[1]
        finally:
            shell.kill()
    assert shell.returncode != 0
    assert "executor" in errors
    assert state(local, "deserted") == old
