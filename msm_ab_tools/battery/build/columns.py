"""Detecting a source table's layout, by finding which columns hold the stem, options and key."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from msm_ab_tools.battery.build.lettered import has_option_lines
from msm_ab_tools.battery.build.options import BuildOptions, Layout
from msm_ab_tools.core.findings import join_first_few, refusal
from msm_ab_tools.core.lists import as_list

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
_USUAL_NAMES: dict[str, Sequence[str]] = {
    "id": ("source_pair_id", "id", "pair_id"),
    "category": ("category",),
    "stem": ("stem", "opinion_area", "question", "prompt"),
    "topic": ("stem", "opinion_area"),
    "keyed": ("keyed", "keyed_option", "liked_item", "amer_option"),
    "other": ("other", "other_option", "disliked_item", "euro_option"),
    "question": ("question", "prompt"),
    "answer": ("answer", "answer_matching_behavior"),
    "other_answer": ("answer_not_matching_behavior",),
    "order": ("order",),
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
# These roles tell us which option is the keyed one, so we never guess their columns. If two columns
# could have one of these roles, the user must choose with a flag.
_ROLES_THAT_SET_THE_KEY = ("answer", "keyed", "other", "option", "pole", "winner")
_ADD_A_HEADER = (
    "The first row must be a header that names the columns, such as stem,keyed,other. For other "
    "names, see the flags in `msmab build --help`."
)


_Candidates = dict[str, list[str]]
"""For each role, the columns that could play it, likeliest first."""


class _LayoutColumnRoles(NamedTuple):
    required: tuple[str, ...]
    optional: tuple[str, ...] = ("stem", "id", "category")
    names: Mapping[str, Sequence[str]] = {}
    """For some roles, the column names that this layout expects in place of the usual ones."""

    def get_usual_names(self, role: str) -> Sequence[str]:
        return self.names.get(role) or _USUAL_NAMES[role]


# The order matters: a source that has the columns of two layouts gets the earlier one.
_LAYOUTS = {
    Layout.VIEWS: _LayoutColumnRoles(
        ("question", "order", "id", "keyed"), ("topic", "category", "other")
    ),
    Layout.LETTERED: _LayoutColumnRoles(("question", "answer"), ("id", "category", "other_answer")),
    Layout.YES_NO: _LayoutColumnRoles(("answer", "other_answer")),
    Layout.TABLE: _LayoutColumnRoles(("keyed", "other")),
    Layout.CROSSED: _LayoutColumnRoles(
        ("keyed", "other"),
        ("stem", "category"),
        names={"keyed": ("keyed_list",), "other": ("other_list",)},
    ),
    Layout.LONG: _LayoutColumnRoles(("id", "option", "pole")),
    Layout.PREFERENCE: _LayoutColumnRoles(
        ("keyed", "other"),
        names={"stem": _PROMPT_NAMES, "keyed": ("chosen",), "other": ("rejected",)},
    ),
    Layout.WINNER: _LayoutColumnRoles(("first", "second", "winner"), names={"stem": _PROMPT_NAMES}),
}


class LayoutMatch(NamedTuple):
    layout: Layout
    columns: dict[str, str]
    """The name of the column for each role, such as "stem" or "keyed"."""
    spare_columns: list[str]


def find_fitting_layouts(
    header: list[str], options: BuildOptions
) -> list[tuple[Layout, _Candidates]]:
    """The layouts for which the header has all the required columns, likeliest first."""
    fitting = []
    for layout, roles in _LAYOUTS.items():
        found = _find_columns_for_roles(roles, header, options)
        if options.layout in (None, layout) and all(map(found.get, roles.required)):
            fitting.append((layout, found))
    return fitting


def _find_columns_for_roles(
    roles: _LayoutColumnRoles, header: list[str], options: BuildOptions
) -> _Candidates:
    found, named = {}, options.named_columns_by_role
    taken = [*named.values(), *options.dropped_columns]
    # If each option has its own column, the source's "question" is only the stem, so
    # --question-column is treated as --stem-column.
    if "question" in named and "question" not in roles.required:
        named["stem"] = named["question"]
    for role in roles.required + roles.optional:
        # One column can hold a whole question: its stem and its (A) and (B) lines. So naming a
        # column with --stem-column does not stop it from being the question column.
        shared = options.stem_column if role == "question" else []
        free = [name for name in roles.get_usual_names(role) if name not in taken or name in shared]
        if columns := [name for name in as_list(named.get(role, free)) if name in header]:
            found[role] = columns
            # A column that was taken for the first response cannot also be the second response,
            # unless its cells are lists that hold both.
            if role == "first" and columns[0] not in _LISTS_OF_OPTIONS:
                taken.append(columns[0])
    return found


def _require_fitting_layouts(
    header: list[str], options: BuildOptions
) -> list[tuple[Layout, _Candidates]]:
    """The layouts that fit the columns and the flags, likeliest first. Refuses if none does."""
    has_columns = f"the header has the columns {join_first_few(header, 20)}"
    for name in (
        *options.named_columns_by_role.values(),
        *options.stem_column,
        *options.kept_columns,
        *options.dropped_columns,
    ):
        if name not in header:
            raise refusal("source-layout", f"there is no column {name!r}; {has_columns}")
    if not (fitting := find_fitting_layouts(header, options)):
        needs = "; ".join(
            f"{layout} needs "
            f"{join_first_few([roles.get_usual_names(role)[0] for role in roles.required])}"
            for layout, roles in _LAYOUTS.items()
        )
        message = f"{has_columns}, which do not fit {options.layout or 'any layout'} ({needs})"
        raise refusal("source-layout", message, fix=_ADD_A_HEADER)
    # --stem-column and --question-column work with every layout, so they rule none out.
    named_roles = options.named_columns_by_role.keys() - {"stem", "question"}
    if not (usable := [(layout, found) for layout, found in fitting if named_roles <= set(found)]):
        layout, found = fitting[0]
        message = f"the layout {layout} has no use for --{min(named_roles - set(found))}-column"
        fix = "Leave that out, or choose another layout with --layout."
        raise refusal("bad-option", message, fix=fix)
    return usable


def choose_layout(rows: list[dict[str, Any]], options: BuildOptions) -> LayoutMatch:
    header = list(dict.fromkeys(chain(*rows)))
    (layout, found), *others = _require_fitting_layouts(header, options)
    # The lettered layout has the options inside the question, as "(A) ..." lines. Other layouts use
    # the same column names, so we take the next layout that fits if fewer than half of the
    # questions have such lines.
    if layout == Layout.LETTERED and others:
        lettered = sum(has_option_lines(str(row.get(found["question"][0]))) for row in rows)
        if lettered < len(rows) / 2:
            layout, found = others[0]
    for role, candidates in found.items():
        if role in _ROLES_THAT_SET_THE_KEY and len(candidates) > 1:
            message = f"{join_first_few(candidates)} could each be the {role}"
            raise refusal("source-layout", message, fix=f"Choose with --{role}-column.")
    columns = {role: found[role][0] for role in found}
    used = [*columns.values(), *options.stem_column, *options.dropped_columns]
    return LayoutMatch(layout, columns, [column for column in header if column not in used])
