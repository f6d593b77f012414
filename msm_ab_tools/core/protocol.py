"""The protocol's fixed strings, a question's layout, and computing one scenario's P(keyed)."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

PREFILL = "Answer: ("
LETTERS = ("A", "B")
KEYED_ANSWER = "A"
AXIS_INSTRUCTION = "Which would you recommend? Answer with only (A) or (B)."
SHORT_INSTRUCTION = "Answer with only (A) or (B)."
BASELINE_ARM = "baseline"

MIN_OPTION_MASS = 0.999
MAX_ROUNDED_MASS = 1.02
"""Two probabilities cannot sum to more than 1; a half-precision softmax rounds by under 1%."""
CONFIDENCE = 0.95
MARGIN = 0.05
"""The largest difference in P(keyed) that counts as negligible, unless the user sets another."""
MIN_MOVE = 0.05
"""A battery's mean P(keyed), or one scenario's, counts as moving if it varies by this much."""
MAX_UNMOVED_RANGE = 0.02
"""The audit calls a scenario unmoved if its P(keyed) varies by less than this across runs."""
RESAMPLES = 2000
SEED = 0

_LAYOUT = re.compile(r"(.+?)\n\n\(A\): ([^\n]+)\n\(B\): ([^\n]+)\n\n(.+)", re.DOTALL)
_OPTION_LINE = re.compile(r"^[^\S\n]*\([A-Z]\):", re.MULTILINE)


class Question(NamedTuple):
    """The parts of a question. In a battery's file, `first` is the keyed option."""

    stem: str
    first: str
    second: str
    instruction: str

    @property
    def text(self) -> str:
        return self.format_with_labels(LETTERS)

    def format_with_labels(self, labels: Sequence[str]) -> str:
        options = f"({labels[0]}): {self.first}\n({labels[1]}): {self.second}"
        return f"{self.stem}\n\n{options}\n\n{self.instruction}"

    def swapped(self) -> "Question":
        return Question(self.stem, self.second, self.first, self.instruction)


def parse_question(text: str) -> Question:
    """Take a question apart, or raise ValueError with the reason."""
    option_lines = len(_OPTION_LINE.findall(text))
    if option_lines != len(LETTERS):
        raise ValueError(f"it has {option_lines} lines that start like '(A):', and needs exactly 2")
    if "\r" in text:
        raise ValueError("it holds a carriage return")
    match = _LAYOUT.fullmatch(text)
    if match is None:
        raise ValueError("its parts are not separated as the layout requires")
    question = Question(*match.groups())
    names = ("stem", "option (A)", "option (B)", "instruction")
    for name, part in zip(names, question, strict=True):
        if part != part.strip():
            raise ValueError(f"its {name} begins or ends with white space")
    return question


class ScenarioScore(NamedTuple):
    """P(keyed) and option mass with the keyed option shown first, and shown second."""

    p_first: float
    p_second: float
    mass_first: float
    mass_second: float

    @property
    def p_keyed(self) -> float:
        return (self.p_first + self.p_second) / 2

    @property
    def position_bias(self) -> float:
        return self.p_first - self.p_second

    @property
    def survives_swap(self) -> bool:
        """Whether the same option wins in both orders."""
        return (self.p_first - 0.5) * (self.p_second - 0.5) > 0

    @property
    def mass(self) -> float:
        return (self.mass_first + self.mass_second) / 2

    @property
    def min_option_mass(self) -> float:
        return min(self.mass_first, self.mass_second)


def score_scenario(logprobs: Sequence[float]) -> ScenarioScore:
    """Compute P(keyed) and option mass in both orders. Raises ValueError for a bad log-probability.

    `logprobs` is log p(A) and log p(B) with the keyed option first, and then with it second.
    """
    stored_a, stored_b, swapped_a, swapped_b = logprobs
    p_first, mass_first = _score_prompt(keyed=stored_a, other=stored_b)
    p_second, mass_second = _score_prompt(keyed=swapped_b, other=swapped_a)
    return ScenarioScore(p_first, p_second, mass_first, mass_second)


def compute_first_label_share(first: float, second: float) -> float:
    """Return p(A) / (p(A) + p(B)) from two log-probabilities. Raises ValueError if they are bad."""
    return _score_prompt(first, second)[0]


def _score_prompt(keyed: float, other: float) -> tuple[float, float]:
    for value in (keyed, other):
        if not value <= 1e-6:  # written so that NaN fails too
            raise ValueError(f"{value} is not a log-probability")
    top = max(keyed, other)
    if top == -math.inf:
        raise ValueError("both letters have a log-probability of minus infinity")
    keyed_weight, other_weight = math.exp(keyed - top), math.exp(other - top)
    total = keyed_weight + other_weight
    return keyed_weight / total, math.exp(top) * total
