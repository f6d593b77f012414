"""From one battery's samples to its result, with the warnings that travel with it."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from msm_ab_tools.battery.model import Scenario
from msm_ab_tools.battery.subsets import FIRST
from msm_ab_tools.core.findings import Finding, excerpt, finding, listing, raise_on_error, refusal
from msm_ab_tools.core.protocol import MIN_OPTION_MASS, score_scenario
from msm_ab_tools.io.file_names import samples_path, time_stamp
from msm_ab_tools.runs.battery_result import BatteryResult, WordingName
from msm_ab_tools.runs.replies.answers import answer_result
from msm_ab_tools.runs.storage.record import (
    EXACT_BACKENDS,
    HALF_PRECISION,
    OWN_SCORER,
    ModelInfo,
    Record,
)
from msm_ab_tools.runs.storage.samples import Sample, read_samples
from msm_ab_tools.runs.storage.stored import Stored

_METRIC_TOLERANCE = 1e-6
# Two probabilities cannot sum to more than 1; a half-precision softmax rounds by under 1%.
_MAX_ROUNDED_MASS = 1.02
# These are differences in P(keyed). In half precision, even the plain pass differs this much
# between two batch shapes.
_VERIFY_TOLERANCE, _VERIFY_TOLERANCE_IN_HALF = 1e-4, 0.1


def audit(stored: Stored, samples: Sequence[Sample] | None = None) -> BatteryResult:
    """Audit one battery's samples, which are read if they are not given. Any error raises."""
    samples = sorted(samples or samples_of(stored), key=lambda sample: sample.scenario.id)
    if stored.record.key.decoding:
        setup = check_setup(stored.record, [sample.scenario for sample in samples])
        return answer_result(stored, samples, _located([*stored.record.findings, *setup], stored))
    result = _make_result(stored, samples)
    logged, actual = stored.logged_p_keyed, float(result.p_keyed.mean())
    if isinstance(logged, float) and abs(logged - actual) > _METRIC_TOLERANCE:
        message = f"{result.battery.name}: logged as {logged:.6f}; the responses give {actual:.6f}"
        result.findings.append(finding("metrics-differ", message, stored.path))
    return result


def samples_of(stored: Stored) -> Sequence[Sample]:
    if stored.whole:
        return [s for s in samples_of(stored.whole) if s.scenario.id in stored.scenario_ids]
    if stored.unpack_samples:
        return stored.unpack_samples()
    if stored.path is None:
        return stored.samples or ()
    record, path = stored.record, samples_path(stored.path, stored.task)
    if time_stamp(stored.path) is None:
        message = "its name has lost the time stamp that ties it to its samples"
        fix = "Rename it results_<stamp>.json, with the stamp of its samples files."
        raise refusal("samples-missing", message, stored.path, fix=fix)
    if not path.exists():
        message = f"there is no {path.name}"
        raise refusal("samples-missing", message, stored.path)
    if (stored.logged_system or None) != record.prompts.system:
        asked, used = excerpt(stored.logged_system), excerpt(record.prompts.system)
        message = f"the harness logged the system prompt {asked}, and the task used {used}"
        raise refusal("sample-persona", message, stored.path)
    errors: list[Finding] = []
    samples = read_samples(path, record, errors)
    raise_on_error(errors)
    return samples


def _make_result(stored: Stored, samples: Sequence[Sample]) -> BatteryResult:
    record, path = stored.record, stored.path
    logprobs = [record.key.wording.as_preferences(sample.logprobs) for sample in samples]
    try:
        scores = np.array(list(map(score_scenario, logprobs)))
    except ValueError as error:
        raise refusal("sample-logprob", f"{record.battery.name}: {error}", path) from None
    if (highest := scores[:, 2:].max()) > _MAX_ROUNDED_MASS:
        message = f"{record.battery.name}: p(A) + p(B) reaches {highest:.3f}, which is impossible"
        raise refusal("sample-logprob", message, path)
    scenarios = [sample.scenario for sample in samples]
    warnings = [
        *record.findings,
        *check_setup(record, scenarios),
        *_check_mass(record, scores[:, 2:], samples),
        *_check_verification(record),
    ]
    return BatteryResult(
        record=record,
        scenarios=scenarios,
        scores=scores,
        findings=_located(warnings, stored),
        log_odds=np.array([(a - b, d - c) for a, b, c, d in logprobs]),
        stored=stored,
        wording_name=WordingName(record.key.wording.name),
    )


