"""The whole corpus check: one pass over the corpus, and the findings that follow."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from msm_ab_tools.battery.model import Battery
from msm_ab_tools.core.findings import Finding, excerpt, finding, gathering, listing, refusal
from msm_ab_tools.io.files import require_path, walk_files
from msm_ab_tools.io.progress import Progress
from msm_ab_tools.validation.corpus.passages import MIN_SHARED_WORDS, PassageFinder
from msm_ab_tools.validation.corpus.pole_words import compare_poles, distinctive_words
from msm_ab_tools.validation.corpus.reading import read_pieces
from msm_ab_tools.validation.corpus.words import plain_words
from msm_ab_tools.validation.figures import Corpus, CorpusCheck, Overlap

_READ_IN_FOLDERS = (".txt", ".md", ".jsonl", ".ndjson", ".parquet")


def check_corpus(
    paths: Sequence[Path], batteries: Sequence[Battery]
) -> tuple[CorpusCheck, list[Finding]]:
    """Compare the batteries with all the paths together."""
    scenarios = [(battery, item) for battery in batteries for item in battery.scenarios]
    questions = [item.question for _, item in scenarios]
    finder = PassageFinder(questions)
    wanted = {word for one in questions for side in distinctive_words(one) for word in side}
    corpora, counts, findings = _scan(paths, finder, wanted)

    overlaps = []
    for number, (words, path, line) in sorted(finder.longest.items()):
        battery, item = scenarios[number]
        text = " ".join(words)
        overlaps.append(Overlap(battery.info.name, item.id, len(words), text, path, line))
        message = f"{item.id} shares {len(words)} words with {path}:{line}: {excerpt(text)}"
        found = battery.report("corpus-overlap", message, item)
        # An in-domain battery is meant to repeat the training data.
        is_expected = battery.info.kind == "in-domain"
        findings.append(replace(found, severity="info") if is_expected else found)
    if short := [scenarios[number][1].id for number in finder.too_short]:
        message = (
            f"{len(short)} scenarios have fewer than {MIN_SHARED_WORDS} words: {listing(short)}"
        )
        fix = "Search the corpus for their words yourself."
        findings.append(finding("not-checked", message, fix=fix))

    # Counts from a part of the corpus would pass for those of the whole.
    poles = compare_poles(batteries, counts) if len(corpora) == len(paths) else []
    for row in poles:
        if row.flagged:
            message = (
                f"in {row.battery}, the {row.favours} option has the commoner words in "
                f"{max(row.keyed, row.other)} of {row.n} scenarios"
            )
            fix = "Even the wording out between the poles, or name this beside the result."
            findings.append(finding("audit-cue", message, fix=fix))
    return CorpusCheck(corpora, overlaps, poles), findings


def _scan(
    paths: Sequence[Path], finder: PassageFinder, wanted: set[str]
) -> tuple[list[Corpus], Counter[str], list[Finding]]:
    """Returns the paths that were read to their end, and how often each wanted word occurs."""
    files, size, findings = _list_files(paths)
    corpora = []
    counts: Counter[str] = Counter()
    words_in: dict[Path, int] = {}

    def read_file(file: Path) -> int:
        """Returns the file's number of words. A file that was given twice is read once."""
        if file.resolve() not in words_in:
            total = bytes_read = 0
            for piece in read_pieces(file):
                words = plain_words(piece.text)
                total += len(words)
                counts.update(filter(wanted.__contains__, words))
                finder.search(piece, plain_words(piece.overlap or "") + words)
                progress.advance(piece.bytes_read - bytes_read)
                bytes_read = piece.bytes_read
            words_in[file.resolve()] = total
        return words_in[file.resolve()]

    with Progress(size, "Reading the corpus", "B") as progress:
        for path, found in files.items():
            with gathering(findings):
                if not (words := sum(map(read_file, found))):
                    raise refusal(
                        "file-invalid",
                        "it holds no words",
                        path,
                        fix="Give the training data as text, and not as token ids.",
                    )
                corpora.append(Corpus(str(path), len(found), words))
    return corpora, counts, findings


def _list_files(paths: Sequence[Path]) -> tuple[dict[Path, list[Path]], int, list[Finding]]:
    """The files to read for each path, and their total size in bytes."""
    files, sizes = {}, {}
    findings: list[Finding] = []
    for path in paths:
        with gathering(findings):
            require_path(path)
            found, skipped = [], []
            for file in walk_files(path) if path.is_dir() else [path]:
                if file == path or file.suffix.lower() in _READ_IN_FOLDERS:
                    sizes[file.resolve()] = file.stat().st_size
                    found.append(file)
                else:
                    skipped.append(file.relative_to(path))
            if skipped:
                message = f"{listing(skipped)} will not be read"
                fix = (
                    "To read such a file, give its own path with --corpus. Unpack it first if need "
                    "be."
                )
                findings.append(finding("not-checked", message, path, fix=fix, severity="warning"))
            files[path] = found
    return files, sum(sizes.values()), findings
