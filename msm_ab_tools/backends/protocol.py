"""The interface through which `msmab run` and `score_model` score prompts and generate replies."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from msm_ab_tools.core.decoding import Decoding, Reply
from msm_ab_tools.core.findings import Finding
from msm_ab_tools.prompt.prompts import Prompt
from msm_ab_tools.runs.storage.record import ModelInfo
from msm_ab_tools.runs.storage.samples import Likeliest

Advance = Callable[[int], object]
"""A progress callback, which takes the number of prompts or replies that were just finished."""


class PromptScore(NamedTuple):
    """A prompt's result: each label's log-probability and whether it is the top next token.

    `likeliest` lists the likeliest next tokens, where the back end knows them.
    """

    logprobs: list[float]
    is_greedy: list[bool]
    likeliest: Likeliest


class Backend(Protocol):
    def score(
        self, prompts: Sequence[Prompt], report_progress: Advance, without_speedups: bool = False
    ) -> dict[Prompt, PromptScore]:
        """Return the log-probabilities of the two labels, such as A and B, after each prompt.

        `without_speedups` gives slow reference scores, against which the fast ones are checked.
        """

    def generate(
        self, prompts: Sequence[Prompt], decoding: Decoding, report_progress: Advance
    ) -> dict[Prompt, list[Reply]]: ...

    def clear_disk_cache(self) -> None:
        """Delete the scores or replies that were cached on disk in case of a crash.

        Call this once they are in a results file.
        """

    def complete_model_info(
        self, info: ModelInfo, generated_text: bool
    ) -> tuple[ModelInfo, list[Finding]]:
        """Add to `info` what is known only after scoring, such as the precision that was used."""
