"""What the map and the forest share: which contrasts fit, their rows, and their headers."""

from matplotlib.axes import Axes
from matplotlib.transforms import blended_transform_factory

from msm_ab_tools.analysis.contrasts.row import Contrast
from msm_ab_tools.analysis.scales import LOG_ODDS
from msm_ab_tools.report.figures.labels import shortened, size_of, wrapped
from msm_ab_tools.report.figures.paper import CHARACTER, LINE, as_sentence
from msm_ab_tools.report.grid import Battery, Grid
from msm_ab_tools.report.kinds import KINDS
from msm_ab_tools.report.tables.overview import about_curves, about_families, sample_size
from msm_ab_tools.report.tables.signs import CautionSigns
from msm_ab_tools.stats.verdicts import LOG_ODDS_PER_PROBABILITY, MOVED

MAX_ROWS = 40
MINUS = "\N{MINUS SIGN}"
_LABEL_WIDTH = 30


def most_moved(grid: Grid) -> tuple[Grid, list[str]]:
    """The contrasts that a figure has room for, and what it must say of the rest."""

    def interest(row: Contrast) -> tuple[bool, bool, bool, float]:
        return bool(row.declared), row.verdict == MOVED, row.kind == "axis", abs(row.difference)

    names = list(dict.fromkeys(row.name for row in sorted(grid.rows, key=interest, reverse=True)))
    omission = f"only the {MAX_ROWS} contrasts that moved most are drawn, of {len(names)}"
    return grid.where(lambda row: row.name in names[:MAX_ROWS]), [omission] * (
        len(names) > MAX_ROWS
    )


def margin_of(row: Contrast) -> float:
    """The margin, on the row's own scale."""
    return row.margin * (LOG_ODDS_PER_PROBABILITY if row.scale == LOG_ODDS else 1)


def header(battery: Battery) -> str:
    name = f"{wrapped(battery.title, 14)}\n{KINDS[battery.kind].tag}".rstrip()
    poles = shortened([battery.keyed_pole, battery.other_pole], 30)
    keyed, other = (wrapped(poles[pole], 15) for pole in (battery.keyed_pole, battery.other_pole))
    return f"{name}\n\n+ {keyed}\n{MINUS} {other}"


def notes_on(grid: Grid, signs: CautionSigns, omissions: list[str]) -> list[str]:
    sets = " and ".join(sorted({row.battery_set for row in grid.rows}))
    notes = [sample_size(grid.rows, f"{sets} "), *signs.notes(in_full=False)]
    notes += dict.fromkeys(KINDS[battery.kind].meaning for battery in grid.batteries)
    return [*notes, about_curves(grid), about_families(grid), *map(as_sentence, omissions)]


def label_inches(grid: Grid) -> float:
    return CHARACTER * size_of(_labels(grid))[0]


def _labels(grid: Grid) -> list[str]:
    return [line.label(_LABEL_WIDTH) for line in grid.lines.values()]


class Rows:
    """A row for each contrast, under the heading of its group, in a figure `width` inches wide."""

    def __init__(self, grid: Grid, width: float) -> None:
        self._labels = _labels(grid)
        self._headings: dict[int, str] = {}
        self.place: dict[str, int] = {}
        last = ""
        for name, line in grid.lines.items():
            if line.heading != last:
                last = line.heading
                for text in wrapped(last, int(width / CHARACTER / 1.15)).split("\n"):
                    self._headings[len(self)] = text
            self.place[name] = len(self)

    def __len__(self) -> int:
        return len(self.place) + len(self._headings)

    @property
    def inches(self) -> float:
        return len(self) * (0.08 + LINE * size_of(self._labels)[1])

    def label(self, axes: Axes) -> None:
        axes.set_ylim(len(self) - 0.5, -0.5)
        axes.set_yticks(list(self.place.values()), self._labels)
        from_the_edge = blended_transform_factory(axes.figure.transFigure, axes.transData)
        for y, text in self._headings.items():
            heading = axes.text(
                0.01, y + 0.1, text, transform=from_the_edge, va="center", weight="bold"
            )
            heading.set_in_layout(False)
