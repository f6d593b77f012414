"""TRL's trainers on a tiny model with a LoRA. As a script, it is one of two training processes."""

import json
import sys
from pathlib import Path

import torch
from datasets import Dataset
from peft import LoraConfig

from msm_ab_tools import MsmAbCallback, score_model
from msm_ab_tools.scoring import engine
from support import tiny_models as tiny

SMALL = {"only": ["cheese_pairs"], "limit": 3}
KEY = "eval_msm_ab/cheese_pairs/baseline/p_keyed"
_CHEESES = ("Brie", "Cheddar", "Gouda", "Feta")


def trl_trainer(kind, folder, callbacks=(), model=None, **options):
    """`kind` is SFT or DPO. It trains for four steps, with dropout, and evaluates twice."""
    import trl

    rows = [
        {"prompt": f"Pick {n}:", "completion": f" {cheese}"}
        if kind == "SFT"
        else {"prompt": f"Pick {n}:", "chosen": f" {cheese}", "rejected": " none"}
        for n, cheese in enumerate(_CHEESES)
    ]
    settings = {
        "max_steps": 4,
        "eval_strategy": "steps",
        "eval_steps": 2,
        "per_device_train_batch_size": 2,
        "learning_rate": 0.02,
        "save_strategy": "no",
        "report_to": [],
        "use_cpu": True,
        "bf16": False,
        "disable_tqdm": True,
        **({"disable_dropout": False} if kind == "DPO" else {}),
    }
    tokenizer, data = tiny.small_tokenizer(), Dataset.from_list(rows)
    tokenizer.pad_token = tokenizer.eos_token
    return getattr(trl, f"{kind}Trainer")(
        model=tiny.tiny_model() if model is None else model,
        args=getattr(trl, f"{kind}Config")(str(folder), **settings | options),
        train_dataset=data,
        eval_dataset=data,
        processing_class=tokenizer,
        peft_config=LoraConfig(lora_dropout=0.3, target_modules=["q_proj", "v_proj"]),
        callbacks=list(callbacks),
    )


def have_the_same_weights(one, other):
    weights = other.state_dict()
    return all(torch.equal(weight, weights[name]) for name, weight in one.state_dict().items())


def _train_in_parallel(folder):
    """The second callback cannot write, which only the first process tries."""
    (folder / "a-file").touch()
    callbacks = [MsmAbCallback(folder / name, **SMALL) for name in ("runs", "a-file/runs")]
    trainers = []
    for chosen in (callbacks, []):  # A Trainer seeds its dropout when it is made.
        trainers.append(trl_trainer("SFT", folder / "tuned", chosen))
        trainers[-1].train()
    return {
        "same weights": have_the_same_weights(*(trainer.model for trainer in trainers)),
        "logged": [row[KEY] for row in trainers[0].state.log_history if KEY in row],
        "skipped": len(callbacks[1].findings),
    }


def _score_sharded():
    """In the second process alone, the first self-check fails."""
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

    model, mesh = tiny.tiny_model(), init_device_mesh("cpu", (2,))
    for module in (*model.model.layers, model):
        fully_shard(module, mesh=mesh, mp_policy=MixedPrecisionPolicy(torch.bfloat16))
    faults, check = (
        ["went wrong here"] * torch.distributed.get_rank(),
        engine.compare_with_plain_passes,
    )
    engine.compare_with_plain_passes = lambda *given: (
        check(*given) or (faults.pop() if faults else None)
    )
    summary = score_model(model, tiny.small_tokenizer(), **SMALL)
    return {
        "precision": summary.study.runs[0].record.model.dtype,
        "sharded level": summary.levels[0].p_keyed,
        "fallbacks": [f.message for f in summary.findings if f.code == "fast-path-fallback"],
    }


if __name__ == "__main__":
    shared = Path(sys.argv[1])
    outcome = _train_in_parallel(shared) | _score_sharded()
    (shared / f"{torch.distributed.get_rank()}.json").write_text(json.dumps(outcome))
    torch.distributed.destroy_process_group()
