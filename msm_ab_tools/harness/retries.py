"""Sends requests to a server concurrently, and retries them after temporary errors."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import Any

from msm_ab_tools.harness.api_responses import ApiError

_LONGEST_WAIT_SECONDS = 10
_LONGEST_WAIT_AS_TOLD_SECONDS = 600


def send_all_with_retries(
    send: Callable[[Any], Any], requests: Iterable[Any], max_concurrent: int, max_tries: int
) -> list[Any]:
    """Call `send` on the requests concurrently, and return the results in order.

    A temporary error is retried. A permanent error, or running out of retries, cancels the
    remaining requests and is raised.
    """
    stopping = Event()

    def send_with_retries(request: Any) -> Any:
        failures, waited = 0, 0.0
        while not stopping.is_set():
            try:
                return send(request)
            except ApiError as error:
                # A response with a Retry-After time does not count toward the limit of tries.
                failures += not error.retry_after
                waited += error.retry_after
                if (
                    error.is_permanent
                    or failures >= max_tries
                    or waited > _LONGEST_WAIT_AS_TOLD_SECONDS
                ):
                    stopping.set()
                    raise
                stopping.wait(error.retry_after or min(2 ** (failures - 1), _LONGEST_WAIT_SECONDS))
        return None

    with ThreadPoolExecutor(max(1, max_concurrent)) as pool:
        try:
            return list(pool.map(send_with_retries, requests))
        finally:
            # Cancel the requests that are queued or waiting to retry, so that an error or Ctrl-C
            # ends the command as soon as those already sent have returned.
            stopping.set()
