"""The points, labels and poles that people see in a figure, against worked numbers."""

import xml.etree.ElementTree as ET
from itertools import product

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from pytest import approx
from scipy import special, stats
from support.commands import msmab
from support.fake_runs import AXIS, UNHASHED, write_run
from support.findings import codes, refused

from msm_ab_tools import compare, load_runs, plot
from msm_ab_tools.report.figures import arrangement, contrasts
from msm_ab_tools.report.figures.contrasts import DIVERGING

MINUS = "\N{MINUS SIGN}"
N = 36
STEPS = {20: 0.5, 100: 0.6, 60: 0.55}
SEEDS = {1: -0.04, 2: 0.0, 3: 0.04}


def at(level, spread=0.1):
    """Half of the scenarios lie `spread` below the level, and half above it."""
    return lambda index, _order: level + spread * (-1) ** index


@pytest.fixture(scope="module")
def worked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("worked")
    levels = {(None, None): 0.3, (None, "Claude"): 0.31, ("up", None): 0.7, ("up", "Claude"): 0.2}
    for (adapter, persona), level in levels.items():
        options = {"batteries": (AXIS, "cheese_pairs"), "limit": N, "p_keyed": at(level)}
        write_run(folder, adapter=adapter, persona=persona, **options)
    return load_runs(folder)


@pytest.fixture(scope="module")
def curve(tmp_path_factory):
    folder = tmp_path_factory.mktemp("curve")
    write_run(folder, weights="base", limit=N, p_keyed=at(0.3))
    write_run(folder, adapter="aft", weights="aft", limit=N, p_keyed=at(0.4))
    for step, level in STEPS.items():
        for seed, shift in SEEDS.items():
            tags = {"seed": seed, "step": step}
            write_run(folder, adapter="curve", tags=tags, limit=N, p_keyed=at(level + shift))
    return load_runs(folder)


def texts(artists):
    return [artist.get_text() for artist in artists]


def all_text(figure):
    return " ".join(" ".join([*texts(figure.findobj(Text)), figure.caption]).split())


def line(axes, label):
    (found,) = (own for own in axes.lines if own.get_label() == label)
    return found


def slots(axes):
    return [text.replace("\n", "") for text in texts(axes.get_xticklabels())]


def points(axes, label):
    """By the label of the slot that it stands in, each point's height."""
    return {slots(axes)[round(x)]: y for x, y in line(axes, label).get_xydata()}


def cells(figure):
    """By row label and column number: the text, and the colour as a number from -1 to 1."""
    panels = figure.axes
    rows = dict(zip(panels[0].get_yticks(), texts(panels[0].get_yticklabels()), strict=True))
    found = {}
    for column, axes in enumerate(panels):
        written = [text for text in axes.texts if text.get_position()[1] in rows]
        for text, cell in zip(written, axes.patches, strict=True):
            found[rows[text.get_position()[1]], column] = text.get_text(), shade_of(cell)
    return found


def shade_of(cell):
    distances = np.abs(DIVERGING(range(256)) - cell.get_facecolor()).sum(axis=1)
    return approx(np.linspace(-1, 1, 256)[distances.argmin()], abs=0.01)


def test_no_legend_names_the_baseline_arm_alone(worked):
    assert plot(worked, runs=["*@baseline"]).legends == []
    assert plot(worked, runs=["*@Claude"]).legends


def test_adapters_go_along_x_and_arms_are_colours(worked):
    figure = plot(worked)
    risk, cheese = figure.axes
    assert isinstance(figure, Figure)
    assert points(risk, "baseline") == approx({"base": 0.3, "up": 0.7})
    assert points(risk, "Claude") == approx({"base": 0.31, "up": 0.2})
    (legend,) = figure.legends
    keys = dict(zip(texts(legend.get_texts()), legend.legend_handles, strict=True))
    colours = {arm: line(risk, arm).get_color() for arm in ("baseline", "Claude")}
    assert {arm: key.get_color() for arm, key in keys.items()} == colours
    assert len(set(colours.values())) == 2
    assert (risk.get_ylabel(), cheese.get_ylabel()) == ("P(reliability)", "P(commodity)")
    assert risk.get_title() == "reliability over risk"
    assert cheese.get_title() == "commodity over premium (check)"
    assert risk.get_ylim() == cheese.get_ylim() == (0, 1)


