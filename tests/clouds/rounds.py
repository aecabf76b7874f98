"""Counting the round trips that a process must wait for, one after the other."""

import time
from pathlib import Path
from subprocess import Popen
from threading import Event, Lock

from proxy import Answer, Reply, Request

# So many looks in a row must find the process idle.
QUIET_LOOKS = 8
LOOK_SECONDS = 0.01


class Rounds:
    """Holds all replies until the process can do nothing more without one, and then gives them together.

    So the number of rounds is the longest chain of requests, however slow or busy the machine is.
    """

    def __init__(self, answer: Answer) -> None:
        self.inner, self.lock, self.release = answer, Lock(), Event()
        self.arrived = self.ready = self.released = self.rounds = 0

    def answer(self, request: Request) -> Reply | None:
        with self.lock:
            self.arrived += 1
        reply = self.inner(request)
        with self.lock:
            self.ready += 1
            release = self.release
        release.wait()
        return reply

    def follow(self, process: Popen[str]) -> None:
        quiet = 0
        while process.poll() is None:
            time.sleep(LOOK_SECONDS)
            with self.lock:
                is_waiting = self.arrived == self.ready > self.released and is_idle(process.pid)
                quiet = quiet + 1 if is_waiting else 0
                if quiet == QUIET_LOOKS:
                    self.release.set()
                    self.release, self.released, self.rounds, quiet = Event(), self.ready, self.rounds + 1, 0
        self.release.set()


def is_idle(pid: int) -> bool:
    try:
        states = [file.read_text().rpartition(") ")[2][0] for file in Path(f"/proc/{pid}/task").glob("*/stat")]
    except OSError:
        return False
    return all(state == "S" for state in states)
