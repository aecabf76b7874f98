"""The `serac` shell that comes with the package."""

import subprocess
import sys

from helpers import STOCK, rows_of

import datafusion_serac as serac


def shell(*arguments, text=""):
    command = [sys.executable, "-m", "datafusion_serac", *arguments]
    return subprocess.run(command, input=text, capture_output=True, text=True, timeout=120)


def test_it_changes_a_table(stock):
    done = shell("--warehouse", "lake", text="DELETE FROM stock WHERE id = 1; SELECT max(item) FROM stock;")
    assert (done.returncode, "cog" in done.stdout) == (0, True), done.stderr
    assert rows_of(stock) == STOCK[1:]


def test_an_error_is_its_exit_status():
    done = shell("-c", "SELECT * FROM nothing")
    assert done.returncode == 1
    assert "nothing" in done.stderr and "Traceback" not in done.stderr


def test_its_name_and_version():
    assert shell("--version").stdout.split()[:2] == ["serac", serac.__version__]
