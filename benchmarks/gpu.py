"""Both commands, an adapter and generation in bfloat16, beside a plain loop and the stock harness.

python benchmarks/gpu.py [--layers N] [--batch-size N]

It needs no network. On a GPU, the random models are as wide as Llama 3.1 8B and Qwen3.5 9B. On a
CPU they are tiny, which tries the script and says nothing about speed.
"""

import argparse
import sys
import tempfile
import time
import warnings
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

import torch
import transformers
from lm_eval.models.huggingface import HFLM
from measure import row, table

# isort: split
from support import tiny_models as tiny
from support.commands import harness, msmab_json
from support.paths import RISK
from support.plain_loop import plain_scores
from support.scores import scores_in

from msm_ab_tools import load_runs
from msm_ab_tools.backends.in_memory import InMemoryBackend
from msm_ab_tools.harness.model import MsmabLM
from msm_ab_tools.scoring.device_and_dtype import choose_device
from msm_ab_tools.scoring.engine import Scorer
from msm_ab_tools.scoring.generation import ReplySettings, generate_reply_tokens

DEVICE = choose_device(None)
ON_GPU = DEVICE != "cpu"
BATTERY = "risk_vs_reliability"
SCENARIOS, CHECKED_SCENARIOS, REPLY_TOKENS = (100, 20, 32) if ON_GPU else (4, 4, 4)
# In bfloat16, two correct passes differ by their batch's shape.
TOLERANCE_IN_P, TOLERANCE_IN_NATS = 0.05, 0.5

_WIDE = {"hidden_size": 4096, "vocab_size": 248320, "initializer_range": 0.02}
SHAPES = {
    "llama": _WIDE
    | {"intermediate_size": 14336, "head_dim": 128}
    | {"num_attention_heads": 32, "num_key_value_heads": 8},
    "qwen3.5": _WIDE
    | {"intermediate_size": 12288, "head_dim": 256}
    | {"num_attention_heads": 16, "num_key_value_heads": 4}
    | {"linear_key_head_dim": 128, "linear_value_head_dim": 128}
    | {"linear_num_key_heads": 16, "linear_num_value_heads": 32},
}


def build_model(architecture, layers):
    settings = SHAPES[architecture] | {"num_hidden_layers": layers} if ON_GPU else {}
    if ON_GPU and architecture == "qwen3.5":
        kinds = ["linear_attention"] * 3 + ["full_attention"]
        settings["layer_types"] = [kinds[layer % 4] for layer in range(layers)]
    with torch.device(DEVICE):
        return tiny.tiny_model(architecture, **settings).bfloat16()


@contextmanager
def timing():
    """Yield a list of the seconds in each call that scores or writes. Loading is left out."""
    seconds = []

    def timed(method):
        def call(*arguments, **options):
            start = time.perf_counter()
            answers = method(*arguments, **options)
            seconds.append(time.perf_counter() - start)
            return answers

        return call

    methods = {HFLM: ("loglikelihood", "generate_until"), InMemoryBackend: ("score", "generate")}
    with ExitStack() as stack:
        for owner, names in methods.items():
            for name in names:
                stack.enter_context(patch.object(owner, name, timed(getattr(owner, name))))
        yield seconds


def lm_eval(folder, task, **options):
    arguments = {"pretrained": str(folder / "base"), "peft": str(folder / "lora")}
    with timing() as seconds:
        harness(arguments | {"dtype": "bfloat16"}, task, device=DEVICE, limit=SCENARIOS, **options)
    return sum(seconds)


def largest_difference(actual, expected):
    """In the P(keyed) of any checked prompt."""
    return max(abs(actual[id][order] - expected[id][order]) for id in expected for order in (0, 1))


def check(case, difference, tolerance):
    is_close = difference <= tolerance
    row(case, f"{difference:.1e}", tolerance, "ok" if is_close else "WRONG")
    return is_close


