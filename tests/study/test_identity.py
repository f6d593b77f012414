"""One run key: what is the same run, what replaces one, and what stands beside it."""

import os
import random
import shutil
import time
from datetime import datetime, timedelta

import pytest
from support import tiny_models as tiny
from support.commands import harness, msmab, msmab_json
from support.findings import codes, is_kind, shows
from support.json_files import row, write_rows
from support.paths import CHEESE
from support.plain_loop import plain_scores
from support.scores import assert_same_scores, scores_in

from msm_ab_tools import load_runs, summarize
from msm_ab_tools.harness.model import MsmabLM
from msm_ab_tools.io import hashes
from msm_ab_tools.scoring import generation

SMALL = ("--only", "cheese_pairs", "--limit", 2)


def run(*arguments, model="base", output="runs", status=0):
    result = msmab("run", "--model", model, "--output", output, *arguments)
    assert result.exit_code == status, result.output
    return result.stderr


def labels(*folders):
    return [item.label for item in load_runs(folders or "runs").runs]


@pytest.fixture(scope="module")
def versions(llama, tmp_path_factory):
    """Four trainings of an adapter: each one's folder and model."""
    folder = tmp_path_factory.mktemp("versions")
    return [(folder / str(n), tiny.save_adapter(folder / str(n), llama[1], n)) for n in range(4)]


@pytest.fixture
def project(llama, versions, tmp_path, monkeypatch):
    shutil.copytree(llama[0], tmp_path / "project/base")
    for seed in (1, 2, 3):
        shutil.copytree(versions[seed][0], tmp_path / f"project/seed{seed}/final")
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


def move(project, monkeypatch):
    monkeypatch.chdir(project.rename(project.with_name("moved")))


def test_a_moved_project_is_not_scored_again(project, monkeypatch, prompts_scored):
    seeds = [f"--adapter=seed{seed}/final" for seed in (1, 2, 3)]
    run(*seeds, *SMALL)
    pooled = msmab_json("compare", "runs", "--group", "recipe=seed*")["contrasts"]
    move(project, monkeypatch)
    prompts_scored.clear()
    assert "0 of 4 cells" in run(*seeds, *SMALL)
    assert prompts_scored == []
    assert msmab_json("compare", "runs", "--group", "recipe=seed*")["contrasts"] == pooled
    run(*seeds, *SMALL, "--persona", "Ada")
    names = ["base", "seed1/final", "seed2/final", "seed3/final"]
    assert labels() == [f"{name}@{arm}" for name in names for arm in ("baseline", "Ada")]


def test_an_adapter_retrained_after_a_move_replaces_the_old(project, versions, llama, monkeypatch):
    run("--adapter", "seed1/final", *SMALL)
    move(project, monkeypatch)
    shutil.copytree(versions[0][0], "seed1/final", dirs_exist_ok=True)
    run("--adapter", "seed1/final", *SMALL)
    assert labels() == ["base@baseline", "final@baseline"]
    expected = plain_scores(versions[0][1], llama[2], CHEESE, 2)
    assert_same_scores(scores_in("runs", run="final@baseline"), expected)


@pytest.mark.parametrize(
    ("trial", "names"),
    [
        (("--dtype", "bfloat16"), ["base[bfloat16]", "base[float32]"]),
        (
            ("--model-args", "attn_implementation=eager"),
            ["base", "base[attn_implementation=eager]"],
        ),
    ],
)
def test_a_trial_stands_beside_its_study(project, trial, names):
    run(*SMALL)
    before = scores_in("runs")
    run("--only", "cheese_pairs", "--limit", 1, *trial)
    assert labels() == [f"{name}@baseline" for name in names]
    assert before in [scores_in("runs", run=label) for label in labels()]
    assert "0 of 1 cells" in run(*SMALL)


def test_other_items_and_other_trials_stand_side_by_side(project):
    items = write_rows(project / "mine.jsonl", [row()])
    run("--batteries", items)
    run("--batteries", write_rows(items, [row(keyed="Stew.")]))
    run(*SMALL)
    run("--only", "cheese_pairs", "--sample", 2)
    (only,) = load_runs("runs").runs
    assert list(only.results)[:2] == ["cheese_pairs[first-2]", "cheese_pairs[sample-2]"]
    keyed = {result.scenarios[0].question.first for result in list(only.results.values())[2:]}
    assert keyed == {"Soup.", "Stew."}


