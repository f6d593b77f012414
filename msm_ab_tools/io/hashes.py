"""Hashing files of many gigabytes once, and remembering the result while they stay unchanged."""

import hashlib
import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msm_ab_tools.core.findings import MsmAbError
from msm_ab_tools.core.hashing import fingerprint
from msm_ab_tools.io.files import MIB, write_files
from msm_ab_tools.io.progress import Progress

# A hash is cached only if the file has been unchanged this long. File times can be this coarse, so
# a second write within that time might not change them.
_SETTLED_SECONDS = 2
_SMALLEST_REMEMBERED = MIB

_in_this_process: dict[str, str] = {}


def hash_names_and_contents(paths: Iterable[Path]) -> str:
    """One hash of some files' names and contents."""
    return fingerprint({path.name: hash_file(path) for path in paths})


def hash_file(path: Path) -> str:
    started, before = time.time(), path.stat()
    cache_file = _locate_hash_cache() / _fingerprint_file_status(path, before)
    if cache_file.name in _in_this_process:
        return _in_this_process[cache_file.name]
    with suppress(OSError, ValueError):
        if re.fullmatch(r"[0-9a-f]{64}", remembered := cache_file.read_text("ascii")):
            return remembered
    digest = _read_and_hash(path, before.st_size)
    is_settled = max(before.st_mtime, before.st_ctime) < started - _SETTLED_SECONDS
    is_unchanged = _fingerprint_file_status(path, path.stat()) == cache_file.name
    if is_settled and is_unchanged and before.st_size >= _SMALLEST_REMEMBERED:
        _in_this_process[cache_file.name] = digest
        with suppress(MsmAbError):  # If the cache cannot be written, we only lose time.
            write_files({cache_file: digest.encode()}, overwrite=True)
    return digest


def _fingerprint_file_status(path: Path, status: os.stat_result) -> str:
    """Hash a file's path, inode, size and times, which change whenever its content does.

    st_ctime is included, since a program can set st_mtime back but not st_ctime.
    """
    times = status.st_mtime_ns, status.st_ctime_ns
    return fingerprint([path.resolve(), status.st_ino, status.st_size, *times])


def _read_and_hash(path: Path, size: int) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file, Progress(size // MIB, f"Hashing {path.name}", "MiB") as progress:
        while block := file.read(MIB):
            digest.update(block)
            progress.advance()
    return digest.hexdigest()


def _locate_hash_cache() -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("MSMAB_CACHE") or caches / "msm-ab", "hashes")
