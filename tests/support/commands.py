"""Running the product as users do."""

import json
import subprocess

from typer.testing import CliRunner

from msm_ab_tools.cli.main import app
from support.paths import SCRIPTS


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


def harness(model, tasks="msm_ab_cheese_pairs", *, backend="hf", output=None, **options):
    """simple_evaluate without indexing the built-in tasks. `model` is model_args, or an object.

    The back end "stock" is `hf` with the harness's own loader and scorer.
    """
    from lm_eval import simple_evaluate
    from lm_eval.loggers import EvaluationTracker
    from lm_eval.tasks import TaskManager

    arguments = model if isinstance(model, dict) else None
    metadata = {**(arguments or {}), **options.pop("metadata", {})}
    if backend == "stock":
        backend, metadata["scorer"] = "hf", "harness"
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
