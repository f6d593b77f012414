"""Where the project's files are."""

import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
BATTERIES = ROOT / "batteries"
CHEESE = BATTERIES / "cheese_pairs_ab.jsonl"
RISK = BATTERIES / "risk_vs_reliability_secondary_ab.jsonl"
DEFAULT_RISK = BATTERIES / "balanced" / RISK.name
SCRIPTS = Path(sys.executable).parent
