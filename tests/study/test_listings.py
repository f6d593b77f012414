"""A study file stands for what it lists, whatever else its output folder holds."""

import errno
import json
import os
import shutil
import sys

import pytest
from support.commands import msmab, msmab_json
from support.findings import codes, refused, shows
from support.json_files import editing_json, row, write_rows
from support.scores import assert_same_scores, scores_in
from support.study_project import Project

from msm_ab_tools import compare, leaderboard, summarize
from msm_ab_tools.runs.storage.audit import load_samples
from msm_ab_tools.study.settings import read_study

CURVE = {"curve": "ckpt/seed{seed}/checkpoint-{step}"}


def run_with_flags(lab, *flags, status=0):
    where = "--model", lab.folder / "base", "--output", lab.folder / "runs"
    result = msmab("run", *where, "--only", "cheese_pairs", "--limit", 2, *flags)
    assert result.exit_code == status, result.output
    return result.stderr


def train(lab, *seeds_and_steps, first_version=0):
    for version, (seed, step) in enumerate(seeds_and_steps, start=first_version):
        lab.train(f"ckpt/seed{seed}/checkpoint-{step}", version)


def checkpoints(lab, source="study.yaml"):
    return [tuple(run.tags.values()) for run in lab.read(source).runs if run.adapter]


def test_a_second_study_in_the_folder_changes_nothing_of_the_first(lab):
    for version, path in enumerate(("one/seed1", "one/seed2", "two/seed1", "two/seed3")):
        lab.train(path, version)
    pooled = {"main": {"within": "arm", "pool": "seed"}}
    first = lab.write(adapters={"tuned": "one/seed{seed}"}, contrasts=pooled)
    lab.write("other.yaml", adapters={"tuned": "two/seed{seed}"}, personas=["Ada"], limit=3)
    lab.run()
    before = compare(first).contrasts
    assert "run-dropped" not in lab.run("other.yaml")
    assert compare(first).contrasts == before
    assert len(lab.labels("other.yaml")) == 6
    assert len(lab.labels("runs")) == 8
    listings = sorted(lab.folder.glob("runs/listings/*"))
    assert "0 of 3 cells" in lab.run()
    assert "0 of 6 cells" in lab.run("other.yaml")
    assert sorted(lab.folder.glob("runs/listings/*")) == listings, "a mere repeat writes nothing"


def test_an_entry_that_is_taken_out_leaves_with_a_warning_and_can_be_put_back(lab):
    lab.train("old", 0)
    lab.write(adapters=["old"])
    lab.run()
    lab.write()
    assert shows(lab.run(), "run-dropped: old@baseline")
    assert lab.labels() == lab.labels("runs") == ["base@baseline"]
    lab.write(adapters=["old"])
    assert "0 of 2 cells" in lab.run()
    assert lab.labels() == ["base@baseline", "old@baseline"]


@pytest.mark.parametrize(
    "contrast",
    [
        {"control": "ctrl"},
        {"baseline": "control@Bob"},
        {"within": "arm", "arms": ["ada"]},
        {"weights": {"control@Ada": 1, "curv[step=10]@Ada": -1}},
        {"name_swap": {"Ada": "control", "Bob": "curve"}},
    ],
)
def test_a_contrast_that_names_nothing_is_refused_before_scoring(lab, contrast):
    train(lab, (1, 10))
    lab.train("control", 1)
    lab.write(adapters=CURVE | {"control": "control"}, personas="Ada", contrasts={"main": contrast})
    assert "the study has no run or arm called" in lab.run(status=1)
    assert not (lab.folder / "runs").exists()


def test_a_contrast_may_name_a_pool_a_group_or_a_step_that_is_still_to_come(lab):
    train(lab, (1, 10), (2, 10))
    contrasts = {
        "later": {"baseline": "curve[step=500]@baseline", "pool": "seed"},
        "group": {"control": "all", "groups": {"all": "curve*"}, "ceiling": "base"},
        "unnamed": {"control": "seed*/checkpoint-10", "pool": "seed"},
        "ending": {"baseline": "checkpoint-500@baseline"},
    }
    pattern = CURVE["curve"]
    lab.write(adapters=[pattern, {"source": pattern, "name": "curve"}], contrasts=contrasts)
    lab.run("study.yaml", "--dry-run")


