"""The sentence that ends `turntap run`, from recorded exchanges."""

import pytest

from tests.support.labelled import UPSTREAM
from tests.support.recordings import record
from tests.support.replies import answering, asking, exchange, tool_call, user
from turntap.analysis import GroupBy
from turntap.analysis.report.build import report_runs
from turntap.analysis.run_summary import summarise_run
from turntap.classify.stack_info import StackInfo
from turntap.index.open_store import open_store
from turntap.render.run_summary import describe_repairs, describe_run
from turntap.store.recorder import Recorder, new_id
from turntap.store.runs import Selection
from turntap.store.store import prepare_database
from turntap.wire.exchange import Ending

TASK = user("Plan a day in Paris.")
CALL = tool_call(call_id="call_abcdefghij")
STEP = (
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "content": "Rain.", "tool_call_id": CALL["id"]},
)


def calling(task=TASK):
    return exchange(asking(task), answering(None, CALL))


def closing(reply=None, **fields):
    return exchange(asking(TASK, *STEP), reply or answering("Take a coat."), **fields)


def refused(message="m does not support tools"):
    return closing({"error": {"message": message}}, status=400)


def title():
    request = {"model": "m", "messages": [{"role": "system", "content": "Reply with a title."}, TASK]}
    return exchange(request, answering("Paris"))


@pytest.fixture
def db(tmp_path):
    return tmp_path / "t.db"


def summary(db, *exchanges, context=None):
    if context:
        prepare_database(db)
        with Recorder(db, pytest.fail) as recorder:
            recorder.write_lookup(lookup := new_id(), UPSTREAM, "m", 0, StackInfo(context_size=context))
        for each in exchanges:
            each.lookup = lookup
    record(db, *exchanges)
    with open_store(db, pytest.fail) as store:
        return describe_run(summarise_run(store, report_runs(store, [Selection("source")])))


def test_a_healthy_session(db):
    assert summary(db, calling(), closing()) == "2 turns, 1 call, none failed, ended with an answer."


def test_a_late_title_is_not_how_the_session_ended(db):
    expected = "3 turns (1 for a title), 1 call, 1 failed turn, ended on a failed turn (tools_unsupported)."
    assert summary(db, calling(), refused(), title()) == expected


@pytest.mark.parametrize("by", [(), [GroupBy.MODEL]])
def test_a_title_weighs_one_turn_in_the_rate_and_not_one_episode(db, by):
    record(db, title(), calling(), refused())
    with open_store(db, pytest.fail) as store:
        [group] = report_runs(store, by=by).groups
    assert (group.episodes, group.healthy.episodes, group.healthy.episode_mean) == (2, 1, 2 / 3)


def test_several_episodes(db):
    expected = "2 episodes, 3 turns, 2 calls, none failed, the last ended with a call of get_weather."
    assert summary(db, calling(), closing(), calling(user("And Rome?"))) == expected


def test_nothing_is_said_of_a_turn_whose_end_was_not_seen(db):
    stopped = exchange(asking(TASK, *STEP), b"", status=None, ending=Ending.STOPPED)
    assert summary(db, calling(), stopped) == "2 turns, 1 call, 1 turn not seen to the end."


@pytest.mark.parametrize(
    ("tokens", "context", "clause"),
    [
        (12_200, 16_384, " 12k of 16k context,"),
        (12_200, 32_000, " 12k of 32k context,"),
        (290, 4096, " 300 of 4,096 tokens of context,"),
        (12_200, None, ""),
    ],
)
def test_the_context_is_given_where_its_size_is_known(db, tokens, context, clause):
    reply = answering("Take a coat.") | {"usage": {"prompt_tokens": tokens, "completion_tokens": 10}}
    found = summary(db, calling(), closing(reply), context=context)
    assert found == f"2 turns, 1 call, none failed,{clause} ended with an answer."


def test_the_context_is_left_out_once_a_request_did_not_fit(db):
    first = exchange(asking(TASK), answering(None, CALL) | {"usage": {"prompt_tokens": 200}})
    found = summary(db, first, refused("This model's maximum context length is 4096 tokens."), context=4096)
    assert found == "2 turns, 1 call, 1 failed turn, ended on a failed turn (context_overflow)."


@pytest.mark.parametrize(("count", "ands"), [(1, 0), (2, 1), (3, 1)])
def test_repairs_are_listed_with_one_and(count, ands):
    codes = ["messages_folded", "translated_to_chat", "call_from_text"][:count]
    sentence = describe_repairs(dict.fromkeys(codes, 2))
    assert (sentence.count(" in 2 turns"), sentence.count(", and ")) == (count, ands)
