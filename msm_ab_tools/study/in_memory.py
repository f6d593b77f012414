"""Scoring a model that is already loaded, as in a training loop or under a steering hook."""

import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import torch

from msm_ab_tools.analysis.levels.summary import Summary, summarize
from msm_ab_tools.backends.in_memory import InMemoryBackend, add_loaded_model_details
from msm_ab_tools.battery.model import Battery
from msm_ab_tools.battery.select import choose_sources_for_study, select_batteries
from msm_ab_tools.battery.subsets import ScenarioSubset
from msm_ab_tools.core.arm import Arm, make_arm_for_system_prompt, make_named_arm, make_persona_arm
from msm_ab_tools.core.findings import Finding, excerpt, raise_on_error, refusal
from msm_ab_tools.core.naming import NameAndTags, validate_tags
from msm_ab_tools.core.options import document_options_as_arguments
from msm_ab_tools.core.study_config import ScoringOptions, TagOptions, TextOrPath
from msm_ab_tools.core.weights import Weights
from msm_ab_tools.core.wording import Wording
from msm_ab_tools.harness.records import make_model_info, make_run_key, make_source_from_name
from msm_ab_tools.io.arms import Conversation, name_conversation, read_conversation_arm
from msm_ab_tools.io.files import expand_user_path
from msm_ab_tools.io.progress import Progress
from msm_ab_tools.io.wordings import select_wordings
from msm_ab_tools.models.prompting import choose_template
from msm_ab_tools.models.source import HubAccess
from msm_ab_tools.models.spec import ModelSpec
from msm_ab_tools.prompt.encoder import make_encoder
from msm_ab_tools.prompt.prompts import Prompter
from msm_ab_tools.runs.assemble import assemble_study
from msm_ab_tools.runs.storage.record import OWN_SCORER, ModelInfo
from msm_ab_tools.runs.storage.stored import StoredResult
from msm_ab_tools.scoring.engine import Scorer
from msm_ab_tools.scoring.training import detect_mixed_precision, unwrap_model, use_evaluation_mode
from msm_ab_tools.study.cells import Cell, build_prompts
from msm_ab_tools.study.filling import count_requests, score_missing_prompts
from msm_ab_tools.study.resume import OutputFolder
from msm_ab_tools.study.store import RunWriter


class InMemoryOptions(ScoringOptions, TagOptions):
    """The options that both `score_model` and `MsmAbCallback` accept."""

    name: str | None = None
    """The run's name in tables. It names the adapter of a peft model."""
    output: TextOrPath | None = None
    """A folder to write the run into, as ordinary harness output."""
    by: str | None = None
    """A breakdown, as in `summarize`."""

    def name_batteries(self) -> tuple[Self, list[Finding]]:
        """If no set is named, name the one that `output` has results on, or else the default."""
        if self.batteries or self.output is None:
            return self, []
        stored = OutputFolder(expand_user_path(self.output), verify=0).at_start.results
        sources, notices = choose_sources_for_study([], (one.record.battery for one in stored))
        return self.model_copy(update={"batteries": sources}), notices

    def select_batteries_subset_and_wordings(
        self,
    ) -> tuple[list[Battery], ScenarioSubset, list[Wording]]:
        batteries = select_batteries(self.batteries, self.only)
        return batteries, ScenarioSubset(self.limit, self.sample), select_wordings(self.wordings)


@document_options_as_arguments(InMemoryOptions)
def score_model(
    model: Any,
    tokenizer: Any,
    *,
    persona: str | None = None,
    system: str | Mapping[str, str] | None = None,
    conversation: Conversation | Mapping[str, Any] | None = None,
    progress: bool = True,
    **options: Any,
) -> Summary:
    """Score a loaded model in one arm, with every check of the tasks.

    The model's weights, gradients and training mode, the tokenizer and the random state are left
    as they were. A model in memory cannot be hashed, so each call is a run of its own: tell runs
    apart by `name` and `tags`.

    Args:
        model: a transformers causal language model. It may have peft adapters or hooks.
        tokenizer: its tokenizer.
        persona: X, for the arm "You are X."
        system: any system prompt, or {name: text} to give its arm a name.
        conversation: the messages before the question, as a list of {role, content} or a JSON
            file. {name: either} gives the arm a name.
        progress: whether to show a progress bar if scoring takes more than a few seconds.

    Returns:
        The run's levels. `compare`, `leaderboard` and `write_report` take it, or a list of them.
    """
    config, notices = InMemoryOptions.from_arguments(options).name_batteries()
    arm = _choose_arm(persona, system, conversation)
    return score_model_in_arm(model, tokenizer, arm, config, progress=progress, notices=notices)


