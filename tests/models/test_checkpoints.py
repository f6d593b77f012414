"""A checkpoint is scored as plain transformers loads it, or refused."""

import copy
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import huggingface_hub
import pytest
import torch
import transformers
from lm_eval.models.huggingface import HFLM
from safetensors.torch import load_file, save_file
from support import tiny_models as tiny
from support.commands import harness, msmab, msmab_json
from support.findings import is_kind, refused, shows
from support.json_files import editing_json
from support.mock_hub import point_hub_at
from support.paths import CHEESE
from support.plain_loop import plain_scores
from support.scores import assert_same_scores, scores_in
from transformers import AutoModelForCausalLM

from msm_ab_tools.harness.loaded_checks import check_precision, logger
from msm_ab_tools.harness.loading import check_loaded_model
from msm_ab_tools.harness.model import MsmabLM
from msm_ab_tools.models.checkpoint import check_is_whole_model
from msm_ab_tools.models.source import HubAccess, parse_source

BACKENDS = pytest.mark.parametrize("backend", ["stock", "hf"])


def saved(folder, model, **options):
    model.save_pretrained(folder, **options)
    tiny.small_tokenizer().save_pretrained(folder)
    return str(folder)


def run(model, output, status=0):
    options = ["--batteries", CHEESE, "--limit", 3, "--device", "cpu", "--output", output]
    return msmab_json("run", "--model", model, *options, status=status)


def assert_scored_as(model, folder):
    assert_same_scores(scores_in(folder), plain_scores(model, tiny.small_tokenizer(), CHEESE, 3))


def rewrite_weights(folder, change):
    path = Path(folder, "model.safetensors")
    tensors = change({key: value.clone() for key, value in load_file(path).items()})
    save_file(tensors, path, metadata={"format": "pt"})


def drop_weights(folder, part):
    rewrite_weights(folder, lambda tensors: {k: v for k, v in tensors.items() if part not in k})


def check_under_hf(folder, **arguments):
    lm = HFLM(folder, device="cpu", **arguments)
    check_loaded_model(lm, arguments)
    return lm


@pytest.fixture
def warned(monkeypatch):
    said = []
    monkeypatch.setattr(logger, "warning", lambda _, text: said.append(text))
    return said


def falsely_tied(folder, **options):
    model = tiny.tiny_model(tie_word_embeddings=False)
    saved(folder, model, **options)
    with editing_json(folder / "config.json") as config:
        config["tie_word_embeddings"] = True
    return str(folder), model


def test_an_output_layer_of_its_own_is_kept(tmp_path):
    folder, model = falsely_tied(tmp_path / "model")
    plain = AutoModelForCausalLM.from_pretrained(folder)
    assert torch.equal(plain.lm_head.weight, model.lm_head.weight)
    run(folder, tmp_path / "out")
    assert_scored_as(plain, tmp_path / "out")
    given = MsmabLM(plain, tokenizer=tiny.small_tokenizer())
    assert torch.equal(given.model.lm_head.weight, model.lm_head.weight)


@pytest.mark.parametrize("form", ["one file", "shards", "pickle", "under an adapter"])
def test_an_output_layer_that_hf_has_dropped(form, tmp_path):
    options = {"max_shard_size": "100KB"} if form == "shards" else {}
    folder, model = falsely_tied(tmp_path / "model", **options)
    arguments = {"pretrained": folder}
    if form == "pickle":
        Path(folder, "model.safetensors").unlink()
        torch.save(model.state_dict(), Path(folder, "pytorch_model.bin"))
    if form == "under an adapter":
        tiny.save_adapter(tmp_path / "lora", model)
        arguments["peft"] = str(tmp_path / "lora")
    with refused("model-invalid", "its own lm_head.weight"):
        harness(arguments, backend="stock")


def test_a_dropped_output_layer_in_files_that_we_cannot_find(tmp_path):
    folder, _ = falsely_tied(tmp_path, variant="other")
    with refused("model-invalid: was replaced by"):
        check_under_hf(folder, variant="other")


@BACKENDS
def test_a_stored_copy_of_the_embedding_stays_tied(backend, tmp_path):
    model = tiny.tiny_model(tie_word_embeddings=True)
    folder = saved(tmp_path / "model", model)
    head = {"lm_head.weight": model.lm_head.weight.detach().clone()}
    rewrite_weights(folder, lambda tensors: tensors | head)
    loaded = (MsmabLM(folder, device="cpu") if backend == "hf" else check_under_hf(folder)).model
    assert loaded.lm_head.weight is loaded.model.embed_tokens.weight


