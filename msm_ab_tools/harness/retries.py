"""Sending requests to a server side by side, and again after a passing error."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import Any

from msm_ab_tools.harness.api_responses import ApiError

_LONGEST_WAIT_SECONDS = 10
_LONGEST_WAIT_AS_TOLD_SECONDS = 600


def send_all(
    send: Callable[[Any], Any], requests: Iterable[Any], concurrent: int, tries: int
) -> list[Any]:
    """Return what `send` gives for each request. The first error that lasts stops them all."""
    stopping = Event()

    def send_patiently(request: Any) -> Any:
        failures, waited = 0, 0.0
        while not stopping.is_set():
            try:
                return send(request)
            except ApiError as error:
                # To be told when to come back is no failure.
                failures += not error.retry_after
                waited += error.retry_after
                if error.is_lasting or failures >= tries or waited > _LONGEST_WAIT_AS_TOLD_SECONDS:
                    stopping.set()
                    raise
                stopping.wait(error.retry_after or min(2 ** (failures - 1), _LONGEST_WAIT_SECONDS))
        return None

    with ThreadPoolExecutor(max(1, concurrent)) as pool:
        try:
            return list(pool.map(send_patiently, requests))
        finally:
            # After an error or Ctrl-C, the pool waits only for the requests under way.
            stopping.set()
