"""Timing commands that take turns on the machine, a few seconds at a time.

A shared machine's speed drifts by a fifth from one run to the next. Commands that are stopped and
continued in turn all meet the same drift.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress

_TURN_SECONDS = 3
_BUSY_LOOP = (sys.executable, "-S", "-c", "while True: pass")


class Contender:
    """One command. If it has more work than the others, `turns` lets it end along with them."""

    def __init__(self, command, variables=None, is_beside_busy=False, turns=1):
        self.output = ""
        self._commands = [list(map(str, command)), *[_BUSY_LOOP] * is_beside_busy]
        self._environment = {**os.environ, **(variables or {})}
        self._turn_seconds = turns * _TURN_SECONDS
        self._spans = []

    def seconds(self, start=0, end=float("inf")):
        """How long it had the machine between two readings of the monotonic clock."""
        return sum(max(0, min(end, last) - max(start, first)) for first, last in self._spans)

    def run(self):
        """A generator that pauses after each turn."""
        with ExitStack() as stack:
            output, errors = (stack.enter_context(tempfile.TemporaryFile("w+")) for _ in range(2))
            processes = []
            for command in self._commands:
                process = subprocess.Popen(
                    command, env=self._environment, stdout=output, stderr=errors
                )
                processes.append(stack.enter_context(process))
                stack.callback(process.kill)
            while self._take_a_turn(processes):
                yield
            output.seek(0)
            errors.seek(0)
            if processes[0].returncode:
                sys.exit(f"{' '.join(self._commands[0])} failed:\n{errors.read()[-2000:]}")
            self.output = output.read()

    def _take_a_turn(self, processes):
        start = time.monotonic()
        for process in processes:
            process.send_signal(signal.SIGCONT)
        with suppress(subprocess.TimeoutExpired):
            processes[0].wait(self._turn_seconds)
        for process in processes:
            process.send_signal(signal.SIGSTOP)
        self._spans.append((start, time.monotonic()))
        return processes[0].returncode is None


def take_turns(contenders):
    """Runs them all to the end."""
    running, ended = [contender.run() for contender in contenders], object()
    while running:
        running = [run for run in running if next(run, ended) is not ended]
