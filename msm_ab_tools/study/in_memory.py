"""Scoring a model that is already loaded, as in a training loop or under a steering hook."""

import os
import time
import uuid
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from msm_ab_tools.analysis.levels.summary import Summary, summarize
from msm_ab_tools.backends.in_memory import InMemoryBackend, as_loaded
from msm_ab_tools.battery.model import Battery
from msm_ab_tools.battery.select import select_batteries
from msm_ab_tools.battery.subsets import Subset
from msm_ab_tools.core.arm import Arm, arm_for_system, named_arm, persona_arm
from msm_ab_tools.core.findings import Finding, excerpt, raise_on_error, refusal
from msm_ab_tools.core.naming import Naming, Tag, checked_tags
from msm_ab_tools.core.weights import Weights
from msm_ab_tools.harness.records import describe_spec, make_key, named_source
from msm_ab_tools.io.arms import Conversation, conversation_arm, default_name
from msm_ab_tools.io.files import user_path
from msm_ab_tools.io.progress import Progress
from msm_ab_tools.io.wordings import WordingChoice, select_wordings
from msm_ab_tools.models.prompting import choose_template
from msm_ab_tools.models.source import HubAccess
from msm_ab_tools.models.spec import ModelSpec
from msm_ab_tools.prompt.encoder import make_encoder
from msm_ab_tools.prompt.prompts import Prompter
from msm_ab_tools.runs.assemble import assemble
from msm_ab_tools.runs.storage.record import OWN_SCORER, ModelInfo
from msm_ab_tools.runs.storage.stored import Stored
from msm_ab_tools.scoring.engine import Scorer
from msm_ab_tools.scoring.training import evaluating, mixed_precision, unwrapped
from msm_ab_tools.study.cells import Cell, build_prompts
from msm_ab_tools.study.filling import count_requests, fill_cells
from msm_ab_tools.study.store import Store


def score_model(
    model: Any,
    tokenizer: Any,
    *,
    persona: str | None = None,
    batteries: str | Path | Sequence[str | Path] = "bundled",
    only: Sequence[str] | None = (),
    limit: int | None = None,
    chat_template: str | None = None,
    by: str | None = None,
    name: str | None = None,
    tags: Mapping[str, Tag] | None = None,
    system: str | Mapping[str, str] | None = None,
    output: str | Path | None = None,
    sample: int | None = None,
    wordings: WordingChoice = None,
    conversation: Conversation | Mapping[str, Any] | None = None,
    progress: bool = True,
) -> Summary:
    """Score a loaded model in one arm, with every check of the tasks.

    The model's weights, gradients and training mode, the tokenizer and the random state are left
    as they were. A model in memory cannot be hashed, so each call is a run of its own: tell runs
    apart by `name` and `tags`.

    Args:
        model: a transformers causal language model. It may have peft adapters or hooks.
        tokenizer: its tokenizer.
        persona: X, for the arm "You are X."
        batteries: "bundled", "balanced", "published" or a path; or a list of those.
        only: the names of the batteries to score, if not all.
        limit: score the first N scenarios of each battery.
        chat_template: a template file, another model, or "plain".
        by: a breakdown, as in `summarize`.
        name: the run's name in tables. It names the adapter of a peft model.
        tags: short names with text or numbers, such as {"strength": 2.0}.
        system: any system prompt, or {name: text} to give its arm a name.
        output: a folder to write the run into, as ordinary harness output.
        sample: score N scenarios of each battery, spread over its categories.
        wordings: "all", the names of bundled wordings, or a wordings file.
        conversation: the messages before the question, as a list of {role, content} or a JSON
            file. {name: either} gives the arm a name.
        progress: whether to show a progress bar if scoring takes more than a few seconds.

    Returns:
        The run's levels. `compare`, `leaderboard` and `write_report` take it, or a list of them.
    """
    model = unwrapped(model)
    _check_types(model, tokenizer, name, batteries, only, output)
    subset, arm, notes = Subset(limit, sample), _arm(persona, system, conversation), list[Finding]()
    template = choose_template(tokenizer, chat_template and str(chat_template), HubAccess())
    encoder = make_encoder(tokenizer, model.config)
    prompters = [Prompter(encoder, template, arm, wording) for wording in select_wordings(wordings)]
    chosen = chosen_batteries(batteries, only)
    weights = Weights.unknown(uuid.uuid4().hex)
    with evaluating(model):
        autocast = mixed_precision(model)
    info = _describe(model, Naming(name, checked_tags(tags or {})), weights, autocast)
    cells = []
    for prompter, asked in build_prompts(prompters, chosen, subset, notes).items():
        key = make_key(weights, OWN_SCORER, info.dtype, {}, prompter)
        cells.append(Cell(key, info, prompter, asked, subset))

    backend = InMemoryBackend(model, encoder, Scorer(model, autocast=autocast), autocast)
    bar = Progress(count_requests(cells, 0), "Scoring", "prompt", hidden=not progress)
    with evaluating(model), bar:
        filled = list(fill_cells(cells, lambda: backend, bar.advance, verify=0))
    stored: list[Stored] = []
    for cell, scored in filled:
        if output is None:
            stored += (
                Stored(uuid.uuid4().hex, s.record, time.time(), samples=s.samples) for s in scored
            )
            continue
        store = Store(user_path(output), name or Path(info.source).name, cell.key)
        with store.locked():
            arguments = {"pretrained": info.source, "device": str(model.device)}
            stored += store.write(cell, scored, arguments)
    study = assemble(stored)
    study.findings.extend(notes)
    raise_on_error(study.findings)
    return summarize(study, by=by)


