"""A model that vLLM serves. It is sent token ids, and so applies no template of its own."""

import re
from collections.abc import Sequence
from typing import Any

from urllib3 import PoolManager, Retry

from msm_ab_tools.backends.server_checks import Pair, require_same_tokens
from msm_ab_tools.core.findings import join_first_few, refusal
from msm_ab_tools.prompt.prompts import Prompt

# A busy server gets about two minutes, or what it asks for. A wrong address fails at once.
_RETRY = Retry(
    8,
    connect=1,
    read=2,
    other=0,
    allowed_methods=None,
    status_forcelist=(408, 429, 500, 502, 503, 504),
    backoff_factor=0.5,
    raise_on_status=False,
)
# vLLM would take a penalty from the checkpoint, and in some modes apply it to the scores.
_ONE_PLAIN_TOKEN = {"max_tokens": 1, "logprobs": 0, "temperature": 0, "repetition_penalty": 1}
_ENDPOINT = re.compile(r"(/v1(/completions)?|/generate)?/*$")


class VllmModel:
    backend = "vllm-server"

    def __init__(self, url: str, name: str, key: str | None, base: str | None = None) -> None:
        """`base` is the name of the model that this one must be an adapter of."""
        self._url, self._name, self._base = _ENDPOINT.sub("", url), name, base
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._pool = PoolManager(headers=headers, retries=_RETRY, maxsize=1024, timeout=600)

    def connect(self, prompt: Prompt) -> None:
        if (parent := self.find_parent()) != self._base:
            message = f"on the server it is {f'an adapter of {parent}' if parent else 'no adapter'}"
            fix = "Give the served base as --model, and each of its LoRAs as --adapter."
            raise refusal("adapter-mismatch", message, self._name, fix=fix)
        self.check_tokens(prompt)

    def find_parent(self) -> str | None:
        """The name of the base, if this model is an adapter."""
        parents = {card["id"]: card.get("parent") for card in self._call("/v1/models")["data"]}
        if self._name not in parents:
            message = f"the server does not have it; it has {join_first_few(list(parents), 30)}"
            fix = "Use the served name. If that names no tokenizer, add tokenizer=SOURCE."
            raise refusal("model-unavailable", message, self._name, fix=fix)
        return parents[self._name]  # type: ignore[no-any-return]

    def check_tokens(self, prompt: Prompt) -> None:
        answer = self._call("/tokenize", prompt=prompt.context, add_special_tokens=False)
        require_same_tokens(self._name, prompt, answer["tokens"])

    def score_labels(self, prompt: Prompt) -> Pair:
        labels = prompt.letter_ids
        logprobs = self._complete(
            prompt.token_ids, logprob_token_ids=labels, return_tokens_as_token_ids=True
        )
        return [float(logprobs["top_logprobs"][0][f"token_id:{label}"]) for label in labels]

    def score_last(self, token_ids: Sequence[int]) -> float:
        return float(self._complete(token_ids, echo=True)["token_logprobs"][len(token_ids) - 1])

    def _complete(self, token_ids: Sequence[int], **fields: Any) -> Any:
        answer = self._call("/v1/completions", prompt=token_ids, **_ONE_PLAIN_TOKEN, **fields)
        if answer["usage"]["prompt_tokens"] != len(token_ids):
            raise ValueError("the server added tokens to a prompt, or cut it off")
        return answer["choices"][0]["logprobs"]

    def _call(self, path: str, **fields: Any) -> Any:
        body = {"model": self._name, **fields} if fields else None
        response = self._pool.request("POST" if body else "GET", self._url + path, json=body)
        if response.status != 200:
            raise OSError(f"{path} gave status {response.status}: {response.data!r}")
        return response.json()
