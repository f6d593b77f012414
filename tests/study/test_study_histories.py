"""Whatever happens to a project, its study holds no discarded run, and loses none in silence.

The files, the plan, the results and the listings are real. Only the model is a stand-in.
MSMAB_HISTORIES=500 tries more histories.
"""

import itertools
import math
import os
import random
import shutil
from contextlib import suppress

import pytest
import yaml
from support.json_files import row, write_rows

from msm_ab_tools import MsmAbError, load_runs
from msm_ab_tools.backends.protocol import PromptScore
from msm_ab_tools.harness.local_backend import ModelLoader
from msm_ab_tools.io.hashes import hash_names_and_contents
from msm_ab_tools.models.adapter import find_adapter
from msm_ab_tools.models.hashed_model import identify_base_model
from msm_ab_tools.prompt.encoder import make_encoder
from msm_ab_tools.prompt.template import get_tokenizer_template
from msm_ab_tools.study import plan
from msm_ab_tools.study.runner import run_study
from msm_ab_tools.study.settings import read_study
from msm_ab_tools.study.variants import PreparedModel


class StandIn:
    """A back end whose scores are drawn from its weights' hash. It fails after `lives` loads."""

    lives = math.inf

    def __init__(self, base, model, encoder):
        StandIn.lives -= 1
        if StandIn.lives < 0:
            raise MemoryError
        self.rng = random.Random(model.weights.digest)

    def score(self, prompts, advance):
        chances = {prompt: self.rng.uniform(0.1, 0.9) for prompt in prompts}
        return {
            prompt: PromptScore([math.log(p), math.log(1 - p)], [True, False], [])
            for prompt, p in chances.items()
        }

    def clear_disk_cache(self):
        pass

    def complete_model_info(self, info, generated_text):
        return info, []


@pytest.fixture(scope="module")
def encoder(llama):
    return make_encoder(llama[2], llama[1].config)


@pytest.fixture(autouse=True)
def stand_in(encoder, monkeypatch):
    def prepare_models(specs, findings):
        base, template = identify_base_model(specs[0]), get_tokenizer_template(encoder.tokenizer)
        stacks = ([find_adapter(one, s.arguments.access) for one in s.adapters] for s in specs)
        models = map(base.with_adapters, specs, stacks)
        return [PreparedModel(model, base, "float32", encoder, template) for model in models]

    monkeypatch.setattr(plan, "prepare_models", prepare_models)
    monkeypatch.setattr(ModelLoader, "load", StandIn)
    monkeypatch.setattr(os, "fsync", lambda _: None)


class Machine:
    """A project folder. `discarded` and `on_disk` are what really happened to its weights."""

    serial = itertools.count()

    def __init__(self, folder, rng, seeds, by_flags, name):
        self.folder, self.rng, self.seeds = folder, rng, seeds
        self.by_flags, self.name = by_flags, name
        self.checkpoints, self.keys = "ckpt", {}
        self.discarded, self.on_disk = set(), {}
        self.trained = {seed: [] for seed in seeds}
        (folder / "base").mkdir(parents=True)
        (folder / "base/config.json").write_text("{}")
        write_rows(folder / "one.jsonl", [row()])
        for seed in seeds:
            self.save(seed, 10)

    def path_of(self, seed, step):
        return self.folder / self.checkpoints / f"seed{seed}/checkpoint-{step}"

    def save(self, seed, step):
        (path := self.path_of(seed, step)).mkdir(parents=True, exist_ok=True)
        (path / "adapter_config.json").write_text('{"peft_type": "LORA"}')
        (path / "adapter_model.safetensors").write_text(str(next(self.serial)))
        self.on_disk[seed, step] = hash_names_and_contents(path.iterdir())
        self.trained[seed].append(self.on_disk[seed, step])

    def remove(self, seed, step):
        shutil.rmtree(self.path_of(seed, step))
        del self.on_disk[seed, step]

    def choose_training(self):
        seed = self.rng.choice(sorted({seed for seed, _ in self.on_disk}))
        return seed, sorted(step for own, step in self.on_disk if own == seed)

    def train_on(self):
        seed, steps = self.choose_training()
        self.save(seed, steps[-1] + 10)

    def rotate(self):
        """As save_total_limit does. With a limit of one, no known step is left."""
        seed, steps = self.choose_training()
        self.save(seed, steps[-1] + 10)
        self.remove(seed, steps[0])

    def write_last_step_again(self):
        seed, steps = self.choose_training()
        self.discarded.add(self.on_disk[seed, steps[-1]])
        self.save(seed, steps[-1])

    def retrain(self):
        """One seed or all, perhaps with fewer seeds, fewer steps or another save_steps."""
        seeds = self.rng.choice([self.seeds, [self.choose_training()[0]]])
        for seed, step in [place for place in self.on_disk if place[0] in seeds]:
            self.remove(seed, step)
            self.discarded.update(self.trained[seed])
        for seed in self.rng.sample(seeds, self.rng.randint(1, len(seeds))):
            for step in self.rng.choice([[10], [10, 20], [5], [15], [50]]):
                self.save(seed, step)

    def score(self, **flags):
        """What the run said."""
        pattern = f"{self.checkpoints}/seed{{seed}}/checkpoint-{{step}}"
        keys = {"models": ["base"], "batteries": ["one.jsonl"], "output": "runs", **self.keys}
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(self.folder)
            if self.by_flags:
                flags = (
                    keys
                    | {"adapters": [f"{self.name}={pattern}" if self.name else pattern]}
                    | flags
                )
                file = None
            else:
                keys["adapters"] = {self.name: pattern} if self.name else [pattern]
                (file := self.folder / "study.yaml").write_text(yaml.safe_dump(keys))
            return " ".join(map(str, run_study(read_study(file, flags))))

    def read(self):
        """The seed and step of each run, by its weights and its arm."""
        try:
            study = load_runs(self.folder / ("runs" if self.by_flags else "study.yaml"))
        except MsmAbError as error:
            assert error.findings[-1].code == "nothing-to-check"
            return {}
        return {
            (run.key.weights.adapters[0], run.arm): (run.tags["seed"], run.tags["step"])
            for run in study.runs
            if run.adapter
        }


