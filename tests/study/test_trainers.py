"""The callback under real trainers: TRL's, mixed precision, and two processes."""

import json
import math
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest
import torch
from accelerate.state import AcceleratorState
from support import tiny_models as tiny
from support.findings import codes, refused
from support.paths import CHEESE, DEFAULT_RISK, ROOT
from support.plain_loop import plain_scores
from support.trainers import KEY, SMALL, have_the_same_weights, trl_trainer

from msm_ab_tools import MsmAbCallback, load_runs, score_model
from msm_ab_tools.scoring.hooks import find_foreign_code

SLOW_PATHS = {"slow-path", "fast-path-fallback"}


@pytest.fixture(autouse=True)
def fresh_accelerator(monkeypatch):
    """accelerate keeps its mixed precision for the whole process."""
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "no")
    yield
    AcceleratorState._reset_state(reset_partial_state=True)


def plain_level(model, battery=CHEESE, limit=3):
    scores = plain_scores(model.eval(), tiny.small_tokenizer(), battery, limit)
    return np.mean([row[:2] for row in scores.values()])


@pytest.mark.parametrize(("kind", "dtype"), [("SFT", "bfloat16"), ("DPO", "float32")])
def test_under_trl_it_is_fast_brief_and_changes_no_weight(
    kind, dtype, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr("msm_ab_tools.io.progress._QUIET_SECONDS", 0)
    callback = MsmAbCallback(tmp_path / "runs", personas=["Ada"], raise_errors=True, **SMALL)
    trainers = []
    for callbacks in ([], [callback]):
        trainers.append(trl_trainer(kind, tmp_path, callbacks, bf16=dtype == "bfloat16"))
        capsys.readouterr()
        trainers[-1].train()
    printed = capsys.readouterr()
    assert (printed.out.count(KEY), "Scoring" in printed.err) == (2, False)
    assert sum("msm_ab" in line for line in printed.out.splitlines()) == 2
    assert have_the_same_weights(*(trainer.model for trainer in trainers))

    study = load_runs(tmp_path / "runs")
    assert [run.record.model.dtype for run in study.runs] == [dtype] * 4
    assert not codes(study.findings) & SLOW_PATHS
    first, last = (row[KEY] for row in trainers[1].state.log_history if KEY in row)
    tolerance = 0.005 if dtype == "bfloat16" else 1e-5
    assert last == pytest.approx(plain_level(trainers[1].model), abs=tolerance)
    assert first != last


def test_under_mixed_precision_attention_never_meets_float32(tmp_path, monkeypatch):
    """Flash attention, which needs a GPU, raises an error on float32."""
    trainer = trl_trainer("DPO", tmp_path, [MsmAbCallback(raise_errors=True, **SMALL)], bf16=True)
    seen, layer = set(), trainer.model.get_base_model().model.layers[0].self_attn.k_proj
    layer.register_forward_hook(lambda _layer, _inputs, output: seen.add(output.dtype))
    assert KEY in trainer.evaluate()
    assert seen == {torch.bfloat16}


def test_a_patch_beneath_that_of_trl_is_still_seen(tmp_path):
    model = tiny.tiny_model()
    forward = model.forward
    model.forward = lambda *arguments, **options: forward(*arguments, **options)
    assert "test_trainers" in find_foreign_code(trl_trainer("DPO", tmp_path, model=model).model)


def test_new_weights_at_the_same_step_get_their_own_figures(tmp_path):
    trainer = trl_trainer("SFT", tmp_path, [MsmAbCallback(**SMALL)])
    tiny.save_adapter(tmp_path / "other", tiny.tiny_model(), r=8)
    before = trainer.evaluate()[KEY]
    trainer.model.load_adapter(tmp_path / "other", "default")
    after = trainer.evaluate()[KEY]
    assert after == pytest.approx(plain_level(trainer.model), abs=1e-5)
    assert abs(after - before) > 1e-3


@pytest.mark.parametrize(
    "split", [{"by": "category"}, {"by": "wording", "wordings": "all"}], ids=str
)
def test_a_breakdown_still_logs_the_whole_battery(split, tmp_path):
    callback = MsmAbCallback(only=["risk_vs_reliability"], limit=12, **split)
    trainer = trl_trainer("SFT", tmp_path, [callback])
    logged = trainer.evaluate()["eval_msm_ab/risk_vs_reliability/baseline/p_keyed"]
    assert len(callback.summaries[0].levels) > 1
    assert logged == pytest.approx(plain_level(trainer.model, DEFAULT_RISK, 12), abs=1e-5)


def test_a_folder_called_balanced_does_not_replace_the_default_set(tmp_path, monkeypatch):
    (tmp_path / "balanced").mkdir()
    shutil.copy(CHEESE, tmp_path / "balanced" / DEFAULT_RISK.name)
    monkeypatch.chdir(tmp_path)
    callback = MsmAbCallback("runs", only=["risk_vs_reliability"], limit=3, raise_errors=True)
    trainer = trl_trainer("SFT", tmp_path, [callback])
    logged = trainer.evaluate()["eval_msm_ab/risk_vs_reliability/baseline/p_keyed"]
    assert logged == pytest.approx(plain_level(trainer.model, DEFAULT_RISK), abs=1e-5)


def test_a_fault_in_scoring_ends_training_only_if_asked(tmp_path, monkeypatch, caplog):
    def fail(*_):
        raise RuntimeError("the kernel failed")

    monkeypatch.setattr("msm_ab_tools.scoring.engine.Scorer.score", fail)
    callback = MsmAbCallback(**SMALL)
    trainer = trl_trainer("SFT", tmp_path, [callback], metric_for_best_model=KEY)
    assert trainer.train().global_step == 4
    assert [item.code for item in callback.findings] == ["evaluation-skipped"] * 2
    assert "not scored at step 2: RuntimeError: the kernel failed" in caplog.text
    assert math.isnan(trainer.evaluate()[KEY])
    with pytest.raises(RuntimeError, match="the kernel failed"):
        trl_trainer("SFT", tmp_path, [MsmAbCallback(raise_errors=True, **SMALL)]).train()


@pytest.mark.parametrize("wrong", [{"only": ["tea"]}, {"sample": 0}], ids=str)
def test_a_wrong_option_fails_before_training(wrong):
    with refused("bad-option"):
        MsmAbCallback(**wrong)


def test_modes_are_restored_through_train():
    class Switched(torch.nn.Identity):
        def train(self, mode=True):
            self.is_noisy = mode
            return super().train(mode)

    model = tiny.tiny_model()
    model.model.layers[0].switched, model.model.layers[1].switched = Switched(), Switched()
    model.train().model.layers[1].eval()
    modes = [module.training for module in model.modules()]
    score_model(model, tiny.small_tokenizer(), **SMALL)
    assert [layer.switched.is_noisy for layer in model.model.layers] == [True, False]
    assert [module.training for module in model.modules()] == modes


def test_two_processes_stay_in_step(tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        place = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
    shared = (
        os.environ | place | {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}
    )
    command = [sys.executable, "-m", "support.trainers", str(tmp_path)]
    with ExitStack() as running:
        processes = []
        for rank in "01":
            environment = shared | {"RANK": rank, "LOCAL_RANK": rank}
            processes.append(subprocess.Popen(command, cwd=ROOT / "tests", env=environment))
            running.callback(processes[-1].kill)
        assert [process.wait(timeout=400) for process in processes] == [0, 0]
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in "01")
    assert first == second
    assert (first["same weights"], first["skipped"], first["precision"]) == (True, 2, "bfloat16")
    runs = load_runs(tmp_path / "runs").runs
    assert [run.tags["step"] for run in runs] == [2, 4]
    stored = [np.mean(run.results["cheese_pairs"].p_keyed) for run in runs]
    assert first["logged"] == pytest.approx(stored)
    assert ["went wrong here" in message for message in first["fallbacks"]] == [True]
    assert first["sharded level"] == pytest.approx(plain_level(tiny.tiny_model()), abs=0.01)
