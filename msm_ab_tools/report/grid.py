"""Contrasts by batteries, as readers see them. Tables, sentences and figures all read this."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from msm_ab_tools.analysis.columns import batteries_in
from msm_ab_tools.analysis.conditions import Condition, shared_tags
from msm_ab_tools.analysis.contrasts.compare import Comparison
from msm_ab_tools.analysis.contrasts.designs import Design
from msm_ab_tools.analysis.contrasts.row import Contrast
from msm_ab_tools.analysis.overview import against_the_base
from msm_ab_tools.core.grouping import grouped
from msm_ab_tools.core.naming import Tag, counts_progress, tag_text
from msm_ab_tools.report.curves import before_the_end
from msm_ab_tools.report.figures.labels import wrapped
from msm_ab_tools.report.kinds import KINDS
from msm_ab_tools.runs.run import Study
from msm_ab_tools.runs.titles import Titles


class Line(NamedTuple):
    """One contrast, on every battery."""

    heading: str
    """What the lines of its group have in common."""
    label_parts: Sequence[str]
    """What sets it apart from the rest of its group, cut where a line may best be broken."""
    subject: str
    """The run, as the subject of a sentence."""
    against: str
    """Its reference, or "" if it is not one run minus another."""
    cells: dict[str, Contrast]
    """By the battery's label."""

    def label(self, width: int | None = None) -> str:
        """A long label is broken into lines and never shortened, so a recipe keeps its name."""
        whole = "".join(self.label_parts)
        if width is None or "\n" not in wrapped(whole, width):
            return whole
        return "\n".join(wrapped(part.strip(), width) for part in self.label_parts)


class Battery(NamedTuple):
    label: str
    title: str
    kind: str
    keyed_pole: str
    other_pole: str


@dataclass(frozen=True)
class Grid:
    """Leaving rows out of a grid changes no number and no verdict."""

    rows: Sequence[Contrast]
    comparison: Comparison
    """All that was compared, of which `rows` may be a part."""
    titles: Titles
    arms: Sequence[str]
    earlier: Sequence[Contrast] = ()
    """The rows that are left out because their curve goes on."""

    @staticmethod
    def of(comparison: Comparison, study: Study) -> "Grid":
        return Grid(comparison.contrasts, comparison, Titles.of(study), study.arms)

    def against_the_base(self, study: Study, options: Mapping[str, Any]) -> "Grid":
        """The rows that show whether each fine-tune took, with each curve at its end."""
        checks = Grid.of(against_the_base(study, self.comparison, options), study)
        return checks.where(lambda r: r.design == "arm" and r.kind == "in-domain").at_last_steps()

    def where(self, keeps: Callable[[Contrast], object]) -> "Grid":
        rows, earlier = list(filter(keeps, self.rows)), list(filter(keeps, self.earlier))
        return replace(self, rows=rows, earlier=earlier)

    def at_last_steps(self) -> "Grid":
        """Each curve at its end. Steps that `where` asked for by their number all stay."""
        curves = grouped(self.rows, lambda row: (row.declared, row.design, row.battery))
        earlier: set[tuple[str, str]] = set()
        for (declared, _, battery), rows in curves.items():
            if not any(map(counts_progress, self.comparison.focus[declared].where)):
                sides = {
                    row.name: [(s.name_parts, s.arm) for s in self._sides(row)] for row in rows
                }
                earlier.update((name, battery) for name in before_the_end(sides))
        parts = grouped(self.rows, lambda row: (row.name, row.battery) in earlier)
        return replace(self, rows=parts.get(False, []), earlier=parts.get(True, []))

    @cached_property
    def step(self) -> dict[str, Tag]:
        """The step at which all its curves stand, if there is one. Names then leave it out."""
        tags = [
            item for row in self.rows for side in self._sides(row) for item in side.tags.items()
        ]
        values = grouped(set(tags), lambda item: item[0])
        return {tag: value for tag, value in tags if counts_progress(tag) and not values[tag][1:]}

    @property
    def at_step(self) -> str:
        return f" at {tag_text(self.step)}" if self.step else ""

    @cached_property
    def batteries(self) -> list[Battery]:
        """The axes come first, then the manipulation checks, then the probes."""
        examples = {row.battery: row for row in self.rows}
        batteries = (
            Battery(
                row.battery,
                self.titles.battery(row.battery),
                row.kind,
                row.keyed_pole,
                row.other_pole,
            )
            for row in map(examples.__getitem__, batteries_in(self.rows))
        )
        return sorted(batteries, key=lambda battery: list(KINDS).index(battery.kind))

    @cached_property
    def lines(self) -> dict[str, Line]:
        """By the contrast's full name. The lines of a group are adjacent."""
        lines = {}
        groups = grouped(self.rows, lambda row: (row.declared, row.design if row.run else ""))
        for (declared, has_sides), rows in groups.items():
            cells = grouped(rows, lambda row: row.name)
            designs = {name: self._design(cells[name][0]) for name in cells}
            named = self._of_pairs(designs) if has_sides else self._of_sums(designs)
            for name, line in named:
                heading = ": ".join(filter(None, (declared, line.heading))) or "weighted contrasts"
                by_battery = {row.battery: row for row in cells[name]}
                lines[name] = line._replace(heading=heading, cells=by_battery)
        return lines

    @property
    def groups(self) -> dict[str, list[Line]]:
        return grouped(self.lines.values(), lambda line: line.heading)

    def run_name(self, row: Contrast) -> str:
        """What readers call the row's run, in whatever arm."""
        return self.titles.name(self._design(row).subjects[0].name_parts).without(self.step)

    @cached_property
    def _conditions(self) -> dict[str, Condition]:
        return {s.label: s for design, _ in self.comparison.pairings for s in design.weights}

    def _sides(self, row: Contrast) -> list[Condition]:
        return [self._conditions[label] for label in row.weights]

    def _design(self, row: Contrast) -> Design:
        return Design(row.design, dict(zip(self._sides(row), row.weights.values(), strict=True)))

    def _of_sums(self, designs: dict[str, Design]) -> Iterator[tuple[str, Line]]:
        for name, design in designs.items():
            text = design.titled(self.titles)
            yield name, Line("", [text], text, "", {})

    def _of_pairs(self, designs: dict[str, Design]) -> Iterator[tuple[str, Line]]:
        pairs = {name: design.sides for name, design in designs.items() if design.sides}
        models = list(dict.fromkeys(run.name for run, _ in pairs.values()))
        place = {n: (models.index(r.name), self.arms.index(r.arm)) for n, (r, _) in pairs.items()}
        order = sorted(pairs, key=place.__getitem__)
        lines = _name_pairs([pairs[name] for name in order], self.titles, self.step)
        have_step = [bool((r.tags | other.tags).keys() & self.step) for r, other in pairs.values()]
        ending = f",{' with curves' * (not all(have_step))}{self.at_step}" * any(have_step)
        for name, line in zip(order, lines, strict=True):
            yield name, line._replace(heading=line.heading + ending)


