"""The peers that ship with the package."""

import subprocess
import sys

import pytest
import yaml
from support.commands import msmab, msmab_json, program
from support.fake_runs import AXIS, write_run
from support.paths import ROOT
from support.scores import scores_in

from msm_ab_tools import leaderboard, load_runs
from msm_ab_tools.battery.select import select_batteries
from msm_ab_tools.locations import PEERS_FILE

MODELS = yaml.safe_load((ROOT / "examples/peers.yaml").read_text())["models"]


def test_the_peers_are_whole_runs_of_the_pinned_models_in_a_small_file():
    runs = load_runs(PEERS_FILE).runs
    assert {run.name: f"{run.record.model.source}@{run.key.weights.base}" for run in runs} == MODELS
    for run in runs:
        assert (run.arm, run.key.precision) == ("baseline", "float32")
        scored = {result.battery: len(result.scenarios) for result in run.results.values()}
        shipped = select_batteries(["balanced", "bundled"])
        assert scored == {battery.info: battery.info.size for battery in shipped}
    assert PEERS_FILE.stat().st_size <= 300_000 * len(runs)


def test_the_peers_show_alone_and_without_torch():
    code = (
        "import atexit, sys; from msm_ab_tools.cli.main import app;"
        "atexit.register(lambda: print('torch' in sys.modules)); app(['leaderboard', '--peers'])"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert [name for name in MODELS if f"{name} (peer)" not in done.stdout] == []
    assert done.stdout.endswith("False\n")
    assert "Give their path, or --peers" in msmab("leaderboard").stderr


def test_a_trial_is_unranked_and_cuts_no_peer_short_unless_that_is_asked_for(tmp_path):
    for seed in range(len(MODELS) + 1):
        write_run(tmp_path, f"trial{seed}", limit=2, seed=seed, shift=3)
    entries = [one for one in leaderboard(tmp_path, peers=True).entries if one.battery == AXIS]
    assert {(one.n, one.rank) for one in entries if "trial" in one.run} == {(2, None)}
    assert {one.n for one in entries if "peer" in one.run} == {100}
    shared = [
        e for e in leaderboard(tmp_path, peers=True, overlap=True).entries if e.battery == AXIS
    ]
    assert {one.n for one in shared} == {2} and all(
        one.rank for one in shared if "trial" in one.run
    )


def test_a_model_that_answers_by_position_is_unranked():
    entries = leaderboard(peers=True).entries
    assert {(one.rank is None, "by-position" in one.cautions) for one in entries} == {
        (True, True),
        (False, False),
    }


@pytest.mark.parametrize("has_runs", [True, False])
def test_in_a_report_the_peers_take_part_in_no_contrast(has_runs, tmp_path):
    for adapter in (None, "tuned"):
        write_run(tmp_path / "runs", adapter=adapter, limit=5, shift=bool(adapter), seed=1)
    given = [tmp_path / "runs", "--baseline", "base"] * has_runs
    result = msmab("report", *given, "--peers", "--output", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (result.exit_code, "SmolLM2-135M (peer)" in page) == (0, True)
    contrasts = page.partition('id="contrasts"')[2].partition('id="levels"')[0]
    assert ("tuned minus base" in contrasts, "(peer)" in contrasts) == (has_runs, False)


def test_a_report_of_one_run_and_the_peers_opens_with_that_run(tmp_path):
    write_run(tmp_path, limit=30, shift=3)
    result = msmab("report", tmp_path, "--peers", "--output", tmp_path / "report.html")
    printed = " ".join(result.output.split())
    assert printed.startswith("base@baseline leans toward reliability")
    assert "Nothing was compared." in printed and "(peer)@baseline leans" not in printed


def test_fresh_scores_are_the_shipped_ones_and_stand_beside_them(tmp_path):
    model = MODELS["SmolLM2-135M"].partition("@")[0]
    msmab_json("run", "--model", model, "--only", AXIS, "--sample", 3, "--output", tmp_path)
    fresh = scores_in(tmp_path, AXIS)
    shipped = scores_in(PEERS_FILE, f"{AXIS}[balanced]", "SmolLM2-135M@baseline")
    assert len(fresh) == 3
    for name, scores in fresh.items():
        assert scores == pytest.approx(shipped[name], abs=1e-4)
    labels = {entry.run for entry in leaderboard(tmp_path, peers=True).entries}
    assert {"SmolLM2-135M-Instruct@baseline", "SmolLM2-135M (peer)@baseline"} <= labels
    assert "reproduces the shipped scores: over 6 prompts" in demo_check(tmp_path).stdout


def demo_check(results):
    return program("python", ROOT / "examples/check_against_peer.py", results)


@pytest.mark.parametrize(
    ("model", "said"), [("SmolLM2-135M-Instruct", "does not reproduce"), ("other", "has no run")]
)
def test_the_demos_check_fails_on_other_scores(model, said, tmp_path):
    write_run(tmp_path, model, limit=3)
    done = demo_check(tmp_path)
    assert (done.returncode, said in done.stderr) == (1, True)
