"""The key-value cache of a prefix that prompts share, and copies of it for each prompt."""

import copy
import inspect
from collections.abc import Sequence
from typing import Any

import torch
from transformers.cache_utils import DynamicCache, DynamicLayer

from msm_ab_tools.scoring.fast.prefixes import Tokens, count_shared_prefix_tokens
from msm_ab_tools.scoring.fast.tiny_model import get_transformers_model
from msm_ab_tools.scoring.output_layer import fill_kv_cache, put_ids_on_input_device

_SHORTEST_PIECE = 32


class SharedPrefix:
    """The tokens that all prompts begin with, such as the system turn. They are computed once."""

    def __init__(self, model: Any, prompts: Sequence[Tokens]) -> None:
        self.tokens = prompts[0][: count_shared_prefix_tokens(prompts)]
        self._cache: Any = None
        self._model = model

    def __len__(self) -> int:
        return len(self.tokens)

    def compute_kv_cache(self, token_budget: int) -> Any:
        """Return the prefix's key-value cache, filling it in small passes on the first call."""
        if self._cache is None:
            cache, step = (
                DynamicCache(config=self._model.config),
                max(token_budget, _SHORTEST_PIECE),
            )
            for start in range(0, len(self), step):
                piece = put_ids_on_input_device(self._model, [self.tokens[start : start + step]])
                fill_kv_cache(
                    self._model, input_ids=piece, **make_cache_arguments(self._model, cache)
                )
            self._cache = cache
        return self._cache

    def make_forkable_cache(self, token_budget: int) -> Any:
        """Return a cache whose copies refer to the prefix's keys and values, to save memory."""
        shared = copy.copy(self.compute_kv_cache(token_budget))
        if self.tokens:
            shared.layers = [
                _CacheLayerAfterSharedPrefix(layer.keys, layer.values)
                if type(layer) is DynamicLayer
                else layer
                for layer in shared.layers
            ]
        return shared


class _CacheLayerAfterSharedPrefix(DynamicLayer):  # type: ignore[misc]
    """A cache layer that stores only the keys and values after the shared prefix.

    To save memory, they are concatenated with the prefix's only while attention is computed.
    """

    def __init__(self, keys: Any, values: Any) -> None:
        super().__init__()
        self._prefix = keys, values
        self.keys, self.values = keys[:, :, :0], values[:, :, :0]
        self.is_initialized, self.device = True, keys.device

    def update(self, key_states: Any, value_states: Any, *args: Any, **kwargs: Any) -> Any:
        rests = super().update(key_states, value_states, *args, **kwargs)
        return tuple(
            torch.cat([prefix.expand(len(rest), -1, -1, -1), rest], dim=-2)
            for prefix, rest in zip(self._prefix, rests, strict=True)
        )

    def get_seq_length(self) -> int:
        assert self.keys is not None
        return int(self._prefix[0].shape[-2] + self.keys.shape[-2])


def fork_kv_cache(model: Any, cache: Any, rows: Sequence[int]) -> Any:
    """Copy these rows of a cache, so that a forward pass can extend them and leave the original."""
    # Copies of the cache can share its key and value tensors, since a forward pass never modifies
    # those in place. It does modify a recurrent layer's state, so that is copied.
    kept = [
        getattr(layer, name, None)
        for layer in cache.layers
        for name in ("keys", "values", "_prefix")
    ]
    forked = copy.deepcopy(cache, {id(part): part for part in kept})
    forked.reorder_cache(put_ids_on_input_device(model, rows))
    return forked


def make_cache_arguments(model: Any, cache: Any) -> dict[str, Any]:
    # Some transformers models take the key-value cache as `cache`, and others as `past_key_values`.
    parameters = inspect.signature(get_transformers_model(model).forward).parameters
    return {"cache" if "cache" in parameters else "past_key_values": cache, "use_cache": True}
