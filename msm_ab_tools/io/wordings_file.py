"""Reading a wordings file. It is imported on demand, so that the validator starts quickly."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import Field

from msm_ab_tools.core.options import Options
from msm_ab_tools.core.protocol import LETTERS, PREFILL
from msm_ab_tools.core.wording import PROTOCOL, Wording
from msm_ab_tools.io.yaml_files import read_yaml

_Name = Annotated[str, Field(pattern=r"^[^,@]{1,40}$")]
_Label = Annotated[str, Field(pattern=r"^[^\s()]+$")]
_LABEL_IN_BRACKETS = re.compile(r"\((\w)\)")


class WordingKeys(Options):
    """What is left out stays as in the protocol."""

    instruction: str | None = Field(default=None, pattern=r"\S")
    """The text after the options."""
    labels: tuple[_Label, _Label] = LETTERS
    """Two different labels with no spaces or brackets, such as [1, 2]."""
    prefill: str = Field(default=PREFILL, pattern=r"^\S([\s\S]*\S)?$")
    """What the answer starts with, with no space at either end. Put it in quotes."""
    reversed: bool = False
    """Whether the instruction asks for the option to avoid."""


WordingsFile = Annotated[dict[_Name, WordingKeys], Field(min_length=1, max_length=64)]


def read_wordings(path: Path) -> list[Wording]:
    file, wordings = read_yaml(path), []
    for name, keys in file.parse(WordingsFile).items():
        instruction = keys.instruction and keys.instruction.strip()
        wording = Wording(name, instruction, keys.labels, keys.prefill, keys.reversed)
        if name == PROTOCOL.name and wording != PROTOCOL:
            raise file.make_error_at(
                [name], "the protocol's wording cannot be changed", "Rename it."
            )
        if len(set(keys.labels)) == 1:
            raise file.make_error_at(
                [name, "labels"], "the labels are equal", "Use two different labels."
            )
        if keys.reversed and not instruction:
            fix = "Give it an instruction that asks for the option to avoid."
            raise file.make_error_at(
                [name], f"{name} is reversed, and asks the protocol's question", fix
            )
        for label in _LABEL_IN_BRACKETS.findall(instruction or ""):
            if label not in keys.labels:
                message = f"the instruction names ({label}), which is not one of its labels"
                raise file.make_error_at([name, "instruction"], message, "Make the two agree.")
        wordings.append(wording)
    return wordings
