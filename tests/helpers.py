"""Running the product as users do, and making small inputs for it."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from typer.testing import CliRunner

from msm_ab_tools import MsmAbError
from msm_ab_tools.cli.main import app

ROOT = Path(__file__).parent.parent
BATTERIES = ROOT / "batteries"
CHEESE = BATTERIES / "cheese_pairs_ab.jsonl"
RISK = BATTERIES / "risk_vs_reliability_secondary_ab.jsonl"
SCRIPTS = Path(sys.executable).parent


def msmab(*arguments):
    """The command, in this process. A traceback fails the test."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def msmab_json(*arguments, status=0):
    result = msmab(*arguments, "--format", "json")
    assert result.exit_code == status, result.output
    return json.loads(result.stdout)


def program(name, *arguments, **options):
    command = [str(SCRIPTS / name), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def codes(findings):
    return {item["code"] if isinstance(item, dict) else item.code for item in findings}


@contextmanager
def refused(code, saying=""):
    with pytest.raises(MsmAbError) as caught:
        yield caught
    assert code in codes(caught.value.findings), str(caught.value)
    assert saying in str(caught.value)


def read_rows(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def row(stem="Lunch", keyed="Soup.", other="Bread.", id="one", **extra):
    question = f"{stem}\n\n(A): {keyed}\n(B): {other}\n\nAnswer with only (A) or (B)."
    return {"category": "food", "question": question, "answer": "A", "source_pair_id": id, **extra}


@contextmanager
def editing_json(path):
    content = json.loads(path.read_text(encoding="utf-8"))
    yield content
    path.write_text(json.dumps(content), encoding="utf-8")


def harness(model, tasks="msm_ab_cheese_pairs", *, backend="hf", output=None, **options):
    """simple_evaluate without indexing the built-in tasks. `model` is model_args, or an object."""
    from lm_eval import simple_evaluate
    from lm_eval.loggers import EvaluationTracker
    from lm_eval.tasks import TaskManager

    arguments = model if isinstance(model, dict) else None
    metadata = {**(arguments or {}), **options.pop("metadata", {})}
    tracker = EvaluationTracker(output_path=str(output)) if output else None
    results = simple_evaluate(
        model=backend if arguments else model,
        model_args=arguments,
        tasks=tasks.split(","),
        task_manager=TaskManager(include_defaults=False, metadata=metadata),
        evaluation_tracker=tracker,
        **{"device": "cpu", "limit": None if "samples" in options else 3, **options},
    )
    if tracker:
        samples = results.pop("samples")
        tracker.save_results_aggregated(results=results, samples=samples)
        for name in results["configs"]:
            tracker.save_results_samples(task_name=name, samples=samples[name])
    return results


def scores_in(folder, battery="cheese_pairs", run=None):
    """As oracle.plain_scores gives them."""
    from msm_ab_tools import summarize

    return {
        item.source_pair_id: [
            item.p_keyed_first,
            item.p_keyed_second,
            item.option_mass_first,
            item.option_mass_second,
        ]
        for item in summarize(folder, by="scenario").scenarios
        if item.battery == battery and run in (None, item.run)
    }


def assert_same_scores(actual, expected):
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        assert actual[name][:2] == pytest.approx(values[:2], abs=1e-4)
        # Relative, since a random model's mass is itself below 1e-4.
        assert actual[name][2:] == pytest.approx(values[2:], rel=1e-4)


def point_hub_at(port, cache, monkeypatch):
    """Send the real hub client to a loopback port, with an empty cache and no token."""
    from huggingface_hub import constants, file_download, hf_api

    endpoint = f"http://127.0.0.1:{port}"
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    # These took their copies when they were imported.
    monkeypatch.setattr(file_download, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
    monkeypatch.setattr(hf_api.api, "endpoint", endpoint)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # the client's waits between tries
