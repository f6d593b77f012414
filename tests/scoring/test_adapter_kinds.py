"""Stacks, declared bases and the less usual of peft's adapters, against plain peft."""

import copy
import shutil

import peft
import pytest
import torch
import transformers
from support import tiny_models as tiny
from support.adapter_checks import (
    applied,
    assert_same_logits,
    assert_takes_the_fast_path,
    checked,
    edit_config,
    edit_tensors,
    untouched,
)
from support.adapter_stages import KINDS, lora, resized, stage, train
from support.findings import codes, refused
from support.tinker_exports import save_export

from msm_ab_tools.models.declared_base import is_same_model
from msm_ab_tools.scoring.engine import Scorer

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")
WORDS = ["embed_tokens", "lm_head"]


def assert_stack_is_exact(base, kinds, tmp_path):
    folders, stages = [tmp_path / str(place) for place in range(len(kinds))], [base]
    for seed, (kind, folder) in enumerate(zip(kinds, folders, strict=True)):
        stages.append(stage(kind, folder, stages[-1], seed))
    with untouched(base):
        assert codes(checked(base, *folders)) <= {"adapter-doubtful"}
        model = applied(base, *folders)
        assert_same_logits(model, stages[-1], unlike=stages[-2])
        assert_takes_the_fast_path(model, base)
    return model


OTHERS = [*KINDS, "ia3", "tinker"]
PAIRS = sorted({*(("lora", k) for k in OTHERS), *((k, "dora") for k in OTHERS)})


@pytest.mark.parametrize(
    "kinds",
    [*PAIRS, ("tinker", "saved modules", "lora"), ("saved modules", "saved modules", "tinker")],
    ids="+".join,
)
def test_a_stack_equals_merging_each_stage(kinds, tmp_path):
    assert_stack_is_exact(tiny.tiny_model(attention_bias=True), kinds, tmp_path)


@pytest.mark.parametrize(
    "kinds", [("tinker", "tinker"), ("tinker", "experts"), ("experts", "tinker")], ids="+".join
)
def test_a_stack_on_experts(kinds, tmp_path):
    assert_stack_is_exact(tiny.tiny_model("qwen3.5-moe"), kinds, tmp_path)


@pytest.mark.parametrize(
    "kinds", [("tinker", "tinker"), ("tinker", "embedding"), ("tokens", "tinker")], ids="+".join
)
def test_a_stack_on_a_tied_model(kinds, tmp_path):
    assert_stack_is_exact(tiny.tiny_model(tie_word_embeddings=True), kinds, tmp_path)


def test_a_stack_of_ordinary_loras_copies_no_weight(tmp_path):
    base = tiny.tiny_model()
    first = train(tmp_path / "a", base, lora(target_modules="all-linear")).merge_and_unload()
    second = train(tmp_path / "b", save_export(tmp_path / "t", first), lora())
    model = applied(base, tmp_path / "a", tmp_path / "t", tmp_path / "b")
    assert_same_logits(model, second, unlike=first)
    assert {p.data_ptr() for p in base.parameters()} <= {p.data_ptr() for p in model.parameters()}


def test_an_adapter_on_the_prompt_must_come_last(tmp_path):
    base = tiny.tiny_model()
    merged = stage("dora", tmp_path / "dora", base, 0)
    prompt = peft.PromptTuningConfig(num_virtual_tokens=2, task_type="CAUSAL_LM")
    expected = train(tmp_path / "prompt", merged, prompt)
    checked(base, tmp_path / "dora", tmp_path / "prompt")
    (score,) = (
        Scorer(applied(base, tmp_path / "dora", tmp_path / "prompt")).score({(5, 6): [3]}).values()
    )
    logprobs = expected(torch.tensor([[5, 6]])).logits[0, -1].log_softmax(-1)
    assert score.logprobs[3] == pytest.approx(logprobs[3].item(), abs=1e-4)
    with refused("adapter-mismatch", "must come last"):
        checked(base, tmp_path / "prompt", tmp_path / "dora")


def test_quantised_weights_are_never_merged_into(tmp_path):
    class Quantised(torch.nn.Parameter):
        pass

    base = tiny.tiny_model()
    first = stage("lora", tmp_path / "lora", base, 0)
    stage("dora", tmp_path / "dora", first, 1)
    twice = stage("lora", tmp_path / "again", first, 2)
    layer = base.model.layers[0].self_attn.q_proj
    layer.weight = Quantised(layer.weight.data)
    with untouched(base):
        assert_same_logits(applied(base, tmp_path / "lora", tmp_path / "again"), twice)
        with refused("adapter-mismatch", "layers.0.self_attn.q_proj"):
            applied(base, tmp_path / "lora", tmp_path / "dora")


