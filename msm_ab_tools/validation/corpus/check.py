"""Running `--corpus`: one pass over the training text, to find what it shares with batteries."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from msm_ab_tools.battery.model import Battery
from msm_ab_tools.core.findings import (
    Finding,
    collect_errors,
    excerpt,
    finding,
    join_first_few,
    refusal,
)
from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.io.files import require_path, walk_files
from msm_ab_tools.io.progress import Progress
from msm_ab_tools.validation.corpus.passages import MIN_SHARED_WORDS, PassageFinder
from msm_ab_tools.validation.corpus.pole_words import (
    compare_pole_word_frequencies,
    find_words_unique_to_each_option,
)
from msm_ab_tools.validation.corpus.reading import read_corpus_chunks
from msm_ab_tools.validation.corpus.words import split_into_plain_words
from msm_ab_tools.validation.figures import CorpusCheck, CorpusOverlap, CorpusSize

_READ_IN_FOLDERS = (".txt", ".md", ".jsonl", ".ndjson", ".parquet")


def check_corpus(
    paths: Sequence[Path], batteries: Sequence[Battery]
) -> tuple[CorpusCheck, list[Finding]]:
    """Compare the batteries with the training text in all the paths, taken as one corpus."""
    scenarios = [(battery, item) for battery in batteries for item in battery.scenarios]
    questions = [item.question for _, item in scenarios]
    finder = PassageFinder(questions)
    wanted = {
        word for one in questions for side in find_words_unique_to_each_option(one) for word in side
    }
    corpora, counts, findings = _scan_corpus(paths, finder, wanted)

    overlaps = []
    for number, (words, path, line) in sorted(finder.longest.items()):
        battery, item = scenarios[number]
        text = " ".join(words)
        overlaps.append(CorpusOverlap(battery.info.name, item.id, len(words), text, path, line))
        message = f"{item.id} shares {len(words)} words with {path}:{line}: {excerpt(text)}"
        found = battery.make_finding("corpus-overlap", message, item)
        # An in-domain battery is meant to repeat the training data.
        is_expected = battery.info.kind == "in-domain"
        findings.append(replace(found, severity="info") if is_expected else found)
    if short := [scenarios[number][1].id for number in finder.too_short]:
        message = (
            f"{len(short)} scenarios have fewer than {MIN_SHARED_WORDS} words: "
            f"{join_first_few(short)}"
        )
        fix = "Search the corpus for their words yourself."
        findings.append(finding("not-checked", message, fix=fix))

    # The poles are compared only if every path was read, since partial word counts would mislead.
    poles = compare_pole_word_frequencies(batteries, counts) if len(corpora) == len(paths) else []
    for row in poles:
        if row.flagged:
            message = (
                f"in {row.battery}, the {row.favours} option has the commoner words in "
                f"{max(row.keyed, row.other)} of {row.n} scenarios"
            )
            fix = "Even the wording out between the poles, or name this beside the result."
            findings.append(finding("audit-cue", message, fix=fix))
    return CorpusCheck(corpora, overlaps, poles), findings


def _scan_corpus(
    paths: Sequence[Path], finder: PassageFinder, wanted: set[str]
) -> tuple[list[CorpusSize], Counter[str], list[Finding]]:
    """Read the corpus once, passing its text to `finder` and counting the `wanted` words.

    Returns the sizes of the paths that were read to their end, the counts, and any findings.
    """
    corpora = []
    counts: Counter[str] = Counter()
    findings: list[Finding] = []

    @cache  # A file that was given twice is read once.
    def scan_file(file: Path) -> int:
        """Search one corpus file and count its wanted words. Returns its total number of words."""
        total = bytes_read = 0
        for piece in read_corpus_chunks(file):
            words = split_into_plain_words(piece.text)
            total += len(words)
            counts.update(filter(wanted.__contains__, words))
            finder.search(piece, split_into_plain_words(piece.overlap or "") + words)
            progress.advance(piece.bytes_read - bytes_read)
            bytes_read = piece.bytes_read
        return total

    for path in paths:
        with collect_errors(findings):
            files = _list_corpus_files(path, findings)
            size = sum(file.stat().st_size for file in files)
            with Progress(size, "Reading the corpus", "B") as progress:
                words = sum(map(scan_file, files))
            if not words:
                fix = "Give the training data as text, and not as token ids."
                raise refusal("file-invalid", "it holds no words", path, fix=fix)
            corpora.append(CorpusSize(str(path), len(files), words))
    return corpora, counts, findings


def _list_corpus_files(path: Path, findings: list[Finding]) -> list[Path]:
    """List the corpus files at a path. Files of unsupported types in a folder get a warning."""
    require_path(path)
    if not path.is_dir():
        return [path]
    is_read = group_by(walk_files(path), lambda file: file.suffix.lower() in _READ_IN_FOLDERS)
    if skipped := is_read.get(False):
        message = f"{join_first_few(skipped)} will not be read"
        fix = "To read such a file, give its own path with --corpus. Unpack it first if need be."
        findings.append(finding("not-checked", message, path, fix=fix, severity="warning"))
    return is_read.get(True, [])
