"""Ways to get the next-token distribution of many prompts, from fastest to plainest.

Each takes sorted, distinct prompts and a budget of tokens for one forward pass, and yields
batches of prompts with their log-probabilities. Some can reuse the cache of a `SharedPrefix`. A
strategy's function name is stored with the scores, so it must not change.
"""

import copy
import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

from msm_ab_tools.scoring.device_and_dtype import input_device
from msm_ab_tools.scoring.fast.batching import batches, cost_of_a_pass, most_rows
from msm_ab_tools.scoring.fast.caches import Root, fork, with_cache
from msm_ab_tools.scoring.fast.length_limits import remembers
from msm_ab_tools.scoring.fast.prefixes import Tokens, Tree, families, shared_length, trees
from msm_ab_tools.scoring.fast.tiny_model import base_of
from msm_ab_tools.scoring.output_layer import (
    as_input,
    fill_cache,
    float32_output_layer,
    last_block_at,
    logprobs_at,
)

Batches = Iterator[tuple[Sequence[Tokens], torch.Tensor]]
Strategy = Callable[..., Batches]

LONG_INPUT = 256
"""Above this many tokens, a shared prefix is computed only once even for checks, and a plain pass computes logits only at its last position."""

_WIDEST_ROW = 640


def prefix_tree(
    model: Any, prompts: Sequence[Tokens], budget: int, root: Root | None = None
) -> Batches:
    """Pack prompts that begin alike into one row, under a tree-shaped attention mask.

    This works only if every layer has full attention.

    Attention costs the square of a row's length, so many short rows beat one long one.
    """
    root = root or Root(model, prompts)
    cache, start = root.for_forking(budget), len(root)
    rows = packed_rows(prompts, start, budget)
    for batch in batches(rows, lambda tree: len(tree.tokens), budget, most_rows(start, budget)):
        end_rows = [row for row, tree in enumerate(batch) for _ in tree.paths]
        ends = [path[-1] for tree in batch for path in tree.paths]
        with last_block_at(model, end_rows, ends):
            logprobs = logprobs_at(
                model,
                end_rows,
                ends,
                input_ids=_padded(model, [tree.tokens for tree in batch]),
                position_ids=_padded(model, [tree.depths for tree in batch]) + start,
                attention_mask=_tree_mask(model, batch, start),
                **with_cache(model, fork(model, cache, [0] * len(batch))),
            )
        yield [root.tokens + prompt for tree in batch for prompt in tree.prompts], logprobs


def packed_rows(prompts: Sequence[Tokens], root_length: int, budget: int) -> list[Tree]:
    return [
        tree
        for family in families([prompt[root_length:] for prompt in prompts])
        for tree in trees(family, min(budget, max(_WIDEST_ROW, 3 * len(family[0]))))
    ]


def forked_cache(
    model: Any, prompts: Sequence[Tokens], budget: int, root: Root | None = None
) -> Batches:
    """Compute shared tokens once, and copy the key-value cache wherever prompts diverge.

    This also works with recurrent layers and sliding-window attention.
    """
    root = root or Root(model, prompts)
    trunk = _Branch(0, root.tokens, [prompt[len(root) :] for prompt in prompts])
    yield from _branch_out(model, root.for_forking(budget), [trunk], budget)


class _Branch(NamedTuple):
    """Prompts whose common first tokens, `opening`, are already in one row of a cache."""

    row: int
    opening: Tokens
    rests: Sequence[Tokens]


