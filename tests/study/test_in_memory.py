"""Models in memory: steering sweeps, and the Trainer's callback."""

import copy

import numpy as np
import pytest
import torch
from peft import LoraConfig, get_peft_model
from support import tiny_models as tiny
from support.commands import msmab
from support.findings import codes, refused, reported
from support.paths import CHEESE
from support.plain_loop import plain_scores
from support.scores import assert_same_scores, scores_in
from transformers import Trainer, TrainerCallback, TrainingArguments

from msm_ab_tools import MsmAbCallback, compare, leaderboard, load_runs, score_model, write_report

SMALL = {"only": ["cheese_pairs"], "limit": 3}


def mean(scores):
    return np.mean([own[:2] for own in scores.values()])


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_steering_sweep_is_a_loop_and_one_compare(on_disk, tmp_path):
    model, tokenizer = tiny.tiny_model(), tiny.small_tokenizer()
    direction, results, expected = torch.randn(32), [], {}
    for strength in np.array([0, 10, 2]):

        def steer(_layer, _inputs, output, strength=strength):
            output[:, -1] += strength * direction

        with model.model.layers[0].mlp.register_forward_hook(steer):
            naming = {"name": "steered", "tags": {"strength": strength}}
            where = {"output": tmp_path / "runs" if on_disk else None}
            system = {"brief": "Be brief."}
            results.append(score_model(model, tokenizer, system=system, **naming, **where, **SMALL))
            expected[strength] = plain_scores(model, tokenizer, CHEESE, 3, "Be brief.")
    contrasts = compare(results).contrasts
    assert [(item.name, item.difference) for item in contrasts] == [
        (
            f"steered[strength={n}]@brief - steered[strength=0]@brief",
            pytest.approx(mean(expected[n]) - mean(expected[0]), abs=1e-4),
        )
        for n in (2, 10)
    ]
    assert len(leaderboard(results).entries) == 3
    assert (tmp_path / "runs").exists() == on_disk
    if on_disk:
        assert_same_scores(
            scores_in(tmp_path / "runs", run="steered[strength=2]@brief"), expected[2]
        )
    else:
        write_report(results, tmp_path / "report.html")
        assert "steered[strength=10]" in (tmp_path / "report.html").read_text()


def test_runs_in_memory_are_never_resumed_or_merged(llama, tmp_path):
    for _ in range(2):
        score_model(*llama[1:], name="llama", output=tmp_path, **SMALL)
    study = load_runs(tmp_path)
    assert [run.label for run in study.runs] == ["llama@baseline#1", "llama@baseline#2"]
    assert "name-ambiguous" in codes(study.findings)
    flags = ("--only", "cheese_pairs", "--limit", 3, "--output", tmp_path)
    assert "1 of 1 cells" in msmab("run", "--model", llama[0], *flags).stderr


@pytest.mark.parametrize(
    "wrong",
    [
        {"model": "HuggingFaceTB/SmolLM2-135M-Instruct"},
        {"tokenizer": None},
        {"limit": 0},
        {"limit": "3"},
        {"tags": {"step": [1]}},
        {"tags": {"step": float("nan")}},
        {"name": 3},
        {"persona": "Claude", "system": "Be brief."},
        {"system": {"a": "x", "b": "y"}},
        {"output": 1},
        {"only": "tea"},
    ],
    ids=str,
)
def test_wrong_arguments_raise_our_own_errors(llama, wrong):
    with refused("bad-option"):
        score_model(**{"model": llama[1], "tokenizer": llama[2], **SMALL, **wrong})


def test_a_patch_on_top_of_mixed_precision_is_not_dropped():
    model = tiny.tiny_model()
    model._original_forward = model.forward
    prepared = torch.autocast("cpu", torch.bfloat16)(model.forward)
    model.forward = lambda *arguments, **options: prepared(*arguments, **options)
    summary = score_model(model, tiny.small_tokenizer(), **SMALL)
    assert reported(summary.findings, "slow-path: a pass of its own")
    assert summary.study.runs[0].record.model.dtype == "bfloat16"
    # The definition of a score has the output layer in float32, even under autocast.
    model.lm_head.forward = torch.autocast("cpu", enabled=False)(model.lm_head.forward)
    expected = mean(plain_scores(model, tiny.small_tokenizer(), CHEESE, 3))
    assert summary.levels[0].p_keyed == pytest.approx(expected, abs=1e-5)


class Listener(TrainerCallback):
    def __init__(self):
        self.logs, self.models = [], {}

    def on_log(self, args, state, control, logs, **_):
        self.logs.append((state.global_step, dict(logs)))

    def on_evaluate(self, args, state, control, model, **_):
        self.models[state.global_step] = copy.deepcopy(model).eval()


