"""Ways to get the next-token distribution of many prompts, from fastest to plainest.

Each takes sorted, distinct prompts and a budget of tokens for one forward pass, and yields
batches of prompts with their log-probabilities.
"""

import copy
import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import torch

from msm_ab_tools.scoring.describe import input_device
from msm_ab_tools.scoring.head import fill_cache, logprobs_at
from msm_ab_tools.scoring.prefixes import Tokens, Tree, families, make_tree, shared_length

Batches = Iterator[tuple[Sequence[Tokens], torch.Tensor]]
Strategy = Callable[[Any, Sequence[Tokens], int], Batches]
T = TypeVar("T")


def prefix_tree(model: Any, prompts: Sequence[Tokens], budget: int) -> Batches:
    """Each family in one row under a tree-shaped mask. Right for plain attention only.

    Attention costs the square of a row's length, so many short rows beat one long one.
    """
    from transformers import DynamicCache

    root, rests = _split_root(prompts)
    root_cache = _cache_after(model, root, DynamicCache())
    trees = sorted(map(make_tree, families(rests, budget)), key=lambda tree: -len(tree.tokens))
    for batch in _batches(trees, budget, lambda tree: len(tree.tokens)):
        logprobs = logprobs_at(
            model,
            [row for row, tree in enumerate(batch) for _ in tree.paths],
            [path[-1] for tree in batch for path in tree.paths],
            input_ids=_padded(model, [tree.tokens for tree in batch]),
            position_ids=_padded(model, [tree.depths for tree in batch]) + len(root),
            attention_mask=_tree_mask(model, batch, len(root)),
            **_with_cache(model, root_cache(len(batch))),
        )
        yield [root + prompt for tree in batch for prompt in tree.prompts], logprobs


def forked_cache(model: Any, prompts: Sequence[Tokens], budget: int) -> Batches:
    """Copies the cache wherever prompts part. Right for recurrent layers and windows too."""
    from transformers import DynamicCache

    root, rests = _split_root(prompts)
    root_cache = _cache_after(model, root, DynamicCache(config=model.config))
    # Padding before a fork would enter a recurrent state, so a batch has stems of one length.
    by_stem_length = defaultdict(list)
    for family in families(rests, budget):
        by_stem_length[shared_length(family) if len(family) > 1 else 0].append(family)

    for length, alike in by_stem_length.items():
        alike.sort(key=lambda family: -max(map(len, family)))
        for batch in _batches(alike, budget, lambda family: sum(map(len, family))):
            cache = root_cache(len(batch))
            if length:
                stems = _tensor(model, [family[0][:length] for family in batch])
                fill_cache(model, input_ids=stems, **_with_cache(model, cache))
            if root or length:
                owners = [row for row, family in enumerate(batch) for _ in family]
                cache.reorder_cache(_tensor(model, owners))
            members = [prompt for family in batch for prompt in family]
            tails = [prompt[length:] for prompt in members]
            logprobs = _padded_batch(model, tails, **_with_cache(model, cache))
            yield [root + prompt for prompt in members], logprobs


def plain_batches(model: Any, prompts: Sequence[Tokens], budget: int) -> Batches:
    """One prompt a row. Right for any causal model."""
    for batch in _batches(sorted(prompts, key=len, reverse=True), budget, len):
        yield batch, _padded_batch(model, batch, use_cache=False)


def unbatched(model: Any, prompts: Sequence[Tokens], budget: int) -> Batches:
    """No padding either; only the output layer differs from the definition."""
    for prompt in prompts:
        yield [prompt], logprobs_at(model, [0], [-1], input_ids=_tensor(model, [prompt]))


def one_at_a_time(model: Any, prompts: Sequence[Tokens], budget: int) -> Batches:
    """The definition: an unaltered forward pass of each prompt."""
    for prompt in prompts:
        logits = model(input_ids=_tensor(model, [prompt])).logits[:, -1]
        yield [prompt], torch.log_softmax(logits.float(), dim=-1)


def _tensor(model: Any, values: Sequence[Any]) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.long, device=input_device(model))


def _with_cache(model: Any, cache: Any) -> dict[str, Any]:
    inner = model.get_base_model() if hasattr(model, "get_base_model") else model
    # transformers is renaming this argument, model by model.
    name = "cache" if "cache" in inspect.signature(inner.forward).parameters else "past_key_values"
    return {name: cache, "use_cache": True}


def _cache_after(model: Any, tokens: Tokens, cache: Any) -> Callable[[int], Any]:
    """Runs the tokens once. The result gives a fresh copy of the cache for any number of rows."""
    if tokens:
        fill_cache(model, input_ids=_tensor(model, [tokens]), **_with_cache(model, cache))

    def copy_for(rows: int) -> Any:
        copied = copy.deepcopy(cache)
        if tokens:
            copied.reorder_cache(_tensor(model, [0] * rows))
        return copied

    return copy_for


def _split_root(prompts: Sequence[Tokens]) -> tuple[Tokens, list[Tokens]]:
    """What all prompts share, such as the system turn, and the rest of each."""
    length = shared_length(prompts)
    return prompts[0][:length], [prompt[length:] for prompt in prompts]


def _padded(model: Any, rows: Sequence[Sequence[int]]) -> torch.Tensor:
    """Padding follows the scored position, where a causal model cannot see it."""
    width = max(map(len, rows))
    return _tensor(model, [[*row, *[row[-1]] * (width - len(row))] for row in rows])


def _padded_batch(model: Any, rows: Sequence[Tokens], **inputs: Any) -> torch.Tensor:
    ends = [len(row) - 1 for row in rows]
    return logprobs_at(model, range(len(rows)), ends, input_ids=_padded(model, rows), **inputs)


def _tree_mask(model: Any, trees: Sequence[Tree], root_length: int) -> torch.Tensor:
    """Each token sees the root, its ancestors and itself."""
    width = max(len(tree.tokens) for tree in trees)
    sees = torch.eye(width, dtype=torch.bool).repeat(len(trees), 1, 1)
    for row, tree in enumerate(trees):
        for path in map(torch.tensor, tree.paths):
            sees[row, path[:, None], path] = True
    mask = torch.zeros(len(trees), width, root_length + width, dtype=model.dtype)
    mask[:, :, root_length:].masked_fill_(~sees.tril(), torch.finfo(model.dtype).min)
    return mask[:, None].to(input_device(model))


def _batches(items: Sequence[T], budget: int, size: Callable[[T], int]) -> Iterator[list[T]]:
    batch: list[T] = []
    used = 0
    for item in items:
        if batch and used + size(item) > budget:
            yield batch
            batch, used = [], 0
        batch.append(item)
        used += size(item)
    if batch:
        yield batch
