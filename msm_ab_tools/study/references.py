"""API models that a study names as references. They have written answers only."""

from pathlib import Path
from typing import Any

from msm_ab_tools.core.findings import refusal
from msm_ab_tools.core.hashing import fingerprint
from msm_ab_tools.core.study_config import ReferenceKeys
from msm_ab_tools.core.weights import Weights
from msm_ab_tools.harness.api_backend import ApiBackend
from msm_ab_tools.harness.arguments import refuse_secrets
from msm_ab_tools.harness.kept_replies import ApiReplyCache
from msm_ab_tools.harness.served import create_chat_api_client
from msm_ab_tools.runs.identity.key import select_score_affecting_arguments
from msm_ab_tools.runs.study_file import StudyFileEntry

DEFAULT_BACKEND = "local-chat-completions"


class ApiReferenceModel:
    def __init__(
        self, entry: StudyFileEntry, keys: ReferenceKeys, arguments: dict[str, Any]
    ) -> None:
        """`arguments`, such as num_concurrent, are passed to the harness's API client."""
        self.entry, self.gen_kwargs, self._arguments = entry, keys.gen_kwargs, arguments
        self.name, self.backend = entry.name or keys.model, keys.backend or DEFAULT_BACKEND
        self.model_args = arguments | keys.model_dump(
            include={"model", "base_url"}, exclude_none=True
        )
        # An API model's weights cannot be hashed, so its address and names are hashed instead.
        self.weights = Weights(fingerprint([self.backend, keys.base_url, keys.model, entry.name]))
        refuse_secrets(self.model_args | self.gen_kwargs)
        if self.backend == DEFAULT_BACKEND and not keys.base_url:
            fix = "Give the whole address, which ends in /chat/completions."
            raise refusal("bad-option", f"the reference {self.name} has no base_url", fix=fix)

    def create_api_backend(self, output: Path) -> ApiBackend:
        """Make the chat API's client and reply cache. No request is sent, and no file written."""
        kept = ApiReplyCache(
            output, [self.weights.digest, select_score_affecting_arguments(self._arguments)]
        )
        return ApiBackend(create_chat_api_client(self.backend, self.model_args), kept)
