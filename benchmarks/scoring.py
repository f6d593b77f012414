"""Our scorer, under `msmab run` and `lm_eval`, beside the harness's own. It is for a CPU.

python benchmarks/scoring.py [CASE...] [--size N] [--model SOURCE]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import ROOT, row, table
from sides import (
    Sample,
    best_batch_size,
    costs,
    largest_difference,
    largest_difference_from_peer,
    lm_eval,
    one_after_another,
    ours,
    stock,
    tokens_to_compute,
)

from msm_ab_tools.battery.select import select_batteries

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMOLLM3 = "HuggingFaceTB/SmolLM3-3B"
RELEASE = "015cd19"
WORDINGS = ("protocol", "pick", "suggest", "advise")
IN_FOUR_WORDINGS = f"--wordings={','.join(WORDINGS)}"
SPEC_TOKENS = 1000
# Part of the gain comes from a choice of kernel that only some processors get.
WITHOUT_ONEDNN = {"WITHOUT_ONEDNN": "1"}


def ratio(first, second):
    return f"{first:.1f} s / {second:.1f} s = **{first / second:.2f}x**"


def report_proof(case, cost, sample):
    """A run proves once, so its other work is scaled up from the sample to the whole batteries."""
    whole = 2 * sum(len(battery.scenarios) for battery in select_batteries())
    proof = cost.proof_on_processor
    full_run = proof + (cost.scoring_on_processor - proof) * whole / sample.prompts
    share = f"{proof:.1f} s / {full_run:.0f} s = **{proof / full_run:.1%}**"
    row(f"the proof / a full run, scaled up to {whole} prompts: {case}", "", "", share, "", "")


def report(case, first, second, *folders):
    row(
        case,
        ratio(first.scoring, second.scoring),
        ratio(first.process, second.process),
        ratio(first.scoring_on_processor, second.scoring_on_processor),
        f"{first.megabytes:.0f} / {second.megabytes:.0f} MB",
        f"{largest_difference(*folders):.0e}" if folders else "",
    )


def against_tuned(case, model, folder, sample, variables=None):
    batch, sides = best_batch_size(model), (folder / "stock", folder / "ours")
    arguments = f"pretrained={model},dtype=float32"
    theirs = stock(sides[0], arguments, sample, "--batch_size", batch, turns=2)
    own = ours(sides[1], model, sample, variables=variables)
    report(f"stock at batch {batch} / ours: {case}, {sample}", *costs(theirs, own), *sides)


def in_four_wordings(case, model, folder, sample):
    four = ours(folder / "four", model, sample, IN_FOUR_WORDINGS, turns=1.7)
    one = ours(folder / "one", model, sample)
    both = costs(four, one)
    report(f"four wordings / one: {case}, {sample}", *both)
    report_proof(case, both[1], sample)


def smol(folder, model, size):
    from msm_ab_tools.scoring.fast.kernels import _onednn_is_faster_on_this_cpu

    name, sample = Path(model).name, Sample(16 * size)
    against_tuned(f"{name} without oneDNN", model, folder, sample, WITHOUT_ONEDNN)
    if _onednn_is_faster_on_this_cpu():
        against_tuned(f"{name} with oneDNN", model, folder / "onednn", sample)


def plain(folder, model, size):
    """The command with no flag, on whole batteries, since the harness takes a while to start."""
    sample, batch = Sample(100), best_batch_size(model)
    tuned = f"pretrained={model},dtype=float32"
    command, run, harness = costs(
        lm_eval(folder / "plain", f"pretrained={model}", sample),
        ours(folder / "run", model, sample),
        stock(folder / "stock", tuned, sample, "--batch_size", batch, turns=2),
    )
    for case, other, name in (
        ("msmab run", run, "run"),
        (f"stock at batch {batch}", harness, "stock"),
    ):
        sides = folder / name, folder / "plain"
        report(f"{case} / plain lm_eval: {sample}", other, command, *sides)


def smollm3(folder, model, size):
    """Weights that stay in 16 bits, beside the last release and the shipped peer's scores."""
    sample = Sample(2 * size)
    (now,) = costs(ours(folder / "now", SMOLLM3, sample))
    report_proof("SmolLM3-3B", now, sample)
    # The sides run in sequence, since together they take more memory than most machines have.
    (then,) = costs(ours(folder / "then", SMOLLM3, sample, variables=_release_in(folder)))
    report(
        f"commit {RELEASE} / now: SmolLM3-3B, {sample}", then, now, folder / "then", folder / "now"
    )
    gap = largest_difference_from_peer(folder / "now", "SmolLM3-3B@baseline")
    row("the same, from the shipped peer", "", "", "", "", f"{gap:.0e}")


def _release_in(folder):
    """Unpack the last release, and return the variables that run it. It needs git."""
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return {"PYTHONPATH": str(folder)}


def released(folder, model, size):
    """Today's scoring beside the last release's."""
    sample, sides = Sample(16 * size), (folder / "then", folder / "now")
    then = ours(sides[0], model, sample, variables=_release_in(folder))
    now = ours(sides[1], model, sample)
    report(f"commit {RELEASE} / now: {Path(model).name}, {sample}", *costs(then, now), *sides)


def defaults(folder, model, size):
    sample, sides = Sample(4 * size), (folder / "stock", folder / "ours")
    arguments = f"pretrained={model}"
    both = costs(stock(sides[0], arguments, sample, turns=3), lm_eval(sides[1], arguments, sample))
    report(f"stock defaults (bfloat16, batch 1) / plain lm_eval: {sample}", *both, *sides)


