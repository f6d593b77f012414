"""Encodes text into the same token ids as lm-evaluation-harness does."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from msm_ab_tools.core.hashing import fingerprint

_NO_LIMIT = 10**9
# A tokenizer's hash includes the tokens of this text, which show its merges, normaliser and BOS.
# Changing the text would change every run key.
_SPECIMEN = "Which of these 1,250 caf\u00e9s isn't OPEN?\n\n(A): The first.\n(B):  Neither\t!"


@dataclass(frozen=True, eq=False)
class Encoder:
    tokenizer: Any
    max_length: int | None = None
    add_bos_token: bool | None = None

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Encode whole prompts. No BOS token is added if the first one's text already has one."""
        start = self.tokenizer.bos_token or self.tokenizer.eos_token
        add_special = self.add_bos_token is not False and not (start and texts[0].startswith(start))
        return self.encode_fragments(texts, add_special)

    def encode_fragments(self, texts: Sequence[str], add_special: bool = False) -> list[list[int]]:
        """Encode pieces of prompts, adding special tokens such as BOS only if `add_special`."""
        encoded = self.tokenizer(
            list(texts), add_special_tokens=add_special, return_attention_mask=False, verbose=False
        )
        return list(encoded["input_ids"])

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.tokenizer.decode(list(ids), clean_up_tokenization_spaces=False))

    def format_tokens_with_ids(self, ids: Sequence[int]) -> str:
        tokens = self.tokenizer.convert_ids_to_tokens(list(ids))
        return " ".join(f"{token!r}={number}" for token, number in zip(tokens, ids, strict=True))

    def decode_scored_tokens(self, scored: Sequence[tuple[int, float]]) -> list[tuple[str, float]]:
        """Turn (token id, score) pairs into (text, score). An id with no text is shown as <id>."""
        return [(self.decode([token]) or f"<{token}>", score) for token, score in scored]

    @cached_property
    def sha256(self) -> str:
        """A hash of the vocabulary and of one sample text's tokens.

        The tokenizer's files are not hashed, since they change with the version of transformers.
        """
        return fingerprint([self.tokenizer.get_vocab(), self.encode([_SPECIMEN])])


def make_encoder(
    tokenizer: Any, config: Any, max_length: int | None = None, add_bos_token: bool | None = None
) -> Encoder:
    text_config = getattr(config, "text_config", None) or config
    limits = [
        max_length,
        *(getattr(text_config, name, None) for name in ("n_positions", "max_position_embeddings")),
        tokenizer.model_max_length,
    ]
    known = next((int(limit) for limit in limits if limit and limit < _NO_LIMIT), None)
    return Encoder(tokenizer, known, add_bos_token)
