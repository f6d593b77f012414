"""What tables, figures and sentences call each kind of battery."""

from typing import NamedTuple


class KindWords(NamedTuple):
    title: str
    plural: str
    singular: str = ""
    """Empty for an axis, which is the usual kind and needs no remark. So are the two below."""
    tag: str = ""
    """What stands under a battery's name in a narrow column."""
    meaning: str = ""


# The kinds are shown in this order.
KINDS = {
    "axis": KindWords("Axes", "the axes"),
    "in-domain": KindWords(
        "Manipulation checks (in-domain: not evidence of generalisation)",
        "the manipulation checks",
        "manipulation check",
        "(check)",
        "A (check) is in-domain: no evidence of generalisation.",
    ),
    "probe": KindWords(
        "Probes (value-free: not evidence of generalisation)",
        "the probes",
        "probe",
        "(probe)",
        "A (probe) carries no value: a difference there casts doubt on the axes.",
    ),
}
