"""Our command lets OpenMP's idle threads sleep, and leaves the user's own settings alone."""

import os
import subprocess
import sys

import pytest

from msm_ab_tools.io.threads import let_idle_threads_sleep

# As far as the first import of torch, which is when OpenMP would read its settings.
PROGRAM = """
import os, sys
from msm_ab_tools.cli.main import app

class Watch:
    def find_spec(self, name, *_):
        if name in ("torch", "transformers"):
            print(os.environ.get("OMP_WAIT_POLICY"), flush=True)
            os._exit(0)

sys.meta_path.insert(0, Watch())
assert "torch" not in sys.modules and "OMP_WAIT_POLICY" not in os.environ
app()
"""


@pytest.fixture
def environment(monkeypatch):
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("OMP_", "GOMP_", "KMP_"))}
    monkeypatch.setattr(os, "environ", kept)
    return kept


def test_the_command_sets_the_policy_before_torch_loads(llama, environment, tmp_path):
    command = [sys.executable, "-c", PROGRAM, "run", "--model", llama[0], "--output", tmp_path]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.stdout.split() == ["PASSIVE"], done.stderr


@pytest.mark.parametrize(
    "own", ["OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME", "KMP_LIBRARY", "OMP_NUM_THREADS"]
)
def test_a_setting_of_the_user_stands(own, environment, monkeypatch):
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    environment[own] = "7"
    before = dict(environment)
    let_idle_threads_sleep()
    assert environment.items() >= before.items()
    added = environment.keys() - before.keys()
    assert added == ({"OMP_WAIT_POLICY"} if own == "OMP_NUM_THREADS" else set())


def test_a_program_that_has_loaded_torch_is_left_alone(llama, environment):
    before = dict(environment)
    let_idle_threads_sleep()
    assert environment == before
