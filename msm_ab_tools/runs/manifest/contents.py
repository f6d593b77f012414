"""What a study lists: its models, adapters, arms, wordings and batteries."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BeforeValidator, ValidateAs

from msm_ab_tools.battery.model import BatteryInfo
from msm_ab_tools.battery.select import select_batteries
from msm_ab_tools.core.arm import study_arms
from msm_ab_tools.core.decoding import Decoding
from msm_ab_tools.core.findings import MsmAbError
from msm_ab_tools.core.wording import Wording
from msm_ab_tools.runs.manifest.study_file import ARM_SECTIONS, Entry, StudyFile

NOT_AT_HAND = "not at hand"
"""Stands for the hash of an arm whose file is missing, as on a laptop that has only the runs."""
# JSON holds this mapping as a list of pairs.
_ScenarioIds = Annotated[
    Mapping[BatteryInfo, Sequence[str]], ValidateAs(list[tuple[BatteryInfo, list[str]]], dict)
]


@dataclass(frozen=True)
class Contents:
    """The wordings or the batteries are None where their files are not at hand."""

    models: Sequence[Entry]
    adapters: Sequence[Entry]
    references: Sequence[Entry]
    arms: Annotated[Mapping[str, str | None], BeforeValidator(dict)]
    """The hash of each arm's messages, by its name."""
    wordings: Sequence[Wording] | None
    batteries: _ScenarioIds | None
    """The ids of the scenarios that are asked of each."""
    trial: str | None
    """How those scenarios were chosen, if they are not all."""
    decoding: Decoding | None

    def to_json(self) -> dict[str, Any]:
        batteries = self.batteries and list(self.batteries.items())
        return {**vars(self), "arms": list(self.arms.items()), "batteries": batteries}

    def stacks(self) -> list[tuple[Entry, ...]]:
        """Each model alone and under each of its adapters, and each reference."""
        adapted = [(m, a) for m in self.models for a in self.adapters if a.goes_on(m)]
        return [*((entry,) for entry in (*self.models, *self.references)), *adapted]


def contents_of(file: StudyFile) -> Contents:
    """What the file lists today."""
    with file.yaml.at("personas"):
        arms = {arm.name: arm.digest for arm in study_arms(file.config.personas)}
    for section in ARM_SECTIONS:
        for name in getattr(file.config, section):
            arms[name] = NOT_AT_HAND
            with _passing_over_missing_files():
                arms[name] = file.arm(section, name).digest
    wordings, batteries, subset = None, None, file.subset()
    with _passing_over_missing_files():
        wordings = file.wordings()
    # The published batteries are left out, so that reading results never waits for a download.
    if "published" not in (sources := file.battery_sources()):
        with _passing_over_missing_files(), file.yaml.at("only"):
            chosen = select_batteries(sources, file.config.only)
            batteries = {one.info: [item.id for item in subset.of(one)] for one in chosen}
    with file.yaml.at("generate"):
        decoding = file.config.make_decoding() if file.config.generate else None
    models, adapters, references = (
        [entry for entry, _, _ in file.entries(section)]
        for section in ("models", "adapters", "references")
    )
    return Contents(models, adapters, references, arms, wordings, batteries, subset.kind, decoding)


@contextmanager
def _passing_over_missing_files() -> Iterator[None]:
    try:
        yield
    except MsmAbError as error:
        if any(item.code != "path-missing" for item in error.findings):
            raise