@pytest.fixture
def merged_beside_adapter(llama, tmp_path):
    folder = tmp_path / "both"
    merged = tiny.save_adapter(folder, llama[1]).merge_and_unload()
    with editing_json(folder / "adapter_config.json") as config:
        config["base_model_name_or_path"] = llama[0]
    return saved(folder, merged), merged


@BACKENDS
def test_merged_weights_beside_their_adapter(backend, merged_beside_adapter):
    with refused("model-invalid", "move the adapter_* files") as caught:
        harness({"pretrained": merged_beside_adapter[0]}, backend=backend)
    assert "--adapter" in str(caught.value)


def test_both_ways_out_give_the_merged_model(llama, merged_beside_adapter, tmp_path):
    folder, merged = merged_beside_adapter
    (error,) = run(folder, tmp_path / "no", status=1)["findings"]
    assert is_kind(error, "model-invalid: holds both")
    harness({"pretrained": llama[0], "peft": folder}, backend="msmab", output=tmp_path / "adapter")
    assert_scored_as(merged, tmp_path / "adapter")
    for path in Path(folder).glob("adapter_*"):
        path.unlink()
    harness({"pretrained": folder}, backend="msmab", output=tmp_path / "merged")
    assert_scored_as(merged, tmp_path / "merged")


def test_an_adapter_that_transformers_applied_unasked(merged_beside_adapter):
    with refused("model-invalid", "applied that adapter"):
        check_under_hf(merged_beside_adapter[0])


