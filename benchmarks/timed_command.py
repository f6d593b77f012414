"""Runs `lm_eval` or `msmab`, and prints when it was scoring, and its peak memory. Linux."""

import atexit
import json
import os
import re
import sys
import time
from importlib.metadata import entry_points
from pathlib import Path

from msm_ab_tools.cli.threads import share_the_processor

del sys.argv[0]
if sys.argv[0] == "msmab":
    share_the_processor()  # the command would, but the timer needs torch before it starts
    from msm_ab_tools.scoring.engine import Scorer

    owner, name = Scorer, "score"
else:
    from lm_eval.api.model import TemplateLM

    owner, name = TemplateLM, "loglikelihood"

spells = []
score = getattr(owner, name)


def timed(*arguments, **options):
    start = time.monotonic()
    answers = score(*arguments, **options)
    spells.append((start, time.monotonic()))
    return answers


def print_figures():
    # Not getrusage, whose peak starts from the size of the parent.
    kilobytes = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    print(f"\n{json.dumps([spells, int(kilobytes) / 1000])}")


setattr(owner, name, timed)
if os.environ.get("WITHOUT_ONEDNN"):
    sys.modules["torch"].backends.mkldnn.enabled = False
atexit.register(print_figures)
entry_points(group="console_scripts")[sys.argv[0]].load()()
