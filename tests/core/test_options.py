"""A setting is declared once, and its flag, key and argument follow."""

import subprocess
import sys

import numpy as np
from support.commands import msmab
from support.paths import CHEESE
from typer.testing import CliRunner

from msm_ab_tools.cli.flags import add_flags_from, read_flags
from msm_ab_tools.cli.validate import make_typer_app
from msm_ab_tools.core.analysis_options import CompareOptions
from msm_ab_tools.core.study_config import StudyConfig
from msm_ab_tools.io.yaml_files import read_yaml


class WithOneMore(StudyConfig):
    most_retries: int | None = None
    """How often to ask again."""


def test_one_field_gives_a_flag_its_help_and_a_key(tmp_path):
    app = make_typer_app()

    @app.command()
    @add_flags_from(WithOneMore)
    def command(**flags):
        print(WithOneMore.from_arguments(read_flags(WithOneMore, flags)).dump_non_defaults())

    assert CliRunner().invoke(app, ["--most-retries", "3"]).stdout == "{'most_retries': 3}\n"
    assert "How often to ask" in CliRunner().invoke(app, ["--help"]).stdout
    (tmp_path / "study.yaml").write_text("most_retries: 3")
    assert read_yaml(tmp_path / "study.yaml").parse(WithOneMore).most_retries == 3


def test_numpy_numbers_are_numbers_and_none_is_the_default():
    asked = CompareOptions.from_arguments({"seed": np.int64(3), "only": "a", "resamples": None})
    assert asked.dump_non_defaults() == {"seed": 3, "only": ["a"]}


def test_a_misspelt_command_gets_the_nearest():
    assert "'compare'" in msmab("compar").stderr


def test_the_validator_loads_no_model_of_settings():
    command = [sys.executable, "-X", "importtime", "-m", "msm_ab_tools", "validate", CHEESE]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "jsonschema" in imported
    assert "msm_ab_tools.core.options" not in imported
