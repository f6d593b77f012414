"""`--model msmab`: the harness's Hugging Face model, with load checks and more adapter formats."""

from collections.abc import Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from lm_eval.models.huggingface import HFLM

from msm_ab_tools.core.findings import MsmAbError, summarise_error
from msm_ab_tools.core.replacing import temporarily_replace
from msm_ab_tools.harness.arguments import parse_boolean_arguments
from msm_ab_tools.harness.exits import exiting_on_refusal
from msm_ab_tools.harness.half_memory import can_rebuild_in_float32, rebuild_in_float32
from msm_ab_tools.harness.loading import load_and_check_pretrained_model
from msm_ab_tools.harness.records import make_source_from_name
from msm_ab_tools.models.adapter import Adapter, find_adapter
from msm_ab_tools.models.checkpoint import check_checkpoint
from msm_ab_tools.models.hub import make_load_error, refuse_if_hub_denies_file
from msm_ab_tools.models.prompting import choose_tokenizer
from msm_ab_tools.models.spec import LoadArguments, ModelSpec, parse_model, split_adapter_stack
from msm_ab_tools.models.weight_files import WEIGHT_FILES
from msm_ab_tools.scoring.adapters.shared_weights import correct_tie_word_embeddings_setting
from msm_ab_tools.scoring.adapters.stack import apply_adapters, check_adapters
from msm_ab_tools.scoring.device_and_dtype import choose_default_dtype, choose_device
from msm_ab_tools.scoring.memory import refuse_if_out_of_memory


class MsmabLM(HFLM):  # type: ignore[misc]
    """The harness's HFLM with msm-ab's checks of the checkpoint and its adapter loading.

    It also replaces `--model hf` in an evaluation that has only msm-ab tasks.
    """

    _model: Any

    def __init__(
        self,
        pretrained: Any,
        *,
        peft: str | None = None,
        checked_config: Any = None,
        **arguments: Any,
    ) -> None:
        """`checked_config` is the config of a checkpoint that has passed `check_checkpoint`."""
        with exiting_on_refusal():
            arguments = parse_boolean_arguments(arguments)
            self.spec = _parse_model_spec(pretrained, peft, LoadArguments(dict(arguments)))
            source, given = self.spec.source, self.spec.arguments
            is_named = isinstance(pretrained, str)
            if is_named:
                self._config = checked_config or check_checkpoint(self.spec)
                arguments |= {"revision": source.revision or "main", "subfolder": source.subfolder}
                if arguments.get("device_map") and not arguments.get("tp_plan"):
                    arguments["parallelize"] = True  # Otherwise the harness ignores device_map.
            else:
                self._config = pretrained.config
                correct_tie_word_embeddings_setting(pretrained)
            adapters = [find_adapter(adapter, given.access) for adapter in self.spec.adapters]
            arguments.pop("adapter_revision", None)
            arguments["tokenizer"] = choose_tokenizer(source, given, adapters, self._config)
            arguments["device"] = choose_device(arguments.get("device"))
            arguments.setdefault("dtype", None)  # `_create_model` picks the device's default.
            arguments.setdefault("softmax_dtype", torch.float32)
            # HFLM is not given the adapter, because it would resize the embedding and would not
            # check that all of the adapter's weights were loaded.
            try:
                super().__init__(source.location if is_named else pretrained, **arguments)
            except MsmAbError:
                raise
            except Exception as error:
                refuse_if_out_of_memory(error, str(source))
                for name in WEIGHT_FILES if is_named else ():
                    refuse_if_hub_denies_file(source, given.access, name, "model-unavailable")
                raise make_load_error(
                    "model-unavailable", summarise_error(error), str(source), error
                ) from error
            self._base = self._model
            self.adapter_findings = check_adapters(
                self._base.config,
                adapters,
                base_source=source.path,
                trust_remote_code=given.access.trust_remote_code,
            )
            self.use_adapters(adapters)

    def _get_config(self, *_: Any, **__: Any) -> None:
        """Do nothing, because `__init__` has loaded the config already.

        HFLM would fetch it again, without the user's access token and cache folder.
        """

    def _get_accelerate_args(self, *arguments: Any, **options: Any) -> dict[str, Any]:
        placing: dict[str, Any] = super()._get_accelerate_args(*arguments, **options)
        # With no GPU, the harness gives an empty max_memory, with which device_map="auto" would
        # find no device. None means no limit.
        return placing | {"max_memory": placing.get("max_memory") or None}

    def _create_model(self, *, dtype: Any, **arguments: Any) -> None:
        # Turn off the GPU kernels that transformers can download from the Hugging Face hub, unless
        # the user asks for them. They are remote code, and loading fails offline if one is not
        # cached.
        arguments.setdefault("use_kernels", "kernel_config" in arguments)
        load = partial(load_and_check_pretrained_model, self.AUTO_MODEL_CLASS, self.config)
        with temporarily_replace(self, "AUTO_MODEL_CLASS", SimpleNamespace(from_pretrained=load)):
            if dtype is None:
                dtype = choose_default_dtype(self.device.type)
                if dtype == "float32" and can_rebuild_in_float32(arguments):
                    super()._create_model(dtype="auto", **arguments)
                    self._model = rebuild_in_float32(self._model, arguments)
                    if self._model is not None:
                        return
            super()._create_model(dtype=dtype, **arguments)

    def use_adapters(self, adapters: Sequence[Adapter]) -> None:
        """Put a stack of adapters on the base model, in place of any other."""
        self._model = self._base  # Free the previous adapters before loading new ones.
        self._model = apply_adapters(self._base, adapters)
        self.adapters = tuple(adapters)
        self.peft = "+".join(adapter.source for adapter in adapters) or None


def _parse_model_spec(pretrained: Any, peft: str | None, arguments: LoadArguments) -> ModelSpec:
    if isinstance(pretrained, str):
        spec = parse_model(pretrained, arguments)
    else:
        spec = ModelSpec(make_source_from_name(pretrained.name_or_path), arguments=arguments)
    return spec.with_adapters(split_adapter_stack(str(peft)) if peft else [])
