"""The `titles:` of a study file, which replace labels in tables and figures but not in data."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from msm_ab_tools.core.findings import Finding, finding, join_first_few
from msm_ab_tools.runs.identity.names import ModelOrAdapterName, RunName
from msm_ab_tools.runs.run import Study


class DisplayTitles(NamedTuple):
    names: Mapping[str, str] = {}
    arms: Mapping[str, str] = {}
    batteries: Mapping[str, str] = {}
    """Display names of the batteries that have a title, or whose keyed pole is ambiguous."""
    arm_places: Mapping[str, int] = {}
    """Each arm's place in the order in which they are shown."""
    unused: Sequence[str] = ()
    """The keys of `titles` that name nothing in the study."""

    @staticmethod
    def from_study(study: Study) -> "DisplayTitles":
        """Match each key of `titles:` to a run, or else to an arm, or else to a battery.

        A prefix, as in `battery:NAME`, says which kind is meant.
        """
        known, unused = _collect_names_that_take_titles(study), dict(study.titles)

        def pop_run_arm_or_battery_titles(kind: str) -> dict[str, str]:
            keys = ((name, key) for name in known[kind] for key in (name, f"{kind}:{name}"))
            return {name: unused.pop(key) for name, key in keys if key in unused}

        runs, arms, batteries = map(pop_run_arm_or_battery_titles, known)
        return DisplayTitles(
            # Titles that match nothing are kept as run titles, since a command-line flag may later
            # make a group of seeds with that name.
            _disambiguate_equal_titles(unused | runs, known["run"]),
            _disambiguate_equal_titles(arms, known["arm"]),
            _label_batteries_with_ambiguous_poles(study)
            | _disambiguate_equal_titles(batteries, known["battery"]),
            {arm: place for place, arm in enumerate(study.arms)},
            list(unused),
        )

    def apply_to_run_name(self, name: RunName) -> RunName:
        """Put the study file's display titles into a run's name.

        A title for the whole name replaces all of it. A title for just the model, the adapter or a
        pattern such as seed{seed} replaces that part, and the run's tags are shown after it.
        """
        if title := self.names.get(str(name)):
            return RunName((ModelOrAdapterName(title, {}),), title, name.tags)
        parts = tuple(p._replace(text=self.names.get(p.text, p.text)) for p in name.parts)
        if parts == name.parts and (title := self.names.get(name.family)):
            return replace(
                name, parts=(*parts[:-1], ModelOrAdapterName(title, name.tags)), family=title
            )
        return replace(name, parts=parts)


def report_unused_titles(study: Study) -> Iterator[Finding]:
    if unknown := DisplayTitles.from_study(study).unused:
        yield finding(
            "input-skipped",
            f"no run, arm or battery is called {join_first_few(unknown)}",
            fix="Correct the key under `titles:`.",
        )


def _collect_names_that_take_titles(study: Study) -> dict[str, set[str]]:
    """The names that can be given a title: those of runs, of arms and of batteries."""
    runs = study.runs
    names = {name for run in runs for name in (run.name, run.name_parts.family)}
    names |= {part.text for run in runs for part in run.name_parts.parts}
    names |= {name for contrast in study.contrasts.values() for name in contrast.groups}
    batteries = {label for run in runs for label in run.results | run.answers}
    return {"run": names, "arm": {run.arm for run in runs}, "battery": batteries}


def _label_batteries_with_ambiguous_poles(study: Study) -> dict[str, str]:
    """The labels of the batteries that their keyed pole alone would not identify.

    These are probes, editions of one battery, and batteries that share a keyed pole.
    """
    batteries = {one.label: one.battery for run in study.runs for one in run.every_result}
    uses = Counter(pole for _, pole in {(one.name, one.keyed_pole) for one in batteries.values()})
    return {
        label: label
        for label, battery in batteries.items()
        if battery.kind == "probe" or label != battery.name or uses[battery.keyed_pole] > 1
    }


def _disambiguate_equal_titles(titles: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    """Where two names would be displayed alike, show each title as `title (name)`."""
    uses = Counter(titles.get(name, name) for name in {*names, *titles})
    return {name: text if uses[text] == 1 else f"{text} ({name})" for name, text in titles.items()}
