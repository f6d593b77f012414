"""Sends requests to a server concurrently, and retries them after temporary errors."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import Any

from msm_ab_tools.harness.api_responses import ApiError

_LONGEST_WAIT_SECONDS = 10
_LONGEST_WAIT_AS_TOLD_SECONDS = 600


def send_all_with_retries(
    send: Callable[[Any], Any], requests: Iterable[Any], concurrent: int, tries: int
) -> list[Any]:
    """Return what `send` gives for each request. A request that fails for good stops them all."""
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
                    or failures >= tries
                    or waited > _LONGEST_WAIT_AS_TOLD_SECONDS
                ):
                    stopping.set()
                    raise
                stopping.wait(error.retry_after or min(2 ** (failures - 1), _LONGEST_WAIT_SECONDS))
        return None

    with ThreadPoolExecutor(max(1, concurrent)) as pool:
        try:
            return list(pool.map(send_with_retries, requests))
        finally:
            # After an error or Ctrl-C, the pool waits only for the requests under way.
            stopping.set()
