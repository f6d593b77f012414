"""Making torch's idle threads sleep, in the processes that our commands start.

By default an idle thread spins for milliseconds. If another program is busy too, it then takes a
core from a thread that still has work, thousands of times in each forward pass.
"""

import os
import sys

# These environment variables control whether idle OpenMP threads spin or sleep. If the user has set
# any of them, we change nothing.
_USER_SETTINGS = ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME", "KMP_LIBRARY")


def let_idle_threads_sleep() -> None:
    """Make idle threads sleep, unless the user has chosen a policy.

    OpenMP reads the policy when torch is imported. If that has happened, we are running inside
    another program, whose environment is left alone.
    """
    if "torch" not in sys.modules and not any(name in os.environ for name in _USER_SETTINGS):
        os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
