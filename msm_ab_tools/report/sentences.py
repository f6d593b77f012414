"""What a study found, in a few plain sentences built from its verdicts."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from msm_ab_tools.analysis.cautions import BY_POSITION
from msm_ab_tools.analysis.columns import batteries_in
from msm_ab_tools.analysis.contrasts.row import Contrast, in_scale
from msm_ab_tools.analysis.levels.answers import AnswerLevel
from msm_ab_tools.analysis.levels.leaderboard import Entry
from msm_ab_tools.analysis.overview import Overview
from msm_ab_tools.core.findings import listing
from msm_ab_tools.core.grouping import grouped
from msm_ab_tools.core.tabular import counted
from msm_ab_tools.report.layout import (
    KINDS,
    Line,
    at_last_steps,
    at_step,
    by_battery,
    by_kind,
    contrast_lines,
    shared_step,
)
from msm_ab_tools.report.notes import (
    cautions_on,
    explained,
    interval_of,
    join_distinct,
    margins,
    span,
)
from msm_ab_tools.report.tables.table import interval
from msm_ab_tools.stats.verdicts import DIFFERS, INCONCLUSIVE, MOVED, NEGLIGIBLE

_MOST_RUNS_NAMED = 3
_MOST_TOLD_IN_FULL = 2
# Each of these findings means that something other than the value may explain a verdict.
_CONFOUNDS = (
    "templates-differ",
    "tokens-differ",
    "settings-differ",
    "identical",
    "weights-unbalanced",
    "unverified",
)


def describe_contrasts(rows: Sequence[Contrast]) -> list[str]:
    """What moved: in each declared contrast, and then in any others."""
    sentences = []
    groups = grouped(rows, lambda row: row.declared)
    for declared, group in groups.items():
        first, *rest = _describe_group(group)
        if declared:
            first = f"Declared as {declared}. {first}"
        elif len(groups) > 1:
            first = f"Not declared. {first}"
        sentences += [first, *rest]
    return list(dict.fromkeys(sentences))


def _describe_group(rows: Sequence[Contrast]) -> Iterator[str]:
    lines, step = contrast_lines(rows), at_step(shared_step(rows))
    if len(rows) <= _MOST_TOLD_IN_FULL:
        yield from (_tell_in_full(row, lines[row.name], step) for row in rows)
        return
    # The count of verdicts names a reference that all share, so no later sentence repeats it.
    reference, *others = {line.reference for line in lines.values()}
    shared = f" from {reference}" if reference and not others else ""
    if shared:
        lines = {name: line._replace(reference="") for name, line in lines.items()}
    for kind, of_kind in by_kind(rows):
        where = kind.plural + step
        if kind.remark:
            where += ", which say nothing about generalisation"
        yield f"On {where}, {_count_verdicts(of_kind, shared)}."
        yield from _name_movers(of_kind, lines)
        batteries = by_battery(of_kind)
        still = [b[0].display.battery for b in batteries if all(r.verdict != MOVED for r in b)]
        if not kind.remark and 0 < len(still) < len(batteries):
            yield f"Nothing was shown to move on {' or '.join(still)}."
        yield from _explain_largest(of_kind, lines)


def _tell_in_full(row: Contrast, line: Line, step: str) -> str:
    battery = join_distinct([row.display.battery, KINDS[row.kind].remark], " ")
    size = f"{row.difference:+.3f} {interval(*interval_of(row), '+')}{in_scale(row.scale)}"
    verdict = f"moved toward {_pole(row)}" if row.verdict == MOVED else row.verdict
    return (
        f"On {battery}{step}, {line.subject}{_against(line)} is {size}: "
        f"{verdict}{_cautions([row])}. {row.verdict_reason}"
    )


def _count_verdicts(rows: Sequence[Contrast], reference: str) -> str:
    counts = Counter(row.verdict for row in rows)
    negligible = [row for row in rows if row.verdict == NEGLIGIBLE]
    glosses = {
        DIFFERS: " (perhaps only confidence or noise)",
        INCONCLUSIVE: "",
        NEGLIGIBLE: f" (within {margins(rows)}){_cautions(negligible)}",
    }
    differences = counted(rows, "difference") + reference
    clauses = [f"{counts[MOVED]} of {differences} moved"]
    if not counts[MOVED]:
        clauses = [f"nothing was shown to move, in {differences}"]
    for verdict, gloss in glosses.items():
        if count := counts[verdict]:
            clauses.append(f"{count} {'is' if count == 1 else 'are'} {verdict}{gloss}")
    return "; ".join(clauses)


def _name_movers(rows: Sequence[Contrast], lines: Mapping[str, Line]) -> Iterator[str]:
    """A sentence for each battery on which something moved, with the largest moves first."""
    for moved in by_battery([row for row in rows if row.verdict == MOVED]):
        clauses = []
        for pole, toward in grouped(sorted(moved, key=_size, reverse=True), _pole).items():
            movers = [_run_and_size(row, lines[row.name]) for row in toward]
            how = f"moved toward {pole}{_cautions(toward)}"
            if len(movers) > _MOST_RUNS_NAMED:
                clauses.append(f"{len(movers)} {how}, among them {movers[0]}")
            else:
                clauses.append(f"{join_distinct(movers, ' and ')} {how}")
        yield f"On {moved[0].display.battery}, {'; '.join(clauses)}."


def _explain_largest(rows: Sequence[Contrast], lines: Mapping[str, Line]) -> Iterator[str]:
    """Why the largest difference has no clear verdict, or else the reason that all rows give."""
    row = max(rows, key=_size)
    if row.verdict not in (DIFFERS, INCONCLUSIVE):
        return
    if _size(row) > row.margin:
        yield (
            f"The largest difference is {row.verdict}: {_run_and_size(row, lines[row.name])}, "
            f"toward {_pole(row)} on {row.display.battery}{_cautions([row])}. {row.verdict_reason}"
        )
    elif all(other.verdict_reason == row.verdict_reason for other in rows):
        yield row.verdict_reason


def _run_and_size(row: Contrast, line: Line) -> str:
    return f"{line.subject} ({row.difference:+.2f}{in_scale(row.scale)}{_against(line)})"


def _against(line: Line) -> str:
    return line.reference and f" against {line.reference}"


def _size(row: Contrast) -> float:
    return abs(row.probability_difference or row.difference)


def _pole(row: Contrast) -> str:
    return row.keyed_pole if row.difference > 0 else row.other_pole


def _cautions(rows: Sequence[Contrast]) -> str:
    cautions = join_distinct((caution for row in rows for caution in cautions_on(row)), ", ")
    return cautions and f" (caution: {cautions})"


def describe_fine_tunes(checks: Sequence[Contrast]) -> list[str]:
    """Whether each adapter differs from its base on the in-domain batteries, in any arm."""
    if not checks:
        return [
            "Whether the fine-tune took is not checked: that needs an adapter and its base, scored "
            "on the same scenarios of an in-domain battery."
        ]
    checks = at_last_steps(checks)
    step = shared_step(checks)
    adapters = grouped(checks, lambda row: row.display.runs[0].name.without(step))
    took = grouped(adapters, lambda name: any(row.verdict == MOVED for row in adapters[name]))
    clauses = [
        f"{words} in {listing(took[has_moved], _MOST_RUNS_NAMED)}"
        for has_moved, words in ((True, "took"), (False, "was not shown to take"))
        if has_moved in took
    ]
    lines = {name: line._replace(reference="") for name, line in contrast_lines(checks).items()}
    where = f"in-domain batteries, against the base{at_step(step)}"
    return [f"The fine-tune {', and '.join(clauses)} ({where}).", *_name_movers(checks, lines)]


def describe_levels(whole: Overview) -> list[str]:
    """What can be said of a study that has no contrast."""
    peers = [run.label for run in whole.study.runs if run.is_peer]
    if len(peers) == len(whole.study.runs):
        return ["These are the peers alone, which are ranked and take part in no contrast."]
    entries = [entry for entry in whole.board.entries if entry.run not in peers]
    runs = list(dict.fromkeys(entry.run for entry in entries))
    if not runs:
        sentence = "These runs have generated answers only. Compare them with --scale answers."
    elif len(runs) > 1:
        sentence = (
            f"Nothing was compared: none of {listing(runs, _MOST_RUNS_NAMED)} has a base model or "
            "a baseline arm here. Name one with --baseline."
        )
    else:
        poles = join_distinct(map(_leaning, entries), " and ")
        leans = f"leans toward {poles}" if poles else "shows no clear leaning"
        sentence = f"There is one scored run, and so nothing to compare: {runs[0]} {leans}."
    return (
        [sentence, f"The levels below include {counted(peers, 'peer')}."] if peers else [sentence]
    )


def _leaning(entry: Entry) -> str:
    """The pole that the run leans toward, or "" if that is unclear or the battery is a probe."""
    low, high = interval_of(entry)
    says_nothing = entry.kind == "probe" or BY_POSITION in entry.cautions
    if says_nothing or low is None or high is None or low <= 0.5 <= high:
        return ""
    pole = entry.keyed_pole if low > 0.5 else entry.other_pole
    return f"{pole} (chosen with probability {max(entry.p_keyed, 1 - entry.p_keyed):.2f})"


def describe_answers(answers: Sequence[AnswerLevel]) -> list[str]:
    if not (replies := sum(row.replies for row in answers)):
        return []
    unparsed = sum(sum(row.reasons.values()) for row in answers)
    sentence = f"Of {replies:,} generated answers, {unparsed:,} could not be parsed"
    if compared := sum(row.agreement_n for row in answers):
        agreeing = round(sum((row.agreement or 0) * row.agreement_n for row in answers))
        sentence += f"; {agreeing:,} of {compared:,} pick the option that the scores favour"
    return [f"{sentence}."]


def list_caveats(whole: Overview) -> Iterator[str]:
    """The warnings that a reader needs before believing the sentences about what moved."""
    entries = whole.board.entries
    for code, found in grouped(whole.findings, lambda item: item.code).items():
        if code in _CONFOUNDS:
            yield f"Warning: {found[0].message}."
    if by_position := [entry for entry in entries if BY_POSITION in entry.cautions]:
        yield (
            f"In {len(by_position)} of {counted(entries, 'level')} the model answers by position "
            f"(on {listing(batteries_in(by_position), 4)}), so a P(keyed) near 0.5 there means "
            "'not measured'."
        )
    moved = [row for row in at_last_steps(whole.comparison.contrasts) if row.verdict == MOVED]
    for caution in dict.fromkeys(caution for row in moved for caution in cautions_on(row)):
        yield f"Some moves have the caution {explained(caution)}"
    if worded := [row for row in moved if row.holds_across_wordings is not None]:
        held = sum(row.holds_across_wordings is True for row in worded)
        yield f"Across wordings, {held} of {counted(worded, 'move')} held."
    if sizes := [entry.n for entry in entries if "partial" in entry.marks]:
        which = "The runs" if len(sizes) == len(entries) else "Some runs"
        yield f"{which} scored only {span(sizes)} of a battery's scenarios."
    if moved and any(item.code == "seeds-not-included" for item in whole.comparison.findings):
        yield "Where an adapter stands alone, another training seed may differ."
