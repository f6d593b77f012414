"""Timing commands that take turns on the machine, a second at a time. Linux and macOS.

A shared machine's speed drifts by more than a few percent from one run to the next. Commands that
are stopped and continued in turn all meet the same drift.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress

_TURN_SECONDS = 1
_BUSY_LOOP = (sys.executable, "-S", "-c", "while True: pass")


class Contender:
    """A command, its environment variables, and whether a busy process runs beside it."""

    def __init__(self, command, variables=None, is_beside_busy=False):
        self.turns = []
        self.output = ""
        self._commands = [list(map(str, command)), *[_BUSY_LOOP] * is_beside_busy]
        self._environment = {**os.environ, **(variables or {})}

    def seconds(self, start=0, end=float("inf")):
        """How long it had the machine between two readings of the monotonic clock."""
        return sum(max(0, min(end, last) - max(start, first)) for first, last in self.turns)

    def run(self):
        """A generator that pauses after each turn."""
        with ExitStack() as stack, tempfile.TemporaryFile("w+") as output:
            options = {"env": self._environment, "stdout": output, "stderr": subprocess.DEVNULL}
            processes = [
                stack.enter_context(subprocess.Popen(c, **options)) for c in self._commands
            ]
            for process in processes:
                stack.callback(process.kill)
            while self._take_a_turn(processes):
                yield
            if processes[0].returncode:
                sys.exit(f"{' '.join(self._commands[0])} failed")
            output.seek(0)
            self.output = output.read()

    def _take_a_turn(self, processes):
        start = time.monotonic()
        for process in processes:
            process.send_signal(signal.SIGCONT)
        with suppress(subprocess.TimeoutExpired):
            processes[0].wait(_TURN_SECONDS)
        for process in processes:
            process.send_signal(signal.SIGSTOP)
        self.turns.append((start, time.monotonic()))
        return processes[0].returncode is None


def take_turns(contenders):
    """Runs them all to the end."""
    running, ended = [contender.run() for contender in contenders], object()
    while running:
        running = [run for run in running if next(run, ended) is not ended]
