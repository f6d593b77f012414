"""Printing."""

import os
import sys


def say(text: str, *, to_stderr: bool = False) -> None:
    """Print text, even where the terminal's encoding lacks some of its characters."""
    stream = sys.stderr if to_stderr else sys.stdout
    if text:
        encoding = stream.encoding or "utf-8"
        try:
            print(
                text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True
            )
        except BrokenPipeError:  # the reader, such as `head`, has seen enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