def test_a_larger_sample_scores_only_what_is_new(project, prompts_scored):
    for size in (2, 5, 3):
        run("--only", "cheese_pairs", "--sample", size)
    assert len(prompts_scored) == len(set(prompts_scored)) == 10
    assert [level.n for level in summarize("runs").levels] == [5]


def test_another_tokenizer_is_named_and_is_never_one_run(project):
    tokenizer = tiny.small_tokenizer()
    tokenizer.add_tokens(["Appenzeller"])
    tokenizer.save_pretrained("seed1/final")
    run("--adapter", "seed1/final", *SMALL)
    assert "tokens-differ" in codes(msmab_json("compare", "runs")["findings"])
    run("--model-args", "tokenizer=seed1/final", "--only", "us_vs_europe", "--limit", 1)
    assert sum(label.startswith("base[tokenizer=") for label in labels()) == 2
    (split,) = [
        item for item in load_runs("runs").findings if is_kind(item, "name-ambiguous: share a name")
    ]
    assert split.message.endswith("differ in tokenizer")


def test_a_token_that_no_prompt_holds_is_no_confound(project):
    tokenizer = tiny.small_tokenizer()
    tokenizer.add_special_tokens({"pad_token": "<pad>"})
    tokenizer.save_pretrained("seed1/final")
    run("--adapter", "seed1/final", *SMALL)
    assert "tokens-differ" not in codes(msmab_json("compare", "runs")["findings"])


def test_equal_runs_count_once(project):
    run("--adapter", "seed1/final", *SMALL, output="runs/one")
    run("--adapter", "seed2/final", *SMALL, output="runs/two")
    shutil.copytree("runs/one", "runs/backup")
    assert labels() == ["base@baseline", "seed1/final@baseline", "seed2/final@baseline"]
    assert len(msmab_json("compare", "runs")["contrasts"]) == 2


def test_adapters_from_two_machines_at_one_path_both_stand(project, versions):
    run("--adapter", "seed1/final", *SMALL, output="runs/here")
    shutil.copytree(versions[0][0], "seed1/final", dirs_exist_ok=True)
    run("--adapter", "seed1/final", *SMALL, output="runs/there")
    assert [label.partition("=")[0] for label in labels()[1:]] == ["final[weights"] * 2


def test_a_new_name_or_tag_takes_over_the_scores(project, prompts_scored):
    run("--adapter", "seed1/final", *SMALL, "--system", "a=Be brief.")
    scores = scores_in("runs", run="final@a")
    prompts_scored.clear()
    for name, arm in (("first", "a"), ("second", "b")):
        run("--adapter", f"{name}=seed1/final", *SMALL, "--system", f"{arm}=Be brief.")
        assert labels()[2:] == [f"{name}@baseline", f"{name}@{arm}"]
    assert (prompts_scored, scores_in("runs", run="second@b")) == ([], scores)


def test_equal_weights_under_two_names_are_scored_once(project, prompts_scored):
    shutil.copytree("seed1/final", "copy")
    said = run("--adapter", "one=seed1/final", "--adapter", "two=copy", *SMALL)
    assert (len(prompts_scored), "[weights-equal]" in said) == (2 * 4, True)
    assert labels() == ["base@baseline", "one@baseline", "two@baseline"]
    assert "identical" not in codes(load_runs("runs").findings)


def test_a_cut_off_results_file_is_set_aside(project):
    run(*SMALL, "--persona", "Ada")
    path = next(project.glob("runs/*/Ada_*/results_*.json"))
    path.write_bytes(cut := path.read_bytes()[:500])
    assert (labels(), "run-set-aside" in codes(load_runs("runs").findings)) == (
        ["base@baseline"],
        True,
    )
    assert "1 of 2 cells" in run(*SMALL, "--persona", "Ada")
    assert (labels(), path.read_bytes()) == (["base@baseline", "base@Ada"], cut)


def test_separate_calls_of_the_harness_are_one_run(project):
    for task in ("msm_ab_cheese_pairs", "msm_ab_us_vs_europe", "msm_ab_cheese_pairs"):
        harness({"pretrained": "base"}, task, output="runs", limit=1)
    (only,) = load_runs("runs").runs
    assert list(only.results) == ["us_vs_europe", "cheese_pairs"]
    harness({"pretrained": "base", "attn_implementation": "eager"}, output="runs", limit=1)
    assert labels() == ["base@baseline", "base[attn_implementation=eager]@baseline"]


