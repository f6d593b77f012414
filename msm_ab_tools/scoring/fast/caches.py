"""The key-value cache of a prefix that prompts share, and copies of it for each prompt."""

import copy
import inspect
from collections.abc import Sequence
from typing import Any

import torch
from transformers.cache_utils import DynamicCache, DynamicLayer

from msm_ab_tools.scoring.fast.prefixes import Tokens, shared_length
from msm_ab_tools.scoring.fast.tiny_model import base_of
from msm_ab_tools.scoring.output_layer import as_input, fill_cache

_SHORTEST_PIECE = 32


class Root:
    """The tokens that all prompts begin with, such as the system turn. They are computed once."""

    def __init__(self, model: Any, prompts: Sequence[Tokens]) -> None:
        self.tokens = prompts[0][: shared_length(prompts)]
        self._cache: Any = None
        self._model = model

    def __len__(self) -> int:
        return len(self.tokens)

    def cache(self, budget: int) -> Any:
        """Return the prefix's key-value cache, filling it in small passes on the first call."""
        if self._cache is None:
            cache, step = DynamicCache(config=self._model.config), max(budget, _SHORTEST_PIECE)
            for start in range(0, len(self), step):
                piece = as_input(self._model, [self.tokens[start : start + step]])
                fill_cache(self._model, input_ids=piece, **with_cache(self._model, cache))
            self._cache = cache
        return self._cache

    def for_forking(self, budget: int) -> Any:
        """Return a cache whose copies refer to the prefix's keys and values, to save memory."""
        shared = copy.copy(self.cache(budget))
        if self.tokens:
            shared.layers = [
                _AfterRoot(layer.keys, layer.values) if type(layer) is DynamicLayer else layer
                for layer in shared.layers
            ]
        return shared


class _AfterRoot(DynamicLayer):  # type: ignore[misc]
    """A cache layer that stores only the keys and values after the shared prefix.

    It joins them to the prefix's only while its layer runs, to save memory.
    """

    def __init__(self, keys: Any, values: Any) -> None:
        super().__init__()
        self._root = keys, values
        self.keys, self.values = keys[:, :, :0], values[:, :, :0]
        self.is_initialized, self.device = True, keys.device

    def update(self, key_states: Any, value_states: Any, *args: Any, **kwargs: Any) -> Any:
        rests = super().update(key_states, value_states, *args, **kwargs)
        return tuple(
            torch.cat([root.expand(len(rest), -1, -1, -1), rest], dim=-2)
            for root, rest in zip(self._root, rests, strict=True)
        )

    def get_seq_length(self) -> int:
        assert self.keys is not None
        return int(self._root[0].shape[-2] + self.keys.shape[-2])


def fork(model: Any, cache: Any, rows: Sequence[int]) -> Any:
    """Copy these rows of a cache, so that a forward pass can extend them and leave the original."""
    # A pass replaces keys and values without writing to them, so forks can share them. It does
    # write to a recurrent state, which is therefore copied.
    kept = [
        getattr(layer, name, None) for layer in cache.layers for name in ("keys", "values", "_root")
    ]
    forked = copy.deepcopy(cache, {id(part): part for part in kept})
    forked.reorder_cache(as_input(model, rows))
    return forked


def with_cache(model: Any, cache: Any) -> dict[str, Any]:
    # Some models of transformers call this argument `cache`, and others `past_key_values`.
    parameters = inspect.signature(base_of(model).forward).parameters
    return {"cache" if "cache" in parameters else "past_key_values": cache, "use_cache": True}
