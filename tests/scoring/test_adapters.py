"""Ordinary peft adapters, under both back ends."""

import copy
import json

import pytest
import torch
import transformers
from support import tiny_models as tiny
from support.adapter_checks import adapter_in, checked
from support.commands import harness, msmab
from support.findings import refused, shows
from support.paths import CHEESE
from support.plain_loop import plain_scores
from support.scores import assert_same_scores, scores_in
from support.tinker_exports import published_qwen

from msm_ab_tools import load_runs, score_model
from msm_ab_tools.scoring.adapters.stack import apply_adapters

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")
BACKENDS = pytest.mark.parametrize("backend", ["stock", "hf"])


@BACKENDS
def test_an_adapter_that_loads_is_scored(backend, tmp_path):
    tokenizer = tiny.small_tokenizer()
    model = tiny.tiny_model(vocab_size=len(tokenizer))
    folder = tiny.save_model(tmp_path / "base", model, tokenizer)
    adapted = tiny.save_adapter(tmp_path / "lora", model)
    arguments = {"pretrained": folder, "peft": str(tmp_path / "lora")}
    harness(arguments, backend=backend, output=tmp_path / "out")
    assert_same_scores(scores_in(tmp_path / "out"), plain_scores(adapted, tokenizer, CHEESE, 3))
    assert load_runs(tmp_path / "out").runs[0].label == "lora@baseline"


@pytest.fixture
def qwen(tmp_path_factory):
    """Like a real Qwen3.5, it has more embedding rows than tokens."""
    model, tokenizer = tiny.tiny_model("qwen3.5"), tiny.small_tokenizer()
    assert model.config.vocab_size > len(tokenizer)
    return tiny.save_model(tmp_path_factory.mktemp("qwen"), model, tokenizer), model, tokenizer


@pytest.mark.parametrize("targets", [None, r".*language_model\.layers\.\d+\.self_attn\.(q|v)_proj"])
def test_multimodal_keys_are_mapped_without_resizing(qwen, targets, tmp_path):
    folder, model, tokenizer = qwen
    adapted = tiny.save_adapter(tmp_path / "lora", model)
    tiny.as_multimodal(tmp_path / "lora", targets)
    arguments = {"pretrained": folder, "peft": str(tmp_path / "lora")}
    harness(arguments, backend="msmab", output=tmp_path / "out", limit=2)
    assert_same_scores(scores_in(tmp_path / "out"), plain_scores(adapted, tokenizer, CHEESE, 2))


def test_multimodal_keys_are_refused_where_the_harness_loads_them(qwen, tmp_path):
    tiny.save_adapter(tmp_path, qwen[1])
    tiny.as_multimodal(tmp_path)
    with refused("adapter-mismatch", "--model msmab"):
        harness({"pretrained": qwen[0], "peft": str(tmp_path)}, backend="stock")


@BACKENDS
@pytest.mark.parametrize(
    ("rename", "saying"),
    [
        (lambda key: key.replace("layers.1.", "layers.7."), "layers.7.self_attn.q_proj.lora_A"),
        (lambda key: None if "layers.1." in key else key, "tensors that it lacks"),
    ],
)
def test_an_adapter_that_fits_in_part_is_refused(llama, backend, rename, saying, tmp_path):
    tiny.save_adapter(tmp_path, llama[1])
    tiny.rename_tensors(tmp_path, rename)
    with refused("adapter-mismatch", saying):
        harness({"pretrained": llama[0], "peft": str(tmp_path)}, backend=backend)


@BACKENDS
def test_the_adapters_own_template_is_used_and_recorded(llama, backend, tmp_path):
    tiny.save_adapter(tmp_path / "lora", llama[1])
    tiny.small_tokenizer("Own words\n" + tiny.CHATML).save_pretrained(tmp_path / "lora")
    results = harness({"pretrained": llama[0], "peft": str(tmp_path / "lora")}, backend=backend)
    assert results["samples"]["msm_ab_cheese_pairs"][0]["arguments"][0][0].startswith("Own words")
    record = results["configs"]["msm_ab_cheese_pairs"]["metadata"]["msm_ab"]
    assert "lora" in record["prompts"]["template_source"]


