"""What a command prints about its findings, and how it copes with the stream that it is given."""

import os
import subprocess
from pathlib import Path

import pytest
from support.commands import msmab, msmab_json
from support.fake_runs import AXIS, samples_of, write_run
from support.paths import SCRIPTS
from typer.testing import CliRunner

from msm_ab_tools.cli.main import app


@pytest.fixture(scope="module")
def leaky(tmp_path_factory):
    """Five partial runs, of which four have a low mass."""
    folder = tmp_path_factory.mktemp("leaky")
    write_run(folder, limit=3, subset="first")
    for seed in range(1, 5):
        write_run(
            folder, adapter=f"模型{seed}", limit=3, subset="first", mass=1 - seed / 10, seed=seed
        )
    return folder


@pytest.mark.parametrize("command", ["summarize", "compare", "leaderboard", "plot", "report"])
def test_findings_of_one_kind_are_one_line_that_names_runs(leaky, tmp_path, command):
    ending = {"plot": "svg", "report": "html"}.get(command)
    flags = ("--output", tmp_path / f"out.{ending}") if ending else ()
    errors = msmab(command, leaky, *flags).stderr
    (mass,) = (line for line in errors.splitlines() if "[low-mass]" in line)
    assert mass.startswith(f"warning [low-mass] 模型1@baseline: {AXIS}: the option mass is under")
    assert mass.endswith("(and 3 more, in 4 runs)")
    assert f"warning [partial] all 5 runs: {AXIS}: 3 of 100 scenarios" in errors
    assert str(leaky) not in errors


def test_verbose_gives_every_finding_and_json_keeps_them_all(leaky):
    errors = msmab("summarize", leaky, "--verbose").stderr
    findings = msmab_json("summarize", leaky, "--quiet")["findings"]
    assert len(findings) == 9
    for item in findings:
        assert all(item[key] in errors for key in ("path", "message", "fix"))
    assert errors.count("[partial]") == 5
    assert ".json: 模型4@baseline: " in errors


def test_quiet_gives_errors_only(leaky, tmp_path):
    assert msmab("leaderboard", leaky, "--quiet").stderr == ""
    failed = msmab("leaderboard", leaky, "--quiet", "--strict")
    assert (failed.exit_code, "[low-mass]" in failed.stderr) == (1, True)
    assert msmab("leaderboard", leaky, "--quiet", "--verbose").exit_code == 2

    samples = samples_of(write_run(tmp_path, limit=3))
    samples.write_bytes(samples.read_bytes()[:-20])
    for flags in ((), ("--quiet",)):
        errors = msmab("summarize", tmp_path, *flags).stderr
        assert f"error [file-unparsable] {samples}:3: " in errors
        assert "  fix: Repair or restore that line." in errors


def test_a_study_file_can_be_quiet_and_a_flag_outweighs_it(llama, tmp_path):
    study = tmp_path / "study.yaml"
    study.write_text(
        f"models: [{llama[0]}]\nonly: [cheese_pairs]\nlimit: 2\nquiet: true\n", "utf-8"
    )
    quiet = msmab("run", study)
    assert (quiet.exit_code, quiet.stderr) == (0, "")
    assert "llama@baseline" in quiet.stdout
    assert ".json: llama@baseline: cheese_pairs: 2 of 36" in msmab("run", study, "--verbose").stderr


@pytest.mark.parametrize("output_format", ["table", "csv"])
def test_output_is_utf8_whatever_the_locale(leaky, output_format):
    command = ["leaderboard", str(leaky), "--format", output_format]
    printed = CliRunner(charset="ascii").invoke(app, command).stdout_bytes
    assert "模型1@baseline" in printed.decode("utf-8")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize(
    ("command", "status", "saying"),
    [
        ("--version >/dev/full", 2, "No space left on device"),
        ("--help >/dev/full", 2, "No space left on device"),
        ("--version >&-", 2, "it is closed"),
        ("--version >/dev/full 2>/dev/full", 2, ""),
        ("--version 2>&-", 0, ""),
        ("--version | true", 0, ""),
    ],
)
def test_a_full_or_closed_stream_gives_no_traceback(command, status, saying):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    script = ["sh", "-c", f'"$0" {command}', SCRIPTS / "msmab"]
    done = subprocess.run(script, capture_output=True, text=True, env=environment, check=False)
    assert done.returncode == status
    expected = [f"error [write-failed] cannot write to standard output: {saying}"] if saying else []
    assert [line for line in done.stderr.splitlines() if "  fix: " not in line] == expected
