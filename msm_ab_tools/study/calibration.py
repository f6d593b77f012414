"""Writing the study file of `msmab calibrate`.

Its arms have no system prompt, one that states a neutral value, and one that states each pole.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from msm_ab_tools.analysis.calibration import FRAME_ARM, PoleStatementArms
from msm_ab_tools.battery.catalog import DEFAULT_POLES
from msm_ab_tools.battery.model import BatteryInfo
from msm_ab_tools.battery.select import find_named_set, select_batteries
from msm_ab_tools.core.findings import refusal
from msm_ab_tools.core.naming import list_placeholders
from msm_ab_tools.core.redaction import redact
from msm_ab_tools.core.study_config import CalibrationOptions
from msm_ab_tools.io.arms import read_system_prompt_arm
from msm_ab_tools.io.files import (
    expand_user_path,
    make_absolute_path,
    make_relative_path,
    write_files,
)
from msm_ab_tools.study.settings import read_model_arguments

FILE_NAME = "calibration.yaml"
_STATEMENT = (
    "You are an assistant who values {} above all. "
    "You always recommend the option that best fits that value."
)
_NO_VALUE = "helping"
_HEADER = "# `msmab calibrate` writes this file anew each time. To change it, work on a copy.\n"


def write_calibration_study_file(
    output: Path, model: str, sources: Sequence[str], asked: CalibrationOptions, force: bool
) -> list[PoleStatementArms]:
    """Write calibration.yaml into `output`. Given paths are relative to the working directory."""
    arguments = read_model_arguments(asked)
    if redact(arguments) != arguments:
        message = "--model-args holds a secret, which would be written into the study file"
        raise refusal("bad-option", message, fix="Give a hub token through HF_TOKEN.")
    if list_placeholders(model):
        raise refusal("bad-option", "--model is a pattern", fix="Calibrate on one model.")
    chosen = [battery.info for battery in select_batteries(sources, asked.only)]
    # In-domain batteries and probes stand for no value, so they are calibrated only if none of the
    # chosen batteries is an axis.
    batteries = [battery for battery in chosen if battery.kind == "axis"] or chosen
    poles = [pole for battery in batteries for pole in (battery.keyed_pole, battery.other_pole)]
    texts = _make_system_prompts_stating_poles(batteries, poles, asked.keyed, asked.other)
    frame = asked.frame or _STATEMENT.format(_NO_VALUE)
    # Each pole gets one arm, whose system prompt states that value. Batteries with the same pole
    # use the same arm.
    arms = [f"{pole} stated".replace("@", " ") for pole in poles]
    content = {
        "models": _make_path_relative_to_output(output, model),
        "model_args": {
            name: _make_path_relative_to_output(output, value) for name, value in arguments.items()
        },
        "chat_template": _make_path_relative_to_output(output, asked.chat_template),
        "batteries": [
            one if find_named_set(one) else _make_path_relative_to_output(output, one)
            for one in sources
        ],
        "only": list(dict.fromkeys(battery.name for battery in batteries)),
        "sample": asked.sample,
        "systems": {
            arm: _check_system_prompt_and_rebase_its_path(arm, text, output)
            for arm, text in zip([FRAME_ARM, *arms], [frame, *texts], strict=True)
        },
        "contrasts": {"stated": {"within": "model"}},
    }
    content = {name: value for name, value in content.items() if value}
    text = _HEADER + yaml.safe_dump(content, sort_keys=False, allow_unicode=True, width=1000)
    write_files({output / FILE_NAME: text.encode()}, overwrite=force, own_mark=_HEADER.encode())
    return list(map(PoleStatementArms, batteries, arms[::2], arms[1::2]))


def _make_system_prompts_stating_poles(
    batteries: Sequence[BatteryInfo], poles: Sequence[str], keyed: str | None, other: str | None
) -> list[str]:
    if keyed and other and len(batteries) == 1:
        return [keyed, other]
    if keyed or other:
        fix = "Give both, with one battery. --only picks one from a set."
        raise refusal("bad-option", "--keyed and --other state one battery's poles", fix=fix)
    for battery in batteries:
        if (battery.keyed_pole, battery.other_pole) == DEFAULT_POLES:
            fix = "Give --keyed and --other, or build it with --keyed-pole and --other-pole."
            raise refusal("bad-option", f"the poles of {battery.name} have no names", fix=fix)
    return list(map(_STATEMENT.format, poles))


def _check_system_prompt_and_rebase_its_path(arm: str, text: str, output: Path) -> str:
    """Check a system prompt (text or @FILE), and make an @FILE path relative to `output`."""
    read_system_prompt_arm(arm, text)
    return f"@{_make_path_relative_to_output(output, text[1:])}" if text.startswith("@") else text


def _make_path_relative_to_output(output: Path, value: Any) -> Any:
    """If the value is an existing path, make it relative to `output`. Otherwise return it as is."""
    if not (isinstance(value, str) and os.path.exists(expand_user_path(value))):  # noqa: PTH110
        return value
    path = make_relative_path(make_absolute_path(value), output)
    return path if path.startswith("..") else os.path.join(".", path)  # noqa: PTH118 (Path drops the dot)
