"""The rate `healthy` in a comparison of turns."""

import pytest

from tests.support.analysis import compare
from tests.support.turns import episodes, replayed, turn


def test_a_refusal_is_unhealthy_where_fidelity_leaves_it_out():
    a = episodes([(0, 1)] * 8, bad="rejection")
    changes = compare(a, list(map(replayed, a))).changes
    assert (changes["healthy"].change, changes["healthy"].fixed, changes["fidelity"]) == (1, 8, None)


@pytest.mark.parametrize("is_paired", [True, False])
def test_a_side_call_counts_within_its_parents_episode(is_paired):
    title = turn("rejection", episode="title", parent_episode="main")
    a = [*(turn(episode="main") for _ in range(3)), title]
    comparison = compare(a, list(map(replayed, a)) if is_paired else [turn()])
    healthy = comparison.changes["healthy"]
    assert (healthy.a, healthy.episodes, comparison.a.rates["healthy"]) == (3 / 4, 1, 3 / 4)
    assert comparison.changes["naive"].a == 1 / 2


def test_a_turn_whose_end_was_not_recorded_is_left_out():
    a = episodes([(1, 1)] * 2)
    b = [replayed(a[0]), replayed(a[1], "cancelled", cause="recorder_stopped")]
    healthy = compare(a, b).changes["healthy"]
    assert (healthy.change, healthy.left_out) == (0, 1)
