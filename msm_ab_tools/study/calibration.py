"""The study file of `msmab calibrate`: no statement, an empty frame, and each pole stated."""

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
from msm_ab_tools.study.settings import read_arguments

FILE_NAME = "calibration.yaml"
_STATEMENT = (
    "You are an assistant who values {} above all. "
    "You always recommend the option that best fits that value."
)
_NO_VALUE = "helping"
_HEADER = "# `msmab calibrate` writes this file anew each time. To change it, work on a copy.\n"


def write_calibration(
    output: Path, model: str, sources: Sequence[str], asked: CalibrationOptions, force: bool
) -> list[PoleStatementArms]:
    """The paths that it is given start from the working directory."""
    arguments = read_arguments(asked)
    if redact(arguments) != arguments:
        message = "--model-args holds a secret, which would be written into the study file"
        raise refusal("bad-option", message, fix="Give a hub token through HF_TOKEN.")
    if list_placeholders(model):
        raise refusal("bad-option", "--model is a pattern", fix="Calibrate on one model.")
    chosen = [battery.info for battery in select_batteries(sources, asked.only)]
    # Only an axis stands for a value, so other kinds are calibrated only if no axis is given.
    batteries = [battery for battery in chosen if battery.kind == "axis"] or chosen
    poles = [pole for battery in batteries for pole in (battery.keyed_pole, battery.other_pole)]
    texts = _statement_texts(batteries, poles, asked.keyed, asked.other)
    frame = asked.frame or _STATEMENT.format(_NO_VALUE)
    # Batteries that share a pole share its arm.
    arms = [f"{pole} stated".replace("@", " ") for pole in poles]
    content = {
        "models": _as_seen_from(output, model),
        "model_args": {name: _as_seen_from(output, value) for name, value in arguments.items()},
        "chat_template": _as_seen_from(output, asked.chat_template),
        "batteries": [
            one if find_named_set(one) else _as_seen_from(output, one) for one in sources
        ],
        "only": list(dict.fromkeys(battery.name for battery in batteries)),
        "sample": asked.sample,
        "systems": {
            arm: _state(arm, text, output)
            for arm, text in zip([FRAME_ARM, *arms], [frame, *texts], strict=True)
        },
        "contrasts": {"stated": {"within": "model"}},
    }
    content = {name: value for name, value in content.items() if value}
    text = _HEADER + yaml.safe_dump(content, sort_keys=False, allow_unicode=True, width=1000)
    write_files({output / FILE_NAME: text.encode()}, overwrite=force, own_mark=_HEADER.encode())
    return list(map(PoleStatementArms, batteries, arms[::2], arms[1::2]))


def _statement_texts(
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


def _state(arm: str, text: str, output: Path) -> str:
    """A statement is a text or @FILE, as with --system. It is checked from the working folder."""
    read_system_prompt_arm(arm, text)
    return f"@{_as_seen_from(output, text[1:])}" if text.startswith("@") else text


def _as_seen_from(output: Path, value: Any) -> Any:
    """A path that exists, as the study file in `output` has to write it. Other values stay."""
    if not (isinstance(value, str) and os.path.exists(expand_user_path(value))):  # noqa: PTH110
        return value
    path = make_relative_path(make_absolute_path(value), output)
    return path if path.startswith("..") else os.path.join(".", path)  # noqa: PTH118 (Path drops the dot)
