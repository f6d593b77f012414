"""The names that a study file gives readers, in tables and figures. Data keeps its labels."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

from msm_ab_tools.core.findings import Finding, finding, listing
from msm_ab_tools.runs.identity.names import Name, PartName
from msm_ab_tools.runs.run import Study


@dataclass(frozen=True)
class Titles:
    names: Mapping[str, str] = field(default_factory=dict)
    arms: Mapping[str, str] = field(default_factory=dict)
    batteries: Mapping[str, str] = field(default_factory=dict)
    arm_places: Mapping[str, int] = field(default_factory=dict)
    """Each arm's place in the order in which they are shown."""

    @staticmethod
    def of(study: Study) -> "Titles":
        targets = _find_targets(study)
        titles: dict[str, dict[str, str]] = defaultdict(dict)
        for key, title in study.titles.items():
            # Any other key may be the name of a group of seeds that a flag makes.
            kind, name = targets.get(key, ("run", key))
            titles[kind][name] = title
        names, arms, batteries = (
            _keep_distinct(titles[kind], known) for kind, known in _list_names(study).items()
        )
        return Titles(
            names,
            arms,
            batteries,
            {arm: place for place, arm in enumerate(study.arms)},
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
    targets = _find_targets(study)
    if unknown := [key for key in study.titles if key not in targets]:
        yield finding(
            "input-skipped",
            f"no run, arm or battery is called {listing(unknown)}",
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


def _find_targets(study: Study) -> dict[str, tuple[str, str]]:
    """The kind and the name that each possible key of `titles` stands for.

    A key titles one thing: a run, or else an arm, or else a battery. `battery:NAME` says which.
    """
    return {
        key: (kind, name)
        for kind, names in reversed(_list_names(study).items())
        for name in names
        for key in (name, f"{kind}:{name}")
    }


def _keep_distinct(titles: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    """Two things that would look the same keep their names beside their titles."""
    uses = Counter(titles.get(name, name) for name in {*names, *titles})
    return {name: text if uses[text] == 1 else f"{text} ({name})" for name, text in titles.items()}