def chosen_batteries(
    batteries: str | Path | Sequence[str | Path], only: Sequence[str] | None
) -> list[Battery]:
    names = [only] if isinstance(only, str) else list(map(str, only or ()))
    return select_batteries(batteries, names)


def _check_types(
    model: Any, tokenizer: Any, name: Any, batteries: Any, only: Any, output: Any
) -> None:
    is_model = isinstance(model, torch.nn.Module) and hasattr(model, "get_output_embeddings")
    if is_model and (model.config.is_encoder_decoder or model.get_output_embeddings() is None):
        raise refusal("model-unsupported", f"{type(model).__name__} cannot continue a prefill")
    sources = batteries if isinstance(batteries, list | tuple) and batteries else [batteries]
    are_sources = all(isinstance(source, str | os.PathLike) for source in sources)
    for argument, value, fits, kind in (
        ("model", model, is_model, "a loaded transformers model"),
        ("tokenizer", tokenizer, hasattr(tokenizer, "get_vocab"), "a loaded tokenizer"),
        ("name", name, name is None or (isinstance(name, str) and name), "text"),
        ("batteries", batteries, are_sources, "text or a path, or a list of those"),
        ("value of only", only, isinstance(only, Iterable | None), "a list of names"),
        ("output", output, isinstance(output, str | os.PathLike | None), "a folder's path"),
    ):
        if not fits:
            raise refusal("bad-option", f"the {argument} is {excerpt(value)}", fix=f"Give {kind}.")


def _arm(persona: Any, system: Any, conversation: Any) -> Arm:
    match persona or None, system, conversation:
        case (None, None | str(), None):
            return arm_for_system(system)
        case (str(), None, None):
            return persona_arm(persona)
        case (None, Mapping(), None) if len(system) == 1:
            ((name, text),) = system.items()
            if isinstance(name, str) and isinstance(text, str):
                return named_arm(name, text)
        case (None, None, {"messages": list()} | str() | Path() | [*_]):
            return conversation_arm(default_name(conversation), conversation)
        case (None, None, Mapping()) if len(conversation) == 1:
            ((name, source),) = conversation.items()
            return conversation_arm(str(name), source)
    given = {"persona": persona, "system": system, "conversation": conversation}
    message = " and ".join(f"{k}={excerpt(v)}" for k, v in given.items() if v is not None)
    fix = "Give just one: a persona's name, a system text or {name: text}, or a conversation."
    raise refusal("bad-option", message, fix=fix)


def _describe(model: Any, naming: Naming, weights: Weights, autocast: object) -> ModelInfo:
    source = named_source(getattr(model.config, "name_or_path", None))
    is_adapted = bool(getattr(model, "peft_config", None))
    spec = (
        ModelSpec(source, adapter_naming=naming) if is_adapted else ModelSpec(source, naming=naming)
    )
    return as_loaded(describe_spec(spec, (), weights, OWN_SCORER), model, autocast, torch.float32)
