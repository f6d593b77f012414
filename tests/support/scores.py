"""Reading stored scores, and comparing them with the plain loop's."""

import pytest


def scores_in(folder, battery="cheese_pairs", run=None, wording=None):
    """As plain_loop.plain_scores gives them."""
    from msm_ab_tools import summarize

    return {
        item.source_pair_id: [
            item.p_keyed_first,
            item.p_keyed_second,
            item.option_mass_first,
            item.option_mass_second,
        ]
        for item in summarize(folder, by="scenario").scenarios
        if item.battery == battery and run in (None, item.run) and wording in (None, item.wording)
    }


def assert_same_scores(actual, expected):
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        assert actual[name][:2] == pytest.approx(values[:2], abs=1e-4)
        # Relative, since a random model's mass is itself below 1e-4.
        assert actual[name][2:] == pytest.approx(values[2:], rel=1e-4)
