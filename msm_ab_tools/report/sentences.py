"""What a study found, in a few plain sentences built from its verdicts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from msm_ab_tools.analysis.cautions import BY_POSITION
from msm_ab_tools.analysis.columns import batteries_in
from msm_ab_tools.analysis.contrasts.row import Contrast
from msm_ab_tools.analysis.levels.answers import AnswerLevel
from msm_ab_tools.analysis.levels.leaderboard import Entry
from msm_ab_tools.analysis.overview import Overview
from msm_ab_tools.analysis.scales import in_scale
from msm_ab_tools.core.findings import listing
from msm_ab_tools.core.grouping import grouped
from msm_ab_tools.core.tabular import counted
from msm_ab_tools.report.grid import Battery, Grid
from msm_ab_tools.report.kinds import KINDS
from msm_ab_tools.report.tables.overview import about_curves
from msm_ab_tools.report.tables.signs import (
    VERDICT_SIGNS,
    cautions_on,
    explained,
    interval_of,
    verdict_words,
)
from msm_ab_tools.report.tables.table import interval
from msm_ab_tools.stats.verdicts import INCONCLUSIVE, MOVED, NEGLIGIBLE, SCALE_DEPENDENT

_NAMED_PER_POLE = 3
_MOST_TOLD_IN_FULL = 2
# Each of these findings means that something other than the value may explain a verdict.
_CONFOUNDS = (
    *("templates-differ", "tokens-differ", "settings-differ"),
    *("identical-scores", "weights-unbalanced", "verify-differs"),
)


def what_moved(whole: Overview, grid: Grid) -> list[str]:
    if grid.rows:
        return list(filter(None, [*about_contrasts(grid), about_curves(grid)]))
    peers = [run.label for run in whole.study.runs if run.is_peer]
    if len(peers) == len(whole.study.runs):
        return ["These are the peers alone, which are ranked and take part in no contrast."]
    sentences = _without_contrasts([one for one in whole.board.entries if one.run not in peers])
    return sentences + [f"The levels below include {counted(peers, 'peer')}."] * bool(peers)


def about_contrasts(grid: Grid) -> list[str]:
    """What moved: in each declared contrast, and then in any others."""
    sentences = []
    parts = grouped(grid.rows, lambda row: row.declared)
    for declared, rows in parts.items():
        first, *rest = _what_moved(replace(grid, rows=rows))
        lead = f"Declared as {declared}. " if declared else "Not declared. " * (len(parts) > 1)
        sentences += [lead + first, *rest]
    return list(dict.fromkeys(sentences))


def _what_moved(grid: Grid) -> Iterator[str]:
    if len(grid.rows) <= _MOST_TOLD_IN_FULL:
        yield from (_in_full(row, grid) for row in grid.rows)
        return
    references = {line.against for line in grid.lines.values()}
    # The tally names a reference that all share, so no other sentence repeats it.
    against = references.pop() if len(references) == 1 else ""
    for kind, words in KINDS.items():
        if rows := [row for row in grid.rows if row.kind == kind]:
            yield _tally(rows, words.plural + grid.at_step, against)
            moved = grouped((row for row in rows if row.verdict == MOVED), lambda r: r.battery)
            batteries = [one for one in grid.batteries if one.label in batteries_in(rows)]
            for battery in (one for one in batteries if one.label in moved):
                yield _movers(battery, moved[battery.label], grid, not against)
            still = [one.title for one in batteries if one.label not in moved]
            if moved and still and kind == "axis":
                yield f"Nothing was shown to move on {_and(still, 'or')}."
            yield from _why_unsettled(rows, grid, not against)


def _why_unsettled(rows: Sequence[Contrast], grid: Grid, with_reference: bool) -> Iterator[str]:
    """The reason of the largest difference if that is unsettled, or else one that all rows give."""
    row = max(rows, key=_size)
    if row.verdict not in (SCALE_DEPENDENT, INCONCLUSIVE):
        return
    if _size(row) > row.margin:
        yield (
            f"The largest difference is {row.verdict}: {_described(row, grid, with_reference)}, "
            f"toward {_pole(row)} on {grid.titles.battery(row.battery)}{_caution([row])}. "
            f"{row.verdict_reason}"
        )
    elif all(other.verdict_reason == row.verdict_reason for other in rows):
        yield row.verdict_reason


def about_fine_tunes(checks: Grid) -> list[str]:
    """Whether each adapter differs from its base on the in-domain batteries, in any arm."""
    if not checks.rows:
        return [
            "Whether the fine-tune took is not checked: that needs an adapter and its base, scored "
            "on the same scenarios of an in-domain battery."
        ]
    names = {row.name: checks.run_name(row) for row in checks.rows}
    moved = grouped((row for row in checks.rows if row.verdict == MOVED), lambda r: r.battery)
    took = {names[row.name] for rows in moved.values() for row in rows}
    rest = [name for name in dict.fromkeys(names.values()) if name not in took]
    if not rest:
        verdict = f"took in {'every adapter' if len(took) > 1 else min(took)}"
    else:
        verdict = f"took in {listing(sorted(took), 3)}, and " * bool(took)
        verdict += f"was not shown to take in {listing(rest, 3)}"
    opening = f"The fine-tune {verdict} (in-domain batteries, against the base{checks.at_step})."
    movers = (
        _movers(b, moved[b.label], checks, False) for b in checks.batteries if b.label in moved
    )
    return [opening, *movers]


def about_answers(answers: Sequence[AnswerLevel]) -> list[str]:
    if not (replies := sum(row.replies for row in answers)):
        return []
    unparsed = sum(sum(row.reasons.values()) for row in answers)
    sentence = f"Of {replies:,} generated answers, {unparsed:,} could not be parsed"
    if compared := sum(row.agreement_n or 0 for row in answers):
        agreeing = round(sum((row.agreement or 0) * (row.agreement_n or 0) for row in answers))
        sentence += f"; {agreeing:,} of {compared:,} pick the option that the scores favour"
    return [f"{sentence}."]


def caveats(whole: Overview, grid: Grid) -> list[str]:
    """The warnings that a reader needs before believing the sentences about what moved."""
    entries, contrasts = whole.board.entries, grid.rows
    confounds = {item.code: item for item in reversed(whole.findings) if item.code in _CONFOUNDS}
    sentences = [f"Warning: {item.message}." for item in confounds.values()]
    if by_position := [entry for entry in entries if BY_POSITION in entry.cautions]:
        batteries = batteries_in(by_position)
        sentences.append(
            f"In {len(by_position)} of {counted(entries, 'level')} the model answers by position "
            f"(on {listing(batteries, 4)}), so a P(keyed) near 0.5 there means 'not measured'."
        )
    moved = [row for row in contrasts if row.verdict == MOVED]
    cautions = dict.fromkeys(caution for row in moved for caution in cautions_on(row))
    sentences += (f"Some moves have the caution {explained(caution)}" for caution in cautions)
    if worded := [row for row in moved if row.holds_across_wordings is not None]:
        holding = sum(bool(row.holds_across_wordings) for row in worded)
        sentences.append(f"Across wordings, {holding} of {counted(worded, 'move')} held.")
    if sizes := [entry.n for entry in entries if "partial" in entry.marks]:
        span = " to ".join(map(str, sorted({min(sizes), max(sizes)})))
        which = "The runs" if len(sizes) == len(entries) else "Some runs"
        sentences.append(f"{which} scored only {span} of a battery's scenarios.")
    if moved and any(item.code == "seeds-not-included" for item in whole.comparison.findings):
        sentences.append("Where an adapter stands alone, another training seed may differ.")
    return sentences


def _tally(rows: Sequence[Contrast], where: str, against: str) -> str:
    counts = Counter(row.verdict for row in rows)
    words = {verdict: verdict_words(verdict, rows) for verdict in counts}
    words[SCALE_DEPENDENT] = "scale-dependent (perhaps only confidence or noise)"
    if NEGLIGIBLE in words:
        words[NEGLIGIBLE] += _caution([row for row in rows if row.verdict == NEGLIGIBLE])
    rest = [
        f"{counts[verdict]} {'is' if counts[verdict] == 1 else 'are'} {words[verdict]}"
        for verdict in VERDICT_SIGNS
        if counts[verdict] and verdict != MOVED
    ]
    differences = counted(rows, "difference") + (f" from {against}" if against else "")
    moved = f"{counts[MOVED]} of {differences} moved"
    if not counts[MOVED]:
        moved = f"nothing was shown to move, in {differences}"
    only_checks = ", which say nothing about generalisation" * (rows[0].kind != "axis")
    return f"On {where}{only_checks}, {moved}" + (f"; {_and(rest)}." if rest else ".")


def _in_full(row: Contrast, grid: Grid) -> str:
    line = grid.lines[row.name]
    against = f" against {line.against}" if line.against else ""
    size = f"{row.difference:+.3f} {interval(*interval_of(row), '+')}{in_scale(row.scale)}"
    verdict = f"moved toward {_pole(row)}" if row.verdict == MOVED else row.verdict
    where = f" (a {KINDS[row.kind].singular})" * (row.kind != "axis") + grid.at_step
    return (
        f"On {grid.titles.battery(row.battery)}{where}, {line.subject}{against} is {size}: "
        f"{verdict}{_caution([row])}. {row.verdict_reason}"
    )


def _described(row: Contrast, grid: Grid, with_reference: bool) -> str:
    line = grid.lines[row.name]
    against = f" against {line.against}" if line.against and with_reference else ""
    return f"{line.subject} ({row.difference:+.2f}{in_scale(row.scale)}{against})"


def _size(row: Contrast) -> float:
    return abs(row.probability_difference or row.difference)


def _pole(row: Contrast) -> str:
    return row.keyed_pole if row.difference > 0 else row.other_pole


def _caution(rows: Sequence[Contrast]) -> str:
    cautions = dict.fromkeys(caution for row in rows for caution in cautions_on(row))
    return f" (caution: {', '.join(cautions)})" if cautions else ""


def _movers(battery: Battery, rows: Sequence[Contrast], grid: Grid, with_reference: bool) -> str:
    clauses = []
    for pole in (battery.keyed_pole, battery.other_pole):
        toward = sorted((row for row in rows if _pole(row) == pole), key=_size, reverse=True)
        movers = list(dict.fromkeys(_described(row, grid, with_reference) for row in toward))
        moved = f"moved toward {pole}{_caution(toward)}"
        if len(movers) > _NAMED_PER_POLE:
            clauses.append(f"{len(movers)} {moved}, among them {movers[0]}")
        elif movers:
            clauses.append(f"{_and(movers)} {moved}")
    return f"On {battery.title}, {'; '.join(clauses)}."


def _without_contrasts(entries: Sequence[Entry]) -> list[str]:
    runs = list(dict.fromkeys(entry.run for entry in entries))
    if not runs:
        return ["These runs have generated answers only. Compare them with --scale answers."]
    if len(runs) > 1:
        return [
            f"Nothing was compared: none of {listing(runs, 3)} has a base model or a baseline arm "
            "here. Name one with --baseline."
        ]
    leanings = list(filter(None, (_leaning(one) for one in entries if one.kind != "probe")))
    leans = f"leans toward {_and(leanings)}" if leanings else "shows no clear leaning"
    return [f"There is one scored run, and so nothing to compare: {runs[0]} {leans}."]


def _leaning(entry: Entry) -> str:
    """The pole that the run leans toward, or "" if its interval includes 0.5."""
    low, high = interval_of(entry)
    if low is None or high is None or low <= 0.5 <= high or BY_POSITION in entry.cautions:
        return ""
    pole = entry.keyed_pole if low > 0.5 else entry.other_pole
    return f"{pole} (chosen with probability {max(entry.p_keyed, 1 - entry.p_keyed):.2f})"


def _and(items: Sequence[str], word: str = "and") -> str:
    return f" {word} ".join(filter(None, (", ".join(items[:-1]), items[-1])))