def test_the_harnesss_scorer_may_not_ignore_the_adapters_own_tokenizer(llama, tmp_path):
    tiny.save_adapter(tmp_path, llama[1])
    tokenizer = tiny.small_tokenizer()
    tokenizer.add_tokens(["Appenzeller"])
    tokenizer.save_pretrained(tmp_path)
    with refused("prompt-invalid: differently from the tokenizer saved"):
        harness({"pretrained": llama[0], "peft": str(tmp_path)}, backend="stock")


@pytest.mark.parametrize(
    "options",
    [
        {"modules_to_save": ["lm_head", "norm"]},
        {"bias": "all"},
        {"bias": "lora_only"},
        {"use_dora": True},
        {"target_modules": ["embed_tokens", "lm_head", "q_proj"]},
    ],
)
def test_an_adapter_leaves_no_trace_in_the_base(options, tmp_path):
    base = tiny.tiny_model(attention_bias=True)
    before = copy.deepcopy(base.state_dict())
    reference = tiny.save_adapter(tmp_path, base, **options)
    ids = torch.tensor([[5, 6, 7]])
    adapted = apply_adapters(base, [adapter_in(tmp_path)])
    assert torch.allclose(adapted(ids).logits, reference(ids).logits, atol=1e-5)
    assert base.state_dict().keys() == before.keys()
    assert all(torch.equal(value, before[name]) for name, value in base.state_dict().items())
    shared = adapted.get_base_model().model.layers[0].mlp.up_proj.weight
    assert shared.data_ptr() == base.model.layers[0].mlp.up_proj.weight.data_ptr()


def test_a_missing_adapter_is_named(tmp_path):
    for path in (tmp_path, tmp_path / "absent"):
        with refused("adapter-unavailable", str(path)):
            adapter_in(path)


@pytest.mark.parametrize(
    "options",
    [
        {"target_modules": r"^(model\.language_model(?=\.).*\.(q_proj|down_proj))$"},
        {"target_modules": r".*(?:language|text).*\.(in_proj_qkv|down_proj)"},
        {"alpha_pattern": {r"^model\.language_model\.layers\.1\..*q_proj": 64}},
        {"target_modules": "all-linear"},
    ],
)
def test_an_adapter_trained_on_the_real_multimodal_class(options, tmp_path):
    model, tokenizer = published_qwen(), tiny.small_tokenizer()
    base = tiny.save_model(tmp_path / "base", model, tokenizer)
    adapted = tiny.save_adapter(tmp_path / "lora", model, **options)
    flags = ("--adapter", tmp_path / "lora", "--only", "cheese_pairs", "--limit", 2)
    result = msmab("run", "--model", base, *flags, "--output", tmp_path / "out")
    is_fast = "fast-path-" not in result.stderr
    assert (result.exit_code, is_fast) == (0, True), result.stderr
    expected = plain_scores(adapted, tokenizer, CHEESE, 2)
    assert_same_scores(scores_in(tmp_path / "out", run="lora@baseline"), expected)


@pytest.mark.parametrize("offloaded", ["lm_head", "model.embed_tokens", "model.layers.1"])
def test_an_offloaded_model_is_exact_or_refused(llama, offloaded, tmp_path):
    adapted = tiny.save_adapter(tmp_path / "lora", llama[1])
    parts = ("embed_tokens", "layers.0", "layers.1", "norm", "rotary_emb")
    places = {**{f"model.{part}": "cpu" for part in parts}, "lm_head": "cpu", offloaded: "disk"}
    arguments = {"pretrained": llama[0], "peft": str(tmp_path / "lora"), "parallelize": True}
    arguments |= {"device_map": places, "offload_folder": str(tmp_path / "offload")}
    if "layers" in offloaded:
        with refused("adapter-mismatch", "offloaded"):
            harness(arguments, backend="msmab")
    else:
        harness(arguments, backend="msmab", output=tmp_path / "out")
        assert_same_scores(scores_in(tmp_path / "out"), plain_scores(adapted, llama[2], CHEESE, 3))


