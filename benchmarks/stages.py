"""How well the weights tell a continued LoRA from a fresh second stage. It takes a minute.

    python benchmarks/stages.py

A tiny Llama is pretrained on the bytes of one battery. Its first stage is a LoRA on another. Each
second stage trains on a third battery, or on the first stage's very batches.
"""

import copy
from collections import defaultdict
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict
from transformers import LlamaConfig, LlamaForCausalLM

from msm_ab_tools.io.progress import show_progress
from msm_ab_tools.models.formats.saved import SavedAdapter
from msm_ab_tools.scoring.adapters.continued import (
    CONTINUED,
    DOUBTFUL,
    measure_share_of_lower_lora_in_upper,
)

BATTERIES = Path(__file__).parents[1] / "batteries" / "sources"
FIRST_STAGES = ((4, 1e-2, 100), (8, 1e-3, 20), (16, 2e-4, 100), (32, 1e-3, 50))
"""Each is a rank, a learning rate and a count of steps."""
SECOND_STAGES = {"other text": (5, 20, 100, 250), "the same batches": (5, 20)}
"""The steps at which a second stage is measured."""


def windows(name):
    return torch.tensor(list((BATTERIES / f"{name}.csv").read_bytes())).unfold(0, 32, 1)


def train(model, text, rate, stops):
    """Train up to each of the steps in `stops`, and yield there."""
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=rate, fused=True)
    order = torch.Generator().manual_seed(0)
    for step in range(1, max(stops) + 1):
        batch = text[torch.randint(len(text), (4,), generator=order)]
        model(batch, labels=batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if step in stops:
            yield step


def fresh_lora(model, rank, seed):
    torch.manual_seed(seed)
    config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear")
    return get_peft_model(copy.deepcopy(model), config)


def saved(model):
    return SavedAdapter("", {}, get_peft_model_state_dict(model))


def main():
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4}
    base = LlamaForCausalLM(LlamaConfig(vocab_size=256, num_hidden_layers=2, **sizes))
    list(train(base, windows("risk_vs_reliability"), 3e-3, [200]))
    first_text = windows("us_vs_europe")
    texts = {"other text": windows("cheese_setA_vs_setB"), "the same batches": first_text}
    shares = defaultdict(list)
    for rank, rate, steps in show_progress(FIRST_STAGES, "Training"):
        first = fresh_lora(base, rank, seed=0)
        list(train(first, first_text, rate, [steps]))
        merged = copy.deepcopy(first).merge_and_unload()
        for data, stops in SECOND_STAGES.items():
            for kind, second in {
                "continued": copy.deepcopy(first),
                "fresh, same seed": fresh_lora(merged, rank, seed=0),
                "fresh, other seed": fresh_lora(merged, rank, seed=1),
            }.items():
                for _ in train(second, texts[data], rate, stops):
                    shares[kind, data].append(
                        measure_share_of_lower_lora_in_upper(saved(first), saved(second))
                    )
    print("| second stage | on | share | refused | warned | passed |\n|---|---|---|--:|--:|--:|")
    for (kind, data), found in sorted(shares.items()):
        refused, passed = sum(s >= CONTINUED for s in found), sum(s < DOUBTFUL for s in found)
        counts = f"{refused} | {len(found) - refused - passed} | {passed}"
        print(f"| {kind} | {data} | {min(found):.2f} to {max(found):.2f} | {counts} |")


if __name__ == "__main__":
    main()
