"""Reading users' files within stated limits, and writing ours atomically."""

import codecs
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any

from msm_ab_tools.core.findings import Finding, collect_errors, refusal, summarise_error

MIB = 1024 * 1024
MAX_FILE_BYTES = 256 * MIB
MAX_SAMPLES_BYTES = 2048 * MIB
MAX_LINE_CHARACTERS = 1_000_000
MAX_NESTING = 64

UTF16_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_ASCII_AS_UTF16 = re.compile(rb"\0?(?:[\t-~]\0){4}")
_JSON_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?')
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


def expand_user_path(text: str | os.PathLike[str]) -> Path:
    """A path with ~ expanded. As in a shell, ~name stays as it is if there is no such user."""
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path.expanduser would raise)


def make_absolute_path(text: str | Path, folder: Path = Path()) -> Path:
    """Make a path absolute, starting from `folder`, so that it names what the system would open.

    A symbolic link keeps the name that the user chose, unless `..` follows it.
    """
    path = Path()
    for part in (folder / expand_user_path(text)).absolute().parts:
        path = Path(os.path.realpath(path)).parent if part == ".." else path / part
    return path


def make_relative_path(path: Path | str, start: Path) -> str:
    """Return a relative path from `start` to `path` that works even if `start` is a symlink."""
    try:
        way = os.path.relpath(path, start)
        if os.path.realpath(start / way) != os.path.realpath(path):
            way = os.path.relpath(make_absolute_path(path), start.resolve())
        return Path(way).as_posix()
    except ValueError:  # Windows has no path from one drive to another.
        return Path(path).absolute().as_posix()


def require_path(path: Path) -> None:
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        raise refusal("path-missing", "there is no such file or folder", path)


def require_size_within_limit(size: int, limit: int, place: Path | str) -> None:
    if size > limit:
        message = f"the file has {size:,} bytes, and the limit is {limit // MIB} MiB"
        raise refusal("file-too-large", message, place)


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    require_path(path)
    try:
        if not path.is_file():
            raise refusal("file-unreadable", "this is not a regular file", path)
        require_size_within_limit(path.stat().st_size, limit, path)
        return path.read_bytes()
    except OSError as error:
        raise refusal("file-unreadable", f"cannot read it: {error.strerror}", path) from error


def decode_utf8_text(data: bytes, path: Path) -> str:
    """Decode UTF-8, drop the BOM, and turn every line end into LF."""
    if data.startswith(UTF16_BOMS) or _ASCII_AS_UTF16.match(data):
        raise refusal(
            "file-unparsable", "the file is UTF-16, not UTF-8", path, 1, fix="Save it as UTF-8."
        )
    if b"\0" in data:
        raise refusal(
            "file-unparsable",
            "the file holds binary data (NUL bytes), not text",
            path,
            fix="Unpack it, or export it as text.",
        )
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        byte = error.object[error.start]
        message = f"byte 0x{byte:02x} is not UTF-8: another encoding, such as Windows-1252?"
        raise refusal("file-unparsable", message, path, line, fix="Save it as UTF-8.") from error
    if not text or text.isspace():
        raise refusal("file-unparsable", "the file is empty", path)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    return decode_utf8_text(read_bytes(path, limit), path)


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


def parse_json(text: str, path: Path, line: int | None = None) -> Any:
    """Parse JSON strictly. `line` is the text's line in the file, or None for a whole file."""
    if _is_nested_too_deep(text):
        message = f"the JSON is nested more than {MAX_NESTING} levels deep"
        raise refusal("file-too-large", message, path, line, fix="Flatten the value.")
    try:
        value = _DECODER.decode(text)
        if _SURROGATE_ESCAPE.search(text):
            json.dumps(value, ensure_ascii=False).encode()
        return value
    except KeyError as error:
        raise refusal(
            "file-invalid", f"the key {error} is repeated", path, line, fix="Keep one of the two."
        ) from None
    except json.JSONDecodeError as error:
        ends_early = error.msg.startswith("Unterminated") or error.pos >= len(text.rstrip())
        hint = "; it looks cut off" if ends_early else ""
        problem, line = f"{error.msg} (column {error.colno}){hint}", line or error.lineno
    except ValueError as error:
        problem = str(error)
    fix = "Repair or restore that line."
    raise refusal("file-unparsable", f"not valid JSON: {problem}", path, line, fix=fix)


