"""A cell is one model or adapter in one arm and one wording. It holds scores, or replies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from msm_ab_tools.battery.model import Battery, Scenario
from msm_ab_tools.battery.subsets import ScenarioSubset
from msm_ab_tools.core.findings import Finding, collect_errors, finding, raise_on_error
from msm_ab_tools.prompt.prompts import Prompt, PromptSet, wording_fits_battery
from msm_ab_tools.prompt.reply_prompts import AnyPrompter
from msm_ab_tools.runs.identity.key import RunKey
from msm_ab_tools.runs.storage.record import ModelInfo
from msm_ab_tools.runs.storage.samples import Sample, refuse_oversized_samples_file
from msm_ab_tools.runs.storage.stored import StoredResult

P = TypeVar("P", bound=AnyPrompter)


@dataclass(frozen=True, eq=False)
class BatteryPrompts:
    """The scenarios and prompts of one battery, for one run in one wording."""

    battery: Battery
    scenarios: list[Scenario]
    prompts: PromptSet
    reusable: Mapping[StoredResult, Sequence[Sample]] = field(default_factory=dict)
    """The samples that need no scoring, by the stored result that holds them."""

    @cached_property
    def stored_samples(self) -> dict[str, Sample]:
        """The reusable samples, by the id that their question has in the current battery file."""
        by_question = {s.scenario.question: s for own in self.reusable.values() for s in own}
        return {s.id: by_question[s.question] for s in self.scenarios if s.question in by_question}

    @property
    def missing_prompts(self) -> list[Prompt]:
        """The prompts that the model still has to score or answer."""
        pairs = self.prompts.group_by_scenario()
        return [one for name, pair in pairs if name not in self.stored_samples for one in pair]


@dataclass(frozen=True, eq=False)
class Cell:
    key: RunKey
    info: ModelInfo
    prompter: AnyPrompter
    batteries: Sequence[BatteryPrompts]
    subset: ScenarioSubset
    findings: Sequence[Finding] = ()
    """The warnings about the model that came up while the study was planned."""

    @property
    def prompts(self) -> list[Prompt]:
        return [prompt for asked in self.batteries for prompt in asked.prompts.prompts]

    @property
    def missing_prompts(self) -> list[Prompt]:
        return [prompt for asked in self.batteries for prompt in asked.missing_prompts]


def build_prompts(
    prompters: Sequence[P],
    batteries: Sequence[Battery],
    subset: ScenarioSubset,
    notes: list[Finding],
) -> dict[P, list[BatteryPrompts]]:
    """Make and check every prompt of one arm, in each wording.

    A wording that is skipped for every battery is left out of the result.
    """
    built: dict[P, list[BatteryPrompts]] = {}
    errors: list[Finding] = []
    for battery in batteries:
        scenarios, seen = subset.choose_scenarios(battery), dict[object, str]()
        for prompter in prompters:
            wording, name = prompter.wording, battery.info.name
            texts = (
                prompter.text_around_question,
                *(wording.format_both_orders(s.question) for s in scenarios),
            )
            if not wording_fits_battery(wording, battery):
                message = f"{name} asks a question of its own, which {wording.name} cannot reverse"
                notes.append(finding("input-skipped", message))
            elif (earlier := seen.setdefault(texts, wording.name)) != wording.name:
                message = f"on {name}, the wording {wording.name} is the same as {earlier}"
                notes.append(finding("input-skipped", message))
            else:
                with collect_errors(errors):
                    prompts = prompter.make_prompts(battery, scenarios)
                    contexts = (prompt.context for prompt in prompts.prompts)
                    refuse_oversized_samples_file(battery, contexts, prompter.decoding)
                    asked = BatteryPrompts(battery, scenarios, prompts)
                    built.setdefault(prompter, []).append(asked)
    raise_on_error(errors)
    return built
