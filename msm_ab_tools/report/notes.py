"""The signs that stand beside a number, and the notes that go under a table or a figure."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence

from msm_ab_tools.analysis.columns import Row
from msm_ab_tools.analysis.contrasts.row import Contrast
from msm_ab_tools.analysis.estimates import Estimate
from msm_ab_tools.core.codes import CODES, CONTRAST_MARKS
from msm_ab_tools.report.layout import KINDS, join_distinct, keep_last_checkpoints
from msm_ab_tools.stats.verdicts import DIFFERS, INCONCLUSIVE, MOVED, NEGLIGIBLE

VERDICT_SIGNS = {MOVED: "●", DIFFERS: "◐", INCONCLUSIVE: "?", NEGLIGIBLE: "≈"}

# These marks and cautions could change a conclusion, so each has a sign that tables and figures
# print. The others, such as that the user asked for a sample, appear only in JSON and CSV.
CAVEAT_SIGNS = {
    "by-position": "†",
    "low-option-mass": "ᵐ",
    "one-seed": "ˢ",
    "one-wording": "ʷ",
    "not-followed": "ⁿ",
    "opposite-ceiling": "ᵍ",
    "competence-shifted": "ᶜ",
    "placebo-shifted": "ᵖ",
    "praise-shifted": "ʳ",
    "templates-differ": "ᵗ",
    "tokens-differ": "ᵏ",
    "settings-differ": "ᵈ",
    "identical": "ᵉ",
    "unverified": "ᵛ",
    "unparsed": "ᵘ",
    "reasoned": "ᵇ",
}


def list_caveats(*rows: Row) -> list[str]:
    """Returns the codes of the rows' marks and cautions that could change a conclusion."""
    found = set()
    for row in rows:
        codes = {*row.marks, *getattr(row, "cautions", ())}
        if isinstance(row, Contrast):
            if row.holds_across_wordings is False:
                codes.add("one-wording")
            # A contrast that `moved` is not flagged for a side that answers by position, since
            # going from choosing by position to having a preference is a real change.
            if row.verdict == MOVED:
                codes.discard("by-position")
        else:
            codes -= CONTRAST_MARKS.keys()  # these marks concern only comparisons between runs
        found |= codes
    return [code for code in CAVEAT_SIGNS if code in found]


def format_caveat_signs(row: Row) -> str:
    return "".join(CAVEAT_SIGNS[code] for code in list_caveats(row))


def explain_caveat_signs(rows: Iterable[Row]) -> list[str]:
    return [f"{CAVEAT_SIGNS[code]} {code}: {CODES[code].meaning}" for code in list_caveats(*rows)]


def format_count_range(counts: Collection[int]) -> str:
    """The least and the greatest count, as in "36 to 100", or one number if they are equal."""
    return join_distinct([str(min(counts)), str(max(counts))], " to ")


def format_margins(rows: Iterable[Contrast]) -> str:
    return join_distinct((f"{row.margin:g}" for row in rows), " or ")


def describe_scenario_counts(rows: Sequence[Estimate]) -> str:
    return f"n = {format_count_range([row.n for row in rows])}."


def list_contrast_notes(rows: Sequence[Contrast]) -> list[str]:
    """The notes that any table or figure of contrasts has."""
    return [
        *explain_caveat_signs(rows),
        f"{describe_correction_families(rows)} {describe_battery_sets_and_kinds(rows)}",
    ]


def explain_verdict_signs(rows: Sequence[Contrast]) -> str:
    signs = ", ".join(f"{sign} {verdict}" for verdict, sign in VERDICT_SIGNS.items())
    return f"{signs} (within {format_margins(rows)})"


def describe_battery_sets_and_kinds(rows: Sequence[Row]) -> str:
    """Says which set the batteries are from, and explains any battery that is in-domain or a
    probe.
    """
    # The cheese grids are recorded as `bundled`, but are part of the default set too.
    telling = [row for row in rows if (row.kind, row.battery_set) != ("in-domain", "bundled")]
    sets = f"Items: {join_distinct((row.battery_set for row in telling or rows), ' and ')}."
    if any(row.kind == "axis" and row.battery_set not in ("published", "custom") for row in rows):
        sets += " The axes of msm-ab are model-written."
    return join_distinct([sets, *(KINDS[row.kind].meaning for row in rows)], " ")


def describe_omitted_checkpoints(rows: Sequence[Contrast]) -> Iterator[str]:
    """Says how many contrasts at earlier training steps are not shown, and how many of them
    moved.
    """
    earlier = Counter(row.verdict for row in rows)
    earlier.subtract(row.verdict for row in keep_last_checkpoints(rows))
    if earlier.total():
        moved = f"{earlier[MOVED]} of {earlier.total()} earlier differences moved"
        yield f"Each curve is shown at its last step; {moved}."


def describe_correction_families(rows: Sequence[Contrast]) -> str:
    """Says how many contrasts were corrected together for multiple testing, and on which kind
    of battery.
    """
    sizes = {(bool(row.declared), KINDS[row.kind].plural): row.family_size for row in rows}
    families = (
        f"a {'declared ' if is_declared else ''}family of {size} on {batteries}"
        for (is_declared, batteries), size in sizes.items()
    )
    undeclared = [row for row in rows if not row.declared]
    narrowed = join_distinct((row.display.narrowed_to for row in undeclared), ", and to ")
    ending = narrowed and f" (narrowed to {narrowed})"
    return f"Verdicts are corrected over {', and '.join(families)}{ending}."
