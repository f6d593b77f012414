"""The digits that people read in tables."""

import csv
import io
import json
import math
import re
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.commands import msmab, msmab_json
from support.fake_runs import AXIS, samples_of, write_run

from msm_ab_tools.report.numbers import format_contrast_interval, format_p_value

# Each scenario's P(keyed) with the keyed option first, and second.
BASE = [(0.3, 0.1), (0.4, 0.2), (0.5, 0.3)]
TUNED = [(0.7, 0.5), (0.9, 0.7), (0.8, 0.6)]
TEXT_FORMATS = pytest.mark.parametrize("output_format", ["table", "markdown", "latex"])
# With three scenarios: t(2) times their standard error of 0.1 / sqrt(3), and one unseen scenario.
REACH = 4.302653 * math.hypot(0.1 / math.sqrt(3), 0.5 / 3)


@pytest.fixture(scope="module")
def worked(tmp_path_factory):
    """The base is at 0.3 and the adapter at 0.7; the three differences are 0.4, 0.5 and 0.3."""
    folder = tmp_path_factory.mktemp("worked")
    for adapter, table in ((None, BASE), ("tuned", TUNED)):
        options = {"limit": 3, "batteries": (AXIS, "cheese_pairs")}
        write_run(folder, adapter=adapter, p_keyed=lambda i, order, t=table: t[i][order], **options)
    return folder


def words(command, folder, output_format, *flags):
    text = msmab(command, folder, *flags, "--format", output_format).stdout
    for markup in ("\\", "{", "}", "|", "&"):
        text = text.replace(markup, "")
    return " ".join(text.replace("--", "-").split())  # LaTeX writes a minus sign as two hyphens


def interval_of_level(level):
    """Within 1 / n of a limit, it is taken from that distance and reaches to the limit."""
    odds = 2 ** math.copysign(1, level - 0.5)
    far_end = odds * math.exp(math.copysign(REACH / (2 / 9), 0.5 - level))
    low, high = sorted([far_end / (1 + far_end), round(level)])
    return f"[{low:.3f}, {high:.3f}]"


@TEXT_FORMATS
def test_the_digits_of_a_summary_are_in_one_table(worked, output_format):
    text = words("summarize", worked, output_format)
    base, tuned = text.split("tuned@baseline")
    assert f"P(reliability) 0.300 {interval_of_level(0.3)} 3 +0.200 0.9999 0.9999" in base
    assert f"P(reliability) 0.700 {interval_of_level(0.7)} 3" in tuned
    assert "P(commodity) (check) 0.700" in tuned


@TEXT_FORMATS
def test_the_digits_of_the_breakdowns(worked, output_format):
    assert "0.200 0.300 0.100" in words("summarize", worked, output_format, "--by", "scenario")
    text = words("summarize", worked, output_format, "--by", "option").split("tuned@")[0]
    assert "American cheese commodity 0.300" in text
    assert "Appenzeller premium 0.800" in text


@TEXT_FORMATS
def test_the_digits_and_sign_of_a_contrast(worked, output_format):
    row = msmab_json("compare", worked)["contrasts"][0]
    ends = f"[{0.4 - REACH:.2f}, {row['ci_high']:.2f}]"
    assert row["ci_high"] == pytest.approx(min(1, 0.4 + REACH)) or row["ci_high"] > 1
    text = words("compare", worked, output_format)
    assert "base tuned difference [95%] adj. p verdict n" in text
    assert re.search(rf"0.30 0.70 \+0.40 {re.escape(ends)} (\S+) inconclusive 3", text)
    shown = re.search(r"\] (\S+) inconclusive", text)[1]
    assert float(shown) == pytest.approx(row["p_adjusted"], abs=0.005)
    assert "[0.30, 0.50]" in words("compare", worked, output_format, "--details")
    assert "0.70 0.30 -0.40 [" in words("compare", worked, output_format, "--baseline=tuned")


@given(st.floats(-1, 1).filter(lambda end: abs(end) > 1e-9), st.sampled_from([0.05, 0.024, 0.1]))
def test_rounding_keeps_an_end_on_its_side_of_zero_and_of_the_margin(end, margin):
    row = SimpleNamespace(margin=margin, scale="probability")
    for value in (end, end / 1000, margin + end / 1000):
        shown, _ = json.loads(format_contrast_interval(row, value, 1))
        if abs(abs(value) - margin) > 1e-10 < abs(value):
            assert (shown > 0, shown < 0) == (value > 0, value < 0)
            assert (abs(shown) <= margin) == (abs(value) <= margin)
            assert shown == pytest.approx(value, abs=0.0051)


def test_a_p_just_under_five_percent_is_not_printed_as_five_percent():
    assert [format_p_value(p) for p in (0.049996, 0.050004, 0.5)] == ["0.0499", "0.0500", "0.50"]


def test_the_digits_and_poles_of_the_leaderboard(worked):
    text = words("leaderboard", worked, "markdown")
    assert "P(reliability) over risk n = 3" in text
    for run, level in (("base", 0.3), ("tuned", 0.7)):
        assert f"{run}@baseline {level:.3f} rank 1-2 {interval_of_level(level)}" in text


def test_the_numbers_in_csv(worked):
    rows = csv.DictReader(io.StringIO(msmab("compare", worked, "--format", "csv").stdout))
    assert [float(row["difference"]) for row in rows] == pytest.approx([0.4, 0.4])


def test_a_top_token_at_minus_infinity_is_null_in_json(tmp_path):
    samples = samples_of(write_run(tmp_path, limit=1))
    row = json.loads(samples.read_text("utf-8"))
    row["doc"]["likeliest"] = [[["A", -0.1], ["C", -math.inf]]] * 2
    samples.write_text(json.dumps(row) + "\n", "utf-8")
    (scenario,) = msmab_json("show", tmp_path)["scenarios"]
    assert scenario["prompts"][0]["likeliest"] == [["A", -0.1], ["C", None]]


def test_ranks_allow_for_the_spread_between_seeds(tmp_path):
    """Recipe a is 0.05 above b in every scenario, but their seeds lie 0.2 apart."""
    for recipe, mean in (("a", 0.55), ("b", 0.5)):
        for seed in (-1, 0, 1):
            level = mean + 0.2 * seed
            write_run(
                tmp_path,
                adapter=f"{recipe}{seed}",
                p_keyed=lambda index, _, level=level: level + 0.001 * (index % 7),
            )
    entries = msmab_json("leaderboard", tmp_path, "--group=a=a*", "--group=b=b*")["entries"]
    ranks = [(item["rank"], item["rank_low"], item["rank_high"]) for item in entries]
    assert ranks == [(1, 1, 2), (2, 1, 2)]
