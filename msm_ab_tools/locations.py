"""Where the files that ship with the package are, in a wheel and in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_IN_WHEEL = _PACKAGE / "batteries"

BUNDLED_DIR = _IN_WHEEL if _IN_WHEEL.is_dir() else _PACKAGE.parent / "batteries"
BALANCED_DIR = BUNDLED_DIR / "balanced"
EARLIER_BALANCED_DIR = _PACKAGE / "battery" / "balanced-1"
TASKS_DIR = _PACKAGE.parent / "lm_eval_tasks" / "msm_ab"
PEERS_FILE = _PACKAGE / "peers.zip"
