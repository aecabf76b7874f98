"""The `serac` shell."""

import signal
import sys

from ._native import run_shell


def main() -> None:
    # The shell has its own answer to Ctrl-C, and Python's would only be seen when it has ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(0 if run_shell(["serac", *sys.argv[1:]]) else 1)


if __name__ == "__main__":
    main()
