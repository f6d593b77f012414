"""Applying adapters so that every saved tensor is used and the base model stays untouched."""

import copy
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from transformers import AutoModelForCausalLM

from msm_ab_tools.core.findings import (
    Finding,
    MsmAbError,
    finding,
    raise_on_error,
    refusal,
    summarise_error,
)
from msm_ab_tools.models.adapter import Adapter
from msm_ab_tools.models.declared_base import is_same_model
from msm_ab_tools.models.formats import tinker
from msm_ab_tools.models.formats.saved import (
    PREFIX,
    LowRankUpdate,
    SavedAdapter,
    read_saved_adapter,
    refuse_empty_tensors,
    refuse_keys_with_wrapper_prefixes,
)
from msm_ab_tools.scoring.adapters import low_rank, multimodal, peft_adapters
from msm_ab_tools.scoring.adapters.continued import find_continued_loras
from msm_ab_tools.scoring.adapters.shared_weights import (
    QuantisedWeightError,
    copy_model_sharing_weights,
    correct_tie_word_embeddings_setting,
    has_tied_embeddings,
)
from msm_ab_tools.scoring.adapters.vocabulary import (
    get_embedding_and_output_layer_names,
    resize_embeddings_as_in_training,
)
from msm_ab_tools.scoring.memory import refuse_if_out_of_memory


def apply_adapters(base: Any, adapters: Sequence[Adapter]) -> Any:
    """Return a model that shares the base's weights, with the adapters applied in order."""
    if not adapters:
        return base
    return _ModelWithAdapterStack(
        base, [read_saved_adapter(adapter) for adapter in adapters]
    ).assemble_adapted_model()


def check_adapters(
    config: Any,
    adapters: Sequence[Adapter],
    *,
    base_source: str,
    trust_remote_code: bool = False,
    map_keys: bool = True,
) -> list[Finding]:
    """Refuse adapters that would not load completely, by trying them on a model with no weights.

    `adapters` are listed from the bottom of the stack, and `base_source` is a hub id or a folder.
    Pass `map_keys=False` if plain peft will load them, since it changes no key or size.
    The result holds the warnings and notes to store with the run.
    """
    if not adapters:
        return []
    with torch.device("meta"):
        base = AutoModelForCausalLM.from_config(
            copy.deepcopy(config), trust_remote_code=trust_remote_code
        )
    stack = [read_saved_adapter(adapter) for adapter in adapters]
    try:
        notes = _ModelWithAdapterStack(base, stack, weightless=True, map_keys=map_keys).notes
    except MsmAbError as error:
        if map_keys or error.findings[0].code == "adapter-damaged":
            raise
        if not any(tinker.is_export_that_peft_cannot_load(saved, base) for saved in stack):
            # Plain peft failed, so our own loader, which renames keys, is tried. If that fails too,
            # its error is raised, since it has the more useful fix.
            _ModelWithAdapterStack(base, stack, weightless=True)
        fix = "Use --model msmab, which loads what the harness's plain peft cannot."
        raise type(error)(replace(item, fix=fix) for item in error.findings) from error
    raise_on_error(repeats := list(find_continued_loras(stack)))
    return [*_find_mismatched_declared_bases(adapters, base_source), *repeats, *notes]


def _find_mismatched_declared_bases(
    stack: Sequence[Adapter], base_source: str
) -> Iterator[Finding]:
    for place, adapter in enumerate(stack):
        if (declared := adapter.declared_base) and not is_same_model(declared, base_source):
            below = " + ".join([base_source, *(earlier.source for earlier in stack[:place])])
            message = f"it declares the base {declared}, and is put on {below}"
            note = finding("adapter-doubtful", message, adapter.source)
            # For any adapter but the first in a stack, another base in its config is only an info.
            # That base may rightly be the model with the earlier adapters merged in.
            fix = "Check that the declared base is the model with the earlier adapters merged in."
            yield replace(note, severity="info", fix=fix) if place else note