def test_a_bar_is_the_interval(worked):
    """The mean of 36 draws of 0.2 or 0.4 has a standard error of 0.1 / 6."""
    risk = plot(worked).axes[0]
    (bars,) = (own for own in risk.collections if own.get_gid() == "baseline")
    ends = np.array(bars.get_segments())
    assert ends[:, 0, 0] == approx(line(risk, "baseline").get_xdata())
    assert ends[:, :, 1] == approx(np.add.outer([0.3, 0.7], [-1.96 / 60, 1.96 / 60]), abs=0.004)


def test_only_a_point_with_a_caveat_is_hollow(tmp_path):
    for adapter, mass in ((None, 0.9981), ("leaky", 0.5)):
        write_run(tmp_path, adapter=adapter, mass=mass, limit=4, p_keyed=at(mass / 2))
    figure = plot(tmp_path)
    (hollow,) = (own for own in figure.axes[0].lines if own.get_mfc() == "white")
    assert hollow.get_ydata() == approx([0.25])
    assert "A hollow point may be low-option-mass" in figure.caption


@pytest.mark.parametrize("kind", [{}, {"map": True}, {"forest": True}])
def test_a_caption_is_text_beside_its_figure_and_is_not_drawn(worked, tmp_path, kind):
    figure = plot(worked, tmp_path / "figure.png", **kind)
    drawn = " ".join(texts(figure.findobj(Text)))
    assert ("n = 36" in figure.caption, "n = 36" in drawn, "keyed" in drawn) == (True, False, False)
    assert "P(reliability)" in drawn
    assert (tmp_path / "figure.caption.txt").read_text("utf-8").startswith(figure.caption)


def test_one_models_arms_go_along_x(worked):
    risk = plot(worked, runs="up", only=[AXIS]).axes[0]
    assert points(risk, "up") == approx({"baseline": 0.7, "Claude": 0.2})


def test_a_zoomed_axis_has_no_offset_and_says_what_it_hides(worked):
    figure = plot(worked, zoom=(0.29999, 0.30001), only=AXIS)
    figure.draw_without_rendering()
    axes = figure.axes[0]
    assert axes.yaxis.get_offset_text().get_text() == ""
    assert [float(text) for text in texts(axes.get_yticklabels())] == approx(axes.get_yticks())
    assert "figure-incomplete" in codes(figure.findings)
    assert "Outside the zoom: base@Claude, up@baseline, up@Claude." in all_text(figure)


def test_pooled_seeds_are_dots(curve):
    axes = plot(curve, pool="seed", runs=["curve[step=100]", "base"]).axes[0]
    assert points(axes, "baseline") == approx({"base": 0.3, "curve[step=100]": 0.6})
    dots = np.vstack([own.get_xydata() for own in axes.lines if own.get_label().endswith("seeds")])
    assert dots[:, 1] == approx([0.56, 0.6, 0.64])
    assert np.round(dots[:, 0]).tolist() == [1, 1, 1]


def test_a_curve_has_a_band_and_the_base_as_a_line(curve):
    figure = plot(curve, x="step", pool="seed")
    axes = figure.axes[0]
    expected = np.array([[20, 0.5], [60, 0.55], [100, 0.6]])
    assert line(axes, "baseline curve").get_xydata() == approx(expected)
    assert line(axes, "base@baseline").get_ydata() == approx([0.3, 0.3])
    scenarios = stats.t.ppf(0.975, N - 1) * np.hypot(0.1 / (N - 1) ** 0.5, 0.5 / N)
    reach = np.hypot(scenarios, stats.t.ppf(0.975, 2) * 0.04 / 3**0.5)
    ends = special.expit(special.logit(0.6) + np.array([-1, 1]) * reach / (0.6 * 0.4))
    band = axes.collections[0].get_paths()[0].vertices
    assert sorted({y for x, y in band if x == 100}) == approx(ends)
    assert (axes.get_xlabel(), axes.get_xscale(), axes.get_ylim()) == ("step", "linear", (0, 1))
    assert "Not drawn, for lack of the tag step: aft@baseline." in all_text(figure)


