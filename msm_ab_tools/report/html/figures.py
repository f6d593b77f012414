"""Which figures the report has, and how they are drawn into the page and into files."""

import base64
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msm_ab_tools.analysis.contrasts.row import Contrast
from msm_ab_tools.analysis.levels.leaderboard import Entry
from msm_ab_tools.core.findings import Finding
from msm_ab_tools.io.progress import tracked
from msm_ab_tools.report.figures.arrangement import is_numeric
from msm_ab_tools.report.figures.contrasts import contrast_figure
from msm_ab_tools.report.figures.levels import level_figure
from msm_ab_tools.report.figures.paper import FILE_TYPES, PaperFigure
from msm_ab_tools.report.layout import at_last_steps

# With more models than this, the map and the levels show only the last checkpoint of each curve.
_MOST_MODELS = 12


class PlannedFigure(NamedTuple):
    file_name: str
    caption: str
    """A figure without one is only written to a file."""
    draw: Callable[[], PaperFigure]


class Image(NamedTuple):
    caption: str
    address: str
    inches: float


def plan_figures(entries: list[Entry], contrasts: list[Contrast]) -> Iterator[PlannedFigure]:
    is_crowded = len({entry.name for entry in entries}) > _MOST_MODELS
    if contrasts:
        ends = at_last_steps(contrasts)
        draw = partial(contrast_figure, ends, is_map=False)
        yield PlannedFigure("forest", "The forest: each contrast's interval and verdict.", draw)
        draw = partial(contrast_figure, ends if is_crowded else contrasts, is_map=True)
        yield PlannedFigure("map", "The map: each contrast on each battery.", draw)
    if entries:
        shown = at_last_steps(entries) if is_crowded else entries
        caption = "The levels: each run's P(keyed)."
        if len(shown) < len(entries):
            caption += " Each curve is shown at its last step."
        yield PlannedFigure("levels", caption, partial(level_figure, shown))
    if tag := _tag_of_longest_curve(entries):
        shown = [entry for entry in entries if tag in entry.tags or not entry.is_adapter]
        caption = f"The curves: P(keyed) over {tag}."
        yield PlannedFigure(f"curves_{tag}", caption, partial(level_figure, shown, tag))


def _tag_of_longest_curve(entries: Sequence[Entry]) -> str | None:
    """A numeric tag along which some runs differ, unless it is a seed."""
    runs = {entry.run: entry.display.runs[0] for entry in entries}.values()
    lengths = Counter(
        (tag, run.label([tag]))
        for run in runs
        for tag in sorted(run.tags)
        if "seed" not in tag.lower()
    )
    for (tag, _), length in lengths.most_common():
        if length > 1 and is_numeric(tag, [run.tags[tag] for run in runs if tag in run.tags]):
            return tag
    return None


def draw_figures(
    plans: Sequence[PlannedFigure], folder: str | Path | None
) -> tuple[list[Image], dict[Path, bytes], list[Finding]]:
    """The page's images, the files for `folder`, and the figures' findings."""
    images, findings = [], []
    files: dict[Path, bytes] = {}
    for index, plan in enumerate(tracked(plans, "Drawing")):
        figure = plan.draw()
        contents = {kind: figure.as_file(kind) for kind in (FILE_TYPES if folder else ["svg"])}
        if plan.caption:
            address = f"data:image/svg+xml;base64,{base64.b64encode(contents['svg']).decode()}"
            images.append(Image(plan.caption, address, figure.get_figwidth()))
        if folder:
            name = re.sub(r"[^A-Za-z0-9_.-]+", "-", plan.file_name)[:120]
            if Path(folder, f"{name}.svg") in files:
                name += f"_{index}"
            files |= {Path(folder, f"{name}.{kind}"): contents[kind] for kind in contents}
        # The tables have whatever a figure leaves out, so that must not fail --strict.
        findings += [
            replace(item, severity="info") if item.code == "figure-incomplete" else item
            for item in figure.findings
        ]
    return images, files, findings
