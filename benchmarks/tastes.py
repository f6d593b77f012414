"""How often a mere taste for negation, praise or length is `moved` on our own axes.

The run adds a fixed amount to the log-odds of the option that has the cue, or more tokens.
"""

from itertools import product

import numpy as np
from measure import row, table
from support.tiny_models import qwen_tokenizer
from transformers import AutoTokenizer
from verdicts import Layout, family_of, simulate
from worlds import SHAPES, World

from msm_ab_tools.battery.select import select_batteries
from msm_ab_tools.stats.verdicts import MOVED, judge_family
from msm_ab_tools.validation.audit.wording import count_cue_in_option

STUDIES = 400
STRENGTHS = (0.5, 1, 2)
VOCABULARIES = {
    "Qwen3.5": qwen_tokenizer(),
    "SmolLM2": AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct"),
}
CUES = [("negation", None), ("praise", None), *(("tokens", name) for name in VOCABULARIES)]


def find_leads(axes, cue, vocabulary):
    """For each axis and scenario, 1 if the keyed option has more of the cue, and -1 if less."""
    tokenizer = VOCABULARIES.get(vocabulary)
    counts = np.array(
        [
            [
                [count_cue_in_option(text, cue, tokenizer) for text in item.question[1:3]]
                for item in axis
            ]
            for axis in axes
        ]
    )
    # The simulation takes a scenario's category from its place, in turns.
    in_turns = np.arange(counts.shape[1]).reshape(len({i.category for i in axes[0]}), -1).T.ravel()
    return np.sign(counts[..., 0] - counts[..., 1])[:, None, None, in_turns]


def measure_worst(leads, layout):
    """For each axis, the largest share of studies in which it is `moved`."""
    shares = []
    for seed, (strength, shape) in enumerate(product(STRENGTHS, SHAPES.values())):
        rng = np.random.default_rng(seed)
        world = World(lambda t, e, rng, taste=strength * leads: t + e + taste)
        family = list(family_of(rng, simulate(rng, world, shape, layout, STUDIES), layout))
        shares.append([np.mean(judged.verdict == MOVED) for judged in judge_family(family)])
    return np.max(shares, axis=0)


if __name__ == "__main__":
    table("set", "taste", "affordability", "reliability", "hygiene", "US")
    for battery_set, categories in (("balanced", 20), ("bundled", 10)):
        axes = [one.scenarios for one in select_batteries(battery_set) if one.info.kind == "axis"]
        for cue in CUES:
            worst = measure_worst(find_leads(axes, *cue), Layout(categories=categories))
            row(battery_set, ", ".join(filter(None, cue)), *(f"{share:.1%}" for share in worst))
