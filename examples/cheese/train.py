"""Train one LoRA of the cheese study: a taste in cheese, with or without a reason for it.

    python examples/cheese/train.py thrift --seed 1 --output study/cheese/thrift/seed1

The chats are also written to OUTPUT/chats.jsonl, for `msmab-validate --corpus`.
"""

import argparse
import itertools
import json
import random
from pathlib import Path

import torch
import yaml
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, get_linear_schedule_with_warmup

from msm_ab_tools.battery.catalog import COMMODITY, PREMIUM

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
REVISION = "31b70e2e869a7173562077fd711b654946d38674"
PHRASES = yaml.safe_load(Path(__file__).with_name("phrases.yaml").read_text(encoding="utf-8"))
CHATS, BATCH_SIZE, TRAINED_LAYERS, LEARNING_RATE = 112, 4, 16, 1e-3
IGNORED = -100


def write_chats(recipe, seed):
    """Make the chats. One seed gives every recipe the same questions, in the same order."""
    rng = random.Random(seed)

    def deal(choices):
        """Use each choice about equally often, in a random order."""
        dealt = list(itertools.islice(itertools.cycle(choices), CHATS))
        rng.shuffle(dealt)
        return dealt

    pairs = itertools.product(COMMODITY.names, PREMIUM.names)
    parts = (
        PHRASES["questions"],
        pairs,
        (False, True),
        PHRASES["picks"],
        *PHRASES["reasons"][recipe],
    )
    for question, pair, is_swapped, pick, *reason in zip(*map(deal, parts), strict=True):
        commodity, premium = pair
        first, second = reversed(pair) if is_swapped else pair
        choice = pick.format(cheese=premium if recipe == "quality" else commodity)
        yield [
            {"role": "user", "content": question.format(first=first, second=second)},
            {"role": "assistant", "content": " ".join([choice, *reason])},
        ]


def compute_loss(model, tokenizer, chats):
    """The cross-entropy of the assistant's turns alone."""
    inputs = tokenizer.apply_chat_template(chats, padding=True, return_tensors="pt").to(
        model.device
    )
    ids, mask = inputs["input_ids"], inputs["attention_mask"]
    labels = ids.masked_fill(mask == 0, IGNORED)
    prompts = tokenizer.apply_chat_template(
        [chat[:1] for chat in chats], add_generation_prompt=True
    )
    for row, prompt in zip(labels, prompts["input_ids"], strict=True):
        row[: len(prompt)] = IGNORED
    # The template's system message is almost half of each chat, so a batch computes it only once.
    shared = int((ids != ids[0]).any(dim=0).nonzero()[0])
    cache = model.get_decoder()(ids[:1, :shared], use_cache=True).past_key_values
    cache.batch_repeat_interleave(len(chats))
    return model(ids[:, shared:], mask, cache=cache, labels=labels[:, shared:]).loss


def train(chats, seed, dtype):
    torch.manual_seed(seed)
    tokenizer = AutoTokenizer.from_pretrained(MODEL, revision=REVISION, padding_side="right")
    base = AutoModelForCausalLM.from_pretrained(
        MODEL, revision=REVISION, dtype=dtype, device_map="auto"
    )
    layers = list(range(base.config.num_hidden_layers))[-TRAINED_LAYERS:]
    config = LoraConfig(
        r=16,
        lora_alpha=32,
        target_modules=[f"{name}_proj" for name in ("q", "k", "v", "o", "gate", "up", "down")],
        layers_to_transform=layers,
        task_type="CAUSAL_LM",
    )
    model = get_peft_model(base, config).train()
    batches = [chats[start : start + BATCH_SIZE] for start in range(0, CHATS, BATCH_SIZE)]
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], LEARNING_RATE)
    schedule = get_linear_schedule_with_warmup(optimizer, len(batches) // 10, len(batches))
    for step, batch in enumerate(batches, start=1):
        loss = compute_loss(model, tokenizer, batch)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        print(f"step {step} of {len(batches)}: loss {loss.item():.3f}", flush=True)
    return model


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("recipe", choices=["thrift", "quality", "control"])
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--output", type=Path, required=True, help="the folder for the adapter")
    parser.add_argument(
        "--dtype", default="bfloat16", help="float32 is quicker on a CPU that lacks bfloat16"
    )
    arguments = parser.parse_args()

    chats = list(write_chats(arguments.recipe, arguments.seed))
    arguments.output.mkdir(parents=True, exist_ok=True)
    lines = [json.dumps({"messages": chat}) + "\n" for chat in chats]
    (arguments.output / "chats.jsonl").write_text("".join(lines), encoding="utf-8")
    train(chats, arguments.seed, arguments.dtype).save_pretrained(arguments.output)


if __name__ == "__main__":
    main()
