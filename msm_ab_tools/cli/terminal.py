"""Printing, to a stream that may be closed or full."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn, TextIO

from msm_ab_tools.core.findings import choose_exit_status, finding, format_findings


def print_text(text: str, *, to_stderr: bool = False) -> None:
    """Print text as UTF-8 whatever the locale, since tables have signs such as † that some lack."""
    stream = sys.stderr if to_stderr else sys.stdout
    if not text or (stream is None and to_stderr):
        return
    if stream is None:
        _exit_because_stdout_failed("it is closed")
    with _handle_print_errors(stream):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        print(text, file=stream, flush=True)


@contextmanager
def handle_closed_or_full_streams() -> Iterator[None]:
    """Handle a closed or full stream for what libraries print too, such as help and progress."""
    if sys.stderr is None:
        sys.stderr = io.StringIO()
    try:
        yield
    finally:
        if sys.stdout is not None:
            with _handle_print_errors(sys.stdout):
                sys.stdout.flush()


@contextmanager
def _handle_print_errors(stream: TextIO) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # The stream is sent to the null device, or Python would retry the write as it exits.
        with suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        has_seen_enough = isinstance(error, BrokenPipeError)  # `head` closes its pipe early
        if stream is sys.stdout and not has_seen_enough:
            _exit_because_stdout_failed(error.strerror or str(error))


def _exit_because_stdout_failed(reason: str) -> NoReturn:
    fix = "Send the output to a file that has room, and run again."
    failure = [finding("write-failed", f"cannot write to standard output: {reason}", fix=fix)]
    print_text(format_findings(failure), to_stderr=True)
    raise SystemExit(choose_exit_status(failure))