class History(Machine):
    def __init__(self, folder, rng, capsys):
        by_flags, name = rng.random() < 0.5, rng.choice(["curve", None])
        super().__init__(folder / "project", rng, [1, 2], by_flags, name)
        self.capsys, self.backups, self.held = capsys, [], {}

    def new_folder(self):
        return self.folder.with_name(f"folder{next(self.serial)}")

    def run(self, **flags):
        """Every run that leaves is named, and only a finished run must have put all right."""
        said, before = None, self.held
        with suppress(MemoryError):
            said = self.score(**flags)
        warnings = f"{said} {self.capsys.readouterr().err}"
        self.held = self.read()
        for weights, arm in before.keys() - self.held.keys():
            seed, step = before[weights, arm]
            assert f"[seed={seed},step={step}]@{arm}" in warnings
        if said is None:
            return
        held = {weights for weights, _ in self.held}
        assert held.isdisjoint(self.discarded)
        assert held >= set(self.on_disk.values())
        assert len({(arm, *place) for (_, arm), place in self.held.items()}) == len(self.held)
        # What was held together with a later step that is still on disk has to stay.
        last = {s: step for (w, _), (s, step) in before.items() if w in self.on_disk.values()}
        for (weights, _), (seed, step) in before.items():
            assert weights in held or step >= last.get(seed, 0)

    def run_with_other_flags(self):
        self.run(personas=["Bob"])

    def fail(self):
        StandIn.lives = self.rng.randrange(3)
        try:
            self.run()
        finally:
            StandIn.lives = math.inf

    def edit(self):
        self.keys = self.rng.choice([{}, {"personas": ["Ada"]}, {"dtype": "float32"}])

    def rename_checkpoints(self):
        # Only their weights tie unnamed flags to their old folder, so these must be scored first.
        if self.by_flags and not self.name:
            self.run()
        old, self.checkpoints = self.checkpoints, f"ckpt{next(self.serial)}"
        (self.folder / old).rename(self.folder / self.checkpoints)
        self.run()

    def move(self):
        self.folder = self.folder.rename(self.new_folder())

    def back_up(self):
        self.backups.append(shutil.copytree(self.folder / "runs", self.new_folder()))

    def merge_a_backup(self):
        for backup in self.backups:
            into = self.rng.choice(["runs", f"runs/old{next(self.serial)}"])
            shutil.copytree(backup, self.folder / into, dirs_exist_ok=True)
            assert self.read() == self.held

    def merge_another_machine(self):
        other = Machine(
            self.new_folder(), self.rng, [next(self.serial) + 3], self.by_flags, self.name
        )
        other.score()
        shutil.copytree(other.folder / "runs", self.folder / "runs", dirs_exist_ok=True)
        self.held |= other.read()
        assert self.read() == self.held


STEPS = (
    *("train_on", "train_on", "rotate", "rotate", "write_last_step_again", "retrain", "retrain"),
    *("run", "run", "run", "run_with_other_flags", "fail", "edit", "rename_checkpoints", "move"),
    *("back_up", "back_up", "merge_a_backup", "merge_a_backup", "merge_another_machine"),
)


@pytest.mark.parametrize("seed", range(int(os.environ.get("MSMAB_HISTORIES", 8))))
def test_any_history_of_a_study(seed, tmp_path, capsys):
    rng = random.Random(seed)
    history = History(tmp_path, rng, capsys)
    for step in ["train_on", "run", *rng.sample(STEPS, 9), "run"]:
        getattr(history, step)()
