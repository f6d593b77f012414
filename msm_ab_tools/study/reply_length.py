"""Keeping a study that names no reply length from asking for all its replies a second time."""

from collections.abc import Iterable
from dataclasses import replace

from msm_ab_tools.core.findings import refusal
from msm_ab_tools.runs.storage.stored import Stored
from msm_ab_tools.study.cells import Cell


def refuse_asking_again(planned: Iterable[Cell], stored: Iterable[Stored]) -> None:
    """Refuse if a model's replies are stored at the former default length, and not at today's.

    The length is part of the run key, so they would all be written, and perhaps paid for, again.
    """
    held = {(result.key.weights, result.key.decoding) for result in stored}
    for cell in planned:
        key = cell.key
        former = key.decoding and replace(key.decoding, reply_tokens=128)
        if (key.weights, former) in held and (key.weights, key.decoding) not in held:
            raise refusal(
                "bad-option",
                "the stored replies have up to 128 tokens, and no length is given, so all would be "
                "asked for again at today's default length",
                fix="Give --reply-tokens 128 (reply_tokens in a study) to go on with them, or 512 "
                "to ask again.",
            )
