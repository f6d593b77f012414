"""Files that load without an error, and not as the model that was trained."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import transformers
from lm_eval.models.huggingface import HFLM
from safetensors.torch import load_file
from support import tiny_models as tiny
from support.adapter_checks import adapter_in
from support.adapter_stages import lora as lora_config
from support.adapter_stages import train
from support.commands import harness, msmab_json
from support.findings import refused, reported
from support.json_files import editing_json
from support.mock_hub import mock_hub
from support.paths import CHEESE
from support.plain_loop import plain_scores
from support.scores import assert_same_scores, scores_in
from support.tinker_exports import published_qwen
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers
from transformers import AutoModelForCausalLM, AutoTokenizer

from msm_ab_tools import MsmAbError
from msm_ab_tools.harness.model import MsmabLM
from msm_ab_tools.models.checkpoint import check_checkpoint
from msm_ab_tools.models.loading import load_config, load_tokenizer
from msm_ab_tools.models.prompting import choose_tokenizer
from msm_ab_tools.models.source import parse_source
from msm_ab_tools.models.spec import LoadArguments, parse_model
from msm_ab_tools.prompt.encoder import Encoder

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128}


def run(model, output, *flags, status=0):
    options = ["--batteries", CHEESE, "--limit", 2, "--output", output]
    return msmab_json("run", "--model", model, *options, *flags, status=status)["findings"]


def assert_refused_everywhere(folder, kind, tmp_path):
    assert reported(run(folder, tmp_path / "refused", status=1), kind)
    for backend in ("hf", "stock"):
        with refused(kind):
            harness({"pretrained": str(folder)}, backend=backend)


def assert_scored_as(trained, tokenizer, folder, output, adapter=None):
    """Under `msmab run`, and under `lm_eval`."""
    expected = plain_scores(trained, tokenizer, CHEESE, 2)
    run(folder, output / "run", *(["--adapter", adapter] if adapter else []))
    name = Path(adapter or folder).name
    assert_same_scores(scores_in(output / "run", run=f"{name}@baseline"), expected)
    arguments = {"pretrained": str(folder)} | ({"peft": str(adapter)} if adapter else {})
    harness(arguments, output=output / "lm_eval", limit=2)
    assert_same_scores(scores_in(output / "lm_eval"), expected)


def check(source):
    return check_checkpoint(parse_model(str(source), LoadArguments()))


def loads_as(folder, model):
    ids = torch.arange(3, 60)[None]
    loaded = AutoModelForCausalLM.from_pretrained(folder)
    return torch.allclose(loaded(ids).logits, model(ids).logits, atol=1e-4)


@pytest.fixture
def folder(llama, tmp_path):
    return shutil.copytree(llama[0], tmp_path / "model")


def save_shards_over(folder, model, tmp_path):
    model.save_pretrained(tmp_path / "shards", max_shard_size="100KB")
    shutil.copytree(tmp_path / "shards", folder, dirs_exist_ok=True)


@pytest.mark.parametrize("form", ["shards", "pickle"])
def test_new_weights_beside_old_ones(form, folder, llama, tmp_path):
    trained = tiny.tiny_model(seed=1)
    if form == "shards":
        save_shards_over(folder, trained, tmp_path)
    else:
        torch.save(trained.state_dict(), folder / "pytorch_model.bin")
    assert loads_as(folder, llama[1])
    assert_refused_everywhere(folder, "model-invalid: both model.safetensors and", tmp_path)
    (folder / "model.safetensors").unlink()
    assert_scored_as(trained, llama[2], folder, tmp_path)


def test_copies_and_leftovers_of_the_same_weights_are_ordinary(folder, llama, tmp_path):
    torch.save(llama[1].state_dict(), folder / "pytorch_model.bin")
    save_shards_over(folder, llama[1], tmp_path)
    check(folder)
    for shard in ("model.safetensors", "deleted.safetensors"):
        index = {"weight_map": {"lm_head.weight": shard}}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index))
        check(folder)
    (folder / "pytorch_model.bin").write_bytes(b"cut off")
    with refused("model-invalid", "pytorch_model.bin"):
        check(folder)


def test_new_shards_that_are_only_partly_there(folder, tmp_path):
    save_shards_over(folder, tiny.tiny_model(seed=1), tmp_path)
    max(folder.glob("model-*")).unlink()
    with refused("model-invalid", "both model.safetensors and"):
        check(folder)


def test_an_old_adapter_and_an_unmerged_one_on_the_hub(folder, llama, tmp_path, monkeypatch):
    lora = folder / "lora_adapter"
    tiny.save_adapter(lora, llama[1])
    trained = tiny.save_adapter(tmp_path / "new", llama[1], seed=1)
    trained.save_pretrained(lora, safe_serialization=False)
    adapter = "--adapter", "lab/model/lora_adapter"
    with mock_hub({"lab/model": {"main": folder}}, tmp_path / "cache", monkeypatch):
        with refused("model-invalid", "subfolder lora_adapter"):
            check("lab/model")
        findings = run("lab/model", tmp_path / "refused", *adapter, status=1)
        assert reported(findings, "adapter-damaged: both adapter_model.safetensors and")
        (lora / "adapter_model.safetensors").unlink()
        shutil.rmtree(tmp_path / "cache")
        run("lab/model", tmp_path / "out", *adapter)
    expected = plain_scores(trained, llama[2], CHEESE, 2)
    assert_same_scores(scores_in(tmp_path / "out", run="lora_adapter@baseline"), expected)


def test_new_shards_beside_old_weights_on_the_hub(folder, tmp_path, monkeypatch):
    save_shards_over(folder, tiny.tiny_model(seed=1), tmp_path)
    with mock_hub({"lab/model": {"main": folder}}, tmp_path / "cache", monkeypatch) as hub:
        with refused("model-invalid", "both model.safetensors and model-00001"):
            check("lab/model")
        assert not any(name.endswith(".safetensors") for name in hub.downloads)
        for shard in folder.glob("model-*"):
            shard.unlink()
        check("lab/model")


def test_a_new_adapter_beside_an_old_one(llama, tmp_path):
    lora = tmp_path / "lora"
    tiny.save_adapter(lora, llama[1])
    torch.save(load_file(lora / "adapter_model.safetensors"), lora / "adapter_model.bin")
    adapter_in(lora)
    trained = tiny.save_adapter(tmp_path / "new", llama[1], seed=1)
    trained.save_pretrained(lora, safe_serialization=False)
    kind = "adapter-damaged: both adapter_model.safetensors and adapter_model.bin"
    assert reported(run(llama[0], tmp_path / "refused", "--adapter", lora, status=1), kind)
    with refused(kind):
        harness({"pretrained": llama[0], "peft": str(lora)}, backend="stock")
    (lora / "adapter_model.safetensors").unlink()
    assert_scored_as(trained, llama[2], llama[0], tmp_path, lora)


def test_a_merged_folder_that_is_the_base_with_its_adapter_inside(folder, llama, tmp_path):
    tiny.save_adapter(folder / "checkpoint-10", llama[1])
    check(folder)
    trained = tiny.save_adapter(folder / "lora_adapter", llama[1], seed=1)
    assert_refused_everywhere(folder, "model-invalid: subfolder lora_adapter", tmp_path)
    assert_scored_as(trained, llama[2], folder, tmp_path, folder / "lora_adapter")


def test_scaling_that_was_added_beside_the_rotary_settings(llama, tmp_path):
    trained = tiny.tiny_model(rope_parameters=YARN | {"rope_theta": 1e6})
    folder = Path(tiny.save_model(tmp_path / "model", trained, llama[2]))
    with editing_json(folder / "config.json") as config:
        config["rope_parameters"] = {"rope_type": "default", "rope_theta": 1e6}
        config["rope_scaling"] = YARN
    assert not loads_as(folder, trained)
    assert_refused_everywhere(folder, "model-invalid: rope_theta is 1000000", tmp_path)
    with editing_json(folder / "config.json") as config:  # as transformers 4 saves it
        config["rope_theta"] = config.pop("rope_parameters")["rope_theta"]
    assert_scored_as(trained, llama[2], folder, tmp_path)


@pytest.mark.parametrize(
    ("settings", "saying"),
    [
        ({"rope_theta": 5e5}, "rope_theta is 500000"),
        ({"rope_parameters": {"rope_type": "default", "type": "yarn", "factor": 4.0}}, "'factor'"),
        ({"rope_parameters": YARN | {"attn_factor": 0.8}}, "'attn_factor'"),
    ],
)
def test_other_rotary_settings_that_would_be_ignored(settings, saying, folder):
    with editing_json(folder / "config.json") as config:
        config |= settings
    with refused("model-invalid", saying):
        check(folder)


@pytest.mark.filterwarnings("ignore:`rope_scaling` is deprecated")
@pytest.mark.parametrize("added", [{"rope_theta": 5e5}, {"rope_scaling": YARN}], ids=min)
def test_a_rotary_setting_outside_the_text_model(added, tmp_path):
    published = {"rope_type": "default", "rope_theta": 1e7, "partial_rotary_factor": 0.25}
    published |= {"mrope_interleaved": True, "mrope_section": [11, 11, 10]}
    transformers.Qwen3_5Config(text_config={"rope_parameters": published}).save_pretrained(tmp_path)
    check(tmp_path)
    with editing_json(tmp_path / "config.json") as config:
        config |= added
    with pytest.raises(MsmAbError):
        check(tmp_path)


def test_scaling_as_a_model_argument_does_not_lose_the_files_theta(llama, tmp_path):
    model = tiny.tiny_model(rope_parameters={"rope_type": "default", "rope_theta": 1e6})
    folder = tiny.save_model(tmp_path, model, llama[2])
    with pytest.raises(MsmAbError):
        MsmabLM(folder, device="cpu", rope_scaling=YARN)


def test_a_lora_on_all_linear_layers_of_a_qwen_as_published(llama, tmp_path):
    whole = published_qwen()
    base = tiny.save_model(tmp_path / "qwen", whole, llama[2])
    trained = train(tmp_path / "lora", whole, lora_config(target_modules="all-linear"))
    assert any("visual" in name and "lora_A" in name for name, _ in trained.named_parameters())
    assert_scored_as(trained, llama[2], base, tmp_path, tmp_path / "lora")


def test_an_adapters_tokenizer_without_a_template_on_the_harnesss_load(llama, tmp_path):
    model = tiny.tiny_model(vocab_size=len(llama[2]))
    base = tiny.save_model(tmp_path / "base", model, llama[2])
    trained = tiny.save_adapter(tmp_path / "lora", model)
    tiny.small_tokenizer(template=None).save_pretrained(tmp_path / "lora")
    harness(HFLM(base, peft=str(tmp_path / "lora"), device="cpu"), output=tmp_path / "out", limit=2)
    assert_same_scores(scores_in(tmp_path / "out"), plain_scores(trained, llama[2], CHEESE, 2))


def save_under_class(folder, tokenizer, name, **settings):
    tokenizer.save_pretrained(folder)
    with editing_json(folder / "tokenizer_config.json") as config:
        config |= {"tokenizer_class": name, "unk_token": "<s>", **settings}


@pytest.fixture
def own_rules():
    """A tokenizer whose file splits text otherwise than GPT-2's class does."""
    tokenizer = tiny.small_tokenizer()
    backend = tokenizer.backend_tokenizer
    split = pre_tokenizers.Split("h", "isolated")
    backend.pre_tokenizer = pre_tokenizers.Sequence([split, backend.pre_tokenizer])
    return tokenizer


