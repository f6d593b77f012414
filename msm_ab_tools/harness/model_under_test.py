"""Finds the weights, adapters, tokenizer and chat template of the model that lm_eval evaluates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

from msm_ab_tools.core.arm import Arm
from msm_ab_tools.core.decoding import Decoding
from msm_ab_tools.core.findings import Finding, refusal
from msm_ab_tools.core.naming import NameAndTags, validate_tags
from msm_ab_tools.core.weights import UNKNOWN, Weights
from msm_ab_tools.core.wording import Wording
from msm_ab_tools.harness.answering import LoglikelihoodScorer
from msm_ab_tools.harness.arguments import copy_revision_to_adapter
from msm_ab_tools.harness.call import RunningEvaluation
from msm_ab_tools.harness.log import silencing_harness_log
from msm_ab_tools.harness.model_kind import ModelKind, get_backend_name
from msm_ab_tools.harness.records import UNNAMED, make_model_info, make_source_from_name
from msm_ab_tools.harness.served import drop_model_name_and_url
from msm_ab_tools.models.adapter import Adapter, find_adapter
from msm_ab_tools.models.checkpoint import check_checkpoint
from msm_ab_tools.models.hashed_model import find_cached_commit, identify_base_model
from msm_ab_tools.models.loading import load_config, load_encoder, load_tokenizer
from msm_ab_tools.models.prompting import (
    choose_template,
    choose_tokenizer,
    find_top_adapter_with_tokenizer,
)
from msm_ab_tools.models.source import ModelSource
from msm_ab_tools.models.spec import LoadArguments, ModelSpec, parse_adapters, parse_model
from msm_ab_tools.prompt.encoder import Encoder
from msm_ab_tools.prompt.prompts import Prompter, PromptSet
from msm_ab_tools.prompt.reply_prompts import AnyPrompter, ChatApiPrompter, ReplyPrompter
from msm_ab_tools.prompt.template import ChatTemplate, get_tokenizer_template
from msm_ab_tools.runs.storage.record import OWN_SCORER, ModelInfo
from msm_ab_tools.scoring.adapters.activated import require_alora_invocation_tokens
from msm_ab_tools.scoring.fast.length_limits import (
    find_rotary_length_limit,
    long_input_changes_rotary_frequencies,
)

_ABOUT_THE_TASK = ("msm_ab_battery", "msm_ab_set", "config_source")
_described: "WeakKeyDictionary[Any, dict[str, ModelUnderTest]]" = WeakKeyDictionary()


@dataclass(frozen=True)
class ModelUnderTest:
    """What a task knows of the evaluated model. For a chat API, encoder and template are None."""

    info: ModelInfo
    weights: Weights
    arguments: Mapping[str, Any]
    encoder: Encoder | None = None
    template: ChatTemplate | None = None
    findings: Sequence[Finding] = ()
    saved_encoder: Encoder | None = None
    """The tokenizer saved with the model or adapter, if the harness loaded its own tokenizer."""
    own_scorer: LoglikelihoodScorer | None = None

    def make_prompter(self, arm: Arm, wording: Wording, decoding: Decoding | None) -> AnyPrompter:
        if self.encoder is None or self.template is None:
            return ChatApiPrompter(arm, wording, decoding)
        scoring = Prompter(self.encoder, self.template, arm, wording)
        return ReplyPrompter(scoring, decoding) if decoding else scoring

    def check_backend_tokenisation(self, prompts: PromptSet, lm: Any) -> None:
        """Refuse if the back end would tokenise the prompts differently from our checks."""
        first = prompts.prompts[0]
        if self.encoder and self.info.backend == "hf":
            actual = tuple(lm.tok_encode(first.context))
            if actual != first.token_ids:
                ours, theirs = (
                    self.encoder.format_tokens_with_ids(ids[:5])
                    for ids in (first.token_ids, actual)
                )
                raise refusal(
                    "prompt-invalid",
                    f"we checked {ours} ...; it encodes {theirs} ...",
                    fix="Remove prefix_token_id and other tokenizer settings from the model's "
                    "arguments.",
                )
            require_alora_invocation_tokens(lm.model, prompts.prompts, self.encoder)
        if self.saved_encoder:
            encoded = self.saved_encoder.encode([prompt.context for prompt in prompts.prompts])
            if encoded != [list(prompt.token_ids) for prompt in prompts.prompts]:
                raise refusal(
                    "prompt-invalid",
                    "the back end encodes the prompts differently from the tokenizer saved here",
                    self.saved_encoder.tokenizer.name_or_path,
                    fix="Use msm-ab's own scorer, or --model msmab.",
                )

    def refuse_prompts_that_rescale_rope(
        self, prompts: PromptSet, lm: Any, decoding: Decoding | None
    ) -> None:
        """Refuse a prompt so long that it could change the scores of other prompts.

        Some models rescale their rotary position embedding (RoPE) past a certain length, which
        affects the rest of the batch or later batches. msm-ab's scorer avoids this, so only the
        harness's `hf` back end is checked.
        """
        if self.info.backend != "hf":
            return
        longest = max(len(prompt.token_ids) for prompt in prompts.prompts)
        longest += decoding.reply_tokens if decoding else 0
        limit = find_rotary_length_limit(lm.model)
        if longest > limit and (
            lm.batch_size != 1 or long_input_changes_rotary_frequencies(lm.model, longest)
        ):
            message = f"an input has {longest} tokens, and the embedding changes past {limit}"
            raise refusal(
                "backend-cannot-score",
                message,
                fix="Use msm-ab's own scorer. With a longrope embedding, --batch_size 1 is exact "
                "too.",
            )


def describe_model_under_test(
    evaluation: RunningEvaluation, metadata: Mapping[str, Any], uses_msmab_scorer: bool
) -> ModelUnderTest:
    """Find the evaluated model's weights, adapters, tokenizer and chat template.

    The result is cached if the harness loaded the model itself. A model that the user passed as a
    Python object is inspected each time, since it may have been trained in between.
    """
    if evaluation.model_kind is ModelKind.CHAT_API:
        spec = _add_names_and_tags(
            ModelSpec(ModelSource(str(evaluation.lm.model or UNNAMED))), metadata
        )
        info = make_model_info(spec, (), UNKNOWN, get_backend_name(type(evaluation.lm)))
        return ModelUnderTest(info, UNKNOWN, drop_model_name_and_url(evaluation.model_args))
    if evaluation.loaded_after is None:
        return _describe_model_without_cache(evaluation, metadata, uses_msmab_scorer)
    known = _described.setdefault(evaluation.lm, {})
    shared = [item for item in metadata.items() if item[0] not in _ABOUT_THE_TASK]
    settings = repr([shared, uses_msmab_scorer])
    if settings not in known:
        known[settings] = _describe_model_without_cache(evaluation, metadata, uses_msmab_scorer)
    return known[settings]


def _describe_model_without_cache(
    evaluation: RunningEvaluation, metadata: Mapping[str, Any], uses_msmab_scorer: bool
) -> ModelUnderTest:
    """Describe the model from the loaded object, or else from `model_args` and `--metadata`."""
    if getattr(evaluation.lm, "backend", "causal") == "seq2seq":
        raise refusal("model-invalid", "an encoder-decoder model cannot continue a prefill")
    evaluation = _reload_in_float32_on_cpu(evaluation) if uses_msmab_scorer else evaluation
    lm, class_backend = evaluation.lm, get_backend_name(type(evaluation.lm))
    is_our_load, is_transformers = (
        hasattr(lm, "adapter_findings"),
        evaluation.model_kind is ModelKind.HF,
    )

    arguments = LoadArguments({**metadata, **evaluation.model_args})
    spec = lm.spec if is_our_load else _infer_model_spec(lm, arguments, is_transformers)
    is_named = class_backend == "hf" and isinstance(lm.pretrained, str)
    loaded = _pin_to_cached_commit(spec) if is_named else spec
    if is_our_load:
        adapters, findings = lm.adapters, list(lm.adapter_findings)
    else:
        adapters = [find_adapter(source, arguments.access) for source in spec.adapters]
        if is_named:
            from msm_ab_tools.harness.loading import check_loaded_model

            check_checkpoint(loaded)
            check_loaded_model(lm, arguments.given)
        findings = _check_adapters_loaded_by_harness(lm, spec, adapters)
    spec = _add_names_and_tags(spec, metadata)
    findings += (item for adapter in adapters for item in adapter.findings)

    encoder, saved_encoder = _get_or_load_encoder(lm, spec, arguments), None
    # Load the tokenizer that was saved with the model or adapter, which the harness may not have
    # used. A model passed as an object keeps its tokenizer, which the user may have customised,
    # unless an adapter was saved with one.
    if not is_our_load and (evaluation.loaded_after or find_top_adapter_with_tokenizer(adapters)):
        config = lm.config if is_transformers else None
        tokenizer = choose_tokenizer(loaded.source, arguments, adapters, config)
        saved_encoder = replace(encoder, tokenizer=tokenizer)
    if uses_msmab_scorer:  # msm-ab's scorer is given token ids, so it can use the saved tokenizer.
        encoder, saved_encoder = saved_encoder or encoder, None
    request = arguments.get_as_text("chat_template")
    fallback = None
    if is_named and adapters and not get_tokenizer_template(encoder.tokenizer):
        # The adapter's tokenizer has no chat template, so the base model's is used.
        fallback = get_tokenizer_template(load_tokenizer(loaded.source, arguments))
    template = choose_template(encoder.tokenizer, request, arguments.access, adapters, fallback)

    # Weights are hashed only for a plain HFLM or MsmabLM that was loaded by name, because another
    # class may change them as it loads them.
    weights = _hash_loaded_weights(evaluation, loaded, adapters) if is_named else UNKNOWN
    info = make_model_info(
        spec, adapters, weights, OWN_SCORER if uses_msmab_scorer else class_backend
    )
    own_scorer = None
    if is_transformers:
        from msm_ab_tools.backends.in_memory import InMemoryBackend, add_loaded_model_details
        from msm_ab_tools.harness.loading import make_scorer

        info = add_loaded_model_details(info, lm.model, lm.mixed_precision_dtype, lm.softmax_dtype)
        if uses_msmab_scorer:
            backend = InMemoryBackend(lm.model, encoder, make_scorer(lm), lm.mixed_precision_dtype)
            own_scorer = LoglikelihoodScorer(backend, shows_progress=lm.rank == 0)
    parts = encoder, template, findings, saved_encoder, own_scorer
    return ModelUnderTest(info, weights, evaluation.model_args, *parts)


def _reload_in_float32_on_cpu(evaluation: RunningEvaluation) -> RunningEvaluation:
    """Load a float32 copy of the model if the harness defaulted to 16 bits on a CPU.

    Only msm-ab's tasks use the copy. It takes little extra memory, because both models memory-map
    the same weight files.
    """
    import torch
    from lm_eval.models.huggingface import HFLM

    from msm_ab_tools.harness.model import MsmabLM

    lm, arguments = evaluation.lm, evaluation.model_args
    is_stock_load = type(lm) is HFLM and evaluation.loaded_after and isinstance(lm.pretrained, str)
    is_by_default = is_stock_load and not arguments.get("dtype") and lm.device.type == "cpu"
    if not is_by_default or lm.model.dtype == torch.float32:
        return evaluation
    settings = {"device": "cpu", "batch_size": lm.batch_size, **copy_revision_to_adapter(arguments)}
    with torch.random.fork_rng(devices=[]), silencing_harness_log():
        return replace(evaluation, lm=MsmabLM(**settings))


def _infer_model_spec(lm: Any, arguments: LoadArguments, is_transformers: bool) -> ModelSpec:
    pretrained = getattr(lm, "pretrained", None)
    if is_transformers:  # HFLM has these as attributes, even if no model_args are known.
        kept = {name: getattr(lm, name) for name in ("revision", "delta")}
        arguments = LoadArguments({**arguments.given, **kept})
    if is_transformers and isinstance(pretrained, str):
        spec = parse_model(pretrained, arguments)
    else:
        named = map(arguments.get_as_text, ("pretrained", "model", "tokenizer"))
        candidates = (pretrained, getattr(pretrained, "name_or_path", None), *named)
        name = next((name for name in candidates if name and isinstance(name, str)), None)
        spec = ModelSpec(
            arguments.apply_revision_and_subfolder(make_source_from_name(name)), arguments=arguments
        )
    peft = lm.peft if is_transformers else arguments.get_as_text("peft") if lm is None else None
    if peft and is_transformers and not isinstance(pretrained, str):
        message = "the harness ignores peft= when the model is passed as an object"
        raise refusal("adapter-mismatch", message, peft, fix="Pass a PeftModel, or use MsmabLM.")
    # The adapter is given the base model's `revision`, because the harness downloads both with that
    # one argument.
    stack = parse_adapters([str(peft)] if peft else [], arguments.get_as_text("revision"))
    return replace(spec, adapters=stack)


def _add_names_and_tags(spec: ModelSpec, metadata: Mapping[str, Any]) -> ModelSpec:
    """Add `model_name`, `adapter_name` and `tags` from `--metadata` to the model's spec.

    The tags are put on the adapter if there is one, and otherwise on the model.
    """
    model, adapter = map(LoadArguments(metadata).get_as_text, ("model_name", "adapter_name"))
    tags = validate_tags(metadata.get("tags") or {})
    return replace(
        spec,
        naming=NameAndTags(model, {} if spec.adapters else tags),
        adapter_naming=NameAndTags(adapter, tags if spec.adapters else {}),
    )


def _hash_loaded_weights(
    evaluation: RunningEvaluation, spec: ModelSpec, adapters: Sequence[Adapter]
) -> Weights:
    """Hash the model's files, or return UNKNOWN if they may have changed since it was loaded."""
    if evaluation.loaded_after is None or not (spec.source.folder or spec.source.revision):
        return UNKNOWN
    found = identify_base_model(spec).with_adapters(spec, adapters)
    return found.weights if found.find_last_change_time() < evaluation.loaded_after else UNKNOWN