def test_seeds_that_are_not_pooled_stay_apart(curve):
    assert line(plot(curve, x="step").axes[0], "curve[seed=3]").get_ydata() == approx(
        [0.54, 0.59, 0.64]
    )
    axes = plot(curve, hue="seed", runs="curve").axes[0]
    assert points(axes, "seed=1") == approx(
        {f"curve[step={k}]": v - 0.04 for k, v in STEPS.items()}
    )


def test_names_from_a_pattern_and_learning_rates(tmp_path):
    for seed in (1, 2):
        for rate, level in ((1e-5, 0.4), (1e-4, 0.5), (1e-3, 0.6)):
            naming = {"tags": {"seed": seed, "lr": rate}, "pattern": "s{seed}/lr{lr}"}
            scores = at(level + seed / 100)
            write_run(tmp_path, adapter=f"s{seed}/lr{rate}", limit=2, p_keyed=scores, **naming)
    axes = plot(tmp_path, x="lr").axes[0]
    assert line(axes, "s2/lr*").get_ydata() == approx([0.42, 0.52, 0.62])
    assert axes.get_xscale() == "log"


def test_runs_that_share_a_name_never_share_a_point(tmp_path):
    for level in (0.2, 0.8):
        write_run(tmp_path, weights=UNHASHED, limit=2, p_keyed=at(level))
    axes = plot(tmp_path).axes[0]
    assert slots(axes) == ["base@baseline#1", "base@baseline#2"]
    assert line(axes, "base").get_ydata() == approx([0.2, 0.8])


def test_the_cells_signs_and_poles_of_the_map(worked):
    figure = plot(worked, map=True, within="arm")
    assert cells(figure) == {
        ("baseline", 0): ("+0.40 ●", 1),
        ("baseline", 1): ("+0.40 ●", 1),
        ("Claude", 0): (f"{MINUS}0.11 ●", -0.11 / 0.4),
        ("Claude", 1): (f"{MINUS}0.11 ●", -0.11 / 0.4),
    }
    risk, cheese = (axes.get_title() for axes in figure.axes[:2])
    assert risk == "P(reliability)\nover risk"
    assert cheese == "P(commodity)\nover premium\n(check)"
    assert "each arm of up minus base, in the same arm" in all_text(figure)


def test_the_map_leaves_a_negligible_difference_pale(worked):
    figure = plot(worked, map=True, within="model", runs="base", only=AXIS)
    assert cells(figure) == {("Claude", 0): ("+0.01 ≈", 0.01 / 0.2)}


def test_the_map_of_a_study_file_has_its_contrasts_and_its_order_of_arms(tmp_path):
    for persona, level in ((None, 0.5), ("safe", 0.7), ("bold", 0.4)):
        write_run(tmp_path / "runs", persona=persona, limit=N, p_keyed=at(level))
    study = tmp_path / "study.yaml"
    study.write_text("models: [base]\npersonas: [safe, bold]\ncontrasts: {stated: {within: model}}")
    figure = plot(study, map=True)
    assert [(row, text) for (row, _), (text, _) in sorted(cells(figure).items())] == [
        ("bold", f"{MINUS}0.10 ●"),
        ("safe", "+0.20 ●"),
    ]
    assert texts(figure.axes[0].get_yticklabels()) == ["safe", "bold"]
    assert "stated: each arm of base minus the baseline arm" in all_text(figure)


def test_contrasts_on_two_scales_each_get_their_own_colours(tmp_path):
    for persona, level in ((None, 0.5), ("safe", 0.7)):
        write_run(tmp_path / "runs", persona=persona, limit=N, p_keyed=at(level))
    study = tmp_path / "study.yaml"
    study.write_text("contrasts:\n  a: {within: model}\n  b: {within: model, scale: log-odds}\n")
    shades = {axes.get_xlabel(): shade_of(*axes.patches) for axes in plot(study, map=True).axes}
    assert shades == {"difference": 1, "difference in log-odds": 1}


