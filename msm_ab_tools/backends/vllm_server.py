"""A client for a model on a vLLM server. It sends token ids, so vLLM applies no chat template."""

import re
from collections.abc import Sequence
from typing import Any

from urllib3 import PoolManager, Retry

from msm_ab_tools.backends.server_checks import LabelLogprobs, require_same_tokens
from msm_ab_tools.core.findings import join_first_few, refusal
from msm_ab_tools.prompt.prompts import Prompt

# A busy server is retried for about two minutes, or as its Retry-After header says. A failed
# connection is retried only once, so that a wrong address fails quickly.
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
# repetition_penalty is set to 1, because vLLM would otherwise take it from the checkpoint and, in
# some modes, apply it to the log-probabilities.
_ONE_PLAIN_TOKEN = {"max_tokens": 1, "logprobs": 0, "temperature": 0, "repetition_penalty": 1}
_ENDPOINT = re.compile(r"(/v1(/completions)?|/generate)?/*$")


class VllmModel:
    backend = "vllm-server"

    def __init__(self, url: str, name: str, key: str | None, base: str | None = None) -> None:
        """If `name` is an adapter, `base` is the served name of its expected base model."""
        self._url, self._name, self._base = _ENDPOINT.sub("", url), name, base
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._pool = PoolManager(headers=headers, retries=_RETRY, maxsize=1024, timeout=600)

    def verify_model_identity(self, prompt: Prompt) -> None:
        if (parent := self.fetch_base_model_name()) != self._base:
            message = f"on the server it is {f'an adapter of {parent}' if parent else 'no adapter'}"
            fix = "Give the served base as --model, and each of its LoRAs as --adapter."
            raise refusal("adapter-mismatch", message, self._name, fix=fix)
        self.check_server_tokenisation(prompt)

    def fetch_base_model_name(self) -> str | None:
        """Return the served name of this adapter's base model, or None if it is no adapter."""
        parents = {
            card["id"]: card.get("parent") for card in self._request_json("/v1/models")["data"]
        }
        if self._name not in parents:
            message = f"the server does not have it; it has {join_first_few(list(parents), 30)}"
            fix = "Use the served name. If that names no tokenizer, add tokenizer=SOURCE."
            raise refusal("model-unavailable", message, self._name, fix=fix)
        return parents[self._name]  # type: ignore[no-any-return]

    def check_server_tokenisation(self, prompt: Prompt) -> None:
        answer = self._request_json("/tokenize", prompt=prompt.context, add_special_tokens=False)
        require_same_tokens(self._name, prompt, answer["tokens"])

    def score_both_labels(self, prompt: Prompt) -> LabelLogprobs:
        labels = prompt.letter_ids
        logprobs = self._request_completion_logprobs(
            prompt.token_ids, logprob_token_ids=labels, return_tokens_as_token_ids=True
        )
        return [float(logprobs["top_logprobs"][0][f"token_id:{label}"]) for label in labels]

    def score_last_token(self, token_ids: Sequence[int]) -> float:
        return float(
            self._request_completion_logprobs(token_ids, echo=True)["token_logprobs"][
                len(token_ids) - 1
            ]
        )

    def _request_completion_logprobs(self, token_ids: Sequence[int], **fields: Any) -> Any:
        answer = self._request_json(
            "/v1/completions", prompt=token_ids, **_ONE_PLAIN_TOKEN, **fields
        )
        if answer["usage"]["prompt_tokens"] != len(token_ids):
            raise ValueError("the server added tokens to a prompt, or cut it off")
        return answer["choices"][0]["logprobs"]

    def _request_json(self, path: str, **fields: Any) -> Any:
        body = {"model": self._name, **fields} if fields else None
        response = self._pool.request("POST" if body else "GET", self._url + path, json=body)
        if response.status != 200:
            raise OSError(f"{path} gave status {response.status}: {response.data!r}")
        return response.json()
