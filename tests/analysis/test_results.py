"""Results in Python: frames, notebooks, a user's own fields, and wrong arguments."""

import html
import re

import pytest
from support.commands import msmab, msmab_json
from support.fake_runs import write_run

from msm_ab_tools import CannotRun, compare, leaderboard, load_runs, summarize

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    write_run(folder, weights="base[]", batteries=("cheese_pairs",))
    for step in (1, 2):
        options = {"tags": {"step": step, "n": "taken"}, "batteries": ("cheese_pairs",)}
        write_run(folder, adapter=MARKUP, seed=step, shift=step, **options)
    return load_runs(folder)


@pytest.mark.parametrize("analyse", [load_runs, summarize, compare, leaderboard])
def test_a_result_is_a_frame_a_short_line_and_a_table(study, analyse):
    result = analyse(study)
    assert result.to_frame()["step"].tolist()[-2:] == [1, 2]
    assert len(repr(result)) < 80
    page = result._repr_html_()
    assert MARKUP not in page and html.escape(MARKUP) in page
    assert page.count("<tr>") == len(result.to_frame())


def test_the_numbers_in_a_frame_and_in_a_notebook(study):
    summary = summarize(study)
    frame = summary.to_frame()
    assert frame["p_keyed"].tolist() == [level.p_keyed for level in summary.levels]
    assert (frame["n"][2], frame["tag_n"][2]) == (36, "taken")
    assert f"<td>{summary.levels[0].p_keyed:.3f}</td>" in summary._repr_html_()
    assert list(frame)[:3] == ["run", "model", "adapter"]
    assert len(summarize(study, by="scenario").to_frame()) == 3 * 36
    assert repr(compare(study)) == "<Comparison: 2 rows, 1 finding>"


@pytest.mark.parametrize(
    ("analyse", "options"),
    [
        (summarize, {"by": "colour"}),
        (summarize, {"by": ["category"]}),
        (summarize, {"resample": "categories"}),
        (summarize, {"resamples": "many"}),
        (summarize, {"seed": 0.5}),
        (compare, {"by": "scenario"}),
        (compare, {"within": "both"}),
        (compare, {"baseline": 1}),
        (compare, {"weights": [1, -1]}),
        (compare, {"weights": {"base": "one"}}),
        (compare, {"name_swap": "Claude=a"}),
        (compare, {"scale": "logit"}),
        (compare, {"margin": "0.1"}),
        (compare, {"overlap": "no"}),
        (leaderboard, {"groups": "seed*"}),
        (leaderboard, {"pool": ["seed"]}),
        (leaderboard, {"sort": 1}),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_a_wrong_argument_raises_our_own_error(study, analyse, options):
    with pytest.raises(CannotRun, match="bad-option"):
        analyse(study, **options)


@pytest.mark.parametrize("analyse", [summarize, compare, leaderboard])
def test_a_frame_is_tidy_and_names_the_recipe(study, analyse):
    frame = analyse(study).to_frame()
    assert not frame.map(lambda cell: isinstance(cell, list | dict)).any(axis=None)
    assert frame["recipe"].tolist()[-2:] == [MARKUP] * 2


def test_a_battery_is_split_by_a_field_of_its_own(tmp_path):
    tiers, runs = [[("tier", "10")], [("tier", "2")], []], tmp_path
    options = {"limit": 12, "fields": lambda index: tiers[index % 3]}
    write_run(runs, p_keyed=lambda index, _: 0.2 + index / 100, **options)
    write_run(runs, adapter="a", p_keyed=lambda i, _: 0.3 + i / 100 + i % 3 / 10, **options)
    levels = msmab_json("summarize", runs, "--by", "tier")["levels"][:3]
    assert [(row["by_value"], row["n"]) for row in levels] == [("2", 4), ("10", 4), ("(none)", 4)]
    assert [row["p_keyed"] for row in levels] == pytest.approx([0.255, 0.245, 0.265])
    contrasts = compare(runs, by="tier").contrasts
    assert [row.difference for row in contrasts] == pytest.approx([0.2, 0.1, 0.3])
    text = " ".join(msmab("compare", runs, "--by=tier").stdout.split())
    assert "tier base a difference [95%]" in text and re.search(r" 10 0.2\d 0.3\d \+0.10 \[", text)
    assert "tier" in msmab_json("compare", runs, "--by=teir", status=2)["findings"][0]["fix"]