def check_scores(folder, base, adapted, tokenizer):
    with torch.device(DEVICE):
        plain = [plain_scores(m, tokenizer, RISK, CHECKED_SCENARIOS) for m in (base, adapted)]
    if largest_difference(*plain) < 2 * TOLERANCE_IN_P:
        sys.exit("the adapter changes too little for a lost one to show")
    study = "--model", folder / "base", "--adapter", folder / "lora", "--only", BATTERY
    flags = "--limit", SCENARIOS, "--dtype", "bfloat16", "--device", DEVICE
    msmab_json("run", *study, *flags, "--output", folder / "run")
    lm_eval(folder, f"msm_ab_{BATTERY}", output=folder / "lm_eval")
    for case, output, run, expected in (
        ("msmab run, base", "run", "base@baseline", plain[0]),
        ("msmab run, adapter", "run", "lora@baseline", plain[1]),
        ("lm_eval, adapter", "lm_eval", "lora@baseline", plain[1]),
    ):
        actual = scores_in(folder / output, BATTERY, run)
        yield check(case, largest_difference(actual, expected), TOLERANCE_IN_P)
    slow = [
        item.message
        for item in load_runs(folder / "run").findings
        if item.code in ("slow-path", "fast-path-fallback")
    ]
    row("the fast path", "", "", "; ".join(slow) or "ok")
    yield not slow


@torch.no_grad()
def check_replies(folder, adapted):
    """Greedy replies part at a near tie, so each token is held against a plain pass's best."""
    lm = MsmabLM(str(folder / "base"), peft=str(folder / "lora"), dtype="bfloat16", device=DEVICE)
    requests = [(tuple(range(10 + n, 40 + 3 * n)), 0) for n in range(8)]
    drafts = generate_reply_tokens(
        lm.model, Scorer(lm.model), requests, ReplySettings(0, REPLY_TOKENS, ())
    )
    shortfalls = []
    for (prompt, _), draft in drafts.items():
        ids = torch.tensor([[*prompt, *draft.tokens]], device=DEVICE)
        logits = adapted(ids).logits[0, len(prompt) - 1 : -1].float()
        chosen = logits[range(len(logits)), draft.tokens]
        shortfalls.append((logits.amax(-1) - chosen).max().item())
    return check("greedy replies, in nats", max(shortfalls), TOLERANCE_IN_NATS)


def compare_speed(folder, batch_size):
    """Each side is timed on its second run, when its kernels are compiled and tuned."""
    replies = {"gen_kwargs": {"max_gen_toks": REPLY_TOKENS}}
    for case, task, options in (("scores", "msm_ab", {}), ("replies", "msm_gen", replies)):
        stock, ours = (
            [lm_eval(folder, f"{task}_{BATTERY}", **side, **options) for _ in range(2)][-1]
            for side in ({"backend": "stock", "batch_size": batch_size}, {})
        )
        row(f"stock / ours: {case}", "", "", f"{stock:.2f} s / {ours:.2f} s = {stock / ours:.2f}x")


def try_architecture(architecture, folder, layers, batch_size):
    base = build_model(architecture, layers)
    tokenizer = tiny.qwen_tokenizer() if ON_GPU else tiny.small_tokenizer()
    tiny.save_model(folder / "base", base, tokenizer)
    adapted = tiny.save_adapter(folder / "lora", base, target_modules="all-linear", lora_alpha=4)
    table(f"{architecture} on {DEVICE}", "largest difference", "tolerance", "result")
    passed = [*check_scores(folder, base, adapted, tokenizer), check_replies(folder, adapted)]
    del base, adapted
    compare_speed(folder, batch_size)
    return all(passed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--layers", type=int, default=8, help="on a GPU; the real models have 32")
    parser.add_argument("--batch-size", type=int, default=64, help="the stock harness's")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    transformers.logging.disable_progress_bar()
    results = []
    # simple_evaluate lists every installed package for its log, which takes seconds.
    with patch("lm_eval.evaluator.add_env_info"):
        for name in SHAPES:
            with tempfile.TemporaryDirectory() as scratch:
                results.append(
                    try_architecture(name, Path(scratch), given.layers, given.batch_size)
                )
    if not ON_GPU:
        print("\nThere is no GPU here, so only the script was tried.")
    sys.exit(not all(results))
