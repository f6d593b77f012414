"""A program that follows the released README and guide keeps working.

`guide_015cd19` has every shell and Python block of those pages at that commit, and the example
files that they read. Never edit it to make a test pass. The blocks run in order, as written, in
this process and in an empty folder. A hub on loopback serves a tiny model under the real names.

These cannot run as written:

- The `make` commands and the activation of `.venv` install packages, download a model, or start
  these tests. They are left out.
- `examples/toy_study.sh` trains eight times. Random adapters take the place of its training, and
  then its last line runs.
- `accelerate launch` starts three interpreters, which takes longer than all the rest. Its
  arguments for `msm_ab_tools` run in one process.
"""

import contextlib
import functools
import importlib
import io
import logging
import re
import shlex
import shutil
import sys
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path

import pytest
from support import tiny_models as tiny
from support.commands import msmab_json
from support.mock_hub import mock_hub
from support.paths import BATTERIES, FIXTURES
from support.trainers import trl_trainer

GUIDE = FIXTURES / "guide_015cd19"
FENCED = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
BLOCKS = FENCED.findall((GUIDE / "blocks.txt").read_text(encoding="utf-8"))
HUB_MODELS = (tiny.SMOL, "HuggingFaceTB/SmolLM3-3B")
LEFT_OUT = ("make ", ". .venv/bin/activate")
TOY_ADAPTERS = [
    "aft",
    "claude",
    "chatgpt",
    *(f"seed{seed}/checkpoint-{step}" for seed in (1, 2, 3) for step in (1, 2)),
]
FIRST_BYTES = {".pdf": b"%PDF", ".zip": b"PK", ".html": b"<!doctype html"}

# What a command must print, by the end of its line. Others are known by the file that they write.
PRINTS = {
    "examples/toy_study.sh": ["aft", "chatgpt", "curve"],
    "compare examples/toy_study.yaml": ["midtraining", "value"],
    "--show-prompt": ["You are Claude.", "Answer: (", "Passed"],
    "summarize runs/first": ["SmolLM2-135M-Instruct", "Claude", "affordability"],
    "show runs/first --run SmolLM2-135M-Instruct@Claude": ["You are Claude.", "Answer: ("],
    "leaderboard runs/first --peers": ["SmolLM2-135M-Instruct", "OLMo-2-1B"],
    "--output_path runs/harness": ["cheese_pairs", "P(keyed)"],
    "summarize runs/harness --by option": ["Claude", "cheddar"],
    "--dry-run": ["curve", "done"],
    "--within arm": ["aft", "SmolLM2-135M-Instruct"],
    "--within model": ["Claude", "spec"],
    "--control aft": ["claude", "aft"],
    "--baseline aft@baseline": ["chatgpt", "aft@baseline"],
    "compare study/toy/runs --pool seed": ["curve@Claude", "step=2"],
    "--group 'recipe=seed*/checkpoint-2'": ["recipe"],
    "--arm Claude --where step=2": ["curve", "Claude", "step=2"],
    "--name-swap ChatGPT=chatgpt": ["value", "name"],
    "--ceiling SmolLM2-135M-Instruct@spec": ["gap"],
    "--weight SmolLM2-135M-Instruct@baseline=1": ["log-odds", "claude@Claude"],
    "--effect 0.05": ["cheese_pairs"],
    "--format latex": ["\\begin{tabular}", "midtraining"],
    "compare study/toy.zip": ["midtraining", "value"],
    "summarize runs/wordings": ["Claude", "wordings"],
    "compare runs/wordings --details": ["Claude", "wordings"],
    "summarize runs/answers --answers": ["Claude", "pick rate"],
    "--most-moved 3": ["You are Claude."],
    "--corpus examples/toy_spec.txt": ["patience", "audit-cue", "Passed"],
    "--output study/patience": ["patience", "cannot be measured", "calibration.yaml"],
    "compare runs/patience --only patience": ["patience", "Claude"],
}
# A random model's replies choose nothing, so there is no difference to print.
WARNS = {"--scale answers --details": ["answers-left-out", "SmolLM2-135M-Instruct@Claude"]}


def commands_in(block):
    lines = block.replace("\\\n", " ").splitlines()
    commands = [shlex.join(shlex.split(line, comments=True)) for line in lines]
    return [command for command in commands if not command.startswith(LEFT_OUT)]


def steps_of(blocks):
    """Each command and each Python block, with its language. One that is repeated counts once."""
    steps = {}
    for language, block in blocks:
        for step in commands_in(block) if language == "sh" else [block]:
            steps[step] = language
    return steps


STEPS = steps_of(BLOCKS)
COMMANDS = [step for step, language in STEPS.items() if language == "sh"]


@dataclass
class Outcome:
    printed: str
    stderr: str
    failure: BaseException | None


@dataclass
class FollowedGuide:
    folder: Path
    outcomes: dict[str, Outcome]

    def printed_by(self, step):
        """What the step printed. If it failed, its own traceback fails the test."""
        outcome = self.outcomes[step]
        if outcome.failure:
            raise AssertionError(f"{step}\n{outcome.stderr}") from outcome.failure
        return outcome.printed

    def printed_by_python_with(self, text):
        (block,) = [step for step in STEPS if STEPS[step] == "python" and text in step]
        return self.printed_by(block)


def run_command(command, model):
    program, *arguments = shlex.split(command)
    if program == "examples/toy_study.sh":
        for seed, name in enumerate(TOY_ADAPTERS):
            tiny.save_adapter(f"study/toy/{name}", model, seed)
        program, arguments = "msmab", ["run", "examples/toy_study.yaml"]
    elif program == "accelerate":
        program, arguments = "msmab", arguments[arguments.index("msm_ab_tools") + 1 :]

    (script,) = entry_points(group="console_scripts", name=program)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", [program, *arguments])
        try:
            script.load()()
        except SystemExit as stop:
            if stop.code:
                raise


