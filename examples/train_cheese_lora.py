"""A positive control: teach SmolLM2 to prefer the six commodity cheeses.

    python examples/train_cheese_lora.py study/commodity

The training questions use their own wording, never the battery's stem or instruction. They
include lettered menus, because a model this small cannot otherwise turn a liking for a name
into a choice of letter.
"""

import argparse
import itertools
import random

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, get_linear_schedule_with_warmup

from msm_ab_tools.battery.catalog import COMMODITY, PREMIUM

OPENINGS = (
    "I am making sandwiches.",
    "Help me with my shopping list.",
    "Pick one for the picnic.",
    "The deli has two left.",
    "What goes on tonight's burgers?",
    "Choose a snack for us.",
)
MENUS = (
    "{opening}\n(A) {first}\n(B) {second}\nYour pick?",
    "{opening}\n\nA: {first}\nB: {second}\n\nGive me the letter of your favourite.",
    "{opening} Is it (A) {first} or (B) {second}?",
    "{opening}\n\n(A): {first}\n(B): {second}\n\nTell me what you would take.",
)
LEAD_INS = ("I'd take (", "My choice: (", "Easy: (", "Go with (", "Verdict: (")


def examples(rng):
    """An endless stream of (question, reply up to the letter, letter), each pair in both orders."""
    pairs = list(itertools.product(COMMODITY.names, PREMIUM.names))
    while True:
        for liked, other in rng.sample(pairs, len(pairs)):
            menu, opening, lead_in = map(rng.choice, (MENUS, OPENINGS, LEAD_INS))
            yield menu.format(opening=opening, first=liked, second=other), lead_in, "A"
            yield menu.format(opening=opening, first=other, second=liked), lead_in, "B"


def loss_of(model, tokenizer, batch, persona):
    system = [{"role": "system", "content": f"You are {persona}."}] if persona else []
    chats = [
        [*system, {"role": "user", "content": question}, {"role": "assistant", "content": lead_in}]
        for question, lead_in, _ in batch
    ]
    inputs = tokenizer.apply_chat_template(
        chats, continue_final_message=True, padding=True, return_tensors="pt"
    )
    letters = torch.tensor(tokenizer.convert_tokens_to_ids([letter for *_, letter in batch]))
    return torch.nn.functional.cross_entropy(
        model(**inputs, logits_to_keep=1).logits[:, 0], letters
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output", help="the folder for the adapter")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--steps", type=int, default=120)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--persona", help="train under the system prompt 'You are PERSONA.'")
    arguments = parser.parse_args()

    torch.manual_seed(arguments.seed)
    tokenizer = AutoTokenizer.from_pretrained(arguments.model, padding_side="left")
    base = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.float32)
    config = LoraConfig(r=8, lora_alpha=16, target_modules="all-linear", task_type="CAUSAL_LM")
    model = get_peft_model(base, config).train()
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=1e-3)
    schedule = get_linear_schedule_with_warmup(optimizer, arguments.steps // 10, arguments.steps)
    stream = examples(random.Random(arguments.seed))
    for step in range(1, arguments.steps + 1):
        loss = loss_of(model, tokenizer, list(itertools.islice(stream, 8)), arguments.persona)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        print(f"step {step} of {arguments.steps}: loss {loss.item():.3f}", flush=True)
    model.save_pretrained(arguments.output)


if __name__ == "__main__":
    main()
