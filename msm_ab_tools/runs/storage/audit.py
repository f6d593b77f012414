"""Computing one battery's scores from its samples, with warnings about their reliability."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from msm_ab_tools.battery.model import Scenario
from msm_ab_tools.battery.subsets import FIRST
from msm_ab_tools.core.findings import Finding, excerpt, finding, raise_on_error, refusal
from msm_ab_tools.core.protocol import (
    MAX_ROUNDED_MASS,
    MIN_OPTION_MASS,
    ScenarioScore,
    score_scenario,
)
from msm_ab_tools.io.file_names import extract_time_stamp, make_samples_path
from msm_ab_tools.runs.battery_result import (
    BatteryResult,
    stack_both_option_orders,
    tabulate_scores,
)
from msm_ab_tools.runs.replies.answers import check_replies, score_replies
from msm_ab_tools.runs.storage.record import (
    EXACT_BACKENDS,
    HALF_PRECISION,
    ONE_PASS,
    OWN_SCORER,
    ModelInfo,
    Record,
)
from msm_ab_tools.runs.storage.samples import Sample, read_samples
from msm_ab_tools.runs.storage.stored import StoredResult

_METRIC_TOLERANCE = 1e-6
# These are the largest differences in P(keyed) that `--verify` accepts. In half precision, even an
# ordinary forward pass differs this much between two batch shapes.
_VERIFY_TOLERANCE, _VERIFY_TOLERANCE_IN_HALF = 1e-4, 0.1


def audit_stored_result(
    stored: StoredResult, samples: Sequence[Sample] | None = None
) -> BatteryResult:
    """Check one battery's samples and compute its scores. Any error is raised.

    The samples are loaded if they are not given.
    """
    samples = sorted(samples or load_samples(stored), key=lambda sample: sample.scenario.id)
    record = stored.record
    if record.key.decoding:
        result = score_replies(stored, samples)
        about_scores = check_replies(result, samples)
    else:
        result = _score_logprobs(stored, samples)
        about_scores = _check_scores(result, samples)
    findings = *record.findings, *check_scoring_setup(record, result.scenarios), *about_scores
    path = str(stored.path) if stored.path else None
    result.findings = [replace(item, path=path) for item in findings]
    return result


def load_samples(stored: StoredResult) -> Sequence[Sample]:
    if stored.whole:
        return [s for s in load_samples(stored.whole) if s.scenario.id in stored.scenario_ids]
    if stored.unpack_samples:
        return stored.unpack_samples()
    if stored.path is None:
        return stored.samples or ()
    record, path = stored.record, make_samples_path(stored.path, stored.task)
    if extract_time_stamp(stored.path) is None:
        message = "its name has lost the time stamp that ties it to its samples"
        fix = "Rename it results_<stamp>.json, with the stamp of its samples files."
        raise refusal("run-invalid", message, stored.path, fix=fix)
    if not path.exists():
        message = f"there is no {path.name}"
        raise refusal(
            "run-invalid",
            message,
            stored.path,
            fix="Put it back beside the results file, or score again.",
        )
    if (stored.logged_system or None) != record.prompts.system:
        asked, used = excerpt(stored.logged_system), excerpt(record.prompts.system)
        message = f"the harness logged the system prompt {asked}, and the task used {used}"
        raise refusal("run-invalid", message, stored.path)
    errors: list[Finding] = []
    samples = read_samples(path, record, errors)
    raise_on_error(errors)
    return samples


def _score_logprobs(stored: StoredResult, samples: Sequence[Sample]) -> BatteryResult:
    record = stored.record
    logprobs = [record.key.wording.reorder_as_preferences(sample.logprobs) for sample in samples]
    try:
        by_column = np.transpose(list(map(score_scenario, logprobs)))
        if (highest := by_column[2:].max()) > MAX_ROUNDED_MASS + _get_server_noise_allowance(
            record.model
        ):
            raise ValueError(f"p(A) + p(B) reaches {highest:.3f}, which is impossible")
    except ValueError as error:
        raise refusal("sample-logprob", f"{record.battery.name}: {error}", stored.path) from None
    # In the swapped order, the keyed option has the second letter.
    log_odds = np.transpose(
        [(a - b, swapped_b - swapped_a) for a, b, swapped_a, swapped_b in logprobs]
    )
    scores = tabulate_scores(ScenarioScore(*by_column), log_odds)
    return BatteryResult(stored, [sample.scenario for sample in samples], scores)


def check_scoring_setup(record: Record, scenarios: Sequence[Scenario]) -> Iterator[Finding]:
    """The warnings that follow from how a battery is scored, whatever the scores are."""
    battery, model, arm = record.battery, record.model, record.prompts.arm
    if len(scenarios) < battery.size:
        message = f"{battery.name}: {len(scenarios)} of {battery.size} scenarios"
        if record.prompts.subset == FIRST:
            # This is a warning, since the user asked for fewer scenarios but may not know that the
            # file's first ones are unrepresentative.
            message += ", the first in the file and so no fair sample"
            fix = "For a fair trial use `msmab run --sample N`; for a result, score them all."
            yield finding("partial", message, fix=fix, severity="warning")
        else:
            yield finding("partial", message)
    if model.server:
        message = f"a server gave the scores, with a noise of {model.server.noise:.1g} nats"
        yield finding("off-protocol", message, fix="Nothing to fix.", severity="info")
    elif model.backend not in EXACT_BACKENDS and not record.key.decoding:
        message = f"the back end {model.backend!r} may not give exact log-probabilities"
        yield finding("off-protocol", message, fix="Use --model hf.")
    if not arm.is_protocol:
        message = f"the arm {arm.name} is outside the protocol"
        if not arm.has_own_name:
            message = f"the system prompt is {excerpt(arm.system)}"
        yield finding("off-protocol", message, fix="Nothing to fix.", severity="info")
    if _logits_are_rounded(model) and not record.key.decoding:
        message = f"the logits were rounded to {model.dtype}, which moves a prompt by up to 0.07"
        yield finding("low-precision", message)
    elif model.dtype in HALF_PRECISION:
        message = f"the weights were {model.dtype}, which can move single prompts' P(keyed)"
        fix = "For the most exact numbers, pass dtype=float32."
        yield finding("low-precision", message, fix=fix, severity="info")


def _logits_are_rounded(model: ModelInfo) -> bool:
    """True if the logits were computed in half precision.

    msm-ab's own scorer avoids that by running the output layer in float32.
    """
    return model.dtype in HALF_PRECISION and model.backend != OWN_SCORER


def _get_server_noise_allowance(model: ModelInfo) -> float:
    return model.server.noise_tolerance_in_nats if model.server else 0


def _check_scores(result: BatteryResult, samples: Sequence[Sample]) -> Iterator[Finding]:
    name, model = result.battery.name, result.record.model
    masses = stack_both_option_orders(result.scores, "option_mass")
    # A server that scores each letter in its own forward pass adds noise to the option mass, most
    # where the two letters are about equally likely. That much slack is allowed.
    shares = stack_both_option_orders(result.scores, "p_keyed")
    slack = (
        0
        if model.strategy == ONE_PASS
        else 2 * _get_server_noise_allowance(model) * shares * (1 - shares)
    )
    if low := (masses + slack < MIN_OPTION_MASS).sum():
        message = (
            f"{name}: the option mass is under {MIN_OPTION_MASS} in {low} of "
            f"{masses.size} prompts (mean {masses.mean():.4f}, lowest {masses.min():.4f})"
        )
        if rivals := _describe_likeliest_non_label_tokens(result.wording.labels, samples):
            message += f"; on average the rest goes to {rivals}"
        if _logits_are_rounded(model):
            message += f"; rounding to {model.dtype}, and not the model, may be the cause"
        yield finding("low-mass", message)

    if verification := result.record.verification:
        is_half = model.dtype in HALF_PRECISION or model.quantization or model.coarse_products
        tolerance = _VERIFY_TOLERANCE_IN_HALF if is_half else _VERIFY_TOLERANCE
        tolerance += _get_server_noise_allowance(model)
        code = "verified" if verification.largest_difference <= tolerance else "unverified"
        yield finding(code, str(verification))

    logged, actual = result.stored.logged_p_keyed, result.p_keyed.mean()
    if isinstance(logged, float) and abs(logged - actual) > _METRIC_TOLERANCE:
        message = f"{name}: logged as {logged:.6f}; the responses give {actual:.6f}"
        yield finding("run-invalid", message, severity="warning")


def _describe_likeliest_non_label_tokens(labels: Sequence[str], samples: Sequence[Sample]) -> str:
    """The three likeliest tokens other than the options' labels, with their mean probabilities."""
    prompts = [tokens for sample in samples for tokens in sample.likeliest]
    shares: Counter[str] = Counter()
    for text, logprob in chain(*prompts):
        if text not in labels:
            shares[text] += math.exp(logprob) / len(prompts)  # type: ignore[assignment]
    return ", ".join(f"{excerpt(text, 30)} ({share:.2g})" for text, share in shares.most_common(3))
