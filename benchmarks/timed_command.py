"""Runs `lm_eval` or `msmab`, and prints how long the back end spent scoring."""

import atexit
import os
import sys
import time
from importlib.metadata import entry_points

import torch
from lm_eval.api.model import TemplateLM

spent = []
loglikelihood = TemplateLM.loglikelihood


def timed(*arguments, **options):
    start = time.perf_counter()
    answers = loglikelihood(*arguments, **options)
    spent.append(time.perf_counter() - start)
    return answers


TemplateLM.loglikelihood = timed
torch.backends.mkldnn.enabled = not os.environ.get("WITHOUT_ONEDNN")
atexit.register(lambda: print(f"\nscoring seconds: {sum(spent)}"))
del sys.argv[0]
entry_points(group="console_scripts")[sys.argv[0]].load()()
