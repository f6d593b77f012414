"""A small random model of any causal class in transformers, scored beside a plain loop."""

import copy
import math
import random
from contextlib import suppress
from typing import NamedTuple

import torch
import transformers

from msm_ab_tools.harness.loaded_checks import (
    check_files_for_missing_or_unused_weights,
    check_output_layer_not_replaced,
)
from msm_ab_tools.harness.loading import load_and_check_pretrained_model
from msm_ab_tools.models.checkpoint import check_checkpoint
from msm_ab_tools.models.source import ModelSource
from msm_ab_tools.models.spec import ModelSpec
from msm_ab_tools.scoring.engine import Scorer
from msm_ab_tools.scoring.fast.tiny_model import VOCABULARY, build_tiny_model, make_tiny_config
from msm_ab_tools.scoring.generation import ReplySettings, generate_reply_tokens

WINDOW, CHUNK, ROTARY_LIMIT = 96, 112, 136
_LIMITS = {
    **dict.fromkeys(("sliding_window", "sliding_window_size", "window_size"), WINDOW),
    **dict.fromkeys(("attention_window_size", "keep_window_size"), WINDOW),
    **dict.fromkeys(("attention_chunk_size", "floor_scale"), CHUNK),
    **dict.fromkeys(("index_topk", "indexer_budget"), CHUNK),
    **dict.fromkeys(("chunk_size", "mamba_chunk_size"), CHUNK // 2),
}
# These classes' defaults lack a value that every checkpoint has.
_UNSET = {
    **{name: {"head_dim": 128} for name in ("ministral", "hunyuan_v1_dense", "hunyuan_v1_moe")},
    "bamba": {"attn_layer_indices": [1]},
    "granitemoehybrid": {"num_hidden_layers": 4, "layer_types": ["mamba", "attention"] * 2},
    "deepseek_v2": {"num_experts_per_tok": 2},
    "jamba": {"attn_layer_offset": 1, "attn_layer_period": 2},
    "nemotron": {"num_key_value_heads": 8},
    "dots1": {"n_routed_experts": 8, "n_shared_experts": 1, "num_experts_per_tok": 2},
    "lfm2_moe": {"num_hidden_layers": 4, "layer_types": ["conv", "full_attention"] * 2},
}
_RUNS = (
    (40, 52, 52, 61, 70),  # Each prompt is short of every limit, and their shared row is not.
    (52, WINDOW - 1, WINDOW, WINDOW + 1),
    (CHUNK, CHUNK + 1, ROTARY_LIMIT, ROTARY_LIMIT + 1, 150),
)
_LEAST_LAYERS = 4
_HEAD_SIZE = 16
_MOST_WEIGHTS = 15_000_000
_REPLY_TOKENS = 3


class Outcome(NamedTuple):
    strategies: list[str]
    """The strategy of each run, from the shortest prompts to the longest."""
    difference: float
    """The largest in any token's log-probability, or in that of a token of a greedy reply."""
    replies_are_batched: bool
    findings: list


def small_model(model_type):
    """The class's default configuration with short limits, made as small as it will run."""
    default = transformers.AutoConfig.for_model(model_type, **_UNSET.get(model_type, {}))
    model_class = transformers.MODEL_FOR_CAUSAL_LM_MAPPING[type(default)]
    if model_class.config_class is not type(default):
        default = default.get_text_config()
    edits = [_shorten_limits, _cut_layers, _narrow_heads, _add_longrope]
    for count in range(len(edits), 1, -1):
        with suppress(Exception):
            return _built(model_class, default, edits[:count])
    return _built(model_class, default, edits[:1])


def save_default_config(model_type, folder):
    """A class's default config has its real rotary settings, which the small model's lacks."""
    config = transformers.AutoConfig.for_model(model_type, **_UNSET.get(model_type, {}))
    config.save_pretrained(folder)
    return transformers.AutoConfig.from_pretrained(folder).get_text_config()


def save_small_model(model_type, folder, is_tied):
    """Return the model as plain transformers loads it back."""
    model = small_model(model_type)
    for part in (model.config, model.config.get_text_config()):
        part.tie_word_embeddings = is_tied
        if (
            layers := getattr(part, "is_heterogeneous", False)
            and part.to_dict()["per_layer_config"]
        ):
            kept = part.num_hidden_layers
            part.per_layer_config = {int(n): own for n, own in layers.items() if int(n) < kept}
    model.tie_weights()
    model.save_pretrained(folder)
    return transformers.AutoModelForCausalLM.from_pretrained(folder)


def check_files(folder, plain=None):
    """Check a saved config. Given the model as the harness loads it, check both loaders too."""
    config = check_checkpoint(ModelSpec(ModelSource(folder)))
    if plain:
        load_and_check_pretrained_model(
            transformers.AutoModelForCausalLM, config, folder, dtype=torch.float32
        )
        check_output_layer_not_replaced(plain, folder)
        check_files_for_missing_or_unused_weights(plain, config, folder, {})


def _built(model_class, default, edits):
    config = make_tiny_config(default, 0)
    for edit in edits:
        edit(config.get_text_config())
    with torch.device("meta"):
        size = model_class(copy.deepcopy(config)).num_parameters()
    if size > _MOST_WEIGHTS:
        raise ValueError(f"it still has {size:,} weights")
    model = build_tiny_model(model_class, config, torch.float32)
    for name, parameter in model.named_parameters():
        if name.endswith("A_log"):
            # With the proof's slow decay, a state grows until rounding alone moves a score by 1e-4.
            parameter.data.fill_(math.log(0.5))
    if not _plain(model, (*range(1, 60),) * 2).isfinite().all():
        raise OverflowError("its scores are not finite")
    return model


def _narrow_heads(config):
    for name in vars(config).keys() & {"mamba_d_state", "state_size", "ssm_state_size"}:
        setattr(config, name, _HEAD_SIZE)
    if vars(config).keys() & {"qk_rope_head_dim", "mamba_d_head", "mamba_n_heads"}:
        return
    config.hidden_size = _HEAD_SIZE * getattr(config, "num_attention_heads", 2)
    for name, value in list(vars(config).items()):
        if name.endswith("head_dim") and value:
            setattr(config, name, _HEAD_SIZE)


def _shorten_limits(config):
    for name in _LIMITS.keys() & vars(config).keys():
        if getattr(config, name):
            setattr(config, name, _LIMITS[name])


def _cut_layers(config):
    layers = config.num_hidden_layers
    if getattr(config, "num_kv_shared_layers", 0):
        config.num_kv_shared_layers = 2
    lists = {
        name: value
        for name, value in vars(config).items()
        if isinstance(value, list | tuple) and len(value) == layers
    }
    of_kinds = [kinds for name, kinds in lists.items() if name != "moe_layers"]
    firsts = [kinds.index(kind) + 1 for kinds in of_kinds for kind in kinds]
    shared = getattr(config, "num_kv_shared_layers", 0)
    kept = min(layers, max([_LEAST_LAYERS, *firsts]) + shared)
    vars(config).update({name: value[:kept] for name, value in lists.items()})
    config.num_hidden_layers = kept


def _add_longrope(config):
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") != "default":
        return
    width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    pairs = int(width * rope.get("partial_rotary_factor", 1)) // 2
    factors = {"short_factor": [1.0] * pairs, "long_factor": [4.0] * pairs, "factor": 1.0}
    rope |= {"rope_type": "longrope", "original_max_position_embeddings": ROTARY_LIMIT, **factors}
    if hasattr(config, "original_max_position_embeddings"):
        config.original_max_position_embeddings = ROTARY_LIMIT


@torch.no_grad()
def _plain(model, prompt):
    return model(input_ids=torch.tensor([prompt])).logits[0, -1].log_softmax(-1)


@torch.no_grad()
def outcome_of(model):
    draw, scorer, every_token = random.Random(1), Scorer(model), range(VOCABULARY)

    def tokens(count):
        return tuple(draw.choices(range(3, VOCABULARY), k=count))

    root, stem, strategies, differences = tokens(12), tokens(24), [], []
    for lengths in _RUNS:
        prompts = [root + stem + tokens(length - 36) for length in lengths] + [root + tokens(9)]
        for prompt, score in scorer.score(dict.fromkeys(prompts, every_token)).items():
            actual = torch.tensor([score.logprobs[token] for token in every_token])
            differences.append((actual - _plain(model, prompt)[:VOCABULARY]).abs().max())
        strategies.append(scorer.strategy.__name__)

    writer, requests = Scorer(model), [(tokens(20), 0), (tokens(WINDOW - 1), 0)]
    try:
        drafts = generate_reply_tokens(model, writer, requests, ReplySettings(0, _REPLY_TOKENS, ()))
    except Exception:
        if not writer.findings:  # Otherwise it is the class's own `generate` that fails.
            raise
    if not writer.findings:
        for (prompt, _), draft in drafts.items():
            for place, token in enumerate(draft.tokens):
                row = _plain(model, (*prompt, *draft.tokens[:place]))
                differences.append(row.max() - row[token])
    difference = torch.stack(differences).max().item()
    return Outcome(strategies, difference, not writer.findings, scorer.findings + writer.findings)
