"""How torch's threads wait for work, in a process of our own.

By default an idle thread spins for milliseconds. Beside another busy program it takes the core
that its partner needs to finish, thousands of times in each forward pass. A short spin still
bridges the gap between two operations on a quiet machine.
"""

import os
import sys

_SHORT_SPIN = {
    "GOMP_SPINCOUNT": "3000",  # GNU's OpenMP, on Linux; it would be 300,000
    "KMP_BLOCKTIME": "1",  # LLVM's and Intel's, in milliseconds; it would be 200
}
_OWN_CHOICES = (*_SHORT_SPIN, "OMP_WAIT_POLICY", "KMP_LIBRARY")


def share_the_processor() -> None:
    """OpenMP reads these as torch loads it. Once that has happened, the process is not ours."""
    if "torch" not in sys.modules and not any(name in os.environ for name in _OWN_CHOICES):
        os.environ.update(_SHORT_SPIN)
