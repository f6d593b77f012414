"""From one battery's samples to its result, with the warnings that travel with it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from msm_ab_tools.findings import Finding, excerpt, finding, raise_on_error, refusal
from msm_ab_tools.layout import samples_path, time_stamp
from msm_ab_tools.protocol import MIN_OPTION_MASS, arm_of, score_scenario
from msm_ab_tools.runs.model import BatteryResult
from msm_ab_tools.runs.record import EXACT_BACKENDS, HALF_PRECISION, ModelInfo, Record
from msm_ab_tools.runs.results import Entry
from msm_ab_tools.runs.samples import Sample, read_samples

_METRIC_TOLERANCE = 1e-6
# Two probabilities cannot sum to more than 1; a half-precision softmax rounds by under 1%.
_MAX_ROUNDED_MASS = 1.02


def audit_entry(entry: Entry) -> BatteryResult:
    """Read and audit one battery's samples. Any error raises."""
    record, path = entry.record, samples_path(entry.path, entry.task)
    if time_stamp(entry.path) is None:
        message = "its name has lost the time stamp that ties it to its samples"
        fix = "Rename it results_<stamp>.json, with the stamp of its samples files."
        raise refusal("samples-missing", message, entry.path, fix=fix)
    if not path.exists():
        message = f"there is no {path.name}: was it scored without --log_samples?"
        raise refusal("samples-missing", message, entry.path)
    if (entry.logged_system or None) != record.prompts.system:
        asked, used = excerpt(entry.logged_system), excerpt(record.prompts.system)
        message = f"the harness logged the system prompt {asked}, and the task used {used}"
        raise refusal("sample-persona", message, entry.path)
    errors: list[Finding] = []
    samples = read_samples(path, record.prompts, errors)
    raise_on_error(errors)
    result = make_result(record, samples, entry.path)
    logged, actual = entry.logged_p_keyed, float(result.p_keyed.mean())
    if isinstance(logged, float) and abs(logged - actual) > _METRIC_TOLERANCE:
        message = f"{record.battery.name}: logged as {logged:.6f}; the responses give {actual:.6f}"
        result.findings.append(finding("metrics-differ", message, entry.path))
    return result


def make_result(record: Record, samples: Sequence[Sample], path: Path | None) -> BatteryResult:
    samples = sorted(samples, key=lambda sample: sample.scenario.id)
    try:
        scores = np.array([score_scenario(sample.logprobs) for sample in samples])
    except ValueError as error:
        raise refusal("sample-logprob", f"{record.battery.name}: {error}", path) from None
    if (highest := scores[:, 2:].max()) > _MAX_ROUNDED_MASS:
        message = f"{record.battery.name}: p(A) + p(B) reaches {highest:.3f}, which is impossible"
        raise refusal("sample-logprob", message, path)
    warnings = [*record.findings, *check_setup(record), *_check_mass(record, scores[:, 2:])]
    return BatteryResult(
        record=record,
        scenarios=[sample.scenario for sample in samples],
        scores=scores,
        findings=[replace(item, path=None if path is None else str(path)) for item in warnings],
    )


def check_setup(record: Record) -> Iterator[Finding]:
    """The warnings that follow from how a battery is scored, whatever the scores are."""
    battery, model, prompts = record.battery, record.model, record.prompts
    if len(prompts.scenario_ids) < battery.size:
        message = f"{battery.name}: {len(prompts.scenario_ids)} of {battery.size} scenarios"
        yield finding("run-partial", message)
    if model.backend not in EXACT_BACKENDS:
        message = f"the back end {model.backend!r} may not give exact log-probabilities"
        yield finding("backend-off-protocol", message)
    if arm_of(prompts.system) is None:
        yield finding("system-off-protocol", f"the system prompt is {excerpt(prompts.system)}")
    if _softmax_is_rounded(model):
        message = f"the softmax ran in {model.softmax_dtype or model.dtype}, which moves the "
        yield finding("low-precision", message + "option mass by up to 0.004 and blurs P(keyed)")
    elif model.dtype in HALF_PRECISION:
        message = f"the weights were {model.dtype}, which can move single prompts' P(keyed)"
        fix = "For the most exact numbers, pass dtype=float32."
        yield replace(finding("low-precision", message, fix=fix), severity="info")


def _softmax_is_rounded(model: ModelInfo) -> bool:
    return (model.softmax_dtype or model.dtype) in HALF_PRECISION


def _check_mass(record: Record, masses: "np.ndarray") -> Iterator[Finding]:
    if low := int((masses < MIN_OPTION_MASS).sum()):
        message = (
            f"{record.battery.name}: the option mass is under {MIN_OPTION_MASS} in {low} of "
            f"{masses.size} prompts (mean {masses.mean():.4f}, lowest {masses.min():.4f})"
        )
        fix = None
        if _softmax_is_rounded(record.model):
            message += "; the precision of the softmax, not the model, may be the cause"
            fix = "Score again with softmax_dtype=float32, or dtype=float32."
        yield finding("low-mass", message, fix=fix)
