"""The names that a study file gives readers, in tables and figures. Data keeps its labels."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from msm_ab_tools.core.findings import Finding, finding, listing
from msm_ab_tools.runs.identity.names import Name, PartName
from msm_ab_tools.runs.run import Run, Study


@dataclass(frozen=True)
class Titles:
    names: Mapping[str, str] = field(default_factory=dict)
    arms: Mapping[str, str] = field(default_factory=dict)
    batteries: Mapping[str, str] = field(default_factory=dict)
    arm_places: Mapping[str, int] = field(default_factory=dict)
    """Each arm's place in the order in which they are shown."""

    @staticmethod
    def of(study: Study) -> "Titles":
        names, arms, batteries = _titleable(study.runs)
        # Any other key may be the name of a group of seeds, which only a comparison knows.
        names |= study.titles.keys() - arms - batteries
        return Titles(
            _distinct(study.titles, names),
            _distinct(study.titles, arms),
            _distinct(study.titles, batteries),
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
    groups = {name for contrast in study.contrasts.values() for name in contrast.groups or ()}
    known = groups.union(*_titleable(study.runs))
    if unknown := [key for key in study.titles if key not in known]:
        yield finding(
            "input-skipped",
            f"no run, arm or battery is called {listing(unknown)}",
            fix="Correct the key under `titles:`.",
        )


def _titleable(runs: Sequence[Run]) -> tuple[set[str], set[str], set[str]]:
    """The names, the arms and the batteries that can be given a title."""
    names = {name for run in runs for name in (run.name, run.name_parts.family)}
    names |= {part.text for run in runs for part in run.name_parts.parts}
    return names, {run.arm for run in runs}, {b for run in runs for b in run.results | run.answers}


def _distinct(titles: Mapping[str, str], keys: Collection[str]) -> dict[str, str]:
    """The titles of these keys. Two things that would look the same keep their keys too."""
    uses = Counter(titles.get(key, key) for key in keys)
    return {
        key: title if uses[title] == 1 else f"{title} ({key})"
        for key, title in titles.items()
        if key in keys
    }