def test_a_run_that_fails_on_a_mistyped_flag_leaves_the_study_as_it_was(lab):
    lab.write()
    lab.run()
    lab.run("study.yaml", "--model-args", "attn_implementation=eagre", status=2)
    assert lab.labels() == ["base@baseline"]
    assert codes(lab.read().findings).isdisjoint({"study-unscored", "study-flags", "run-stale"})


def test_a_study_is_read_with_nothing_but_its_file_and_its_runs(lab):
    lab.train("ckpt/seed1/checkpoint-10", 0)
    (lab.folder / "spec.txt").write_text("Be brief.")
    (lab.folder / "mine.yaml").write_text("short: {instruction: 'Say (A) or (B).'}")
    write_rows(lab.folder / "items/mine.jsonl", [row(), row("Tea", id="two")])
    keys = {"systems": {"spec": {"file": "spec.txt"}}, "wordings": "mine.yaml", "only": None}
    file = lab.write(adapters=CURVE, batteries="items", **keys)
    lab.run()
    lab.write("other.yaml", wordings="digits", systems={"spec": "Be long."})
    lab.run("other.yaml")
    before = summarize(file, by="wording").levels
    laptop = lab.folder.with_name("laptop")
    shutil.copytree(lab.folder / "runs", laptop / "runs")
    shutil.copy(file, laptop / "renamed.yaml")
    shutil.rmtree(lab.folder)
    found = summarize(laptop / "renamed.yaml", by="wording")
    assert (found.levels, len(before)) == (before, 8)
    assert codes(found.findings).isdisjoint({"study-unscored", "run-stale"})


def test_an_edit_takes_effect_with_the_next_run_and_until_then_reading_says_so(lab):
    lab.train("lora", 0)
    keys = {"adapters": {"first": "lora"}, "systems": {"a": "Be brief."}, "limit": 3}
    lab.write(**keys)
    lab.run()
    before, results = scores_in(lab.read(), run="first@a"), {*lab.folder.rglob("results_*")}
    lab.write(**keys, titles={"first": "One"}, contrasts={"main": {"within": "arm"}}, device="cpu")
    assert not lab.said("run-stale")
    adapters = {"second": {"source": "lora", "tags": {"rank": 8}}}
    lab.write(adapters=adapters, systems={"b": "Be brief."}, limit=2)
    assert (lab.labels()[-1], bool(lab.said("run-stale"))) == ("first@a", True)
    assert "run-dropped" not in lab.run()
    assert lab.labels() == ["base@baseline", "base@b", "second@baseline", "second@b"]
    assert (lab.read().runs[-1].tags, lab.said("run-stale")) == ({"rank": 8}, "")
    assert scores_in(lab.read(), run="second@b") == dict(list(before.items())[:2])
    assert {*lab.folder.rglob("results_*")} == results, "nothing is written again under new names"


def test_a_result_that_is_missing_is_named(lab):
    lab.write(personas="Ada", wordings="digits")
    lab.run()
    shutil.rmtree(next(lab.folder.glob("runs/*/Ada-digits_*")))
    assert lab.said("study-unscored") == "not scored yet: base@Ada"


def test_a_cut_down_result_is_no_confound_beside_one_that_was_scored_so(lab):
    lab.train("lora", 0)
    lab.write(limit=3)
    lab.run()
    file = lab.write(adapters=["lora"])
    lab.run()
    (contrast,) = compare(file).contrasts
    assert (contrast.n, "tokens-differ" in contrast.marks) == (2, False)


def test_a_study_stands_for_its_last_run_with_flags_and_says_so(lab, prompts_scored):
    lab.write()
    lab.run()
    lab.run("study.yaml", "--persona", "Ada", "--dtype", "bfloat16", "--limit", 1)
    assert [(run.arm, run.key.precision) for run in lab.read().runs] == [
        ("baseline", "bfloat16"),
        ("Ada", "bfloat16"),
    ]
    assert lab.said("study-flags").endswith("dtype, limit, personas")
    prompts_scored.clear()
    lab.run()
    assert ([run.key.precision for run in lab.read().runs], prompts_scored) == (["float32"], [])
    assert not lab.said("study-flags")


