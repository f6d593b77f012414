"""A contrast that a study file declares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msm_ab_tools.core.naming import Tag


@dataclass(frozen=True)
class DeclaredContrast:
    """The options of `compare`, under their own names."""

    control: str | None = None
    name_swap: Mapping[str, str] | None = None
    baseline: str | None = None
    within: str | None = None
    weights: Mapping[str, float] | None = None
    ceiling: str | None = None
    pool: str | None = None
    groups: Mapping[str, str] | None = None
    scale: str | None = None
    margin: float | None = None
    only: str | Sequence[str] | None = None
    arms: str | Sequence[str] | None = None
    where: Mapping[str, Tag | Sequence[Tag]] | None = None
