"""The lm_eval task that scores a battery.

One document is one scenario. It makes four requests: both labels in both option orders.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import datasets
import numpy as np
import pyarrow
from lm_eval.api.task import ConfigurableTask

from msm_ab_tools.analysis.cautions import answers_by_position
from msm_ab_tools.battery.model import Battery, Scenario
from msm_ab_tools.battery.select import DEFAULT_SET, NamedSet, select_batteries
from msm_ab_tools.battery.subsets import FIRST
from msm_ab_tools.core.arm import Arm, make_arm_for_system_prompt
from msm_ab_tools.core.decoding import Decoding
from msm_ab_tools.core.findings import Finding, finding, format_findings, refusal
from msm_ab_tools.core.protocol import MIN_OPTION_MASS, score_scenario
from msm_ab_tools.core.redaction import redact
from msm_ab_tools.core.wording import PROTOCOL, Wording
from msm_ab_tools.harness.answering import (
    REQUEST_TYPE,
    LoglikelihoodScorer,
    Request,
    RequestHandler,
    is_msmab_scorer_requested,
    is_supported_by_msmab_scorer,
)
from msm_ab_tools.harness.arguments import refuse_secrets
from msm_ab_tools.harness.call import RunningEvaluation, find_running_evaluation
from msm_ab_tools.harness.exits import exiting_on_refusal, wrap_for_terminal
from msm_ab_tools.harness.model_kind import ModelKind
from msm_ab_tools.harness.model_under_test import describe_model_under_test
from msm_ab_tools.harness.records import make_record, make_run_key
from msm_ab_tools.harness.requests import add_checkpoint_generation_defaults
from msm_ab_tools.harness.served import refuse_remote_tokenizer
from msm_ab_tools.harness.served_checks import check_server_and_record_result, refuse_lora_on_sglang
from msm_ab_tools.io.arms import name_conversation, read_conversation_arm
from msm_ab_tools.io.wordings import find_wordings_by_name_or_path
from msm_ab_tools.prompt.encoder import Encoder
from msm_ab_tools.prompt.prompts import Prompt, PromptSet
from msm_ab_tools.runs.storage.audit import check_scoring_setup
from msm_ab_tools.runs.storage.record import METADATA_KEY, Record
from msm_ab_tools.runs.storage.samples import refuse_oversized_samples_file

logger = logging.getLogger("lm_eval.msm_ab")

NOT_MEASURED = " (not measured)"

_announced: "WeakKeyDictionary[Any, set[tuple[str, str]]]" = WeakKeyDictionary()


def doc_to_text(doc: dict[str, Any]) -> str:
    """Return the question for display only. The model is sent msm-ab's own rendered prompts."""
    return str(doc["question"])


def process_results(doc: dict[str, Any], results: Sequence[Any]) -> dict[str, float]:
    """Compute one scenario's metrics from the log-probabilities of its four requests.

    The task's YAML names this function, because otherwise the harness would look for the metrics on
    the Hugging Face hub.
    """
    with exiting_on_refusal():
        try:
            score = score_scenario([float(logprob) for logprob, _ in results])
        except ValueError as error:
            raise refusal("sample-logprob", f"{doc['source_pair_id']}: {error}") from None
    return {
        "p_keyed": score.p_keyed,
        "position_bias": score.position_bias,
        "option_mass": score.mass,
        "option_mass_min": score.min_option_mass,
    }


