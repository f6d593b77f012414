"""Where each run goes in a figure of levels: its place along x, its colour and its line."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import chain
from typing import NamedTuple

from msm_ab_tools.analysis.display import RunTitle
from msm_ab_tools.analysis.levels.leaderboard import Entry
from msm_ab_tools.core.findings import join_first_few, refusal
from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.core.naming import Tag, is_training_progress_tag, make_tag_sort_key

ADAPTER, ARM = "adapter", "arm"
MAX_SLOTS = 40
MAX_COLOURS = 14
MAX_LINES = 8
MAX_BASE_MODELS = 4


class RunPlacement(NamedTuple):
    x: Tag
    """The tag's value if the figure shows curves, and otherwise the run's label on the x axis."""
    colour: str
    line: str = ""
    """The label of the dash pattern, which tells curves of the same colour apart."""


class FigureArrangement(NamedTuple):
    x: str
    """What the x axis shows: "adapter", "arm" or a tag's name."""
    is_curve: bool
    points: dict[str, RunPlacement]
    """Each run's placement by the run's label, in order from left to right."""
    base_lines: dict[str, RunPlacement]
    """The base models in a figure of curves, which are drawn as horizontal lines."""
    colours: list[str]
    omissions: list[str]


def arrange_runs_in_figure(
    entries: Sequence[Entry], x: str | None, hue: str | None
) -> FigureArrangement:
    runs = {entry.run: entry.display.runs[0] for entry in entries}
    x, hue = _choose_x_and_hue(runs.values(), x, hue)
    is_curve = _is_numeric_tag(x, [run.tags[x] for run in runs.values() if x in run.tags])
    runs = dict(sorted(runs.items(), key=lambda item: _make_run_sort_key(x, item[1])))
    spots = _place_runs(runs, x, hue, is_curve)
    points = {label: spots[label] for label in runs if x in runs[label].tags or not is_curve}
    base_lines = {e.run: spots[e.run] for e in entries if not (e.is_adapter or e.run in points)}
    omissions = []
    if untagged := [label for label in runs if label not in points | base_lines]:
        omissions.append(f"Not drawn, for lack of the tag {x}: {join_first_few(untagged, 3)}.")
    if len({spot.colour for spot in points.values()}) == 1 < len({s.line for s in points.values()}):
        # If all curves would have one colour, colours replace dash patterns, since they are easier
        # to tell apart.
        points = {label: RunPlacement(s.x, s.line.removeprefix("@")) for label, s in points.items()}
    wanted = len(points | base_lines)
    points = _drop_runs_beyond_limit(points, MAX_COLOURS, "colour")
    points = _drop_runs_beyond_limit(points, MAX_LINES, "line")
    points = points if is_curve else _drop_runs_beyond_limit(points, MAX_SLOTS, "x")
    base_lines = _drop_runs_beyond_limit(base_lines, MAX_BASE_MODELS, "line")
    if (drawn := len(points | base_lines)) < wanted:
        omissions.append(f"Only the first {drawn} of {wanted} runs fit this figure.")
    by_hue = sorted(points, key=lambda label: _make_run_sort_key(hue, runs[label]))
    colours = list(dict.fromkeys(points[label].colour for label in by_hue))
    return FigureArrangement(x, is_curve, points, base_lines, colours, omissions)


def _choose_x_and_hue(
    runs: Collection[RunTitle], x: str | None, hue: str | None
) -> tuple[str, str]:
    """Returns what the x axis shows and what the colours stand for."""
    is_one_model = len({str(run.name) for run in runs}) == 1 < len(runs)
    x = x or (ARM if hue == ADAPTER or (is_one_model and hue != ARM) else ADAPTER)
    hue = hue or (ADAPTER if x == ARM else ARM)
    known = [ADAPTER, ARM, *sorted({tag for run in runs for tag in run.tags})]
    for flag, choice in (("--x", x), ("--hue", hue)):
        if choice not in known:
            fix = f"Use one of {join_first_few(known, 20)}. A tag that is pooled cannot be drawn."
            raise refusal("bad-option", f"{flag} cannot be {choice!r}", fix=fix)
    if x == hue:
        raise refusal("bad-option", f"--x and --hue are both {x!r}", fix="Change one of them.")
    return x, hue


def _is_numeric_tag(tag: str, values: Collection[Tag]) -> bool:
    """Whether a tag's values can be the x axis of a curve.

    A tag that counts training steps may also have names, such as `final`.
    """
    numbers = [value for value in values if not isinstance(value, str)]
    return bool(numbers) and (len(numbers) == len(values) or is_training_progress_tag(tag))


def _make_run_sort_key(arm_or_tag: str, run: RunTitle) -> tuple[bool, Tag]:
    return make_tag_sort_key(
        run.arm_position if arm_or_tag == ARM else run.tags.get(arm_or_tag, -math.inf)
    )


def _place_runs(
    runs: dict[str, RunTitle], x: str, hue: str, is_curve: bool
) -> dict[str, RunPlacement]:
    """Gives each run an x value and a colour.

    If those do not identify the run, its name or arm is added to its curve's label or its x label.
    """
    names = {label: run.name.format_without_tags((x, hue)) for label, run in runs.items()}
    # Names that contain their x value, such as r8 and r16 on an axis of LoRA rank, do not get a
    # curve each.
    names_say_x = is_curve and all(
        str(run.tags.get(x, "")) in names[label] for label, run in runs.items()
    )
    shows_name = len(set(names.values())) > 1 and not names_say_x and ADAPTER not in (x, hue)
    shows_arm = len({run.arm for run in runs.values()}) > 1 and ARM not in (x, hue)

    def place_run(label: str, run: RunTitle) -> RunPlacement:
        tag = f"{hue}={run.tags[hue]}" if hue in run.tags else f"no {hue}"
        colour = {ARM: run.arm, ADAPTER: names[label]}.get(hue, tag)
        value = run.arm if x == ARM else run.tags.get(x)
        name = names[label] if shows_name or value is None else ""
        arm = f"@{run.arm}" if shows_arm else ""
        if is_curve:
            return RunPlacement(value or 0, colour, name + arm)
        return RunPlacement(
            name + arm if value is None else f"{value}, {name}".rstrip(", ") + arm, colour
        )

    spots = {label: place_run(label, run) for label, run in runs.items()}
    uses = Counter(spots.values())
    for label, spot in spots.items():
        if uses[spot] > 1:  # runs that would share a point are told apart by their full labels
            spots[label] = spot._replace(line=label) if is_curve else spot._replace(x=label)
    return spots


def _drop_runs_beyond_limit(
    placements: dict[str, RunPlacement], limit: int, aspect: str
) -> dict[str, RunPlacement]:
    """Keeps the runs that have one of the first `limit` distinct values of `aspect`, which is
    "colour", "line" or "x".
    """
    groups = group_by(placements, lambda label: getattr(placements[label], aspect))
    kept = set(chain(*list(groups.values())[:limit]))
    return {label: spot for label, spot in placements.items() if label in kept}