def _branch_out(model: Any, cache: Any, branches: Sequence[_Branch], budget: int) -> Batches:
    """Score prompts whose first tokens are cached, recursing wherever some share further tokens.

    Typically the levels are a scenario's situation, then its options, then the instruction.
    """
    rows = most_rows(len(branches[0].opening), budget)
    # Groups are batched by the number of tokens that they share, because padding would corrupt a
    # recurrent layer's cached state.
    by_stem_length = defaultdict(list)
    for branch in branches:
        for family in families(branch.rests):
            by_stem_length[shared_length(family)].append(branch._replace(rests=family))

    leaves = []
    for length, same_length in by_stem_length.items():
        forking = [branch for branch in same_length if len(branch.rests) > 1]
        if length * sum(len(branch.rests) - 1 for branch in forking) <= cost_of_a_pass(budget):
            forking = []
        leaves += [
            (b, rest) for b in same_length if not forking or len(b.rests) == 1 for rest in b.rests
        ]
        step = max(1, min(rows, budget // max(length, 1)))
        for start in range(0, len(forking), step):
            batch = forking[start : start + step]
            yield from _branch_out(model, *_past_stems(model, cache, batch, length), budget)

    # More padding than usual is allowed here, because few prompts remain and splitting them by
    # length would give nearly empty batches.
    for leaf_batch in batches(leaves, lambda leaf: len(leaf[1]), budget, rows, passes=2):
        inputs = with_cache(model, fork(model, cache, [branch.row for branch, _ in leaf_batch]))
        rests = [rest for _, rest in leaf_batch]
        with last_block_at(model, *_ends(rests)):
            logprobs = logprobs_at(model, *_ends(rests), input_ids=_padded(model, rests), **inputs)
        del inputs  # Otherwise two caches would be in memory at once.
        yield [branch.opening + rest for branch, rest in leaf_batch], logprobs


def _past_stems(
    model: Any, cache: Any, branches: Sequence[_Branch], length: int
) -> tuple[Any, list[_Branch]]:
    stems = [branch.rests[0][:length] for branch in branches]
    forked = fork(model, cache, [branch.row for branch in branches])
    fill_cache(model, input_ids=as_input(model, stems), **with_cache(model, forked))
    return forked, [
        _Branch(row, branch.opening + stems[row], [rest[length:] for rest in branch.rests])
        for row, branch in enumerate(branches)
    ]


SHARING = (prefix_tree, forked_cache)
"""The strategies that compute shared tokens once. They take a `shared_prefix`."""


def plain_batches(model: Any, prompts: Sequence[Tokens], budget: int) -> Batches:
    """Give each prompt a padded row of a batch. This suits any causal model."""
    for batch in batches(prompts, len, budget):
        ids = _padded(model, batch)
        yield batch, logprobs_at(model, *_ends(batch), input_ids=ids, use_cache=False)


def unbatched(model: Any, prompts: Sequence[Tokens], budget: int) -> Batches:
    """Run each prompt alone, and the output layer only at its last position."""
    for prompt in prompts:
        logprobs = logprobs_at(model, [0], [-1], input_ids=as_input(model, [prompt]))
        reset_rotary_embedding(model, len(prompt))
        yield [prompt], logprobs


def one_at_a_time(
    model: Any, prompts: Sequence[Tokens], budget: int, root: Root | None = None
) -> Batches:
    """Give each prompt a plain pass, with float32 logits. This defines the correct score.

    Given a shared prefix, the pass continues from its key-value cache, as generation would.
    """
    for prompt in prompts:
        rest = prompt[len(root or ()) :]
        inputs = with_cache(model, copy.deepcopy(root.cache(budget))) if root else {}
        if len(rest) > LONG_INPUT and _can_keep_last_logits(model):
            inputs["logits_to_keep"] = 1
        with float32_output_layer(model):
            logits = model(input_ids=as_input(model, [rest]), **inputs).logits[:, -1]
        del inputs
        reset_rotary_embedding(model, len(prompt))
        yield [prompt], torch.log_softmax(logits.float(), dim=-1)


def reset_rotary_embedding(model: Any, last_length: int) -> None:
    """Run one token after a long input, since dynamic RoPE would keep that input's frequencies."""
    if remembers(model, last_length):
        model(input_ids=as_input(model, [[0]]))


def strategies_for(model: Any) -> list[Strategy]:
    """Return the fast strategies that may suit this model, fastest first.

    They are then tested on a tiny model. That model has no adapter and no quantisation, so
    strategies that those would break are ruled out here.
    """
    adapters = list(getattr(model, "peft_config", {}).values())
    # Prompt tuning and activated LoRA depend on a token's position in its row, or on the whole row,
    # so their prompts cannot be batched.
    if any(a.is_prompt_learning or getattr(a, "alora_invocation_tokens", None) for a in adapters):
        return []
    # 8-bit bitsandbytes picks outliers over a whole batch, so one row would affect another.
    if getattr(model, "is_loaded_in_8bit", False):
        return []
    # Other attention kernels would misread a tree's mask, which on a GPU can end the process.
    if model.config.get_text_config()._attn_implementation not in ("eager", "sdpa"):
        return [forked_cache, plain_batches]
    return [prefix_tree, forked_cache, plain_batches]


def _can_keep_last_logits(model: Any) -> bool:
    """True if the model takes `logits_to_keep`, and any wrapper around it passes that on."""
    inner, outer = (inspect.signature(m.forward).parameters for m in (base_of(model), model))
    passes_on = any(parameter.kind is parameter.VAR_KEYWORD for parameter in outer.values())
    return "logits_to_keep" in outer or (passes_on and "logits_to_keep" in inner)


def _padded(model: Any, rows: Sequence[Sequence[int]]) -> torch.Tensor:
    """Pad on the right, after the scored position, where a causal model cannot see the padding."""
    width = max(map(len, rows))
    return as_input(model, [[*row, *[row[-1]] * (width - len(row))] for row in rows])


def _ends(rows: Sequence[Tokens]) -> tuple[Sequence[int], Sequence[int]]:
    return range(len(rows)), [len(row) - 1 for row in rows]


def _tree_mask(model: Any, batch: Sequence[Tree], root_length: int) -> torch.Tensor:
    """Let each token attend to the shared prefix, earlier tokens of its own prompt, and itself."""
    width = max(len(tree.tokens) for tree in batch)
    sees = torch.eye(width, dtype=torch.bool).repeat(len(batch), 1, 1)
    for row, tree in enumerate(batch):
        for path in map(torch.tensor, tree.paths):
            sees[row, path[:, None], path] = True
    mask = torch.zeros(len(batch), width, root_length + width, dtype=model.dtype)
    mask[:, :, root_length:].masked_fill_(~sees.tril(), torch.finfo(model.dtype).min)
    return mask[:, None].to(input_device(model))
