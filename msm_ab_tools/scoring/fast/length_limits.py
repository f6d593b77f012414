"""Lengths past which an input's scores depend on the shape of its pass, so that it must run alone.

transformers chooses a `longrope` or `dynamic` rotary embedding's frequencies by the longest row of
a pass. So a long prompt changes its batch, and cannot go on from the cache of a short opening.
"""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

_COUNTS_OF_KEYS = ("index_topk", "indexer_budget", "keep_window_size")


def find_longest_batchable_length(model: Any) -> int:
    return min(
        find_rotary_length_limit(model),
        _find_sparse_attention_limit(model.config.get_text_config()),
    )


def _find_sparse_attention_limit(config: Any) -> int:
    """Return the longest input for which top-k sparse attention still attends to every token.

    On longer inputs it drops tokens, and which of two equally scored tokens it drops can depend on
    the batch's shape. Only some prompts have such a tie, so the test on a tiny model could miss it.
    """
    counts = [vars(config).get(name) for name in _COUNTS_OF_KEYS]
    if blocks := vars(config).get("index_topk_blocks"):
        counts.append(blocks * config.index_block_size)
    return min(filter(None, counts), default=sys.maxsize)


def find_rotary_length_limit(model: Any) -> int:
    """Return the longest input for which rotary embeddings keep their usual frequencies."""
    config, limits = model.config.get_text_config(), [sys.maxsize]
    for kind, settings in _list_rotary_embeddings(config):
        if "dynamic" in kind:
            limits.append(config.max_position_embeddings)
        elif kind == "longrope" or "long_mscale" in settings:
            name = "original_max_position_embeddings"
            given = filter(None, (settings.get(name), getattr(config, name, None)))
            limits.append(min(given, default=config.max_position_embeddings))
    return min(limits)


def long_input_changes_rotary_frequencies(model: Any, length: int) -> bool:
    """Return whether an input this long changes dynamic RoPE's frequencies for later passes."""
    config = model.config.get_text_config()
    is_dynamic = any("dynamic" in kind for kind, _ in _list_rotary_embeddings(config))
    return is_dynamic and length > config.max_position_embeddings


def _list_rotary_embeddings(config: Any) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Yield each rotary embedding's rope_type and settings, which may differ by kind of layer."""
    rope = getattr(config, "rope_parameters", None) or {}
    for settings in (rope, *rope.values()):
        if isinstance(settings, Mapping):
            yield str(settings.get("rope_type") or settings.get("type")), settings
