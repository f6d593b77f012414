"""Changing what the harness logs."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def rewriting_log(name: str, rewrite: Callable[[str], str]) -> Iterator[None]:
    """Pass each message of one logger through `rewrite`, and drop those that it leaves empty."""

    def keep(record: logging.LogRecord) -> bool:
        record.msg, record.args = rewrite(record.getMessage()), None
        return bool(record.msg)

    logger = logging.getLogger(name)
    logger.addFilter(keep)
    try:
        yield
    finally:
        logger.removeFilter(keep)


@contextmanager
def quiet_harness(least_level: int = logging.ERROR) -> Iterator[None]:
    """Hide the harness's log, since we show our own progress and findings."""
    logger = logging.getLogger("lm_eval")
    level = logger.level
    logger.setLevel(least_level)
    try:
        yield
    finally:
        logger.setLevel(level)