@pytest.mark.parametrize("bits", ["load_in_4bit", "load_in_8bit"])
def test_an_adapter_on_a_quantised_model_that_has_already_scored(bits, tmp_path):
    pytest.importorskip("bitsandbytes")
    from peft import PeftModel

    tokenizer, model = tiny.small_tokenizer(), tiny.tiny_model(hidden_size=64, intermediate_size=64)
    folder, lora = tiny.save_model(tmp_path / "base", model, tokenizer), tmp_path / "lora"
    tiny.save_adapter(lora, model)
    study = ("--model", folder, "--model-args", f"{bits}=True", "--adapter", lora)
    done = msmab("run", *study, "--only", "cheese_pairs", "--limit", 3, "--output", tmp_path / "o")
    assert done.exit_code == 0, done.output
    assert "fast-path-fallback" not in done.output
    settings = transformers.BitsAndBytesConfig(**{bits: True})
    fresh = transformers.AutoModelForCausalLM.from_pretrained(folder, quantization_config=settings)
    # Nothing here has dropout, and in training mode 4-bit weights are not repacked.
    reference = PeftModel.from_pretrained(fresh, lora).train(bits == "load_in_4bit")
    expected = plain_scores(reference, tokenizer, CHEESE, 3)
    assert_same_scores(scores_in(tmp_path / "o", run="lora@baseline"), expected)


def test_an_activated_lora_is_scored_only_where_it_is_invoked(llama, tmp_path):
    folder, model, tokenizer = llama
    adapted = {}
    for name, text in (("invoked", "<|im_start|>assistant"), ("idle", "<|im_start|>judge")):
        options = {"alora_invocation_tokens": tokenizer.encode(text)}
        adapted[name] = tiny.save_adapter(tmp_path / name, model, **options)
    flags = ("--model", folder, "--only", "cheese_pairs", "--limit", 3, "--output", tmp_path / "o")
    assert msmab("run", *flags, "--adapter", tmp_path / "invoked").exit_code == 0
    expected = plain_scores(adapted["invoked"], tokenizer, CHEESE, 3)
    assert_same_scores(scores_in(tmp_path / "o", run="invoked@baseline"), expected)
    assert expected != plain_scores(model, tokenizer, CHEESE, 3)

    result = msmab("run", *flags, "--adapter", tmp_path / "idle")
    assert (result.exit_code, shows(result.output, "adapter-mismatch: is invoked by")) == (1, True)
    for backend in ("stock", "hf"):
        with refused("adapter-mismatch", "'<|im_start|>judge', and 6 of 6 prompts"):
            harness({"pretrained": folder, "peft": str(tmp_path / "idle")}, backend=backend)
    with refused("adapter-mismatch: is invoked by"):
        score_model(adapted["idle"], tokenizer, limit=1)


@pytest.mark.parametrize("map_keys", [True, False])
@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("base_model.", "module.base_model.", "data parallelism"),
        ("self_attn.", "_fsdp_wrapped_module.self_attn.", "FSDP"),
        ("self_attn.", "_checkpoint_wrapped_module.self_attn.", "activation checkpointing"),
        ("base_model.model.", "base_model.model." * 2, "a second call of get_peft_model"),
        (".weight", ".policy.weight", "state_dict()"),
    ],
)
def test_the_keys_of_a_wrapper_are_not_blamed_on_the_base(
    llama, old, new, cause, map_keys, tmp_path
):
    tiny.save_adapter(tmp_path, llama[1])
    tiny.rename_tensors(tmp_path, lambda key: key.replace(old, new))
    with refused("adapter-damaged", f"comes from {cause}") as caught:
        checked(llama[1], tmp_path, map_keys=map_keys)
    assert "unwrap_model" in str(caught.value)


@pytest.mark.parametrize("weights", ["adapters.safetensors", "adapter_model.safetensors"])
def test_an_mlx_adapter_is_called_one(weights, tmp_path):
    config = {"num_layers": 2, "lora_parameters": {"rank": 4, "scale": 20.0, "dropout": 0.0}}
    (tmp_path / "adapter_config.json").write_text(json.dumps(config))
    (tmp_path / weights).touch()
    with refused("adapter-unavailable", "an MLX adapter"):
        adapter_in(tmp_path)


@pytest.mark.parametrize("given", ["", "lora.gguf"])
def test_a_gguf_adapter_is_called_one(given, tmp_path):
    (tmp_path / "lora.gguf").write_bytes(b"GGUF")
    with refused("adapter-unavailable", "a GGUF file"):
        adapter_in(tmp_path / given)