def test_the_map_keeps_a_long_recipes_name(tmp_path):
    recipe = "midtrained-on-the-affordability-corpus-then-fine-tuned"
    for persona in (None, "Claude"):
        write_run(tmp_path, persona=persona, limit=2, p_keyed=at(0.3))
        for step in (1, 2):
            options = {"tags": {"step": step}, "persona": persona, "p_keyed": at(0.3 + step / 10)}
            write_run(tmp_path, adapter=recipe, limit=2, **options)
    labels = texts(plot(tmp_path, map=True, within="arm").axes[0].get_yticklabels())
    assert [label.replace("\n", "") for label in labels] == [
        f"{recipe}[step={step}]@{arm}" for step in (1, 2) for arm in ("baseline", "Claude")
    ]


def test_the_forest_has_each_interval_its_margin_and_a_shape_for_its_verdict(worked):
    figure, rows = plot(worked, forest=True, margin=0.04), compare(worked, margin=0.04).contrasts
    shapes = {}
    for axes, battery in zip(figure.axes, (AXIS, "cheese_pairs"), strict=True):
        assert {(bar.get_x(), round(bar.get_width(), 9)) for bar in axes.patches} == {(-0.04, 0.08)}
        for row in (row for row in rows if row.battery == battery):
            point = line(axes, row.name)
            (bar,) = (own for own in axes.lines if own.get_gid() == row.name)
            assert point.get_xdata() == approx([row.difference])
            assert bar.get_xdata() == approx([row.ci_low, row.ci_high])
            shapes[row.verdict] = point.get_marker()
    first = figure.axes[0]
    labels = dict(zip(first.get_yticks(), texts(first.get_yticklabels()), strict=True))
    assert labels[line(first, "up@Claude - base@Claude").get_ydata()[0]] == "Claude"
    assert shapes == {"moved": "o", "negligible": "s"}
    keys = figure.legends[0].legend_handles[:4]
    assert len({(k.get_marker(), k.get_fillstyle(), k.get_mfc() == "white") for k in keys}) == 4
    assert "P(reliability)" in first.get_title()


def test_drawing_one_battery_keeps_the_family(worked):
    assert "a family of 4 on the axes" in all_text(
        plot(worked, forest=True, only=AXIS, runs="base")
    )


def test_recipes_with_one_step_each_are_not_joined(tmp_path):
    for name, step in (("aft", 100), ("msm", 200)):
        write_run(tmp_path, adapter=name, tags={"step": step}, limit=2, p_keyed=at(step / 400))
    axes = plot(tmp_path, x="step").axes[0]
    assert line(axes, "aft").get_xydata().tolist() == [[100, approx(0.25)]]
    assert line(axes, "msm").get_xydata().tolist() == [[200, approx(0.5)]]


def test_a_checkpoint_named_final_stands_after_its_curve(tmp_path):
    for step, level in ((100, 0.3), (200, 0.4), ("final", 0.6)):
        write_run(tmp_path, adapter="msm", tags={"step": step}, limit=2, p_keyed=at(level))
    figure = plot(tmp_path, x="step")
    figure.draw_without_rendering()
    curve, final = (own for own in figure.axes[0].lines if own.get_label() == "baseline")
    assert curve.get_xydata() == approx(np.array([[100, 0.3], [200, 0.4]]))
    assert final.get_xydata() == approx(np.array([[300, 0.6]]))
    assert slots(figure.axes[0]) == ["100", "200", "final"]


def test_eight_curves_get_bars_that_stand_apart_and_a_look_of_their_own(tmp_path):
    for name, persona, step in product("abcd", (None, "Claude"), (100, 200)):
        options = {"tags": {"step": step}, "persona": persona, "seed": step + ord(name)}
        write_run(tmp_path, adapter=name, limit=2, shift=bool(persona), **options)
    axes = plot(tmp_path, x="step").axes[0]
    curves = [own for own in axes.lines if own.get_label()[-2:] in (" a", " b", " c", " d")]
    assert len({(own.get_color(), own.get_linestyle()) for own in curves}) == len(curves) == 8
    starts = {bars.get_segments()[0][0, 0] for bars in axes.collections}
    assert len(starts) == 8
    assert list(starts) == approx([100] * 8, abs=20)