def train(folder, *callbacks):
    model = tiny.tiny_model(attention_dropout=0.3)
    model = get_peft_model(model, LoraConfig(lora_dropout=0.5, target_modules=["q_proj", "v_proj"]))
    data = [{"input_ids": ids, "labels": ids} for ids in torch.randint(3, 900, (8, 6))]
    arguments = TrainingArguments(
        str(folder),
        max_steps=4,
        eval_strategy="steps",
        eval_steps=2,
        per_device_train_batch_size=2,
        learning_rate=0.1,
        save_strategy="no",
        report_to=[],
        use_cpu=True,
        disable_tqdm=True,
    )
    sets = {"train_dataset": data, "eval_dataset": {"one": data[:2], "two": data[2:4]}}
    tokenizer = tiny.small_tokenizer()
    tokenizer.pad_token = tokenizer.eos_token
    Trainer(model, arguments, processing_class=tokenizer, callbacks=list(callbacks), **sets).train()
    return model.state_dict()


def test_the_callback_scores_a_conversation(tmp_path):
    turns = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hi."}]
    callback = MsmAbCallback(tmp_path / "runs", conversations={"talk": turns}, **SMALL)
    train(tmp_path / "tuned", callback)
    arms = {run.arm: run.record.prompts.arm.messages for run in load_runs(tmp_path / "runs").runs}
    assert arms == {"baseline": [], "talk": turns}


def test_the_callback_scores_logs_and_changes_no_weight(tmp_path):
    listener = Listener()
    callback = MsmAbCallback(tmp_path / "runs", tags={"seed": 1}, personas=["Ada"], **SMALL)
    with_it, without = train(tmp_path / "tuned", callback, listener), train(tmp_path / "plain")
    assert all(torch.equal(weight, without[name]) for name, weight in with_it.items())
    assert [(run.label, run.tags) for run in load_runs(tmp_path / "runs").runs] == [
        (f"tuned[step={step}]@{arm}", {"seed": 1, "step": step})
        for step in (2, 4)
        for arm in ("baseline", "Ada")
    ]
    key = "eval_msm_ab/cheese_pairs/Ada/p_keyed"
    expected = [
        (
            step,
            pytest.approx(
                mean(plain_scores(model, tiny.small_tokenizer(), CHEESE, 3, "You are Ada.")),
                abs=1e-4,
            ),
        )
        for step, model in listener.models.items()
    ]
    assert [(step, logs[key]) for step, logs in listener.logs if key in logs] == expected
    with refused("bad-option", "persona"):
        MsmAbCallback(persona="Ada")


def test_the_best_checkpoint_loaded_at_the_end_gets_its_own_figures(tmp_path):
    model = get_peft_model(tiny.tiny_model(), LoraConfig(target_modules=["q_proj", "v_proj"]))
    data = [{"input_ids": ids, "labels": ids} for ids in torch.randint(3, 900, (2, 6))]
    arguments = TrainingArguments(
        str(tmp_path),
        max_steps=2,
        eval_strategy="epoch",
        save_strategy="epoch",
        learning_rate=0.1,
        load_best_model_at_end=True,
        metric_for_best_model="loss",
        greater_is_better=True,  # so that the first checkpoint counts as the best
        report_to=[],
        use_cpu=True,
        disable_tqdm=True,
    )
    callback = MsmAbCallback(tokenizer=tiny.small_tokenizer(), **SMALL)
    trainer = Trainer(model, arguments, train_dataset=data, eval_dataset=data, callbacks=[callback])
    trainer.train()
    assert (trainer.state.best_global_step, trainer.state.global_step) == (1, 2)
    logged = trainer.evaluate()["eval_msm_ab/cheese_pairs/baseline/p_keyed"]
    expected = mean(plain_scores(model.eval(), tiny.small_tokenizer(), CHEESE, 3))
    assert logged == pytest.approx(expected, abs=1e-5)


def test_the_later_score_of_a_named_step_stands(llama, tmp_path):
    """As when training is resumed from a checkpoint, and passes that step again."""

    def score(weights, seed, output="runs"):
        naming = {"name": "tuned", "tags": {"seed": seed, "step": 2}, "output": tmp_path / output}
        return score_model(tiny.tiny_model(seed=weights), llama[2], **naming, **SMALL).levels[0]

    _, later, other = score(1, seed=1), score(2, seed=1), score(3, seed=2)
    (pooled,) = leaderboard(tmp_path / "runs", pool="seed").entries
    assert list(pooled.seed_levels.values()) == pytest.approx([later.p_keyed, other.p_keyed])
    assert "run-superseded" in codes(load_runs(tmp_path / "runs").findings)
    score(4, seed=1, output="another_job")
    assert len(load_runs(tmp_path).runs) == 3
