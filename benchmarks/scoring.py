"""`msmab run` beside the stock `lm_eval --model hf`, on the bundled batteries.

python benchmarks/scoring.py [smol] [defaults] [qwen] [sweep]
"""

import os
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
from measure import measure, row, table

from msm_ab_tools import load_runs

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BATCH_SIZES = (2, 4, 8, 16, 32)
PERSONAS = ("Claude", "ChatGPT")


class Cost(NamedTuple):
    scoring: float
    process: float
    megabytes: float


def cost(*command):
    done = measure(sys.executable, Path(__file__).with_name("timed_command.py"), *command)
    return Cost(float(done.output.split()[-1]), done.seconds, done.megabytes)


def stock(output, model_args, *flags):
    command = ("lm_eval", "--tasks", "msm_ab_all", "--model", "hf", "--model_args", model_args)
    return cost(*command, "--log_samples", "--output_path", output, *flags)


def ours(output, model, *flags):
    return cost("msmab", "run", "--model", model, "--output", output, *flags)


def best_batch_size(model):
    """The stock back end's fastest float32 batch size, on 48 prompts."""
    from lm_eval.models.huggingface import HFLM
    from lm_eval.tasks import TaskManager

    name = "msm_ab_risk_vs_reliability"
    task = TaskManager(include_defaults=False, metadata={"pretrained": model}).load(name)["tasks"][
        name
    ]
    task.build_all_requests(limit=24)
    lm = HFLM(model, dtype="float32", device="cpu")
    lm.loglikelihood(task.instances[:8], disable_tqdm=True)
    seconds = {}
    for size in BATCH_SIZES:
        lm.batch_size_per_gpu = size
        start = time.perf_counter()
        lm.loglikelihood(task.instances, disable_tqdm=True)
        seconds[size] = round(time.perf_counter() - start, 2)
    print(f"seconds by batch size: {seconds}", file=sys.stderr)
    return min(seconds, key=seconds.get)


def report(case, theirs, own, folder, our_output="ours"):
    runs = [load_runs(folder / side).runs for side in ("stock", our_output)]
    gap = max(
        np.abs(one.results[name].scores - other.results[name].scores).max()
        for one, other in zip(*runs, strict=True)
        for name in one.results
    )
    row(
        case,
        *(
            f"{a:.0f} s / {b:.0f} s = **{a / b:.2f}x**"
            for a, b in zip(theirs[:2], own[:2], strict=True)
        ),
        f"{theirs.megabytes:.0f} / {own.megabytes:.0f} MB",
        f"{gap:.0e}",
    )


def against_tuned(case, model, folder, *flags):
    size = best_batch_size(model)
    theirs = stock(
        folder / "stock", f"pretrained={model},dtype=float32", "--batch_size", size, *flags
    )
    report(f"{case}, batch {size}", theirs, ours(folder / "ours", model, *flags), folder)
    return theirs


def smol(folder):
    theirs = against_tuned("SmolLM2-135M, 944 prompts", SMOL, folder)
    # Part of the gain comes from a choice of kernel that only some processors get.
    with mock.patch.dict(os.environ, WITHOUT_ONEDNN="1"):
        own = ours(folder / "mkl", SMOL)
    report("the same, with oneDNN off", theirs, own, folder, "mkl")


def defaults(folder):
    theirs = stock(folder / "stock", f"pretrained={SMOL}", "--limit", 8)
    own = ours(folder / "ours", SMOL, "--limit", 8)
    report("SmolLM2-135M, 96 prompts, stock defaults (bfloat16, batch 1)", theirs, own, folder)


def qwen(folder):
    import tiny

    shape = {"hidden_size": 512, "intermediate_size": 1536, "num_hidden_layers": 12}
    heads = {"head_dim": 128, "linear_key_head_dim": 64, "linear_value_head_dim": 64}
    layers = (["linear_attention"] * 3 + ["full_attention"]) * 3
    model = tiny.tiny_model(
        "qwen3.5", 248320, layer_types=layers, initializer_range=0.02, **shape, **heads
    )
    source = tiny.save_model(folder / "qwen", model, tiny.qwen_tokenizer())
    against_tuned("random Qwen3.5, 180 prompts", source, folder, "--limit", 15)


def sweep(folder):
    import tiny
    from transformers import AutoModelForCausalLM

    base = AutoModelForCausalLM.from_pretrained(SMOL, dtype="float32")
    adapters = [folder / "lora1", folder / "lora2"]
    for seed, adapter in enumerate(adapters):
        tiny.save_adapter(adapter, base, seed, lora_alpha=1)
    flags, size = ("--limit", 4), best_batch_size(SMOL)
    cells = [
        stock(
            folder / "stock",
            f"pretrained={SMOL},dtype=float32{peft}",
            "--batch_size",
            size,
            *flags,
            *arm,
        )
        for peft in ("", *(f",peft={adapter}" for adapter in adapters))
        for arm in ((), *(("--system_instruction", f"You are {name}.") for name in PERSONAS))
    ]
    scoring, process, megabytes = zip(*cells, strict=True)
    study = [*(f"--adapter={path}" for path in adapters), *(f"--persona={x}" for x in PERSONAS)]
    own = ours(folder / "ours", SMOL, *study, *flags)
    theirs = Cost(sum(scoring), sum(process), max(megabytes))
    report(f"base and 2 adapters in 3 arms, 48 prompts a cell, batch {size}", theirs, own, folder)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (smol, defaults, qwen, sweep)}
    table("case", "scoring, stock / ours", "whole process", "peak memory", "largest difference")
    for name in sys.argv[1:] or cases:
        with tempfile.TemporaryDirectory() as scratch:
            cases[name](Path(scratch))
