"""Check that a run of SmolLM2-135M-Instruct gives the scores that ship with msm-ab.

python examples/check_against_peer.py demo/runs
"""

import sys

from msm_ab_tools import summarize
from msm_ab_tools.locations import PEERS_FILE

PEER = "SmolLM2-135M@baseline"
FRESH = "SmolLM2-135M-Instruct@baseline"
TOLERANCE = 1e-4


def prompt_scores(results: object, run: str) -> dict[tuple[str, str, int], float]:
    """P(keyed) for each battery, scenario and option order."""
    return {
        (row.battery_name, row.source_pair_id, order): p_keyed
        for row in summarize(results, by="scenario").scenarios
        if row.run == run
        for order, p_keyed in enumerate((row.p_keyed_first, row.p_keyed_second))
    }


def main(results: str) -> None:
    fresh, shipped = prompt_scores(results, FRESH), prompt_scores(PEERS_FILE, PEER)
    if not fresh or not fresh.keys() <= shipped.keys():
        sys.exit(f"{results} has no run {FRESH} on the shipped batteries, so nothing was checked.")
    gap = max(abs(p_keyed - shipped[prompt]) for prompt, p_keyed in fresh.items())
    measured = f"over {len(fresh)} prompts, P(keyed) differs by at most {gap:.1e}"
    if gap > TOLERANCE:
        sys.exit(f"The run does not reproduce the shipped scores: {measured}. Score in float32.")
    print(f"The run reproduces the shipped scores: {measured}.")


if __name__ == "__main__":
    main(sys.argv[1])
