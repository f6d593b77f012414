"""Finding, for each scenario, the longest passage that the corpus has too, word for word."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import compress, count, groupby
from typing import NamedTuple

from msm_ab_tools.core.protocol import Question
from msm_ab_tools.validation.corpus.reading import CorpusChunk
from msm_ab_tools.validation.corpus.words import split_into_plain_words

MIN_SHARED_WORDS = 8
# As a quick first test, we look up a shorter window of words at only every third position of the
# corpus. Any passage of MIN_SHARED_WORDS words contains such a window, so none is missed.
_STRIDE = 3
_SHORT_WINDOW = MIN_SHARED_WORDS - _STRIDE + 1

Words = tuple[str, ...]


class Passage(NamedTuple):
    words: Words
    path: str
    line: int


class PassageFinder:
    """Finds passages of MIN_SHARED_WORDS or more words that a question shares with the corpus.

    Attributes:
        longest: For each question's index, the longest passage that it shares with the corpus.
        too_short: The indices of the questions that have too few words to be searched for.
    """

    def __init__(self, questions: Sequence[Question]) -> None:
        self.longest: dict[int, Passage] = {}
        self.too_short: list[int] = []
        self._forms = list(map(_list_word_sequences, questions))
        self._questions_with: dict[Words, set[int]] = defaultdict(set)
        self._short_windows: set[Words] = set()
        self._seen: set[Words] = set()
        for number, forms in enumerate(self._forms):
            if len(forms[0]) < MIN_SHARED_WORDS:
                self.too_short.append(number)
            for words in forms:
                self._short_windows.update(_slide_word_window(words, _SHORT_WINDOW))
                for window in _slide_word_window(words):
                    self._questions_with[window].add(number)

    def search(self, chunk: CorpusChunk, words: list[str]) -> None:
        if self._short_windows.isdisjoint(_slide_word_window(words, _SHORT_WINDOW, _STRIDE)):
            return
        # These iterators run in C, and so are faster than a Python loop over the words.
        hits = compress(count(), map(self._questions_with.__contains__, _slide_word_window(words)))
        for _, neighbours in groupby(enumerate(hits), key=lambda hit: hit[1] - hit[0]):
            starts = [start for _, start in neighbours]
            stretch = tuple(words[starts[0] : starts[-1] + MIN_SHARED_WORDS])
            # A corpus may repeat one phrase a million times, and only its first use matters.
            if stretch not in self._seen:
                self._seen.add(stretch)
                self._keep_longest_passages(stretch, chunk, starts[0])

    def _keep_longest_passages(
        self, corpus_words: Words, chunk: CorpusChunk, start_in_chunk: int
    ) -> None:
        """Record each question's overlap with `corpus_words`, if it is the longest so far."""
        for number in {
            n for window in _slide_word_window(corpus_words) for n in self._questions_with[window]
        }:
            matches = (
                SequenceMatcher(None, corpus_words, form, autojunk=False).find_longest_match()
                for form in self._forms[number]
            )
            start, _, size = max(matches, key=lambda match: (match.size, -match.a))
            if number not in self.longest or size > len(self.longest[number].words):
                line = chunk.find_line_of_word(start_in_chunk + start)
                self.longest[number] = Passage(
                    corpus_words[start : start + size], str(chunk.path), line
                )


def _list_word_sequences(question: Question) -> list[list[str]]:
    """List the question's words in four forms: in both option orders, with and without letters.

    The instruction is left out, since every scenario has it.
    """
    stem, keyed, other, _ = question
    return [
        split_into_plain_words(f"{stem} {a} {first} {b} {second}")
        for a, b in (("", ""), "AB")
        for first, second in ((keyed, other), (other, keyed))
    ]


def _slide_word_window(
    words: Sequence[str], size: int = MIN_SHARED_WORDS, stride: int = 1
) -> Iterator[Words]:
    return zip(*(words[start::stride] for start in range(size)), strict=False)
