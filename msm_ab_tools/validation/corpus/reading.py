"""Reading a corpus piece by piece, so that memory does not depend on its size."""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from msm_ab_tools.battery.nested_text import parse_list_or_object_in_text
from msm_ab_tools.core.findings import refusal
from msm_ab_tools.io.files import open_parquet, parse_json
from msm_ab_tools.validation.corpus.words import split_into_plain_words

MAX_ROW_CHARACTERS = 16_000_000
BLOCK_CHARACTERS = 1 << 16
OVERLAP_CHARACTERS = 2_000
"""A block of a text file repeats this much of the one before, so that no passage is cut."""

_JSON_LINES = (".jsonl", ".ndjson", ".json")
# In a chat message, these keys give the speaker or the content's type, so their values are skipped.
_LABELS = {"role", "from", "type"}
_PARQUET_ROWS_AT_ONCE = 128


class CorpusChunk(NamedTuple):
    """A row of a data file, or a block of a text file."""

    path: Path
    line: int
    """The line on which the piece starts, or the row's number in a Parquet file."""
    text: str
    bytes_read: int
    """How much of the file has been read so far."""
    overlap: str | None = None
    """The end of the previous block, which comes before `text`. A row has none."""

    def find_line_of_word(self, position: int) -> int:
        if self.overlap is None:
            return self.line
        lines = (self.overlap + self.text).split("\n")
        totals = accumulate(len(split_into_plain_words(line)) for line in lines)
        return self.line + sum(total <= position for total in totals)


def read_corpus_chunks(path: Path) -> Iterator[CorpusChunk]:
    if not path.is_file():
        raise refusal("file-unreadable", "this is not a regular file", path)
    if path.suffix.lower() == ".parquet":
        yield from _read_parquet_rows(path)
        return
    # Bytes that are not UTF-8 are let through, so that `_require_utf8_text` can name their line.
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        yield from (_read_json_rows if path.suffix.lower() in _JSON_LINES else _read_text_blocks)(
            file, path
        )


def _read_text_blocks(file: TextIO, path: Path) -> Iterator[CorpusChunk]:
    line, overlap = 1, ""
    # Each block runs on to the end of its last line, so that no word is cut.
    while block := file.read(BLOCK_CHARACTERS) + file.readline(MAX_ROW_CHARACTERS):
        text = overlap + block
        _require_utf8_text(text, path, line)
        yield CorpusChunk(path, line, block, file.buffer.tell(), overlap)
        line += text.count("\n", 0, -OVERLAP_CHARACTERS)
        overlap = text[-OVERLAP_CHARACTERS:]


def _read_json_rows(file: TextIO, path: Path) -> Iterator[CorpusChunk]:
    lines = iter(partial(file.readline, MAX_ROW_CHARACTERS + 1), "")
    for number, line in enumerate(lines, start=1):
        _require_utf8_text(line, path, number)
        # Each of several files that were joined may have brought its BOM.
        if not (line := line.lstrip("\ufeff")).strip():
            continue
        if line.strip() in ("[", "{"):
            message = "the file is one JSON document, not one object a line"
            raise refusal("file-invalid", message, path, number, fix="Write one object a line.")
        if len(line) > MAX_ROW_CHARACTERS:
            message = f"the line is past the limit of {MAX_ROW_CHARACTERS:,} characters"
            raise refusal("file-too-large", message, path, number, fix="Put one row on each line.")
        yield CorpusChunk(
            path, number, _join_nested_texts(parse_json(line, path, number)), file.buffer.tell()
        )


def _read_parquet_rows(path: Path) -> Iterator[CorpusChunk]:
    size = path.stat().st_size
    with open_parquet(path) as file:
        batches = file.iter_batches(_PARQUET_ROWS_AT_ONCE, use_threads=False)
        for number, row in enumerate((row for rows in batches for row in rows.to_pylist()), 1):
            yield CorpusChunk(
                path, number, _join_nested_texts(row), size * number // file.metadata.num_rows
            )


def _join_nested_texts(value: Any) -> str:
    """Join every string in a row, at any depth, since a copied scenario could be in any field."""
    value = parse_list_or_object_in_text(value)
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key.lower() not in _LABELS]
    if isinstance(value, list | tuple):
        return "\n".join(map(_join_nested_texts, value))
    return value if isinstance(value, str) else ""


def _require_utf8_text(text: str, path: Path, line: int) -> None:
    if "\0" in text:
        fix = "Unpack it, or save it as UTF-8. A Parquet file's name must end in .parquet."
        raise refusal("file-unparsable", "the file is UTF-16, packed or not text", path, fix=fix)
    try:
        text.encode()
    except UnicodeEncodeError as error:
        line += text.count("\n", 0, error.start)
        raise refusal(
            "file-unparsable", "the text is not UTF-8", path, line, fix="Save it as UTF-8."
        ) from None