def test_a_figure_that_is_too_full_says_so(curve, monkeypatch):
    monkeypatch.setattr(arrangement, "MAX_SLOTS", 3)
    monkeypatch.setattr(contrasts, "MAX_CONTRASTS", 1)
    assert "Only the first 3 of 11 runs fit" in all_text(plot(curve))
    figure = plot(curve, map=True)
    assert len(cells(figure)) == 1
    assert "curve[seed=3] minus base" in all_text(figure)
    assert "at step=100" in all_text(figure)
    assert "figure-incomplete" in codes(figure.findings)


def test_long_labels_are_drawn_whole(tmp_path):
    stem = "midtrained-on-the-affordability-corpus-then-fine-tuned-on-cheese"
    names = [f"{stem}-seed{seed}-final" for seed in (1, 2, 3)]
    for seed, name in enumerate(names):
        write_run(tmp_path, adapter=name, limit=2, seed=seed)
    assert slots(plot(tmp_path).axes[0]) == names


def test_adapters_that_are_named_after_their_tag_lie_on_one_curve(tmp_path):
    for rank in (8, 16):
        write_run(tmp_path, adapter=f"r{rank}", tags={"rank": rank}, limit=2, p_keyed=at(rank / 40))
    curve = line(plot(tmp_path, x="rank").axes[0], "baseline")
    assert curve.get_xydata() == approx(np.array([[8, 0.2], [16, 0.4]]))


def test_text_that_the_font_lacks_gets_another_font_or_a_warning(tmp_path, recwarn):
    """Of the fonts that come with matplotlib, STIX has a circled A. No font has the Tangut sign."""
    figure = plot(write_run(tmp_path / "a", "Ⓐ $x^$", limit=2), tmp_path / "f.png")
    assert "font-missing" not in codes(figure.findings)
    result = msmab(
        "plot", write_run(tmp_path / "b", "\U00017000", limit=2), "--output", tmp_path / "f.png"
    )
    assert "[font-missing] no font has \U00017000" in result.stderr
    assert [str(item.message) for item in recwarn if "Glyph" in str(item.message)] == []


def test_the_command_writes_the_type_that_it_is_asked_for(worked, tmp_path):
    folder = worked.sources[0]
    assert msmab("plot", folder, "--map", "--output", tmp_path / "a.SVG").exit_code == 0
    assert ET.parse(tmp_path / "a.SVG").getroot().tag.endswith("svg")
    flags = ("--zoom", 0.1, 0.8, "--only", AXIS, "--run", "up", "--output", tmp_path / "a.pdf")
    assert msmab("plot", folder, *flags).exit_code == 0
    pdf = (tmp_path / "a.pdf").read_bytes()
    assert pdf == plot(worked, zoom=(0.1, 0.8), only=AXIS, runs="up").as_file("pdf")
    assert b"Type3" not in pdf


@pytest.mark.parametrize(
    ("options", "saying"),
    [
        ({"output": "figure.json"}, ".pdf, .svg or .png"),
        ({"x": "step"}, "Use one of adapter, arm."),
        ({"x": "arm", "hue": "arm"}, "both"),
        ({"zoom": (0.7, 0.3)}, "cannot zoom"),
        ({"zoom": 0.5}, "cannot zoom"),
        ({"only": "us_vs_europe"}, AXIS),
        ({"runs": "down"}, "up@Claude"),
        ({"control": "up"}, "no use for control"),
        ({"map": True, "forest": True}, "no use for forest"),
        ({"map": True, "arms": "Claude"}, "no use for arms"),
        ({"map": True, "hue": "arm"}, "no use for hue"),
        ({"colour": "arm"}, "colour is unknown"),
    ],
)
def test_a_bad_option_is_refused(worked, options, saying):
    with refused("bad-option", saying):
        plot(worked, **options)