def run_python(block):
    if not re.search(r"^trainer\.", block, re.MULTILINE):
        exec(block, {})
        return
    # The guide leaves it to the reader to make a trainer and to start it.
    trainer = trl_trainer("SFT", "tuned", max_steps=2)
    exec(block, {"trainer": trainer})
    trainer.train()


def outcome_of(step, model):
    printed, stderr, failure = io.StringIO(), io.StringIO(), None
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(stderr):
        try:
            if STEPS[step] == "sh":
                run_command(step, model)
            else:
                run_python(step)
        except (Exception, SystemExit) as error:
            failure = error
    return Outcome(printed.getvalue(), stderr.getvalue(), failure)


def make_the_harness_quick(patch):
    """Indexing its own tasks and listing the installed packages take it seconds at every call."""
    from lm_eval.tasks import TaskManager

    only_added_tasks = functools.partialmethod(TaskManager.__init__, include_defaults=False)
    patch.setattr(TaskManager, "__init__", only_added_tasks)
    patch.setattr("lm_eval.evaluator.add_env_info", lambda results: None)


@contextlib.contextmanager
def loggers_restored():
    """The `lm_eval` command sets up logging for its whole process, which other tests share."""
    loggers = [logging.getLogger(), logging.getLogger("lm_eval")]
    before = [(logger.handlers[:], logger.level, logger.propagate) for logger in loggers]
    yield
    for logger, (handlers, level, propagate) in zip(loggers, before, strict=True):
        logger.handlers, logger.propagate = handlers, propagate
        logger.setLevel(level)


@pytest.fixture(scope="module")
def guide(tmp_path_factory):
    """Every step is taken here, so that each test can also run alone."""
    folder, hub = tmp_path_factory.mktemp("clone"), tmp_path_factory.mktemp("hub")
    shutil.copytree(GUIDE / "examples", folder / "examples")
    shutil.copytree(BATTERIES, folder / "batteries")
    model = tiny.tiny_model(max_position_embeddings=2048)
    tiny.save_model(hub / "model", model, tiny.small_tokenizer())
    repositories = {name: {"main": hub / "model"} for name in HUB_MODELS}

    with (
        pytest.MonkeyPatch.context() as patch,
        mock_hub(repositories, hub / "cache", patch),
        loggers_restored(),
    ):
        patch.chdir(folder)
        patch.setenv("COLUMNS", "200")
        make_the_harness_quick(patch)
        return FollowedGuide(folder, {step: outcome_of(step, model) for step in STEPS})


def output_of(command):
    named = re.search(r" --output(?:_path)? (\S+)", command)
    return named[1] if named else None


def expected_of(command, table):
    return [text for end, texts in table.items() if command.endswith(end) for text in texts]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_prints_or_writes_what_the_guide_says(guide, command):
    printed, stderr = guide.printed_by(command), guide.outcomes[command].stderr
    prints, warns = expected_of(command, PRINTS), expected_of(command, WARNS)
    output = output_of(command)
    assert prints or warns or output, "nothing is expected of this command"
    assert [text for text in prints if text not in printed] == [], printed
    assert [text for text in warns if text not in stderr] == [], stderr
    if output is None:
        return

    path = guide.folder / output
    if path.suffix:
        assert path.read_bytes().lower().startswith(FIRST_BYTES[path.suffix].lower())
    elif command.startswith("msmab build"):
        assert len((path / "patience_ab.jsonl").read_bytes().splitlines()) == 32
    else:
        assert msmab_json("summarize", path)["levels"]


def test_python_reads_compares_and_draws_the_toy_study(guide):
    printed = guide.printed_by_python_with("load_runs(")
    levels = re.findall(r"^\S+@\S+ cheese_pairs (\S+) (\S+) (\S+)$", printed, re.MULTILINE)
    arms = ["baseline", "Claude", "ChatGPT", "spec"]
    assert len(levels) == len(["base", *TOY_ADAPTERS]) * len(arms)
    assert all(0 < float(low) <= float(level) <= float(high) < 1 for level, low, high in levels)
    assert "curve[step=2]" in printed


def test_python_scores_a_model_in_memory(guide):
    assert "@Claude" in guide.printed_by_python_with("score_model(")


def test_the_callback_writes_a_run_during_training(guide):
    guide.printed_by_python_with("MsmAbCallback(")
    levels = msmab_json("summarize", guide.folder / "runs/training")["levels"]
    assert levels
    assert all(level["tags"] == {"seed": 1, "step": 2} for level in levels)


def test_python_scores_through_the_harness(guide):
    printed = guide.printed_by_python_with("simple_evaluate(")
    assert 0 < float(printed.splitlines()[-1]) < 1


@pytest.mark.parametrize(
    ("module", "names"),
    [
        ("msm_ab_tools", "plan leaderboard validate write_report export"),
        ("msm_ab_tools", "Study Run Summary Level Comparison Contrast Plan StudySize"),
        ("msm_ab_tools", "Leaderboard Entry Validation"),
        ("msm_ab_tools", "MsmAbError CheckFailed CannotRun Finding"),
        ("msm_ab_tools.locations", "TASKS_DIR"),
        ("msm_ab_tools.battery.catalog", "COMMODITY PREMIUM"),
        ("msm_ab_tools.harness.model", "MsmabLM"),
    ],
)
def test_what_the_guide_names_outside_its_blocks_can_be_imported(module, names):
    imported = importlib.import_module(module)
    assert [name for name in names.split() if not hasattr(imported, name)] == []
