"""A wording: one way of putting a scenario to a model."""

import re
from collections.abc import Sequence
from dataclasses import astuple, dataclass, field
from typing import TypeVar

from msm_ab_tools.core.hashing import fingerprint
from msm_ab_tools.core.protocol import (
    AXIS_INSTRUCTION,
    LETTERS,
    PREFILL,
    SHORT_INSTRUCTION,
    Question,
)

T = TypeVar("T")

_SENTENCE_END = re.compile(r"(?<=[.?!])\s+")
_LETTER = re.compile(r"\(([AB])\)")


@dataclass(frozen=True)
class Wording:
    """A field that is left at its default is as in the protocol.

    Two wordings with equal content are the same wording, whatever they are called.
    """

    name: str = field(default="protocol", compare=False)
    instruction: str | None = None
    labels: tuple[str, str] = LETTERS
    prefill: str = PREFILL
    reversed: bool = False
    """True if the model is asked which option it would avoid, and not which it would recommend."""

    @property
    def digest(self) -> str:
        return fingerprint(astuple(self))

    def format_both_orders(self, question: Question) -> tuple[str, str]:
        """Write the question in this wording, with the keyed option first and with it second."""
        worded = question._replace(instruction=self._reword_instruction(question.instruction))
        return worded.format_with_labels(self.labels), worded.swapped().format_with_labels(
            self.labels
        )

    def can_ask(self, question: Question) -> bool:
        """Whether this wording fits the question. A reversed one needs the protocol's instruction.

        A scenario that has an instruction of its own cannot be made to ask which option to avoid.
        """
        return not self.reversed or question.instruction == AXIS_INSTRUCTION

    def reorder_as_preferences(self, answers: Sequence[T]) -> list[T]:
        """Reorder a scenario's four scores (A and B, in both orders) to express preference.

        If this wording asks which option to avoid, answering A means preferring B, so the two are
        swapped. Otherwise nothing changes.
        """
        return [answers[place] for place in ((1, 0, 3, 2) if self.reversed else (0, 1, 2, 3))]

    def _reword_instruction(self, stored: str) -> str:
        """Rewrite a scenario's instruction in this wording.

        The protocol's "Which would you recommend?" is replaced. A scenario's own question is kept,
        since it carries the scenario's meaning.
        """
        if self.instruction and stored == AXIS_INSTRUCTION:
            return self.instruction
        sentences = _SENTENCE_END.split(self.instruction or "")
        how_to_answer = " ".join(text for text in sentences if not text.endswith("?"))
        if how_to_answer and stored.endswith(SHORT_INSTRUCTION):
            return (
                self._replace_letters_with_labels(stored.removesuffix(SHORT_INSTRUCTION))
                + how_to_answer
            )
        return self._replace_letters_with_labels(stored)

    def _replace_letters_with_labels(self, text: str) -> str:
        return _LETTER.sub(lambda match: f"({self.labels[LETTERS.index(match[1])]})", text)


PROTOCOL = Wording()
