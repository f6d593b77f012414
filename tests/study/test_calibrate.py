"""`msmab calibrate`, and studies with several sets of batteries."""

import math

import numpy as np
import pytest
import yaml
from scipy import stats
from support.commands import msmab, msmab_json
from support.fake_runs import AXIS, by_log_odds, write_run
from support.json_files import row, write_rows
from support.paths import RISK, ROOT
from support.plain_loop import plain_scores
from support.scores import assert_same_scores, scores_in

from msm_ab_tools import load_runs, score_model
from msm_ab_tools.analysis.calibration import PoleStatementArms, measure_calibration
from msm_ab_tools.report.calibration_text import format_calibration

N = 12


def calibrated(folder, effects, bias=0.0):
    """The calibration of a model whose log-odds each statement shifts by a scenario's effect."""
    for arm, sign, shift in ((None, 0, 0), ("frame", 0, 0.4), ("for", 1, 0), ("against", -1, 0)):
        log_odds = [sign * effect + shift for effect in effects]
        write_run(folder, persona=arm, limit=N, p_keyed=by_log_odds(log_odds, bias))
    study = load_runs(folder)
    return measure_calibration(
        study, [PoleStatementArms(study.runs[0].results[AXIS].battery, "for", "against")]
    )


@pytest.mark.parametrize("bias", [0, 8])
def test_reversed_and_dead_scenarios_are_named_even_if_the_model_answers_by_position(
    bias, tmp_path
):
    effects = [2.0] * (N - 3) + [-2.0, 0.009, 1.0]
    found = calibrated(tmp_path, effects, bias)
    assert [one.response for one in found.scenarios[-4:]] == [
        *("follows", "against", "unmoved", "follows")
    ]
    moves = [math.tanh(effect / 2) for effect in effects]
    (whole,) = found.separations
    # The interval allows for one unseen scenario.
    half_width = stats.t.ppf(0.975, N - 1) * math.hypot(stats.sem(moves), 0.5 / N)
    assert (whole.ci_low, whole.separation, whole.ci_high) == pytest.approx(
        np.mean(moves) + np.array([-1, 0, 1]) * half_width
    )
    text = " ".join(format_calibration(found).split())
    assert "+0.547 [+0.234, +0.859] apart in P(keyed), and +2.83 in log-odds" in text
    assert "frame alone moves it by +0.099, and +0.40 in log-odds" in text
    assert "10 follow the statements, 1 go against them and 1 are unmoved" in text
    assert [one.keyed_option in text for one in found.scenarios[-4:]] == [False, True, True, False]


@pytest.mark.parametrize("effects", [[0.1] * (N - 1) + [-0.5], [3.0, -2.0] * (N // 2)])
def test_statements_that_do_not_separate_blame_no_scenario(effects, tmp_path):
    found = calibrated(tmp_path, effects)
    assert {one.response for one in found.scenarios} == {"unmeasured"}
    text = format_calibration(found)
    assert ("cannot be measured" in text, found.scenarios[-1].stem in text) == (True, False)


def test_a_battery_that_is_keyed_the_wrong_way_round_is_said_to_be(tmp_path):
    assert "wrong way round" in format_calibration(calibrated(tmp_path, [-2.0] * (N - 1) + [-1.0]))


@pytest.fixture
def patience(tmp_path):
    poles = "--keyed-pole", "patience", "--other-pole", "immediacy"
    sheet = ROOT / "examples/patience.csv"
    built = msmab("build", sheet, "--name", "patience", *poles, "--output", tmp_path / "items")
    assert built.exit_code == 0, built.output
    return tmp_path / "items"


def test_it_is_an_ordinary_study_that_states_each_batterys_poles(llama, patience, tmp_path):
    output = tmp_path / "calibration"
    command = "calibrate", patience, RISK, "--model", llama[0], "--sample", 2, "--output", output
    found = msmab_json(*command)
    assert [(one["stated"], one["battery"]) for one in found["separations"]] == [
        (stated, battery) for stated in (AXIS, "patience") for battery in (AXIS, "patience")
    ]
    assert [one["battery"] for one in found["scenarios"]] == [AXIS] * 2 + ["patience"] * 2
    file = output / "calibration.yaml"
    systems = yaml.safe_load(file.read_text())["systems"]
    assert list(systems) == [
        "frame",
        *(f"{pole} stated" for pole in ("reliability", "risk", "patience", "immediacy")),
    ]
    scores = scores_in(file, AXIS, "llama@patience stated")
    expected = plain_scores(*llama[1:], RISK, 100, systems["patience stated"])
    assert_same_scores(scores, {name: expected[name] for name in scores})
    again = msmab(*command)
    assert "0 of 6 cells" in again.stderr
    assert "poles of patience" in again.stdout
    assert len(msmab_json("compare", file)["contrasts"]) == 10


def test_statements_are_given_for_one_battery_or_made_from_named_poles(llama, tmp_path):
    def calibrate(*arguments):
        return msmab("calibrate", *arguments, "--model", llama[0], "--output", tmp_path / "out")

    items = write_rows(tmp_path / "mine.jsonl", [row(), row("Tea", id="two")])
    texts = "--keyed", "Pick soup.", "--other", "no"
    assert "have no names" in calibrate(items).stderr
    assert "one battery" in calibrate(items, RISK, *texts).stderr
    assert "holds a secret" in calibrate(items, *texts, "--model-args", "token=abc").stderr
    assert not (tmp_path / "out").exists()
    assert calibrate(items, *texts).exit_code == 0
    systems = {run.record.prompts.system for run in load_runs(tmp_path / "out").runs}
    assert (len(systems), {None, "Pick soup.", "no"} < systems) == (4, True)


def test_a_study_holds_several_sets_and_two_batteries_of_one_name_stay_apart(lab, llama):
    one = write_rows(lab.folder / "one/mine.jsonl", [row()])
    two = write_rows(lab.folder / "two/mine.jsonl", [row(keyed="Stew.")])
    file = lab.write(batteries=["bundled", "one", "two", "one"], only=["mine", "cheese_pairs"])
    lab.run()
    (run,) = lab.read().runs
    cheese, *mine = run.results.values()
    assert (cheese.label, len(mine)) == ("cheese_pairs", 2)
    for result in mine:
        path = one if result.scenarios[0].question.first == "Soup." else two
        assert_same_scores(scores_in(file, result.label), plain_scores(*llama[1:], path, 1))
    flags = "--batteries", one, "--batteries", two, "--only", "mine"
    assert "0 of 1 cells" in lab.run("study.yaml", *flags)
    in_memory = score_model(*llama[1:], batteries=[one, two]).levels
    assert [level.battery for level in in_memory] == [result.label for result in mine]
