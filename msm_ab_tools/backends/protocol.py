"""What a sweep and `score_model` need of a model."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from msm_ab_tools.core.decoding import Decoding, Reply
from msm_ab_tools.core.findings import Finding
from msm_ab_tools.prompt.prompts import Prompt
from msm_ab_tools.runs.storage.record import ModelInfo
from msm_ab_tools.runs.storage.samples import Likeliest

Advance = Callable[[int], object]
"""Is told how many more prompts or replies are done."""


class PromptScore(NamedTuple):
    """`logprobs` and `is_greedy` have one value for each of the prompt's two labels."""

    logprobs: list[float]
    is_greedy: list[bool]
    likeliest: Likeliest


class Backend(Protocol):
    def score(
        self, prompts: Sequence[Prompt], advance: Advance, plainly: bool = False
    ) -> dict[Prompt, PromptScore]:
        """`plainly` asks for one unaltered forward pass for each prompt."""

    def generate(
        self, prompts: Sequence[Prompt], decoding: Decoding, advance: Advance
    ) -> dict[Prompt, list[Reply]]: ...

    def forget_kept(self) -> None:
        """Drop the scores or replies that are kept against a kill, once they are stored."""

    def describe(self, info: ModelInfo, of_replies: bool) -> tuple[ModelInfo, list[Finding]]:
        """Complete `info` with what running the model has shown. Call it after the work."""
