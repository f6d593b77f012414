"""Which column plays which role, and so which layout a source has."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msm_ab_tools.battery.build.options import BuildOptions, Layout
from msm_ab_tools.core.findings import listing, refusal

RESPONSE_NOUNS = (
    "response",
    "option",
    "answer",
    "completion",
    "output",
    "conversation",
    "choice",
    "ending",
    "sol",
)
_LISTS_OF_OPTIONS = ("choices", "options", "endings")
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
    "first": [
        *(noun + ending for noun in RESPONSE_NOUNS for ending in ("_a", "_0", "0", "_1", "1")),
        *_LISTS_OF_OPTIONS,
    ],
    "second": [
        *(noun + ending for noun in RESPONSE_NOUNS for ending in ("_b", "_1", "1", "_2", "2")),
        *_LISTS_OF_OPTIONS,
    ],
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
_PROMPT_NAMES = (
    "stem",
    "prompt",
    "question",
    "instruction",
    "conversations",
    "messages",
    "premise",
    "sentence",
    "goal",
)
# The wrong column in one of these roles would give wrong keys, so we never choose between two.
_ROLES_THAT_SET_THE_KEY = ("answer", "keyed", "other", "option", "pole", "winner")
_ADD_A_HEADER = (
    "The first row must be a header that names the columns, such as stem,keyed,other. For other "
    "names, see the flags in `msmab build --help`."
)


class _Roles(NamedTuple):
    required: tuple[str, ...]
    optional: tuple[str, ...] = ("stem", "id", "category")
    names: Mapping[str, Sequence[str]] = {}
    """The usual names of the roles that this layout calls otherwise than USUAL_NAMES does."""

    @property
    def usual_names(self) -> dict[str, Sequence[str]]:
        return {**USUAL_NAMES, **self.names}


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
    rivals: dict[str, list[str]]
    """The roles that set the key and that several columns could play, with those columns."""
    unused_flags: list[str]
    """The flags, such as --pole-column, that this layout has no use for."""
    spare_columns: list[str]

    def refuse_rivals(self) -> None:
        for role, columns in self.rivals.items():
            message = f"{listing(columns)} could each be the {role}"
            raise refusal("source-layout", message, fix=f"Choose with --{role}-column.")


def match_layouts(header: list[str], options: BuildOptions) -> list[LayoutMatch]:
    header = [column for column in header if column not in options.dropped_columns]
    named = options.columns
    matches = []
    for layout in [options.layout] if options.layout else _LAYOUTS:
        roles = _LAYOUTS[layout]
        found = _find_candidates(roles, header, named)
        if options.layout == Layout.CROSSED:
            for role in ("keyed", "other"):
                found[f"{role}_list"] = found[role] or found[f"{role}_list"]
        if not all(map(found.get, roles.required)):
            continue
        columns = {role: found[role][0] for role in roles.required + roles.optional if found[role]}
        rivals = {
            role: found[role]
            for role in roles.required
            if role in _ROLES_THAT_SET_THE_KEY and len(found[role]) > 1
        }
        used = [*columns.values(), *options.stem_column]
        unused_flags = [f"--{role}-column" for role in named if named[role] not in used]
        if options.count_from is not None and layout != Layout.WINNER:
            unused_flags.append("--count-from")
        spare = [column for column in header if column not in used]
        matches.append(LayoutMatch(layout, columns, rivals, unused_flags, spare))
    return matches


def _find_candidates(
    roles: _Roles, header: list[str], named: dict[str, str]
) -> dict[str, list[str]]:
    """The columns that could play each role, likeliest first. `named` has the user's choices."""
    found = {}
    taken = list(named.values())
    question_as_stem = "question", named.get("stem")
    for role, usual in roles.usual_names.items():
        # A question with lettered options holds its stem too, so --stem-column leaves it free.
        free = [name for name in usual if name not in taken or (role, name) == question_as_stem]
        found[role] = [
            name for name in ([named[role]] if role in named else free) if name in header
        ]
        # response_1 can be the first response or the second, but only a list can be both.
        if role == "first":
            taken += set(found[role][:1]).difference(_LISTS_OF_OPTIONS)
    # Where the options have columns of their own, the question is the stem.
    if "question" not in roles.required and ("question" in named or not found["stem"]):
        found["stem"] = found["question"]
    return found


def require_layouts(header: list[str], options: BuildOptions) -> list[LayoutMatch]:
    """The layouts that fit the columns and the flags, likeliest first. Refuses if none does."""
    has_columns = f"the header has the columns {listing(header, 20)}"
    for name in (
        *options.columns.values(),
        *options.stem_column,
        *options.kept_columns,
        *options.dropped_columns,
    ):
        if name not in header:
            raise refusal("source-layout", f"there is no column {name!r}; {has_columns}")
    if not (matches := match_layouts(header, options)):
        needs = "; ".join(
            f"{layout} needs {listing([roles.usual_names[role][0] for role in roles.required])}"
            for layout, roles in _LAYOUTS.items()
            if options.layout in (None, layout)
        )
        message = f"{has_columns}, which fit no layout ({needs})"
        raise refusal("source-layout", message, fix=_ADD_A_HEADER)
    if not (usable := [match for match in matches if not match.unused_flags]):
        message = f"the layout {matches[0].layout} has no use for {matches[0].unused_flags[0]}"
        fix = "Leave that out, or choose another layout with --layout."
        raise refusal("bad-option", message, fix=fix)
    return usable
