"""A study file stands for what it lists, whatever else its output folder holds."""

import errno
import json
import os
import shutil
import sys
import tarfile

import pytest
from support.commands import msmab, msmab_json
from support.findings import codes, is_kind, refused, shows
from support.json_files import row, write_rows
from support.paths import FIXTURES
from support.scores import assert_same_scores, scores_in

from msm_ab_tools import compare, leaderboard, load_runs, summarize
from msm_ab_tools.study.file import read_study

CURVE = {"curve": "ckpt/seed{seed}/checkpoint-{step}"}


def forget_manifests(lab):
    """The folder is then as a version without manifests left it."""
    shutil.rmtree(lab.folder / "runs/manifests")


@pytest.mark.parametrize("has_manifest", [True, False])
def test_a_second_study_in_the_folder_changes_nothing_of_the_first(lab, has_manifest):
    for version, path in enumerate(("one/seed1", "one/seed2", "two/seed1", "two/seed3")):
        lab.train(path, version)
    pooled = {"main": {"within": "arm", "pool": "seed"}}
    first = lab.write(adapters={"tuned": "one/seed{seed}"}, contrasts=pooled)
    lab.write("other.yaml", adapters={"tuned": "two/seed{seed}"}, personas=["Ada"], limit=3)
    lab.run()
    before = compare(first).contrasts
    lab.run("other.yaml")
    if not has_manifest:
        forget_manifests(lab)
    assert compare(first).contrasts == before
    assert "5 stored results, with 5 other runs" in lab.said("input-skipped: does not list")
    assert len(lab.labels("other.yaml")) == 6
    assert len(load_runs(lab.folder / "runs").runs) == 8
    assert "0 of 3 cells" in lab.run()
    assert "0 of 6 cells" in lab.run("other.yaml")


def test_an_entry_that_is_taken_out_leaves_unless_a_contrast_names_it(lab):
    for version, name in enumerate(("old", "control", "tuned")):
        lab.train(name, version)
    lab.write(adapters={name: name for name in ("old", "control", "tuned")})
    lab.run()
    file = lab.write(adapters={"tuned": "tuned"}, contrasts={"main": {"control": "control"}})
    for _ in range(2):
        assert lab.labels() == ["base@baseline", "control@baseline", "tuned@baseline"]
        assert [row.name for row in compare(file).contrasts] == [
            "main: tuned@baseline - control@baseline"
        ]
        assert "1 other run" in lab.said("input-skipped: does not list")
        lab.run()


def test_older_weights_never_stand_in_for_a_control_that_is_not_scored(lab):
    lab.train("v1", 0)
    lab.train("tuned", 1)
    lab.write(adapters={"aft": "v1", "tuned": "tuned"})
    lab.run()
    lab.write(adapters={"aft": "v2", "tuned": "tuned"}, contrasts={"main": {"control": "aft"}})
    assert lab.labels() == ["base@baseline", "tuned@baseline"]
    assert lab.said("study-unscored") == "not scored yet: aft in every arm"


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
    assert codes(found.findings).isdisjoint({"study-unscored", "not-checked"})


def test_an_edited_file_uses_what_still_applies_and_names_the_rest(lab):
    lab.train("lora", 0)
    lab.write(adapters={"first": "lora"}, systems={"a": "Be brief."}, limit=3)
    lab.run()
    before = scores_in(lab.read(), run="first@a")
    adapters = {"second": {"source": "lora", "tags": {"rank": 8}}, "new": "elsewhere"}
    lab.write(adapters=adapters, systems={"b": "Be brief."}, personas=["Ada"], limit=2)
    assert lab.labels() == ["base@baseline", "base@b", "second@baseline", "second@b"]
    assert lab.read().runs[-1].tags == {"rank": 8}
    assert scores_in(lab.read(), run="second@b") == dict(list(before.items())[:2])
    assert lab.said("study-unscored") == "not scored yet: new in every arm, base@Ada, second@Ada"
    lab.write(wordings="digits", generate=1, limit=3)
    assert lab.said("study-unscored") == (
        "not scored yet: base@baseline (replies), base@baseline (digits), "
        "base@baseline (digits, replies)"
    )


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
    assert lab.said("study-flags").endswith("models, arms, batteries")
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
    assert [run.tags.get("step") for run in lab.read().runs] == [None, 10, 20, 30]
    assert lab.said("checkpoint-deleted").endswith("kept: curve[seed=1,step=10]")
    assert lab.said("exclude-unused") == "no run has the tag steps; the tags are seed, step"


@pytest.mark.parametrize("has_manifest", [True, False])
@pytest.mark.parametrize("new_step", [10, 5])
def test_the_late_steps_of_a_run_that_was_trained_again_leave(lab, new_step, has_manifest):
    for version, (seed, step) in enumerate([(1, 10), (1, 20), (2, 10), (2, 20)]):
        lab.train(f"ckpt/seed{seed}/checkpoint-{step}", version)
    lab.write(adapters=CURVE)
    lab.run()
    if not has_manifest:
        forget_manifests(lab)
    lab.delete("ckpt/seed1")
    lab.delete("ckpt/seed2/checkpoint-10")
    lab.train(f"ckpt/seed1/checkpoint-{new_step}", 4)
    found = msmab_json("run", lab.folder / "study.yaml")["findings"]
    (left,) = (item["message"] for item in found if is_kind(item, "run-superseded: outdate"))
    assert "seed=1,step=20" in left
    lab.run()
    tags = [tuple(run.tags.values()) for run in lab.read().runs[1:]]
    assert tags == [(1, new_step), (2, 10), (2, 20)]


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
    with refused("nothing-to-check") as caught:
        lab.read()
    assert "study-unscored" in codes(caught.value.findings)
    lab.run()
    (result,) = lab.read().runs[0].results.items()
    assert (result[0], result[1].scenarios[0].question.first) == ("mine", "Stew.")