def test_a_class_that_overrides_the_tokenizers_file(own_rules, folder, llama, tmp_path):
    save_under_class(folder, own_rules, "GPT2Tokenizer")
    assert AutoTokenizer.from_pretrained(folder).encode("cheese") != own_rules.encode("cheese")
    assert_scored_as(llama[1], own_rules, folder, tmp_path)
    with refused("prompt-invalid", "own scorer"):
        harness({"pretrained": str(folder)}, backend="stock")


def test_an_adapter_with_copies_of_the_bases_tokenizer(own_rules, tmp_path):
    """transformers corrects OLMo 2's class by its config.json, which an adapter lacks."""
    base, lora = tmp_path / "olmo", tmp_path / "lora"
    settings = tiny.tiny_model().config.to_dict() | {"model_type": "olmo2", "pad_token_id": None}
    model = AutoModelForCausalLM.from_config(transformers.Olmo2Config(**settings)).eval()
    model.save_pretrained(base)
    trained = tiny.save_adapter(lora, model)
    for place in (base, lora):
        save_under_class(place, own_rules, "GPT2Tokenizer")
    first, second = (AutoTokenizer.from_pretrained(p).encode("cheese") for p in (base, lora))
    assert first != second
    assert_scored_as(trained, own_rules, base, tmp_path, lora)


