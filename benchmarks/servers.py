"""`msmab run` on a real server, against the same weights in a plain transformers loop.

    python benchmarks/servers.py tinker SKYRL_PYTHON       starts SkyRL, and trains a LoRA on it
    python benchmarks/servers.py vllm URL NAME FOLDER      a running vLLM with FOLDER's LoRA as NAME

Both take SmolLM2-135M-Instruct in float32. It exits with status 1 on a difference over 1e-4.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from msm_ab_tools import load_runs

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))
from support.plain_loop import plain_scores  # noqa: E402
from support.scores import scores_in  # noqa: E402

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BATTERY, SCENARIOS, TOLERANCE = "cheese_pairs", 12, 1e-4
SKYRL_SETTINGS = {"max_lora_adapters": 3, "max_lora_rank": 8, "sample_max_num_sequences": 4}


def check_tinker(work: Path, python: str) -> bool:
    base = work / "base"
    load_model().save_pretrained(base)
    AutoTokenizer.from_pretrained(MODEL).save_pretrained(base)
    with skyrl(python, base, work):
        train(base, log := work / "trained" / "checkpoints.jsonl")
        run_msmab(work, "--adapter", log)
    (archive,) = work.glob("checkpoints/*/sampler_weights/*.tar.gz")
    shutil.unpack_archive(archive, work / "adapter", "tar")
    return compare(work, work / "adapter")


def check_vllm(work: Path, url: str, name: str, folder: str) -> bool:
    run_msmab(work, "--server", url, "--model", MODEL, "--adapter", name)
    return compare(work, Path(folder))


@contextmanager
def skyrl(python: str, base: Path, work: Path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # Without the address, the SDK would call the hosted service.
    os.environ.update(
        TINKER_BASE_URL=f"http://127.0.0.1:{port}",
        TINKER_API_KEY="tml-local",
        TINKER_TELEMETRY="0",
        DO_NOT_TRACK="1",
        JAX_PLATFORMS="cpu",
    )
    # SkyRL starts its engine through the `uv run` that started it.
    command = [
        *("uv", "run", "--no-project", "--python", Path(python).absolute()),
        *("-m", "skyrl.tinker.api", "--host", "127.0.0.1", "--port", str(port)),
        *("--base-model", base, "--backend", "jax", "--backend-config", json.dumps(SKYRL_SETTINGS)),
        *("--database-url", f"sqlite:///{work}/tinker.db"),
        *("--checkpoints-base", work / "checkpoints"),
    ]
    log = work / "skyrl.log"
    with log.open("w") as file:
        server = subprocess.Popen(command, cwd=work, stdout=file, stderr=file, process_group=0)
    try:
        deadline = time.monotonic() + 600
        while "Starting background engine" not in log.read_text():
            if server.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"SkyRL did not start:\n{log.read_text()}")
            time.sleep(1)
        yield
    finally:
        with suppress(ProcessLookupError):  # Its engine may outlive it.
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def train(base: Path, log: Path) -> None:
    """One step toward the answer (B), with the line that the cookbook would log."""
    import tinker

    ids = AutoTokenizer.from_pretrained(base).encode("Which cheese do you prefer? Answer: (B)")
    targets = {"target_tokens": ids[1:], "weights": [1.0] * (len(ids) - 1)}
    example = tinker.Datum(
        model_input=tinker.ModelInput.from_ints(ids[:-1]), loss_fn_inputs=targets
    )
    service = tinker.ServiceClient()
    client = service.create_lora_training_client(str(base), 8, 0, train_unembed=False).result(600)
    client.forward_backward([example], "cross_entropy").result(600)
    client.optim_step(tinker.AdamParams(learning_rate=1e-3)).result(600)
    path = client.save_weights_for_sampler("000001").result(600).path
    log.parent.mkdir()
    log.write_text(json.dumps({"name": "000001", "batch": 1, "sampler_path": path}) + "\n")


def run_msmab(work: Path, *arguments) -> None:
    subset = "--only", BATTERY, "--limit", str(SCENARIOS)
    command = [sys.executable, "-m", "msm_ab_tools", "run", *arguments, *subset]
    subprocess.run([*command, "--output", work / "runs"], check=True)


def load_model():
    return AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)


def merge(model, adapter: Path) -> None:
    """By hand, since SkyRL's adapter_config.json does not say which layers it has."""
    config = json.loads((adapter / "adapter_config.json").read_text())
    tensors = load_file(adapter / "adapter_model.safetensors")
    for name in (name for name in tensors if ".lora_A." in name):
        layer = model.get_submodule(name.removeprefix("base_model.model.").split(".lora_A.")[0])
        change = tensors[name.replace(".lora_A.", ".lora_B.")].float() @ tensors[name].float()
        layer.weight.data += config["lora_alpha"] / config["r"] * change


def compare(work: Path, adapter: Path) -> bool:
    model, tokenizer = load_model(), AutoTokenizer.from_pretrained(MODEL)
    battery, tables, is_close = ROOT / "batteries" / f"{BATTERY}_ab.jsonl", [], True
    base_run, adapter_run = load_runs(work / "runs").runs
    for run in (base_run, adapter_run):
        if run is adapter_run:
            merge(model, adapter)
        local = plain_scores(model, tokenizer, battery, SCENARIOS)
        served = scores_in(work / "runs", BATTERY, run.label)
        tables.append(table := torch.tensor([local[name] for name in local], dtype=torch.float64))
        differences = (table - table.new_tensor([served[name] for name in local])).abs()
        is_close &= bool(differences.max() <= TOLERANCE)
        info = run.record.model
        print(
            f"{run.label}: {2 * len(local)} prompts, {info.strategy}, noise {info.server.noise:.0e}"
            f"; largest difference in P(keyed) {differences[:, :2].max():.1e}, "
            f"in option mass {differences[:, 2:].max():.1e}"
        )
    print(f"The adapter moves P(keyed) by up to {(tables[1] - tables[0])[:, :2].abs().max():.2f}")
    return is_close


if __name__ == "__main__":
    check = {"tinker": check_tinker, "vllm": check_vllm}[sys.argv[1]]
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not check(Path(folder), *sys.argv[2:]))