def test_names_with_brackets_are_two_recipes(lab):
    for seed in range(1, 5):
        lab.train(f"r{8 if seed < 3 else 16}/seed{seed}", seed)
    file = lab.write(adapters={f"lora[r{rank}]": f"r{rank}/seed{{seed}}" for rank in (8, 16)})
    lab.run()
    pooled = [(e.name, e.family, e.seeds) for e in leaderboard(file, pool="seed").entries[1:]]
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
        f"model_args: {{trust_remote_code: {word}}}\nadapters: {{{word}: a/b}}\n"
        "references:\n  api:\n    model: m\n    base_url: http://127.0.0.1:1/v1\n"
        f"    gen_kwargs: {{store: {word}, think: {{on: {word}}}, stop: [no]}}"
    )
    settings = read_study(file)
    assert settings.arguments["trust_remote_code"] is False
    assert settings.adapters[0].entry.name == word
    sent = {"store": False, "think": {"on": False}, "stop": ["no"]}
    assert settings.references[0].gen_kwargs == sent


def test_a_file_name_is_not_sent_as_a_system_prompt(lab):
    (lab.folder / "spec.txt").write_text("Be brief.")
    with refused("file-invalid", "write spec: {file: spec.txt}"):
        read_study(lab.write(systems={"spec": "spec.txt"}))


def test_conversations_in_a_file_or_in_place(lab):
    turns = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "no"}]
    (lab.folder / "talk.json").write_text(json.dumps(turns))
    lab.write(conversations={"talk": {"file": "talk.json"}})
    lab.run()
    before = scores_in(lab.read(), run="base@talk")
    lab.write(conversations={"inline": turns})
    assert_same_scores(scores_in(lab.read(), run="base@inline"), before)
    assert before != scores_in(lab.read(), run="base@baseline")
    with refused("bad-option: in the arm") as caught:
        read_study(lab.write(conversations={"inline": turns[::-1]}))
    assert caught.value.findings[0].line


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failure_while_the_manifest_is_written_loses_nothing(lab, monkeypatch, failure):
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
def test_a_damaged_manifest_is_refused_and_the_next_run_mends_it(lab, damage):
    lab.write()
    lab.run()
    (path,) = lab.folder.glob("runs/manifests/*")
    path.write_text(damage(path.read_text()))
    with refused("manifest-damaged", "msmab run"):
        lab.read()
    assert "0 of 1 cells" in lab.run()
    assert lab.labels() == ["base@baseline"]


def test_a_manifest_in_format_1_opens(tmp_path):
    """It belongs to the stored study, less the checkpoint that had been deleted by then."""
    with tarfile.open(FIXTURES / "study_v1/runs.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    shutil.copy(FIXTURES / "study_v1/study.yaml", tmp_path)
    shutil.copytree(FIXTURES / "manifest_v1", tmp_path / "runs/manifests")
    study = load_runs(tmp_path / "study.yaml")
    assert (len(study.runs), "checkpoint-deleted" in codes(study.findings)) == (32, True)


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
        lab.run()
        calls = []
        sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
        try:
            assert "0 of" in msmab("run", file, "--dry-run").stdout
        finally:
            sys.setprofile(None)
        return sum("msm_ab_tools" in code.co_filename for code in calls)

    file = lab.write(adapters=CURVE, limit=1)
    few, more, most = map(calls_to_resume, (4, 8, 12))
    assert most - more <= 1.02 * (more - few)


def test_a_name_swap_brings_in_both_of_its_adapters_under_both_personas(lab):
    lab.train("a", 0)
    lab.train("b", 1)
    lab.write(adapters={"a": "a", "b": "b"}, personas=["Ada", "Bob"])
    lab.run()
    file = lab.write(contrasts={"value": {"name_swap": {"Ada": "a", "Bob": "b"}}})
    assert lab.labels() == ["base@baseline", "a@Ada", "a@Bob", "b@Ada", "b@Bob"]
    assert [row.design for row in compare(file).contrasts] == ["value", "name"]


def test_a_folder_without_a_manifest_that_matches_nothing_is_read_whole_with_a_warning(lab):
    lab.write(models=["lab/large"])
    lab.run("study.yaml", "--model", lab.folder / "base")
    forget_manifests(lab)
    assert (lab.labels(), bool(lab.said("study-unscored: no stored result matches"))) == (
        ["base@baseline"],
        True,
    )


def test_a_study_that_was_never_run_does_not_borrow_anothers_adapter(lab):
    lab.train("one", 0)
    lab.write(adapters={"tuned": "one"})
    lab.run()
    lab.write("other.yaml", adapters={"tuned": "two"})
    assert lab.labels("other.yaml") == ["base@baseline"]
