"""The back end for a model behind a chat API, reached through the harness's client."""

from collections.abc import Sequence
from typing import NoReturn

from msm_ab_tools.backends.protocol import Advance
from msm_ab_tools.core.decoding import Decoding, Reply
from msm_ab_tools.core.findings import Finding, refusal
from msm_ab_tools.harness.api_asker import ApiAsker
from msm_ab_tools.harness.kept_replies import Request
from msm_ab_tools.harness.log import quiet_harness
from msm_ab_tools.harness.model_kind import ModelKind
from msm_ab_tools.harness.requests import reply_requests
from msm_ab_tools.prompt.prompts import Prompt
from msm_ab_tools.runs.storage.record import ModelInfo


class ChatApiBackend:
    def __init__(self, asker: ApiAsker) -> None:
        self._asker = asker
        self._last_requests: Sequence[Request] = ()

    def score(self, prompts: Sequence[Prompt], advance: Advance, plainly: bool = False) -> NoReturn:
        raise refusal("backend-cannot-score", f"{self._asker.lm.model} only writes text")

    def generate(
        self, prompts: Sequence[Prompt], decoding: Decoding, advance: Advance
    ) -> dict[Prompt, list[Reply]]:
        asked = {p: reply_requests(p.context, decoding, ModelKind.CHAT_API) for p in prompts}
        self._last_requests = [request for group in asked.values() for request in group]
        with quiet_harness():
            replies = iter(self._asker.ask(self._last_requests, advance))
        return {prompt: [next(replies) for _ in group] for prompt, group in asked.items()}

    def forget_replies(self) -> None:
        self._asker.forget(self._last_requests)

    def describe(self, info: ModelInfo, of_replies: bool) -> tuple[ModelInfo, list[Finding]]:
        return info, self._asker.findings
