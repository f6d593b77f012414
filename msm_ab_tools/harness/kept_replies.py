"""An API's replies, kept from their arrival until they are part of a stored result."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msm_ab_tools.core.decoding import Reply
from msm_ab_tools.core.findings import MsmAbError
from msm_ab_tools.core.hashing import fingerprint
from msm_ab_tools.io.files import encode_as_json, explain_write_errors, read_json, write_files

Request = tuple[Any, Mapping[str, Any]]
"""A prompt, and the settings of one reply to it."""


@dataclass(frozen=True)
class KeptReplies:
    """One file for each reply. The model and the request are only in the hash that names it."""

    output: Path
    model: object
    """Whatever tells this model from another, in a form that can be written as JSON."""

    @property
    def folder(self) -> Path:
        """It is hidden, so no reader of results looks into it."""
        return self.output / ".msmab" / "replies"

    def get(self, request: Request) -> Reply | None:
        # A reply whose file is missing or damaged is asked for again.
        with suppress(MsmAbError, TypeError):
            return Reply(**read_json(self._path(request)))
        return None

    def add(self, request: Request, reply: Reply) -> None:
        write_files({self._path(request): encode_as_json(reply._asdict())}, overwrite=True)

    def forget(self, requests: Iterable[Request]) -> None:
        with explain_write_errors(self.folder):
            for request in requests:
                self._path(request).unlink(missing_ok=True)

    def _path(self, request: Request) -> Path:
        return self.folder / fingerprint([self.model, request])