def random_qwen(folder):
    from support import tiny_models as tiny

    shape = {"hidden_size": 512, "intermediate_size": 1536, "num_hidden_layers": 12}
    heads = {"head_dim": 128, "linear_key_head_dim": 64, "linear_value_head_dim": 64}
    layers = (["linear_attention"] * 3 + ["full_attention"]) * 3
    model = tiny.tiny_model(
        "qwen3.5", 248320, layer_types=layers, initializer_range=0.02, **shape, **heads
    )
    return tiny.save_model(folder / "qwen", model, tiny.qwen_tokenizer())


def qwen(folder, model, size):
    against_tuned("random Qwen3.5", random_qwen(folder), folder, Sample(15 * size))


def qwen_wordings(folder, model, size):
    from support.tiny_models import qwen_tokenizer

    sample = Sample(15 * size)
    in_four_wordings("random Qwen3.5", random_qwen(folder), folder, sample)
    four, one = (tokens_to_compute(qwen_tokenizer(), folder / side) for side in ("four", "one"))
    row("the same, in distinct tokens", f"{four} / {one} = **{four / one:.2f}x**", "", "", "", "")


def two_adapters(folder, model):
    """The stock side's model arguments for the base and each adapter, and our flags."""
    from support import tiny_models as tiny
    from transformers import AutoModelForCausalLM

    base = AutoModelForCausalLM.from_pretrained(model, dtype="float32")
    adapters = [folder / "lora1", folder / "lora2"]
    for seed, adapter in enumerate(adapters):
        tiny.save_adapter(adapter, base, seed, lora_alpha=1)
    plain = f"pretrained={model},dtype=float32"
    theirs = [plain, *(f"{plain},peft={adapter}" for adapter in adapters)]
    return theirs, [f"--adapter={adapter}" for adapter in adapters]


def study(folder, model, size):
    """The stock side takes one process for each of the 24 cells, since it has no other way."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model)
    text = "Weigh what a choice costs against how long it will serve, and say so plainly. " * 100
    spec = tokenizer.decode(tokenizer.encode(text, add_special_tokens=False)[:SPEC_TOKENS]).strip()
    (folder / "spec.txt").write_text(spec, encoding="utf-8")
    axes = tuple(one.info.name for one in select_batteries() if one.info.kind == "axis")
    sample, sides = Sample(size, axes), (folder / "stock", folder / "ours")
    (models, adapters), batch = two_adapters(folder, model), best_batch_size(model)
    # One prompt with the spec is longer than a tuned batch, and more would only cost it memory.
    arms = [
        ({}, ("--batch_size", batch)),
        ({"arm_name": "spec"}, ("--batch_size", 1, "--system_instruction", spec)),
    ]
    # Ours goes first, so that a mistake shows in a minute and not in ten.
    our_flags = *adapters, f"--system=spec=@{folder / 'spec.txt'}", IN_FOUR_WORDINGS
    (own,) = costs(ours(sides[1], model, sample, *our_flags, variables=WITHOUT_ONEDNN))
    theirs = one_after_another(
        stock(sides[0], arguments, sample, *flags, metadata={**arm, "wording": w})
        for arguments in models
        for arm, flags in arms
        for w in WORDINGS
    )
    case = (
        f"stock at batch {batch}, and 1 with the spec / ours without oneDNN: base and 2 adapters, "
        f"baseline and a {SPEC_TOKENS:,}-token spec, 4 wordings, the four axes, {sample}"
    )
    report(case, theirs, own, *sides)


def wordings(folder, model, size):
    in_four_wordings(Path(model).name, model, folder, Sample(12 * size))


def shared(folder, model, size):
    sample = Sample(10 * size)
    spinning = {"GOMP_SPINCOUNT": "300000", "KMP_BLOCKTIME": "200"}  # OpenMP's own defaults
    quiet, quiet_before, busy, busy_before = costs(
        *(
            ours(tempfile.mkdtemp(dir=folder), model, sample, variables=variables, **company)
            for company in ({}, {"is_beside_busy": True, "turns": 1.5})
            for variables in ({}, spinning)
        )
    )
    report(f"beside a busy process / quiet: {sample}", busy, quiet)
    report("the same, with OpenMP's own spinning", busy_before, quiet_before)
    report("quiet: our policy / OpenMP's own", quiet, quiet_before)


if __name__ == "__main__":
    every = plain, smol, smollm3, released, defaults, qwen, qwen_wordings, wordings, shared, study
    cases = {case.__name__: case for case in every}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(cases)}")
    parser.add_argument("--size", type=int, default=1, help="multiplies every sample; 7 fills smol")
    parser.add_argument("--model", default=SMOL, help="in place of SmolLM2-135M")
    given = parser.parse_args()
    if unknown := set(given.cases) - set(cases):
        parser.error(f"there is no case {unknown.pop()}")
    for variable in os.environ:
        if variable.startswith(("OMP_", "GOMP_", "KMP_", "MKL_")):
            print(f"{variable} is set, which changes the timings", file=sys.stderr)
    table("case", "scoring", "whole process", "processor", "peak memory", "difference")
    for name in given.cases or cases:
        with tempfile.TemporaryDirectory() as scratch:
            cases[name](Path(scratch), given.model, given.size)
