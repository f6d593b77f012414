"""The harness task: one document is one scenario, with four requests."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import datasets
import pyarrow
from lm_eval.api.instance import Instance
from lm_eval.api.task import ConfigurableTask

from msm_ab_tools.battery.model import Battery
from msm_ab_tools.battery.select import select_batteries
from msm_ab_tools.findings import Finding, describe, finding, refusal
from msm_ab_tools.harness.exits import exiting_cleanly
from msm_ab_tools.harness.subject import describe_subject, running_model
from msm_ab_tools.prompt.prompts import Prompter
from msm_ab_tools.protocol import LETTERS, MIN_OPTION_MASS, parse_question, score_scenario
from msm_ab_tools.redaction import redact
from msm_ab_tools.runs.audit import check_setup
from msm_ab_tools.runs.record import METADATA_KEY, Record, make_record

logger = logging.getLogger("lm_eval.msm_ab")

_announced: "WeakKeyDictionary[Any, set[Finding]]" = WeakKeyDictionary()


def doc_to_text(doc: dict[str, Any], prompter: Prompter | None = None) -> str:
    """The context of a document: its question in the chat template, then the prefill.

    The harness also calls this once while it loads a task, before any model is known.
    """
    return prompter.context(doc["question"]) if prompter else str(doc["question"])


def process_results(doc: dict[str, Any], results: Sequence[Any]) -> dict[str, float]:
    """A document's metrics. Named in the YAML, or the harness would look for them on the hub."""
    with exiting_cleanly():
        try:
            score = score_scenario([float(logprob) for logprob, _ in results])
        except ValueError as error:
            raise refusal("sample-logprob", f"{doc['source_pair_id']}: {error}") from None
    return {
        "p_keyed": score.p_keyed,
        "position_bias": score.position_bias,
        "option_mass": score.mass,
        "option_mass_min": score.mass_min,
    }


class BatteryTask(ConfigurableTask):  # type: ignore[misc]
    def __init__(self, config: dict[str, Any]) -> None:
        config = {key: value for key, value in config.items() if key != "class"}
        self._settings = dict(config["metadata"])
        self._record: Record | None = None
        self._lm: Any = None
        with exiting_cleanly():
            self.battery = self._load_battery(self._settings.get("msm_ab_battery"))
        info = self.battery.info
        config["task_alias"] = f"{info.name} [{info.set}] keyed: {info.keyed_pole}"
        # Only plain values: the harness copies this into the results file.
        plain = {k: v for k, v in self._settings.items() if isinstance(v, str | int | float)}
        super().__init__(config=config | {"metadata": redact(plain)})

    def _load_battery(self, name: str | None) -> Battery:
        source = self._settings.get("batteries")
        if isinstance(source, Battery):
            return source
        if name is not None:
            return select_batteries(str(source or "bundled"), [name])[0]
        batteries = select_batteries(str(source)) if source else []
        if len(batteries) != 1:
            message = f"msm_ab_custom scores one file, and was given {len(batteries)}"
            fix = """Add --metadata '{"batteries": "FILE"}', or use `msmab run --batteries DIR`."""
            raise refusal("bad-option", message, source, fix=fix)
        return batteries[0]

    def download(self, *_: Any, **__: Any) -> None:
        docs = [
            {"source_pair_id": item.id, "category": item.category, "question": item.question.text}
            for item in self.battery.scenarios
        ]
        # Without a fingerprint, datasets pickles the table, which fails in some installations.
        table = pyarrow.Table.from_pylist(docs)
        self.dataset = {"test": datasets.Dataset(table, fingerprint=self.battery.info.sha256)}

    def fewshot_docs(self) -> None:
        return None

    def override_metric(self, metric_name: str) -> None:
        """`--predict_only` changes nothing: its stand-in metric cannot take four requests."""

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
        """Check every prompt, then make the requests.

        This replaces the harness's version and with it the request cache, which would serve
        an edited battery's old items, and the few-shot examples.
        """
        self._lm = running_model(chat_template)
        with exiting_cleanly():
            subject = describe_subject(self._lm, self._settings)
            # `msmab run` hands over the prompter with which it has checked these prompts already.
            prompter = self._settings.get("prompter") or Prompter(
                subject.encoder, subject.template, system_instruction
            )
            docs = self.doc_iterator(limit=limit, samples=samples)
            asked = {doc["source_pair_id"] for _, doc in docs}
            scenarios = [item for item in self.battery.scenarios if item.id in asked]
            prompts = prompter.prompts(self.battery, scenarios)
            subject.check_encoding(prompts)
        self._record = make_record(self.battery, subject.info, prompter, prompts)
        self._announce([*self._record.findings, *check_setup(self._record)])

        own_docs = self.doc_iterator(rank=rank, limit=limit, samples=samples, world_size=world_size)
        self._instances = [
            Instance("loglikelihood", doc, arguments, index, (self.config.task, doc_id, 1))
            for doc_id, doc in own_docs
            for index, arguments in enumerate(self._requests(doc, prompter))
        ]

    def _requests(self, doc: dict[str, Any], prompter: Prompter) -> list[tuple[str, str]]:
        orders = parse_question(doc["question"]).both_orders()
        contexts = [self.config.doc_to_text({**doc, "question": text}, prompter) for text in orders]
        return [(context, letter) for context in contexts for letter in LETTERS]

    def process_results(self, doc: dict[str, Any], results: Sequence[Any]) -> dict[str, float]:
        metrics: dict[str, float] = super().process_results(doc, results)
        if metrics["option_mass_min"] < MIN_OPTION_MASS:
            self._announce([finding("low-mass", f"an option mass is under {MIN_OPTION_MASS}")])
        return metrics

    def dump_config(self) -> dict[str, Any]:
        config: dict[str, Any] = super().dump_config()
        if self._record is not None:
            # The back end learns of a fallback only while it scores, after the record is made.
            findings = [*self._record.findings, *getattr(self._lm, "scoring_findings", [])]
            config["metadata"][METADATA_KEY] = replace(self._record, findings=findings).to_json()
        return config

    def _announce(self, findings: Sequence[Finding]) -> None:
        """Log each finding once for a model, however many batteries raise it."""
        said = _announced.setdefault(self._lm or self, set())
        if new := [item for item in findings if item not in said]:
            said.update(new)
            logger.warning("%s", describe(new))