def test_an_adapter_given_as_the_model(llama, tmp_path):
    tiny.save_adapter(tmp_path / "lora", llama[1])
    result = msmab("run", "--model", tmp_path / "lora", "--output", tmp_path / "out")
    assert result.exit_code == 1
    assert shows(result.output, "model-invalid: holds an adapter")
    assert "--adapter" in result.output
    with refused("model-invalid", "peft="):
        MsmabLM(str(tmp_path / "lora"))


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Answers only whether a file is there, so that any download fails."""
    files = {
        "main/model.safetensors",
        "main/lora/adapter_config.json",
        "both/adapter_config.json",
        "both/model.safetensors.index.json",
    }

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            if self.path.startswith("/lab/old-name/"):
                self.send_response(307)
                self.send_header("Location", self.path.replace("old-name", "study"))
            elif self.path.removeprefix("/lab/study/resolve/") in files:
                self.send_response(200)
            else:
                self.send_response(404)
                self.send_header("X-Error-Code", "EntryNotFound")
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        point_hub_at(server.server_port, tmp_path, monkeypatch)
        if not huggingface_hub.hf_hub_url("lab/study", "file").startswith("http://127.0.0.1:"):
            pytest.skip("this huggingface_hub cannot be sent to a stand-in")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield
        server.shutdown()


def test_adapters_in_a_repository_on_the_hub(hub):
    check_is_whole_model(parse_source("lab/study"), HubAccess())
    check_is_whole_model(parse_source("lab/old-name"), HubAccess())
    with refused("model-invalid", "lab/study/lora"):
        check_is_whole_model(parse_source("lab/study/lora"), HubAccess())
    with refused("model-invalid", "lab/study@both"):
        check_is_whole_model(parse_source("lab/study@both"), HubAccess())


def test_an_adapter_in_the_cache_while_offline(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", Mock(side_effect=ConnectionError))
    commit = "1" * 40
    snapshot = tmp_path / "models--lab--lora" / "snapshots" / commit
    snapshot.mkdir(parents=True)
    source, access = parse_source(f"lab/lora@{commit}"), HubAccess(cache_dir=str(tmp_path))
    check_is_whole_model(source, access)
    (snapshot / "adapter_config.json").write_text("{}")
    with refused("model-invalid: holds an adapter"):
        check_is_whole_model(source, access)


@pytest.fixture
def multimodal(tmp_path):
    """A Qwen3.5 in the published layout and in bfloat16, and the same in float32."""
    text = tiny.tiny_model("qwen3.5")
    vision = {"depth": 1, "hidden_size": 8, "intermediate_size": 8, "num_heads": 2}
    config = transformers.Qwen3_5Config(
        text_config=text.config.to_dict() | {"dtype": "bfloat16"},
        vision_config=vision | {"out_hidden_size": 32, "num_position_embeddings": 4},
    )
    whole = transformers.Qwen3_5ForConditionalGeneration(config).bfloat16()
    folder = saved(tmp_path / "multimodal", whole)
    rewrite_weights(folder, lambda _: whole.state_dict())  # some versions garble keys as they save
    text.model.load_state_dict(whole.model.language_model.state_dict())
    text.lm_head.load_state_dict(whole.lm_head.state_dict())
    return folder, text


def test_a_text_config_does_not_decide_the_precision(multimodal, tmp_path):
    folder, in_float32 = multimodal
    for name, arguments in (("named", {"dtype": "float32"}), ("by default", {})):
        harness({"pretrained": folder, **arguments}, output=tmp_path / name)
        assert_scored_as(in_float32, tmp_path / name)
    assert check_under_hf(folder, dtype="auto").model.dtype == torch.bfloat16


@BACKENDS
def test_a_precision_that_cannot_be_had(backend, llama, monkeypatch):
    load = AutoModelForCausalLM.from_pretrained

    def ignoring_dtype(source, **arguments):
        return load(source, **arguments | {"dtype": "auto"})

    monkeypatch.setattr(AutoModelForCausalLM, "from_pretrained", ignoring_dtype)
    with refused("model-invalid", "bfloat16 was asked for, and it was loaded in float32"):
        harness({"pretrained": llama[0], "dtype": "bfloat16"}, backend=backend)


def test_layers_kept_in_float32_are_no_other_precision(llama, monkeypatch):
    monkeypatch.setattr(type(llama[1]), "_keep_in_fp32_modules", ["norm"])
    model = MsmabLM(llama[0], device="cpu", dtype="float16").model
    assert model.lm_head.weight.dtype == torch.float16
    assert model.model.norm.weight.dtype == model.model.rotary_emb.inv_freq.dtype == torch.float32


def test_a_quantised_model_is_judged_by_what_is_not_packed(llama):
    model = copy.deepcopy(llama[1]).bfloat16()
    model.get_input_embeddings().half()
    model.hf_quantizer = SimpleNamespace(update_dtype=lambda dtype: dtype)
    check_precision(model, "model", "float16")
    with refused("model-invalid: was asked for"):
        check_precision(model, "model", "float32")
    model.hf_quantizer.update_dtype = lambda dtype: torch.float16
    check_precision(model, "model", "float32")


def test_missing_weights_under_hf(llama, tmp_path):
    folder = str(shutil.copytree(llama[0], tmp_path / "model"))
    drop_weights(folder, "layers.1.mlp.up_proj")
    with refused("model-invalid", "lacks model.layers.1.mlp.up_proj.weight, which"):
        harness({"pretrained": folder})


@pytest.mark.parametrize(
    ("architecture", "part"),
    [
        ("llama", "lm_head"),
        ("llama", "layers.0.self_attn.q_proj"),
        ("gemma3", "embed_tokens"),
        ("gpt2", "h.1.ln_2"),
        ("mixtral", "layers.1.block_sparse_moe.experts"),
        ("multimodal", "layers.0.linear_attn.A_log"),
    ],
)
def test_renamed_fused_tied_and_resized_weights(architecture, part, request, tmp_path, warned):
    """The model has an adapter, for which the harness also resizes the embedding."""
    if architecture == "multimodal":
        folder, model = request.getfixturevalue("multimodal")
    else:
        model = tiny.tiny_model(architecture)
        folder = saved(tmp_path / "model", model)
    tiny.save_adapter(tmp_path / "lora", model)
    lm = HFLM(folder, device="cpu", peft=str(tmp_path / "lora"))
    for tensor in lm.model.state_dict(keep_vars=True).values():
        vars(tensor).pop("_is_hf_initialized", None)  # as when they move between devices
    check_loaded_model(lm, {})
    assert not warned

    drop_weights(folder, part)
    _, info = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    with refused("model-invalid", min(info["missing_keys"])):
        check_under_hf(folder, peft=str(tmp_path / "lora"))


def test_offloaded_weights_are_not_missing(tmp_path, warned):
    folder = saved(tmp_path / "model", tiny.tiny_model(tie_word_embeddings=True))
    parts = ("model.embed_tokens", "model.norm", "model.rotary_emb", "lm_head")
    places = dict.fromkeys(parts, "cpu") | {"model.layers": "disk"}
    lm = HFLM(folder, device="cpu")
    lm._model = AutoModelForCausalLM.from_pretrained(
        folder, device_map=places, offload_folder=tmp_path / "offload"
    )
    assert lm.model.model.layers[0].mlp.up_proj.weight.is_meta
    check_loaded_model(lm, {"dtype": "float32"})
    assert not warned


def test_files_that_cannot_be_checked_are_reported(llama, tmp_path, warned):
    tiny.save_adapter(tmp_path / "lora", llama[1])
    folder = saved(tmp_path / "model", llama[1], variant="other")
    check_under_hf(folder, variant="other", peft=str(tmp_path / "lora"))
    (warning,) = warned
    assert shows(warning, "not-checked: could not be checked")


def add_weights(folder, *keys):
    rewrite_weights(folder, lambda tensors: tensors | {key: torch.ones(2, 2) for key in keys})


def load_checked(backend, folder):
    return MsmabLM(folder, device="cpu") if backend == "hf" else check_under_hf(folder)


@BACKENDS
@pytest.mark.parametrize(
    ("key", "fix"),
    [
        ("model.layers.0.mlp.up_proj.weight_scale_inv", "quantization_config"),
        ("model.layers.0.mlp.up_proj.lora_A.default.weight", "merge_and_unload"),
        ("model.layers.2.mlp.up_proj.weight", "config.json that was saved"),
        ("model.layers.0.self_attn.q_proj.bias", "config.json that was saved"),
    ],
)
def test_weights_that_would_be_ignored(backend, key, fix, llama, tmp_path):
    folder = str(shutil.copytree(llama[0], tmp_path / "model"))
    add_weights(folder, key)
    with refused("model-invalid", key) as caught:
        load_checked(backend, folder)
    assert fix in str(caught.value)


@BACKENDS
def test_weights_that_never_touch_the_next_token_are_harmless(backend, llama, tmp_path, warned):
    folder = str(shutil.copytree(llama[0], tmp_path / "model"))
    add_weights(
        folder,
        "vision_tower.blocks.0.weight",
        "multi_modal_projector.linear.weight",
        "mtp.layers.0.fc.weight",
        "model.layers.2.eh_proj.weight",
        "model.layers.0.self_attn.rotary_emb.inv_freq",
        "v_head.summary.weight",
    )
    with editing_json(Path(folder, "config.json")) as config:
        config["num_nextn_predict_layers"] = 1
    assert torch.equal(load_checked(backend, folder).model.lm_head.weight, llama[1].lm_head.weight)
    assert not warned


@pytest.mark.parametrize("given", ["", "model.gguf"])
def test_a_gguf_model_is_called_one(given, tmp_path):
    (tmp_path / "model.gguf").write_bytes(b"GGUF")
    (item,) = run(tmp_path / given, tmp_path / "out", status=2)["findings"]
    assert (item["code"], "gguf_file=" in item["fix"]) == ("model-unavailable", True)


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory"),
        RuntimeError("unable to mmap 9 bytes from file: Cannot allocate memory (12)"),
        MemoryError(),
    ],
    ids=repr,
)
def test_no_memory_while_loading_is_not_blamed_on_the_files(error, llama, tmp_path, monkeypatch):
    tiny.save_adapter(tmp_path, llama[1])
    monkeypatch.setattr("peft.set_peft_model_state_dict", Mock(side_effect=error))
    with refused("out-of-memory", str(tmp_path)):
        MsmabLM(llama[0], device="cpu", peft=str(tmp_path))
    monkeypatch.setattr(AutoModelForCausalLM, "from_pretrained", Mock(side_effect=error))
    with refused("out-of-memory", llama[0]):
        MsmabLM(llama[0], device="cpu")


def test_a_device_map_is_honoured(llama, tmp_path):
    limits = {"max_cpu_memory": "300KB", "offload_folder": str(tmp_path / "offload")}
    spread = MsmabLM(llama[0], device="cpu", device_map="auto", **limits).model
    assert "disk" in spread.hf_device_map.values()
    harness(
        {"pretrained": llama[0], "device_map": "auto"}, backend="msmab", output=tmp_path / "out"
    )
    assert_scored_as(llama[1], tmp_path / "out")
