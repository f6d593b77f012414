"""Findings, which are errors, warnings and infos with a fix, and the exceptions that carry them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from msm_ab_tools.core.codes import CODES, ROUTINE, Severity
from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.core.redaction import redact_text

_SHOWN_PER_CODE = 3
# Findings with these codes are never shortened to "and N more", since the user needs all of them to
# repair a battery's source file.
_NEVER_FOLDED = ("source-row", "source-left-out")
_CONTROL_CHARACTERS = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)


@dataclass(frozen=True)
class Finding:
    """Something that a check found.

    Attributes:
        code: its kind, as docs/reference/findings.md lists it.
        severity: "error", "warning" or "info".
        message: the cause.
        fix: what to do.
        path: the file or source that it is about, if any.
        line: the line there, from 1.
    """

    code: str
    severity: Severity
    message: str
    fix: str
    path: str | None = None
    line: int | None = None

    @property
    def located(self) -> str:
        place = self.path if self.line is None else f"{self.path}:{self.line}"
        return f"{place}: {self.message}" if self.path else self.message

    @property
    def is_routine(self) -> bool:
        return self.severity == "info" and self.code in ROUTINE

    def __str__(self) -> str:
        return make_printable(f"{self.severity} [{self.code}] {self.located}")


def finding(
    code: str,
    message: str,
    path: Path | str | None = None,
    line: int | None = None,
    *,
    fix: str | None = None,
    severity: Severity | None = None,
) -> Finding:
    """Make a Finding with its code's default fix and severity, unless others are given."""
    usual = CODES[code]
    place = None if path is None else str(path)
    return Finding(
        code, severity or usual.severity, redact_text(message), fix or usual.fix, place, line
    )


class MsmAbError(Exception):
    """An expected failure.

    Attributes:
        findings: where, why and what to do.
    """

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = list(findings)
        super().__init__(self.findings)

    def __str__(self) -> str:
        return format_findings(item for item in self.findings if item.severity == "error")


class CheckFailed(MsmAbError):
    """The input failed a check."""


class CannotRun(MsmAbError):
    """The work could not be done: a missing path, no network, a bad option."""


_ERROR_BY_EXIT_STATUS = {1: CheckFailed, 2: CannotRun}


def refusal(
    code: str,
    message: str,
    path: Path | str | None = None,
    line: int | None = None,
    *,
    fix: str | None = None,
) -> MsmAbError:
    """Make the exception to raise for one error. Its class depends on the code's exit status."""
    error_class = _ERROR_BY_EXIT_STATUS[CODES[code].exit_status]
    return error_class([finding(code, message, path, line, fix=fix)])


def raise_on_error(findings: Sequence[Finding]) -> None:
    if status := choose_exit_status(findings):
        raise _ERROR_BY_EXIT_STATUS[status](findings)


@contextmanager
def collect_errors(findings: list[Finding]) -> Iterator[None]:
    """Catch an MsmAbError or a file error in the block, add it to `findings`, and carry on."""
    try:
        yield
    except MsmAbError as error:
        findings += error.findings
    except OSError as error:
        if error.filename is None:
            raise
        findings.append(
            finding("file-unreadable", f"cannot use it: {error.strerror}", error.filename)
        )


def choose_exit_status(findings: Iterable[Finding], strict: bool = False) -> int:
    status = 0
    for item in findings:
        if item.severity == "error":
            status = max(status, CODES[item.code].exit_status)
        elif strict and item.severity == "warning":
            status = max(status, 1)
    return status


def drop_repeated_findings(findings: Iterable[Finding]) -> list[Finding]:
    return list(dict.fromkeys(findings))


def sort_by_severity(findings: Iterable[Finding]) -> list[Finding]:
    order = ("error", "warning", "info")
    return sorted(drop_repeated_findings(findings), key=lambda item: order.index(item.severity))


def format_findings(findings: Iterable[Finding], *, fold: bool = True) -> str:
    """The findings as text, worst first. With `fold`, only the first few of each kind are shown."""
    groups = group_by(sort_by_severity(findings), lambda item: (item.code, item.fix))
    lines: list[str] = []
    for (code, fix), group in groups.items():
        shown = group[:_SHOWN_PER_CODE] if fold and code not in _NEVER_FOLDED else group
        lines += map(str, shown)
        if hidden := len(group) - len(shown):
            lines.append(f"  ... and {hidden} more [{code}]")
        lines.append(f"  fix: {make_printable(fix)}")
    return "\n".join(lines)


def make_printable(text: str) -> str:
    """The text as one line that is safe for a terminal: control characters become escapes."""
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)


def excerpt(value: object, limit: int = 80) -> str:
    text = repr(value)
    return text if len(text) <= limit else text[: limit - 3] + "..."


def join_first_few(items: Sequence[object], limit: int = 5) -> str:
    shown = ", ".join(map(str, items[:limit]))
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit} more"


def summarise_error(error: BaseException) -> str:
    """Return an exception's class and message as one short line."""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