def test_another_declared_base_is_a_warning_at_the_bottom_of_a_stack(tmp_path):
    base, first, second = tiny.tiny_model(), tmp_path / "msm", tmp_path / "aft"
    for folder, declared in ((first, "lab/base"), (second, "lab/base-msm-merged")):
        train(folder, base, lora())
        edit_config(folder, base_model_name_or_path=declared)
    assert checked(base, first) == []
    (alone,) = checked(base, second)
    assert (alone.code, alone.severity) == ("adapter-doubtful", "warning")
    assert "declares the base lab/base-msm-merged, and is put on lab/base" in alone.message
    (stacked,) = checked(base, first, second)
    assert (stacked.code, stacked.severity) == ("adapter-doubtful", "info")


@pytest.mark.parametrize(
    ("declared", "is_same"),
    [
        ("meta-llama/llama-3.1-8b", True),
        ("unsloth/Meta-Llama-3.1-8B-unsloth-bnb-4bit", True),
        ("lab/Llama-3.1-8B-GPTQ-Int4", True),
        ("lab/Llama-3.1-8B-quantized.w4a16", True),
        ("/scratch/models/Llama-3.1-8B/", True),
        ("D:\\models\\Llama-3.1-8B", True),
        ("/cache/hub/models--meta-llama--Llama-3.1-8B/snapshots/0e9e39f", True),
        ("meta-llama/Llama-3.1-8B-Instruct", False),
        ("unsloth/Llama-3.1-8B-Instruct-bnb-4bit", False),
        ("meta-llama/Llama-3.1-70B", False),
        ("/scratch/Llama-3.1-8B/merged", False),
    ],
)
def test_a_copy_of_a_model_is_the_same_model(declared, is_same):
    assert is_same_model(declared, "meta-llama/Llama-3.1-8B") is is_same
    assert is_same_model("meta-llama/Llama-3.1-8B", declared) is is_same


def test_two_folders_are_told_apart_by_their_weights(tmp_path):
    for seed in (0, 1):
        tiny.tiny_model(seed=seed).save_pretrained(tmp_path / f"run{seed}" / "final")
    ours = str(tmp_path / "run0" / "final")
    assert is_same_model(str(shutil.copytree(ours, tmp_path / "copy")), ours)
    assert not is_same_model(str(tmp_path / "run1" / "final"), ours)


@pytest.mark.parametrize("start", ["pissa", "olora"])
def test_an_initialisation_that_changes_weights_leaves_the_base_alone(start, tmp_path):
    base = tiny.tiny_model()
    trained = train(tmp_path, base, lora(init_lora_weights=start))
    with untouched(base):
        assert checked(base, tmp_path) == checked(base, tmp_path, map_keys=False) == []
        model = applied(base, tmp_path)
        assert_same_logits(model, trained, unlike=base)
        assert_same_logits(model, peft.PeftModel.from_pretrained(copy.deepcopy(base), tmp_path))
        edit_tensors(tmp_path, lambda tensors: {k: v for k, v in tensors.items() if "q_" in k})
        with refused("adapter-mismatch", "lacks"):
            applied(base, tmp_path)


@pytest.mark.parametrize("start", ["pissa_niter_4", "corda", "loftq"])
def test_an_initialisation_that_cannot_be_repeated_is_refused(start, tmp_path):
    base = tiny.tiny_model()
    train(tmp_path, base, lora())
    edit_config(tmp_path, init_lora_weights=start)
    with refused("adapter-mismatch", start):
        checked(base, tmp_path)


@pytest.mark.parametrize("tied", [False, True], ids=["untied", "tied"])
@pytest.mark.parametrize(
    ("size", "options"),
    [
        (1030, {}),
        (1030, {"modules_to_save": WORDS}),
        (1030, {"modules_to_save": WORDS[:1]}),
        (1030, {"target_modules": WORDS}),
        (1030, {"trainable_token_indices": [1028, 1029]}),
        (1002, {"modules_to_save": WORDS}),  # a padded embedding, cut to the tokenizer's size
    ],
)
def test_tokens_added_before_training(size, options, tied, tmp_path):
    base = tiny.tiny_model(tie_word_embeddings=tied)
    trained = train(tmp_path, resized(base, size), lora(**options))
    with untouched(base):
        assert checked(base, tmp_path) == []
        model = applied(base, tmp_path)
        assert_same_logits(model, trained, ids=(5, size - 1, 7))
        assert_takes_the_fast_path(model, base)
    assert model.config.vocab_size == size
    with refused("adapter-mismatch", "--model msmab"):
        checked(base, tmp_path, map_keys=False)