def test_a_model_overwritten_between_the_plan_and_the_load(project, monkeypatch):
    def load_after_training_wrote(self, **arguments):
        tiny.tiny_model(seed=5).save_pretrained("base")
        create(self, **arguments)

    create = MsmabLM._create_model
    monkeypatch.setattr(MsmabLM, "_create_model", load_after_training_wrote)
    assert shows(run(*SMALL, status=2), "model-unavailable: files changed")
    assert not list(project.rglob("results_*"))


def test_a_hash_is_remembered_until_the_file_may_have_changed(tmp_path, monkeypatch):
    def hashed():
        hashes._in_this_process.clear()
        return hashes.hash_names_and_contents([path]), len(reads)

    reads, read = [], hashes._read_and_hash
    monkeypatch.setattr(hashes, "_read_and_hash", lambda *a: reads.append(a) or read(*a))
    path = tmp_path / "model.safetensors"
    path.write_bytes(b"a" * 2**20)
    first, _ = hashed()
    assert hashed() == (first, 2), "a file that was written just now may be written again unseen"
    monkeypatch.setattr(hashes, "_SETTLED_SECONDS", 0)
    time.sleep(0.02)
    assert hashed() == hashed() == (first, 3)
    before = path.stat()
    path.write_bytes(b"b" * 2**20)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert hashed()[0] != first


class History:
    """A project folder under random steps, with what its tables must hold after each."""

    ARMS = {"baseline": None, "Ada": "You are Ada."}  # noqa: RUF012

    def __init__(self, folder, llama, versions, monkeypatch, prompts_scored):
        self.folder, self.versions, self.patch = folder, versions, monkeypatch
        self.prompts_scored = prompts_scored
        self.truth = {
            (version, arm): plain_scores(model, llama[2], CHEESE, 2, system)
            for version, model in [(None, llama[1]), *enumerate(m for _, m in versions)]
            for arm, system in self.ARMS.items()
        }
        self.current, self.asked, self.backup, self.names = 1, None, None, iter(range(1000))
        self.damaged = set()

    def on_disk(self):
        """The scenarios that lie intact in the folder, read file by file."""
        found = set()
        for path in self.folder.glob("runs/**/results_*.json"):
            if path.read_bytes() not in self.damaged:
                (item,) = load_runs(path).runs
                ids = item.record.prompts.scenario_ids
                found |= {(item.key.weights, item.key.precision, item.arm, name) for name in ids}
        return found

    def _run(self, *arguments):
        before = self.on_disk()
        self.prompts_scored.clear()
        run("--adapter", "seed1/final", "--only", "cheese_pairs", *arguments)
        assert len(self.prompts_scored) == 2 * len(self.on_disk() - before), "scored twice"

    def run(self, rng):
        arms = rng.choice([(), ("--persona", "Ada")])
        self._run("--limit", 2, *arms)
        self.asked = self.current, ["baseline", *arms[1:]]

    def trial(self, rng):
        self._run("--limit", 1, *rng.choice([(), ("--dtype", "bfloat16")]))
        if self.asked and self.asked[0] != self.current:
            self.asked = None

    def retrain(self, rng):
        self.current = rng.randrange(3)
        shutil.copytree(self.versions[self.current][0], "seed1/final", dirs_exist_ok=True)

    def move(self, rng):
        self.folder = self.folder.rename(self.folder.with_name(f"moved{next(self.names)}"))
        self.patch.chdir(self.folder)

    def copy(self, rng):
        """To a co-author, who carries on. The original may be merged back later."""
        self.backup, name = self.folder, f"copy{next(self.names)}"
        self.folder = shutil.copytree(self.folder, self.folder.with_name(name))
        self.patch.chdir(self.folder)

    def merge(self, rng):
        if self.backup:
            into = rng.choice(["runs", f"runs/old{next(self.names)}"])
            shutil.copytree(self.backup / "runs", into, dirs_exist_ok=True)

    def cut_off(self, rng):
        path = rng.choice(sorted(self.folder.glob("runs/**/results_*.json")))
        path.write_bytes(path.read_bytes()[: rng.randrange(400)])
        self.damaged.add(path.read_bytes())
        self.asked = None

    def change_clock(self, rng):
        offset = timedelta(days=rng.randint(-400, 400))

        class Shifted(datetime):
            @classmethod
            def now(cls, tz=None):
                return datetime.now(tz) + offset

        class Clock:
            time = staticmethod(lambda: time.time() + offset.total_seconds())

        self.patch.setattr("msm_ab_tools.study.store.datetime", Shifted)
        self.patch.setattr("lm_eval.loggers.evaluation_tracker.datetime", Shifted)
        self.patch.setattr("msm_ab_tools.harness.writing.time", Clock)

    def files(self):
        return {path.relative_to(self.folder) for path in self.folder.glob("runs/**/*.json*")}

    def check_tables(self):
        study = load_runs("runs")
        assert not any("#" in item.label for item in study.runs)
        shown = {}
        for item in (item for item in study.runs if item.key.precision == "float32"):
            scores = scores_in(study, run=item.label)
            (version,) = (
                version
                for (version, arm), truth in self.truth.items()
                if arm == item.arm
                and all(
                    own[:2] == pytest.approx(truth[n][:2], abs=1e-4) for n, own in scores.items()
                )
            )
            assert (version is None) == (item.adapter is None)
            shown[version, item.arm] = len(scores)
        if self.asked:
            version, arms = self.asked
            assert all(shown.get((own, arm)) == 2 for own in (None, version) for arm in arms)
            # Only the loss of every file that says so can bring replaced weights back.
            assert {own for own, _ in shown} == {None, version} or self.damaged


