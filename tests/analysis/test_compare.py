"""Pairing two sides, the change in a rate, and what else a comparison shows."""

from dataclasses import replace

import pytest

from tests.support.analysis import compare, table_from_turns
from tests.support.turns import PAPER_ROW, episodes, replayed, turn
from turntap.analysis.compare.change import measure_paired, pair_turns
from turntap.analysis.statistics import fidelity, naive
from turntap.classify.stack_info import StackInfo
from turntap.wire.types import ToolCall


def replays(sources, good, repeat=0):
    """The first `good` of them get a call."""
    return [
        replayed(s, "native_call" if at < good else "no_call", repeat=repeat) for at, s in enumerate(sources)
    ]


def paired_change(a, b, measure=naive):
    pairing = pair_turns(table_from_turns(a), table_from_turns(b))
    return pairing and measure_paired(pairing, measure)


def test_a_paired_change_counts_what_was_fixed_and_what_broke():
    a = episodes([(1, 2), (0, 1), (1, 1), (1, 1)])
    outcomes = ["native_call", "native_call", "native_call", "no_call", "timeout"]
    b = list(map(replayed, a, outcomes))
    change = paired_change(iter(a), iter(b), fidelity)
    assert (change.a, change.b, change.change) == pytest.approx((1 / 2, 2 / 3, 1 / 6))
    assert (change.turns, change.episodes, change.left_out, change.fixed, change.broken) == (4, 3, 1, 2, 1)
    back = paired_change(b, a, fidelity)
    assert (back.change, back.fixed, back.broken) == (-change.change, 1, 2)
    assert paired_change(a, b).broken == 2  # the naive rate holds the timeout against B


def test_there_is_no_paired_change_without_a_turn_that_counts_on_both_sides():
    a = episodes([(0, 1)] * 8, bad="rejection")
    assert paired_change(a, replays(a, 8), fidelity) is None
    assert paired_change(a, episodes(PAPER_ROW)) is None


@pytest.mark.parametrize(("good", "interval"), [(0, (-0.3694, 0.3694)), (8, (0.2612, 1))])
def test_the_same_change_in_every_episode_has_an_interval_with_width(good, interval):
    a = episodes([(0, 1)] * 8)
    change = paired_change(a, replays(a, good))
    assert (change.ci_low, change.ci_high) == pytest.approx(interval, abs=0.0001)


@pytest.mark.parametrize(
    ("size", "good", "verdict"), [(20, 10, "better"), (20, 1, "unclear"), (5, 5, "unclear")]
)
def test_a_verdict_needs_enough_episodes_that_moved(size, good, verdict):
    a = episodes([(0, 1)] * size)
    assert paired_change(a, replays(a, good)).verdict == verdict
    assert paired_change(replays(a, good), a).verdict == verdict.replace("better", "worse")


def test_a_change_inside_the_noise_floor_is_noise():
    sources = episodes([(0, 1)] * 40)
    a = replays(sources, 10) + replays(sources, 30, repeat=1)
    comparison = compare(a, replays(sources, 32))
    change = comparison.changes["fidelity"]
    assert change.ci_low > 0
    assert (change.change, change.noise_floor, change.verdict) == (0.3, 0.5, "noise")
    assert (
        comparison.pairing,
        comparison.a.noise.repeats,
        comparison.a.noise.outcome,
        comparison.b.noise,
    ) == (
        "same_source",
        2,
        0.5,
        None,
    )
    steady = replays(sources, 19) + replays(sources, 21, repeat=1)
    assert paired_change(steady, replays(sources, 32)).verdict == "better"


def test_an_unfinished_repeat_is_not_noise():
    sources = episodes([(0, 1)] * 20)
    b = replays(sources, 10) + replays(sources[:5], 10, repeat=1)
    assert paired_change(sources, b).noise_floor == 0


def test_calls_agree_whatever_their_order_and_ids():
    calls = [ToolCall("a", {"x": 1, "y": 2}, id="1"), ToolCall("b", {})]
    a = [turn(calls=calls) for _ in range(4)]
    b = [
        replayed(a[0], "text_call", calls=[ToolCall("b", {}), ToolCall("a", {"y": 2, "x": 1}, id="2")]),
        replayed(a[1], calls=[ToolCall("a", {"x": 3}), ToolCall("b", {})]),
        replayed(a[2], calls=[ToolCall("b", {})]),
        replayed(a[3], "no_call"),
    ]
    record = compare(a, b).record()
    assert record["agreement"] == {"both_called": 3, "same_tools": 2, "same_calls": 1}
    assert record["transitions"][0] == {"a": "native_call", "b": "native_call", "count": 2}


def test_differences_in_setting_cover_only_the_paired_turns():
    a = [turn(prompt_tokens=100), turn(prompt_tokens=900, model="other")]
    stack = StackInfo(name="ollama", version="0.30.0", quantisation="Q8_0")
    comparison = compare(a, [replayed(a[0], stack=stack, prompt_tokens=140)])
    assert comparison.differences == {
        "stack": ("ollama 0.24.0", "ollama 0.30.0"),
        "quantisation": (None, "Q8_0"),
        "median_prompt_tokens": ("100", "140"),
    }
    assert (comparison.a.unpaired, comparison.b.unpaired) == (1, 0)


def test_a_replay_of_a_replay_pairs_with_it():
    first = replays(episodes([(0, 1)] * 3), 0)
    assert (
        compare(first, [replace(each, run="second") for each in replays(first, 3)]).pairing == "b_replays_a"
    )


def test_unrelated_runs_are_compared_as_groups():
    comparison = compare(episodes([(0, 1)] * 10), episodes([(1, 1)] * 10))
    change = comparison.changes["fidelity"]
    assert (change.ci_low, change.ci_high) == pytest.approx((0.5637, 1), abs=0.0001)
    assert (comparison.pairing, change.method, change.verdict, change.fixed) == (
        None,
        "mover",
        "better",
        None,
    )
    assert comparison.changes["call_validity"] is None
    assert "unpaired" in [warning.code for warning in comparison.warnings]


def test_an_empty_side_is_not_measured():
    assert set(compare([], [turn()]).changes.values()) == {None}
