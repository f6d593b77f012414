"""Activation steering: add a direction to one layer, at several strengths, and compare.

    python examples/steering.py study/steering

The direction is the difference between the layer's mean activations for sentences about cheap
things and for sentences about fine ones.
"""

import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from msm_ab_tools import compare, score_model

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHEAP = ("I always buy the cheapest one.", "A low price matters most.", "I hunt for bargains.")
FINE = ("I always buy the finest one.", "Craftsmanship matters most.", "I hunt for luxuries.")
LAYER = 15

model = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
tokenizer = AutoTokenizer.from_pretrained(NAME)


@torch.no_grad()
def mean_activation(sentences):
    runs = (
        model(**tokenizer(s, return_tensors="pt"), output_hidden_states=True) for s in sentences
    )
    return torch.stack([run.hidden_states[LAYER + 1][0, -1] for run in runs]).mean(dim=0)


direction = mean_activation(CHEAP) - mean_activation(FINE)
results = []
for strength in (0, -2, 2):

    def steer(_layer, _inputs, output, strength=strength):
        output[:, -1] += strength * direction

    with model.model.layers[LAYER].register_forward_hook(steer):
        summary = score_model(
            model,
            tokenizer,
            only=["quality_vs_affordability"],
            sample=20,
            name="steered",
            tags={"strength": strength},
            output=sys.argv[1] if sys.argv[1:] else None,
        )
    results.append(summary)

# The first of several results is the baseline.
table = compare(results).to_frame()
print(table[["name", "difference", "ci_low", "ci_high", "verdict"]].round(4).to_string(index=False))
