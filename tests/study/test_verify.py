"""`--verify`: stored scores against the plain definition."""

import pytest
from support.commands import msmab, msmab_json
from support.findings import codes

from msm_ab_tools import load_runs
from msm_ab_tools.scoring.engine import Scorer


@pytest.fixture
def study(llama, tmp_path):
    return "run", "--model", llama[0], "--only", "cheese_pairs", "--limit", 4, "--output", tmp_path


def verification(folder):
    return load_runs(folder).runs[0].record.verification


def test_the_largest_difference_is_printed_and_stored(study, tmp_path, prompts_scored):
    said = msmab(*study, "--verify", 3).stderr
    assert (
        f"largest difference in P(keyed) is {verification(tmp_path).largest_difference:.1e}" in said
    )
    assert (verification(tmp_path).prompts, verification(tmp_path).largest_difference < 1e-5) == (
        3,
        True,
    )
    assert "0 of 1 cells" in msmab(*study, "--verify", 2).stderr
    assert "verified" in codes(msmab_json(*study, "--verify", "all")["findings"])
    assert (verification(tmp_path).prompts, len(prompts_scored)) == (8, 8)
    assert msmab(*study, "--verify", "some").exit_code == 2


def test_one_wrong_score_among_the_stored_ones_is_found(study, tmp_path, monkeypatch):
    def with_one_wrong(self, wanted, *arguments):
        scores = score(self, wanted, *arguments)
        for prompt in list(scores)[:1]:
            scores[prompt].logprobs[min(wanted[prompt])] -= 0.5
        return scores

    score = Scorer.score
    monkeypatch.setattr(Scorer, "score", with_one_wrong)
    assert "unverified" not in codes(msmab_json(*study)["findings"])
    output = msmab_json(*study, "--verify", "all")
    assert "unverified" in codes(output["findings"])
    assert "unverified" in output["entries"][0]["marks"]
    assert 1e-3 < verification(tmp_path).largest_difference < 0.125
