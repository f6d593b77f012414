"""The places where we lean on the harness's insides. A failure names the file to mend.

docs/reference/code.md lists them.
"""

import inspect
import re
from pathlib import Path

import pytest
from lm_eval import evaluator, utils
from lm_eval.api import registry, task
from lm_eval.loggers import EvaluationTracker
from lm_eval.models.api_models import TemplateAPI
from lm_eval.models.huggingface import HFLM
from support.paths import ROOT

from msm_ab_tools.harness import answering


def source(thing):
    return inspect.getsource(thing)


def source_file(back_end):
    """These modules cannot be imported without their servers."""
    return Path(inspect.getfile(HFLM)).with_name(f"{back_end}.py").read_text(encoding="utf-8")


def takes(function, *names):
    return set(names) <= inspect.signature(function).parameters.keys()


def imports(module, name):
    return getattr(__import__(module, fromlist=[name]), name)


PLACES = {
    "harness/discovery.py": {
        "TaskIndex.build takes paths": lambda: takes(
            imports("lm_eval.tasks.manager", "TaskIndex").build, "paths"
        ),
        "models are registered by target": lambda: takes(
            registry.model_registry.register, "target"
        ),
    },
    "harness/call.py": {
        "evaluate has the model as lm": lambda: takes(evaluator.evaluate, "lm"),
        "the tracker has the output path": lambda: (
            takes(evaluator.simple_evaluate, "evaluation_tracker")
            and "self.output_path = " in source(EvaluationTracker.__init__)
        ),
        "simple_evaluate keeps model, model_args and start_date": lambda: (
            takes(evaluator.simple_evaluate, "model", "model_args")
            and "start_date = time.time()" in source(evaluator.simple_evaluate)
        ),
    },
    "harness/exits.py": {
        "the command runs in lm_eval._cli": lambda: imports("lm_eval._cli", "run"),
    },
    "harness/task.py": {
        "build_all_requests is given the subset and the system prompt": lambda: takes(
            task.Task.build_all_requests, "limit", "samples", "system_instruction", "chat_template"
        ),
        "requests are read from _instances": lambda: (
            "self._instances" in source(task.Task.instances.fget)
        ),
        "a document is logged after process_results": lambda: re.search(
            r'process_results\(.*"doc": doc', source(evaluator.evaluate), re.DOTALL
        ),
        "dump_config reaches the results": lambda: (
            "dump_config()" in source(imports("lm_eval", "evaluator_utils"))
        ),
    },
    "harness/answering.py": {
        "a request's type names the model's method": lambda: (
            "getattr(lm, reqtype)(" in source(evaluator.evaluate)
        ),
        "the cache passes other methods through": lambda: (
            "return lm_attr" in source(imports("lm_eval.api.model", "CachingLM").__getattr__)
        ),
        "HFLM scores through these methods": lambda: all(
            hasattr(HFLM, name) for name in answering._METHODS_THAT_SCORE
        ),
    },
    "harness/evaluation.py": {
        "simple_evaluate loads the model by name": lambda: takes(
            evaluator.simple_evaluate, "model", "model_args", "tasks", "task_manager", "metadata"
        ),
        "the index tells groups from tasks": lambda: imports("lm_eval.tasks._index", "Kind").GROUP,
    },
    "harness/command.py": {
        "the command reads its settings after process_tasks": lambda: re.search(
            r"cfg.process_tasks\(.*model_args=cfg.model_args.*log_samples=cfg.log_samples",
            source(imports("lm_eval._cli.run", "Run")._execute),
            re.DOTALL,
        ),
    },
    "harness/api_backend.py": {
        "model_call sends what _create_payload makes, and raises on a bad status": lambda: (
            takes(TemplateAPI.model_call, "messages", "generate", "gen_kwargs")
            and "self._create_payload(" in source(TemplateAPI.model_call)
            and "raise_for_status()" in source(TemplateAPI.model_call)
        ),
        "an API keeps what it was given": lambda: all(
            f"self.{name} = " in source(TemplateAPI.__init__)
            for name in ("_concurrent", "max_retries", "tokenized_requests", "add_bos_token")
        ),
    },
    "harness/served.py": {
        "a server's tokenizer is a RemoteTokenizer": lambda: (
            "self.tokenizer = RemoteTokenizer(" in source(TemplateAPI.__init__)
        ),
    },
    "harness/served_checks.py": {
        "vLLM keeps its adapter as lora_request": lambda: (
            "self.lora_request = " in source_file("vllm_causallms")
        ),
        "an API keeps its model and address": lambda: all(
            f"self.{name} = " in source(TemplateAPI.__init__) for name in ("model", "base_url")
        ),
    },
    "harness/model_kind.py": {
        "SGLang's back end keeps its name": lambda: (
            "class SGLangLM(" in source_file("sglang_causallms")
        ),
        "the chat back ends keep their names": lambda: (
            imports("lm_eval.models.openai_completions", "LocalChatCompletion")
            and imports("lm_eval.models.anthropic_llms", "AnthropicChat")
        ),
    },
    "harness/requests.py": {
        "chat messages travel as JsonChatStr": lambda: (
            imports("lm_eval.models.api_models", "JsonChatStr")._fields == ("prompt",)
        ),
    },
    "harness/model.py": {
        "the model is _model": lambda: "self._model" in source(HFLM.model.fget),
        "HFLM reads its config through _get_config": lambda: (
            "self._get_config(" in source(HFLM.__init__)
        ),
        "_create_model places the model by _get_accelerate_args": lambda: (
            "self._get_accelerate_args(" in source(HFLM._create_model)
        ),
        "_create_model loads through AUTO_MODEL_CLASS": lambda: (
            "self.AUTO_MODEL_CLASS.from_pretrained(" in source(HFLM._create_model)
        ),
    },
    "harness/model_under_test.py": {
        "HFLM keeps what it was given": lambda: all(
            f"self.{name} = " in source(HFLM.__init__)
            for name in (
                "pretrained",
                "peft",
                "delta",
                "revision",
                "softmax_dtype",
                "add_bos_token",
            )
        ),
    },
    "harness/writing.py": {
        "load_yaml reads a task": lambda: imports("lm_eval.tasks._yaml_loader", "load_yaml"),
        "a .json path is written in place": lambda: (
            'path.suffix == ".json"' in source(EvaluationTracker.save_results_aggregated)
        ),
    },
    "harness/arguments.py": {
        "model arguments are typed": lambda: utils.simple_parse_args_string("a=1") == {"a": 1},
    },
    "runs/storage/samples.py": {
        "requests are logged as gen_args": lambda: (
            "gen_args_" in source(EvaluationTracker.save_results_samples)
        ),
    },
}


@pytest.mark.parametrize(("file", "claim"), [(f, claim) for f in PLACES for claim in PLACES[f]])
def test_the_harness_is_still_as_we_expect(file, claim):
    assert PLACES[file][claim](), f"msm_ab_tools/{file} expects that {claim}"
    assert f"`{file}`" in (ROOT / "docs/reference/code.md").read_text(encoding="utf-8")
