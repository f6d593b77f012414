"""Progress on standard error, for work that may take long."""

import sys
import time
from collections.abc import Iterator, Sequence
from typing import Self, TypeVar

from msm_ab_tools.core.findings import make_printable

T = TypeVar("T")

_QUIET_SECONDS = 2
_SECONDS_BETWEEN_LOG_LINES = 15


class Progress:
    """A progress bar with the time left. It appears only if the work takes a few seconds."""

    def __init__(
        self, total: int, description: str, unit: str = "it", hidden: bool = False
    ) -> None:
        from tqdm import tqdm

        self._bar = tqdm(
            total=total,
            desc=description,
            unit=unit,
            unit_scale=unit == "B",
            disable=hidden or not total,
            file=sys.stderr,
            delay=_QUIET_SECONDS,
            mininterval=0.2 if sys.stderr.isatty() else _SECONDS_BETWEEN_LOG_LINES,
            maxinterval=_SECONDS_BETWEEN_LOG_LINES,
            smoothing=0.05,
        )

    def set_description(self, description: str) -> None:
        self._bar.set_description_str(make_printable(description), refresh=False)

    def print_line(self, line: str) -> None:
        self._bar.write(make_printable(line), file=sys.stderr)

    def advance(self, steps: int = 1) -> None:
        self._bar.update(steps)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()


def show_progress(items: Sequence[T], description: str) -> Iterator[T]:
    """Yield the items, with a bar if they take long. A quick loop never imports tqdm."""
    start = time.monotonic()
    for index, item in enumerate(items):
        if time.monotonic() - start > _QUIET_SECONDS / 2:
            with Progress(len(items) - index, description) as progress:
                for later in items[index:]:
                    yield later
                    progress.advance()
            return
        yield item