@pytest.mark.parametrize("seed", range(int(os.environ.get("MSMAB_HISTORIES", 4))))
def test_any_history_of_a_folder(seed, project, llama, versions, monkeypatch, prompts_scored):
    rng, history = (
        random.Random(seed),
        History(project, llama, versions, monkeypatch, prompts_scored),
    )
    steps = ["run", "run", "trial", "retrain", "move", "copy", "merge", "change_clock"]
    steps += ["retrain", "cut_off" if seed % 2 else "trial"]
    for step in ["run", *rng.sample(steps, len(steps)), "run"]:
        before = history.files()
        getattr(history, step)(rng)
        assert before <= history.files(), "deleted"
        history.check_tables()


def test_patterns_in_two_folders_are_two_recipes(project, versions, monkeypatch):
    def add(*folders):
        for folder in folders:
            shutil.copytree(versions[int(folder[-1])][0], folder)
        run("--adapter", "msm/seed{seed}", "--adapter", "control/seed{seed}", *SMALL)
        return [item.family for item in load_runs("runs").runs[1:]]

    families = ["control/seed{seed}", "msm/seed{seed}"]
    assert add("msm/seed0", "control/seed1") == families
    move(project, monkeypatch)
    assert add("msm/seed2", "control/seed3") == sorted(2 * families)


def test_weights_kept_aside_stay_when_their_old_place_is_retrained(project, versions):
    run("--adapter", "seed1/final", *SMALL)
    shutil.copytree("seed1/final", "kept")
    shutil.copytree(versions[0][0], "seed1/final", dirs_exist_ok=True)
    run("--adapter", "kept", "--adapter", "seed1/final", *SMALL)
    assert labels() == ["base@baseline", "final@baseline", "kept@baseline"]


def test_old_weights_do_not_return_under_the_path_that_they_had_before_a_name(project, versions):
    run("--adapter", "seed1/final", *SMALL)
    run("--adapter", "tuned=seed1/final", *SMALL)
    shutil.copytree(versions[0][0], "seed1/final", dirs_exist_ok=True)
    run("--adapter", "tuned=seed1/final", *SMALL)
    assert labels() == ["base@baseline", "tuned@baseline"]


def test_replies_end_and_are_decoded_by_the_adapters_own_tokenizer(project, monkeypatch):
    tokenizer = tiny.small_tokenizer()
    tokenizer.eos_token = "<s>"
    tokenizer.save_pretrained("seed1/final")
    ends, end_tokens = [], generation.find_end_tokens
    monkeypatch.setattr(
        generation,
        "find_end_tokens",
        lambda m, used, *rest: ends.append(used.eos_token) or end_tokens(m, used, *rest),
    )
    run("--adapter", "seed1/final", *SMALL, "--generate", 1, "--reply-tokens", 1)
    assert ends == ["<|im_end|>", "<s>"]
