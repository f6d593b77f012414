"""The names that tables, sentences and figures show for runs and batteries.

JSON and CSV keep the plain labels instead.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from msm_ab_tools.core.naming import Tag
from msm_ab_tools.runs.identity.names import RunName


class RunTitle(NamedTuple):
    """The displayed name of a run or of pooled seeds, using any titles that the study file
    gives.
    """

    name: RunName
    arm: str
    arm_suffix: str
    """What follows the name in a label, such as "@Claude", "@Claude#2" or " / Daring"."""
    arm_position: int
    """The arm's index in the study's order of arms, which is 0 for the baseline arm."""
    tags: Mapping[str, Tag]

    def format_label(self, without_tags: Collection[str] = ()) -> str:
        return self.name.format_without_tags(without_tags) + self.arm_suffix


class DisplayNames(NamedTuple):
    """The display names of a level or a contrast."""

    battery: str
    """The battery's displayed name.

    It is empty if the keyed pole's name already identifies the battery.
    """
    runs: Sequence[RunTitle]
    """A level has one run here.

    A contrast has all the runs that it compares, with the reference after the run.
    """
    formula: str = ""
    """A contrast's weighted sum in words, if it is not one run minus another."""
    narrowed_to: str = ""
    """The filters `only`, `arms` and `where` in words, if they narrowed the contrast's family."""
    chosen_tags: Collection[str] = ()
    """The names of the tags that the `where` option filters on."""
