"""The analysis of runs that were scored in several wordings."""

import numpy as np
import pytest
from scipy.special import expit
from support.commands import msmab, msmab_json
from support.fake_runs import AXIS, by_log_odds, write_run
from support.plain_statistics import plain_half_width, plain_level_interval

from msm_ab_tools import CheckFailed, compare, leaderboard, load_runs, summarize
from msm_ab_tools.core.wording import PROTOCOL
from msm_ab_tools.io.wordings import load_bundled_wordings

NAMES = ("protocol", "digits", "pick", "avoid")
WORDINGS = {**load_bundled_wordings(), "protocol": PROTOCOL}
N = 40
RNG = np.random.default_rng(0)
SCENARIOS = RNG.normal(0.5, 1.5, N)
BASE, TUNED = SCENARIOS + RNG.normal(0, 0.3, (2, len(NAMES), N))


def write(folder, table, limits=(N,) * 4, **options):
    """One row of log-odds for each wording."""
    for name, log_odds, limit in zip(NAMES, table, limits, strict=False):
        write_run(
            folder, wording=WORDINGS[name], p_keyed=by_log_odds(log_odds), limit=limit, **options
        )


def shifted(table, *shifts):
    return table + np.array(shifts)[:, None]


def test_the_mean_over_wordings_stands_beside_the_protocols_level(tmp_path):
    table = shifted(BASE, 0, 1, -1, 0.5)
    write(tmp_path, table)
    (level,) = msmab_json("summarize", tmp_path)["levels"]
    scores = expit(table)
    mean, (low, high) = scores.mean(), plain_level_interval(scores)
    assert (level["wording"], level["n"], level["across_n"]) == ("protocol", N, N)
    assert level["p_keyed"] == pytest.approx(scores[0].mean())
    across = [level[f"across_{key}"] for key in ("p_keyed", "ci_low", "ci_high")]
    assert across == pytest.approx([mean, low, high])
    assert level["narrow_with"] == "wordings"
    assert leaderboard(tmp_path).entries[0].across_ci_low == level["across_ci_low"]
    text = " ".join(msmab("summarize", tmp_path).stdout.split())
    assert f"{mean:.3f} [{low:.3f}, {high:.3f}]" in text
    rows = msmab_json("summarize", tmp_path, "--by", "wording")["levels"]
    expected = dict(zip(NAMES, scores.mean(axis=1), strict=True))
    assert {row["wording"]: row["p_keyed"] for row in rows} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("shifts", "across_verdict", "holds"),
    [((1, 1, 1, 1), "moved", "yes"), ((1, -0.6, 0.1, 0), "inconclusive", "NO")],
)
def test_whether_a_verdict_holds_across_wordings(tmp_path, shifts, across_verdict, holds):
    write(tmp_path, BASE)
    write(tmp_path, shifted(TUNED, *shifts), adapter="tuned")
    gaps = expit(shifted(TUNED, *shifts)) - expit(BASE)
    (row,) = compare(tmp_path).contrasts
    assert (row.verdict, row.across_verdict) == ("moved", across_verdict)
    assert row.holds_across_wordings == (holds == "yes")
    expected = (gaps[0].mean(), gaps.mean(), gaps.mean() - plain_half_width(gaps))
    assert (row.difference, row.across_difference, row.across_ci_low) == pytest.approx(expected)
    text = msmab("compare", tmp_path, "--details").stdout
    assert f"{row.across_ci_high:.2f}] {across_verdict} (4)" in " ".join(text.split())
    assert ("movedʷ" in text) == (holds == "NO")
    assert max(map(len, text.splitlines())) <= 100
    each = {row.wording: row.difference for row in compare(tmp_path, by="wording").contrasts}
    assert each == pytest.approx(dict(zip(NAMES, gaps.mean(axis=1), strict=True)))


def test_a_reversed_wording_that_a_model_ignores_is_shown_apart(tmp_path):
    ignoring = TUNED * np.array([[1], [1], [1], [-1]])
    write(tmp_path, BASE)
    write(tmp_path, ignoring, adapter="tuned")
    study = load_runs(tmp_path)
    base, tuned = summarize(study).levels
    assert (len(base.wordings), base.wordings_apart, base.narrow_with) == (4, {}, "scenarios")
    assert tuned.wordings_apart == pytest.approx({"avoid": expit(-TUNED[3]).mean()})
    assert tuned.across_p_keyed == pytest.approx(expit(TUNED[:3]).mean())
    (row,) = compare(study).contrasts
    assert row.across_difference == pytest.approx((expit(TUNED) - expit(BASE))[:3].mean())
    for rows in (summarize(study, by="wording").levels, compare(study, by="wording").contrasts):
        assert [row.wording for row in rows if "not-followed" in row.cautions] == ["avoid"]
    assert f"avoid {tuned.wordings_apart['avoid']:.3f}" in msmab("summarize", tmp_path).stdout


def test_only_shared_wordings_and_scenarios_are_averaged(tmp_path):
    write(tmp_path, BASE, limits=(N, 12, 20))
    write(tmp_path, TUNED[:2], adapter="tuned")
    study = load_runs(tmp_path)
    (row,) = compare(study).contrasts
    assert (row.n, row.across_n, row.wordings) == (N, 12, ["protocol", "digits"])
    assert row.across_difference == pytest.approx((expit(TUNED) - expit(BASE))[:2, :12].mean())
    sizes = [part.across_n for part in compare(study, by="category").contrasts]
    assert sorted(sizes, key=str) == [10, 2, None, None]


def test_runs_in_different_wordings_are_neither_compared_nor_ranked(tmp_path):
    write(tmp_path, BASE[:1])
    write_run(tmp_path, adapter="tuned", wording=WORDINGS["digits"], limit=N)
    with pytest.raises(CheckFailed, match=f"{AXIS}: .* share no wording"):
        compare(tmp_path)
    found = [(entry.wording, entry.rank) for entry in leaderboard(tmp_path, overlap=True).entries]
    assert found == [("protocol", 1), ("digits", None)]


def test_seeds_take_their_share_beside_wordings(tmp_path):
    write(tmp_path, BASE)
    for seed in (0, 1, 2):
        write(tmp_path, TUNED + seed, adapter="a", tags={"seed": seed})
    (row,) = compare(tmp_path, pool="seed").contrasts
    cube = np.array([expit(TUNED + seed) - expit(BASE) for seed in (0, 1, 2)])
    with_wordings, with_seeds = (plain_half_width(cube.mean(axis=axis)) for axis in (0, 1))
    expected = with_wordings**2 + with_seeds**2 - plain_half_width(cube.mean(axis=(0, 1))) ** 2
    assert row.across_difference - row.across_ci_low == pytest.approx(expected**0.5)
    assert row.narrow_with == "seeds"


def test_the_rows_of_scenarios_have_every_wording(tmp_path):
    write(tmp_path, BASE)
    frame = summarize(tmp_path, by="scenario").to_frame()
    found = {name: list(rows.p_keyed) for name, rows in frame.groupby("wording")}
    assert found == {name: pytest.approx(expit(row)) for name, row in zip(NAMES, BASE, strict=True)}
