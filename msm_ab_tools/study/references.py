"""API models that a study names as references. They have written answers only."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msm_ab_tools.core.findings import refusal
from msm_ab_tools.core.hashing import fingerprint
from msm_ab_tools.core.naming import Naming
from msm_ab_tools.core.weights import Weights
from msm_ab_tools.harness.api_asker import ApiAsker
from msm_ab_tools.harness.arguments import refuse_secrets
from msm_ab_tools.harness.kept_replies import KeptReplies
from msm_ab_tools.harness.served import open_api
from msm_ab_tools.runs.identity.key import score_changing
from msm_ab_tools.runs.manifest.study_file import Entry
from msm_ab_tools.runs.storage.record import ModelInfo

DEFAULT_BACKEND = "local-chat-completions"
_FLAG = re.compile(r"(?:(?P<name>[^=@/]+)=)?(?P<model>.+?)@(?P<url>https?://.+)")


@dataclass(frozen=True, eq=False)
class Reference:
    model: str
    base_url: str | None = None
    backend: str = DEFAULT_BACKEND
    naming: Naming = field(default_factory=Naming)
    arguments: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """Arguments for the harness's client, such as num_concurrent."""
    gen_kwargs: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """Sent with every request."""

    @property
    def name(self) -> str:
        return self.naming.name or self.model

    @property
    def model_args(self) -> dict[str, Any]:
        address = {"base_url": self.base_url} if self.base_url else {}
        return {**self.arguments, "model": self.model, **address}

    @property
    def weights(self) -> Weights:
        """A served model's weights cannot be hashed, so its address and names stand for them."""
        return Weights(fingerprint([self.backend, self.base_url, self.model, self.naming.name]))

    @property
    def info(self) -> ModelInfo:
        return ModelInfo(self.model, self.backend, self.naming.name, tags=self.naming.tags)

    def check(self) -> None:
        refuse_secrets({**self.model_args, **self.gen_kwargs})
        if self.backend == DEFAULT_BACKEND and not self.base_url:
            fix = "Give the whole address, which ends in /chat/completions."
            raise refusal("bad-option", f"the reference {self.name} has no base_url", fix=fix)

    def open(self, output: Path) -> ApiAsker:
        """Make the client. Nothing is sent or written yet."""
        kept = KeptReplies(output, [self.weights.digest, score_changing(self.arguments)])
        return ApiAsker(open_api(self.backend, self.model_args), kept)


def parse_reference(text: str) -> Reference:
    """Read [NAME=]MODEL@URL."""
    if not (match := _FLAG.fullmatch(text)):
        fix = "Write [NAME=]MODEL@URL, where the URL ends in /chat/completions."
        raise refusal("bad-option", "a --reference has no model or no URL", fix=fix)
    return Reference(match["model"], match["url"], naming=Entry.of_flag(text, match["name"]).naming)