class _ModelWithAdapterStack:
    """A copy of the base model that shares its weights, with a stack of adapters applied.

    peft runs only the last adapter. Earlier ordinary LoRAs, and LoRAs from the Tinker training
    service, are added to their layers' outputs. That equals merging them, and copies no weights.
    """

    def __init__(
        self, base: Any, stack: list[SavedAdapter], weightless: bool = False, map_keys: bool = True
    ) -> None:
        self.notes: list[Finding] = []
        self._copy = self._model = copy_model_sharing_weights(base)
        self._updates: list[LowRankUpdate] = []
        self._weightless, self._map_keys = weightless, map_keys
        for saved in stack:
            with _explain_adapter_loading_errors(saved, base), torch.random.fork_rng([]):
                self._add_adapter(saved)
                if saved is not stack[-1] and self._model is not self._copy:
                    self._copy, updates = peft_adapters.split_into_model_and_lora_updates(
                        self._model, saved.source, weightless=weightless
                    )
                    self._model = self._copy
                    self._updates += updates

    def assemble_adapted_model(self) -> Any:
        low_rank.wrap_layers_with_updates(self._updates, self._copy)
        return self._model.eval()

    def _add_adapter(self, saved: SavedAdapter) -> None:
        embedding, output = get_embedding_and_output_layer_names(self._copy)
        was_tied = has_tied_embeddings(self._copy)
        saved = multimodal.strip_torch_compile_prefixes(saved) if self._map_keys else saved
        if self._map_keys and tinker.is_export_that_peft_cannot_load(saved, self._copy):
            changed = self._add_tinker_export(saved)
        else:
            changed = self._add_peft_adapter(saved, embedding, output)
        if saved.settings.get("lora_alpha") == 0 and saved.settings.get("peft_type") != "ADALORA":
            message = "its lora_alpha is 0, which switches its LoRA off"
            fix = "Unless it is meant as a control, set the lora_alpha that it was trained with."
            self.notes.append(finding("adapter-doubtful", message, saved.source, fix=fix))
        if was_tied and output in changed and embedding not in changed:
            message = (
                "the model ties its output layer to its embedding, and the adapter's LoRA changes "
                "the output only"
            )
            fix = (
                "Expect other scores from a merged copy that is still tied: there it changes both."
            )
            note = finding("adapter-doubtful", message, saved.source, fix=fix, severity="info")
            self.notes.append(note)

    def _add_tinker_export(self, saved: SavedAdapter) -> set[str]:
        """Add a LoRA from Tinker, and return the names of the modules that it changes."""
        updates = tinker.convert_to_low_rank_updates(saved, self._copy)
        low_rank.check_update_shapes(updates, self._copy, saved.source)
        if not self._weightless:
            weights = [getattr(self._copy.get_submodule(u.module), u.parameter) for u in updates]
            peft_adapters.refuse_offloaded_weights(weights, saved)
        self._updates += updates
        return {update.module for update in updates}

    def _add_peft_adapter(self, saved: SavedAdapter, embedding: str, output: str) -> set[str]:
        """Load an adapter with peft, and return the names of the modules that got a LoRA."""
        refuse_empty_tensors(saved)
        config = peft_adapters.make_peft_config(saved)
        if self._map_keys:
            saved = multimodal.rename_keys_to_match_model(config, saved, self._copy)
        keys = [key.removeprefix(PREFIX).replace(".base_layer.", ".") for key in saved.tensors]
        self._merge_updates_that_next_adapter_touches(config, keys, embedding, output)
        if self._map_keys:
            resize_embeddings_as_in_training(self._copy, config, saved)
        self._model = peft_adapters.load_as_peft_model(
            self._copy, config, saved, weightless=self._weightless
        )
        return {key.partition(".lora_")[0] for key in keys if ".lora_" in key}

    def _merge_updates_that_next_adapter_touches(
        self, config: Any, keys: list[str], embedding: str, output: str
    ) -> None:
        """Merge the earlier LoRAs of any layer whose weights the next adapter uses.

        It may read them, as DoRA does, replace them with saved weights, or replicate their layers.
        """
        touched = {key.rsplit(".", n)[0] for key in keys for n in range(key.count(".") + 1)}
        only_adds = peft_adapters.is_purely_additive_lora(config)
        sets_tokens = f"{embedding}.weight" in touched or any("trainable_tokens" in k for k in keys)

        def is_touched_by_next_adapter(update: LowRankUpdate) -> bool:
            reads = update.module in touched and (not only_adds or update.a.ndim == 3)
            replaces = f"{update.module}.{update.parameter}" in touched
            moves = bool(getattr(config, "layer_replication", None))
            return reads or replaces or moves or (update.module == output and sets_tokens)

        low_rank.merge_updates_into_weights(
            filter(is_touched_by_next_adapter, self._updates), self._copy
        )
        self._updates = [
            update for update in self._updates if not is_touched_by_next_adapter(update)
        ]
        correct_tie_word_embeddings_setting(self._copy)


@contextmanager
def _explain_adapter_loading_errors(saved: SavedAdapter, base: Any) -> Iterator[None]:
    try:
        # peft's warnings are hidden, because our own checks turn those problems into errors.
        with warnings.catch_warnings(action="ignore"):
            # peft's warning that an alpha_pattern key matches no layer is made an error, since no
            # later check would notice. Other unmatched settings show up as unused or misshapen
            # tensors.
            warnings.filterwarnings("error", "The following alpha_pattern keys")
            yield
    except MsmAbError:
        raise
    except QuantisedWeightError as error:
        message = f"the weights of {error} would have to change, and they are quantised"
        raise refusal(
            "adapter-mismatch",
            message,
            saved.source,
            fix="Load the base model without quantisation, or give the merged model as --model.",
        ) from error
    except Exception as error:
        refuse_if_out_of_memory(error, saved.source)
        refuse_keys_with_wrapper_prefixes(saved)
        message = f"it does not fit {type(base).__name__} ({summarise_error(error)})"
        raise refusal("adapter-mismatch", message, saved.source) from error
