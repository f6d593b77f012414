"""A copy of a model that shares its weights, so that an adapter leaves the original unchanged."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from transformers import PretrainedConfig

from msm_ab_tools.scoring.fast.kernels import is_plain_tensor
from msm_ab_tools.scoring.widening import LazyFloat32Tensor


class QuantisedWeightError(Exception):
    """Raised if an adapter has to modify a weight that is quantised."""


def copy_model_sharing_weights(model: Any) -> Any:
    """Copy the model's modules and config, while every weight shares the original's memory."""
    shared: dict[int, Any] = {}
    for module in model.modules():
        for value in _list_attributes_exempt_from_deepcopy(vars(module).values()):
            if type(value) in (torch.nn.Parameter, LazyFloat32Tensor):
                shared[id(value)] = torch.nn.Parameter(value.data, requires_grad=False)
            else:
                shared[id(value)] = value.detach() if type(value) is torch.Tensor else value
    return copy.deepcopy(model, shared)


def _list_attributes_exempt_from_deepcopy(values: Iterable[Any]) -> Iterator[Any]:
    """Yield the attribute values that a copy of the model shares with the original.

    These are tensors and any objects that may hold them, such as accelerate's hooks.
    """
    for value in values:
        if isinstance(value, dict | list | tuple | set):
            yield from _list_attributes_exempt_from_deepcopy(
                value.values() if isinstance(value, dict) else value
            )
        elif not callable(value) and not isinstance(value, PretrainedConfig):
            yield value


def is_unquantised_weight(weight: Any) -> bool:
    is_unpacked = is_plain_tensor(weight) or isinstance(weight, LazyFloat32Tensor)
    return is_unpacked and weight.is_floating_point() and weight.element_size() > 1


def give_weight_own_memory(weight: Any, name: str) -> None:
    """Give a weight its own memory, so that it can be written to. A tied weight stays tied."""
    if not is_unquantised_weight(weight):
        raise QuantisedWeightError(name)
    weight.data = weight.data.clone()


def replace_weight_with_untied_copy(module: Any, parameter: str, name: str) -> torch.Tensor:
    """Give one module a private copy of a weight, even if that weight was tied to another."""
    weight: Any = getattr(module, parameter, None)
    if not is_unquantised_weight(weight):
        raise QuantisedWeightError(name)
    private = torch.nn.Parameter(weight.data.clone(), requires_grad=False)
    setattr(module, parameter, private)
    return private


def has_tied_embeddings(model: Any) -> bool:
    layers = model.get_input_embeddings(), model.get_output_embeddings()
    return getattr(layers[0], "weight", 0) is getattr(layers[1], "weight", 1)


def correct_tie_word_embeddings_setting(model: Any) -> None:
    """Set tie_word_embeddings to False if the embedding and output weights are separate.

    Otherwise lm_eval and peft would tie them again.
    """
    if not has_tied_embeddings(model):
        model.config.tie_word_embeddings = False
        model.config.get_text_config().tie_word_embeddings = False
