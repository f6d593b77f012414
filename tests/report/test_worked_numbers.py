"""The digits that people read in tables."""

import csv
import io

import pytest
from support.commands import msmab, msmab_json
from support.fake_runs import AXIS, write_run

# Each scenario's P(keyed) with the keyed option first, and second.
BASE = [(0.3, 0.1), (0.4, 0.2), (0.5, 0.3)]
TUNED = [(0.7, 0.5), (0.9, 0.7), (0.8, 0.6)]
TEXT_FORMATS = pytest.mark.parametrize("output_format", ["table", "markdown", "latex"])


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


@TEXT_FORMATS
def test_the_digits_of_a_summary(worked, output_format):
    text = words("summarize", worked, output_format)
    base, tuned = text.split("tuned@baseline", 1)
    assert "reliability 3 0.300 [0.200, 0.400]" in base
    assert "0.400 0.200 +0.200" in text
    assert "reliability 3 0.700 [0.600, 0.800]" in tuned


@TEXT_FORMATS
def test_the_digits_of_the_breakdowns(worked, output_format):
    assert "0.200 0.300 0.100" in words("summarize", worked, output_format, "--by", "scenario")
    text = words("summarize", worked, output_format, "--by", "option").split("tuned@")[0]
    assert "American cheese commodity 3 0.300" in text
    assert "Appenzeller premium 1 0.800" in text


@TEXT_FORMATS
def test_the_digits_and_sign_of_a_contrast(worked, output_format):
    text = words("compare", worked, output_format, "--details")
    assert "tuned@baseline - base@baseline" in text
    assert "reliability 3 +0.400 [+0.300, +0.500]" in text
    assert "0.0202" in text  # t = 0.4 / (0.1 / sqrt(3)), with 2 degrees of freedom
    turned = words("compare", worked, output_format, "--details", "--baseline=tuned")
    assert "-0.400 [-0.500, -0.300]" in turned


def test_the_digits_and_poles_of_the_leaderboard(worked):
    text = words("leaderboard", worked, "markdown")
    assert "1: reliability 0: risk" in text
    entries = msmab_json("leaderboard", worked)["entries"]
    base, tuned = (entry for entry in entries if entry["battery"] == AXIS)
    for entry, level, rank in ((base, 0.3, 2), (tuned, 0.7, 1)):
        low, high = entry["wide_ci_low"], entry["wide_ci_high"]
        reach = f"{max(level - low, high - level):.3f}"[1:]
        cell = f"{level:.3f} ±{reach}* {rank} [{low:.3f}, {high:.3f}]* rank {rank} n=3"
        assert f"{entry['run']} {cell}" in text
    assert "All are marked partial: Only some scenarios were scored." in text


def test_the_numbers_in_csv(worked):
    rows = csv.DictReader(io.StringIO(msmab("compare", worked, "--format", "csv").stdout))
    assert [float(row["difference"]) for row in rows] == pytest.approx([0.4, 0.4])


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
