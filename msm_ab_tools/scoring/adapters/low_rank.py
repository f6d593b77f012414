"""Applies LoRA updates without peft, by wrapping a model's layers or merging into their weights."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.nn.functional import linear

from msm_ab_tools.core.findings import refusal
from msm_ab_tools.models.formats.saved import LowRankUpdate
from msm_ab_tools.scoring.adapters.shared_weights import (
    is_unquantised_weight,
    replace_weight_with_untied_copy,
)


class _LayerWithLowRankUpdates(torch.nn.Module):
    def __init__(self, base_layer: Any, updates: Sequence[LowRankUpdate]) -> None:
        super().__init__()
        self.base_layer = base_layer
        device = next(base_layer.parameters()).device
        # The factors stay in float32 whatever the model's precision, as they do in peft.
        self.updates = [
            replace(u, a=u.a.to(device, torch.float32), b=u.b.to(device, torch.float32))
            for u in updates
        ]


class LinearWithLowRankUpdates(_LayerWithLowRankUpdates):
    @property
    def weight(self) -> Any:
        return self.base_layer.weight

    def forward(self, inputs: torch.Tensor) -> Any:
        outputs = self.base_layer(inputs)
        total = outputs
        for update in self.updates:
            inner = linear(inputs.to(update.a), update.a) * update.scale
            total = total + linear(inner, update.b).to(outputs.device)
        return total.to(outputs.dtype)


class ExpertsWithLowRankUpdates(_LayerWithLowRankUpdates):
    """Wraps fused mixture-of-experts weights. Each pass adds the updates to a copy of them."""

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        names = {update.parameter for update in self.updates}
        weights = {name: getattr(self.base_layer, name).detach().clone() for name in names}
        for update in self.updates:
            _add_update_to_weight(update, weights[update.parameter])
        return torch.func.functional_call(self.base_layer, weights, args, kwargs)


def check_update_shapes(updates: Iterable[LowRankUpdate], model: Any, source: str) -> None:
    for update in updates:
        module, a, b = model.get_submodule(update.module), update.a, update.b
        name = f"{update.module}.{update.parameter}"
        weight = getattr(module, update.parameter, None)
        if a.ndim == 2:
            shape = tuple(getattr(module, side, 0) for side in ("out_features", "in_features"))
        elif weight is None or not is_unquantised_weight(weight):
            message = f"it changes experts that are quantised, or not laid out as expected: {name}"
            fix = "Use a copy of the base model whose experts are in bfloat16."
            raise refusal("adapter-mismatch", message, source, fix=fix)
        else:
            shape = tuple(update.get_changed_part_of_weight(weight).shape)
        # In a mixture of experts, a LoRA's matrix A or B may be stored once for all experts, so a
        # leading axis of size 1 is allowed.
        counts = {a.shape[:-2], b.shape[:-2]} - {(1,)}
        product_fits = a.shape[-2] == b.shape[-1] and (b.shape[-2], a.shape[-1]) == shape[-2:]
        if counts != {shape[:-2]} or not product_fits:
            factors = f"{tuple(b.shape)} times {tuple(a.shape)}"
            message = f"its LoRA for {name} is {factors}, and the model needs {shape}"
            raise refusal("adapter-mismatch", message, source)


def wrap_layers_with_updates(updates: Iterable[LowRankUpdate], model: Any) -> None:
    by_module = defaultdict(list)
    for update in updates:
        by_module[update.module].append(update)
    for name, group in by_module.items():
        wrapper = LinearWithLowRankUpdates if group[0].a.ndim == 2 else ExpertsWithLowRankUpdates
        model.set_submodule(name, wrapper(model.get_submodule(name), group))


def merge_updates_into_weights(updates: Iterable[LowRankUpdate], model: Any) -> None:
    """Add the updates to private copies of the weights, so that the base model is unchanged."""
    for update in updates:
        module = model.get_submodule(update.module)
        _add_update_to_weight(
            update, replace_weight_with_untied_copy(module, update.parameter, update.module)
        )


def _add_update_to_weight(update: LowRankUpdate, weight: torch.Tensor) -> None:
    if weight.is_meta:
        return
    with torch.autocast(weight.device.type, enabled=False):
        a, b = (factor.to(weight.device, torch.float32) for factor in (update.a, update.b))
        update.get_changed_part_of_weight(weight).add_(b @ a, alpha=update.scale)
