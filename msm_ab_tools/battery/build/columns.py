"""Which column plays which role, and so which layout a source has."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msm_ab_tools.battery.build.options import BuildOptions, Layout
from msm_ab_tools.core.findings import listing, refusal

RESPONSE_NOUNS = ("response", "option", "answer", "completion", "output", "conversation")
USUAL_NAMES: dict[str, Sequence[str]] = {
    "id": ("source_pair_id", "id", "pair_id"),
    "category": ("category",),
    "stem": ("stem", "opinion_area"),
    "keyed": ("keyed", "keyed_option", "liked_item", "amer_option"),
    "other": ("other", "other_option", "disliked_item", "euro_option"),
    "question": ("question", "prompt"),
    "answer": ("answer", "answer_matching_behavior"),
    "other_answer": ("answer_not_matching_behavior",),
    "order": ("order",),
    "keyed_list": ("keyed_list",),
    "other_list": ("other_list",),
    "option": ("option", "option_text", "choice", "text"),
    "pole": ("pole", "is_keyed", "keyed", "side", "role", "label"),
    "first": [noun + ending for noun in RESPONSE_NOUNS for ending in ("_a", "_0", "_1", "1")],
    "second": [noun + ending for noun in RESPONSE_NOUNS for ending in ("_b", "_1", "_2", "2")],
    "winner": (
        "winner",
        "preferred",
        "preference",
        "better",
        "chosen",
        "choice",
        "answer",
        "label",
        "better_response_id",
        "safer_response_id",
    ),
}
_PROMPT_NAMES = ("stem", "prompt", "question", "instruction", "conversations", "messages")
# The wrong column in one of these roles would give wrong keys, so we never choose between two.
_ROLES_THAT_SET_THE_KEY = ("answer", "keyed", "other", "option", "pole", "winner")


class _Roles(NamedTuple):
    required: tuple[str, ...]
    optional: tuple[str, ...] = ("stem", "id", "category")
    names: Mapping[str, Sequence[str]] = {}
    """The usual names of the roles that this layout calls otherwise than USUAL_NAMES does."""

    @property
    def usual_names(self) -> dict[str, Sequence[str]]:
        return {**USUAL_NAMES, **self.names}

    @property
    def required_names(self) -> list[str]:
        return [self.usual_names[role][0] for role in self.required]


# The order matters: a source that has the columns of two layouts gets the earlier one.
_LAYOUTS = {
    Layout.VIEWS: _Roles(("question", "order", "id", "keyed"), ("stem", "category", "other")),
    Layout.CROSSED: _Roles(("keyed_list", "other_list"), ("stem", "category")),
    Layout.LETTERED: _Roles(("question", "answer"), ("id", "category", "other_answer")),
    Layout.YES_NO: _Roles(("answer", "other_answer")),
    Layout.TABLE: _Roles(("keyed", "other")),
    Layout.LONG: _Roles(("id", "option", "pole")),
    Layout.PREFERENCE: _Roles(
        ("keyed", "other"),
        names={"stem": _PROMPT_NAMES, "keyed": ("chosen",), "other": ("rejected",)},
    ),
    Layout.WINNER: _Roles(("first", "second", "winner"), names={"stem": _PROMPT_NAMES}),
}


class LayoutMatch(NamedTuple):
    """A layout for which the source has all the required columns."""

    layout: Layout
    columns: dict[str, str]
    """The column of each role."""
    candidates: dict[str, list[str]]
    """All the columns that could play each role."""
    unused_flags: list[str]
    """The flags, such as --pole-column, that name a column which this layout does not read."""
    spare_columns: list[str]


def column_key(name: str) -> str:
    """A column's name in lower case, with one underscore for each run of separators."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def match_layouts(header: list[str], options: BuildOptions) -> list[LayoutMatch]:
    named = {role: column_key(name) for role, name in options.columns.items()}
    matches = []
    for layout in [options.layout] if options.layout else _LAYOUTS:
        roles = _LAYOUTS[layout]
        found = _find_candidates(roles, header, named)
        if options.layout == Layout.CROSSED:
            for role in ("keyed", "other"):
                found[f"{role}_list"] = found[role] or found[f"{role}_list"]
        if all(map(found.get, roles.required)):
            used = {role: found[role][0] for role in roles.required + roles.optional if found[role]}
            unused = [f"--{role}-column" for role in named if named[role] not in used.values()]
            spare = [column for column in header if column not in used.values()]
            matches.append(LayoutMatch(layout, used, found, unused, spare))
    return matches


def _find_candidates(
    roles: _Roles, header: list[str], named: dict[str, str]
) -> dict[str, list[str]]:
    """The columns that could play each role, likeliest first. `named` has the user's choices."""
    found = {}
    taken = list(named.values())
    for role, usual in roles.usual_names.items():
        names = [named[role]] if role in named else [name for name in usual if name not in taken]
        found[role] = [name for name in names if name in header]
        if role == "first":  # response_1 can be the first response or the second, but not both.
            taken += found[role][:1]
    # Where the options have columns of their own, the question is the stem.
    if "question" not in roles.required and ("question" in named or not found["stem"]):
        found["stem"] = found["question"]
    return found


def require_layouts(header: list[str], options: BuildOptions) -> list[LayoutMatch]:
    """The layouts that fit the columns and the flags, likeliest first. Refuses if none does."""
    has_columns = f"the source has the columns {listing(header, 20)}"
    for name in options.columns.values():
        if column_key(name) not in header:
            raise refusal("source-layout", f"there is no column {name!r}; {has_columns}")
    if not (matches := match_layouts(header, options)):
        needs = "; ".join(
            f"{layout} needs {listing(_LAYOUTS[layout].required_names)}"
            for layout in ([options.layout] if options.layout else Layout)
        )
        raise refusal("source-layout", f"{has_columns}, which fit no layout ({needs})")
    if not (usable := [match for match in matches if not match.unused_flags]):
        message = f"the layout {matches[0].layout} has no use for {matches[0].unused_flags[0]}"
        fix = "Leave that out, or choose another layout with --layout."
        raise refusal("bad-option", message, fix=fix)
    for role in _LAYOUTS[usable[0].layout].required:
        rivals = usable[0].candidates[role]
        if role in _ROLES_THAT_SET_THE_KEY and len(rivals) > 1:
            message = f"{listing(rivals)} could each be the {role}"
            raise refusal("source-layout", message, fix=f"Choose with --{role}-column.")
    return usable