def parse_json_lines(
    text: str, path: Path, findings: list[Finding], longest: int = MAX_LINE_CHARACTERS
) -> Iterator[tuple[int, Any]]:
    """Yield each line's number and value. A line that does not parse is added to `findings`."""
    if re.match(r"\s*\[", text):
        raise refusal(
            "file-invalid",
            "the file is a JSON array, not one object a line",
            path,
            1,
            fix="Write one object a line, or convert the file with `msmab build`.",
        )
    for number, line in enumerate(text.split("\n"), start=1):
        if len(line) > longest:
            message = f"the line has {len(line):,} characters; the limit is {longest:,}"
            raise refusal("file-too-large", message, path, number, fix="Put one row on each line.")
        if line and not line.isspace():
            with collect_errors(findings):
                yield number, parse_json(line, path, number)


def _make_dict_refusing_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        raise KeyError(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return result


_DECODER = json.JSONDecoder(object_pairs_hook=_make_dict_refusing_repeated_keys)


def _is_nested_too_deep(text: str) -> bool:
    if text.count("[") + text.count("{") <= MAX_NESTING:
        return False
    brackets = re.finditer(r"[\[\]{}]", _JSON_STRING.sub("", text))
    depths = accumulate(1 if bracket[0] in "[{" else -1 for bracket in brackets)
    return any(depth > MAX_NESTING for depth in depths)


@contextmanager
def open_parquet(path: Path) -> Iterator[Any]:
    """Open a Parquet file for reading in parts, and report damage that the block runs into."""
    from pyarrow import ArrowException
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(path, buffer_size=MIB, pre_buffer=False) as file:
            yield file
    except (ArrowException, OSError, UnicodeError) as error:
        message = f"the Parquet file is damaged ({summarise_error(error)})"
        raise refusal(
            "file-unparsable", message, path, fix="Unpack it, or export it as text."
        ) from None


def walk_files(folder: Path) -> Iterator[Path]:
    """Yield every file below a folder, sorted. Hidden files and folders are skipped."""

    def refuse_unreadable_folder(error: OSError) -> None:
        raise refusal("file-unreadable", f"cannot list it: {error.strerror}", error.filename)

    visited = set()
    for parent, folders, names in os.walk(
        folder, onerror=refuse_unreadable_folder, followlinks=True
    ):
        real = Path(parent).resolve()
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not _is_hidden(Path(parent, name)))
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def _is_hidden(folder: Path) -> bool:
    """Whether a folder's name starts with a dot, and it holds no lm_eval results.

    lm_eval names a folder after its model, so the model `./tuned` has its results in `.__tuned`.
    """
    return folder.name.startswith(".") and not any(folder.glob("results_*[0-9].json"))


@contextmanager
def explain_write_errors(path: Path) -> Iterator[None]:
    """Report the system's errors inside the block as a failure to write `path`."""
    try:
        yield
    except OSError as error:
        message = f"cannot write it: {error.strerror or error}"
        raise refusal("write-failed", message, path) from error


def write_files(
    contents: dict[Path, bytes], *, overwrite: bool, own_mark: bytes | None = None
) -> None:
    """Write all files under hidden names and then rename them, so that none is left half done.

    Without `overwrite`, an existing file with other content is replaced only if it contains the
    bytes `own_mark`, which show that we wrote it.
    """
    for path, data in contents.items():
        old = read_bytes(path) if not overwrite and path.exists() else data
        if old != data and not (own_mark and own_mark in old):
            raise refusal("file-exists", "the file exists, with other content", path)
    drafts: dict[Path, Path] = {}
    try:
        for path, data in contents.items():
            with explain_write_errors(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
                with draft.open("wb") as file:
                    drafts[path] = draft
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
        for path, draft in drafts.items():
            with explain_write_errors(path):
                draft.replace(path)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def encode_as_json(value: object) -> bytes:
    return (json.dumps(value, indent=2, ensure_ascii=False) + "\n").encode()
