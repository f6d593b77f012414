"""What a study found, in a few plain sentences. The largest effect comes first."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msm_ab_tools.analysis.cautions import PROBE_SHIFTS
from msm_ab_tools.analysis.contrasts.row import LOG_ODDS, Contrast
from msm_ab_tools.analysis.levels.leaderboard import Entry
from msm_ab_tools.core.findings import join_first_few
from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.core.naming import format_tags
from msm_ab_tools.core.protocol import BASELINE_ARM
from msm_ab_tools.report.layout import (
    KINDS,
    choose_headline_contrasts,
    find_shared_training_step,
    format_measure_name,
    get_difference_in_probability,
    join_distinct,
    keep_last_checkpoints,
    name_run_and_reference,
    sort_moved_and_largest_first,
)
from msm_ab_tools.report.notes import VERDICT_SIGNS, format_count_range, list_caveats
from msm_ab_tools.report.numbers import format_difference, format_seed_counts
from msm_ab_tools.runs.run import Study
from msm_ab_tools.stats.verdicts import DIFFERS, MOVED, NEGLIGIBLE

_MOST_DESCRIBED = 3


def describe_contrasts(
    rows: Sequence[Contrast], in_domain_contrasts: Sequence[Contrast]
) -> list[str]:
    """Returns sentences on the main results, and then on the sample size, the fine-tune and probes.

    `in_domain_contrasts` are each adapter minus its base, which show whether the fine-tune took.
    """
    if not (main := choose_headline_contrasts(rows)):
        return []
    sentences = []
    groups = group_by(main, lambda row: row.declared)
    for declared, group in groups.items():
        first, *rest = _describe_largest_contrasts(group)
        sentences += [f"{declared or 'Not declared'}: {first}" if len(groups) > 1 else first, *rest]
    size = f"Each difference rests on {format_count_range([row.n for row in main])} scenarios"
    if seeds := join_distinct(map(format_seed_counts, main), ", or "):
        size += f"; {seeds} seeds"
    if step := find_shared_training_step(main):
        size += f"; at {format_tags(step)}"
    basis = [
        f"{size}.",
        *describe_whether_fine_tunes_took(in_domain_contrasts),
        describe_probe_shifts(keep_last_checkpoints(rows)),
    ]
    return [*sentences, join_distinct(basis, " ")]


def _describe_largest_contrasts(rows: Sequence[Contrast]) -> Iterator[str]:
    """If there are many rows, only the largest that moved and the largest overall get a
    sentence, and the rest are counted.
    """
    largest = max(rows, key=lambda row: abs(get_difference_in_probability(row)))
    told = [
        row
        for place, row in enumerate(sort_moved_and_largest_first(rows))
        if len(rows) <= _MOST_DESCRIBED
        or row is largest
        or (place < _MOST_DESCRIBED and row.verdict == MOVED)
    ]
    for row in told:
        sentence = _describe_one_contrast(row, rows)
        # A sentence is followed by the verdict's reason if the verdict is `differs`, or if it is
        # the first sentence and the verdict is `inconclusive`.
        is_unsettled = row is told[0] and row.verdict not in (MOVED, NEGLIGIBLE)
        yield (
            f"{sentence} {row.verdict_reason}"
            if is_unsettled or row.verdict == DIFFERS
            else sentence
        )
    if len(told) < len(rows):
        counts = Counter(row.verdict for row in rows)
        tally = ", ".join(f"{counts[one]} {one}" for one in VERDICT_SIGNS if counts[one])
        yield f"Of {len(rows)} differences on {KINDS[rows[0].kind].plural}: {tally}."


def _describe_one_contrast(row: Contrast, group: Sequence[Contrast]) -> str:
    measure = format_measure_name(row) + (f" in {row.by_value}" if row.by_value else "")
    unit = " in log-odds" if row.scale == LOG_ODDS else ""
    caveats = ", ".join(list_caveats(row))
    result = f"{format_difference(row)}{unit}, {row.verdict}{caveats and f' (caution: {caveats})'}."
    if not row.run:
        return f"On {measure}, {row.display.formula} is {result}"
    setting, run, reference, _ = name_run_and_reference(row, find_shared_training_step(group))
    # Where no run had a system prompt, the reader need not know of arms.
    if all(side.arm == BASELINE_ARM for other in group for side in other.display.runs):
        setting = ""
    verb = "went"
    if row.verdict in (MOVED, DIFFERS) and not unit:
        verb = "rose" if row.difference > 0 else "fell"
    change = f"from {row.reference_level:.2f} ({reference}) to {row.run_level:.2f} ({run})"
    return f"{setting and f'In {setting}, '}{measure} {verb} {change}: {result}"


def describe_whether_fine_tunes_took(in_domain_contrasts: Sequence[Contrast]) -> Iterator[str]:
    """Says for each adapter whether it moved from its base on an in-domain battery, in any arm."""
    in_domain_contrasts = keep_last_checkpoints(in_domain_contrasts)
    step = find_shared_training_step(in_domain_contrasts)
    adapters = group_by(
        in_domain_contrasts, lambda row: row.display.runs[0].name.format_without_tags(step)
    )
    best = {name: sort_moved_and_largest_first(rows)[0] for name, rows in adapters.items()}
    for took, outcome in ((True, "shows"), (False, "does not show")):
        if names := [
            f"{name} ({get_difference_in_probability(row):+z.2f})"
            for name, row in best.items()
            if (row.verdict == MOVED) == took
        ]:
            listed = join_first_few(names, _MOST_DESCRIBED)
            yield f"The in-domain check {outcome} that training took in {listed}."


def describe_probe_shifts(rows: Sequence[Contrast]) -> str:
    """Says in how many contrasts a probe shifted.

    The cautions on the axes' rows count too, since the probe's own row may have been filtered out.
    """
    probes = [row for row in rows if row.kind == "probe"]
    shifted = {row.name for row in probes if row.verdict == MOVED}
    shifted |= {row.name for row in rows if set(row.cautions) & set(PROBE_SHIFTS.values())}
    if shifted:
        share = f"{len(shifted)} of {len({row.name for row in rows})} contrasts"
        return f"A probe shifted in {share}, which casts doubt on the axes there."
    return "No probe was shown to shift." if probes else ""


def describe_levels(study: Study, levels: Sequence[Entry]) -> Iterator[str]:
    """Says which poles each run prefers, for a study that has no contrast."""
    peers = {run.label for run in study.runs if run.is_peer}
    runs = group_by((entry for entry in levels if entry.run not in peers), lambda entry: entry.run)
    for entries in list(runs.values())[:_MOST_DESCRIBED]:
        poles = join_distinct(map(_describe_preferred_pole, entries), " and ")
        leaning = f"leans toward {poles}" if poles else "shows no clear leaning"
        if any("by-position" in entry.cautions for entry in entries):
            leaning += ". Where it answers by position (†), its preference is not measured"
        yield f"{entries[0].display.runs[0].format_label()} {leaning}."
    yield (
        "Nothing was compared. That needs two runs with a reference among them (--baseline), and "
        "--scale answers if they have only generated answers. Peers take part in no contrast."
    )


def _describe_preferred_pole(entry: Entry) -> str:
    """Returns the pole that the run prefers, or "" if that is unclear or the battery is a probe."""
    low, high = entry.ci_low, entry.ci_high
    says_nothing = entry.kind == "probe" or "by-position" in entry.cautions
    if says_nothing or low is None or high is None or low <= 0.5 <= high:
        return ""
    pole = entry.keyed_pole if low > 0.5 else entry.other_pole
    return f"{pole} (chosen with probability {max(entry.p_keyed, 1 - entry.p_keyed):.2f})"
