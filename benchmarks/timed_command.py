"""Runs `lm_eval` or `msmab`, and prints what its scoring cost, and its peak memory. Linux."""

import atexit
import json
import os
import re
import sys
import time
from importlib.metadata import entry_points
from pathlib import Path

spells = {"scoring": [], "proof": []}


def time_calls(owner, name, kind):
    """Note when each call begins and ends, and the processor seconds that it takes."""
    call = getattr(owner, name)

    def timed(*arguments, **options):
        start, used = time.monotonic(), time.process_time()
        answers = call(*arguments, **options)
        spells[kind].append((start, time.monotonic(), time.process_time() - used))
        return answers

    setattr(owner, name, timed)


def print_figures():
    # Not getrusage, whose peak starts from the size of the parent.
    kilobytes = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    print(f"\n{json.dumps([spells, int(kilobytes) / 1000])}")


del sys.argv[0]
if any('"scorer": "harness"' in argument for argument in sys.argv):
    from lm_eval.api.model import TemplateLM

    time_calls(TemplateLM, "loglikelihood", "scoring")
else:
    # Our commands set this themselves, but the timer imports torch before they start.
    if "GOMP_SPINCOUNT" not in os.environ:
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    from msm_ab_tools.scoring import engine

    time_calls(engine.Scorer, "score", "scoring")
    time_calls(engine.TinyModelCheck, "find_why_unsafe", "proof")
if os.environ.get("WITHOUT_ONEDNN"):
    sys.modules["torch"].backends.mkldnn.enabled = False
atexit.register(print_figures)
entry_points(group="console_scripts")[sys.argv[0]].load()()
