"""The prompt, in a pseudo-terminal."""

import fcntl
import os
import pty
import re
import select
import signal
import subprocess
import termios
import time

import pytest
from engines import SERAC

ENTER, TAB, UP, CTRL_C, CTRL_D = "\r", "\t", "\x1b[A", "\x03", "\x04"
PROMPT = "serac> "
# Only a failing test waits so long.
PATIENCE_SECONDS = 120
ENDLESS_INSERT = "INSERT INTO orders SELECT value, 0 FROM range(1000000000000);"


class Terminal:
    def __init__(self, folder, *arguments):
        self.keyboard, device = pty.openpty()
        termios.tcsetwinsize(device, (40, 200))
        environment = {name: value for name, value in os.environ.items() if name != "SERAC_HISTORY"}
        self.process = subprocess.Popen(
            [SERAC, "--format", "csv", *arguments],
            stdin=device,
            stdout=device,
            stderr=device,
            cwd=folder,
            env=environment | {"TERM": "xterm", "HOME": str(folder)},
            # Ctrl-C is a signal only on a process's controlling terminal.
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY),
        )
        os.close(device)
        self.unread = b""

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def expect(self, pattern):
        """Waits for the pattern, and returns the output up to its end."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (found := re.search(pattern.encode(), self.unread)):
            is_ready = select.select([self.keyboard], [], [], 1)[0]
            assert time.monotonic() < deadline, f"no {pattern!r} in {self.unread[-2000:]!r}"
            if is_ready:
                self.unread += os.read(self.keyboard, 1 << 16)
        shown, self.unread = self.unread[: found.end()], self.unread[found.end() :]
        return shown.decode().replace("\r", "")

    def enter(self, keys, pattern=r" s\)"):
        """Returns what is shown up to the pattern, once the next prompt is there."""
        self.type(keys + ENTER)
        shown = self.expect(pattern)
        self.expect(PROMPT)
        return shown

    def status(self):
        return self.process.wait(PATIENCE_SECONDS)


@pytest.fixture
def start(tmp_path):
    terminals = []

    def start(*arguments):
        terminals.append(Terminal(tmp_path, *arguments))
        if not arguments:
            terminals[-1].expect(PROMPT)
        return terminals[-1]

    yield start
    for terminal in terminals:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.keyboard)


@pytest.fixture
def prompt(start):
    terminal = start()
    terminal.enter("CREATE TABLE orders AS SELECT value AS id, value * 10 AS amount FROM range(4);")
    return terminal


def test_statement_runs_at_its_semicolon(prompt):
    shown = prompt.enter(f"SELECT max(amount) || ';{ENTER}' AS most{ENTER}FROM orders;")
    assert re.search(r'\nmost\n"30;\n"\n1 row \(\d+\.\d+ s\)$', shown)


def test_error_keeps_the_shell(prompt):
    prompt.enter("SELECT * FROM ordres;", r"Did you mean orders\?")
    assert "1 row changed" in prompt.enter("DELETE FROM orders WHERE id = 1;")


def test_tab_completes_keywords_tables_columns_functions_and_paths(prompt, tmp_path):
    (tmp_path / "changes.csv").write_text("n\n1\n")
    shown = prompt.enter(f"SELE{TAB} hilbert_in{TAB}(5, 0, 0) AS h FROM orders WHER{TAB} amo{TAB} = 30;")
    assert "\nh\n0\n" in shown
    assert "\nn\n1\n" in prompt.enter(f"SELECT * FROM 'chan{TAB}';")
    prompt.enter("CREATE TABLE invoices (total INT);")
    assert "\ntotal\n0 rows" in prompt.enter(f"SELECT * FROM inv{TAB};")


def test_history_lasts_and_holds_no_secret(start, tmp_path):
    first = start()
    first.enter(f"SELECT 6 * 7{ENTER}AS answer;")
    first.enter("CREATE CATALOG c WITH ('type' = 'directory', 'warehouse' = 'c', 's3.secret-access-key' = 'hunter2');")
    first.enter(" SELECT 'private';")
    first.type(CTRL_D)
    assert first.status() == 0
    history = tmp_path / ".serac_history"
    assert "hunter2" not in history.read_text() and "private" not in history.read_text()
    assert history.stat().st_mode & 0o077 == 0
    assert "\nanswer\n42\n" in start().enter(UP)


def test_help_and_quit_need_no_semicolon(start):
    terminal = start()
    terminal.enter("help", "Upkeep")
    terminal.enter("help merge", "WHEN NOT MATCHED BY SOURCE")
    terminal.type("quit" + ENTER)
    assert terminal.status() == 0


def test_ctrl_c_discards_what_was_typed(prompt):
    prompt.type(f"DELETE FROM orders{ENTER}WHERE")
    prompt.expect("WHERE")
    prompt.type(CTRL_C)
    prompt.expect(PROMPT)
    assert "\n4 rows" in prompt.enter("SELECT * FROM orders;")


def test_ctrl_c_cancels_a_write_and_keeps_the_table_and_the_shell(prompt, lake):
    # Small files, so that some are on disk when the statement is cancelled.
    prompt.enter("ALTER TABLE orders SET TBLPROPERTIES ('write.target-file-size-bytes' = '100000');")
    before = lake.contents()
    for _ in range(2):
        prompt.type(ENDLESS_INSERT + ENTER)
        while set(lake.warehouse.rglob("*.parquet")) <= set(before):
            prompt.expect(r"writing, [\d,]+ rows")
        prompt.type(CTRL_C)
        prompt.expect("Error: the statement was interrupted")
        prompt.expect(PROMPT)
        assert "\nn\n4\n" in prompt.enter("SELECT count(*) AS n FROM orders;")
    prompt.type(CTRL_D)
    assert prompt.status() == 0
    assert lake.contents() == before


def test_bar_shows_the_share_of_a_table_that_is_read(prompt):
    prompt.enter("INSERT INTO orders SELECT value, value + 1 FROM range(100000);")
    prompt.enter("SET datafusion.execution.batch_size = 1000;")
    prompt.type("SELECT max(md5(repeat(CAST(amount AS TEXT), 20000))) FROM orders;" + ENTER)
    prompt.expect(r"\[[=> ]{30}\] \d+% reading, [\d,]+ rows")


def test_ctrl_c_ends_a_script(prompt, start, lake):
    before = lake.contents()
    script = start("-c", ENDLESS_INSERT, "-c", "TRUNCATE orders")
    script.expect("writing")
    script.process.send_signal(signal.SIGINT)
    script.expect("interrupted")
    assert script.status() == 1
    assert lake.contents() == before


def test_ctrl_c_between_quick_statements_is_not_lost(start, tmp_path):
    (tmp_path / "many.sql").write_text("SELECT 1 AS n;" * 50_000)
    script = start("-f", "many.sql")
    script.expect("1 row")
    script.type(CTRL_C)
    script.expect("interrupted")
    assert script.status() == 1
