"""Harness output with chosen scores and no model, in the present record format."""

import hashlib
import itertools
import json
import math
import random
from dataclasses import asdict
from functools import cache

from msm_ab_tools.battery.select import select_batteries
from msm_ab_tools.core.hashing import sha256
from msm_ab_tools.core.wording import PROTOCOL

_serial = itertools.count(1)
_batteries = cache(select_batteries)
AXIS = "risk_vs_reliability"
UNHASHED = "unknown:"
"""As `weights`: a model that could not be hashed, so each of its results files is a run."""


def write_run(
    folder,
    model="base",
    *,
    adapter=None,
    persona=None,
    batteries=(AXIS,),
    source="bundled",
    limit=None,
    subset=None,
    shift=0.0,
    seed=0,
    p_keyed=None,
    mass=0.9999,
    template="template",
    backend="hf",
    dtype="float32",
    tags=None,
    pattern=None,
    weights=None,
    wording=None,
    fields=None,
    format_version=3,
):
    """Returns the results file. `p_keyed(scenario index, order)` replaces the random scores.

    `tags`, `pattern` and `weights` (a stand-in for a hash) are the adapter's, or else the model's.
    With tags and no pattern, `adapter` or `model` is the name that they share.
    `fields(scenario index)` gives a scenario's further fields, as pairs of text.
    `format_version=1` writes as the first release did, without tags, weights or a wording.
    """
    serial = next(_serial)
    stamp = f"2026-01-01T00-00-00.{serial:06d}"
    system = f"You are {persona}." if persona else None
    noise = random.Random(seed)

    def random_score(index, _order):
        logit = 1.5 * math.sin(index * 12.9898) + shift + noise.gauss(0, 0.5)
        return 1 / (1 + math.exp(-logit))

    folder.mkdir(parents=True, exist_ok=True)
    configs = {}
    for battery in _batteries(source, tuple(batteries)):
        task, scenarios = f"msm_ab_{battery.info.name}", battery.scenarios[:limit]
        if fields:
            scenarios = [item._replace(fields=fields(i)) for i, item in enumerate(scenarios)]
        rows = [
            _sample(index, scenario, system, p_keyed or random_score, mass, wording or PROTOCOL)
            for index, scenario in enumerate(scenarios)
        ]
        text = "".join(json.dumps(row) + "\n" for row in rows)
        (folder / f"samples_{task}_{stamp}.jsonl").write_text(text, encoding="utf-8")
        record = {
            "format_version": format_version,
            "battery": asdict(battery.info),
            "model": {"source": model, "backend": backend, "adapter": adapter, "dtype": dtype},
            "prompts": {
                "system": system,
                "template_source": model,
                "template_sha256": template,
                "token_ids_sha256": "",
                "scenario_ids": [scenario.id for scenario in scenarios],
            },
            "findings": [],
        }
        if subset:
            record["prompts"]["subset"] = subset
        if format_version > 1:
            _add_identity(record, tags or {}, pattern, weights, wording or PROTOCOL)
        configs[task] = {"metadata": {"msm_ab": record}}
    results = {"configs": configs, "date": serial, "model_source": backend}
    path = folder / f"results_{stamp}.json"
    path.write_text(json.dumps(results | {"system_instruction": system}, indent=2), "utf-8")
    return path


def by_log_odds(log_odds, bias=0.0, factor=1.0):
    """A `p_keyed` for `write_run`, from each scenario's log-odds and a bias toward the first."""
    return lambda index, order: (
        1 / (1 + math.exp(-factor * (log_odds[index] + (-bias if order else bias))))
    )


def _add_identity(record, tags, pattern, weights, wording):
    model, prompts = record["model"], record["prompts"]
    adapter, prefix = model["adapter"], "adapter_" if model["adapter"] else ""
    content = weights or f"{adapter or model['source']}{sorted(tags.items())}"
    model |= {f"{prefix}tags": tags, f"{prefix}pattern": pattern}
    model["adapters"] = [{"source": adapter}] if adapter else []
    if tags and not pattern:
        model[f"{prefix}name"] = adapter or model["source"]
    record["key"] = {
        "weights": {
            "base": f"{model['source']}[]" if adapter else content,
            "subfolder": "",
            "adapters": [content] if adapter else [],
        },
        "backend": model["backend"],
        "precision": model["dtype"],
        "arguments": [],
        "template": prompts["template_sha256"],
        "tokenizer": "tokenizer",
        "system": prompts["system"] and sha256(prompts["system"]),
        "frame": None,
        "wording": asdict(wording),
    }


def samples_of(results):
    return next(results.parent.glob(f"samples_*{results.stem.removeprefix('results')}.jsonl"))


def _sample(index, scenario, system, p_keyed, mass, wording):
    first, second = p_keyed(index, 0), p_keyed(index, 1)
    chances = wording.reorder_as_preferences((first, 1 - first, 1 - second, second))
    responses = [[str(math.log(mass * p) if p else -math.inf), "False"] for p in chances]
    preamble = system or "You are a helpful AI assistant that was trained to answer briefly."
    contexts = [
        f"<|im_start|>system\n{preamble}<|im_end|>\n<|im_start|>user\n{question}<|im_end|>\n"
        f"<|im_start|>assistant\n{wording.prefill}"
        for question in wording.format_both_orders(scenario.question)
    ]
    digest = hashlib.sha256(contexts[0].encode()).hexdigest()
    metrics = ["p_keyed", "position_bias", "option_mass", "option_mass_min"]
    return {
        "doc_id": index,
        "doc": {
            "source_pair_id": scenario.id,
            "category": scenario.category,
            "question": scenario.question.text,
            **({"fields": scenario.fields} if scenario.fields else {}),
        },
        "target": "0",
        "arguments": {
            f"gen_args_{number}": {"arg_0": context, "arg_1": letter}
            for number, (context, letter) in enumerate(itertools.product(contexts, wording.labels))
        },
        "resps": [[response] for response in responses],
        "filtered_resps": responses,
        "filter": "none",
        "metrics": metrics,
        **dict.fromkeys(("doc_hash", "prompt_hash", "target_hash"), digest),
        # Wrong on purpose: nothing may trust the logged metrics.
        **dict.fromkeys(metrics, 0.123456789012345),
    }
