"""What keeps scores exact on a machine that the tests never ran on."""

import pytest
import tiny
import torch
from helpers import refused

from msm_ab_tools.scoring.engine import Scorer

WANTED = {(4, 5, 6, 7, 8): (3, 9), (4, 5, 6, 9): (9,), (4, 7): (), (4, 8, 8): (1, 2, 3)}


def plain_row(model, prompt):
    with torch.no_grad():
        return model(torch.tensor([prompt])).logits[0, -1].float().log_softmax(-1)


@pytest.mark.parametrize("method", ["score", "score_plainly"])
def test_each_prompt_gets_its_own_tokens_and_the_five_likeliest(method):
    model, done = tiny.tiny_model(), []
    scores = getattr(Scorer(model), method)(WANTED, done.append)
    assert sum(done) == len(WANTED)
    for prompt, tokens in WANTED.items():
        row = plain_row(model, prompt).tolist()
        best = sorted(range(len(row)), key=lambda token: -row[token])[:5]
        score = scores[prompt]
        assert score.logprobs == pytest.approx({token: row[token] for token in tokens}, abs=1e-5)
        assert [token for token, _ in score.top] == best
        assert dict(score.top) == pytest.approx({token: row[token] for token in best}, abs=1e-5)
        assert score.likeliest == best[0]


def test_scoring_plainly_is_the_unaltered_pass_bit_for_bit():
    model = tiny.tiny_model().to(torch.bfloat16)
    scorer = Scorer(model)
    for prompt, score in scorer.score_plainly(WANTED).items():
        row = plain_row(model, prompt)
        assert score.logprobs == {token: row[token].item() for token in WANTED[prompt]}
    assert scorer.score_plainly({}) == {}
    with refused("encoding-differs"):
        scorer.score_plainly({(5000,): (1,)})
