"""What tables, sentences and figures call the things in a row. Data formats keep the labels."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from msm_ab_tools.core.naming import Tag
from msm_ab_tools.runs.identity.names import Name


class RunTitle(NamedTuple):
    """A run, or a pool of seeds, under the titles that a study file gives."""

    name: Name
    arm: str
    arm_suffix: str
    """What follows the name in a label, such as "@Claude", "@Claude#2" or " / Daring"."""
    arm_place: int
    """The arm's place in the study's order of arms. The baseline arm has 0."""
    tags: Mapping[str, Tag]

    def label(self, without_tags: Collection[str] = ()) -> str:
        return self.name.without(without_tags) + self.arm_suffix


class Display(NamedTuple):
    """The display names of a level or a contrast."""

    battery: str
    """It is empty if the keyed pole's name says which battery is meant."""
    runs: Sequence[RunTitle]
    """A level has one. A contrast has each of its sides, with the reference after the run."""
    formula: str = ""
    """A contrast's weighted sum in words, if it is not one run minus another."""
    narrowed_to: str = ""
    """What `only`, `arms` and `where` kept of its family."""
    chosen_tags: Collection[str] = ()
    """The tags whose values `where` chose."""
