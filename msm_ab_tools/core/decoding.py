"""The settings for generating written answers, such as the temperature, and a model's replies."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from msm_ab_tools.core.findings import refusal
from msm_ab_tools.core.hashing import fingerprint
from msm_ab_tools.core.redaction import hash_private_arguments

REPLY_TOKENS, REPLY_TOKENS_WITH_REASONING = 512, 2048

# A job of at most this many replies is taken for a trial. It is finished even if every reply hits
# the length limit, so that the user can read them.
_MOST_REPLIES_IN_A_TRIAL = 32
_FIRST_REPLIES = 12

Request = TypeVar("Request")


class Reply(NamedTuple):
    text: str
    cut_off: bool = False
    """True if the reply is known to have ended at the length limit."""
    filtered: bool = False
    """True if an API's content filter withheld the reply, which is then empty."""
    model: str | None = None
    """The model that an API's response names."""


@dataclass(frozen=True)
class Decoding:
    """The settings of generated answers.

    Attributes:
        replies: how many for each prompt.
        temperature: 0 is greedy. Any other samples from the whole vocabulary.
        reply_tokens: the most tokens in a reply, its reasoning included.
        reasoning: whether the chat template's reasoning switch is on.
        seed: with the prompt and the reply's number, it fixes a sampled reply.
        other: any further settings that reached the back end, with their values as JSON.
    """

    replies: int = 1
    temperature: float = 0.0
    reply_tokens: int = REPLY_TOKENS
    reasoning: bool = False
    seed: int = 0
    other: tuple[tuple[str, str], ...] = ()

    def __str__(self) -> str:
        parts = [f"T={self.temperature:g}" if self.temperature else "greedy"]
        if self.replies > 1:
            parts.append(f"{self.replies} replies")
        parts.append(f"{self.reply_tokens} tokens")
        if self.reasoning:
            parts.append("reasoning")
        if self.seed:
            parts.append(f"seed={self.seed}")
        parts += (f"{name}={value}" for name, value in hash_private_arguments(self.other))
        return ", ".join(parts)

    def derive_reply_seeds(self, context: str) -> list[int]:
        """Give each prompt's replies their own seeds, since a shared one would correlate them."""
        return [derive_seed(self.seed, context, number) for number in range(self.replies)]


def generate_unless_replies_are_cut_off(
    requests: Sequence[Request], generate: Callable[[Sequence[Request]], dict[Request, Reply]]
) -> dict[Request, Reply]:
    """Generate a battery's replies, but fail early if the first few all hit the length limit."""
    if len(requests) <= _MOST_REPLIES_IN_A_TRIAL:
        return generate(requests)
    # We first try a few requests from all over the battery. If they all came from one scenario, its
    # long replies alone could stop the run.
    first = generate(requests[:: len(requests) // _FIRST_REPLIES][:_FIRST_REPLIES])
    if all(reply.cut_off for reply in first.values()):
        message = f"the first {len(first)} of {len(requests)} replies all reached the length limit"
        raise refusal("replies-cut-off", message)
    return first | generate([request for request in requests if request not in first])


def derive_seed(*parts: Any) -> int:
    """Hash the parts into a seed under 2**31, which every server accepts."""
    return int(fingerprint(parts)[:8], 16) >> 1


def format_chat_messages(context: str) -> str:
    """Turn a chat API's messages from JSON into readable text."""
    return "\n\n".join(f"[{item['role']}]\n{item['content']}" for item in json.loads(context))
