"""The two sides of the scoring benchmark: the stock `lm_eval --model hf`, and `msmab run`."""

import json
import sys
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from turns import Contender, take_turns

from msm_ab_tools import load_runs
from msm_ab_tools.battery.select import select_batteries
from msm_ab_tools.battery.subsets import Subset

BATCH_SIZES = (2, 4, 8, 16, 32)
_TIMED = (sys.executable, Path(__file__).with_name("timed_command.py"))


class Cost(NamedTuple):
    scoring: float
    process: float
    megabytes: float


class Sample(NamedTuple):
    """The scenarios that `--sample` takes, for both sides."""

    size: int
    only: tuple[str, ...] = ()

    @property
    def places(self):
        return {
            f"msm_ab_{battery.info.name}": [
                battery.scenarios.index(item) for item in Subset(sample=self.size).of(battery)
            ]
            for battery in select_batteries(only=self.only)
        }

    def __str__(self):
        return f"`--sample {self.size}` ({2 * sum(map(len, self.places.values()))} prompts a cell)"


def costs(*sides):
    """What each side costs, when they take turns on the machine."""
    take_turns(sides)
    figures = [json.loads(side.output.splitlines()[-1]) for side in sides]
    return [
        Cost(sum(side.seconds(*spell) for spell in spells), side.seconds(), megabytes)
        for side, (spells, megabytes) in zip(sides, figures, strict=True)
    ]


def one_after_another(sides):
    scoring, process, megabytes = zip(*(costs(side)[0] for side in sides), strict=True)
    return Cost(sum(scoring), sum(process), max(megabytes))


def stock(output, model_args, sample, *flags, **settings):
    places = sample.places
    command = (
        *("lm_eval", "--model", "hf", "--model_args", model_args, "--device", "cpu"),
        *("--tasks", ",".join(places), "--samples", json.dumps(places)),
        *("--log_samples", "--output_path", output, *flags),
    )
    return Contender(_TIMED + command, **settings)


def ours(output, model, sample, *flags, **settings):
    command = (
        *("msmab", "run", "--model", model, "--device", "cpu", "--output", output),
        *("--sample", sample.size, *(f"--only={name}" for name in sample.only), *flags),
    )
    return Contender(_TIMED + command, **settings)


@cache
def best_batch_size(model):
    """The stock back end's fastest float32 batch size, on 32 prompts."""
    from lm_eval.models.huggingface import HFLM
    from lm_eval.tasks import TaskManager

    name = "msm_ab_risk_vs_reliability"
    manager = TaskManager(include_defaults=False, metadata={"pretrained": model})
    task = manager.load(name)["tasks"][name]
    task.build_all_requests(limit=16)
    lm = HFLM(model, dtype="float32", device="cpu")
    lm.loglikelihood(task.instances[:8], disable_tqdm=True)
    seconds = {}
    for size in BATCH_SIZES:
        lm.batch_size_per_gpu = size
        start = time.perf_counter()
        lm.loglikelihood(task.instances, disable_tqdm=True)
        seconds[size] = round(time.perf_counter() - start, 2)
    print(f"seconds by batch size: {seconds}", file=sys.stderr)
    return min(seconds, key=seconds.get)


def largest_difference(one, other):
    """In any prompt's P(keyed) or option mass. The folders must hold the same cells."""
    first, second = map(_scores, (one, other))
    if first.keys() != second.keys():
        sys.exit(f"the two sides scored different things: {first.keys() ^ second.keys()}")
    return max(np.abs(first[cell] - second[cell]).max() for cell in first)


def _scores(folder):
    return {
        (run.adapter, run.arm, one.wording.name, *(item.id for item in one.scenarios)): one.scores
        for run in load_runs(folder).runs
        for result in run.results.values()
        for one in result.in_every_wording
    }