def test_deleted_checkpoints_stay_until_they_are_excluded(lab):
    for version, step in enumerate((10, 20)):
        lab.train(f"ckpt/seed1/checkpoint-{step}", version)
    lab.write(adapters=CURVE)
    lab.run()
    lab.delete("ckpt/seed1/checkpoint-10")
    lab.train("ckpt/seed1/checkpoint-30", 2)
    for _ in range(2):
        lab.run()
        assert [run.tags.get("step") for run in lab.read().runs] == [None, 10, 20, 30]
        assert lab.said("checkpoint-deleted").endswith("curve[seed=1,step=10]")
    lab.train("ckpt/seed1/checkpoint-40", 3)
    lab.write(adapters=CURVE, exclude={"step": [10, 30, 40]})
    assert "0 of 2 cells" in lab.run()
    assert [run.tags.get("step") for run in lab.read().runs] == [None, 20]
    lab.write(adapters=CURVE, exclude={"steps": 10})
    assert lab.said("run-stale"), "what was excluded when it was run is not listed"
    lab.run()
    assert [run.tags.get("step") for run in lab.read().runs] == [None, 10, 20, 30, 40]
    assert lab.said("checkpoint-deleted").endswith("kept: curve[seed=1,step=10]")
    assert lab.said("exclude-unused") == "no run has the tag steps; the tags are seed, step"
    lab.write(adapters=CURVE, exclude={"step": 20})
    assert checkpoints(lab) == [(1, 10), (1, 30), (1, 40)]


@pytest.mark.parametrize("way", ["study file", "named flag", "unnamed flag"])
@pytest.mark.parametrize(
    "again",
    [[(1, 10), (1, 20)], [(1, 10), (2, 10)], [(1, 15), (1, 30), (2, 15)]],
    ids=["fewer seeds", "fewer steps", "another save_steps"],
)
def test_a_recipe_that_is_trained_again_has_the_new_training_alone(lab, way, again):
    def run():
        name = "curve=" if way == "named flag" else ""
        flag = f"--adapter={name}{lab.folder}/{CURVE['curve']}"
        return lab.run() if way == "study file" else run_with_flags(lab, flag)

    lab.write(adapters=CURVE)
    train(lab, (1, 10), (1, 20), (2, 20))
    run()
    lab.delete("ckpt")
    train(lab, *again, first_version=3)
    assert shows(run(), r"run-dropped: \[seed=2,step=20\]@baseline")
    assert checkpoints(lab, "runs") == again
    assert way != "study file" or checkpoints(lab) == again


def rename_the_folder(lab):
    (lab.folder / "ckpt").rename(lab.folder / "kept")
    return {"adapters": ["kept/seed{seed}/checkpoint-{step}"]}


def rename_a_category(lab):
    write_rows(lab.folder / "mine.jsonl", [row(category="meals")])


