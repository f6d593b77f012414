"""Running a sweep again: what counts as done, in today's folders and in released ones."""

import json
import shutil

import pytest
from support import tiny_models as tiny
from support.commands import msmab, msmab_json
from support.json_files import row, write_rows
from support.paths import CHEESE, FIXTURES
from support.plain_loop import plain_scores
from support.released import assert_holds
from support.scores import assert_same_scores, scores_in
from transformers import AutoModelForCausalLM, AutoTokenizer

from msm_ab_tools import load_runs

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


def test_only_the_edited_scenario_of_a_battery_is_scored_again(llama, tmp_path, prompts_scored):
    items, out = write_rows(tmp_path / "mine.jsonl", [row(), row("Tea", id="2")]), tmp_path / "out"
    run(llama[0], out, "--batteries", items)
    write_rows(items, [row(keyed="Stew."), row("Tea", id="2")])
    prompts_scored.clear()
    scores = scores_added_by(llama[0], out, "--batteries", items, battery="mine")
    assert len(prompts_scored) == 2
    assert_same_scores(scores, plain_scores(*llama[1:], items, 2))


@pytest.mark.parametrize(
    ("stems", "new"), [(["Soup", "Tea", "Jam"], 1), (["Jam"], 0)], ids=["inserted", "removed"]
)
def test_a_row_that_shifts_the_ids_costs_only_itself(llama, tmp_path, prompts_scored, stems, new):
    def write(stems):
        rows = [row(stem, id=str(number)) for number, stem in enumerate(stems)]
        return write_rows(tmp_path / "mine.jsonl", rows)

    run(llama[0], out := tmp_path / "out", "--batteries", write(["Tea", "Jam"]))
    prompts_scored.clear()
    scores = scores_added_by(llama[0], out, "--batteries", items := write(stems), battery="mine")
    assert len(prompts_scored) == 2 * new
    assert_same_scores(scores, plain_scores(*llama[1:], items, len(stems)))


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
    monkeypatch.chdir(shutil.copytree(FIXTURES / "sweep_v1", tmp_path / "moved"))
    return tmp_path / "moved"


def assert_prints_as_released(folder):
    lists = {"summarize": "levels", "compare": "contrasts", "leaderboard": "entries"}
    for command, name in lists.items():
        expected = json.loads((folder / f"{command}.json").read_text())[name]
        actual = msmab_json(command, "runs")[name]
        assert expected
        assert_holds(actual, expected, command, may_change={"marks"})
        for now, then in zip(actual, expected, strict=True):
            assert set(now["marks"]) >= set(then["marks"])


RELEASED_STUDY = (
    *("--adapter", "seed1", "--adapter", "second=seed2", "--persona", "Claude"),
    *("--only", "cheese_pairs", "--only", "risk_vs_reliability", "--limit", 2),
)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[rs]*.json*")}


def test_a_released_sweep_opens_whole_and_resumes_untouched(released):
    before = contents(released)
    assert_prints_as_released(released)
    assert "0 of 6 cells" in run("base", "runs", *RELEASED_STUDY)
    assert contents(released) == before


def test_a_released_sweep_grows_under_its_own_labels(released, prompts_scored):
    before, labels = contents(released), [item.label for item in load_runs("runs").runs]
    run("base", "runs", *RELEASED_STUDY, "--only", "us_vs_europe")
    assert len(prompts_scored) == 6 * 4
    runs = load_runs("runs").runs
    assert [(item.label, len(item.results)) for item in runs] == [(label, 3) for label in labels]
    run("base", "runs", *RELEASED_STUDY, "--dtype", "bfloat16", "--persona", "Ada")
    assert {"seed1[float32]@Claude", "seed1[bfloat16]@Ada"} < {
        r.label for r in load_runs("runs").runs
    }
    assert before.items() < contents(released).items()


def test_a_released_adapter_is_replaced_when_it_is_retrained(released):
    base = AutoModelForCausalLM.from_pretrained("base")
    retrained = tiny.save_adapter("seed2", base, seed=9)
    assert "2 of 6 cells" in run("base", "runs", *RELEASED_STUDY)
    expected = plain_scores(retrained, AutoTokenizer.from_pretrained("base"), CHEESE, 2)
    assert_same_scores(scores_in("runs", run="second@baseline"), expected)
    assert len(load_runs("runs").runs) == 6


def test_a_sweep_in_format_2_opens_whole():
    """With a tag, a second wording and generated answers."""
    folder = FIXTURES / "sweep_v2"
    expected = json.loads((folder / "summarize.json").read_text())
    actual = msmab_json("summarize", folder / "runs")
    for name in ("levels", "answers"):
        assert expected[name]
        assert_holds(actual[name], expected[name], name)
