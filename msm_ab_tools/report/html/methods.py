"""What the report's Methods say about this study, in enough detail for a paper."""

from collections.abc import Iterator, Sequence
from typing import Any

from msm_ab_tools.analysis.contrasts.row import ANSWERS, Contrast
from msm_ab_tools.analysis.overview import Overview
from msm_ab_tools.core.grouping import grouped
from msm_ab_tools.report.notes import about_families, span
from msm_ab_tools.report.tables.table import CellText, Column, Table, make_table, text_column
from msm_ab_tools.runs.run import Run, Study
from msm_ab_tools.runs.titles import Titles
from msm_ab_tools.stats.verdicts import LOG_ODDS_PER_PROBABILITY, RULE_IN_WORDS


def _scenarios_scored(study: Study) -> dict[Any, str]:
    """For each battery, a text such as "50 of 100"."""
    results = grouped((one for run in study.runs for one in run.every_result), lambda r: r.battery)
    return {
        battery: f"{span([len(result.scenarios) for result in results[battery]])} of {battery.size}"
        for battery in results
    }


def describe_samples(whole: Overview) -> Iterator[str]:
    """The true n: the scenarios that were scored, those that were compared, and the seeds."""
    sizes = (f"{n} in {one.name} ({one.set})" for one, n in _scenarios_scored(whole.study).items())
    yield f"The scenarios scored were {', '.join(sizes)}."
    if contrasts := whole.comparison.contrasts:
        yield f"A contrast rests on n = {span([row.n for row in contrasts])} of them."
    seeds = [count for row in whole.comparison.contrasts for count in row.seeds]
    seeds += [entry.seeds for entry in whole.board.entries]
    if pooled := set(seeds) - {1}:
        yield (
            f"Where a recipe's {span(pooled)} training seeds are pooled, intervals and p-values "
            "are based on t, and include the spread between seeds."
        )
    else:
        yield "Variance between training seeds is not included."


def describe_verdicts(contrasts: Sequence[Contrast], checks: Sequence[Contrast]) -> Iterator[str]:
    yield RULE_IN_WORDS
    for declared, (row, *_) in grouped(contrasts, lambda row: row.declared).items():
        whose = f"In the declared contrast {declared}, the" if declared else "The"
        unit = f"P(keyed), and {row.margin * LOG_ODDS_PER_PROBABILITY:g} in log-odds"
        unit = "pick rate" if row.scale == ANSWERS else unit
        yield f"{whose} margin is {row.margin:g} in {unit}."
    if contrasts:
        yield f"P-values come from paired t-tests. {about_families(contrasts)}"
    if checks and checks[0] not in contrasts:
        yield f"The checks against the base are a family of their own, of {checks[0].family_size}."


def provenance_tables(study: Study) -> list[Table]:
    scored, titles = _scenarios_scored(study), Titles.of(study)
    battery_columns = [
        text_column("battery", "name"),
        text_column("set", "set"),
        Column("scenarios scored", scored.__getitem__, numeric=True),
        text_column("sha256", "sha256"),
    ]
    model_columns: list[Column[Run]] = [
        Column("name", lambda r: tuple(dict.fromkeys([r.name, str(titles.name(r.name_parts))]))),
        Column("model, with its commit or hash", lambda r: (r.model, r.record.model.base_id or "")),
        Column("each adapter's hash, and any commit", _adapter_hashes),
        text_column("back end", "record.model.backend"),
        text_column("precision", "record.model.dtype"),
        text_column("template sha256", "record.prompts.template_sha256"),
    ]
    arm_columns: list[Column[Run]] = [
        Column("arm", lambda run: (run.arm, titles.arms.get(run.arm, ""))),
        Column("before the question", _messages, max_width=80),
    ]
    return [
        make_table("Batteries", battery_columns, scored),
        _table_without_repeats("Models", model_columns, study.runs),
        _table_without_repeats("Arms", arm_columns, study.runs),
    ]


def _table_without_repeats(title: str, columns: list[Column[Run]], runs: list[Run]) -> Table:
    distinct = {tuple(column.cell(run) for column in columns): run for run in runs}
    return make_table(title, columns, distinct.values())


def _adapter_hashes(run: Run) -> CellText:
    commits = [f"commit {one.commit}" for one in run.record.model.adapters if one.commit]
    return (*run.key.weights.adapters, *commits) or ("not recorded" if run.adapter else "")


def _messages(run: Run) -> CellText:
    messages = run.record.prompts.arm.messages
    return tuple(f"{turn['role']}: {turn['content']}" for turn in messages) or "nothing"
