"""Caches an API's replies on disk until they are in a results file, so that a crash loses none."""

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
class ApiReplyCache:
    """Saves each reply in its own file, named by a hash of the model and the request.

    Neither the model's arguments nor the request are written in readable form.
    """

    output: Path
    model: object
    """Any JSON-serialisable value that identifies the model."""

    @property
    def folder(self) -> Path:
        """The cache's folder, which is hidden so that the search for results files skips it."""
        return self.output / ".msmab" / "replies"

    def read_reply(self, request: Request) -> Reply | None:
        # A reply whose file is missing or damaged is asked for again.
        with suppress(MsmAbError, TypeError):
            return Reply(**read_json(self._get_reply_path(request)))
        return None

    def save_reply(self, request: Request, reply: Reply) -> None:
        write_files(
            {self._get_reply_path(request): encode_as_json(reply._asdict())}, overwrite=True
        )

    def delete_replies(self, requests: Iterable[Request]) -> None:
        with explain_write_errors(self.folder):
            for request in requests:
                self._get_reply_path(request).unlink(missing_ok=True)

    def _get_reply_path(self, request: Request) -> Path:
        return self.folder / fingerprint([self.model, request])
