"""Resuming a study at the reply length of its stored replies, unless the user sets a length."""

from collections.abc import Sequence
from dataclasses import replace

from msm_ab_tools.core.findings import Finding, finding
from msm_ab_tools.runs.storage.stored import StoredResult
from msm_ab_tools.study.settings import MsmabRunSettings

_FORMER_DEFAULT = 128


def keep_stored_reply_length(
    settings: MsmabRunSettings, stored: Sequence[StoredResult]
) -> list[Finding]:
    """Keep the old default of 128 reply tokens if a model's stored replies all have that limit.

    The limit is part of the run key, so changing it would generate every reply again, perhaps at a
    cost.
    """
    usual = settings.decoding
    # Replies with reasoning are left alone, since their default length is the same as in older
    # releases.
    if not usual or usual.reasoning or settings.config.reply_tokens:
        return []
    former = replace(usual, reply_tokens=_FORMER_DEFAULT)
    held = {(r.key.weights, replace(r.key.decoding, other=())) for r in stored if r.key.decoding}
    if any(decoding == former and (weights, usual) not in held for weights, decoding in held):
        settings.decoding = former
        message = f"replies stay at {_FORMER_DEFAULT} tokens, the length of those stored"
        return [finding("reply-length-kept", message)]
    return []
