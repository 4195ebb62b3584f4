"""What a report counts, how it groups turns, and what it warns of."""

import random
from dataclasses import replace

import pytest

from tests.support.analysis import build_report
from tests.support.turns import OLLAMA, PAPER_ROW, episodes, replayed, turn
from turntap.analysis import GroupBy
from turntap.analysis.interval_choice import using_interval
from turntap.classify.stack_info import StackInfo
from turntap.classify.verdict import Outcome
from turntap.store.runs import Run
from turntap.wire.types import ToolCall

SERVING_FAILURES = ["empty", "rejection", "server_error", "timeout", "cancelled", "retry_exhaustion"]


def only_group(turns):
    [group] = build_report(turns).groups
    return group


def warning_details(turns, **options):
    return {warning.code: warning.detail for warning in build_report(turns, **options).warnings}


def test_fidelity_reproduces_a_row_of_the_paper():
    with using_interval("bootstrap"):
        rate = only_group(iter(episodes(PAPER_ROW))).fidelity
    assert (rate.episode_mean, rate.pooled) == pytest.approx((0.344, 0.852), abs=0.0005)
    assert (rate.ci_low, rate.ci_high) == pytest.approx((0.094, 0.594), abs=0.04)
    assert (rate.turns, rate.episodes, rate.method) == (54, 8, "bootstrap")


def test_metrics_do_not_depend_on_order_or_episode_ids():
    turns = episodes([*PAPER_ROW, (1, 3), (2, 7), (5, 9)])
    shuffled = [replace(each, episode=str(hash(each.episode))) for each in turns]
    random.Random(1).shuffle(shuffled)
    assert only_group(shuffled).record() == only_group(turns).record()


@pytest.mark.parametrize("failure", SERVING_FAILURES)
def test_a_serving_failure_counts_only_against_the_naive_rate(failure):
    record = only_group(episodes([(0, 1)] * 8, bad=failure)).record()
    assert (record["fidelity"], record["call_validity"]) == (None, None)
    assert record["naive"]["episode_mean"] == 0
    assert record["outcomes"] == dict.fromkeys(Outcome, 0) | {failure: 8}


def test_a_whole_call_in_a_cut_stream_fails_the_naive_rate():
    assert only_group([turn("server_error", faithful=True)]).naive.pooled == 0


def test_each_rate_counts_its_own_turns_and_says_why_it_leaves_out_the_rest():
    group = only_group(
        [
            turn(),
            turn("text_call", valid=False),  # names a tool, and breaks its schema
            turn("text_call", valid=False, faithful=False),  # a whole call, then a cut one
            turn("text_call", valid=None),  # the tools are unknown
            turn("malformed_call"),
            turn("no_call"),
            turn("no_call", offered=False),
            turn("no_call", findings=["tools_dropped"]),
            turn("no_call", findings=["prompt_truncated"]),
            turn("timeout"),
        ]
    )
    counts = [(rate.successes, rate.turns) for rate in (group.fidelity, group.call_validity, group.naive)]
    assert counts == [(3, 6), (1, 4), (3, 9)]
    assert group.left_out == {"no_tools": 1, "unanswered": 1, "prompt_lost": 2}
    assert group.unjudged == 1


def test_the_worst_case_counts_empty_turns_that_saw_the_tools():
    unseen = [
        turn("empty", episode="e0", offered=False),
        turn("empty", episode="e0", findings=["tools_dropped"]),
    ]
    group = only_group(episodes([(3, 4), (0, 2)], bad="empty") + unseen)
    for rate in (group.fidelity, group.call_validity):
        assert (rate.episode_mean, rate.episodes) == (1, 1)
        assert (rate.worst_case, rate.worst_case_pooled) == (0.375, 0.5)


def test_repeats_are_not_new_episodes():
    sources = episodes([(1, 1)] * 4)
    once = [replayed(each, "native_call" if at else "no_call") for at, each in enumerate(sources)]
    one, five = only_group(once).fidelity, only_group(once * 5).fidelity
    assert (five.episodes, five.ci_low, five.ci_high) == (4, one.ci_low, one.ci_high)


def test_time_and_tokens_are_over_answered_turns():
    turns = [turn(latency=float(n), output_tokens=n) for n in range(1, 101)]
    group = only_group([*turns, turn("retry_exhaustion", attempt_outcomes=["rejection"] * 102)])
    assert (group.latency.median, group.latency.p95, group.output_tokens.total) == (50.5, 95, 5050)
    assert (group.attempts_per_turn, group.first_token) == (2, None)


NEWER = StackInfo(name="ollama", version="0.30.0")


