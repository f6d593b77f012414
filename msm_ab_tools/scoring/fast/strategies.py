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

from msm_ab_tools.scoring.device_and_dtype import get_input_device
from msm_ab_tools.scoring.fast.batching import (
    batch_by_length,
    choose_max_batch_rows,
    estimate_pass_overhead_in_tokens,
)
from msm_ab_tools.scoring.fast.caches import SharedPrefix, fork_kv_cache, make_cache_arguments
from msm_ab_tools.scoring.fast.length_limits import long_input_changes_rotary_frequencies
from msm_ab_tools.scoring.fast.prefixes import (
    PackedPrefixTree,
    Tokens,
    count_shared_prefix_tokens,
    group_by_first_tokens,
    split_into_prefix_trees,
)
from msm_ab_tools.scoring.fast.tiny_model import get_transformers_model
from msm_ab_tools.scoring.output_layer import (
    compute_logprobs_at_positions,
    fill_kv_cache,
    limit_last_mlp_to_positions,
    put_ids_on_input_device,
    run_output_layer_in_float32,
)

Batches = Iterator[tuple[Sequence[Tokens], torch.Tensor]]
Strategy = Callable[..., Batches]

LONG_INPUT = 256
"""A shared prefix with more tokens than this is computed only once, even for checks.

A plain pass of a longer input computes logits only at its last position.
"""

_WIDEST_ROW = 640


def prefix_tree(
    model: Any,
    prompts: Sequence[Tokens],
    token_budget: int,
    shared_prefix: SharedPrefix | None = None,
) -> Batches:
    """Pack prompts that begin alike into one row, under a tree-shaped attention mask.

    This works only if every layer has full attention. Rows are kept short, because the cost of
    attention grows with the square of a row's length.
    """
    shared_prefix = shared_prefix or SharedPrefix(model, prompts)
    cache, start = shared_prefix.make_forkable_cache(token_budget), len(shared_prefix)
    rows = pack_prompts_into_tree_rows(prompts, start, token_budget)
    for batch in batch_by_length(
        rows,
        lambda tree: len(tree.tokens),
        token_budget,
        choose_max_batch_rows(start, token_budget),
    ):
        end_rows = [row for row, tree in enumerate(batch) for _ in tree.paths]
        ends = [path[-1] for tree in batch for path in tree.paths]
        with limit_last_mlp_to_positions(model, end_rows, ends):
            logprobs = compute_logprobs_at_positions(
                model,
                end_rows,
                ends,
                input_ids=_pad_rows_on_right(model, [tree.tokens for tree in batch]),
                position_ids=_pad_rows_on_right(model, [tree.depths for tree in batch]) + start,
                attention_mask=_make_tree_attention_mask(model, batch, start),
                **make_cache_arguments(model, fork_kv_cache(model, cache, [0] * len(batch))),
            )
        yield [shared_prefix.tokens + prompt for tree in batch for prompt in tree.prompts], logprobs


def pack_prompts_into_tree_rows(
    prompts: Sequence[Tokens], prefix_length: int, token_budget: int
) -> list[PackedPrefixTree]:
    return [
        tree
        for group in group_by_first_tokens([prompt[prefix_length:] for prompt in prompts])
        for tree in split_into_prefix_trees(
            group, min(token_budget, max(_WIDEST_ROW, 3 * len(group[0])))
        )
    ]


def forked_cache(
    model: Any,
    prompts: Sequence[Tokens],
    token_budget: int,
    shared_prefix: SharedPrefix | None = None,
) -> Batches:
    """Compute shared tokens once, and copy the key-value cache wherever prompts diverge.

    This also works with recurrent layers and sliding-window attention.
    """
    shared_prefix = shared_prefix or SharedPrefix(model, prompts)
    trunk = _PromptsAfterCachedPrefix(
        0, shared_prefix.tokens, [prompt[len(shared_prefix) :] for prompt in prompts]
    )
    yield from _score_from_cached_prefixes(
        model, shared_prefix.make_forkable_cache(token_budget), [trunk], token_budget
    )


