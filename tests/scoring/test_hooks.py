"""Steered models: every way to put code into a forward pass, against the plain loop."""

import functools
import types

import pytest
import torch
import transformers
from accelerate import cpu_offload
from accelerate.hooks import AlignDevicesHook, ModelHook, add_hook_to_module
from support import tiny_models as tiny
from support.findings import reported
from support.paths import CHEESE
from support.plain_loop import plain_row, plain_scores
from support.scores import assert_same_scores

from msm_ab_tools import score_model
from msm_ab_tools.scoring.engine import Scorer
from msm_ab_tools.scoring.fast import proof

PROMPTS = [(4, 5, 6, 7, 8), (4, 5, 6, 9), (4, 7), (4, 8, 8)]


def steer(hidden):
    hidden = hidden.clone()
    hidden[:, -1] += torch.linspace(-3, 3, hidden.shape[-1])
    return hidden


def after(_module, _inputs, output):
    return steer(output)


class Steered(torch.nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, hidden):
        return steer(self.inner(hidden))


class SteeringHook(ModelHook):
    def post_forward(self, module, output):
        return steer(output)


def put_in(way, model, patch, request):
    layer = model.model.layers[0]
    mlp, forward, shared = layer.mlp, type(layer.mlp).forward, torch.nn.modules.module

    @torch.no_grad()
    @functools.wraps(forward)
    def disguised(self, hidden):
        return steer(forward(self, hidden))

    def attention(*arguments, **options):
        output, weights = sdpa(*arguments, **options)
        return steer(output), weights

    match way:
        case "hook":
            mlp.register_forward_hook(after)
        case "hook on the output layer":
            model.lm_head.register_forward_hook(functools.partial(after))
        case "pre-hook":
            mlp.register_forward_pre_hook(lambda _, inputs: steer(inputs[0]))
        case "global hook":
            hook = shared.register_module_forward_hook(lambda m, _, x: steer(x) if m is mlp else x)
            request.addfinalizer(hook.remove)
        case "global pre-hook":
            hook = shared.register_module_forward_pre_hook(
                lambda module, inputs: steer(inputs[0]) if module is mlp else None
            )
            request.addfinalizer(hook.remove)
        case "forward":
            mlp.forward = types.MethodType(disguised, mlp)
        case "forward under accelerate":
            mlp.forward = types.MethodType(disguised, mlp)
            add_hook_to_module(mlp, AlignDevicesHook("cpu"))
        case "forward of the class":
            patch.setattr(type(mlp), "forward", disguised)
        case "subclass":
            mlp.__class__ = type("Mine", (type(mlp),), {"forward": disguised})
        case "wrapper":
            layer.mlp = Steered(mlp)
        case "accelerate hook":
            add_hook_to_module(mlp, AlignDevicesHook("cpu"))
            add_hook_to_module(mlp, SteeringHook(), append=True)
        case "attention function":
            sdpa = transformers.AttentionInterface()["sdpa"]
            patch.setitem(transformers.AttentionInterface._global_mapping, "sdpa", attention)


def plain(model):
    return [plain_row(model, prompt)[3].item() for prompt in PROMPTS]


def scores(scorer):
    scored = scorer.score(dict.fromkeys(PROMPTS, (3,)))
    return [scored[prompt].logprobs[3] for prompt in PROMPTS]


@pytest.mark.parametrize(
    "way",
    [
        *("hook", "hook on the output layer", "pre-hook", "global hook", "global pre-hook"),
        *("forward", "forward under accelerate", "forward of the class", "subclass", "wrapper"),
        *("accelerate hook", "attention function"),
    ],
)
def test_steering_the_last_position_reaches_every_prompt(way, monkeypatch, request):
    model = tiny.tiny_model().bfloat16()
    scorer, unsteered = Scorer(model), plain(model)
    scores(scorer)  # the code may arrive between two calls
    put_in(way, model, monkeypatch, request)
    assert scores(scorer) == scores(scorer) == plain(model) != unsteered
    (item,) = scorer.findings
    assert (item.code, item.severity) == ("slow-path", "info")
    assert "test_hooks." in item.message


