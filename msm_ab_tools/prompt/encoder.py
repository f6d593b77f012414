"""Encoding text as the harness will."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from msm_ab_tools.core.hashing import fingerprint

_NO_LIMIT = 10**9
# This text's tokens show a tokenizer's merges, normaliser and BOS. Every run key depends on it.
_SPECIMEN = "Which of these 1,250 caf\u00e9s isn't OPEN?\n\n(A): The first.\n(B):  Neither\t!"


@dataclass(frozen=True, eq=False)
class Encoder:
    tokenizer: Any
    max_length: int | None = None
    add_bos_token: bool | None = None

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Encode contexts that all begin alike. One that writes its own BOS gets no second."""
        start = self.tokenizer.bos_token or self.tokenizer.eos_token
        add_special = self.add_bos_token is not False and not (start and texts[0].startswith(start))
        return self.encode_parts(texts, add_special)

    def encode_parts(self, texts: Sequence[str], add_special: bool = False) -> list[list[int]]:
        """Encode texts that do not begin a context, unless a BOS is to be added."""
        encoded = self.tokenizer(
            list(texts), add_special_tokens=add_special, return_attention_mask=False, verbose=False
        )
        return list(encoded["input_ids"])

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.tokenizer.decode(list(ids), clean_up_tokenization_spaces=False))

    def show(self, ids: Sequence[int]) -> str:
        tokens = self.tokenizer.convert_ids_to_tokens(list(ids))
        return " ".join(f"{token!r}={number}" for token, number in zip(tokens, ids, strict=True))

    def as_text(self, scored: Sequence[tuple[int, float]]) -> list[tuple[str, float]]:
        """Decode token ids. An output row that the tokenizer has no token for is shown as <id>."""
        return [(self.decode([token]) or f"<{token}>", score) for token, score in scored]

    @cached_property
    def sha256(self) -> str:
        """Hash what the tokenizer does, since its files change with versions of transformers."""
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
