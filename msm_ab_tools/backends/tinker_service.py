"""A client for a model on Tinker, or on a server such as SkyRL that implements Tinker's API."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from msm_ab_tools.backends.server_checks import LabelLogprobs
from msm_ab_tools.core.findings import refusal
from msm_ab_tools.prompt.prompts import Prompt

try:
    import tinker
except ModuleNotFoundError as error:
    fix = 'In a clone of msm-ab, run `pip install ".[tinker]"`.'
    raise refusal("api-failed", "the Tinker SDK is not installed", fix=fix) from error

# All models share one Tinker client, which reads its URL and API key from the environment.
_service = cache(tinker.ServiceClient)
_NOT_ASKED = -1


@dataclass
class TinkerModel:
    backend = "tinker"

    base: str | None
    path: str | None = None
    """The tinker:// path of an adapter's sampler weights, or None for a base model."""

    @cached_property
    def _client(self) -> Any:
        base = None if self.path else self.base
        try:
            return _service().create_sampling_client(self.path, base).result()
        except (tinker.NotFoundError, tinker.BadRequestError) as error:
            fix = (
                "Check the name: only /sampler_weights/ can be scored. A checkpoint expires, by "
                "default after seven days. Leave it out, or if it is scored, give --model too."
            )
            message = f"the service does not have it ({error.message})"
            raise refusal("model-unavailable", message, self.path or base, fix=fix) from None

    def fetch_base_model_name(self) -> str:
        return str(self._client.get_base_model())

    def verify_model_identity(self, prompt: Prompt) -> None:
        """Check the base model's name. The tokenizer cannot be checked: Tinker hides it."""
        if (base := self.fetch_base_model_name()) != self.base:
            fix = "Give that base as --model. In a study file, list each adapter's models."
            message = f"its base is {base}, not {self.base}"
            raise refusal("adapter-mismatch", message, self.path, fix=fix)

    def score_both_labels(self, prompt: Prompt) -> LabelLogprobs:
        # Tinker scores candidate tokens only at positions inside the input. So a dummy token is
        # appended to the prompt, and the two labels are given as the candidates for its position.
        tokens = tinker.ModelInput.from_ints([*prompt.token_ids, prompt.letter_ids[0]])
        rows = len(prompt.token_ids)
        cells = [_NOT_ASKED] * 2 * (rows - 1) + list(prompt.letter_ids)
        answer = self._client.sample(
            tokens,
            num_samples=1,
            sampling_params=tinker.SamplingParams(max_tokens=1),
            target_prompt_logprobs=tinker.TensorData(cells, "int64", [rows, 2]),
        )
        return list(answer.result().target_prompt_logprobs.data[-2:])

    def score_last_token(self, token_ids: Sequence[int]) -> float:
        # The last log-probability is read at index -1, because servers differ in the list's length:
        # Tinker puts None for the first token, and SkyRL leaves that entry out.
        tokens = tinker.ModelInput.from_ints(list(token_ids))
        return float(self._client.compute_logprobs(tokens).result()[-1])
