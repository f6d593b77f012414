"""Context managers that rewrite or hide the harness's log messages."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def rewriting_log_messages(logger_name: str, rewrite: Callable[[str], str]) -> Iterator[None]:
    """Pass each message of one logger through `rewrite`, and drop those that it leaves empty."""

    def rewrite_message_or_drop_if_empty(log_record: logging.LogRecord) -> bool:
        log_record.msg, log_record.args = rewrite(log_record.getMessage()), None
        return bool(log_record.msg)

    logger = logging.getLogger(logger_name)
    logger.addFilter(rewrite_message_or_drop_if_empty)
    try:
        yield
    finally:
        logger.removeFilter(rewrite_message_or_drop_if_empty)


@contextmanager
def silencing_harness_log(lowest_level_shown: int = logging.ERROR) -> Iterator[None]:
    """Hide the harness's log, since we show our own progress and findings."""
    logger = logging.getLogger("lm_eval")
    level = logger.level
    logger.setLevel(lowest_level_shown)
    try:
        yield
    finally:
        logger.setLevel(level)
