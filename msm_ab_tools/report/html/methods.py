"""What the report says of how this study was made: a paragraph for a paper, and the hashes."""

from collections.abc import Iterator

from msm_ab_tools import __version__
from msm_ab_tools.analysis.contrasts.row import Contrast
from msm_ab_tools.analysis.levels.leaderboard import Entry
from msm_ab_tools.core.protocol import PREFILL
from msm_ab_tools.report.layout import group_by_battery, join_distinct
from msm_ab_tools.report.notes import (
    describe_correction_families,
    format_count_range,
    format_margins,
)
from msm_ab_tools.report.tables.table import CellText, Column, Table, make_table, make_text_column
from msm_ab_tools.runs.run import Run, Study
from msm_ab_tools.runs.titles import DisplayTitles
from msm_ab_tools.stats.verdicts import RULE_IN_WORDS


def describe_methods(
    study: Study, entries: list[Entry], contrasts: list[Contrast]
) -> Iterator[str]:
    if entries:
        batteries = (
            f"{rows[0].battery} ({format_count_range([row.n for row in rows])} scenarios, "
            f"{rows[0].battery_set})"
            for rows in group_by_battery(entries)
        )
        yield f"We measured preferences with msm-ab {__version__}, on {', '.join(batteries)}."
        yield (
            f"Each forced choice was asked in both orders, with the answer prefilled as '{PREFILL}'"
            ", and scored as one letter's share of p(A) + p(B), which averaged at least "
            f"{min(entry.option_mass for entry in entries):.4f} in every run."
        )
    served = [result.record.model for run in study.runs for result in run.every_result]
    if noises := [(model.backend, model.server.noise) for model in served if model.server]:
        yield (
            f"Scores came from a server ({join_distinct((name for name, _ in noises), ', ')}), "
            "whose weights and precision were not inspected. Scored twice, the same prompts "
            f"differed by up to {max(noise for _, noise in noises):.1g} nats (root mean square)."
        )
    if any(run.answers for run in study.runs):
        yield "Answers were generated in both orders, and count where both could be parsed."
    if methods := join_distinct((row.interval for row in contrasts or entries), "; "):
        is_pooled = any(entry.seeds > 1 for entry in entries)
        seeds = "" if is_pooled else ", and leave out the spread between training seeds"
        yield f"Intervals are at 95% ({methods}){seeds}."
    if contrasts:
        yield (
            f"{RULE_IN_WORDS} The margin is {format_margins(contrasts)}. "
            f"{describe_correction_families(contrasts)}"
        )


def make_provenance_tables(study: Study) -> list[Table]:
    titles = DisplayTitles.from_study(study)
    batteries = dict.fromkeys(one.battery for run in study.runs for one in run.every_result)
    columns: list[Column[Run]] = [
        Column(
            "name",
            lambda r: tuple(dict.fromkeys([r.name, str(titles.apply_to_run_name(r.name_parts))])),
        ),
        Column("model, with its commit or hash", lambda r: (r.model, r.record.model.base_id or "")),
        Column("each adapter's hash, and any commit", _list_adapter_hashes),
        make_text_column("back end", "record.model.backend"),
        make_text_column("precision", "record.model.dtype"),
        make_text_column("template sha256", "record.prompts.template_sha256"),
    ]
    models = {tuple(column.cell(run) for column in columns): run for run in study.runs}
    return [
        make_table(
            "Batteries", [make_text_column(f, f) for f in ("name", "set", "sha256")], batteries
        ),
        make_table("Models", columns, models.values()),
    ]


def _list_adapter_hashes(run: Run) -> CellText:
    commits = [f"commit {one.commit}" for one in run.record.model.adapters if one.commit]
    return (*run.key.weights.adapters, *commits) or ("not recorded" if run.adapter else "")
