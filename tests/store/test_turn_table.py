"""Counting by kinds must give what counting every turn alone does."""

import random
import time
from dataclasses import replace

import pytest

from benchmarks.fleet import RECORDING, REPLAY, Fleet
from tests.support.analysis import table_from_turns
from tests.support.corpus import CASES, exchange_of
from tests.support.episodes import turn
from tests.support.replies import TAGGED_CALL, WEATHER, answering, asking, tool_call, user
from turntap.analysis import GroupBy
from turntap.analysis.compare.comparison import compare_runs, compare_tables
from turntap.analysis.diagnosis.build import diagnose, diagnose_runs
from turntap.analysis.report.build import build_report, report_runs
from turntap.index.open_store import open_store
from turntap.store.recorder import Recorder, new_id
from turntap.store.runs import Selection


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """A fleet's night, replayed twice over, and every real exchange of the corpus."""
    db, fleet, noise = tmp_path_factory.mktemp("mixed") / "turntap.db", Fleet(), random.Random(0)
    with open_store(db, print, create=True) as store:
        with Recorder(db, print) as recorder:
            fleet.introduce(recorder)
            night = list(fleet.night(500))
            replayed = [each for each in night if each.run == REPLAY]
            for each in replayed:
                other = noise.choice([each, noise.choice(replayed)])
                reply = {"status": other.status, "response_body": other.response_body}
                night.append(replace(each, id=new_id(), repeat=2, ended=each.ended + 1000, **reply))
            for at, case in enumerate(CASES):
                night.append(
                    replace(exchange_of(case), id=new_id(), run="corpus", started=at, ended=at + 0.5)
                )
            assert all(map(recorder.write_exchange, night))
        store.catch_up()
        assert store.totals(RECORDING) == (fleet.episodes, fleet.turns)
        yield store


def one_by_one(store, *selections):
    return table_from_turns(store.turns(selections))


# An agent is read from stored headers, which the reference table lacks. test_report_division.py covers it.
SINGLE_KEYS = [[each] for each in GroupBy if each is not GroupBy.AGENT]


@pytest.mark.parametrize(
    "by", [(), *SINGLE_KEYS, [GroupBy.TOOL, GroupBy.EPISODE], [GroupBy.MODEL, GroupBy.TOOL]]
)
def test_reports_agree(mixed, by):
    turns = {turn.id: turn for turn in mixed.turns()}
    if by and GroupBy.EPISODE not in by:
        turns = {at: replace(t, episode=turns.get(t.source_turn, t).episode) for at, t in turns.items()}
    assert (
        report_runs(mixed, by=by).record() == build_report(table_from_turns(turns.values()), by=by).record()
    )


def test_an_episode_and_its_replays_are_one_episode(mixed):
    [group] = report_runs(mixed, [Selection(RECORDING), Selection(REPLAY)], [GroupBy.CHANNEL]).groups
    assert group.episodes == mixed.totals(RECORDING).episodes


def test_a_fault_stays_with_its_tool(recorder, store):
    tools = [{"type": "function", "function": WEATHER["function"] | {"name": name}} for name in "ab"]
    with recorder() as writing:
        for number, wrong in enumerate("abb"):
            calls = [
                tool_call(name=name, arguments="{}" if name == wrong else '{"city":"Oslo"}') for name in "ab"
            ]
            writing.write_exchange(
                turn("r", asking(user(f"Task {number}"), tools=tools), answering(None, *calls))
            )
    store.catch_up()
    groups = report_runs(store, by=[GroupBy.TOOL]).groups
    assert {group.tool: group.call_validity.successes for group in groups} == {"a": 2, "b": 1}


def test_diagnoses_agree(mixed):
    table = one_by_one(mixed)
    with mixed.table((), ["context_needed"]) as stored:
        table["context_needed"][:] = stored["context_needed"]  # a turn does not carry its request's size
    expected = diagnose(table, store=mixed)
    assert diagnose_runs(mixed) == expected
    assert len({each.cause for each in expected.diagnoses}) > 20
    assert any(each.fix_context.tokens for each in expected.diagnoses)


def test_comparisons_agree(mixed):
    a = Selection(RECORDING)
    found = compare_runs(mixed, a, Selection(REPLAY)).comparisons
    arms = [Selection(REPLAY, (arm,)) for arm in mixed.arms(REPLAY)]
    assert found == [
        compare_tables(one_by_one(mixed, a), one_by_one(mixed, b), (str(a), str(b)), store=mixed)
        for b in arms
    ]
    assert all(each.b.noise.outcome and each.agreement.same_tools for each in found)


def test_there_are_far_fewer_kinds_than_turns(mixed):
    with mixed.table([Selection(REPLAY)]) as table:
        assert len(table) == 1000 > 20 * len(table.kinds)


def test_arms_and_whole_runs_are_chosen_together(mixed):
    arm, _ = mixed.arms(REPLAY)
    selections = [Selection(REPLAY, (arm,)), Selection("corpus")]
    expected = [t.id for t in mixed.turns() if t.run == "corpus" or (t.run, t.arm) == (REPLAY, arm)]
    assert [t.id for t in mixed.turns(selections)] == expected
    with mixed.table(selections) as table:
        assert [t.id for t in table.read_rows(range(len(table)))] == expected


def test_a_call_that_may_yet_be_run_is_of_another_kind_than_one_that_was_ignored(recorder, store):
    with recorder() as writing:
        for number, age in enumerate((1000, 900, 0)):
            each = turn("r", asking(user(f"Task {number}")), answering(TAGGED_CALL), connection=writing.name)
            writing.write_exchange(replace(each, started=time.time() - age, ended=time.time() - age))
        store.catch_up()
        assert report_runs(store).groups[0].findings == {"call_ignored": 2}
    store.catch_up()
    assert report_runs(store).groups[0].findings == {"call_ignored": 3}
