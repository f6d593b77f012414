"""On a CPU, a 16-bit checkpoint keeps its weights as they are, and gives float32's numbers."""

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from support import tiny_models as tiny
from support.adapter_checks import (
    applied,
    assert_same_logits,
    assert_takes_the_fast_path,
    untouched,
)
from support.adapter_stages import KINDS, lora, resized, stage, train
from transformers import AutoModelForCausalLM

from msm_ab_tools.harness.model import MsmabLM
from msm_ab_tools.scoring import widening

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")


def saved(folder, model, dtype=torch.bfloat16):
    return tiny.save_model(folder / "base", model.to(dtype), tiny.small_tokenizer())


def both_ways(folder):
    """The checkpoint as our loader gives it, and as transformers loads it in float32."""
    plain = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return MsmabLM(folder, device="cpu").model, plain


def bytes_a_weight(model):
    stored = [getattr(weight, "stored", weight) for weight in model.parameters()]
    return sum(weight.nbytes for weight in stored) / sum(weight.numel() for weight in stored)


# Gemma has a buffer that loading in 16 bits would round, and Mixtral joins its experts' weights.
@pytest.mark.parametrize("architecture", ["llama", "qwen3.5-moe", "gemma3", "gpt2", "mixtral"])
def test_it_equals_float32_in_half_the_memory(architecture, tmp_path, monkeypatch, onednn):
    monkeypatch.setattr(widening, "_WEIGHTS_PER_SLICE", 500)
    dtype = torch.float16 if onednn else torch.bfloat16
    model, plain = both_ways(saved(tmp_path, tiny.tiny_model(architecture), dtype))
    assert model.dtype == torch.float32 and bytes_a_weight(model) < 2.1
    assert_same_logits(model, plain, ids=range(5, 45))
    for prompt, score in assert_takes_the_fast_path(model, plain).items():
        expected = plain(torch.tensor([prompt])).logits[0, -1].log_softmax(-1)[3].item()
        assert score.logprobs[3] == pytest.approx(expected, abs=1e-4)


def test_tensors_that_are_stored_in_float32_are_not_rounded(tmp_path):
    folder = saved(tmp_path, tiny.tiny_model())
    tensors = load_file(f"{folder}/model.safetensors")
    finer = {k: v.float() + 0.003 if "norm" in k else v.clone() for k, v in tensors.items()}
    save_file(finer, f"{folder}/model.safetensors", metadata={"format": "pt"})
    model, plain = both_ways(folder)
    assert torch.equal(model.model.norm.weight, plain.model.norm.weight)
    assert bytes_a_weight(model) < 2.1
    assert_same_logits(model, plain)


def test_no_write_to_a_narrow_weight_is_lost():
    weight, other = (widening.LazyFloat32Tensor(torch.full((2, 2), n).bfloat16()) for n in (1, 2))
    weight.data = other
    assert weight.sum() == 8
    with pytest.raises(RuntimeError, match="kept in 16 bits"):
        weight[0] += 1
    weight.data = torch.zeros(3, 2)
    weight[0] += 1
    assert weight.sum() == 2


def test_a_named_dtype_is_loaded_as_it_is(tmp_path):
    folder = saved(tmp_path, tiny.tiny_model())
    assert bytes_a_weight(MsmabLM(folder, device="cpu", dtype="float32").model) == 4
    assert MsmabLM(folder, device="cpu", dtype="auto").model.dtype == torch.bfloat16


def test_a_model_that_writes_to_its_weights_is_loaded_in_float32(tmp_path):
    config = transformers.RwkvConfig(vocab_size=1024, hidden_size=16, num_hidden_layers=2)
    model, plain = both_ways(saved(tmp_path, AutoModelForCausalLM.from_config(config)))
    assert bytes_a_weight(model) == 4
    assert_same_logits(model, plain)


@pytest.mark.parametrize("tied", [False, True], ids=["untied", "tied"])
@pytest.mark.parametrize("kind", [*KINDS, "ia3", "tinker"])
def test_adapters_are_applied_and_merged_in_float32(kind, tied, tmp_path):
    original = tiny.tiny_model(attention_bias=True, tie_word_embeddings=tied)
    base, plain = both_ways(saved(tmp_path, original))
    stage(kind, tmp_path / "first", plain, 0)
    stage("dora", tmp_path / "second", plain, 1)
    for stack in ([tmp_path / "first"], [tmp_path / "first", tmp_path / "second"]):
        with untouched(base):
            assert_same_logits(applied(base, *stack), applied(plain, *stack), unlike=plain)
    assert bytes_a_weight(base) < 2.1


@pytest.mark.parametrize("kind", ["tinker", "experts"])
def test_an_adapter_on_experts(kind, tmp_path):
    base, plain = both_ways(saved(tmp_path, tiny.tiny_model("qwen3.5-moe")))
    merged = stage(kind, tmp_path / "lora", plain, 0)
    assert_same_logits(applied(base, tmp_path / "lora"), merged, unlike=plain)


@pytest.mark.parametrize("tied", [False, True], ids=["untied", "tied"])
def test_an_adapter_with_added_tokens(tied, tmp_path):
    base, plain = both_ways(saved(tmp_path, tiny.tiny_model(tie_word_embeddings=tied)))
    trained = train(tmp_path / "lora", resized(plain, 1030), lora())
    assert_same_logits(applied(base, tmp_path / "lora"), trained, ids=(5, 1029, 7))


def test_an_ordinary_lora_widens_no_weight_for_good(tmp_path):
    base, plain = both_ways(saved(tmp_path, tiny.tiny_model()))
    train(tmp_path / "lora", plain, lora(target_modules="all-linear", r=1))
    assert bytes_a_weight(applied(base, tmp_path / "lora")) < 2.2
