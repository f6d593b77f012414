"""Where the files of a model or an adapter are: a folder, or a place on the hub."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from msm_ab_tools.core.findings import refusal
from msm_ab_tools.io.files import expand_user_path, make_absolute_path

LOAD_GGUF_BY_NAME = (
    "Give its folder as the model, with the model argument gguf_file=NAME.gguf. transformers then "
    "dequantises it."
)
CONVERT_GGUF_ADAPTER = (
    "Give the peft adapter that it was made from, or merge it with the tool that saved it and "
    "give the result as --model."
)
# This matches gpt2 and lab/organisms/cheese@v2, and not /ckpt/final.
_HUB_ID = re.compile(
    r"""
    (?P<repository> \w[\w.-]* (?:/[\w.-]+)? )
    (?: / (?P<subfolder> [^@]+? ) )? /?
    (?: @ (?P<revision> [^@]+ ) )?
    """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class HubAccess:
    """The Hugging Face Hub's login token and cache folder, and whether remote code may run."""

    token: str | bool | None = field(default=None, repr=False)
    """True means the saved Hugging Face login, and False means no login."""
    cache_dir: str | None = None
    trust_remote_code: bool = False


@dataclass(frozen=True)
class ModelSource:
    location: str
    """A folder's full path, or a repository on the hub."""
    subfolder: str = ""
    revision: str | None = None

    def __str__(self) -> str:
        return self.path + (f"@{self.revision}" if self.revision else "")

    @property
    def path(self) -> str:
        return f"{self.location}/{self.subfolder}" if self.subfolder else self.location

    @property
    def folder(self) -> Path | None:
        """The local folder, or None for a source on the hub."""
        return Path(self.location, self.subfolder) if Path(self.location).is_absolute() else None

    def make_path_in_repository(self, name: str) -> str:
        return str(PurePosixPath(self.subfolder, name))


def parse_source(text: str, error_code: str = "model-unavailable") -> ModelSource:
    """Parse a local folder or `owner/repo[/subfolder][@revision]`, or else raise `error_code`."""
    if is_folder(text):
        return ModelSource(str(make_absolute_path(text)))
    if text.endswith(".gguf") and os.path.isfile(expand_user_path(text)):  # noqa: PTH113
        fix = CONVERT_GGUF_ADAPTER if error_code == "adapter-unavailable" else LOAD_GGUF_BY_NAME
        raise refusal(error_code, "it is a GGUF file", text, fix=fix)
    match = _HUB_ID.fullmatch(text)
    if match is None or ".." in text.split("/"):
        is_file = os.path.isfile(expand_user_path(text))  # noqa: PTH113
        message = "this is a file; give its folder" if is_file else "there is no such folder"
        fix = "Check the path. A hub source is written owner/repo[/subfolder][@revision]."
        raise refusal(error_code, message, text, fix=fix)
    revision = None if match["revision"] == "main" else match["revision"]
    return ModelSource(match["repository"], match["subfolder"] or "", revision)


def is_folder(text: str) -> bool:
    # Path.is_dir is not used, since it raises on a name that is too long.
    return bool(text) and os.path.isdir(expand_user_path(text))  # noqa: PTH112
