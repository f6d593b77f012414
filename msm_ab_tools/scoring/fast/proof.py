"""Tries a fast scoring strategy on a tiny random model of the user's architecture, before use.

A check of the user's model alone would not do. In bfloat16, two correct passes can differ by more
than a lost state or a wrong mask would cause, and a plain pass of a long prompt is costly.
"""

import sys
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import torch

from msm_ab_tools.core.findings import summarise_error
from msm_ab_tools.scoring.device_and_dtype import format_dtype, get_input_device
from msm_ab_tools.scoring.fast import tiny_model
from msm_ab_tools.scoring.fast.length_limits import find_longest_batchable_length
from msm_ab_tools.scoring.fast.prefixes import Tokens
from msm_ab_tools.scoring.fast.strategies import Strategy, one_at_a_time
from msm_ab_tools.scoring.fast.trials import (
    LongestInputs,
    TrialPrompts,
    make_long_trial_prompts,
    make_short_trial_prompts,
)
from msm_ab_tools.scoring.precision import find_working_precision, has_tf32_kernels

TOLERANCES = {torch.float32: 0.001, torch.float16: 0.1, torch.bfloat16: 0.25}
"""How far the tiny model's fast scores may be from its plain ones.

The unit is the standard deviation of a prompt's log-probabilities, since some models scale their
logits.
"""

_objections: dict[tuple[object, ...], dict[LongestInputs, str | None]] = {}


class _TrialWithPlainScores(NamedTuple):
    model: Any
    trial: TrialPrompts
    plain: torch.Tensor


class TinyModelCheck:
    """Tests on a tiny model which strategies are exact for this model, device and prompts."""

    def __init__(
        self, model: Any, prompts: Sequence[Tokens], token_budget: int, is_half_precision: bool
    ) -> None:
        self._base, self._device = tiny_model.get_transformers_model(model), get_input_device(model)
        self._is_half_precision = is_half_precision
        positions = getattr(model.config.get_text_config(), "max_position_embeddings", None) or 0
        most_tokens = min(
            find_longest_batchable_length(model), positions if positions > 0 else sys.maxsize
        )
        self._short_trial = make_short_trial_prompts(most_tokens)
        self._long_trial, self._longest = make_long_trial_prompts(
            prompts, token_budget, most_tokens
        )

    def find_why_unsafe(self, strategy: Strategy) -> str | None:
        """Return why the strategy is unsafe, or None if it passes."""
        try:
            objections = _objections.setdefault((strategy, *self._architecture_key), {})
            passed = (lengths for lengths, objection in objections.items() if not objection)
            if any(lengths.is_at_least_as_long_as(self._longest) for lengths in passed):
                return None
            if self._longest not in objections:
                with (
                    torch.random.fork_rng(devices=[]),
                    torch.no_grad(),
                    torch.autocast(self._device.type, enabled=False),
                ):
                    problems = (
                        _describe_mismatch_with_plain_scores(strategy, check)
                        for check in self._trials_with_plain_scores
                    )
                    objections[self._longest] = next(filter(None, problems), None)
            return objections[self._longest]
        except Exception as error:
            return (
                "could not be tried, since no tiny model like it would run "
                f"({summarise_error(error)})"
            )

    @cached_property
    def _tiny_config(self) -> Any:
        return tiny_model.make_tiny_config(self._base.config, self._longest.longest_prompt)

    @cached_property
    def _architecture_key(self) -> tuple[object, ...]:
        """The cache key of this check's results: all that they depend on, except input lengths."""
        base, text = self._base, self._base.config.get_text_config()
        implementations = text._attn_implementation, getattr(text, "_experts_implementation", None)
        from_hub = getattr(base, "use_kernels", False), id(getattr(base, "kernel_config", None))
        settings = self._tiny_config.to_json_string(use_diff=False)
        return (
            type(base),
            settings,
            *implementations,
            *from_hub,
            self._device,
            self._is_half_precision,
        )

    @cached_property
    def _trials_with_plain_scores(self) -> list[_TrialWithPlainScores]:
        """Build a tiny model in float32 and, for a run in half precision, another in float16.

        Flash attention cannot run in float32, and torch picks other attention and expert kernels in
        float32. Float16 uses the same kernels as bfloat16, with an eighth of the rounding error.
        Models with Triton kernels skip float32, which is no more exact there and needs new tuning.
        """
        is_flash = "flash" in (self._tiny_config.get_text_config()._attn_implementation or "")
        is_tuned = has_tf32_kernels(self._base, self._device) and self._base.dtype != torch.float32
        checks: list[_TrialWithPlainScores] = []
        errors = []
        for dtype in list(TOLERANCES)[1 if is_flash or is_tuned else 0 :]:
            if checks and not (dtype == torch.float16 and self._is_half_precision):
                break
            try:
                model = tiny_model.build_tiny_model(type(self._base), self._tiny_config, dtype)
                tiny_model.copy_hub_kernel_settings(model.to(self._device), self._base)
                trials = [self._short_trial] if checks else [self._short_trial, self._long_trial]
                checks += [_score_trial_with_plain_passes(model, trial) for trial in trials]
            except Exception as error:
                errors.append(error)
        if not checks:
            raise errors[0]
        return checks


def _score_trial_with_plain_passes(model: Any, trial: TrialPrompts) -> _TrialWithPlainScores:
    plain = _score_trial_prompts(one_at_a_time, model, trial._replace(prompts=trial.checked))
    if not plain.isfinite().all():
        raise OverflowError(f"it overflows in {format_dtype(model.dtype)}")
    return _TrialWithPlainScores(model, trial, plain)


def _describe_mismatch_with_plain_scores(
    strategy: Strategy, check: _TrialWithPlainScores
) -> str | None:
    model, trial, plain = check
    longest = max(map(len, trial.prompts))
    where = (
        f"on a tiny model in {format_dtype(model.dtype)}, with prompts of up to {longest} tokens"
    )
    try:
        fast = _score_trial_prompts(strategy, model, trial)
    except Exception as error:
        return f"failed {where} ({summarise_error(error)})"
    distance = ((fast - plain).abs() / plain.std(dim=-1, keepdim=True)).max().item()
    tolerance = TOLERANCES[find_working_precision(model)]
    if distance <= tolerance:
        return None
    return f"was {distance:.2g} standard deviations off {where}; the tolerance is {tolerance}"


def _score_trial_prompts(strategy: Strategy, model: Any, trial: TrialPrompts) -> torch.Tensor:
    rows: dict[Tokens, torch.Tensor] = {}
    for batch, logprobs in strategy(model, trial.prompts, trial.token_budget):
        rows.update(zip(batch, logprobs, strict=True))
    return torch.stack([rows[prompt] for prompt in trial.checked])
