"""Timing a whole process and its peak memory. Linux and macOS."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
SCRIPTS = Path(sys.executable).parent
# The benchmarks make their inputs with the tests' helpers.
sys.path.insert(0, str(ROOT / "tests"))

# A child's peak memory starts from its parent's size, so a small process goes in between.
_LAUNCHER = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[2:]).pid, 0)
open(sys.argv[1], "w").write(f"{time.perf_counter() - start} {usage.ru_maxrss}")
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Measured(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def measure(*command: object, repeats: int = 1) -> Measured:
    """The fastest of some runs of a command, which must succeed."""
    return min(_measure_once(list(map(str, command))) for _ in range(repeats))


def _measure_once(command: list[str]) -> Measured:
    with tempfile.NamedTemporaryFile("r") as figures:
        launch = [sys.executable, "-S", "-c", _LAUNCHER, figures.name, *command]
        done = subprocess.run(launch, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(f"{' '.join(command)} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
        seconds, peak = map(float, figures.read().split())
    return Measured(seconds, peak / (1e6 if sys.platform == "darwin" else 1e3), done.stdout)


def table(*header: str) -> None:
    print()
    row(*header)
    print("|" + "---|" * len(header))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
