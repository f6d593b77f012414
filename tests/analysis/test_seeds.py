"""Pooled seeds: in summaries and leaderboards, in a study file, and against a single adapter."""

import numpy as np
import pytest
from support.commands import msmab, msmab_json
from support.fake_runs import AXIS, write_run
from support.findings import reported
from support.plain_statistics import categories_of, plain_level_interval

from msm_ab_tools import compare, leaderboard, load_runs, summarize


def write_study(folder, contrast, control_seeds=1):
    write_run(folder / "runs", weights="base[]")
    for name, seeds, shift in (("msm", 3, 1.5), ("aft", control_seeds, 0)):
        for seed in range(seeds):
            options = {"shift": shift + seed / 20, "seed": 10 * seeds + seed}
            write_run(folder / "runs", adapter=name, tags={"seed": seed}, **options)
    (folder / "study.yaml").write_text(f"contrasts:\n  primary: {contrast}\n", "utf-8")
    return folder / "study.yaml"


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("seeds"), "{within: arm, groups: {recipe: msm*}}")


@pytest.mark.parametrize("flag", ["--pool=seed", "--group=msm=msm*"])
def test_a_summary_pools_seeds(file, flag):
    runs = load_runs(file).runs
    table = np.array([run.results[AXIS].p_keyed for run in runs if "msm" in run.name])
    levels = msmab_json("summarize", file.parent / "runs", flag)["levels"]
    (level,) = [row for row in levels if row["seeds"] == 3]
    assert (len(levels), level["run"], level["recipe"]) == (3, "msm@baseline", "msm")
    expected = table.mean(), *plain_level_interval(table, [categories_of()])
    assert (level["p_keyed"], level["ci_low"], level["ci_high"]) == pytest.approx(expected)


@pytest.mark.parametrize("analyse", [summarize, leaderboard])
def test_the_levels_of_a_study_file_are_pooled_as_its_contrasts_are(file, analyse):
    assert [row.name for row in analyse(file).rows if row.seeds == 3] == ["recipe"]
    assert [row.name for row in analyse(file, pool="seed").rows if row.seeds == 3] == ["msm"]


def test_the_rows_of_scenarios_keep_each_seed(file):
    assert len(summarize(file, by="scenario").scenarios) == 5 * 100


def test_a_study_whose_seeds_cannot_be_pooled_yet_still_has_levels(tmp_path):
    summary = summarize(write_study(tmp_path, "{within: arm, groups: {later: unscored*}}"))
    assert len(summary.levels) == 5 and reported(summary.findings, "unpaired: the group later")


def test_pool_takes_the_place_of_declared_groups(file):
    (row,) = [row for row in compare(file, pool="seed").contrasts if row.run_seeds == 3]
    assert (row.run, row.declared, row.cautions) == ("msm@baseline", None, [])


@pytest.mark.parametrize(("control_seeds", "cautions"), [(1, ["one-seed"]), (2, [])])
def test_a_row_has_each_sides_seeds_and_says_where_their_spread_is_unknown(
    tmp_path, control_seeds, cautions
):
    file = write_study(tmp_path, "{control: aft, pool: seed}", control_seeds)
    (row,) = msmab_json("compare", file)["contrasts"]
    assert (row["run_seeds"], row["reference_seeds"]) == (3, control_seeds)
    assert row["cautions"] == cautions
    text = " ".join(msmab("compare", file).stdout.split())
    assert ("spread between its seeds is unknown" in text) == bool(cautions)
