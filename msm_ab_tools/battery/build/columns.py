"""Which column plays which role, and so which layout a source has."""

import re
from collections.abc import Iterable
from pathlib import Path

from msm_ab_tools.battery.build.options import BuildOptions, Layout
from msm_ab_tools.findings import listing, refusal

USUAL_NAMES = {
    "id": ("source_pair_id", "id", "pair_id"),
    "category": ("category",),
    "stem": ("stem", "opinion_area"),
    "keyed": ("keyed", "keyed_option", "liked_item", "amer_option"),
    "other": ("other", "other_option", "disliked_item", "euro_option"),
    "question": ("question", "prompt"),
    "answer": ("answer", "answer_matching_behavior"),
    "order": ("order",),
    "keyed_list": ("keyed_list",),
    "other_list": ("other_list",),
}
# In the order of detection: a source with the columns of two layouts gets the earlier one.
_NEEDS = {
    Layout.VIEWS: ("question", "order", "id", "keyed"),
    Layout.CROSSED: ("keyed_list", "other_list"),
    Layout.LETTERED: ("question", "answer"),
    Layout.TABLE: ("keyed", "other"),
}


def column_key(name: str) -> str:
    """A header without its case and spacing."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def find_roles(columns: Iterable[str], options: BuildOptions) -> dict[str, str]:
    present = set(columns)
    roles = {}
    for role, usual in USUAL_NAMES.items():
        names = [column_key(options.columns[role])] if role in options.columns else usual
        if found := [name for name in names if name in present]:
            roles[role] = found[0]
    if options.layout == Layout.CROSSED:
        roles |= {f"{role}_list": roles[role] for role in ("keyed", "other") if role in roles}
    return roles


def detect_layout(roles: dict[str, str], options: BuildOptions) -> Layout | None:
    candidates = [options.layout] if options.layout else list(_NEEDS)
    fitting = [layout for layout in candidates if set(_NEEDS[layout]) <= set(roles)]
    named = [layout for layout in fitting if set(options.columns) & set(_NEEDS[layout]) - {"id"}]
    return next(iter(named or fitting), None)


def require_layout(
    columns: list[str], options: BuildOptions, path: Path
) -> tuple[Layout, dict[str, str]]:
    roles = find_roles(columns, options)
    has = f"the source has the columns {listing(columns, 20)}"
    for role, name in options.columns.items():
        if role not in roles:
            raise refusal("source-layout", f"there is no column {name!r}; {has}", path)
    layout = detect_layout(roles, options)
    if layout is None:
        candidates = [options.layout] if options.layout else reversed(_NEEDS)
        needs = "; ".join(f"{name} needs {', '.join(_NEEDS[name])}" for name in candidates)
        raise refusal("source-layout", f"{has}, which fit no layout ({needs})", path)
    for role in {"answer", "keyed", "other"} & set(_NEEDS[layout]) - set(options.columns):
        if len(rivals := [name for name in USUAL_NAMES[role] if name in columns]) > 1:
            fix = f"Choose with --{role}-column."
            raise refusal(
                "source-layout", f"{listing(rivals)} could each be the {role}", path, fix=fix
            )
    return layout, roles