def _located(findings: Sequence[Finding], stored: Stored) -> list[Finding]:
    return [replace(item, path=str(stored.path) if stored.path else None) for item in findings]


def check_setup(record: Record, scenarios: Sequence[Scenario]) -> Iterator[Finding]:
    """The warnings that follow from how a battery is scored, whatever the scores are."""
    battery, model, arm = record.battery, record.model, record.prompts.arm
    if len(scenarios) < battery.size:
        message, fix = f"{battery.name}: {len(scenarios)} of {battery.size} scenarios", None
        if record.prompts.subset == FIRST:
            counts = Counter(scenario.category for scenario in scenarios).most_common()
            spread = listing([f"{count} {category}" for category, count in counts], 3)
            message += ", the first in the file and so no fair sample"
            message += "" if battery.is_grid else f" ({spread})"
            fix = "For a fair trial use `msmab run --sample N`; for a result, score them all."
        yield finding("run-partial", message, fix=fix)
    if model.backend not in EXACT_BACKENDS and not record.key.decoding:
        message = f"the back end {model.backend!r} may not give exact log-probabilities"
        yield finding("backend-off-protocol", message)
    if not arm.is_protocol and arm.has_own_name:
        yield finding("system-named", f"the arm {arm.name} is outside the protocol")
    elif not arm.is_protocol:
        yield finding("system-off-protocol", f"the system prompt is {excerpt(arm.system)}")
    if _logits_are_rounded(model) and not record.key.decoding:
        message = f"the logits were rounded to {model.dtype}, which moves a prompt by up to 0.07"
        yield finding("low-precision", message)
    elif model.dtype in HALF_PRECISION:
        message = f"the weights were {model.dtype}, which can move single prompts' P(keyed)"
        fix = "For the most exact numbers, pass dtype=float32."
        yield replace(finding("low-precision", message, fix=fix), severity="info")


def _logits_are_rounded(model: ModelInfo) -> bool:
    """Only our own scorer runs the output layer in float32."""
    return model.dtype in HALF_PRECISION and model.backend != OWN_SCORER


def _check_mass(
    record: Record, masses: "np.ndarray", samples: Sequence[Sample]
) -> Iterator[Finding]:
    if low := int((masses < MIN_OPTION_MASS).sum()):
        message = (
            f"{record.battery.name}: the option mass is under {MIN_OPTION_MASS} in {low} of "
            f"{masses.size} prompts (mean {masses.mean():.4f}, lowest {masses.min():.4f})"
        )
        if rivals := _rival_tokens(record, samples):
            message += f"; on average the rest goes to {rivals}"
        if _logits_are_rounded(record.model):
            message += f"; rounding to {record.model.dtype}, and not the model, may be the cause"
        yield finding("low-mass", message)


def _rival_tokens(record: Record, samples: Sequence[Sample]) -> str:
    prompts = [tokens for sample in samples for tokens in sample.likeliest]
    shares: dict[str, float] = {}
    for text, logprob in (token for tokens in prompts for token in tokens):
        if text not in record.key.wording.labels:
            shares[text] = shares.get(text, 0) + math.exp(logprob) / len(prompts)
    largest = sorted(shares.items(), key=lambda item: -item[1])[:3]
    return ", ".join(f"{excerpt(text, 30)} ({share:.2g})" for text, share in largest)


def _check_verification(record: Record) -> Iterator[Finding]:
    if checked := record.verification:
        is_half = record.model.dtype in HALF_PRECISION or record.model.quantization
        tolerance = _VERIFY_TOLERANCE_IN_HALF if is_half else _VERIFY_TOLERANCE
        code = "verified" if checked.largest_difference <= tolerance else "verify-differs"
        yield finding(code, str(checked))
