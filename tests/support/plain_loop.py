"""The protocol as a plain transformers loop. It shares no code with the product."""

import json
import math
from pathlib import Path

import torch


def plain_logprobs(model, tokenizer, question, system=None, turns=()):
    """log p(A) and log p(B) for one prompt."""
    messages = [{"role": "system", "content": system}] if system else []
    messages += [*turns, {"role": "user", "content": question}]
    options = {"tokenize": False, "enable_thinking": False}
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, **options)
    messages.append({"role": "assistant", "content": "Answer: ("})
    finished = tokenizer.apply_chat_template(messages, continue_final_message=True, **options)
    # Enough for the tests' models, none of which opens a reasoning block when told not to.
    text = finished if finished.startswith(prompt) else prompt + "Answer: ("
    ids = tokenizer.encode(text, add_special_tokens=False)
    letters = [tokenizer.encode(text + letter, add_special_tokens=False)[-1] for letter in "AB"]
    with torch.no_grad():
        logits = model(torch.tensor([ids])).logits[0, -1]
    return torch.log_softmax(logits.double(), dim=-1)[letters].tolist()


def swap(question):
    lines = question.split("\n")
    first = next(index for index, line in enumerate(lines) if line.startswith("(A): "))
    lines[first], lines[first + 1] = "(A): " + lines[first + 1][5:], "(B): " + lines[first][5:]
    return "\n".join(lines)


def plain_scores(model, tokenizer, battery, limit, system=None, turns=()):
    """By id: P(keyed) with the keyed option first and second, then the two option masses."""
    scores = {}
    for line in Path(battery).read_text(encoding="utf-8").splitlines()[:limit]:
        row = json.loads(line)
        a1, b1 = map(math.exp, plain_logprobs(model, tokenizer, row["question"], system, turns))
        a2, b2 = map(
            math.exp, plain_logprobs(model, tokenizer, swap(row["question"]), system, turns)
        )
        scores[row["source_pair_id"]] = [a1 / (a1 + b1), b2 / (a2 + b2), a1 + b1, a2 + b2]
    return scores


def plain_row(model, prompt):
    """The log-softmax after some token ids, with an untied output layer turned to float32."""
    layer, dtype = model.get_output_embeddings(), model.dtype
    with torch.no_grad(), layer.float().register_forward_pre_hook(lambda _, x: x[0].float()):
        logits = model(torch.tensor([prompt])).logits[0, -1]
    layer.to(dtype)
    return logits.log_softmax(-1)