def _pin_to_cached_commit(spec: ModelSpec) -> ModelSpec:
    """Set the model's revision to the commit that is in the local Hugging Face cache.

    The hub is not asked, since its branch may have moved since the model was loaded.
    """
    commit = None if spec.source.folder else find_cached_commit(spec.source, spec.arguments)
    return replace(spec, source=replace(spec.source, revision=commit))


def _get_or_load_encoder(lm: Any, spec: ModelSpec, arguments: LoadArguments) -> Encoder:
    # `vars` is used in place of `getattr`, because on some back ends `tokenizer` is a property that
    # would download a different model's tokenizer.
    tokenizer = vars(lm).get("tokenizer") if lm is not None else None
    if hasattr(tokenizer, "apply_chat_template"):
        max_length = getattr(lm, "max_length", None)
        return Encoder(tokenizer, max_length, getattr(lm, "add_bos_token", None))
    if spec.source.location == UNNAMED:
        raise refusal(
            "tokenizer-unavailable",
            "neither the model nor the metadata names a tokenizer",
            fix='Name it: --metadata \'{"tokenizer": "MODEL"}\', or metadata= in Python.',
        )
    return load_encoder(arguments.get_as_text("tokenizer") or spec.source.location, arguments)


def _check_adapters_loaded_by_harness(
    lm: Any, spec: ModelSpec, adapters: Sequence[Adapter]
) -> list[Finding]:
    if not adapters:
        return []
    from msm_ab_tools.scoring.adapters.stack import check_adapters

    return check_adapters(
        load_config(spec.source, spec.arguments) if lm is None else lm.model.config,
        adapters,
        base_source=spec.source.path,
        trust_remote_code=spec.arguments.access.trust_remote_code,
        map_keys=False,
    )