@pytest.mark.parametrize(
    "options",
    [
        {"modules_to_save": WORDS[:1]},
        {"target_modules": WORDS},
        {"trainable_token_indices": [1029]},
    ],
)
def test_added_tokens_whose_rows_were_not_saved_are_refused(options, tmp_path):
    base = tiny.tiny_model(tie_word_embeddings=True)
    model = resized(base, 1030)
    model.was_resized = False
    train(tmp_path, model, lora(**options))
    with refused("adapter-mismatch", "at least 1030 tokens and the model has 1024"):
        checked(base, tmp_path)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_trainable_tokens_on_a_tied_model(dtype, tmp_path):
    base = tiny.tiny_model(tie_word_embeddings=True).to(dtype)
    trained = train(tmp_path, base, lora(trainable_token_indices=[3, 5]))
    with untouched(base):
        assert checked(base, tmp_path) == checked(base, tmp_path, map_keys=False) == []
        model = applied(base, tmp_path)
        assert_same_logits(model, trained, unlike=base)
        assert_takes_the_fast_path(model, base)


@pytest.mark.parametrize("map_keys", [True, False])
@pytest.mark.parametrize("bias", ["lora_only", "all"])
def test_trained_biases_that_were_not_saved_are_refused(bias, map_keys, tmp_path):
    base = tiny.tiny_model(attention_bias=True)
    train(tmp_path, base, lora(bias=bias))
    edit_tensors(tmp_path, lambda tensors: {k: v for k, v in tensors.items() if "lora_" in k})
    with refused("adapter-mismatch", "q_proj.base_layer.bias") as caught:
        checked(base, tmp_path, map_keys=map_keys)
    assert '"bias": "none"' in str(caught.value)
    without_them = peft.PeftModel.from_pretrained(copy.deepcopy(base), tmp_path)
    edit_config(tmp_path, bias="none")
    assert_same_logits(applied(base, tmp_path), without_them, unlike=base)


def test_a_model_without_biases_has_none_to_lose(tmp_path):
    base = tiny.tiny_model()
    trained = train(tmp_path, base, lora(bias="lora_only"))
    assert_same_logits(applied(base, tmp_path), trained, unlike=base)


@pytest.mark.parametrize("where", ["base_model.model.", ".layers.0."])
def test_keys_from_a_compiled_model(where, tmp_path):
    base = tiny.tiny_model()
    trained = train(tmp_path, base, lora(target_modules=["layers.0.mlp.up_proj"]))
    tiny.rename_tensors(tmp_path, lambda key: key.replace(where, f"{where}_orig_mod."))
    target = "base_model.model.model.layers.0.mlp.up_proj".replace(where, f"{where}_orig_mod.")
    edit_config(tmp_path, target_modules=[target.removeprefix("base_model.model.")])
    assert_same_logits(applied(base, tmp_path), trained, unlike=base)
    with refused("adapter-mismatch", "--model msmab"):
        checked(base, tmp_path, map_keys=False)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"target_modules": "all-linear"},
        {"target_modules": r"model\.layers\.1\..*_proj", "rank_pattern": {r"^model.*q_proj": 2}},
        {"layers_to_transform": [1], "modules_to_save": ["norm", "lm_head"]},
    ],
)
def test_text_only_keys_on_a_multimodal_gemma(options, tmp_path):
    text = tiny.tiny_model("gemma3")
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
    vision |= {"num_attention_heads": 2, "image_size": 8, "patch_size": 4}
    config = transformers.Gemma3Config(
        text_config=text.config.to_dict(), vision_config=vision, mm_tokens_per_image=4
    )
    base = transformers.AutoModelForCausalLM.from_config(config).eval()
    base.model.language_model.load_state_dict(text.model.state_dict())
    trained = train(tmp_path, text, lora(**options))
    with untouched(base):
        assert checked(base, tmp_path) == []
        model = applied(base, tmp_path)
        assert_same_logits(model, trained, unlike=base)
        assert_takes_the_fast_path(model, base)
    with refused("adapter-mismatch", "--model msmab"):
        checked(base, tmp_path, map_keys=False)


@pytest.mark.parametrize("map_keys", [True, False])
@pytest.mark.parametrize("kind", ["lora", "tinker"])
def test_empty_tensors_are_refused_by_their_cause(kind, map_keys, tmp_path):
    base = tiny.tiny_model()
    stage(kind, tmp_path, base, 0)
    edit_tensors(tmp_path, lambda tensors: dict.fromkeys(tensors, torch.empty(0)))
    with refused("adapter-damaged", "ZeRO-3"):
        checked(base, tmp_path, map_keys=map_keys)