def score_model_in_arm(
    model: Any,
    tokenizer: Any,
    arm: Arm,
    config: InMemoryOptions,
    *,
    progress: bool = False,
    notices: Sequence[Finding] = (),
) -> Summary:
    """Do the work of `score_model`, with an arm and options that are already checked."""
    model, notes = unwrap_model(model), list(notices)
    _check_model_and_tokenizer(model, tokenizer)
    batteries, subset, wordings = config.select_batteries_subset_and_wordings()
    template = choose_template(tokenizer, config.chat_template, HubAccess())
    encoder = make_encoder(tokenizer, model.config)
    prompters = [Prompter(encoder, template, arm, wording) for wording in wordings]
    weights = Weights.make_unknown(uuid.uuid4().hex)
    with use_evaluation_mode(model):
        autocast = detect_mixed_precision(model)
    info = _describe_loaded_model(
        model, NameAndTags(config.name, validate_tags(config.tags)), weights, autocast
    )
    cells = []
    for prompter, asked in build_prompts(prompters, batteries, subset, notes).items():
        key = make_run_key(weights, info, info.dtype, {}, prompter)
        cells.append(Cell(key, info, prompter, asked, subset))

    backend = InMemoryBackend(model, encoder, Scorer(model, autocast=autocast), autocast)
    bar = Progress(count_requests(cells, 0), "Scoring", "prompt", hidden=not progress)
    with use_evaluation_mode(model), bar:
        filled = list(score_missing_prompts(cells, lambda: backend, bar.advance, verify=0))
    stored: list[StoredResult] = []
    for cell, scored in filled:
        if config.output is None:
            stored += (
                StoredResult(uuid.uuid4().hex, s.record, time.time(), samples=s.samples)
                for s in scored
            )
            continue
        store = RunWriter(
            expand_user_path(config.output), config.name or Path(info.source).name, cell.key
        )
        with store.hold_run_lock():
            arguments = {"pretrained": info.source, "device": str(model.device)}
            stored += store.write(cell, scored, arguments)
    study = assemble_study(stored)
    study.findings.extend(notes)
    raise_on_error(study.findings)
    return summarize(study, by=config.by)


def _check_model_and_tokenizer(model: Any, tokenizer: Any) -> None:
    is_module: bool = isinstance(model, torch.nn.Module)
    if not (is_module and hasattr(model, "get_output_embeddings")):
        fix = "Give a loaded transformers model."
        raise refusal("bad-option", f"the model is {excerpt(model)}", fix=fix)
    if model.config.is_encoder_decoder or model.get_output_embeddings() is None:
        raise refusal("model-invalid", f"{type(model).__name__} cannot continue a prefill")
    if not hasattr(tokenizer, "get_vocab"):
        fix = "Give a loaded tokenizer."
        raise refusal("bad-option", f"the tokenizer is {excerpt(tokenizer)}", fix=fix)


def _choose_arm(persona: Any, system: Any, conversation: Any) -> Arm:
    """Make the arm from a persona, a system prompt or a conversation. At most one may be given."""
    match persona or None, system, conversation:
        case (None, None | str(), None):
            return make_arm_for_system_prompt(system)
        case (str(), None, None):
            return make_persona_arm(persona)
        case (None, Mapping(), None) if len(system) == 1:
            ((name, text),) = system.items()
            if isinstance(name, str) and isinstance(text, str):
                return make_named_arm(name, text)
        case (None, None, {"messages": list()} | str() | Path() | [*_]):
            return read_conversation_arm(name_conversation(conversation), conversation)
        case (None, None, Mapping()) if len(conversation) == 1:
            ((name, source),) = conversation.items()
            return read_conversation_arm(str(name), source)
    given = {"persona": persona, "system": system, "conversation": conversation}
    message = " and ".join(f"{k}={excerpt(v)}" for k, v in given.items() if v is not None)
    fix = "Give just one: a persona's name, a system text or {name: text}, or a conversation."
    raise refusal("bad-option", message, fix=fix)


def _describe_loaded_model(
    model: Any, naming: NameAndTags, weights: Weights, autocast: object
) -> ModelInfo:
    source = make_source_from_name(getattr(model.config, "name_or_path", None))
    is_adapted = bool(getattr(model, "peft_config", None))
    spec = (
        ModelSpec(source, adapter_naming=naming) if is_adapted else ModelSpec(source, naming=naming)
    )
    return add_loaded_model_details(
        make_model_info(spec, (), weights, OWN_SCORER), model, autocast, torch.float32
    )
