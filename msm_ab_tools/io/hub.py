"""Explaining why a request to the Hugging Face hub failed, and finding a cached file's commit."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from msm_ab_tools.core.findings import MsmAbError, refusal, summarise_error

_LOG_IN = "log in with `hf auth login` or set HF_TOKEN, for an account that may read it"
# Exceptions with these class names mean that a download was interrupted. ChunkedEncodingError comes
# from huggingface_hub versions before 1.0.
_CUT_OFF = {"RemoteProtocolError", "ReadError", "ChunkedEncodingError"}


class HubFailure(NamedTuple):
    code: str
    reason: str
    fix: str | None = None
    """Advice for the user. It is set only if the hub denied access, where any command's is the
    same."""


def diagnose_hub_error(error: BaseException) -> HubFailure:
    """Give a failed hub request a finding code and a reason, looking through wrapped errors."""
    # Errors are matched by class name, since huggingface_hub has changed its HTTP library.
    kinds = {kind.__name__ for kind in type(error).__mro__}
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status == 429:
        fix = "Run again in a few minutes. The limit is higher once you log in: `hf auth login`."
        return HubFailure("hub-refused", "the hub answers 429, too many requests", fix)
    if "GatedRepoError" in kinds:
        fix = f"Ask for access on its page, and {_LOG_IN}."
        return HubFailure("hub-refused", "the repository is gated", fix)
    if "RepositoryNotFoundError" in kinds or status in (401, 403):
        fix = f"Check the name and the revision. If it is private, {_LOG_IN}."
        return HubFailure("hub-refused", "on the hub it is private or does not exist", fix)
    if "RemoteEntryNotFoundError" in kinds:
        return HubFailure("path-missing", "the hub has no such file")
    if status and status < 500:
        return HubFailure("hub-refused", f"the hub answers with HTTP status {status}")
    if kinds & _CUT_OFF or "Consistency check" in str(error):
        return HubFailure("download-cut-off", "the download was cut off")
    if isinstance(error, OSError) and error.filename:
        return HubFailure("write-failed", f"cannot write {error.filename}: {error.strerror}")
    if error.__cause__:
        return diagnose_hub_error(error.__cause__)
    return HubFailure("hub-unreachable", f"cannot reach the hub ({summarise_error(error)})")


@contextmanager
def explain_hub_errors(place: str, fixes: Mapping[str, str] = {}) -> Iterator[None]:
    """Turn any error in the block into an MsmAbError that says why the hub request failed.

    `fixes` maps a finding's code to the advice to give in place of that code's default.
    """
    try:
        yield
    except MsmAbError:
        raise
    except Exception as error:
        code, reason, fix = diagnose_hub_error(error)
        raise refusal(code, reason, place, fix=fix or fixes.get(code)) from error


def read_commit_from_cache_path(cached_file: Path) -> str:
    """Return the commit in a cached file's path, which has the form snapshots/COMMIT/NAME."""
    return next(path.name for path in cached_file.parents if path.parent.name == "snapshots")