class _PromptsAfterCachedPrefix(NamedTuple):
    """Prompts whose common first tokens, `opening`, are already in one row of a cache."""

    row: int
    opening: Tokens
    rests: Sequence[Tokens]


def _score_from_cached_prefixes(
    model: Any, cache: Any, groups: Sequence[_PromptsAfterCachedPrefix], token_budget: int
) -> Batches:
    """Score prompts whose first tokens are cached, recursing wherever some share further tokens.

    Typically one step caches a scenario's situation for both option orders, and the next caches one
    order's options for all wordings.
    """
    rows = choose_max_batch_rows(len(groups[0].opening), token_budget)
    # Groups are batched by the number of tokens that they share, because padding would corrupt a
    # recurrent layer's cached state.
    by_shared_length = defaultdict(list)
    for branch in groups:
        for group in group_by_first_tokens(branch.rests):
            by_shared_length[count_shared_prefix_tokens(group)].append(branch._replace(rests=group))

    leaves = []
    for length, same_length in by_shared_length.items():
        forking = [branch for branch in same_length if len(branch.rests) > 1]
        if length * sum(
            len(branch.rests) - 1 for branch in forking
        ) <= estimate_pass_overhead_in_tokens(token_budget):
            forking = []
        leaves += [
            (b, rest) for b in same_length if not forking or len(b.rests) == 1 for rest in b.rests
        ]
        step = max(1, min(rows, token_budget // max(length, 1)))
        for start in range(0, len(forking), step):
            batch = forking[start : start + step]
            yield from _score_from_cached_prefixes(
                model, *_extend_cache_with_shared_tokens(model, cache, batch, length), token_budget
            )

    # The prompts' unshared endings are batched with extra padding allowed, because they are few,
    # and splitting them by length would give nearly empty batches.
    for leaf_batch in batch_by_length(
        leaves, lambda leaf: len(leaf[1]), token_budget, rows, max_padding_in_passes=2
    ):
        inputs = make_cache_arguments(
            model, fork_kv_cache(model, cache, [branch.row for branch, _ in leaf_batch])
        )
        rests = [rest for _, rest in leaf_batch]
        with limit_last_mlp_to_positions(model, *_locate_last_tokens(rests)):
            logprobs = compute_logprobs_at_positions(
                model,
                *_locate_last_tokens(rests),
                input_ids=_pad_rows_on_right(model, rests),
                **inputs,
            )
        del inputs  # Otherwise two caches would be in memory at once.
        yield [branch.opening + rest for branch, rest in leaf_batch], logprobs


def _extend_cache_with_shared_tokens(
    model: Any, cache: Any, groups: Sequence[_PromptsAfterCachedPrefix], length: int
) -> tuple[Any, list[_PromptsAfterCachedPrefix]]:
    shared_tokens = [branch.rests[0][:length] for branch in groups]
    forked = fork_kv_cache(model, cache, [branch.row for branch in groups])
    fill_kv_cache(
        model,
        input_ids=put_ids_on_input_device(model, shared_tokens),
        **make_cache_arguments(model, forked),
    )
    return forked, [
        _PromptsAfterCachedPrefix(
            row, branch.opening + shared_tokens[row], [rest[length:] for rest in branch.rests]
        )
        for row, branch in enumerate(groups)
    ]


PREFIX_SHARING_STRATEGIES = (prefix_tree, forked_cache)
"""The strategies that compute shared tokens once. They take a `shared_prefix`."""


def plain_batches(model: Any, prompts: Sequence[Tokens], token_budget: int) -> Batches:
    """Give each prompt a padded row of a batch. This suits any causal model."""
    for batch in batch_by_length(prompts, len, token_budget):
        ids = _pad_rows_on_right(model, batch)
        yield (
            batch,
            compute_logprobs_at_positions(
                model, *_locate_last_tokens(batch), input_ids=ids, use_cache=False
            ),
        )


def unbatched(model: Any, prompts: Sequence[Tokens], token_budget: int) -> Batches:
    """Run each prompt alone, and the output layer only at its last position."""
    for prompt in prompts:
        logprobs = compute_logprobs_at_positions(
            model, [0], [-1], input_ids=put_ids_on_input_device(model, [prompt])
        )
        reset_rotary_embedding(model, len(prompt))
        yield [prompt], logprobs


def one_at_a_time(
    model: Any,
    prompts: Sequence[Tokens],
    token_budget: int,
    shared_prefix: SharedPrefix | None = None,
) -> Batches:
    """Give each prompt a plain pass, with float32 logits. This defines the correct score.

    Given a shared prefix, the pass continues from its key-value cache, as generation would.
    """
    for prompt in prompts:
        rest = prompt[len(shared_prefix or ()) :]
        inputs = (
            make_cache_arguments(model, copy.deepcopy(shared_prefix.compute_kv_cache(token_budget)))
            if shared_prefix
            else {}
        )
        if len(rest) > LONG_INPUT and _accepts_logits_to_keep(model):
            inputs["logits_to_keep"] = 1
        with run_output_layer_in_float32(model):
            logits = model(input_ids=put_ids_on_input_device(model, [rest]), **inputs).logits[:, -1]
        del inputs
        reset_rotary_embedding(model, len(prompt))
        yield [prompt], torch.log_softmax(logits.float(), dim=-1)


def reset_rotary_embedding(model: Any, last_length: int) -> None:
    """Run one token after a long input, since dynamic RoPE would keep that input's frequencies."""
    if long_input_changes_rotary_frequencies(model, last_length):
        model(input_ids=put_ids_on_input_device(model, [[0]]))


def list_candidate_strategies(model: Any) -> list[Strategy]:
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
    # Only eager and SDPA attention accept the custom mask that `prefix_tree` needs. Other kernels
    # would misread it, which on a GPU can crash the process.
    if model.config.get_text_config()._attn_implementation not in ("eager", "sdpa"):
        return [forked_cache, plain_batches]
    return [prefix_tree, forked_cache, plain_batches]


def _accepts_logits_to_keep(model: Any) -> bool:
    """True if the model takes `logits_to_keep`, and any wrapper around it passes that on."""
    inner, outer = (
        inspect.signature(m.forward).parameters for m in (get_transformers_model(model), model)
    )
    passes_on = any(parameter.kind is parameter.VAR_KEYWORD for parameter in outer.values())
    return "logits_to_keep" in outer or (passes_on and "logits_to_keep" in inner)


def _pad_rows_on_right(model: Any, rows: Sequence[Sequence[int]]) -> torch.Tensor:
    """Pad on the right, after the scored position, where a causal model cannot see the padding."""
    width = max(map(len, rows))
    return put_ids_on_input_device(model, [[*row, *[row[-1]] * (width - len(row))] for row in rows])


def _locate_last_tokens(rows: Sequence[Tokens]) -> tuple[Sequence[int], Sequence[int]]:
    return range(len(rows)), [len(row) - 1 for row in rows]


def _make_tree_attention_mask(
    model: Any, batch: Sequence[PackedPrefixTree], prefix_length: int
) -> torch.Tensor:
    """Let each token attend to the shared prefix, earlier tokens of its own prompt, and itself."""
    width = max(len(tree.tokens) for tree in batch)
    sees = torch.eye(width, dtype=torch.bool).repeat(len(batch), 1, 1)
    for row, tree in enumerate(batch):
        for path in map(torch.tensor, tree.paths):
            sees[row, path[:, None], path] = True
    mask = torch.zeros(len(batch), width, prefix_length + width, dtype=model.dtype)
    mask[:, :, prefix_length:].masked_fill_(~sees.tril(), torch.finfo(model.dtype).min)
    return mask[:, None].to(get_input_device(model))