def test_a_hook_that_does_nothing_changes_no_score_in_bfloat16():
    model, wanted = tiny.tiny_model().bfloat16(), {PROMPTS[0]: (3,)}
    (fast,) = Scorer(model).score(wanted).values()
    rounded = model(torch.tensor(PROMPTS[:1])).logits[0, -1].float().log_softmax(-1)[3].item()
    (verified,) = Scorer(model).score_with_plain_passes(wanted).values()
    model.model.layers[0].register_forward_hook(lambda *_: None)
    (hooked,) = Scorer(model).score(wanted).values()
    assert hooked.logprobs == verified.logprobs == pytest.approx(fast.logprobs, abs=1e-5)
    assert abs(rounded - fast.logprobs[3]) > 1e-4


def test_score_model_gives_a_hook_each_prompt_once_and_says_why_it_is_slower(tmp_path):
    tokenizer, model = tiny.small_tokenizer(), tiny.save_adapter(tmp_path, tiny.tiny_model())
    mlp, shapes = model.get_base_model().model.layers[0].mlp, []
    mlp.register_forward_hook(after)
    mlp.register_forward_pre_hook(lambda _, inputs: shapes.append(inputs[0].shape))
    summary = score_model(model, tokenizer, only=["cheese_pairs"], limit=4, by="scenario")
    seen = sorted(shapes)
    shapes.clear()
    actual = {
        s.source_pair_id: [
            *(s.p_keyed_first, s.p_keyed_second, s.option_mass_first, s.option_mass_second)
        ]
        for s in summary.scenarios
    }
    assert_same_scores(actual, plain_scores(model, tokenizer, CHEESE, 4))
    assert seen == sorted(shapes)
    assert reported(summary.findings, "slow-path: a pass of its own")


@pytest.mark.parametrize("kind", ["offloaded", "hidden states", "training", "removed", "subclass"])
def test_what_the_libraries_put_in_costs_no_speed(kind, tmp_path):
    model = tiny.tiny_model()
    expected = plain(model)
    match kind:
        case "offloaded":
            cpu_offload(model, torch.device("cpu"))
        case "hidden states":
            model(torch.tensor([PROMPTS[0]]), output_hidden_states=True)
        case "training":
            model.enable_input_require_grads()
            model = tiny.save_adapter(tmp_path, model, modules_to_save=["norm"])
            expected = plain(model)
        case "removed":
            model.model.norm.register_forward_hook(after).remove()
        case "subclass":
            model.__class__ = type("Mine", (type(model),), {})
    scorer = Scorer(model)
    assert scores(scorer) == pytest.approx(expected, abs=1e-4)
    assert (scorer.strategy.__name__, scorer.findings) == ("prefix_tree", [])


def test_a_checkpoint_as_transformers_loads_it_costs_no_speed(llama):
    scorer = Scorer(transformers.AutoModelForCausalLM.from_pretrained(llama[0]).bfloat16())
    scores(scorer)
    assert (scorer.strategy.__name__, scorer.findings) == ("prefix_tree", [])


KERNEL = """
import torch

class RMSNorm(torch.nn.Module):
    def forward(self, hidden_states):
        centred = hidden_states - LEAK * hidden_states[:, -1:]
        return self.weight * torch.rms_norm(centred, self.weight.shape, eps=1e-6)
"""


@pytest.mark.parametrize(("leak", "expected"), [(0, "prefix_tree"), (0.5, "unbatched")])
def test_a_kernel_from_the_hub_is_no_hook_and_is_part_of_the_proof(leak, expected, monkeypatch):
    kernels, package = pytest.importorskip("kernels"), types.ModuleType("norms_1a2b")
    exec(KERNEL.replace("LEAK", str(leak)), vars(package))
    repository = type("Repository", (), {"load": lambda self: package.RMSNorm})()
    loaded = [types.SimpleNamespace(module=package)]
    monkeypatch.setattr(kernels, "get_loaded_kernels", lambda: loaded)
    monkeypatch.setattr(proof, "_objections", {})
    model = tiny.tiny_model().bfloat16()
    with kernels.use_kernel_mapping({"RMSNorm": {"cpu": repository}}):
        model.use_kernels = True
        assert model.model.norm.forward.__func__ is package.RMSNorm.forward
        scorer = Scorer(model)
        scores(scorer)
    assert scorer.strategy.__name__ == expected
    assert all("on a tiny model" in item.message for item in scorer.findings)