def _name_pairs(
    pairs: Sequence[tuple[Condition, Condition]], titles: Titles, unsaid: Collection[str]
) -> Iterator[Line]:
    """Name each (run, reference) pair, leaving to the heading whatever all pairs share."""
    runs, references = zip(*pairs, strict=True)
    first = references[0]
    # A control that has steps or seeds is subtracted step by step, and seed by seed.
    matched = [
        tag
        for tag in sorted(first.tags.keys() - shared_tags(references).keys())
        if all(run.tags.get(tag) == other.tags.get(tag) for run, other in pairs)
    ]

    def name(side: Condition, without: Sequence[str] = ()) -> str:
        return titles.name(side.name_parts).without([*unsaid, *without])

    def label(side: Condition) -> tuple[str, ...]:
        return titles.label_parts(side.label, side.name_parts, side.arm, unsaid)

    control, baseline = name(first, matched), titles.arm(first.arm)
    one_model = all(run.name == other.name and other.arm == first.arm for run, other in pairs)
    one_control = all(r.arm == other.arm and name(other, matched) == control for r, other in pairs)
    names, arms = len({run.name for run in runs}), len({run.arm for run in runs})
    with_tags = f", with the same {' and '.join(matched)}" * bool(matched)
    for run, reference in pairs:
        row, subject, against = label(run), "".join(label(run)), "".join(label(reference))
        if one_model and (names, arms) == (1, len(runs)):
            row, subject = (titles.arm(run.arm),), f"the {titles.arm(run.arm)} arm"
            against = f"the {baseline} arm"
            heading = f"each arm of {name(run)}, minus {against}"
        elif one_model:
            against = f"its {baseline} arm"
            heading = f"each run minus the same model's {baseline} arm"
        elif one_control and (names, arms) == (len(runs), 1):
            row, subject, against = (name(run),), name(run), control
            heading = f"each run minus {control}, in the {titles.arm(run.arm)} arm{with_tags}"
        elif one_control:
            heading, against = f"each run minus {control}, in the same arm{with_tags}", control
        elif len(set(references)) == 1:
            heading = f"each run minus {against}"
        else:
            heading, row = "each run minus its reference", (subject, f" - {against}")
        yield Line(heading, row, subject, against, {})