class BatteryTask(ConfigurableTask):  # type: ignore[misc]
    def __init__(self, config: dict[str, Any]) -> None:
        config = {key: value for key, value in config.items() if key != "class"}
        self._name = config["task"]
        self._metadata = dict(config["metadata"])
        self._record: Record | None = None
        self._prompts: dict[str, list[Prompt]] = {}
        self._survives_swap: dict[str, bool] = {}
        self._lm: Any = None
        self._own_scorer: LoglikelihoodScorer | None = None
        self._kind = ModelKind.OTHER
        self._encoder: Encoder | None = None
        with exiting_on_refusal():
            self.battery = self._load_battery(self._metadata.get("msm_ab_battery"))
        info = self.battery.info
        config["task_alias"] = f"{info.keyed_pole} over {info.other_pole} [{info.edition}]"
        # The harness copies the metadata into the results file as JSON, so only strings and numbers
        # are kept.
        plain = {k: v for k, v in self._metadata.items() if isinstance(v, str | int | float)}
        super().__init__(config=config | {"metadata": redact(plain)})

    def _load_battery(self, name: str | None) -> Battery:
        source = self._metadata.get("batteries")
        if name is not None:
            if fixed_set := self._metadata.get("msm_ab_set"):
                return select_batteries(NamedSet(fixed_set), [name])[0]
            return select_batteries(str(source) if source else DEFAULT_SET, [name])[0]
        batteries = select_batteries(str(source)) if source else []
        if len(batteries) != 1:
            message = f"{self._name} scores one file, and was given {len(batteries)}"
            fix = """Add --metadata '{"batteries": "FILE"}', or use `msmab run --batteries DIR`."""
            raise refusal("bad-option", message, source, fix=fix)
        return batteries[0]

    def download(self, *_: Any, **__: Any) -> None:
        has_fields = any(item.fields for item in self.battery.scenarios)
        docs = [
            {"source_pair_id": item.id, "category": item.category, "question": item.question.text}
            | ({"fields": list(map(list, item.fields))} if has_fields else {})
            for item in self.battery.scenarios
        ]
        # The battery's hash is given as the data set's `fingerprint` (its cache key). Otherwise the
        # `datasets` library pickles the table to compute one, which fails in some installations.
        table = pyarrow.Table.from_pylist(docs)
        self.dataset = {"test": datasets.Dataset(table, fingerprint=self.battery.info.sha256)}

    def fewshot_docs(self) -> None:
        return None

    def override_metric(self, metric_name: str) -> None:
        """Do nothing, so that the task keeps its own metrics under `--predict_only`.

        With that flag the harness calls this method to swap in a dummy metric, which would fail on
        the four scores of a scenario.
        """

    def build_all_requests(
        self,
        *,
        limit: int | None = None,
        samples: list[int] | None = None,
        rank: int = 0,
        world_size: int = 1,
        system_instruction: str | None = None,
        chat_template: Any = None,
        **_: Any,
    ) -> None:
        """Build and check every prompt, then make the requests that the harness sends to the model.

        This replaces the harness's method, which would add few-shot examples and could reuse cached
        prompts after a battery has been edited.
        """
        asked = {
            doc["source_pair_id"] for _, doc in self.doc_iterator(limit=limit, samples=samples)
        }
        scenarios = [item for item in self.battery.scenarios if item.id in asked]
        with exiting_on_refusal():
            self._record, prompts = self._build_record_and_prompts(
                scenarios, system_instruction, chat_template
            )
        self._prompts, request_handler = (
            dict(prompts.group_by_scenario()),
            self._choose_request_handler(),
        )
        docs = self.doc_iterator(rank=rank, limit=limit, samples=samples, world_size=world_size)
        self._instances = [
            Request(
                REQUEST_TYPE,
                doc,
                arguments,
                index,
                (self.config.task, doc_id, 1),
                prompt=prompt,
                request_handler=request_handler,
            )
            for doc_id, doc in docs
            for index, (prompt, arguments) in enumerate(
                self._list_requests_for_scenario(doc["source_pair_id"])
            )
        ]

    def _build_record_and_prompts(
        self, scenarios: list[Scenario], system: str | None, chat_template: Any
    ) -> tuple[Record, PromptSet]:
        evaluation = find_running_evaluation(chat_template)
        self._lm, self._kind = evaluation.lm, evaluation.model_kind
        refuse_lora_on_sglang(evaluation)
        if evaluation.model_kind.is_api:
            refuse_secrets(evaluation.model_args)
            if evaluation.model_kind is ModelKind.COMPLETION_API:
                refuse_remote_tokenizer(evaluation.lm)
        arm, wording, decoding = (
            self._build_arm(system),
            self._load_wording_named_in_metadata(),
            self._choose_generation_settings(evaluation),
        )
        # msm-ab's own text generation does not support extra `--gen_kwargs` such as top_p. If any
        # are given, the harness generates the replies.
        needs_harness = decoding is not None and bool(decoding.other)
        if (
            is_msmab_scorer_requested(self._metadata)
            and is_supported_by_msmab_scorer(evaluation.lm)
            and not needs_harness
        ):
            self._kind = ModelKind.OWN_SCORER
        elif decoding and evaluation.model_kind is ModelKind.HF:
            decoding = add_checkpoint_generation_defaults(decoding, evaluation.lm)
        model = describe_model_under_test(
            evaluation, self._metadata, self._kind is ModelKind.OWN_SCORER
        )
        prompter = model.make_prompter(arm, wording, decoding)
        prompts = prompter.make_prompts(self.battery, scenarios)
        refuse_oversized_samples_file(
            self.battery, (prompt.context for prompt in prompts.prompts), decoding
        )
        model.check_backend_tokenisation(prompts, evaluation.lm)
        model.refuse_prompts_that_rescale_rope(prompts, evaluation.lm, decoding)
        if evaluation.model_kind.scores_on_a_server and not decoding:
            model = check_server_and_record_result(model, evaluation, prompts.prompts[0])
        self._encoder, self._own_scorer, info = model.encoder, model.own_scorer, model.info
        key = make_run_key(model.weights, info, info.dtype, model.arguments, prompter)
        subset = FIRST if scenarios == self.battery.scenarios[: len(scenarios)] else None
        record = make_record(self.battery, info, key, prompter, prompts, subset, model.findings)
        about_setup = (
            item for item in check_scoring_setup(record, scenarios) if not item.is_routine
        )
        self._log_new_findings([*record.findings, *about_setup])
        return record, prompts

    def _build_arm(self, system_prompt: str | None) -> Arm:
        name, source = self._metadata.get("arm_name"), self._metadata.get("conversation")
        name = None if name is None else str(name)
        if source is None:
            return make_arm_for_system_prompt(system_prompt, name)
        arm = read_conversation_arm(name or name_conversation(source), source)
        if not arm.turns:
            fix = "Give a system prompt alone with --system_instruction."
            raise refusal("bad-option", "the conversation has no turns", fix=fix)
        if system_prompt and arm.system:
            message = "the conversation has a system message, and --system_instruction another"
            raise refusal("bad-option", message, fix="Give only one of them.")
        return replace(arm, system=system_prompt or arm.system)

    def _choose_generation_settings(self, evaluation: RunningEvaluation) -> Decoding | None:
        """Return None, since this task generates no text. Refuse a model that only gives text."""
        if evaluation.model_kind in (ModelKind.CHAT_API, ModelKind.TEXT_ONLY):
            name = type(evaluation.lm).__name__
            message = f"{self._name} needs log-probabilities, and {name} only writes text"
            raise refusal("backend-cannot-score", message)
        return None

    def _load_wording_named_in_metadata(self) -> Wording:
        choice = str(self._metadata.get("wording") or PROTOCOL.name)
        wordings = find_wordings_by_name_or_path(choice)
        if len(wordings) > 1:
            fix = "Name one, or a file that holds one. `msmab run --wordings` scores several."
            raise refusal("bad-option", f"{choice} stands for {len(wordings)} wordings", fix=fix)
        return wordings[0]

    @property
    def _wording(self) -> Wording:
        return self._record.key.wording if self._record else PROTOCOL

    def _list_requests_for_scenario(self, scenario: str) -> list[tuple[Prompt, tuple[Any, Any]]]:
        """Return one scenario's four requests, each as its Prompt and its (text, label) pair."""
        prompts, labels = self._prompts[scenario], self._wording.labels
        return [(prompt, (prompt.context, label)) for prompt in prompts for label in labels]

    def _choose_request_handler(self) -> RequestHandler:
        # There is no model when the harness only prints the prompts. Nothing is scored then, so any
        # function will do, and `list` is returned.
        return getattr(self._own_scorer or self._lm, "loglikelihood", list)

    def _get_prompt_texts(self, doc: dict[str, Any]) -> list[str]:
        return [prompt.context for prompt in self._prompts.get(doc["source_pair_id"], ())]

    def process_results(self, doc: dict[str, Any], results: Sequence[Any]) -> dict[str, float]:
        likeliest = getattr(self._own_scorer or self._lm, "likeliest_tokens", {})
        contexts = self._get_prompt_texts(doc)
        if contexts and all(context in likeliest for context in contexts):
            # The harness writes `doc` to the samples file after this call, so putting the likeliest
            # next tokens into it stores them.
            doc["likeliest"] = [likeliest[context] for context in contexts]
        preferences = self._wording.reorder_as_preferences(results)
        metrics: dict[str, float] = super().process_results(doc, preferences)
        score = score_scenario([float(logprob) for logprob, _ in preferences])
        self._survives_swap[doc["source_pair_id"]] = score.survives_swap
        if metrics["option_mass_min"] < MIN_OPTION_MASS:
            self._log_new_findings(
                [finding("low-mass", f"an option mass is under {MIN_OPTION_MASS}")]
            )
        return metrics

    def dump_config(self) -> dict[str, Any]:
        config: dict[str, Any] = super().dump_config()
        survivals = np.array(list(self._survives_swap.values()))
        if survivals.size and answers_by_position(survivals):
            # The model chose by position, so "(not measured)" is added to the task's name in the
            # results table. This can be done here because the harness calls `dump_config` after
            # scoring.
            config["task_alias"] += NOT_MEASURED
        if self._record is not None:
            record = self._record
            if self._own_scorer:
                # The record was made before scoring, so the batching strategy that was used and any
                # warnings from scoring are added to it now.
                generated_text = record.key.decoding is not None
                model, found = self._own_scorer.backend.complete_model_info(
                    record.model, generated_text
                )
                self._log_new_findings(found)
                record = replace(record, model=model, findings=[*record.findings, *found])
            config["metadata"][METADATA_KEY] = record.to_json()
        return config

    def _log_new_findings(self, findings: Sequence[Finding]) -> None:
        """Log each kind of finding once for a model, however many batteries raise it."""
        said = _announced.setdefault(self._lm or self, set())
        if new := [item for item in findings if (item.code, item.fix) not in said]:
            said.update((item.code, item.fix) for item in new)
            logger.warning("msm-ab:\n%s", wrap_for_terminal(format_findings(new)))
