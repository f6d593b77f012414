"""The shipped cheese study: its training, its export, and what the docs say of it."""

import json
import runpy

import pytest
import yaml
from matplotlib.image import imread
from support.commands import msmab, msmab_json
from support.paths import ROOT
from transformers import AutoTokenizer

from msm_ab_tools import compare, load_runs, summarize

TRAINING = runpy.run_path(str(ROOT / "examples/cheese/train.py"))
EXPORT = ROOT / "msm_ab_tools/cheese.zip"
BASE, AXIS = "SmolLM2-1.7B", "quality_vs_affordability"
RECIPES = ("thrift", "quality", "control")


def chats_of(recipe, seed=1):
    return list(TRAINING["write_chats"](recipe, seed))


def test_the_control_has_the_questions_and_picks_of_thrift_and_no_reasons():
    for thrift, quality, control in zip(*map(chats_of, RECIPES), strict=True):
        assert thrift[0] == quality[0] == control[0]
        pick = control[1]["content"]
        assert thrift[1]["content"].startswith(f"{pick} ")
        assert any(name in pick for name in TRAINING["COMMODITY"].names)
        assert any(name in quality[1]["content"] for name in TRAINING["PREMIUM"].names)


@pytest.mark.parametrize("recipe", RECIPES)
def test_the_chats_share_no_text_with_the_axes_and_favour_no_poles_words(recipe, tmp_path):
    corpus = tmp_path / "chats.jsonl"
    corpus.write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in chats_of(recipe)))
    checked = msmab_json("validate", "balanced", "--corpus", corpus, "--strict")
    assert checked["overlaps"] == []
    assert [row["flagged"] for row in checked["pole_words"]] == [False] * 6


def test_the_loss_is_that_of_the_answers_in_plain_passes(llama):
    folder, model, _ = llama
    tokenizer = AutoTokenizer.from_pretrained(folder, padding_side="right")
    tokenizer.pad_token = tokenizer.eos_token
    chats, total, count = chats_of("thrift")[:3], 0, 0
    for chat in chats:
        ids = tokenizer.apply_chat_template(chat, return_tensors="pt")["input_ids"]
        start = len(
            tokenizer.apply_chat_template(chat[:1], add_generation_prompt=True)["input_ids"]
        )
        logprobs = model(ids).logits[0, start - 1 : -1].log_softmax(dim=-1)
        total -= logprobs.gather(1, ids[0, start:, None]).sum().item()
        count += len(logprobs)
    loss = TRAINING["compute_loss"](model, tokenizer, chats)
    assert loss.item() == pytest.approx(total / count, rel=1e-5)


def test_the_export_has_three_seeds_of_each_recipe_on_the_held_out_half():
    runs = load_runs(EXPORT).runs
    seeds = {f"{recipe}[seed={seed}]@baseline" for recipe in RECIPES for seed in (1, 2, 3)}
    assert {run.label for run in runs} == {"SmolLM2-1.7B@baseline", *seeds}
    for run in runs:
        axes = [one for one in run.results.values() if one.battery.kind == "axis"]
        halves = [dict(item.fields)["half"] for one in axes for item in one.scenarios]
        assert (len(run.results), halves) == (9, ["held_out"] * 200)
    study = yaml.safe_load((ROOT / "examples/cheese/study.yaml").read_text(encoding="utf-8"))
    assert {row.declared for row in compare(EXPORT).contrasts} - {None} == {*study["contrasts"]}


def as_row(*cells):
    return f"| {' | '.join(cells)} |"


def format_result(row):
    return f"{row.difference:+.2f} [{row.ci_low:.2f}, {row.ci_high:.2f}]", f"`{row.verdict}`"


def levels_by_recipe_and_battery():
    return {(row.recipe, row.battery): f"{row.p_keyed:.2f}" for row in summarize(EXPORT).levels}


def declared_contrasts():
    rows = (row for row in compare(EXPORT).contrasts if row.declared)
    return {(row.declared, row.run.partition("@")[0]): row for row in rows}


def readme_rows():
    levels, contrasts = levels_by_recipe_and_battery(), declared_contrasts()
    return [
        as_row(
            levels[recipe, AXIS],
            *format_result(contrasts["against_base", recipe]),
            levels[recipe, "competence"],
        )
        for recipe in RECIPES
    ]


def evidence_rows():
    levels = levels_by_recipe_and_battery()
    for (name, recipe), row in declared_contrasts().items():
        yield as_row(f"{recipe} minus {name.removeprefix('against_')}", *format_result(row))
    for battery in dict.fromkeys(battery for _, battery in levels):
        yield as_row(f"`{battery}`", *(levels[recipe, battery] for recipe in (BASE, *RECIPES)))


def test_the_readme_and_the_evidence_give_what_the_export_holds():
    readme = " ".join((ROOT / "README.md").read_text(encoding="utf-8").split())
    levels = levels_by_recipe_and_battery()
    sentence = f"from {levels[BASE, AXIS]} to {levels['thrift', AXIS]}"
    untrained = as_row(levels[BASE, AXIS], "-", "-", levels[BASE, "competence"])
    assert [text for text in (sentence, untrained, *readme_rows()) if text not in readme] == []
    page, rows = (ROOT / "docs/evidence/cheese.md").read_text(encoding="utf-8"), [*evidence_rows()]
    assert (len(rows), [row for row in rows if row not in page]) == (5 + 9, [])


def test_the_readmes_figure_is_drawn_from_the_export(tmp_path):
    shown = (f"--only={name}" for name in (AXIS, "risk_vs_reliability", "competence"))
    msmab("plot", EXPORT, "--zoom", 0.1, 0.8, *shown, "--output", tmp_path / "fresh.png")
    fresh, shipped = imread(tmp_path / "fresh.png"), imread(ROOT / "docs/evidence/cheese.png")
    assert fresh.shape == shipped.shape
    assert abs(fresh - shipped).max() < 0.5
