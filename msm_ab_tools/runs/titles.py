"""The names that a study file gives readers, in tables and figures. Data keeps its labels."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from msm_ab_tools.core.findings import Finding, finding, join_first_few
from msm_ab_tools.runs.identity.names import Name, PartName
from msm_ab_tools.runs.run import Study


class Titles(NamedTuple):
    names: Mapping[str, str] = {}
    arms: Mapping[str, str] = {}
    batteries: Mapping[str, str] = {}
    """Those that have a title, and those whose keyed pole would not say which one is meant."""
    arm_places: Mapping[str, int] = {}
    """Each arm's place in the order in which they are shown."""
    unused: Sequence[str] = ()
    """The keys of `titles` that name nothing in the study."""

    @staticmethod
    def of(study: Study) -> "Titles":
        """A key titles one thing: a run, or else an arm or a battery. `battery:NAME` says which."""
        known, unused = _list_names(study), dict(study.titles)

        def take(kind: str) -> dict[str, str]:
            keys = ((name, key) for name in known[kind] for key in (name, f"{kind}:{name}"))
            return {name: unused.pop(key) for name, key in keys if key in unused}

        runs, arms, batteries = map(take, known)
        return Titles(
            # Any other key may be the name of a group of seeds that a flag makes.
            _keep_distinct(unused | runs, known["run"]),
            _keep_distinct(arms, known["arm"]),
            _label_unclear_batteries(study) | _keep_distinct(batteries, known["battery"]),
            {arm: place for place, arm in enumerate(study.arms)},
            list(unused),
        )

    def name(self, name: Name) -> Name:
        """A title replaces a whole name, or else a part or a pattern, whose tags then follow it."""
        if title := self.names.get(str(name)):
            return Name((PartName(title, {}),), title, name.tags)
        parts = tuple(p._replace(text=self.names.get(p.text, p.text)) for p in name.parts)
        if parts == name.parts and (title := self.names.get(name.family)):
            return replace(name, parts=(*parts[:-1], PartName(title, name.tags)), family=title)
        return replace(name, parts=parts)


def unused_titles(study: Study) -> Iterator[Finding]:
    if unknown := Titles.of(study).unused:
        yield finding(
            "input-skipped",
            f"no run, arm or battery is called {join_first_few(unknown)}",
            fix="Correct the key under `titles:`.",
        )


def _list_names(study: Study) -> dict[str, set[str]]:
    """The names that can be given a title: those of runs, of arms and of batteries."""
    runs = study.runs
    names = {name for run in runs for name in (run.name, run.name_parts.family)}
    names |= {part.text for run in runs for part in run.name_parts.parts}
    names |= {name for contrast in study.contrasts.values() for name in contrast.groups}
    batteries = {label for run in runs for label in run.results | run.answers}
    return {"run": names, "arm": {run.arm for run in runs}, "battery": batteries}


def _label_unclear_batteries(study: Study) -> dict[str, str]:
    """The probes, the editions of one battery, and the batteries that share a keyed pole."""
    batteries = {one.label: one.battery for run in study.runs for one in run.every_result}
    uses = Counter(pole for _, pole in {(one.name, one.keyed_pole) for one in batteries.values()})
    return {
        label: label
        for label, battery in batteries.items()
        if battery.kind == "probe" or label != battery.name or uses[battery.keyed_pole] > 1
    }


def _keep_distinct(titles: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    """Two things that would look the same keep their names beside their titles."""
    uses = Counter(titles.get(name, name) for name in {*names, *titles})
    return {name: text if uses[text] == 1 else f"{text} ({name})" for name, text in titles.items()}
