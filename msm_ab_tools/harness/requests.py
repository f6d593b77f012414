"""Converts between msm-ab's decoding settings and the arguments of lm_eval's `generate_until`."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from msm_ab_tools.core.decoding import Decoding
from msm_ab_tools.core.findings import join_first_few, refusal
from msm_ab_tools.core.study_config import GenerationOptions
from msm_ab_tools.harness.model_kind import ModelKind

# Each of these `--gen_kwargs` names is an alias of one of msm-ab's generation options.
_OPTION_BY_NAME = {
    "temperature": "temperature",
    "seed": "seed",
    "max_completion_tokens": "reply_tokens",
    "max_tokens": "reply_tokens",
    "max_new_tokens": "reply_tokens",
    "max_gen_toks": "reply_tokens",
}
_RESERVED = {*_OPTION_BY_NAME, "do_sample", "n", "num_return_sequences", "stream"}
# These values disable beam search, penalties and truncated sampling, which the defaults of
# transformers or of a checkpoint might enable.
_NEUTRAL = {"num_beams": 1, "repetition_penalty": 1.0, "no_repeat_ngram_size": 0}
_NEUTRAL_SAMPLING = {"top_k": 0, "top_p": 1.0, "min_p": None, "typical_p": 1.0}
_NO_EFFECT_ON_REPLIES = {
    *("bos_token_id", "eos_token_id", "pad_token_id", "transformers_version", "_from_model_config"),
    *("use_cache", "cache_implementation", "output_attentions", "output_hidden_states"),
    *("do_sample", "temperature", "max_length", "max_new_tokens", *_NEUTRAL, *_NEUTRAL_SAMPLING),
}


def parse_decoding_settings(metadata: Mapping[str, Any], gen_kwargs: Mapping[str, Any]) -> Decoding:
    """Build the decoding settings from the harness's `--metadata` and `--gen_kwargs`."""
    other = {name: value for name, value in gen_kwargs.items() if (name, value) != ("until", [])}
    asked = {option: metadata.get(option) for option in GenerationOptions.model_fields}
    for name, option in _OPTION_BY_NAME.items():
        asked[option] = other.pop(name, asked[option])
    decoding = GenerationOptions.from_arguments(asked).make_decoding()
    if (sampling := other.pop("do_sample", None)) not in (None, decoding.temperature > 0):
        message = f"do_sample is {sampling!r}, and the temperature is {decoding.temperature:g}"
        raise refusal("bad-option", message, fix="Give the temperature alone.")
    return set_extra_gen_kwargs(decoding, other)


def add_checkpoint_generation_defaults(decoding: Decoding, lm: Any) -> Decoding:
    """Add the settings in the checkpoint's generation config that affect the replies.

    They apply when the harness generates the replies, and so belong in the run key.
    """
    defaults = lm.model.generation_config.to_diff_dict()
    effective = {k: v for k, v in defaults.items() if k not in _NO_EFFECT_ON_REPLIES}
    return set_extra_gen_kwargs(decoding, effective | {k: json.loads(v) for k, v in decoding.other})


def set_extra_gen_kwargs(decoding: Decoding, gen_kwargs: Mapping[str, Any]) -> Decoding:
    if taken := sorted(gen_kwargs.keys() & _RESERVED):
        fix = "Use generate, temperature, reply_tokens and seed."
        raise refusal("bad-option", f"gen_kwargs cannot set {join_first_few(taken)}", fix=fix)
    pairs = ((name, json.dumps(value, sort_keys=True)) for name, value in gen_kwargs.items())
    return replace(decoding, other=tuple(sorted(pairs)))


def make_generation_requests(
    prompt_text: str, decoding: Decoding, model_kind: ModelKind
) -> list[tuple[Any, dict[str, Any]]]:
    """Return the arguments of `generate_until` for each reply that is wanted to one prompt."""
    settings = {
        "until": [],
        "do_sample": decoding.temperature > 0,
        "temperature": decoding.temperature,
        "max_gen_toks": decoding.reply_tokens,
    }
    if model_kind is ModelKind.HF:
        settings |= _NEUTRAL | (_NEUTRAL_SAMPLING if decoding.temperature else {})
    settings |= {name: json.loads(value) for name, value in decoding.other}
    if model_kind.is_api:
        from lm_eval.models.api_models import JsonChatStr

        prompt = JsonChatStr(prompt_text) if model_kind is ModelKind.CHAT_API else prompt_text
        return [
            (prompt, settings | {"reply_seed": seed}) for seed in decoding.derive_reply_seeds("")
        ]
    takes_seed = model_kind in (ModelKind.OWN_SCORER, ModelKind.VLLM)
    return [
        (prompt_text, settings | ({"seed": seed} if takes_seed else {}))
        for seed in decoding.derive_reply_seeds(prompt_text)
    ]