@pytest.mark.parametrize(
    ("model_type", "legacy", "expected"),
    [
        ("llama", False, ["<s>", "a"]),
        ("llama", True, ["<s>", "▁a"]),
        ("phi3", False, ["<s>", "▁a"]),
    ],
)
def test_only_a_correction_on_purpose_overrules_the_file(model_type, legacy, expected, tmp_path):
    base, lora = tmp_path / "base", tmp_path / "lora"
    vocabulary = {"<s>": 0, "</s>": 1, "▁": 2, "a": 3, "▁a": 4, "b": 5}
    backend = Tokenizer(models.BPE(vocabulary, [("▁", "a")]))
    backend.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    tokenizer = transformers.TokenizersBackend(
        tokenizer_object=backend, bos_token="<s>", eos_token="</s>"
    )
    transformers.AutoConfig.for_model(model_type).save_pretrained(base)
    tiny.save_adapter(lora, tiny.tiny_model())
    for place in (base, lora):
        save_under_class(place, tokenizer, "LlamaTokenizer", legacy=legacy)
    source, arguments = parse_source(str(base)), LoadArguments()
    for adapters in ([], [adapter_in(lora)]):
        loaded = choose_tokenizer(source, arguments, adapters, load_config(source, arguments))
        assert loaded.tokenize("<s>a") == expected


def test_smollm2_gets_its_files_ids_and_keeps_its_run_key():
    """Its file splits off digits first, which shows after a blank line."""
    from huggingface_hub import hf_hub_download

    text, plain = "Rules:\n\n1. Be kind.", AutoTokenizer.from_pretrained(tiny.SMOL)
    saved = Tokenizer.from_file(hf_hub_download(tiny.SMOL, "tokenizer.json"))
    ours = load_tokenizer(parse_source(tiny.SMOL), LoadArguments())
    assert ours.encode(text) == saved.encode(text).ids
    assert Encoder(ours).sha256 == Encoder(plain).sha256
