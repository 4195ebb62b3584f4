"""The test behind "Verified": its arithmetic, its false alarms, its power, and the choice among channels."""

from itertools import product
from math import comb

import pytest

from benchmarks.verify import GAIN, NO_GAIN, verified_share
from turntap.analysis.diagnosis.channel_choice import GradedReply, SampledTurn, Trial
from turntap.analysis.diagnosis.run_gain import RunGain, RunSize, TurnPair
from turntap.analysis.diagnosis.sample_size import size_samples

FIXED, BROKEN, KEPT = (True, False, True), (False, True, False), (False, True, True)


def gain(kinds, size, turns_per_episode=1):
    return RunGain(
        [TurnPair(str(at // turns_per_episode), *kind) for at, kind in enumerate(kinds)], RunSize(*size)
    )


@pytest.mark.parametrize(("fixed", "broken"), [(1, 0), (10, 0), (9, 3), (4, 4), (2, 7), (60, 40)])
def test_equal_weights_give_the_exact_sign_test(fixed, broken):
    exact = sum(comb(fixed + broken, fewer) for fewer in range(broken + 1)) / 2 ** (fixed + broken)
    assert gain([FIXED] * fixed + [BROKEN] * broken, (fixed, broken)).p_value() == pytest.approx(exact)


def test_turns_are_weighted_by_how_many_they_stand_for():
    change = gain([FIXED] * 10 + [BROKEN] * 2 + [KEPT] * 8, (10, 490)).rate_change(1)
    assert (change.a, change.b, change.fixed, change.broken) == (0.98, 0.804, 10, 2)
    assert change.ci_low < change.change < change.ci_high


def test_a_few_unbroken_turns_do_not_speak_for_many():
    assert not gain([FIXED] * 10 + [KEPT] * 10, (10, 490)).is_proven(1)
    assert gain([FIXED] * 10 + [KEPT] * 490, (10, 490)).is_proven(5)
    assert not gain([FIXED] * 10, (10, 490)).is_proven(1)


def test_an_episodes_turns_count_once():
    assert gain([FIXED] * 30, (30, 0), turns_per_episode=10).p_value() == pytest.approx(1 / 8)


@pytest.mark.parametrize(
    ("fixed", "channels", "proven"), [(5, 1, False), (6, 1, True), (7, 4, False), (8, 5, True)]
)
def test_more_channels_take_more_evidence_and_the_interval_agrees(fixed, channels, proven):
    change = gain([FIXED] * fixed, (fixed, 0)).rate_change(channels)
    assert (change.verdict == "better", change.ci_low > 0, change.ci_high) == (proven, proven, 1)


@pytest.mark.parametrize("episodes", [3, 8])
def test_where_nothing_worked_a_long_episode_counts_as_much_as_a_short_one(episodes):
    pairs = [TurnPair(str(max(at, 0)), *FIXED) for at in range(-40, episodes)]
    assert RunGain(pairs, RunSize(len(pairs), 0)).p_value() == pytest.approx(0.5**episodes, rel=0.01)


@pytest.mark.parametrize("name", list(NO_GAIN)[1::2])
def test_false_alarms_are_rare(name):
    assert verified_share(NO_GAIN[name], 120) <= 0.025


@pytest.mark.parametrize("name", ["fixes all of 10 refused turns", "fixes all 20 failing of 100 turns"])
def test_a_clear_gain_is_verified(name):
    assert verified_share(GAIN[name], 10) == 1


def trial(turns, *, repaired=True, **fixed):
    """Every turn was refused, and each channel fixes the first so many."""

    def replies(count):
        good = GradedReply("good", has_call=True, live_repairs=["tools_in_prompt"] * repaired)
        return {str(at): good if at < count else GradedReply("tools_unsupported") for at in range(turns)}

    sample = {str(at): SampledTurn(str(at), True) for at in range(turns)}
    return Trial(
        RunSize(turns, 0), sample, replies(0), {name: replies(count) for name, count in fixed.items()}
    )


@pytest.mark.parametrize(
    ("fixed", "winner"),
    [
        ({"repair": 20, "text": 20}, "repair"),
        ({"repair": 17, "text": 20}, "repair"),
        ({"repair": 12, "text": 20}, "text"),
        ({"repair": 5, "text": 8}, "text"),
        ({"hint": 19, "text": 20, "constrained": 20}, "text"),
    ],
)
def test_repair_wins_if_it_is_proven_and_not_shown_to_be_worse(fixed, winner):
    assert trial(20, **fixed).winner == winner


def test_repair_gets_no_credit_where_it_changed_nothing():
    assert trial(20, repaired=False, repair=20).candidate is None


@pytest.mark.parametrize(
    ("repairs", "is_control_native", "winner"),
    [
        (["call_from_text"], True, "repair"),
        (["call_from_text"], False, None),
        (["call_from_text", "parser_bypassed"], True, None),
    ],
)
def test_passing_turns_need_no_proof_only_if_repair_sent_them_as_the_control_did(
    repairs, is_control_native, winner
):
    good, bad = GradedReply("good", has_call=True), GradedReply("text_call")
    sample = {str(at): SampledTurn(str(at), at < 10) for at in range(20)}
    control = {at: bad if turn.failed else good for at, turn in sample.items()}
    repaired = {
        at: good._replace(live_repairs=repairs) if turn.failed else good for at, turn in sample.items()
    }
    assert Trial(RunSize(10, 490), sample, control, {"repair": repaired}, is_control_native).winner == winner


def test_repair_that_changes_no_request_answers_only_for_the_replies_that_it_changed():
    good, bad, repairs = GradedReply("good", has_call=True), GradedReply("other_tool"), ["call_from_text"]
    sample = {at: SampledTurn(at, True) for at in ("lucky", "unlucky", "fixed", "wrong")}
    control = {"lucky": bad, "unlucky": good, "fixed": good, "wrong": good}
    repaired = {"fixed": good._replace(live_repairs=repairs), "wrong": bad._replace(live_repairs=repairs)}
    trial = Trial(RunSize(4, 0), sample, control, {"repair": {"lucky": good, "unlucky": bad, **repaired}})
    assert (trial.result("repair").fixed, trial.result("repair").broken) == (1, 1)


def test_a_run_that_fails_throughout_has_a_second_round_too():
    assert size_samples(RunSize(80, 0), 110, 5) == ((11, 0), (38, 0))


def test_samples_fit_the_requests_and_the_run():
    for failing, passing, requests, arms in product(
        (1, 3, 20, 900), (0, 1, 20, 900), (12, 43, 110), (2, 5, 6)
    ):
        first, whole = size_samples(RunSize(failing, passing), requests, arms)
        assert requests >= sum(first) * arms + 2 * (sum(whole) - sum(first))
        assert 1 <= first.failing <= whole.failing <= failing
        assert min(passing, 1) <= first.passing <= whole.passing <= passing
        assert whole == (failing, passing) or (failing + passing) * arms > requests


def test_a_given_number_of_failing_turns_comes_with_as_many_passing():
    assert size_samples(RunSize(20, 20), 120, 4, failing=2) == ((2, 2), (2, 2))
    assert size_samples(RunSize(20, 20), 7, 4)[0].failing == 0
