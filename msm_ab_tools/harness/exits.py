"""Under the `lm_eval` command, a refusal ends the program with its message and no traceback."""

import sys
import textwrap
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from msm_ab_tools.core.findings import MsmAbError, choose_exit_status

_COLUMNS = 120


@contextmanager
def exiting_cleanly() -> Iterator[None]:
    """Exit on a refusal inside the `lm_eval` command. Python callers get the exception."""
    try:
        yield
    except MsmAbError as error:
        if not _inside_harness_command():
            raise
        print(f"msm-ab refuses to score:\n{fitted(str(error))}", file=sys.stderr)
        raise SystemExit(choose_exit_status(error.findings)) from None


def fitted(text: str) -> str:
    """Wrap findings for a terminal. A path is never broken, so that it can be copied."""
    wrapper = textwrap.TextWrapper(
        _COLUMNS, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(map(wrapper.fill, text.splitlines()))


def _inside_harness_command() -> bool:
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    return any(module.startswith("lm_eval._cli") for module in modules)
