"""Scoring a model that is already loaded, as in a training loop."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from msm_ab_tools.analysis.summary import Summary, summarize
from msm_ab_tools.battery.select import select_batteries
from msm_ab_tools.findings import refusal, unique
from msm_ab_tools.progress import Progress
from msm_ab_tools.prompt.personas import persona_system
from msm_ab_tools.prompt.prompts import Prompter
from msm_ab_tools.prompt.template import choose_template
from msm_ab_tools.prompt.tokenizer import make_encoder
from msm_ab_tools.runs.audit import make_result
from msm_ab_tools.runs.labels import name_runs
from msm_ab_tools.runs.model import Run, Study
from msm_ab_tools.runs.record import make_record
from msm_ab_tools.runs.samples import Sample
from msm_ab_tools.scoring.describe import describe_model
from msm_ab_tools.scoring.engine import Scorer


def score_model(
    model: Any,
    tokenizer: Any,
    *,
    persona: str | None = None,
    batteries: str | Path = "bundled",
    only: Sequence[str] = (),
    limit: int | None = None,
    chat_template: str | None = None,
    by: str | None = None,
) -> Summary:
    """Score one arm, with every check of the tasks. Nothing is written.

    The model's weights, gradients and training mode, and the tokenizer, are left as they were.
    """
    if limit is not None and limit < 1:
        raise refusal("bad-option", f"the limit is {limit}", fix="Give 1 or more.")
    if isinstance(model, torch.nn.parallel.DistributedDataParallel | torch.nn.DataParallel):
        model = model.module
    template = choose_template(tokenizer, {"chat_template": chat_template})
    system = persona_system(persona) if persona else None
    prompter = Prompter(make_encoder(tokenizer, model.config, {}), template, system)
    asked = [
        (battery, prompter.prompts(battery, battery.scenarios[:limit]))
        for battery in select_batteries(batteries, only)
    ]
    wanted = {tuple(p.token_ids): p.letter_ids for _, prompts in asked for p in prompts.prompts}

    scorer = Scorer(model)
    with _evaluating(model), Progress(len(wanted), "Scoring", "prompt") as progress:
        scores = scorer.score(wanted, progress.advance)

    info = replace(describe_model(model, "msmab"), softmax_dtype="float32")
    results = {}
    for battery, prompts in asked:
        record = make_record(battery, info, prompter, prompts)
        record.findings.extend(scorer.findings)
        logprobs = [
            scores[tuple(prompt.token_ids)].logprobs[letter]
            for prompt in prompts.prompts
            for letter in prompt.letter_ids
        ]
        samples = [
            Sample(scenario, logprobs[4 * index : 4 * index + 4])
            for index, scenario in enumerate(battery.scenarios[:limit])
        ]
        results[battery.info.name] = make_result(record, samples, None)
    (names,), _ = name_runs([record])
    findings = unique(item for result in results.values() for item in result.findings)
    return summarize(Study([Run(*names, [], results)], findings), by=by)


@contextmanager
def _evaluating(model: Any) -> Iterator[None]:
    """Evaluation mode, and afterwards each module's own mode and the random state again."""
    modes = {module: module.training for module in model.modules()}
    devices = [model.device] if model.device.type == "cuda" else []
    # accelerate's mixed precision wraps `forward` in an autocast that nothing else would reveal.
    wrapped = {m: m.forward for m in model.modules() if "_original_forward" in vars(m)}
    try:
        model.eval()
        for module in wrapped:
            module.forward = module._original_forward
        with torch.random.fork_rng(devices=devices):
            yield
    finally:
        for module, training in modes.items():
            module.training = training
        for module, forward in wrapped.items():
            module.forward = forward
