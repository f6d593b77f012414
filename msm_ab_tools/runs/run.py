"""The `Run` and `Study` classes, which hold results after they are loaded and checked."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from msm_ab_tools.core.analysis_options import ContrastSpec
from msm_ab_tools.core.findings import Finding
from msm_ab_tools.core.naming import Tag
from msm_ab_tools.core.protocol import BASELINE_ARM
from msm_ab_tools.core.tabular import TabularResult
from msm_ab_tools.runs.identity.key import RunKey
from msm_ab_tools.runs.identity.names import RunName
from msm_ab_tools.runs.storage.record import Record
from msm_ab_tools.runs.storage.stored import StoredResult

if TYPE_CHECKING:
    from msm_ab_tools.runs.battery_result import BatteryResult

_ABOUT_SOURCES = (
    "study-unscored",
    "study-flags",
    "run-stale",
    "checkpoint-deleted",
    "exclude-unused",
    "run-set-aside",
    "runs-excluded",
    "item-quality",
)


@dataclass(eq=False, repr=False)
class Run:
    """One model or adapter in one arm.

    Attributes:
        label: `name@arm`, which no other run of its study has.
        name_parts: what its name is made of.
        model: the base model's name.
        adapter: the adapter's name, if there is one.
        arm: the arm's name.
        results: its scores, by battery. A chat API has none.
        answers: its written answers, by battery.
        is_given_first: whether it is in the first of several paths or results.
    """

    label: str
    name_parts: RunName
    model: str
    adapter: str | None
    arm: str
    results: dict[str, "BatteryResult"]
    answers: dict[str, "BatteryResult"]
    is_given_first: bool = False

    def __repr__(self) -> str:
        return f"<Run {self.label}>"

    @property
    def name(self) -> str:
        """The run's label without the arm, such as `curve[seed=1]` for `curve[seed=1]@baseline`."""
        return str(self.name_parts)

    @property
    def tags(self) -> Mapping[str, Tag]:
        """The tags of the model and of the adapter."""
        return self.name_parts.tags

    @property
    def family(self) -> str:
        """The name that this run shares with its other seeds and checkpoints, such as `curve`."""
        return self.name_parts.append_settings_in_brackets(self.name_parts.family)

    @property
    def every_result(self) -> list["BatteryResult"]:
        """The run's results for every battery and wording: scores, and then written answers."""
        batteries = (*self.results.values(), *self.answers.values())
        return [one for result in batteries for one in result.results_in_every_wording]

    @property
    def paths(self) -> list[Path]:
        """The results files that this run was read from. A run that is only in memory has none."""
        return sorted(filter(None, {result.stored.path for result in self.every_result}))

    @property
    def record(self) -> Record:
        """The record of the run's first result. All its records agree on model and arm."""
        return self.every_result[0].record

    @property
    def is_peer(self) -> bool:
        """True for one of the runs that ship with the package."""
        return self.every_result[0].stored.is_peer

    @property
    def key(self) -> RunKey:
        return self.record.key.in_any_wording


@dataclass
class RunRow:
    """One row of the table that lists a study's runs."""

    run: str
    model: str
    adapter: str | None
    arm: str
    family: str
    tags: dict[str, Tag]
    batteries: list[str]
    wordings: list[str]
    marks: list[str]

    main_columns = ("run", "model", "adapter", "arm", "batteries", "wordings")


@dataclass(frozen=True, repr=False)
class Study(TabularResult):
    """Audited runs. `to_frame()` lists them as a DataFrame.

    Attributes:
        runs: base models before their adapters, and the baseline arm first.
        findings: everything that their audit found.
        sources: the paths as they were given.
        contrasts: those that a study file declares, by name.
        stored: what the runs were made from, so that studies can be joined.
        titles: what a study file calls runs, arms and batteries in tables and figures.
        listed_arms: the arms that a study file lists, in its order.
        title, question: what a study file calls the study, and what it says the study asks.
        excluded: the tags by which a study file leaves out runs, such as `seed=3`.
        first_ids: the ids of the results in the first of several paths, which are the reference.
    """

    runs: list[Run]
    findings: list[Finding]
    sources: Sequence[Path] = ()
    contrasts: Mapping[str, ContrastSpec] = field(default_factory=dict)
    stored: Sequence[StoredResult] = ()
    titles: Mapping[str, str] = field(default_factory=dict)
    listed_arms: Sequence[str] = ()
    title: str | None = None
    question: str | None = None
    excluded: Sequence[str] = ()
    first_ids: Collection[str] = ()

    @property
    def arms(self) -> list[str]:
        """The arms' names: the baseline, then the study file's, then the rest by date scored."""

        def find_first_scoring_date(run: Run) -> float:
            return min(result.stored.date for result in run.every_result)

        scored = [run.arm for run in sorted(self.runs, key=find_first_scoring_date)]
        in_order = dict.fromkeys([BASELINE_ARM, *self.listed_arms, *scored])
        return [arm for arm in in_order if arm in scored]

    @property
    def findings_about_input_files(self) -> list[Finding]:
        """The findings about the study's files, such as a model that changed after it was scored.

        Auditing the scores again would not give these, so they must be carried along. A study that
        has no runs yet, such as an export that was just read, has no other findings.
        """
        return [item for item in self.findings if item.code in _ABOUT_SOURCES or not self.runs]

    @property
    def rows(self) -> list[RunRow]:
        return [
            RunRow(
                run.label,
                run.model,
                run.adapter,
                run.arm,
                run.family,
                dict(run.tags),
                batteries=list(run.results | run.answers),
                wordings=sorted({result.wording_name.label for result in run.every_result}),
                marks=sorted(
                    {
                        mark
                        for result in run.every_result
                        for mark in result.finding_codes_shown_with_scores
                    }
                ),
            )
            for run in self.runs
        ]