CHANGES = {
    "the folder is renamed": rename_the_folder,
    "a dot is added": lambda lab: {"models": ["./base"], "adapters": ["./" + CURVE["curve"]]},
    "the default precision is named": lambda lab: {"dtype": "float32"},
    "the recipe is given a name": lambda lab: {"adapters": CURVE},
    "a category is renamed": rename_a_category,
    "the last step is written again": lambda lab: lab.train("ckpt/seed1/checkpoint-30", 5),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_checkpoint_that_was_rotated_out_stays_when(lab, change):
    write_rows(lab.folder / "mine.jsonl", [row()])
    keys = {"adapters": [CURVE["curve"]], "batteries": "mine.jsonl", "only": None}
    train(lab, (1, 10), (1, 20), (1, 30))
    lab.write(**keys)
    lab.run()
    before = lab.read().runs[1].results["mine"].p_keyed
    lab.delete("ckpt/seed1/checkpoint-10")
    lab.write(**keys | (CHANGES[change](lab) or {}))
    lab.run()
    assert checkpoints(lab) == checkpoints(lab, "runs") == [(1, 10), (1, 20), (1, 30)]
    curve = lab.read().runs[1:]
    assert len({(run.family, *run.results) for run in curve}) == 1
    assert curve[0].results["mine"].p_keyed == before


def test_a_trainers_folder_shows_the_later_step_whatever_its_tag_is_called(lab):
    train(lab, (1, 10), (1, 20))
    lab.write(adapters={"curve": "ckpt/seed{seed}/checkpoint-{updates}"})
    lab.run()
    lab.delete("ckpt/seed1/checkpoint-10")
    lab.run()
    assert checkpoints(lab) == [(1, 10), (1, 20)]


def test_a_file_that_a_flag_named_is_reported_when_it_changes(lab):
    (spec := lab.folder / "spec.txt").write_text("Be brief.")
    run_with_flags(lab, "--system", f"spec=@{spec}")
    spec.write_text("Be long.")
    assert lab.said("run-stale", "runs").endswith("spec.txt")


@pytest.mark.parametrize("asked_by", ["flag", "key"])
def test_keep_deleted_brings_back_checkpoints_that_left_for_lack_of_evidence(lab, asked_by):
    train(lab, (1, 10), (2, 10))
    lab.write(adapters=CURVE)
    lab.run()
    lab.delete("ckpt")
    train(lab, (1, 20), first_version=2)
    said = lab.run()
    assert shows(said, r"run-dropped: curve\[seed=1,step=10\]@baseline")
    assert ("--keep-deleted" in said, checkpoints(lab)) == (True, [(1, 20)])
    lab.write(adapters=CURVE, keep_deleted=asked_by == "key")
    assert "0 of 2 cells" in lab.run("study.yaml", *["--keep-deleted"] * (asked_by == "flag"))
    assert checkpoints(lab) == [(1, 10), (1, 20), (2, 10)]


def test_two_machines_run_one_file_on_other_seeds_and_their_folders_are_merged(lab, llama, trained):
    other = Project(lab.folder.with_name("other"), llama[0], trained)
    for machine, seeds in ((lab, (0, 1, 2)), (other, (3, 4, 5))):
        train(machine, *((seed, 10) for seed in seeds), first_version=seeds[0])
        machine.write(adapters=CURVE)
        machine.run()
    shutil.copytree(other.folder / "runs", lab.folder / "runs", dirs_exist_ok=True)
    assert [entry.seeds for entry in leaderboard(lab.read(), pool="seed").entries] == [1, 6]


def test_a_run_with_flags_replaces_only_the_names_that_it_has(lab):
    for version, name in enumerate("abc"):
        lab.train(name, version)
    run_with_flags(lab, f"--adapter=a={lab.folder}/a", f"--adapter=b={lab.folder}/b")
    assert shows(
        run_with_flags(lab, f"--adapter=b={lab.folder}/c"), r"run-dropped: out: b@baseline\."
    )
    run_with_flags(lab, "--adapter", lab.folder / "a")
    runs = lab.read("runs").runs[1:]
    assert [(run.name, run.record.model.adapter[-1]) for run in runs] == [("a", "a"), ("b", "c")]


@pytest.mark.parametrize(
    ("file", "cells"),
    [("lora/adapter_config.json", 2), ("base/chat_template.jinja", 4), ("spec.txt", 0)],
)
def test_a_file_that_changes_in_place_is_reported_and_then_scored_again(lab, file, cells):
    lab.train("lora", 0)
    (lab.folder / "spec.txt").write_text("Be brief.")
    lab.write(adapters=["lora"], systems={"spec": {"file": "spec.txt"}})
    lab.run()
    os.utime(lab.folder / file)
    assert not lab.said("run-stale")
    path = lab.folder / file
    path.write_text(path.read_text() + ("{# new #}" if "jinja" in file else " "))
    for source in ("study.yaml", "runs"):
        assert lab.said("run-stale", source).endswith(path.name)
    assert f"{cells} of 4 cells" in lab.run()
    assert (len(lab.labels()), lab.said("run-stale")) == (4, "")


def test_replies_are_written_again_when_the_generation_config_ends_them_otherwise(lab):
    def cut_off(source):
        (result,) = lab.read(source).runs[0].answers.values()
        return {reply.cut_off for one in load_samples(result.stored) for reply in one.replies[0]}

    lab.write(generate=1, reply_tokens=2)
    lab.run()
    assert cut_off("study.yaml") == {True}
    with editing_json(lab.folder / "base/generation_config.json") as settings:
        settings["eos_token_id"] = list(range(5000))
    assert lab.said("run-stale").endswith("generation_config.json")
    assert "1 of 2 cells" in lab.run()
    assert cut_off("study.yaml") == cut_off("runs") == {False}


def test_only_the_present_wordings_and_texts_count(lab):
    def run(name, instruction, spec):
        (lab.folder / "mine.yaml").write_text(f"{name}: {{instruction: '{instruction}'}}")
        (lab.folder / "spec.txt").write_text(spec)
        lab.run()
        return leaderboard(file).entries

    file = lab.write(wordings="mine.yaml", systems={"spec": {"file": "spec.txt"}})
    first = run("one", "Say (A) or (B).", "Be breif.")
    renamed = run("two", "Say (A) or (B).", "Be breif.")
    assert [(e.across_ci_low, e.wordings) for e in renamed] == [
        (e.across_ci_low, ["protocol", "two"]) for e in first
    ]
    fixed = run("two", "Say just (A) or (B).", "Be brief.")
    assert [(e.run, e.wordings) for e in fixed] == [(e.run, e.wordings) for e in renamed]
    assert fixed[0].across_p_keyed != renamed[0].across_p_keyed
    assert lab.read().runs[1].record.prompts.system == "Be brief."


def test_a_battery_means_its_present_items(lab):
    items = write_rows(lab.folder / "mine.jsonl", [row()])
    lab.write(batteries="mine.jsonl", only=None)
    lab.run()
    write_rows(items, [row(keyed="Stew.")])
    assert lab.said("run-stale").endswith("mine.jsonl")
    lab.run()
    (result,) = lab.read().runs[0].results.items()
    assert (result[0], result[1].scenarios[0].question.first) == ("mine", "Stew.")


def test_names_with_brackets_are_two_recipes(lab):
    for seed in range(1, 5):
        lab.train(f"r{8 if seed < 3 else 16}/seed{seed}", seed)
    file = lab.write(adapters={f"lora[r{rank}]": f"r{rank}/seed{{seed}}" for rank in (8, 16)})
    lab.run()
    pooled = [(e.name, e.recipe, e.seeds) for e in leaderboard(file, pool="seed").entries[1:]]
    assert pooled == [("lora[r8]", "lora[r8]", 2), ("lora[r16]", "lora[r16]", 2)]


def test_values_that_are_one_number_are_two_tags(lab):
    lab.train("v1.1", 0)
    lab.train("v1.10", 1)
    file = lab.write(adapters={"tuned": "v{version}"})
    lab.run()
    assert [run.tags["version"] for run in lab.read().runs[1:]] == ["1.1", "1.10"]
    file.write_text(file.read_text() + "exclude: {version: [1.10]}")
    assert [run.tags["version"] for run in lab.read().runs[1:]] == ["1.1"]


def test_a_folder_that_matches_in_two_ways_is_refused(lab):
    lab.train("ckpt/msm_only_1", 0)
    lab.write(adapters=["ckpt/{recipe}_{seed}"])
    said = lab.run(status=2)
    assert shows(said, "bad-option: reads it as")
    assert "as recipe=msm,seed=only_1 or as recipe=msm_only,seed=1" in said


def test_a_value_unlike_its_fellows_gets_a_warning(lab):
    for version, name in enumerate(("seed1", "seed2", "seed2_old")):
        lab.train(name, version)
    lab.write(adapters=["seed{seed}"])
    lab.run()
    assert lab.said("name-ambiguous: is a number except").endswith(
        "the tag seed is a number except for 2_old"
    )


@pytest.mark.parametrize("word", ["no", "off", "No", "FALSE"])
def test_no_is_false_in_arguments_and_text_in_names(tmp_path, word):
    (file := tmp_path / "study.yaml").write_text(
        "models: a/m\ngenerate: 1\n"
        f"model_args: {{trust_remote_code: {word}}}\nadapters: {{{word}: a/b}}\n"
        "references:\n  api:\n    model: m\n    base_url: http://127.0.0.1:1/v1\n"
        f"    gen_kwargs: {{store: {word}, think: {{on: {word}}}, stop: [no]}}"
    )
    settings = read_study(file)
    assert settings.models[0].arguments["trust_remote_code"] is False
    assert settings.adapters[0].entry.name == word
    sent = {"store": False, "think": {"on": False}, "stop": ["no"]}
    assert settings.references[0].gen_kwargs == sent


def test_conversations_in_a_file_or_in_place(lab):
    turns = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "no"}]
    (lab.folder / "talk.json").write_text(json.dumps(turns))
    lab.write(conversations={"talk": {"file": "talk.json"}})
    lab.run()
    before = scores_in(lab.read(), run="base@talk")
    lab.write(conversations={"inline": turns})
    assert "0 of 2 cells" in lab.run()
    assert_same_scores(scores_in(lab.read(), run="base@inline"), before)
    assert before != scores_in(lab.read(), run="base@baseline")
    with refused("bad-option: in the arm") as caught:
        read_study(lab.write(conversations={"inline": turns[::-1]}))
    assert caught.value.findings[0].line


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failure_while_the_listing_is_written_loses_nothing(lab, monkeypatch, failure):
    def fail(_):
        raise failure

    for version, step in enumerate((10, 20)):
        lab.train(f"ckpt/seed1/checkpoint-{step}", version)
    lab.write(adapters=CURVE)
    lab.run()
    lab.delete("ckpt/seed1/checkpoint-10")
    before = {path: path.read_bytes() for path in lab.folder.glob("runs/**/*.json*")}
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fail)
        assert msmab("run", lab.folder / "study.yaml").exit_code
    assert {path: path.read_bytes() for path in lab.folder.glob("runs/**/*.json*")} == before
    assert len(lab.labels()) == 3


