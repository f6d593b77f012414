"""What a task needs to know about the model under test."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from lm_eval.api.model import LM, CachingLM

from msm_ab_tools.findings import refusal
from msm_ab_tools.harness.loading import check_loaded
from msm_ab_tools.models.adapter import Adapter, find_adapter
from msm_ab_tools.models.checkpoint import check_checkpoint
from msm_ab_tools.models.source import HubAccess, parse_source
from msm_ab_tools.prompt.prompts import PromptSet
from msm_ab_tools.prompt.template import ChatTemplate, choose_template
from msm_ab_tools.prompt.tokenizer import Encoder, load_config, load_encoder
from msm_ab_tools.runs.record import ModelInfo
from msm_ab_tools.scoring.describe import UNNAMED, describe_model, dtype_name, portable_source

_BACKEND_OF_CLASS = {"HFLM": "hf", "MsmabLM": "msmab"}


@dataclass(frozen=True)
class Subject:
    info: ModelInfo
    encoder: Encoder
    template: ChatTemplate
    lm: Any = None
    adapter_encoder: Encoder | None = None
    """The adapter's own tokenizer, where the back end uses another."""

    def check_encoding(self, prompts: PromptSet) -> None:
        """Refuse unless the checked tokens are the ones that will be scored."""
        first = prompts.prompts[0]
        if self.info.backend in _BACKEND_OF_CLASS.values():
            actual = self.lm.tok_encode(first.context)
            if actual != first.token_ids:
                ours, theirs = (self.encoder.show(ids[:5]) for ids in (first.token_ids, actual))
                raise refusal("encoding-differs", f"we checked {ours} ...; it encodes {theirs} ...")
        if self.adapter_encoder:
            own = self.adapter_encoder.encode([prompt.context for prompt in prompts.prompts])
            if own != [prompt.token_ids for prompt in prompts.prompts]:
                message = "the adapter's tokenizer encodes the prompts differently from the base's"
                raise refusal("adapter-tokenizer", message, self.info.adapter)


def running_model(chat_template: Any) -> Any:
    """The model that the harness is evaluating, or None.

    The harness gives a task no handle on it, except through the template function under
    --apply_chat_template. Otherwise it is the `lm` of the `evaluate` call that we are inside.
    Its real tokenizer and precision are better evidence than the arguments that made it.
    """
    lm = getattr(chat_template, "__self__", None)
    frame = inspect.currentframe()
    while frame is not None and not isinstance(lm, LM | CachingLM):
        if frame.f_globals.get("__name__") == "lm_eval.evaluator":
            lm = frame.f_locals.get("lm")
        frame = frame.f_back
    if isinstance(lm, CachingLM):
        return lm.lm
    return lm if isinstance(lm, LM) else None


def describe_subject(lm: Any, metadata: Mapping[str, Any]) -> Subject:
    """From the running model where it can tell; else from `model_args` and `--metadata`."""
    kinds = [kind.__name__ for kind in type(lm).__mro__]
    backend = _BACKEND_OF_CLASS.get(kinds[0], "unknown" if lm is None else kinds[0])
    is_transformers = "HFLM" in kinds
    if getattr(lm, "backend", "causal") == "seq2seq":
        raise refusal("model-unsupported", "an encoder-decoder model cannot continue a prefill")

    source = _model_source(lm, metadata)
    if backend == "hf" and isinstance(lm.pretrained, str):
        check_checkpoint(parse_source(source), HubAccess.from_arguments(metadata))
        check_loaded(lm, metadata.get("dtype"))
    encoder = _encoder(lm, source, metadata)
    adapter = _adapter(lm, metadata) if is_transformers or lm is None else None
    adapter_encoder = None
    if adapter and not hasattr(lm, "use_adapter"):
        _check_adapter(adapter, lm, source, metadata)
        if adapter.has_tokenizer and not metadata.get("tokenizer"):
            own = adapter.load_tokenizer(metadata)
            adapter_encoder = Encoder(own, encoder.max_length, encoder.add_bos_token)

    loaded = describe_model(lm.model if is_transformers else None, backend)
    revision = getattr(lm, "revision", None) or metadata.get("revision")
    other_weights = getattr(lm, "delta", None) or metadata.get("lora_local_path")
    adapter_source = adapter.source if adapter else other_weights
    info = replace(
        loaded,
        source=portable_source(source),
        name=_text(metadata.get("model_name")),
        revision=None if revision == "main" else _text(revision),
        adapter=portable_source(str(adapter_source)) if adapter_source else loaded.adapter,
        adapter_name=_text(metadata.get("adapter_name")),
        dtype=dtype_name(getattr(lm, "mixed_precision_dtype", None)) or loaded.dtype,
        softmax_dtype=dtype_name(getattr(lm, "softmax_dtype", None)),
        **metadata.get("msm_ab_sweep", {}),
    )
    inherited = adapter.template() if adapter else None
    template = choose_template(encoder.tokenizer, metadata, inherited)
    return Subject(info, encoder, template, lm, adapter_encoder)


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _model_source(lm: Any, metadata: Mapping[str, Any]) -> str:
    pretrained = getattr(lm, "pretrained", None)
    named = (metadata.get(key) for key in ("pretrained", "model", "tokenizer"))
    candidates = (pretrained, getattr(pretrained, "name_or_path", None), *named)
    return next((name for name in candidates if name and isinstance(name, str)), UNNAMED)


def _encoder(lm: Any, source: str, metadata: Mapping[str, Any]) -> Encoder:
    # Not getattr: some back ends have a property that downloads a stand-in tokenizer.
    tokenizer = vars(lm).get("tokenizer") if lm is not None else None
    if hasattr(tokenizer, "apply_chat_template"):
        max_length = getattr(lm, "max_length", None)
        return Encoder(tokenizer, max_length, getattr(lm, "add_bos_token", None))
    if source == UNNAMED:
        raise refusal("model-unknown", "neither the model nor the metadata names a tokenizer")
    return load_encoder(str(metadata.get("tokenizer") or source), metadata)


def _adapter(lm: Any, metadata: Mapping[str, Any]) -> Adapter | None:
    if hasattr(lm, "use_adapter"):
        loaded: Adapter | None = lm.adapter
        return loaded
    source = metadata.get("peft") if lm is None else lm.peft
    if source and lm is not None and not isinstance(lm.pretrained, str):
        message = "the harness ignores peft= when the model is passed as an object"
        raise refusal("adapter-mismatch", message, source, fix="Pass a PeftModel, or use MsmabLM.")
    # The harness asks for the adapter at the base model's revision.
    settings = {**metadata, "adapter_revision": getattr(lm, "revision", None)}
    return find_adapter(str(source), HubAccess.from_arguments(settings)) if source else None


def _check_adapter(adapter: Adapter, lm: Any, source: str, metadata: Mapping[str, Any]) -> None:
    from msm_ab_tools.scoring.adapters import check_adapters

    config = load_config(source, metadata) if lm is None else lm.model.config
    trusted = HubAccess.from_arguments(metadata).trust_remote_code
    check_adapters(config, [adapter], base_source=source, trust_remote_code=trusted, map_keys=False)
