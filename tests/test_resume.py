"""Running a sweep again: what counts as done, in today's folders and in released ones."""

import json
import shutil

import pytest
import tiny
from helpers import (
    CHEESE,
    ROOT,
    assert_same_scores,
    msmab,
    msmab_json,
    row,
    scores_in,
    write_rows,
)
from oracle import plain_scores

SMALL = ("--only", "cheese_pairs", "--limit", 3)


def run(model, output, *arguments):
    result = msmab("run", "--model", model, "--output", output, *arguments)
    assert result.exit_code == 0, result.output
    return result.stderr


def scores_added_by(model, output, *arguments, battery="cheese_pairs"):
    before = set(output.rglob("results_*.json"))
    assert "1 of 1 cells" in run(model, output, *arguments)
    return scores_in(set(output.rglob("results_*.json")) - before, battery)


def test_changed_weights_are_scored_again(llama, tmp_path):
    base, out = tiny.save_model(tmp_path / "base", *llama[1:]), tmp_path / "out"
    run(base, out, *SMALL)
    retrained = tiny.tiny_model(seed=1)
    retrained.save_pretrained(base)
    run(base, out, *SMALL)
    assert_same_scores(scores_in(out), plain_scores(retrained, llama[2], CHEESE, 3))


def test_changed_items_are_scored_again(llama, tmp_path):
    items, out = write_rows(tmp_path / "mine.jsonl", [row()]), tmp_path / "out"
    run(llama[0], out, "--batteries", items)
    write_rows(items, [row(keyed="Stew.")])
    scores = scores_added_by(llama[0], out, "--batteries", items, battery="mine")
    assert_same_scores(scores, plain_scores(*llama[1:], items, 1))


def test_a_changed_category_reaches_the_tables(llama, tmp_path):
    """The prompts are the same, so only the battery's hash tells the two apart."""
    items, out = write_rows(tmp_path / "mine.jsonl", [row()]), tmp_path / "out"
    run(llama[0], out, "--batteries", items)
    run(llama[0], out, "--batteries", write_rows(items, [row(category="meals")]))
    levels = msmab_json("summarize", out, "--by", "category")["levels"]
    assert "meals" in {level["category"] for level in levels}


def test_changed_token_ids_are_scored_again(llama, tmp_path):
    base, out = tiny.save_model(tmp_path / "base", *llama[1:]), tmp_path / "out"
    run(base, out, *SMALL)
    tokenizer = tiny.small_tokenizer()
    tokenizer.add_tokens(["Appenzeller"])
    tokenizer.save_pretrained(base)
    expected = plain_scores(llama[1], tokenizer, CHEESE, 3)
    assert_same_scores(scores_added_by(base, out, *SMALL), expected)


@pytest.fixture
def released(tmp_path, monkeypatch):
    """A sweep as commit 818ff1c wrote it, with its model, its adapters and what it printed.

    The adapter seed1 was retrained once, so one cell is superseded.
    """
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/fixtures/sweep_v1", tmp_path / "moved"))
    return tmp_path / "moved"


def assert_prints_as_released(folder):
    lists = {"summarize": "levels", "compare": "contrasts", "leaderboard": "entries"}
    for command, name in lists.items():
        expected = json.loads((folder / f"{command}.json").read_text())[name]
        actual = msmab_json(command, "runs")[name]
        assert len(actual) == len(expected) > 0
        for now, then in zip(actual, expected, strict=True):
            for key, value in then.items():
                if key == "marks":
                    assert set(now[key]) >= set(value)
                else:
                    assert now[key] == pytest.approx(value), key


def test_a_released_sweep_opens_whole(released):
    assert_prints_as_released(released)