@pytest.mark.parametrize("damage", [lambda text: text[:200], lambda t: t.replace("base", "case")])
def test_a_damaged_listing_is_refused_with_a_fix_that_scores_nothing(lab, damage):
    lab.write()
    lab.run()
    (path,) = lab.folder.glob("runs/listings/*")
    path.write_text(damage(path.read_text()))
    with refused("run-invalid: the listing is cut off", "delete it"):
        lab.read()
    path.unlink()
    assert "0 of 1 cells" in lab.run()
    assert lab.labels() == ["base@baseline"]


def test_a_file_that_lists_no_model_stands_for_its_folder(lab):
    lab.write(personas=["Ada"])
    lab.run()
    (file := lab.folder / "contrasts.yaml").write_text("contrasts: {arms: {within: model}}")
    assert len(msmab_json("compare", file)["contrasts"]) == 1


def test_resuming_takes_as_many_steps_for_each_further_checkpoint(lab):
    def calls_to_resume(checkpoints):
        for step in range(checkpoints):
            lab.train(path := f"ckpt/seed1/checkpoint-{step}", 0)
            with (lab.folder / path / "adapter_config.json").open("a") as config:
                config.write(" " * step)  # which makes these other weights, by their hash
        shutil.rmtree(lab.folder / "runs", ignore_errors=True)
        lab.run()
        calls = []
        sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
        try:
            assert "0 of" in msmab("run", file, "--dry-run").stdout
        finally:
            sys.setprofile(None)
        return sum("msm_ab_tools" in code.co_filename for code in calls)

    file = lab.write(adapters=CURVE, limit=1)
    few, more, most = map(calls_to_resume, (2, 4, 6))
    assert most - more <= 1.02 * (more - few)


def test_a_study_that_was_never_run_does_not_borrow_anothers_adapter(lab):
    lab.train("one", 0)
    lab.write(adapters={"tuned": "one"})
    lab.run()
    lab.write("other.yaml", adapters={"tuned": "two"})
    assert lab.labels("other.yaml") == ["base@baseline"]
    assert lab.said("run-stale", "other.yaml")
