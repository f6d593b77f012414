"""Checks that a server's scores can be trusted, whether msm-ab or the harness talks to it.

A server shows neither its weights nor its precision, so its model is identified by how it scores a
few fixed prompts.
"""

import math
from collections.abc import Sequence
from itertools import chain

from msm_ab_tools.battery.select import select_batteries
from msm_ab_tools.battery.subsets import ScenarioSubset
from msm_ab_tools.core.findings import refusal
from msm_ab_tools.core.protocol import MAX_ROUNDED_MASS
from msm_ab_tools.prompt.encoder import Encoder
from msm_ab_tools.prompt.prompts import Prompt, Prompter
from msm_ab_tools.prompt.template import PLAIN_TEMPLATE
from msm_ab_tools.runs.storage.record import ServerCheck, root_mean_square_difference

LabelLogprobs = Sequence[float]
"""The log-probabilities of a prompt's two labels."""

_FIXED_SCENARIO_COUNT = 6
# The most that two scorings of the same prompts may differ, as a root mean square in nats. It
# allows for bfloat16, which rounds a large logit to a multiple of 0.125.
_MOST_NOISE = 0.25
# vLLM writes this in place of minus infinity, for a token that its sampler has ruled out.
_RULED_OUT = -9999
_SERVE_RAW_LOGPROBS = "Serve raw log-probabilities: in vLLM, leave out --logprobs-mode."


def make_server_check_prompts(encoder: Encoder) -> list[Prompt]:
    """Build the fixed prompts whose scores identify a served model.

    They depend on no study and no chat template, so any two runs of a model can be compared.
    """
    (battery,) = select_batteries("bundled", ["quality_vs_affordability"])
    scenarios = ScenarioSubset(sample=_FIXED_SCENARIO_COUNT).choose_scenarios(battery)
    return Prompter(encoder, PLAIN_TEMPLATE).make_prompts(battery, scenarios).prompts


def measure_scoring_noise(
    model_name: str, first_scores: Sequence[LabelLogprobs], repeated_scores: Sequence[LabelLogprobs]
) -> ServerCheck:
    """Measure how much two scorings of the same prompts differ.

    Refuse a server that is too noisy, or whose numbers cannot be log-probabilities.
    """
    logprobs = tuple(chain(*first_scores))
    noise = root_mean_square_difference(logprobs, tuple(chain(*repeated_scores)))
    check = ServerCheck(logprobs, noise)
    for pair in (*first_scores, *repeated_scores):
        require_valid_logprobs(model_name, pair, check)
    if noise > _MOST_NOISE:
        message = f"two scorings of the same prompts differ by {noise:.2g} nats"
        fix = "Check that one model alone answers to that name, or serve it in a higher precision."
        raise refusal("server-untrusted", message, model_name, fix=fix)
    return check


def require_valid_logprobs(
    model_name: str, label_logprobs: LabelLogprobs, server_check: ServerCheck
) -> None:
    are_in_range = all(_RULED_OUT < value <= 1e-6 for value in label_logprobs)
    if (
        not are_in_range
        or sum(map(math.exp, label_logprobs))
        > MAX_ROUNDED_MASS + server_check.noise_tolerance_in_nats
    ):
        message = (
            f"the server gave {label_logprobs}, which are not the log-probabilities of two tokens"
        )
        raise refusal("server-untrusted", message, model_name, fix=_SERVE_RAW_LOGPROBS)


def require_same_tokens(model_name: str, prompt: Prompt, server_token_ids: Sequence[int]) -> None:
    """Refuse if the server tokenises a prompt differently, apart from a first token such as BOS."""
    if tuple(server_token_ids) not in (prompt.token_ids, prompt.token_ids[1:]):
        fix = "Name the served model's own tokenizer: tokenizer=SOURCE in the model's arguments."
        raise refusal(
            "server-untrusted", "the server's tokens differ from ours", model_name, fix=fix
        )


def require_adapter_applied(
    model_name: str, adapter_check: ServerCheck, base_logprobs: Sequence[float]
) -> None:
    """Refuse an adapter that scores the fixed prompts just as its base model does.

    vLLM silently serves the base model if an adapter's weight names fit none of its layers.
    """
    if adapter_check.matches_within_noise(base_logprobs):
        message = "the adapter's scores equal its base's, within the server's noise"
        fix = (
            "The server may be ignoring it: read its log, or score the adapter without a server. "
            "If it is barely trained, leave it out."
        )
        raise refusal("server-untrusted", message, model_name, fix=fix)
