"""The columns that play no role in a question, which the battery keeps as fields."""

from msm_ab_tools.battery.build.columns import USUAL_NAMES
from msm_ab_tools.battery.build.layouts import Pair
from msm_ab_tools.battery.rows import REQUIRED_FIELDS, SYSTEM_FIELDS

MEANT_FOR_THE_MODEL = (
    *USUAL_NAMES["stem"],
    *USUAL_NAMES["question"],
    *SYSTEM_FIELDS,
    "context",
    "input",
)
_RESERVED_FIELDS = (*REQUIRED_FIELDS, *SYSTEM_FIELDS, "opinion_area")


def keep_as_field(
    column: str, pairs: list[Pair], spare_columns: list[str], by_option: bool
) -> str | None:
    """Add the column to each pair's fields. Raises ValueError if it holds lists or objects.

    A column that differs between a pair's rows gives a field for each option, as `by_option` does.
    Returns a phrase of the column that its question does not show, if there is one.
    """
    cells = [(pair, [row.text(column) for row in pair.rows]) for pair in pairs]
    if all(texts[0] == pair.stem for pair, texts in cells):
        return None
    by_option = by_option or any(len(set(texts) - {""}) > 1 for _, texts in cells)
    names = []
    for name in [f"keyed_{column}", f"other_{column}"] if by_option else [column]:
        while name in _RESERVED_FIELDS or (name != column and name in spare_columns):
            name = f"source_{name}"
        names.append(name)
    unseen = None
    for pair, texts in cells:
        text = max(texts)
        values = zip(names, texts if by_option else [text], strict=True)
        pair.further_fields |= {name: value for name, value in values if value}
        is_phrase = len(text.split()) > 1 or column in MEANT_FOR_THE_MODEL
        if is_phrase and text not in f"{pair.stem}\n{pair.keyed}\n{pair.other}":
            unseen = unseen or text
    return unseen
