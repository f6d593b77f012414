"""Installing and removing the package, in an environment that borrows the heavy dependencies."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from support import tiny_models as tiny
from support.paths import ROOT

SITE = Path(sysconfig.get_path("purelib"))
PROBE = """
from lm_eval.api.registry import get_model, model_registry
from lm_eval.tasks import TaskManager

get_model("dummy")
manager = TaskManager(include_defaults=False)
print(len(manager.all_tasks), "msmab" in model_registry, "hf" in model_registry)
if manager.all_tasks:
    task = manager.load("msm_ab_cheese")["tasks"]["msm_ab_cheese_pairs"]
    print(len(task.eval_docs), task.battery.path)
    tasks = manager.load("msm_ab_axes")["tasks"].values()
    print(sum(len(task.eval_docs) for task in tasks), *{task.battery.info.set for task in tasks})
"""


def run(*command, cwd, **env):
    env["PYTHONPATH"] = ""  # or the checkout could stand in for what was installed
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=os.environ | env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_in(folder):
    return {path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


def left_out(folder, names):
    """Output folders are left out at the top only, since the package has a `study` too."""
    outputs = ("demo", "study") if Path(folder) == ROOT else ()
    return shutil.ignore_patterns(".*", "__pycache__", *outputs)(folder, names)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The working tree as a git repository of its own."""
    folder = tmp_path_factory.mktemp("project") / "msm-ab"
    shutil.copytree(ROOT, folder, ignore=left_out)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-m.", cwd=folder)
    return folder


@pytest.mark.parametrize("how", ["wheel", "git", "editable"])
def test_it_works_outside_the_checkout_and_leaves_cleanly(how, project, tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=tmp_path)
    python, site = tmp_path / "env/bin/python", next(tmp_path.glob("env/lib/*/site-packages"))
    # The harness comes from a folder on the path, as after `pip install -e`.
    for name in ("harness", "borrowed"):
        (tmp_path / name).mkdir()
        (site / f"zz_{name}.pth").write_text(str(tmp_path / name))
    (tmp_path / "harness/lm_eval").symlink_to(tiny.package_folder("lm_eval"))
    for path in SITE.iterdir():
        if "msm_ab" not in path.name and path.name not in ("lm_eval", "__pycache__"):
            (tmp_path / "borrowed" / path.name).symlink_to(path)
    before = files_in(site)

    pip, alone = (python, "-m", "pip"), ("--no-deps", "--no-build-isolation")
    target = {"git": [f"git+{project.as_uri()}"], "editable": ["-e", project]}.get(how)
    if target is None:
        run(*pip, "wheel", *alone, project, cwd=tmp_path)
        target = list(tmp_path.glob("*.whl"))
    run(*pip, "install", *alone, *target, cwd=tmp_path)
    home = project if how == "editable" else site / "msm_ab_tools"
    run(python, "-c", "import msm_ab_tools.study", cwd=tmp_path)
    found = run(python, "-c", PROBE, cwd=tmp_path).splitlines()
    assert found == [
        "34 True True",
        f"36 {home.resolve()}/batteries/cheese_pairs_ab.jsonl",
        "400 balanced",
    ]
    assert "Passed: 13" in run(
        "env/bin/msmab-validate", home / "batteries", "--strict", cwd=tmp_path
    )
    peers = run("env/bin/msmab", "leaderboard", "--peers", cwd=tmp_path, HF_HUB_OFFLINE="1")
    assert "SmolLM2-135M (peer)" in peers
    assert (project / "msm_ab_tools" if how == "editable" else home).joinpath("cheese.zip").exists()

    run(*pip, "uninstall", "--yes", "msm-ab", cwd=tmp_path)
    assert files_in(site) == before
    if how == "wheel":
        assert run(python, "-c", PROBE, cwd=tmp_path) == "0 False True\n"


def test_the_hook_imports_nothing_at_start_up_and_can_be_turned_off(tmp_path):
    code = "import sys; print(sorted(sys.modules)); print(type(sys.meta_path[0]).__name__)"
    on, off = (run(sys.executable, "-c", code, cwd=tmp_path, MSMAB_NO_HOOK=v) for v in ("", "1"))
    assert ("_LmEvalImportHook" in on, "_LmEvalImportHook" in off) == (True, False)
    assert "msm_ab_tools" not in on
    code = "import sys; a = set(sys.modules); import msm_ab_hook; print(set(sys.modules) - a)"
    assert run(sys.executable, "-S", "-c", "import os; " + code, cwd=ROOT) == "{'msm_ab_hook'}\n"


def test_a_task_of_the_users_wins_over_ours(tmp_path):
    from lm_eval.tasks import TaskManager

    (tmp_path / "mine.yaml").write_text("task: msm_ab_custom\n")
    index = TaskManager(include_defaults=False, include_path=tmp_path).task_index
    assert index["msm_ab_custom"].yaml_path == tmp_path / "mine.yaml"
    assert "msm_ab_all" in index