@pytest.mark.parametrize(
    ("stacks", "expected"),
    [
        ([StackInfo(), OLLAMA, StackInfo(name="ollama")], [("ollama", "0.24.0", 3)]),
        ([StackInfo(), StackInfo(name="vllm")], [("vllm", None, 2)]),
        ([StackInfo()], [("unknown", None, 1)]),
        ([OLLAMA, StackInfo(name="vllm")], [("ollama", "0.24.0", 1), ("vllm", None, 1)]),
        (
            [OLLAMA, NEWER, StackInfo()],
            [("ollama", "0.24.0", 1), ("ollama", "0.30.0", 1), ("unknown", None, 1)],
        ),
    ],
)
def test_an_unidentified_stack_is_merged_with_the_only_known_stack_of_its_arm(stacks, expected):
    groups = build_report(turn(stack=stack) for stack in stacks).groups
    assert [(group.stack, group.stack_version, group.turns) for group in groups] == expected
    assert len({group.name for group in groups}) == len(groups)


def test_merging_an_unidentified_stack_changes_no_metric():
    turns = [
        *episodes(PAPER_ROW, latency=1.0),
        turn("empty", episode="e1", cause="no_output", findings=["loop"]),
    ]
    mixed = [replace(each, stack=StackInfo()) if at % 2 == 0 else each for at, each in enumerate(turns)]
    assert only_group(mixed).record() == only_group(turns).record()


def test_runs_and_arms_are_kept_apart_unless_asked():
    turns = [turn(run="a", arm="x"), turn(run="a", arm="y", channel="text"), turn(run="b", arm="x")]
    assert [group.name for group in build_report(turns).groups] == ["a:x", "a:y", "b:x"]
    groups = build_report(turns, by=[GroupBy.MODEL, GroupBy.CHANNEL]).groups
    assert [(g.name, g.run, g.turns) for g in groups] == [
        ("qwen3:8b native", None, 2),
        ("qwen3:8b text", "a", 1),
    ]


def test_an_episode_is_reported_once_for_each_arm():
    groups = build_report([turn(arm="x"), turn(arm="y"), turn(arm="x")], by=[GroupBy.EPISODE]).groups
    assert [(group.episode, group.arm, group.turns) for group in groups] == [("e", "x", 2), ("e", "y", 1)]


def test_a_bad_call_is_not_held_against_another_tool():
    calls = [ToolCall("read", {}), ToolCall("invented", {}, errors=("hallucinated_tool",))]
    turns = [turn(calls=calls, valid=False, faithful=False), turn("no_call")]
    read, invented, none = build_report(turns, by=[GroupBy.TOOL]).groups
    assert (read.tool, read.fidelity.pooled, read.call_validity.pooled) == ("read", 1, 1)
    assert (invented.tool, invented.fidelity.pooled, invented.call_validity.pooled) == ("invented", 0, 0)
    assert (none.name, none.tool) == ("(no tool named)", None)


def test_a_large_healthy_run_gets_no_warning():
    assert warning_details(episodes([(3, 4), (4, 4)] * 15)) == {}


@pytest.mark.parametrize(
    ("turns", "code", "detail"),
    [
        (episodes(PAPER_ROW), "pooled_differs", "episode e0 has 41 of the 54 turns"),
        (episodes([(9, 9), (1, 1), (1, 1), (0, 8), (1, 1)]), "pooled_differs", "episode e3 has 8 of"),
        (episodes([(1, 1)]), "few_episodes", "fidelity rests on 1 episode"),
        (episodes([(1, 5)] * 40, bad="timeout"), "few_answered", "fidelity counts 40 of 200 turns"),
        ([turn("empty")] * 2, "empty_turns", "2 empty turns"),
        ([turn("empty"), turn()], "empty_turns", "at worst, fidelity 50%"),
        ([turn(valid=None)], "unjudged_calls", "1 turn"),
        ([turn("retry_exhaustion", provisional=True)], "provisional", "1 turn"),
    ],
)
def test_each_misleading_metric_gets_its_warning(turns, code, detail):
    assert detail in warning_details(turns)[code]


def test_mixed_versions_are_named():
    turns = [turn(), turn(stack=NEWER), turn(stack=StackInfo())]
    assert warning_details(turns, by=[GroupBy.STACK])["mixed_versions"] == "ollama 0.24.0, ollama 0.30.0"
    assert "mixed_versions" not in warning_details(turns)


@pytest.mark.parametrize("turns", [[], [turn()]])
def test_warnings_of_lost_exchanges_come_first(turns):
    record = build_report(turns, [Run("r", "recording", 0, None, 9, lost=3, unclassified=1)]).record()
    assert (record["lost"], record["unclassified"]) == (3, 1)
    assert [warning["detail"] for warning in record["warnings"][:2]] == ["3 exchanges", "1 exchange"]
