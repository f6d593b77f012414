"""Scoring, or generating replies to, the prompts that have no stored result yet."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from msm_ab_tools.backends.protocol import Advance, Backend, PromptScore
from msm_ab_tools.core.decoding import Reply
from msm_ab_tools.core.findings import Finding, drop_repeated_findings, refusal
from msm_ab_tools.core.protocol import compute_first_label_share
from msm_ab_tools.harness.records import ScoredBattery, make_record
from msm_ab_tools.prompt.prompts import Prompt
from msm_ab_tools.runs.storage.record import ModelInfo, Verification
from msm_ab_tools.runs.storage.samples import Sample
from msm_ab_tools.study.cells import BatteryPrompts, Cell

SamplesByBattery = Mapping[BatteryPrompts, Sequence[Sample]]


def score_missing_prompts(
    cells: Sequence[Cell], open_backend: Callable[[], Backend], advance: Advance, verify: int
) -> Iterator[tuple[Cell, list[ScoredBattery]]]:
    """Score or answer one model's missing prompts, and yield each cell's finished batteries.

    The back end is opened only if something has to be computed.

    All wordings are scored in one call, since their prompts begin alike. Replies are slow, and
    may be paid for, so each battery of them is yielded as soon as it is done. The caller stores it
    before it takes the next.
    """
    to_score = [cell for cell in cells if not cell.key.decoding]
    backend = open_backend() if count_requests(to_score, verify) else None
    prompts = [prompt for cell in to_score for prompt in cell.missing_prompts]
    scores = backend.score(prompts, advance) if backend else {}
    for cell in cells:
        if cell.key.decoding:
            for asked in cell.batteries:
                replies = {}
                if asked.missing_prompts:
                    backend = backend or open_backend()
                    replies = backend.generate(asked.missing_prompts, cell.key.decoding, advance)
                yield (
                    cell,
                    _pair_samples_with_records(
                        cell, {asked: _make_samples(asked, {}, replies)}, backend
                    ),
                )
                if backend:
                    backend.clear_disk_cache()
        else:
            samples = {asked: _make_samples(asked, scores, {}) for asked in cell.batteries}
            checked = (
                _verify_against_plain_scoring(cell, samples, verify, backend, advance)
                if backend and verify
                else None
            )
            yield cell, _pair_samples_with_records(cell, samples, backend, checked)
    if backend:
        backend.clear_disk_cache()


def count_requests(cells: Sequence[Cell], verify: int) -> int:
    """How many prompts `score_missing_prompts` will score, plus the replies it will ask for."""
    return sum(
        len(cell.missing_prompts) * cell.key.decoding.replies
        if cell.key.decoding
        else len(cell.missing_prompts) + min(verify, len(cell.prompts))
        for cell in cells
    )


def _make_samples(
    asked: BatteryPrompts,
    scores: Mapping[Prompt, PromptScore],
    replies: Mapping[Prompt, list[Reply]],
) -> list[Sample]:
    samples = []
    for scenario, (_, pair) in zip(asked.scenarios, asked.prompts.group_by_scenario(), strict=True):
        if stored := asked.stored_samples.get(scenario.id):
            samples.append(replace(stored, scenario=scenario))
        elif replies:
            samples.append(Sample(scenario, replies=[replies[prompt] for prompt in pair]))
        else:
            a, b = (scores[prompt] for prompt in pair)
            greedy, likeliest = a.is_greedy + b.is_greedy, [a.likeliest, b.likeliest]
            samples.append(Sample(scenario, a.logprobs + b.logprobs, greedy, likeliest))
    return samples


def _pair_samples_with_records(
    cell: Cell,
    samples: SamplesByBattery,
    backend: Backend | None,
    checked: Verification | None = None,
) -> list[ScoredBattery]:
    info, findings = _collect_model_info_and_findings(cell, backend)
    finished = []
    for asked, own_samples in samples.items():
        record = make_record(
            asked.battery, info, cell.key, cell.prompter, asked.prompts, cell.subset.kind, findings
        )
        record = replace(record, verification=checked)
        finished.append(ScoredBattery(asked.battery, record, asked.prompts, own_samples))
    return finished


def _collect_model_info_and_findings(
    cell: Cell, backend: Backend | None
) -> tuple[ModelInfo, list[Finding]]:
    """Return how the model was run, such as its dtype, and the warnings from running it.

    Warnings that were stored with reused samples are included.
    """
    reused = [result.record for asked in cell.batteries for result in asked.reusable]
    if backend:
        info, found = backend.complete_model_info(cell.info, generated_text=bool(cell.key.decoding))
    else:
        info, found = cell.info.with_compute_details_from(reused[0].model), []
    earlier = (item for record in reused for item in record.findings)
    if cell.key.decoding:
        kept = [item for item in (*earlier, *found) if item.code == "seed-rejected"]
    else:
        kept = [item for item in earlier if item.code in ("fast-path-fallback", "slow-path")]
        kept += found
    return info, [*cell.findings, *drop_repeated_findings(kept)]


def _verify_against_plain_scoring(
    cell: Cell, samples: SamplesByBattery, count: int, backend: Backend, advance: Advance
) -> Verification:
    """Rescore `count` evenly spread prompts without speed-ups, and compare their P(keyed)."""
    prompts = cell.prompts
    logprobs = [value for own in samples.values() for sample in own for value in sample.logprobs]
    count = min(count, len(prompts))
    places = [n * len(prompts) // count for n in range(count)]
    if 2 * count <= len(prompts):
        # The prompts to rescore alternate between the two option orders. A fixed stride might pick
        # only one order.
        places = [place - place % 2 + turn % 2 for turn, place in enumerate(places)]
    plain = backend.score([prompts[place] for place in places], advance, without_speedups=True)
    try:
        pairs = ((logprobs[2 * n : 2 * n + 2], plain[prompts[n]].logprobs) for n in places)
        largest = max(
            abs(compute_first_label_share(*fast) - compute_first_label_share(*slow))
            for fast, slow in pairs
        )
    except ValueError as error:
        raise refusal("sample-logprob", str(error)) from None
    return Verification(count, largest)
