"""The signs that stand beside a number, and the notes that go under a table or a figure."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence

from msm_ab_tools.analysis.columns import Row
from msm_ab_tools.analysis.contrasts.row import Contrast
from msm_ab_tools.analysis.estimates import Estimate
from msm_ab_tools.core.codes import CODES, CONTRAST_MARKS
from msm_ab_tools.report.layout import KINDS, at_last_steps, join_distinct
from msm_ab_tools.stats.verdicts import DIFFERS, INCONCLUSIVE, MOVED, NEGLIGIBLE

VERDICT_SIGNS = {MOVED: "●", DIFFERS: "◐", INCONCLUSIVE: "?", NEGLIGIBLE: "≈"}

# The marks and cautions that could change a conclusion. Each has its sign in every table and
# figure. The others, such as a sample that the user asked for, are only in JSON and CSV.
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
    """The reasons to doubt any of these rows."""
    found = set()
    for row in rows:
        codes = {*row.marks, *getattr(row, "cautions", ())}
        if isinstance(row, Contrast):
            if row.holds_across_wordings is False:
                codes.add("one-wording")
            # A model that chose by position, and now has a preference, has really moved.
            if row.verdict == MOVED:
                codes.discard("by-position")
        else:
            codes -= CONTRAST_MARKS.keys()  # a level holds, however the other runs were scored
        found |= codes
    return [code for code in CAVEAT_SIGNS if code in found]


def signs_of(row: Row) -> str:
    return "".join(CAVEAT_SIGNS[code] for code in list_caveats(row))


def explain_signs(rows: Iterable[Row]) -> list[str]:
    return [f"{CAVEAT_SIGNS[code]} {code}: {CODES[code].meaning}" for code in list_caveats(*rows)]


def span(counts: Collection[int]) -> str:
    """The least and the greatest count, as in "36 to 100", or one number if they are equal."""
    return join_distinct([str(min(counts)), str(max(counts))], " to ")


def margins(rows: Iterable[Contrast]) -> str:
    return join_distinct((f"{row.margin:g}" for row in rows), " or ")


def about_scenarios(rows: Sequence[Estimate]) -> str:
    return f"n = {span([row.n for row in rows])}."


def about_contrasts(rows: Sequence[Contrast]) -> list[str]:
    """The notes that any table or figure of contrasts has."""
    return [*explain_signs(rows), f"{about_families(rows)} {about_batteries(rows)}"]


def about_verdict_signs(rows: Sequence[Contrast]) -> str:
    signs = ", ".join(f"{sign} {verdict}" for verdict, sign in VERDICT_SIGNS.items())
    return f"{signs} (within {margins(rows)})"


def about_batteries(rows: Sequence[Row]) -> str:
    """Which set the scenarios are from, and what it means if a battery is no axis."""
    sets = f"Items: {join_distinct((row.battery_set for row in rows), ' and ')}."
    if any(row.kind == "axis" and row.battery_set not in ("published", "custom") for row in rows):
        sets += " The axes of msm-ab are model-written."
    return join_distinct([sets, *(KINDS[row.kind].meaning for row in rows)], " ")


def about_curves(rows: Sequence[Contrast]) -> Iterator[str]:
    """What a reader misses if only the last steps of these contrasts are shown."""
    earlier = Counter(row.verdict for row in rows)
    earlier.subtract(row.verdict for row in at_last_steps(rows))
    if earlier.total():
        moved = f"{earlier[MOVED]} of {earlier.total()} earlier differences moved"
        yield f"Each curve is shown at its last step; {moved}."


def about_families(rows: Sequence[Contrast]) -> str:
    """Which rows were corrected together."""
    sizes = {(bool(row.declared), KINDS[row.kind].plural): row.family_size for row in rows}
    families = (
        f"a {'declared ' if is_declared else ''}family of {size} on {batteries}"
        for (is_declared, batteries), size in sizes.items()
    )
    narrowed = join_distinct((row.display.narrowed_to for row in rows), ", and to ")
    ending = narrowed and f" (narrowed to {narrowed})"
    return f"Verdicts are corrected over {', and '.join(families)}{ending}."
