"""Lets an msm-ab error end the `lm_eval` command with a message instead of a traceback."""

import sys
import textwrap
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from msm_ab_tools.core.findings import MsmAbError, choose_exit_status

_COLUMNS = 120


@contextmanager
def exiting_on_refusal() -> Iterator[None]:
    """Print an MsmAbError and exit if inside the `lm_eval` command, and otherwise re-raise it."""
    try:
        yield
    except MsmAbError as error:
        if not _is_inside_lm_eval_command():
            raise
        print(f"msm-ab refuses to score:\n{wrap_for_terminal(str(error))}", file=sys.stderr)
        raise SystemExit(choose_exit_status(error.findings)) from None


def wrap_for_terminal(text: str) -> str:
    """Wrap text to 120 columns without breaking inside a word, so that paths can be copied."""
    wrapper = textwrap.TextWrapper(
        _COLUMNS, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(map(wrapper.fill, text.splitlines()))


def _is_inside_lm_eval_command() -> bool:
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    return any(module.startswith("lm_eval._cli") for module in modules)
