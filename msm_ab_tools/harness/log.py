"""Context managers that rewrite or hide the harness's log messages."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def rewriting_log(name: str, rewrite: Callable[[str], str]) -> Iterator[None]:
    """Pass each message of one logger through `rewrite`, and drop those that it leaves empty."""

    def rewrite_and_filter_record(record: logging.LogRecord) -> bool:
        record.msg, record.args = rewrite(record.getMessage()), None
        return bool(record.msg)

    logger = logging.getLogger(name)
    logger.addFilter(rewrite_and_filter_record)
    try:
        yield
    finally:
        logger.removeFilter(rewrite_and_filter_record)


@contextmanager
def silencing_harness_log(least_level: int = logging.ERROR) -> Iterator[None]:
    """Hide the harness's log, since we show our own progress and findings."""
    logger = logging.getLogger("lm_eval")
    level = logger.level
    logger.setLevel(least_level)
    try:
        yield
    finally:
        logger.setLevel(level)
