"""The sides of the scoring benchmark: `lm_eval` with either scorer, and `msmab run`."""

import json
import sys
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from turns import Contender, take_turns

from msm_ab_tools import summarize
from msm_ab_tools.battery.select import select_batteries
from msm_ab_tools.battery.subsets import ScenarioSubset
from msm_ab_tools.locations import PEERS_FILE

BATCH_SIZES = (2, 4, 8, 16, 32)
_TIMED = (sys.executable, Path(__file__).with_name("timed_command.py"))


class Cost(NamedTuple):
    scoring: float
    process: float
    megabytes: float
    scoring_on_processor: float
    """In processor seconds, which other programs on the machine barely change."""
    proof_on_processor: float


class Sample(NamedTuple):
    """The scenarios that `--sample` takes, for both sides."""

    size: int
    only: tuple[str, ...] = ()

    @property
    def places(self):
        return {
            f"msm_ab_{battery.info.name}": [
                battery.scenarios.index(item)
                for item in ScenarioSubset(sample=self.size).choose_scenarios(battery)
            ]
            for battery in select_batteries(only=self.only)
        }

    @property
    def prompts(self):
        return 2 * sum(map(len, self.places.values()))

    def __str__(self):
        return f"`--sample {self.size}` ({self.prompts} prompts a cell)"


def costs(*sides):
    """What each side costs, when they take turns on the machine."""
    take_turns(sides)
    figures = [json.loads(side.output.splitlines()[-1]) for side in sides]
    return [
        Cost(
            sum(side.seconds(start, end) for start, end, _ in spells["scoring"]),
            side.seconds(),
            megabytes,
            *(sum(used for *_, used in spells[kind]) for kind in ("scoring", "proof")),
        )
        for side, (spells, megabytes) in zip(sides, figures, strict=True)
    ]


def one_after_another(sides):
    each = [costs(side)[0] for side in sides]
    total = Cost(*map(sum, zip(*each, strict=True)))
    return total._replace(megabytes=max(cost.megabytes for cost in each))


def lm_eval(output, model_args, sample, *flags, **settings):
    """The plain command, on a sample."""
    places = sample.places
    command = (
        *("lm_eval", "--model", "hf", "--model_args", model_args, "--output_path", output),
        *("--tasks", ",".join(places), "--samples", json.dumps(places), *flags),
    )
    return Contender(_TIMED + command, **settings)


def stock(output, model_args, sample, *flags, metadata=None, **settings):
    """The same with the harness's own scorer."""
    chosen = json.dumps({"scorer": "harness", **(metadata or {})})
    return lm_eval(output, model_args, sample, *flags, "--metadata", chosen, **settings)


def ours(output, model, sample, *flags, **settings):
    command = (
        *("msmab", "run", "--model", model, "--output", output),
        *("--sample", sample.size, *(f"--only={name}" for name in sample.only), *flags),
    )
    return Contender(_TIMED + command, **settings)


@cache
def best_batch_size(model, on_one_layer=False):
    """The stock back end's fastest float32 batch size, on 32 prompts, or 16 for one layer."""
    from lm_eval.models.huggingface import HFLM
    from lm_eval.tasks import TaskManager

    name = "msm_ab_risk_vs_reliability"
    manager = TaskManager(include_defaults=False, metadata={"pretrained": model})
    task = manager.load(name)["tasks"][name]
    task.build_all_requests(limit=8 if on_one_layer else 16)
    timed = _one_layer_of(model) if on_one_layer else model
    lm = HFLM(timed, tokenizer=model, dtype="float32", device="cpu")
    lm.loglikelihood(task.instances[:8], disable_tqdm=True)
    seconds, clock = {}, time.process_time if on_one_layer else time.perf_counter
    for size in BATCH_SIZES[: -1 if on_one_layer else None]:
        lm.batch_size_per_gpu = size
        start = clock()
        lm.loglikelihood(task.instances, disable_tqdm=True)
        seconds[size] = round(clock() - start, 2)
    print(f"seconds by batch size: {seconds}", file=sys.stderr)
    return min(seconds, key=seconds.get)


def _one_layer_of(model):
    """A random layer of a large model, with that layer's share of the output matrix."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    config = AutoConfig.from_pretrained(model)
    share = config.vocab_size // config.num_hidden_layers
    config.num_hidden_layers, config.layer_types = 1, config.layer_types[:1]
    config.tie_word_embeddings = False  # The harness would tie the whole matrix back in.
    layer = AutoModelForCausalLM.from_config(config, dtype=torch.float32).eval()
    layer.lm_head = torch.nn.Linear(config.hidden_size, share, bias=False)
    return layer


def largest_difference(one, other):
    """In any prompt's P(keyed) or option mass. The folders must hold the same cells."""
    first, second = map(_scores, (one, other))
    if first.keys() != second.keys():
        sys.exit(f"the two sides scored different things: {first.keys() ^ second.keys()}")
    return max(np.abs(first[cell] - second[cell]).max() for cell in first)


def largest_difference_from_peer(folder, peer):
    shipped = {key[-2:]: scores for key, scores in _scores(PEERS_FILE, peer).items()}
    return max(np.abs(own - shipped[key[-2:]]).max() for key, own in _scores(folder).items())


def _scores(results, label=None):
    """Each scenario's P(keyed) and option mass in both orders, in the first wording."""
    rows = summarize(results, by="scenario").scenarios
    return {
        (row.adapter, row.arm, row.battery_name, row.source_pair_id): np.array(
            [row.p_keyed_first, row.p_keyed_second, row.option_mass_first, row.option_mass_second]
        )
        for row in rows
        if label in (None, row.run)
    }


def tokens_to_compute(tokenizer, folder):
    """Count the distinct prefixes of the prompts in a folder. No exact way computes fewer."""
    files = Path(folder).rglob("samples_*.jsonl")
    samples = (json.loads(line) for file in files for line in file.read_bytes().splitlines())
    texts = {request["arg_0"] for sample in samples for request in sample["arguments"].values()}
    prompts = map(tuple, tokenizer(list(texts)).input_ids)
    return len({prompt[:end] for prompt in prompts for end in range(1, len(prompt) + 1)})
