"""What the engine tells the user during a call and after it."""

import json
import logging
import os
import sys
import threading
import warnings
from collections.abc import Callable
from dataclasses import fields
from types import FrameType
from typing import Any

from .errors import SeracWarning
from .reports import ProgressReport

Progress = bool | Callable[[ProgressReport], object] | None
BAR_WIDTH = 30
NOTEBOOK_PAUSE_SECONDS = 0.25


def _state(report: ProgressReport) -> tuple[float | None, str]:
    """The share that is done, if it is known, and a few words."""
    verb, done, total = ("reading", report.rows_read, report.rows_to_read)
    if report.rows_written or report.rows_to_write:
        verb, done, total = ("writing", report.rows_written, report.rows_to_write)
    words = "committing" if report.is_committing else f"{verb}, {done:,} rows" if done else "working"
    return (done / total if 0 < done <= total else None), f"{report.seconds:.0f}s {words}"


class _TerminalBar:
    def __init__(self) -> None:
        self._width = 0

    def __call__(self, report: ProgressReport) -> None:
        share, words = _state(report)
        line = words if share is None else f"[{'=' * int(share * BAR_WIDTH):<{BAR_WIDTH}}] {share:4.0%} {words}"
        self._width = max(self._width, len(line))
        print("\r" + line.ljust(self._width), end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        print("\r" + " " * self._width + "\r", end="", file=sys.stderr, flush=True)


class _NotebookBar:
    def __init__(self) -> None:
        self._handle = sys.modules["IPython.display"].display({"text/plain": ""}, raw=True, display_id=True)
        self._drawn_at = 0.0

    def __call__(self, report: ProgressReport) -> None:
        if report.seconds - self._drawn_at >= NOTEBOOK_PAUSE_SECONDS:
            self._drawn_at, (share, words) = report.seconds, _state(report)
            value = "" if share is None else f' value="{share:.3f}"'
            self._handle.update({"text/html": f"<progress{value}></progress> {words}", "text/plain": words}, raw=True)

    def close(self) -> None:
        self._handle.update({"text/plain": ""}, raw=True)


class Observer:
    """The native module calls it. A `bar` is what `show` has returned earlier in the same call."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def _new_bar(self) -> Any:
        if callable(self._progress):
            return self._progress
        # Several bars on one line would be unreadable.
        if self._progress is False or threading.current_thread() is not threading.main_thread():
            return False
        if "ipykernel" in sys.modules and "IPython.display" in sys.modules:
            return _NotebookBar()
        return _TerminalBar() if self._progress or (sys.stderr and sys.stderr.isatty()) else False

    def show(self, bar: Any, counts: str, seconds: float) -> Any:
        bar = self._new_bar() if bar is None else bar
        if bar is not False:
            known = json.loads(counts) | {"seconds": seconds}
            bar(ProgressReport(**{field.name: known[field.name] for field in fields(ProgressReport)}))
        return bar

    def finish(self, bar: Any, notes: list[str], logged: list[str]) -> None:
        if isinstance(bar, _TerminalBar | _NotebookBar):
            bar.close()
        for message in logged:
            logging.getLogger(__package__).warning(message)
        for note in notes:
            warnings.warn(note, SeracWarning, stacklevel=_users_level())


def _users_level() -> int:
    """The `stacklevel` of the first caller outside this package."""
    frame: FrameType | None = sys._getframe(1)
    level = 1
    while frame and os.path.dirname(frame.f_code.co_filename) == os.path.dirname(__file__):
        frame, level = frame.f_back, level + 1
    return level
